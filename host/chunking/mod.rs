//! Plans how a job is cut into chunks. Planning is a pure function: a job, the settings and a
//! description of the machine go in, and chunks, routes, streams and threads come out.
//! [`Plan::new`] is the way in.

mod defaults;
mod device_plan;
mod grain;
mod packing;
mod planner;
mod problem;
mod refusal;
mod route;
mod settings;
mod sizer;
mod space;
mod stream_plan;
mod tiling;
mod tuning;

pub(crate) use device_plan::DevicePlan;
pub(crate) use packing::{Packing, Share, Strides};
pub(crate) use planner::Plan;
pub(crate) use problem::{most_axes, resident_bytes};
pub(crate) use route::{ALIGNMENT, Path, Route, Transport};
pub(crate) use settings::{Machine, Settings};
pub(crate) use sizer::{ChunkSizer, JobProgress};
pub(crate) use tiling::{Chunk, Lengths, Tiling};
pub(crate) use tuning::{
    LEAST_RUN_IN_FILE, LEAST_STORED_STREAMS, LONGEST_ROW_IN_BLOCK, SIDE_OVER_REACH_IN_FILE,
    SMALL_STORED_CHUNK, STORED_CHUNK_SIZE,
};
