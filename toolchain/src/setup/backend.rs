//! rustc_codegen_nvvm, and the two libraries that it joins: LLVM 7 and NVIDIA's libNVVM.

use std::path::Path;
use std::process::Command;

use super::folders::Toolchain;
use super::{download, pins};
use crate::cache::fill_once;
use crate::error::Result;
use crate::{cargo, files, patch, process};

const MANIFEST: &str = include_str!("../../assets/builder/manifest.toml");
const LOCK: &str = include_str!("../../assets/builder/pins.lock");
const MAIN: &str = include_str!("../../assets/builder/main.rs");

/// The folder of the one registry crate that `core` and `alloc` need.
pub(crate) const COMPILER_BUILTINS: &str = "compiler_builtins-0.1.73";

const LLVM_COMPONENTS: [&str; 5] = ["ipo", "bitreader", "bitwriter", "lto", "nvptx"];

/// All that the built backend depends on, beside the other steps.
pub(super) fn inputs() -> Vec<&'static str> {
    [MANIFEST, LOCK, MAIN].into_iter().chain(patch::BACKEND.texts()).collect()
}

/// Lays out NVIDIA's wheel like the CUDA toolkit that the backend looks for.
pub(super) fn install_cuda(scratch: &Path, out: &Path) -> Result<()> {
    let wheel = scratch.join("wheel");
    fill_once(&wheel, || download::wheel(&pins::NVCC, &wheel))?;
    files::copy(&wheel.join("nvidia/cuda_nvcc"), out)?;
    files::write(&out.join("include/cuda.h"), "")?;
    files::link(Path::new("libnvvm.so"), &out.join("nvvm/lib64/libnvvm.so.4"))
}

/// Keeps the tenth of LLVM that the backend compiles and links against.
pub(super) fn install_llvm(scratch: &Path, out: &Path) -> Result<()> {
    let llvm = scratch.join("llvm");
    fill_once(&llvm, || download::conda(&[pins::LLVM], &llvm))?;
    let libraries = process::capture(
        Command::new(llvm.join("bin/llvm-config"))
            .args(["--link-static", "--libnames"])
            .args(LLVM_COMPONENTS),
    )?;
    let libraries = libraries.split_whitespace().map(|name| format!("lib/{name}"));
    for part in libraries.chain(["bin/llvm-config".into(), "include".into()]) {
        files::copy(&llvm.join(&part), &out.join(&part))?;
    }
    Ok(())
}

/// Builds the patched backend, and the `builder` program that drives it through `cuda_builder`.
pub(super) fn install_backend(toolchain: &Toolchain, scratch: &Path, out: &Path) -> Result<()> {
    let project = scratch.join("builder");
    fill_once(&project, || {
        for (name, content) in [("Cargo.toml", MANIFEST), ("Cargo.lock", LOCK), ("main.rs", MAIN)] {
            files::write(&project.join(name), content)?;
        }
        cargo::vendor(&project, Path::new("."), &["--locked"])?;
        patch::BACKEND.apply(&project.join("vendor"))
    })?;
    process::run(
        cargo::old_build(&toolchain.rust, &project)
            .env("LLVM_CONFIG", toolchain.llvm.join("bin/llvm-config"))
            .env("CUDA_PATH", &toolchain.cuda),
    )?;
    let built = project.join("target/debug");
    files::copy(&built.join("builder"), &out.join("builder"))?;
    for path in files::list(&built.join("deps"))? {
        // Cargo adds a hash to the name, and `cuda_builder` looks for it without.
        let name = files::file_name(&path);
        if name.starts_with("librustc_codegen_nvvm-") && name.ends_with(".so") {
            files::copy(&path, &out.join("librustc_codegen_nvvm.so"))?;
        }
    }
    files::copy(&project.join("vendor").join(COMPILER_BUILTINS), &out.join(COMPILER_BUILTINS))
}
