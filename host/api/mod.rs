//! `Engine` and the lazy arrays. Their methods turn typed arguments into a job, or into a graph.

#[cfg(test)]
mod assembly_tests;
mod batches;
mod builder;
mod builtin;
mod closure;
#[cfg(feature = "mpi")]
mod cluster;
mod engine;
mod eval;
mod files;
mod hook;
mod kernel;
pub mod kernels;
mod lazy;
mod map;
mod operand;
mod reduce;
mod saving;
mod timeline_file;
mod transfer;
mod untyped;

pub use batches::Batches;
pub use builder::Builder;
pub use closure::{Formula, Sources, Targets, Values};
#[cfg(feature = "mpi")]
pub use cluster::Cluster;
pub use engine::Engine;
pub use eval::Lazies;
pub use files::{ArrayFile, FileView};
pub use hook::{ChunkContext, Overwrite, Views};
pub use kernel::Operands;
pub use lazy::array::{IntoLazy, Lazy};
pub use lazy::closure::{LazyFormula, LazySources};
pub use lazy::dot::{Dot, einsum};
pub use lazy::indices::IndexList;
pub use lazy::joining::{concatenate, stack};
pub use lazy::rows::{NewRows, RowChunk, RowInputs, RowOutputs};
pub use lazy::sparse::CsrMatrix;
pub use lazy::user_kernel::LazyArguments;
pub use operand::{Input, OnDevice, OnHost, Output, Place, Source, Target};
pub use reduce::Reduction;
pub use saving::{NewArchive, NewDynFile, NewFile};
pub use timeline_file::TimelineFile;
pub use untyped::array::DynLazy;
pub use untyped::axes::{Axes, Keep};
pub use untyped::evaluated::DynArray;
pub use untyped::fourier::{FftAxes, FftNorm};
pub use untyped::linalg::decompose::{LeastSquares, Svd};
pub use untyped::linalg::norms::MatrixNorm;
pub use untyped::number::PlainNumber;
pub use untyped::operand::DynOperand;
pub use untyped::order::search::Unique;
pub use untyped::ufunc::Ufunc;
