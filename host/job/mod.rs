//! A job as a plain value: a domain to cut into chunks, a port for each array, and a program.
//!
//! The methods of `Engine` and the steps of an evaluation make jobs, `chunking` plans them, and
//! `run` carries them out.

mod dataflow;
mod description;
mod kernel_call;
mod multiply_add;
mod operand;
mod port;
mod program;
mod role;
mod runs;
mod store;
mod strided_kernel;

pub(crate) use dataflow::{
    Dataflow, FoldId, Id, LoopBody, PieceId, Read, TableField, Term, TermId, fold_for,
    is_index_check, piece_for,
};
pub(crate) use description::{Job, Order};
pub(crate) use kernel_call::KernelCall;
pub(crate) use operand::{NamedAxis, Operand, domain_of};
pub(crate) use port::{Location, Port};
pub(crate) use program::{Formula, HookChunk, Program};
pub(crate) use role::{Role, StateRow};
pub(crate) use store::{
    Request, Store, backwards, checked_from_now, copy_box, fetch, fetch_into, with_checks,
    zeroed_bytes,
};
pub(crate) use strided_kernel::{
    Argument, ChunkLimits, FormulaSite, FormulasOnCpu, FusedFormulas, KERNEL_VALUE, StridedArray,
    StridedChunk, StridedKernel, TiledFold, TiledKernel, TiledLaunch,
};
