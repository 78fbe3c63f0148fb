//! Counts and sums by label.
//!
//! The domain is the bins, the other axes of the result, and the axes that are added up. The labels
//! and the values are fused, so that they are computed inside the kernel and never stored.

use crate::codegen::reads_for_bins;
use crate::graph::{Invocation, Operation, Output, Reading, Runner, Value, Writing, check_shape};
use crate::job::{
    Dataflow, Formula, Job, Operand, Program, Role, StateRow, Term, TermId, fold_for,
};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{Type, folds};
use std::hash::{Hash, Hasher};

struct Bins {
    /// The type of a bin, which is `u64` or `f64`.
    dtype: Type,
    /// Whether each label adds 1 to its bin. If not, it adds an element of the second input.
    counts: bool,
    /// The number of the domain's last axes that are added up.
    merged_axes: usize,
}

/// How often each number below `bins` occurs along the last `merged_axes` of `labels`, as `u64`. The
/// labels are `i64`, and those without a bin are left out. The bins are the first axis.
pub(crate) fn count_labels(labels: &Value, bins: usize, merged_axes: usize) -> Result<Value> {
    // A single label needs an axis to be counted along.
    if merged_axes == 0 {
        return count_labels(&labels.with_axis(labels.shape().len())?, bins, 1);
    }
    call(Bins { dtype: Type::U64, counts: true, merged_axes }, bins, &[labels])
}

/// For each label below `bins`, the sums of the `values` that have it, along their last axis. The
/// values are `u64` or `f64`, and the labels are `i64` of the same shape. The bins are the first axis.
pub(crate) fn sum_by_label(labels: &Value, values: &Value, bins: usize) -> Result<Value> {
    call(Bins { dtype: values.dtype(), counts: false, merged_axes: 1 }, bins, &[labels, values])
}

fn call(operation: Bins, bins: usize, inputs: &[&Value]) -> Result<Value> {
    let domain: Vec<usize> = [&[bins], inputs[0].shape()].concat();
    let shape: &[usize] = &domain[..domain.len() - operation.merged_axes];
    check_shape(shape)?;
    if inputs[0].shape().contains(&0) {
        return Ok(Value::zeros(shape, operation.dtype));
    }
    if bins == 0 {
        return Err(Error::invalid("number of bins", "it is 0; give at least one"));
    }
    let inputs = inputs.iter().map(|input: &&Value| input.stretched(&domain));
    Ok(Value::call(operation, &domain, inputs)?.remove(0))
}

impl Operation for Bins {
    fn name(&self) -> &'static str {
        "scatter-add"
    }

    fn reading(&self, _input: usize) -> Reading {
        Reading::Fused
    }

    fn outputs(&self) -> Vec<Output> {
        vec![Output::plain(self.dtype)]
    }

    fn writing(&self) -> Writing {
        Writing::Merged { axes: self.merged_axes, folds: folds::sum() }
    }

    /// A warp has room for only so many bins in shared memory, and reads all elements for each such
    /// range of them.
    fn reads_on_gpu(&self, _input: usize, lengths: &[usize]) -> usize {
        let lanes: usize = lengths[1..lengths.len() - self.merged_axes].iter().product();
        let bin_size: usize = if self.counts { size_of::<u32>() } else { self.dtype.size() };
        reads_for_bins(lengths[0], lanes, bin_size, self.dtype == Type::U64)
    }

    fn counted_elements(&self, lengths: &[usize]) -> usize {
        lengths[1..].iter().product()
    }

    fn can_run_dry(&self) -> bool {
        true
    }

    fn describe_for_replay(&self, mut hasher: &mut dyn Hasher) -> bool {
        (self.name(), self.dtype, self.counts, self.merged_axes).hash(&mut hasher);
        true
    }

    unsafe fn run(&self, invocation: Invocation<'_>, runner: &mut dyn Runner) -> Result<()> {
        let lengths: Vec<usize> = invocation.lengths();
        let Invocation { bounds, continues, mut formula, formula_inputs, mut outputs, .. } =
            invocation;
        let bins: Operand = outputs.remove(0);
        if !continues {
            // SAFETY: the job's one port is the output, which holds bins of this type.
            unsafe { runner.execute_uncounted(self.clearing_job(bins.clone())?)? };
        }

        let dataflow: &mut Dataflow = &mut formula.dataflow;
        let scatter: Term = match dataflow.results[..] {
            [(labels, _), (values, _)] => Term::Scatter([labels, values]),
            _ => Term::Count(dataflow.results[0].0),
        };
        let result: TermId = dataflow.push(scatter, self.dtype);
        dataflow.results = vec![(result, formula_inputs.len())];

        // The job's domain has no axis for the bins, which become a row of states for each lane.
        let row: StateRow =
            StateRow { first: bounds[0].start, len: lengths[0], stride: bins.strides[0] };
        let bins: Operand = Operand { reads: true, ..bins.used_as(Role::Accumulator(Some(row))) };
        let operands = formula_inputs.into_iter().chain([bins]).map(without_first_axis);
        let rank: usize = lengths.len() - 1;
        let job: Job<'_> = Job {
            name: self.name(),
            folded: (rank - self.merged_axes..rank).collect(),
            continues: true,
            ..Job::over(lengths[1..].to_vec(), operands.collect(), Program::Formula(formula))?
        };
        // SAFETY: the ports are the formula's own inputs, and then the bins, which have been cleared.
        // The kernel leaves out every label that is not in `row`.
        unsafe { runner.execute(job) }
    }
}

impl Bins {
    /// The job that sets all bins to zero.
    fn clearing_job(&self, mut bins: Operand) -> Result<Job<'static>> {
        let rank: usize = bins.shape.len() - self.merged_axes;
        bins.shape.truncate(rank);
        bins.strides.truncate(rank);
        let zero: Term = Term::Identity(fold_for(folds::sum(), self.dtype));
        let dataflow: Dataflow =
            Dataflow { terms: vec![(zero, self.dtype)], results: vec![(0, 0)] };
        Job::new(vec![bins], Program::Formula(Formula { dataflow, constants: Vec::new() }))
    }
}

/// The operand without the axis of the bins. A table has only its own axis, and so stays as it is.
fn without_first_axis(mut operand: Operand) -> Operand {
    if !matches!(operand.role, Role::Table { .. }) {
        operand.shape.remove(0);
        operand.strides.remove(0);
    }
    operand
}
