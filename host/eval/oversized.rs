//! Runs a closure that is too large for one job as lazy arrays, which can be cut into several.

use super::evaluate::{EvalOptions, evaluate};
use super::file_reads::with_caches;
use super::host_buffer::HostBuffer;
use crate::error::{ElementState, PartialOutput};
use crate::graph::{IndexMap, PerAxis, Value, values_for, written};
use crate::job::{Dataflow, Formula, Job, Operand, Port, Program, Role, TermId};
use crate::run::{Executor, JobOptions, Outcome};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::Type;
use std::sync::Arc;

/// Runs `job` as it is. If it is a closure that one launch or the budget cannot hold, it is split.
///
/// # Safety
/// The job's arrays must be borrowed until this returns, and be those that its program expects.
pub(crate) unsafe fn execute_or_split(
    executor: &Executor,
    job: &mut Job<'_>,
    record: bool,
    outcome: &mut Outcome,
) -> Result<()> {
    let job_options: JobOptions = JobOptions { record, step: None };
    let budget: Option<usize> = executor.settings().budget;
    let is_closure: bool = matches!(job.program, Program::Formula(_));
    if let (Program::Formula(formula), true) =
        (&mut job.program, executor.settings().fuses_multiply_adds)
    {
        formula.dataflow.fuse_multiply_adds();
    }
    // Halos that only just fit would cross the link again for every few elements.
    if !is_closure || budget.is_none_or(|budget: usize| halo_bytes(job) <= budget / 2) {
        // SAFETY: the caller keeps the job's arrays borrowed, and they suit its program.
        let run = |job: &Job<'_>| unsafe { executor.execute(job, job_options, None, outcome) };
        match with_caches(job, budget, run) {
            // The job has been refused before it wrote anything.
            Err(Error::Unsupported { .. } | Error::Invalid { name: "budget", .. })
                if is_closure => {}
            result => return result,
        }
    }
    let Program::Formula(formula) = &job.program else { unreachable!("the job is a closure") };
    let options: EvalOptions = EvalOptions { record, ..EvalOptions::PLAIN };
    // SAFETY: the same arrays are still borrowed, and the formula is the job's.
    let result: Result<()> = unsafe { evaluate_closure(executor, job, formula, options, outcome) };
    result.map_err(|cause: Error| match cause {
        Error::Invalid { .. } if outcome.report.chunks == 0 => cause,
        _ => Error::Interrupted { cause: cause.into(), output: unknown(&job.domain).into() },
    })
}

/// The bytes that the job's stencils on the host bring to a chunk of one element.
fn halo_bytes(job: &Job<'_>) -> usize {
    let is_window = |port: &&Port| port.role.is_window() && port.is_on_host();
    let bytes = |port: &Port| {
        let moving = (0..job.domain.len()).filter(|&axis: &usize| port.strides[axis] != 0);
        let extents = moving.map(|axis: usize| port.role.least_extent(&job.domain, axis));
        extents.fold(port.size, usize::saturating_mul)
    };
    job.ports.iter().filter(is_window).map(bytes).fold(0, usize::saturating_add)
}

/// After a failed evaluation, any element may or may not have been written.
fn unknown(domain: &[usize]) -> PartialOutput {
    let shape: Vec<usize> = domain.to_vec();
    let state_at = move |index: &[usize]| {
        let is_inside = |(position, len): (&usize, &usize)| position < len;
        (index.len() == shape.len() && index.iter().zip(&shape).all(is_inside))
            .then_some(ElementState::Unknown)
    };
    PartialOutput { valid: 0, total: domain.iter().product(), state_at: Arc::new(state_at) }
}

/// # Safety
/// The job's arrays must be borrowed until this returns. `formula` must be the job's program, and the
/// arrays those that it expects.
unsafe fn evaluate_closure(
    executor: &Executor,
    job: &Job<'_>,
    formula: &Formula,
    options: EvalOptions,
    outcome: &mut Outcome,
) -> Result<()> {
    let Job { domain, ports, .. } = job;
    let mut inputs: Vec<Value> = Vec::with_capacity(ports.len());
    for (port, dtype) in ports.iter().zip(types_read(&formula.dataflow, ports.len())) {
        let mut input: Value = match port.role {
            Role::Index => indices(domain, &port.strides),
            _ => Value::borrowing(port.operand(domain), dtype)?,
        };
        // One kernel might overwrite an array before the next has read it, so they all read a copy.
        if port.reads && port.writes {
            // SAFETY: the caller keeps the port's array borrowed.
            let mut copies: Vec<HostBuffer> =
                unsafe { HostBuffer::evaluated(executor, &[input], options, outcome)? };
            input = copies.remove(0).into_value();
        }
        inputs.push(input);
    }
    let values: Vec<Value> =
        values_for(formula, domain, &inputs, |port: usize| inputs[port].clone());
    let target = |&(_, port): &(TermId, usize)| written(ports[port].operand(domain));
    let targets: Vec<Operand> = formula.dataflow.results.iter().map(target).collect();
    let mut evaluated: Outcome = executor.blank_outcome();
    // SAFETY: the caller keeps the arrays borrowed. Each target is a port that the job writes, so it
    // came by `&mut`, and has the domain's shape and its result's type.
    let result: Result<()> =
        unsafe { evaluate(executor, &values, &targets, options, &mut evaluated) };
    outcome.append(evaluated);
    result
}

/// The type of the elements that the graph reads from each port. It is `u8` where it reads none.
fn types_read(dataflow: &Dataflow, ports: usize) -> Vec<Type> {
    let table_type = |port: usize| dataflow.table_type(port).unwrap_or(Type::U8);
    let mut types: Vec<Type> = (0..ports).map(table_type).collect();
    for (id, read) in dataflow.reads() {
        types[read.port] = dataflow.type_of(id);
    }
    types
}

/// The numbers that grow by `strides` with each step along the axes of `domain`.
fn indices(domain: &[usize], strides: &[isize]) -> Value {
    let steps = strides.iter().map(|&stride: &isize| (0, stride));
    Value::counter(&[domain.iter().product()]).view(&IndexMap::new(
        domain,
        PerAxis::from_elem(0, 1),
        steps,
    ))
}
