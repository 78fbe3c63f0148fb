//! The public way to compile a kernel crate, and the files that it writes.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::local_crates::LocalCrates;
use super::workspace::{PTX_FILE, Workspace, fingerprint_of};
use crate::cache::Cache;
use crate::error::{Error, Result, invalid_crate};
use crate::files;
use crate::fingerprint::{sources, with_unix_line_endings};
use crate::setup::{Step, Toolchain};

/// The GPU generations that the compiler writes PTX for. The first is the default.
const ARCHITECTURES: [&str; 3] = ["sm_70", "sm_80", "sm_90"];

/// Compiles the kernel crate in `crate_dir` from a build script, to `kernels.ptx` in `OUT_DIR`.
///
/// ```no_run
/// fn main() -> Result<(), ndstream_toolchain::Error> {
///     ndstream_toolchain::build_script(".")?;
///     Ok(())
/// }
/// ```
///
/// The crate then embeds it with `include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))`.
/// To enable features, use [`Build::run_in_build_script`].
pub fn build_script(crate_dir: impl Into<PathBuf>) -> Result<PathBuf> {
    Build::new(crate_dir).run_in_build_script()
}

/// A compilation of one kernel crate to PTX.
///
/// It sets up the toolchain if needed, and checks that the PTX assembles. The compiler's messages
/// go to standard error.
///
/// ```no_run
/// let ptx_file = ndstream_toolchain::Build::new("kernels").features(["f64"]).run()?;
/// # Ok::<(), ndstream_toolchain::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `run` or `check` is called"]
pub struct Build {
    crate_dir: PathBuf,
    features: Vec<String>,
    out: Option<PathBuf>,
    architecture: String,
    newer_architectures: Vec<String>,
}

impl Build {
    /// Prepares to compile the crate whose `Cargo.toml` is in `crate_dir`.
    pub fn new(crate_dir: impl Into<PathBuf>) -> Self {
        Self {
            crate_dir: crate_dir.into(),
            features: Vec::new(),
            out: None,
            architecture: ARCHITECTURES[0].into(),
            newer_architectures: Vec::new(),
        }
    }

    /// Enables features, beside the default ones. An item may list several, as for cargo.
    pub fn features(mut self, features: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for list in features {
            let names = list.as_ref().split([',', ' ']).filter(|name| !name.is_empty());
            self.features.extend(names.map(String::from));
        }
        self
    }

    /// Names the PTX file, which is otherwise `kernels.ptx` in the crate's folder.
    pub fn out(mut self, file: impl Into<PathBuf>) -> Self {
        self.out = Some(file.into());
        self
    }

    /// Names the oldest GPU generation that the PTX must run on: `sm_70`, the default; `sm_80`,
    /// which has an instruction that rounds to `bf16`; or `sm_90`, whose instructions inline assembly may then use.
    pub fn architecture(mut self, name: impl Into<String>) -> Self {
        self.architecture = name.into();
        self
    }

    /// Also compiles a module for a newer generation, such as `kernels.sm_80.ptx`, for kernels that older GPUs
    /// cannot run. The crate must have a feature with the generation's name, which is enabled in place of those
    /// that [`features`](Self::features) names.
    pub fn also_for(mut self, architecture: impl Into<String>) -> Self {
        self.newer_architectures.push(architecture.into());
        self
    }

    /// Writes the PTX and, beside it, the [`fingerprint`](crate::fingerprint()). Returns the path of the PTX.
    pub fn run(&self) -> Result<PathBuf> {
        self.write(&self.local_crates()?)
    }

    /// Writes nothing, and fails with [`Error::Stale`] if [`run`](Self::run) would change a file.
    /// Returns the path of the PTX.
    pub fn check(&self) -> Result<PathBuf> {
        for (file, content) in self.compile(&self.local_crates()?)? {
            // Git may have checked the file out with other line ends.
            if !fs::read(&file)
                .is_ok_and(|held| with_unix_line_endings(&held) == content.as_bytes())
            {
                return Err(Error::Stale { file });
            }
        }
        Ok(self.ptx_file())
    }

    /// Like [`run`](Self::run), but tells cargo which sources to watch, and writes to `OUT_DIR`
    /// unless [`out`](Self::out) was called.
    pub fn run_in_build_script(mut self) -> Result<PathBuf> {
        let out_dir = env::var_os("OUT_DIR").ok_or_else(|| Error::Setting {
            variable: "OUT_DIR",
            problem: "not set; outside a build script, use `Build::run`".into(),
        })?;
        self.out.get_or_insert_with(|| Path::new(&out_dir).join(PTX_FILE));
        let crates = self.local_crates()?;
        let mut watched = std::collections::BTreeSet::new();
        for local in &crates.all {
            let dir = local.package.dir();
            watched.extend(sources(dir).map_err(|error| invalid_crate(dir, error))?);
        }
        for file in watched {
            println!("cargo:rerun-if-changed={}", file.display());
        }
        self.write(&crates)
    }

    fn local_crates(&self) -> Result<LocalCrates> {
        LocalCrates::read(&self.crate_dir, &self.features)
    }

    fn ptx_file(&self) -> PathBuf {
        self.out.clone().unwrap_or_else(|| self.crate_dir.join(PTX_FILE))
    }

    fn write(&self, crates: &LocalCrates) -> Result<PathBuf> {
        for (file, content) in self.compile(crates)? {
            files::write(&file, content)?;
        }
        Ok(self.ptx_file())
    }

    /// The output files and their contents. The fingerprint is last, so that it vouches for the others.
    fn compile(&self, crates: &LocalCrates) -> Result<Vec<(PathBuf, String)>> {
        // Taken first, so that an edit during the build leaves the PTX marked as stale.
        let fingerprint: String = fingerprint_of(&self.crate_dir)?;
        let ptx_file: PathBuf = self.ptx_file();
        let mut outputs: Vec<(PathBuf, String)> =
            vec![(ptx_file.clone(), compile_module(crates, &self.architecture, &self.features)?)];
        for name in &self.newer_architectures {
            let features: &[String] = std::slice::from_ref(name);
            let ptx: String =
                compile_module(&LocalCrates::read(&self.crate_dir, features)?, name, features)?;
            outputs.push((ptx_file.with_extension(format!("{name}.ptx")), ptx));
        }
        outputs.push((ptx_file.with_extension("fingerprint"), fingerprint + "\n"));
        Ok(outputs)
    }
}

fn compile_module(crates: &LocalCrates, architecture: &str, features: &[String]) -> Result<String> {
    let known: Option<&'static str> =
        ARCHITECTURES.into_iter().find(|&name: &&str| name == architecture);
    let architecture: &'static str = known.ok_or_else(|| Error::Setting {
        variable: "architecture",
        problem: format!(
            "expected `sm_70`, `sm_80` or `sm_90`, not `{architecture}`; PTX for each also runs on newer GPUs"
        ),
    })?;
    let cache: Cache = Cache::open()?;
    let toolchain: Toolchain = Toolchain::install(&cache, Step::ALL)?;
    Workspace::open(&cache, &toolchain, crates, architecture)?.compile(features)
}
