//! Embeds the kernels' PTX and the pieces of closures, and lets `cust` link on a machine without CUDA.

#[path = "build/pieces.rs"]
mod pieces;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

const REBUILD: &str = "NDSTREAM_REBUILD_KERNELS";

/// The kernel crate's PTX, for the oldest GPUs first.
const MODULES: [&str; 3] = ["kernels.ptx", "kernels.sm_80.ptx", "kernels.sm_90.ptx"];

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            println!("cargo::error={error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Outcome {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let kernels = PathBuf::from(env::var("DEP_NDSTREAM_KERNELS_FOLDER")?);

    // Published sources cannot change, and cargo has rewritten their manifests.
    if root.join("kernels-gpu").is_dir() {
        require_fresh_ptx(&root, &kernels, &out)?;
    }
    let mut modules: Vec<String> = Vec::new();
    for file in MODULES.map(|name: &str| kernels.join(name)) {
        println!("cargo::rerun-if-changed={}", file.display());
        modules.push(fs::read_to_string(file)?);
    }
    let cut = pieces::cut(&modules)
        .map_err(|problem| format!("a piece of closures cannot be joined: {problem}"))?;
    fs::write(out.join("kernels.rs"), cut.kernels)?;
    fs::write(out.join("templates.rs"), cut.templates)?;

    if env::var_os("CARGO_FEATURE_CUDA").is_some() {
        // `cust` links `-lcuda`. This empty archive answers that, and host/backend/cuda/symbols.rs
        // defines the functions, which open the driver at run time.
        fs::write(out.join("libcuda.a"), "!<arch>\n")?;
        println!("cargo::rustc-link-search=native={}", out.display());
    }
    Ok(())
}

fn require_fresh_ptx(root: &Path, kernels: &Path, out: &Path) -> Outcome {
    println!("cargo::rerun-if-env-changed={REBUILD}");
    for source in ndstream_toolchain::sources(kernels)? {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    if env::var_os(REBUILD).is_some_and(|asked| asked != "0") {
        rebuild(root, out)?;
    }
    if !ndstream_toolchain::is_fresh(kernels)? {
        let cure = format!("run `cargo kernels`, or build with {REBUILD}=1");
        return Err(
            format!("the kernel sources have changed since their PTX was built: {cure}").into()
        );
    }
    Ok(())
}

fn rebuild(root: &Path, out: &Path) -> Outcome {
    // The cargo that runs this script holds the lock on the usual target folder.
    let status = Command::new(env::var("CARGO")?)
        .arg("kernels")
        .current_dir(root)
        .env("CARGO_TARGET_DIR", out.join("toolchain"))
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr())
        .status()?;
    if !status.success() {
        return Err("the kernels did not build: run `cargo kernels` to see why".into());
    }
    Ok(())
}
