//! The operations that have kernels of their own. A file holds the host side of one: the function
//! that adds it to a graph, and its implementation of [`Operation`](crate::graph::Operation). The product and
//! the transform have further files, which choose the pieces of their kernels.
//!
//! Nothing that fuses, schedules, evaluates or distributes a graph names any of them.

mod bins;
mod dense;
mod elementwise_kernel;
mod factorise;
mod fourier;
mod fourier_kernel;
mod fused;
mod merge;
mod nonzero;
mod on_host;
mod product;
mod row_kernel;
mod select;
mod sort;

pub(crate) use bins::{count_labels, sum_by_label};
pub(crate) use dense::{Columns, HostMethod};
pub(crate) use elementwise_kernel::{KernelArray, run_elementwise_kernel};
pub(crate) use factorise::{MOST_SMALL_ROWS, Stack, factorise_on_device};
pub(crate) use fourier::transform_lanes;
pub(crate) use fourier_kernel::LaneTransform;
pub(crate) use merge::regroup_runs;
pub(crate) use nonzero::true_positions;
pub(crate) use on_host::factorise_on_host;
pub(crate) use product::{MOST_STACK_AXES, matrix_product};
pub(crate) use row_kernel::{RowArray, RowInput, RowWork, run_on_rows};
pub(crate) use select::select_rows;
pub(crate) use sort::{Direction, SortInput, sort_rows};
