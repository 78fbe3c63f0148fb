//! Functions that are made of other functions, and so need no kernel of their own.

mod by_label;
mod concatenate;
mod crossed;
mod dot;
mod exact_sums;
mod far_reads;
mod fourier;
mod gather;
mod grouping;
mod reduce;
mod select;
mod shortlist;
mod sort;
mod sorted_sums;
mod tall_qr;
mod tiny_axes;
mod unroll;

pub(crate) use dot::Room;
pub(crate) use far_reads::{FarRead, without_far_reads};
pub use reduce::Along;
#[cfg(feature = "check")]
pub(crate) use reduce::wide;
pub(crate) use reduce::{Lanes, Nan, comparable};
pub(crate) use sort::sorted;
pub(crate) use tall_qr::tall_qr;
