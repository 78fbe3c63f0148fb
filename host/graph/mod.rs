//! The graph of a lazy array, without its Rust types.
//!
//! A [`Value`] is a view of a [`Node`], and the view is an [`IndexMap`]. Elementwise operations, folds
//! and scans are kinds of node that the library fuses with each other. Everything else, such as a matrix
//! product, is a call of an [`Operation`].

mod bounds;
mod call;
mod dimensions;
mod elementwise;
mod index_map;
mod leaves;
mod node;
mod operation;
mod placement;
mod rewrite;
mod shared_maps;
mod source;
mod views;

pub(crate) use bounds::{Bounds, PerAxis, elements, unite, whole};
pub(crate) use elementwise::{
    FormulaName, TableReader, apply_closure, apply_formula, apply_named, apply_operation,
    apply_with_tables, common_shape, values_for,
};
pub(crate) use index_map::{IndexMap, check_axis};
pub use node::Value;
pub(crate) use node::{Fusable, LaneShape, Node, NodeKind, check_shape};
pub(crate) use operation::{
    Invocation, Operation, Output, Picking, Reading, Runner, Writing, picked_rows,
};
pub(crate) use placement::{copy_job, placed, shifted, written, zeroed_memory};
pub(crate) use rewrite::{nodes_below, replaced, rewritten};
pub(crate) use source::{Checkpoints, RowsHere, SourceArray};
