//! Elementwise nodes. Most come from a recorded closure, which this file turns into nodes.

use super::bounds::PerAxis;
use super::index_map::IndexMap;
use super::node::{Node, NodeKind, Value, check_shape};
use crate::expr::{DynExpr, InputId, InputList, Recording, Unpack};
use crate::job::{Formula, Id, Operand, PieceId, Read, Role, Term, TermId, piece_for};
use crate::sync::lock;
use crate::{Error, Result};
use ndstream_kernels::__private::EdgeRule;
use ndstream_kernels::builtin::pieces::{self, Type};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, LazyLock, Mutex};

impl Value {
    /// A function from the table of pieces, for the type `dtype`. The operands must broadcast to the
    /// shape of the first.
    pub(crate) fn apply(function: pieces::Operation, dtype: Type, operands: &[&Self]) -> Self {
        let Some(piece) = piece_for(function, dtype) else {
            unreachable!("no piece for {dtype:?}")
        };
        Self::applying(Id(piece), operands[0].shape(), operands)
    }

    /// One piece, applied to operands that broadcast to `shape`.
    pub(crate) fn applying(piece: PieceId, shape: &[usize], operands: &[&Self]) -> Self {
        // A kernel would misread an operand of another type.
        let dtypes = operands.iter().map(|operand: &&Self| &operand.node.dtype);
        assert!(dtypes.eq(piece.operands), "{}", piece.name);
        let stretched = operands.iter().map(|operand: &&Self| operand.stretched(shape));
        Self::new(shape, piece.result, NodeKind::Apply(piece), stretched)
    }

    /// The neighbour that is `step` further along `axis` from each element. `outside` is the constant past
    /// the edge, if that is the rule. What is computed from neighbours must end in a `Stencil` node.
    pub(crate) fn neighbour_along(
        &self,
        axis: usize,
        step: isize,
        rule: EdgeRule,
        outside: Option<&Self>,
    ) -> Self {
        let from_last =
            (axis..self.shape().len()).rev().map(|other| if other == axis { step } else { 0 });
        neighbour(
            self.clone(),
            &Read { port: 0, steps: from_last.collect(), rule, outside: None },
            outside,
        )
    }

    /// The elements converted to another type, as `Expr::cast` converts them.
    pub(crate) fn cast(&self, to: Type) -> Result<Self> {
        match self.dtype() {
            from if from == to => Ok(self.clone()),
            from => apply_named(("cast", from, to), &[self], "", |x: &[DynExpr]| x[0].cast(to)),
        }
    }
}

