//! The first few elements of each lane's sort, found by a fold.
//!
//! The fold's state is large, which makes it slower than a search of a stored array. But an operation can take it
//! into its own kernel, and then stores none of the elements.

use super::reduce::comparable;
use crate::Result;
use crate::graph::{NodeKind, Value};
use crate::job::fold_for;
use crate::ops::Direction;
use ndstream_kernels::builtin::pieces::{SHORTLIST_LEN, Type, folds, table};

/// `follows_folding_operation` gives up after this many visits to values, since an epilogue must be short.
const MOST_VISITED: usize = 48;

impl Value {
    /// The first `k` elements of a sort along the last axis and their indices, if a shortlist pays.
    pub(crate) fn shortlisted(&self, k: usize, direction: Direction) -> Result<Option<[Self; 2]>> {
        let (&len, lanes): (&usize, &[usize]) =
            self.shape().split_last().expect("a lane has an axis");
        // A lane's list must take less memory than its elements would.
        let is_long: bool = len.saturating_mul(self.dtype().size()) > Type::Shortlist.size();
        if !(is_long && (1..=SHORTLIST_LEN).contains(&k) && self.follows_folding_operation()) {
            return Ok(None);
        }
        let dtype: Type = comparable(self.dtype());
        let flip: Self = Self::constant(
            Type::U64,
            [if direction == Direction::Ascending { u64::MAX } else { 0 }, 0],
        );
        let entries: Self = Self::apply(
            table::entry(),
            dtype,
            &[&self.cast(dtype)?, &Self::counter(&[len]), &flip],
        );
        let fold: NodeKind =
            NodeKind::Fold { fold: fold_for(folds::shortlist(), Type::Ranked), is_short: false };
        let lists: Self =
            Self::new(lanes, Type::Shortlist, fold, [entries]).with_axis(lanes.len())?;
        let first: Self = Self::apply(
            table::listed_entry(),
            Type::I64,
            &[&lists.stretched(&[lanes, &[k]].concat()), &Self::counter(&[k])],
        );
        Ok(Some([
            Self::apply(table::element_of_entry(), dtype, &[&first, &flip]).cast(self.dtype())?,
            Self::apply(table::index_of_entry(), Type::I64, &[&first]),
        ]))
    }

    /// Whether the value is elementwise work on the whole output of an operation that can fold along its last axis.
    fn follows_folding_operation(&self) -> bool {
        let (mut unvisited, last): (Vec<Self>, usize) =
            (vec![self.clone()], self.shape().len() - 1);
        for _ in 0..MOST_VISITED {
            let Some(value) = unvisited.pop() else { break };
            match value.node.kind {
                _ if !value.map.moves(last) => {}
                NodeKind::Apply(_) => unvisited.extend(
                    value.node.operands.iter().map(|operand: &Self| operand.view(&value.map)),
                ),
                NodeKind::Output { number, .. }
                    if value.map.is_permutation_of(&value.node.shape) =>
                {
                    let operation =
                        value.node.operands[0].node.operation().expect("an output has a call");
                    if value.map.steps[last].0 + operation.outputs()[number].foldable_axes
                        >= value.node.shape.len()
                    {
                        return true;
                    }
                }
                _ => {}
            }
        }
        false
    }
}
