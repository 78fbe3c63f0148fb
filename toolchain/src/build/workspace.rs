//! The workspace in the cache in which kernel crates are compiled.
//!
//! Each local crate is mirrored by a generated manifest beside links to its real files. All kernel
//! crates take turns in one workspace for each architecture. Cargo therefore sees `core`, `cuda_std`
//! and the macros at the same paths every time, and compiles them only once.
//!
//! Each kernel crate also has a *home* in the cache, which keeps its resolved dependencies, so that
//! a later build needs no registry.

use std::path::{Path, PathBuf};

use super::local_crates::{LocalCrate, LocalCrates, MIRRORS};
use super::manifest;
use crate::cache::{Cache, Lock};
use crate::error::{Error, Result, invalid_crate};
use crate::fingerprint::fingerprint;
use crate::hash::stable_hash;
use crate::patch::Patch;
use crate::setup::requirements::{self, Requirement};
use crate::setup::{COMPILER_BUILTINS, Toolchain};
use crate::{assemble, cargo, files, patch, process};

pub(crate) const PTX_FILE: &str = "kernels.ptx";

/// Versions that are known to build. Cargo keeps each one that the manifests allow.
const PINS: &str = include_str!("../../assets/kernel-pins.lock");
const RUSTC_WRAPPER: &str = include_str!("../../assets/rustc.sh");

/// The compiler knows no later generation than this one, whose instructions all later ones have too.
const NEWEST_COMPILED: &str = "sm_80";

const HOME_PREFIX: &str = "kernels";

/// A link to the kernel crate that a home is for.
const ORIGIN: &str = "origin";

/// The results of resolving a crate's dependencies. The workspace links to them in the crate's home.
const RESOLVED: [&str; 3] = ["Cargo.lock", "vendor", ".cargo/config.toml"];

/// The folder of the workspace in which the compiler writes PTX.
const COMPILER_OUTPUT: &str = "target/nvptx64-nvidia-cuda/release/deps";

/// What a mirror does not link to, since it would confuse cargo.
const NOT_MIRRORED: &[&str] = &["Cargo.toml", "Cargo.lock", "target", ".git"];

pub(super) struct Workspace<'a> {
    dir: PathBuf,
    toolchain: &'a Toolchain,
    crates: &'a LocalCrates,
    architecture: &'static str,
    _lock: Lock,
}

impl<'a> Workspace<'a> {
    /// Locks the workspace for `architecture`, and fills it with `crates` and their dependencies.
    pub fn open(
        cache: &Cache,
        toolchain: &'a Toolchain,
        crates: &'a LocalCrates,
        architecture: &'static str,
    ) -> Result<Self> {
        remove_orphans(cache);
        let shared: PathBuf =
            cache.root.join(format!("build-{}", architecture.min(NEWEST_COMPILED)));
        let lock: Lock = Lock::acquire(&shared)?;
        let origin: &Path = crates.kernel_crate().package.dir();
        let dir: PathBuf = shared.join("workspace");
        // The resolved configuration names the workspace's path, so each path has its own home.
        let home: PathBuf =
            cache.entry(HOME_PREFIX, &[&origin.to_string_lossy(), &dir.to_string_lossy()]);
        files::link(origin, &home.join(ORIGIN))?;

        let workspace: Self = Self { dir, toolchain, crates, architecture, _lock: lock };
        let tools: String = workspace.discard_if_tools_changed()?;
        let manifests: String = workspace.mirror_crates()?;
        workspace.discard_ptx_of_other_crates(&manifests)?;
        workspace.resolve_if_changed(&home, &stable_hash([PINS, &tools, &manifests]), cache)?;
        for name in RESOLVED {
            files::link(&home.join(name), &workspace.dir.join(name))?;
        }
        Ok(workspace)
    }

    /// Runs `cuda_builder`, and returns the PTX if it assembles. A comment that names the compiler
    /// comes first. The rest is as the compiler wrote it, but for the target of a generation that it does not know.
    pub fn compile(&self, features: &[String]) -> Result<String> {
        let Toolchain { rust, cuda, backend, .. } = self.toolchain;
        let libraries = [backend.clone(), rust.join("lib"), cuda.join("nvvm/lib64")];
        let ptx_file = self.dir.join(PTX_FILE);
        let mut builder = cargo::with_old_rust(backend.join("builder"), rust, &self.dir);
        builder
            .arg(&ptx_file)
            .arg(self.architecture.min(NEWEST_COMPILED))
            .arg("--manifest-path")
            .arg(self.dir.join(self.crates.kernel_crate().mirror()).join("Cargo.toml"))
            .args(["--features", &features.join(",")])
            .env("RUSTC", self.dir.join("rustc"))
            .env("NDSTREAM_RUST", rust)
            .env("NDSTREAM_WORKSPACE", &self.dir)
            .env("CUDA_PATH", cuda)
            .env("LD_LIBRARY_PATH", libraries.map(|dir| dir.display().to_string()).join(":"));
        let outcome = process::stream(&mut builder, |line| {
            *line = self.crates.restore_paths(line, &self.dir);
            // `cuda_builder` takes its caller for a build script.
            if !line.starts_with("cargo:") {
                eprintln!("{line}");
            }
        })?;
        if !outcome.success {
            let dir = self.crates.kernel_crate().package.dir().to_owned();
            return Err(Error::Compile { dir, diagnostics: outcome.output });
        }
        let [compiled, wanted]: [String; 2] =
            [NEWEST_COMPILED, self.architecture].map(|name: &str| format!("\n.target {name}"));
        let ptx: String = files::read_text(&ptx_file)?.replacen(&compiled, &wanted, 1);
        files::write(&ptx_file, &ptx)?;
        let report = assemble::run_ptxas(self.toolchain, &ptx_file, self.architecture)?;
        assemble::warnings(&report).for_each(|warning| eprintln!("warning: {warning}"));
        Ok(format!("// ndstream-toolchain compiler revision {}\n{ptx}", patch::REVISION))
    }

