//! PTX for tests to assemble.

use super::ptx::{self, PtxWriter, Register};
use super::template::Template;
use super::variant::KernelVariant;
use crate::backend::DeviceInfo;
use crate::chunking::{Machine, Plan, Settings, Transport};
use crate::job::{Job, Program};

/// The words of the parameter of [`every_piece`]'s kernel, which has room for any piece's operands.
const PARAMETER_WORDS: usize = 70;

/// The kernel that a GPU would get for a closure's job.
pub(crate) fn ptx_for(job: &Job<'_>, is_grid_stride: bool) -> String {
    let Program::Formula(formula) = &job.program else { panic!("not a closure") };
    let (capability, driver_version) = ((9, 0), (13, 0));
    let machine = Machine {
        cores: 1,
        concurrency: 1,
        devices: &[&DeviceInfo::of_gpu(capability, driver_version)],
    };
    let plan = Plan::new(job, &Settings::default(), &machine, Transport::CopyEngines).unwrap();
    let variant = KernelVariant {
        is_grid_stride,
        ..KernelVariant::new(job, formula, &plan.tiling, &plan.devices[0]).sharing_loads(
            job,
            &plan.tiling,
            &plan.devices[0],
        )
    };
    ptx::module(&formula.dataflow, &variant.trimmed(&formula.dataflow))
}

/// A kernel for each piece of the operations' own kernels. In one module, they would take the assembler minutes.
pub(crate) fn every_tiled_piece() -> impl Iterator<Item = String> {
    Template::all()
        .iter()
        .filter(|template| is_tiled(template))
        .map(|template| kernel_of([template], usize::MAX))
}

/// The names of all pieces but those of the operations' own kernels.
#[cfg(feature = "check")]
pub(crate) fn piece_names() -> impl Iterator<Item = &'static str> {
    Template::all().iter().filter(|template| !is_tiled(template)).map(|template| template.name)
}

fn is_tiled(template: &Template) -> bool {
    template.name.starts_with("tiled_")
}

/// Returns whether the piece has a hole for other pieces, which its text marks with `#_`.
fn is_skeleton(template: &Template) -> bool {
    template.text.contains("#_")
}

/// One kernel that uses every piece once, except the tiled ones. A piece of more than
/// `longest_copied` instructions is called and not inlined.
pub(crate) fn every_piece(longest_copied: usize) -> String {
    kernel_of(Template::all().iter().filter(|template| !is_tiled(template)), longest_copied)
}

fn kernel_of(
    templates: impl IntoIterator<Item = &'static Template>,
    longest_copied: usize,
) -> String {
    let mut writer = PtxWriter::new(longest_copied);
    for template in templates {
        let operand = |(k, &bits): (usize, &usize)| writer.parameter(8 * k, bits);
        let operands: Vec<Register> = template.operands.iter().enumerate().map(operand).collect();
        // Only the text that the writer emits matters, so results are dropped and holes stay empty.
        match is_skeleton(template) {
            true => drop(writer.around(template.name, &operands, |_, _| {})),
            false => drop(writer.perform(template.name, &operands)),
        }
    }
    writer.end_kernel("every_piece", PARAMETER_WORDS, None);
    writer.finish()
}
