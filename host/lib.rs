//! Algorithms written as in [`ndarray`], and run on the GPU: fused, over data of any size, with upload,
//! compute and download overlapped.
//!
//! ```
//! use ndstream::ndarray::{Array2, Axis};
//! use ndstream::{Device, Engine};
//!
//! let device = Device::best()?; // the first GPU, else the CPU
//! let engine = Engine::new(&device)?; // made once, and shared
//! let samples = Array2::from_shape_fn((1000, 80), |(i, j)| (i % 2 + j) as f32);
//!
//! let x = engine.lazy(&samples); // nothing moves yet
//! let z = ((&x - x.mean_axis(Axis(0))) / x.std_axis(Axis(0), 0.0)).eval()?;
//! assert!(z.iter().all(|z| (z.abs() - 1.0).abs() < 1e-4));
//! # Ok::<(), ndstream::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | write a whole algorithm | [`Engine::lazy`], then [`Lazy`] |
//! | compute on a dtype that is known only at run time | [`DynLazy`] |
//! | read and write files | [`Engine::load`], [`Lazy::save`], [`ArrayFile`] |
//! | compute on batches as they come | [`Engine::map_batches`], [`Engine::reduce_batches`] |
//! | compute across machines | `Cluster`, with the feature `mpi` |
//! | compute on arrays | [`Engine`], and [`Expr`] for what closures can do |
//! | write a kernel | [`ndstream_kernels`], then [`Engine::run`] |
//! | use a kernel on lazy arrays | [`Engine::lazy_run`], [`Engine::lazy_rows`] |
//! | use streams, events and callbacks | [`Stream`], [`Device::scope`], [`Event`] |
//! | manage memory | [`DeviceArray`], [`PinnedArray`], [`SharedArray`] |
//! | replay graphs | [`Device::capture`] |
//! | share with other processes and libraries | [`DeviceArray::export`], [`Stream::with_raw`] |
//! | see what overlapped | [`timeline`] |
//! | check a GPU and its driver | `check`, with the feature of that name |
//! | test or learn without a GPU | [`CpuOptions`] |
#![cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a GPU reads some fields"))]

// Each of these uses only those after it. docs/architecture.md has the picture.
#[cfg(feature = "check")]
pub mod check;

mod api;

mod distribute;

mod eval;

mod schedule;

mod fuse;

mod composed;

mod ops;

mod graph;

mod expr;

mod files;

#[cfg(feature = "mpi")]
mod ranks;

mod run;

mod codegen;

mod chunking;

mod job;

mod threads;

mod runtime;

pub mod timeline;

mod backend;

mod error;

mod sync;

mod tuples;

mod uncached;

pub use {bytemuck, ndarray, ndstream_kernels};

#[cfg(feature = "mpi")]
pub use {api::Cluster, mpi};

pub use api::{
    ArrayFile, Batches, Builder, ChunkContext, Engine, FileView, Keep, Lazy, NewArchive, NewFile,
    Overwrite, Reduction, TimelineFile, kernels,
};
pub use api::{CsrMatrix, NewRows, RowChunk, Unique, concatenate, stack};
pub use api::{DynArray, DynLazy, DynOperand, NewDynFile, PlainNumber, Ufunc};
pub use api::{FftAxes, FftNorm, LeastSquares, MatrixNorm, Svd, einsum};
pub use backend::cpu::CpuOptions;
pub use backend::{CaptureMode, DeviceInfo};
pub use error::{DriverError, Error, MatrixDefect, PartialOutput, Result, UpdateRefusal};
pub use eval::Explanation;
pub use expr::{Expr, Float, Index, Indices, Lookup, Mask, Neighbours, Random, lit, while_loop};
pub use files::{Dtype, DtypeKind, SaveOptions, discard_unfinished_files, format_shape};
pub use ndstream_kernels::{Kernel, half, param};
pub use num_complex::Complex;
pub use run::Report;
pub use runtime::device::choice::DeviceChoice;
pub use runtime::device::handle::{Device, Usage};
pub use runtime::graph::{Capture, CopyNode, Graph, GraphExec, KernelNode};
pub use runtime::ipc::{EventHandle, MemoryHandle};
pub use runtime::launch::options::LaunchOptions;
pub use runtime::launch::roles::{Edge, Stencil, Table};
pub use runtime::memory::array::DeviceArray;
pub use runtime::memory::element::{Element, Storable};
pub use runtime::memory::pinned::PinnedArray;
pub use runtime::memory::shared::{ReadGuard, SharedArray, WriteGuard};
pub use runtime::memory::slice::{DeviceSlice, DeviceSliceMut};
pub use runtime::memory::view::{DeviceView, DeviceViewMut};
pub use runtime::stream::event::{Event, EventOptions};
pub use runtime::stream::future::{Finished, Job};
pub use runtime::stream::handle::{PerThreadStream, Stream, StreamOptions};
pub use runtime::stream::scope::{Scope, ScopedStream};

/// What this crate's functions accept. These traits are sealed, and need not be imported.
pub mod traits {
    pub use crate::api::{Axes, Dot, IndexList, IntoLazy, Lazies, LazyFormula, LazySources};
    pub use crate::api::{
        Formula, OnDevice, OnHost, Place, Source, Sources, Target, Targets, Values,
    };
    pub use crate::api::{Input, Operands, Output, Views};
    pub use crate::api::{LazyArguments, RowInputs, RowOutputs};
    pub use crate::expr::{Arms, IntoExpr, IntoF64, LoopState, Symbol};
    pub use crate::expr::{Bits, Floating, Inexact, Integer, Numeric, Ordered, Scalar, Summable};
    pub use crate::runtime::launch::arguments::Arguments;
    pub use crate::runtime::memory::host::{HostSource, HostTarget};
}

/// Compiles and runs the code in the manual.
///
/// An example that defines a kernel needs `PTX` at its crate's root, so it must be marked `standalone_crate`. Otherwise
/// rustdoc cannot merge the examples into one program, and silently builds each by itself.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => {$(
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages! {
        readme "../README.md"
        batches "../docs/batches.md"
        engine "../docs/engine.md"
        files "../docs/files.md"
        generic_code "../docs/generic-code.md"
        kernels "../docs/kernels.md"
        lazy "../docs/lazy.md"
        recipes "../docs/recipes.md"
        streams "../docs/streams.md"
        troubleshooting "../docs/troubleshooting.md"
    }

    /// The README's kernel compiles only in a kernel crate, so this checks that it is quoted from one.
    ///
    /// ```
    /// let readme = include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/README.md"));
    /// let kernels =
    ///     include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/custom-kernels/kernels/src/lib.rs"));
    /// let (_, rest) = readme.split_once("rust,ignore").unwrap();
    /// let (quote, _) = rest.split_once(&"`".repeat(3)).unwrap();
    /// assert!(quote.contains("#[elementwise]") && kernels.contains(quote.trim()));
    /// ```
    mod quoted_kernel {}
}