    /// Empties the workspace if the tools have changed, and returns their hash. Cargo would not
    /// notice a change in the wrapper or in a vendored crate.
    fn discard_if_tools_changed(&self) -> Result<String> {
        let backend = self.toolchain.backend.to_string_lossy();
        let mut tools = vec![&*backend, RUSTC_WRAPPER];
        patch::LIBRARIES.iter().flat_map(Patch::texts).for_each(|text| tools.push(text));
        let tools = stable_hash(tools);
        let stamp = self.dir.join("tools.stamp");
        if !files::holds(&stamp, &tools) {
            files::remove(&self.dir)?;
            files::write_script(&self.dir.join("rustc"), RUSTC_WRAPPER)?;
            files::write(&stamp, &tools)?;
        }
        Ok(tools)
    }

    /// Cargo names a PTX file after its library alone. Two packages whose libraries have one name
    /// would overwrite each other's file, and cargo would take it to be fresh for both.
    fn discard_ptx_of_other_crates(&self, manifests: &str) -> Result<()> {
        let stamp: PathBuf = self.dir.join("manifests.stamp");
        if !files::holds(&stamp, manifests) {
            for file in files::list(&self.dir.join(COMPILER_OUTPUT)).unwrap_or_default() {
                if files::file_name(&file).ends_with(".ptx") {
                    files::remove(&file)?;
                }
            }
        }
        files::write(&stamp, manifests)
    }

    /// Returns the text of all manifests, which is what decides the dependencies.
    fn mirror_crates(&self) -> Result<String> {
        let mut manifests = manifest::workspace(self.crates).to_string();
        files::write(&self.dir.join("Cargo.toml"), &manifests)?;
        files::remove(&self.dir.join(MIRRORS))?;
        for (index, local) in self.crates.all.iter().enumerate() {
            let mut manifest = manifest::package(local, index == 0)?;
            manifests += &manifest.to_string();
            // Cargo goes by time stamps, and so misses a file that was replaced by an older one.
            // It would also take two crates of one name for the same crate. It does rebuild a crate
            // whose description changed.
            let dir: &Path = local.package.dir();
            let description: String = format!("{} {}", fingerprint_of(dir)?, dir.display());
            manifest::set(&mut manifest, &["package", "description"], description);
            self.mirror(local, &manifest.to_string())?;
        }
        Ok(manifests)
    }

    fn mirror(&self, local: &LocalCrate, manifest: &str) -> Result<()> {
        let mirror = self.dir.join(local.mirror());
        for entry in files::list(local.package.dir())? {
            let name = files::file_name(&entry);
            if !NOT_MIRRORED.contains(&&*name) {
                files::link(&entry, &mirror.join(name))?;
            }
        }
        files::write(&mirror.join("Cargo.toml"), manifest)
    }

    /// Resolves, downloads and patches the dependencies into `home`, unless it has those for `inputs`.
    fn resolve_if_changed(&self, home: &Path, inputs: &str, cache: &Cache) -> Result<()> {
        let stamp: PathBuf = home.join("vendor.stamp");
        if files::holds(&stamp, inputs) {
            return Ok(());
        }
        let needed = [Requirement::Cargo, Requirement::CCompiler, Requirement::Patch];
        requirements::check(&needed, &cache.root)?;
        files::remove(&stamp)?;
        for name in RESOLVED {
            // The workspace's links may still lead into another crate's home.
            files::remove(&self.dir.join(name))?;
            files::remove(&home.join(name))?;
        }
        files::write(&self.dir.join("Cargo.lock"), PINS)?;
        cargo::vendor(&self.dir, self.crates.kernel_crate().package.dir(), &[])?;
        let vendor: PathBuf = self.dir.join("vendor");
        patch::LIBRARIES.iter().try_for_each(|patch| patch.apply(&vendor))?;
        files::copy(
            &self.toolchain.backend.join(COMPILER_BUILTINS),
            &vendor.join(COMPILER_BUILTINS),
        )?;
        // New time stamps would make cargo run the build scripts again, and rebuild all above them.
        files::backdate(&vendor)?;
        for name in RESOLVED {
            files::rename(&self.dir.join(name), &home.join(name))?;
        }
        files::write(&stamp, inputs)
    }
}

/// Removes the homes of kernel crates that no longer exist. Failing to is no reason to stop.
fn remove_orphans(cache: &Cache) {
    let is_orphan = |home: &Path| {
        let origin = home.join(ORIGIN);
        let is_home: bool = files::file_name(home).starts_with(HOME_PREFIX) && origin.is_symlink();
        is_home && matches!(origin.try_exists(), Ok(false))
    };
    for home in files::list(&cache.root).unwrap_or_default() {
        if is_orphan(&home) {
            let _ = files::remove(&home);
        }
    }
}

pub(super) fn fingerprint_of(dir: &Path) -> Result<String> {
    fingerprint(dir).map_err(|error| invalid_crate(dir, error))
}
