//! Checks PTX with NVIDIA's assembler, which needs no GPU.

use std::path::{self, Path};
use std::process::Command;

use crate::cache::Cache;
use crate::error::{AtPath, Error, Result};
use crate::setup::{Step, Toolchain};
use crate::{files, process};

const ARCHITECTURES: [&str; 3] = ["sm_70", "sm_80", "sm_90"];

/// What one kernel takes on one GPU generation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceUse {
    /// The name of the entry point.
    pub kernel: String,
    /// The GPU generation, such as `sm_80`.
    pub architecture: &'static str,
    /// Registers for each thread.
    pub registers: u32,
    /// The kernel's stack frame in each thread, which lies in slow local memory.
    pub stack_bytes: u32,
    /// What each thread stores on its stack for lack of registers.
    pub spilled_bytes: u32,
    /// Static shared memory for each block.
    pub shared_bytes: u32,
}

/// Assembles a PTX file for sm_70, sm_80 and sm_90, and reports each kernel on each. A generation
/// that is older than the file's own target is left out.
///
/// Of the toolchain, this installs only NVIDIA's wheel.
pub fn assemble(ptx_file: impl AsRef<Path>) -> Result<Vec<ResourceUse>> {
    let file = ptx_file.as_ref();
    let ptx = files::read_text(file)?;
    let is_target = |name: &&str| ptx.contains(&format!(".target {name}"));
    let oldest = ARCHITECTURES.iter().position(is_target).unwrap_or(0);
    let toolchain = Toolchain::install(&Cache::open()?, &[Step::Cuda])?;
    let mut kernels = Vec::new();
    for &architecture in &ARCHITECTURES[oldest..] {
        kernels.extend(parse_report(&run_ptxas(&toolchain, file, architecture)?, architecture));
    }
    kernels.sort_by(|a, b| a.kernel.cmp(&b.kernel));
    Ok(kernels)
}

/// Returns the assembler's report.
pub(crate) fn run_ptxas(
    toolchain: &Toolchain,
    file: &Path,
    architecture: &'static str,
) -> Result<String> {
    let mut ptxas = Command::new(toolchain.cuda.join("bin/ptxas"));
    ptxas.args(["--verbose", "--gpu-name", architecture, "--output-file", "/dev/null"]);
    let outcome = process::stream(ptxas.arg(path::absolute(file).at(file)?), |_| {})?;
    if outcome.success {
        return Ok(outcome.output);
    }
    // The figures of the kernels that did assemble would bury the cause.
    let is_figure = |line: &str| line.starts_with("ptxas info") || line.contains("stack frame");
    let causes: Vec<&str> = outcome.output.lines().filter(|line| !is_figure(line)).collect();
    Err(Error::Assemble { file: file.to_owned(), architecture, output: causes.join("\n") })
}

/// The warnings in the assembler's report, with a cure for the usual one.
pub(crate) fn warnings(report: &str) -> impl Iterator<Item = String> {
    let warnings = report.lines().filter_map(|line| line.strip_prefix("ptxas warning : "));
    warnings.map(|warning| match warning.split('\'').collect::<Vec<_>>()[..] {
        [_, kernel, " cannot be statically determined"] => format!(
            "`{kernel}` recurses or calls through a pointer, so its stack cannot be sized in \
             advance: if it needs over 1 KiB for those calls, use `Device::reserve_stack`"
        ),
        _ => warning.to_owned(),
    })
}

fn parse_report(report: &str, architecture: &'static str) -> impl Iterator<Item = ResourceUse> {
    report.split("Compiling entry function '").skip(1).map(move |section| {
        // The kernel's own figures come first, then those of the functions that it calls.
        let figure = |unit| {
            let (before, _) = section.split_once(unit)?;
            before.rsplit(' ').next()?.parse().ok()
        };
        ResourceUse {
            kernel: section.split('\'').next().unwrap_or_default().to_owned(),
            architecture,
            registers: figure(" registers").unwrap_or(0),
            stack_bytes: figure(" bytes stack frame").unwrap_or(0),
            spilled_bytes: figure(" bytes spill stores").unwrap_or(0),
            shared_bytes: figure(" bytes smem").unwrap_or(0),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gets_its_own_figures() {
        let report = "\
ptxas info    : 0 bytes gmem
ptxas info    : Compiling entry function 'math' for 'sm_80'
ptxas info    : Function properties for math
    40 bytes stack frame, 8 bytes spill stores, 12 bytes spill loads
ptxas info    : Used 30 registers, 376 bytes cmem[0]
ptxas info    : Function properties for slow_path
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Compiling entry function 'sum' for 'sm_80'
ptxas info    : Function properties for sum
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 10 registers, 1024 bytes smem, 376 bytes cmem[0]";
        let figures: Vec<_> = parse_report(report, "sm_80")
            .map(|k| (k.kernel, [k.registers, k.stack_bytes, k.spilled_bytes, k.shared_bytes]))
            .collect();
        assert_eq!(figures, [("math".into(), [30, 40, 8, 0]), ("sum".into(), [10, 0, 0, 1024])]);
    }
}
