//! The forward Fourier transform of lanes that a GPU's block can hold.
//!
//! The domain is the axes that tell the lanes apart. The input and the result each have a lane as their core
//! axis. `composed/fourier.rs` makes all other transforms of this one.

use super::fourier_kernel::{FourierKernel, LaneTransform, roots_of_unity};
use super::fused::{input_formula, result_formula};
use crate::Result;
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Value, Writing};
use crate::job::{Dataflow, FusedFormulas, Job, Operand, Program, Role};
use ndstream_kernels::builtin::pieces::Type;
use std::hash::{Hash, Hasher};

/// A chunk can span this many axes beside the input's lane and the result's.
const MOST_OTHER_AXES: usize = 4;

struct Fourier {
    transform: LaneTransform,
    /// The number of each lane's elements that the input has, and that the result keeps.
    present: usize,
    kept: usize,
}

/// The first `kept` elements of the transform of the length `len` along the last axis. A shorter input is
/// padded with zeroes. [`LaneTransform::is_possible`] must hold, and the input must not be empty.
pub(crate) fn transform_lanes(input: &Value, len: usize, kept: usize) -> Result<Value> {
    let (&present, others): (&usize, &[usize]) =
        input.shape().split_last().expect("a lane has an axis");
    let mut domain: Vec<usize> = others.iter().copied().filter(|&len: &usize| len > 1).collect();
    if !(1..=MOST_OTHER_AXES).contains(&domain.len()) {
        domain = vec![domain.iter().product()];
    }
    let transform: LaneTransform = LaneTransform { len, input: input.dtype() };
    let inputs: [Value; 2] = [
        input.reshaped(&[&domain[..], &[present]].concat())?,
        roots_of_unity(transform).whole_for_each(&domain),
    ];
    Value::call(Fourier { transform, present, kept }, &domain, inputs)?[0]
        .reshaped(&[others, &[kept]].concat())
}

impl Operation for Fourier {
    fn name(&self) -> &'static str {
        "fft"
    }

    fn reading(&self, input: usize) -> Reading {
        if input == 0 { Reading::AtLoads { on_device: false } } else { Reading::OnDevice }
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output {
            core: [self.kept][..].into(),
            takes_epilogue: true,
            ..Output::plain(self.transform.result())
        }]
    }

    fn writing(&self) -> Writing {
        Writing::Anywhere
    }

    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths
            .iter()
            .fold(self.kept * self.present, |count: usize, &len: &usize| count.saturating_mul(len))
    }

    fn can_run_dry(&self) -> bool {
        true
    }

    fn describe_for_replay(&self, mut hasher: &mut dyn Hasher) -> bool {
        (self.name(), self.transform, self.present, self.kept).hash(&mut hasher);
        true
    }

    /// The job's domain has an axis for the result's lane and one for the input's, as a product with the
    /// transform's matrix would. So the two lanes can differ in length, and a chunk holds both whole.
    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let (rank, dtype): (usize, Type) = (invocation.bounds.len(), self.transform.result());
        let domain: Vec<usize> = [&invocation.lengths()[..], &[self.kept, self.present]].concat();
        let Invocation {
            formula,
            epilogue,
            formula_inputs: mut operands,
            mut inputs,
            mut outputs,
            ..
        } = invocation;
        let mut roots: Operand = inputs.remove(0);
        (roots.shape, roots.strides) = (roots.shape.split_off(rank), roots.strides.split_off(rank));
        operands.extend([roots.into_table()?, outputs.remove(0)]);

        let mut load: Dataflow = input_formula(&formula, 0);
        let loaded: Vec<usize> =
            load.terms.iter_mut().filter_map(|(term, _)| term.port_mut().copied()).collect();
        for (port, operand) in operands
            .iter_mut()
            .enumerate()
            .filter(|(_, operand)| !matches!(operand.role, Role::Table { .. }))
        {
            // An array repeats along the lane that it does not have.
            operand.strides.insert(rank + usize::from(!loaded.contains(&port)), 0);
            operand.shape.clone_from(&domain);
        }
        let dataflows: Vec<Dataflow> =
            vec![load, result_formula(&formula, epilogue, dtype, operands.len() - 1)];
        let kernel: FourierKernel = FourierKernel::new(
            self.transform,
            FusedFormulas { dataflows, constants: formula.constants },
            &operands,
        );
        let job: Job<'_> = Job {
            name: self.name(),
            folded: (rank..rank + 2).collect(),
            ..Job::over(domain, operands, Program::Strided(&kernel))?
        };
        // SAFETY: the ports are those that the formulas name, then the roots for this transform, and the result.
        unsafe { runner.execute(job) }
    }
}
