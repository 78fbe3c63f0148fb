//! A user's `#[elementwise]` kernel as an operation.
//!
//! The domain is the shape that the kernel's arrays broadcast to. Only a table has a core axis.

use crate::Result;
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Writing};
use crate::graph::{PerAxis, Value, common_shape, copy_job};
use crate::job::{Job, KernelCall, Operand, Program, Role};
use ndstream_kernels::builtin::pieces::Type;
use std::hash::Hasher;

/// What a kernel does with one of its arrays.
#[derive(Clone)]
pub(crate) enum KernelArray {
    /// The kernel reads an input, in the role of `Elements` or of a `Window`.
    Read(Role),
    /// The kernel reads an input at any index.
    Table,
    /// The kernel updates a copy of an input, which then is an output of this type.
    Updated(Type),
    /// The kernel writes an output of this type. Such arrays come after all others.
    Written(Type),
}

struct ElementwiseKernel {
    call: KernelCall,
    /// The kernel's arrays, in the order of its signature.
    arrays: Vec<KernelArray>,
}

/// The arrays that a kernel updates or writes. `call` must have all of the kernel's arguments, and
/// `inputs` must have a value of the right type for each of `arrays` that is not only written.
pub(crate) fn run_elementwise_kernel(
    call: KernelCall,
    arrays: Vec<KernelArray>,
    inputs: &[Value],
) -> Result<Vec<Value>> {
    let is_table = |input: usize| matches!(arrays[input], KernelArray::Table);
    let shapes = (0..inputs.len()).filter(|&k| !is_table(k)).map(|k: usize| inputs[k].shape());
    let domain: PerAxis<usize> =
        common_shape(shapes, "the inputs of a kernel must broadcast to one shape")?;
    let over_domain = |(number, input): (usize, &Value)| match is_table(number) {
        true => input.whole_for_each(&domain),
        false => input.stretched(&domain),
    };
    let inputs: Vec<Value> = inputs.iter().enumerate().map(over_domain).collect();
    Value::call(ElementwiseKernel { call, arrays }, &domain, inputs)
}

impl Operation for ElementwiseKernel {
    fn name(&self) -> &'static str {
        self.call.kernel.entry
    }

    fn reading(&self, input: usize) -> Reading {
        match &self.arrays[input] {
            KernelArray::Read(role) => Reading::Streamed(role.clone()),
            KernelArray::Table => Reading::OnDevice,
            KernelArray::Updated(_) | KernelArray::Written(_) => Reading::Streamed(Role::Elements),
        }
    }

    fn outputs(&self) -> Vec<Output> {
        let output = |array: &KernelArray| match *array {
            KernelArray::Updated(dtype) | KernelArray::Written(dtype) => {
                Some(Output { follows_inputs: true, ..Output::plain(dtype) })
            }
            KernelArray::Read(_) | KernelArray::Table => None,
        };
        self.arrays.iter().filter_map(output).collect()
    }

    /// An updated array is written twice, so it should not lie across the link.
    fn writing(&self) -> Writing {
        let is_updated = |array: &KernelArray| matches!(array, KernelArray::Updated(_));
        if self.arrays.iter().any(is_updated) { Writing::OnDevice } else { Writing::Anywhere }
    }

    fn reads_on_gpu(&self, _input: usize, _lengths: &[usize]) -> usize {
        1
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths.iter().product()
    }

    fn can_run_dry(&self) -> bool {
        true
    }

    fn describe_for_replay(&self, _hasher: &mut dyn Hasher) -> bool {
        false
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let domain: Vec<usize> = invocation.lengths();
        let mut outputs = invocation.outputs.into_iter();
        let mut next_output = || outputs.next().expect("`outputs` lists each written array");
        let mut operands: Vec<Operand> = Vec::with_capacity(self.arrays.len());
        for (number, array) in self.arrays.iter().enumerate() {
            let input = || invocation.inputs[number].clone();
            operands.push(match *array {
                KernelArray::Read(_) => input(),
                KernelArray::Table => core_axis(input()).into_table()?,
                KernelArray::Written(_) => next_output(),
                KernelArray::Updated(dtype) => {
                    let output: Operand = next_output();
                    // SAFETY: the input and the output are valid, and have one shape and type.
                    unsafe { runner.execute_uncounted(copy_job(dtype, input(), output.clone())?)? };
                    Operand { reads: true, ..output }
                }
            });
        }
        let job: Job<'_> = Job::over(domain, operands, Program::Kernel(self.call.clone()))?;
        // SAFETY: there is a port for each array of the kernel's signature, in its role and of its type.
        unsafe { runner.execute(job) }
    }
}

/// The operand of a table, without the axes of the domain along which it only repeats.
fn core_axis(mut table: Operand) -> Operand {
    let domain_axes: usize = table.shape.len() - 1;
    table.shape.drain(..domain_axes);
    table.strides.drain(..domain_axes);
    table
}
