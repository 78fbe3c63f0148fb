//! The `ndstream-toolchain` command.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use ndstream_toolchain::{Build, Error, ResourceUse};

/// Compiles Rust kernel crates to PTX with rustc_codegen_nvvm.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Install the kernel compiler in $NDSTREAM_TOOLCHAIN_DIR, or else in your cache folder
    Setup,
    /// Compile a kernel crate to kernels.ptx and kernels.fingerprint, setting up first if needed
    Build {
        /// The folder of the kernel crate
        #[arg(default_value = ".")]
        crate_dir: PathBuf,
        /// Features to enable, separated by commas or blanks
        #[arg(long, short = 'F')]
        features: Vec<String>,
        /// Write the PTX here, and the fingerprint beside it
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// The oldest GPU generation to run on: sm_70, the default, sm_80 or sm_90
        #[arg(long, value_name = "SM")]
        architecture: Option<String>,
        /// Also write kernels.SM.ptx for these newer generations, each with the feature of its name
        #[arg(long, value_name = "SM", value_delimiter = ',')]
        also_for: Vec<String>,
        /// Write nothing, and fail if the files differ from what the sources give
        #[arg(long)]
        check: bool,
    },
    /// Assemble PTX for sm_70, sm_80 and sm_90, and print what each kernel uses
    Assemble {
        /// The PTX file
        file: PathBuf,
    },
    /// Write a new kernel crate
    New {
        /// The folder to create, which also names the crate
        dir: PathBuf,
        /// Depend on this checkout of ndstream, not on its release
        #[arg(long, value_name = "CHECKOUT")]
        ndstream: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(report) => {
            // The work is done, even if a reader such as `head` has closed the pipe.
            let _ = writeln!(io::stdout(), "{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<String, Error> {
    Ok(match command {
        Command::Setup => {
            format!("The kernel toolchain is ready in {}", ndstream_toolchain::setup()?.display())
        }
        Command::Build { crate_dir, features, out, architecture, also_for, check } => {
            let mut build: Build = also_for
                .into_iter()
                .fold(Build::new(crate_dir).features(features), Build::also_for);
            if let Some(file) = out {
                build = build.out(file);
            }
            if let Some(name) = architecture {
                build = build.architecture(name);
            }
            if check {
                format!("{} is up to date", build.check()?.display())
            } else {
                format!("Wrote {}", build.run()?.display())
            }
        }
        Command::Assemble { file } => table(&ndstream_toolchain::assemble(&file)?),
        Command::New { dir, ndstream } => {
            ndstream_toolchain::new_crate(&dir, ndstream.as_deref())?;
            format!("Created {0}. Compile it with `ndstream-toolchain build {0}`", dir.display())
        }
    })
}

fn table(kernels: &[ResourceUse]) -> String {
    let mut table = String::from("target  registers  stack B  spilled B  shared B  kernel");
    for used in kernels {
        table += &format!(
            "\n{:6}  {:9}  {:7}  {:9}  {:8}  {}",
            used.architecture,
            used.registers,
            used.stack_bytes,
            used.spilled_bytes,
            used.shared_bytes,
            used.kernel,
        );
    }
    table
}
