//! Rust kernels over any [`ndarray`] view, with upload, compute and download overlapped.
//!
//! ```
//! use ndstream::ndarray::{Array2, s};
//! use ndstream::{Device, Pipeline};
//!
//! let device = Device::best()?; // the first GPU, else the CPU
//! let mut pipeline = Pipeline::new(&device)?; // made once, and reused
//!
//! let (mut a, b) = (Array2::<f32>::zeros((500, 400)), Array2::<f32>::ones((400, 500)));
//! pipeline.add(&mut a, b.t(), 100)?;
//! let c = pipeline.map((a.slice(s![.., ..;2]), b.slice(s![0, ..200])), |a, b| (a * b).sqrt() + 1.0)?;
//! assert!(c.iter().all(|&c| c == 11.0));
//! # Ok::<(), ndstream::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | compute on arrays | [`Pipeline`], and [`Expr`] for what closures can do |
//! | write a kernel | [`ndstream_kernels`], then [`Pipeline::run`] |
//! | use streams, events and callbacks | [`Stream`], [`Device::scope`], [`Event`] |
//! | manage memory | [`DeviceArray`], [`PinnedArray`], [`SharedArray`] |
//! | replay graphs | [`Device::capture`] |
//! | share with other processes and libraries | [`DeviceArray::export`], [`Stream::with_raw`] |
//! | see what overlapped | [`timeline`] |
//! | test or learn without a GPU | [`CpuOptions`] |
#![cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only a GPU reads some fields"))]

mod backend;
mod error;
mod formula;
pub mod kernels;
mod pipeline;
mod runtime;
mod sync;
pub mod timeline;

pub use {bytemuck, ndarray, ndstream_kernels};

pub use backend::cpu::CpuOptions;
pub use backend::{CaptureMode, DeviceInfo};
pub use error::{DriverError, Error, Result, UpdateRefusal};
pub use formula::{Expr, Float, Mask};
pub use ndstream_kernels::{Kernel, half, param};
pub use pipeline::{
    ChunkContext, Overwrite, PartialOutput, Pipeline, PipelineBuilder, Reduction, Report,
};
pub use runtime::array::DeviceArray;
pub use runtime::choice::DeviceChoice;
pub use runtime::device::{Device, Usage};
pub use runtime::element::Element;
pub use runtime::event::{Event, EventOptions};
pub use runtime::future::{Finished, Job};
pub use runtime::graph::{Capture, CopyNode, Graph, GraphExec, KernelNode};
pub use runtime::ipc::{EventHandle, MemoryHandle};
pub use runtime::launch::LaunchOptions;
pub use runtime::pinned::PinnedArray;
pub use runtime::scope::{Scope, ScopedStream};
pub use runtime::shared::{ReadGuard, SharedArray, WriteGuard};
pub use runtime::slice::{DeviceSlice, DeviceSliceMut};
pub use runtime::stream::{PerThreadStream, Stream, StreamOptions};

/// What this crate's functions accept. These traits are sealed, and need not be imported.
pub mod traits {
    pub use crate::formula::Results;
    pub use crate::pipeline::{Closure, Input, Inputs, Operands, Output, Outputs, Views};
    pub use crate::runtime::host::{HostSource, HostTarget};
    pub use crate::runtime::launch::Arguments;
}

/// Compiles and runs the code in the manual.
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
        guide "../docs/guide.md"
        kernels "../docs/kernels.md"
        pipeline "../docs/pipeline.md"
        streams "../docs/streams.md"
        timelines "../docs/timelines.md"
    }
}