/// What tells a formula apart from all others of [`apply_named`]: its name, and the types that it depends on.
pub(crate) type FormulaName = (&'static str, Type, Type);

/// As [`apply_formula`], for a formula with one result that depends on nothing but its `name`. Recording takes several times as
/// long as adding the nodes, and a GPU waits meanwhile, so such a formula is recorded only once.
pub(crate) fn apply_named(
    name: FormulaName,
    inputs: &[&Value],
    rule: &'static str,
    formula: impl Fn(&[DynExpr]) -> DynExpr,
) -> Result<Value> {
    static RECORDED: LazyLock<Mutex<FxHashMap<FormulaName, Arc<Formula>>>> =
        LazyLock::new(Mutex::default);
    let inputs: PerAxis<Value> = inputs.iter().copied().cloned().collect();
    let recorded: Arc<Formula> = match lock(&RECORDED).entry(name) {
        Entry::Occupied(known) => Arc::clone(known.get()),
        Entry::Vacant(new) => {
            Arc::clone(new.insert(Arc::new(record(&inputs, formula)?.into_dataflow()?.0)))
        }
    };
    let shape: PerAxis<usize> = common_shape(inputs.iter().map(Value::shape), rule)?;
    let mut results: Vec<Value> =
        values_for(&recorded, &shape, &inputs, |_| unreachable!("a formula has no index"));
    Ok(for_each_row(results.remove(0), &inputs))
}

/// What `formula` gives for each element of `inputs`. If their shapes do not broadcast, the error quotes `rule`.
pub(crate) fn apply_formula<R: Unpack>(
    inputs: &[Value],
    rule: &'static str,
    formula: impl Fn(&[DynExpr]) -> R,
) -> Result<Vec<Value>> {
    apply_closure(record(inputs, formula)?, inputs, rule)
}

/// A formula's function that reads the table with a number at an `i64` index.
pub(crate) type TableReader<'a> = &'a dyn Fn(usize, DynExpr) -> DynExpr;

/// As [`apply_formula`], for a formula with one result that also reads `tables`, each of which has one axis.
pub(crate) fn apply_with_tables(
    inputs: &[Value],
    tables: &[Value],
    formula: impl FnOnce(&[DynExpr], TableReader<'_>) -> DynExpr,
) -> Result<Value> {
    let recording: Recording = Recording::new(|list: &mut InputList| {
        let elements: Vec<DynExpr> = elements_of(inputs, list)?;
        let ids = tables.iter().map(|table: &Value| list.stand_in(table.shape(), true));
        let ids: Vec<InputId> = ids.collect::<Result<_>>()?;
        Ok(formula(&elements, &|number: usize, index: DynExpr| {
            index.looked_up_in(ids[number], tables[number].dtype())
        }))
    })?;
    Ok(apply_closure(recording, &[inputs, tables].concat(), "")?.remove(0))
}

fn record<R: Unpack>(inputs: &[Value], formula: impl Fn(&[DynExpr]) -> R) -> Result<Recording> {
    Recording::new(|list: &mut InputList| Ok(formula(&elements_of(inputs, list)?)))
}

/// Adds `inputs` to the formula that is being recorded, and gives the symbol for the element of each.
fn elements_of(inputs: &[Value], list: &mut InputList) -> Result<Vec<DynExpr>> {
    let element =
        |value: &Value| Ok(DynExpr::element(list.stand_in(value.shape(), false)?, value.dtype()));
    inputs.iter().map(element).collect()
}

/// A row of the table of operations, for `inputs` of the types that it takes. If their shapes do not broadcast, the error
/// quotes `rule`.
pub(crate) fn apply_operation(
    operation: pieces::Operation,
    inputs: &[&Value],
    rule: &'static str,
) -> Result<Value> {
    // Nearly every operator is one piece, and recording it would take three times as long as adding its node.
    if let Some(piece) = piece_for(operation, inputs[0].dtype()) {
        let shapes = || inputs.iter().map(|input: &&Value| input.shape());
        // Mostly, the inputs are arrays of one shape, and numbers.
        let first: &[usize] = shapes().find(|shape: &&[usize]| !shape.is_empty()).unwrap_or(&[]);
        if inputs
            .iter()
            .all(|input: &&Value| input.shape().is_empty() || input.map.has_shape(first))
        {
            return Ok(Value::applying(Id(piece), first, inputs));
        }
        return Ok(Value::applying(Id(piece), &common_shape(shapes(), rule)?, inputs));
    }
    let inputs: Vec<Value> = inputs.iter().copied().cloned().collect();
    Ok(apply_formula(&inputs, rule, |elements: &[DynExpr]| DynExpr::apply(operation, elements))?
        .remove(0))
}

/// The results of a recorded closure. `inputs` has a value for each input of the recording. If their
/// shapes do not broadcast, the error quotes `rule`.
pub(crate) fn apply_closure(
    recording: Recording,
    inputs: &[Value],
    rule: &'static str,
) -> Result<Vec<Value>> {
    let (formula, operands, indices) = recording.into_dataflow()?;
    let is_table = |operand: &Operand| matches!(operand.role, Role::Table { .. });
    let shaped = inputs.iter().zip(&operands).filter(|(_, operand)| !is_table(operand));
    let shape: PerAxis<usize> = common_shape(shaped.map(|(input, _)| input.shape()), rule)?;
    let index_for = |port: usize| {
        let (input, axis): (usize, Option<usize>) = indices[port];
        index(inputs[input].shape(), axis)
    };
    let results: Vec<Value> = values_for(&formula, &shape, inputs, index_for);
    Ok(results.into_iter().map(|result: Value| for_each_row(result, inputs)).collect())
}

/// A result that reads no batch must still have one element for each element of the batches among `inputs`.
fn for_each_row(result: Value, inputs: &[Value]) -> Value {
    match inputs.iter().find(|input: &&Value| input.pending_axis().is_some()) {
        Some(batches)
            if !result.is_pending()
                && IndexMap::broadcasting(batches.shape(), result.shape()).is_some() =>
        {
            let batches: Value = batches.stretched(result.shape());
            Value::new(
                &Arc::clone(&result.map).shape,
                result.dtype(),
                NodeKind::ForEachRow,
                [result, batches],
            )
        }
        _ => result,
    }
}

/// The results of a formula over `shape`. A term that reads a port finds its array in `inputs`, and a
/// term that is an index gets its numbers from `index_for`.
pub(crate) fn values_for(
    Formula { dataflow, constants }: &Formula,
    shape: &[usize],
    inputs: &[Value],
    index_for: impl Fn(usize) -> Value,
) -> Vec<Value> {
    let mut values: Vec<Value> = Vec::with_capacity(dataflow.terms.len());
    let mut has_neighbours: bool = false;
    for (term, dtype) in &dataflow.terms {
        let operands: PerAxis<&Value> =
            term.operands().iter().map(|&id: &TermId| &values[id]).collect();
        let value: Value = match *term {
            Term::Constant(first_word) => {
                let (mut bits, words): ([u64; 2], usize) = ([0; 2], dtype.size().div_ceil(8));
                bits[..words].copy_from_slice(&constants[first_word..][..words]);
                Value::constant(*dtype, bits)
            }
            Term::Read(ref read) if read.steps.is_empty() => inputs[read.port].stretched(shape),
            Term::Read(ref read) => {
                has_neighbours = true;
                neighbour(inputs[read.port].stretched(shape), read, operands.first().copied())
            }
            Term::Index { port } => index_for(port),
            Term::Table { port, field } => {
                Value::new(&[], Type::I64, NodeKind::Table(field), [inputs[port].clone()])
            }
            Term::Apply { piece, .. } => Value::applying(piece, shape, &operands),
            // A loop has no value in a dataflow. This node only holds the operands for its results.
            Term::Loop(ref body, _) => {
                let stretched = operands.iter().map(|operand: &&Value| operand.stretched(shape));
                Value::new(
                    shape,
                    *dtype,
                    NodeKind::Loop(Arc::clone(body), body.states()),
                    stretched,
                )
            }
            Term::LoopResult(_, number) => {
                let Node { kind: NodeKind::Loop(body, _), operands, .. } = &*operands[0].node
                else {
                    unreachable!("only a loop has results")
                };
                Value::new(
                    shape,
                    *dtype,
                    NodeKind::Loop(Arc::clone(body), number),
                    operands.clone(),
                )
            }
            _ => unreachable!("a closure does not fold"),
        };
        drop(operands);
        // A kernel would misread an input of another type than the closure was recorded with.
        assert_eq!(value.dtype(), *dtype);
        values.push(value);
    }
    let finished = |&(id, _): &(TermId, usize)| {
        let result: Value = values[id].stretched(shape);
        if has_neighbours { result.wrapped(NodeKind::Stencil) } else { result }
    };
    dataflow.results.iter().map(finished).collect()
}

/// The shape that all of `shapes` broadcast to, or an error that quotes `rule`.
pub(crate) fn common_shape<'a>(
    shapes: impl Iterator<Item = &'a [usize]>,
    rule: &'static str,
) -> Result<PerAxis<usize>> {
    let mut common: PerAxis<usize> = PerAxis::new();
    for shape in shapes {
        let mut both: PerAxis<usize> =
            PerAxis::from_elem(1, shape.len().saturating_sub(common.len()));
        both.extend_from_slice(&common);
        for (known, &len) in both.iter_mut().rev().zip(shape.iter().rev()) {
            if *known != 1 && len != 1 && *known != len {
                return Err(Error::shapes(&common, shape, rule));
            }
            *known = if len == 1 { *known } else { len };
        }
        common = both;
    }
    check_shape(&common).map(|()| common)
}

/// Each element's index along `axis` of `shape`, or without an axis its position in row-major order.
fn index(shape: &[usize], axis: Option<usize>) -> Value {
    axis.map_or_else(|| Value::counter(shape), |axis: usize| Value::index_along(shape, axis))
}

/// The elements of `array` that `read` reaches. `outside` is the constant past the edge, if any.
fn neighbour(array: Value, read: &Read, outside: Option<&Value>) -> Value {
    let shape: PerAxis<usize> = array.map.shape.clone();
    let mut steps: PerAxis<isize> = PerAxis::from_elem(0, shape.len());
    for ((kept_step, &len), &step) in steps.iter_mut().zip(&shape).rev().zip(&read.steps) {
        // Along an axis of one element, every edge rule but the constant leads back to that element.
        match outside {
            Some(outside) if len == 1 && step != 0 => return outside.clone(),
            _ => *kept_step = if len == 1 { 0 } else { step },
        }
    }
    if steps.iter().all(|&step: &isize| step == 0) {
        return array;
    }
    let outside: Option<Value> = outside.map(|outside: &Value| outside.stretched(&shape));
    let dtype: Type = array.dtype();
    let operands = [array].into_iter().chain(outside);
    Value::new(&shape, dtype, NodeKind::Neighbour(steps, read.rule), operands)
}
