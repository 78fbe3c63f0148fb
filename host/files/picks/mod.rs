//! Reads the slices of an array in a file at any list of indices, and goes over the file about once for that.
//!
//! A *pick* is one of those indices, and its *row* is the slice there, whichever axis of the file it lies along.
//! The picks are taken in *parts* that fit in memory. If each part would go over the file again, they are
//! *distributed* instead:
//!
//! ```text
//! indices ──▶ buckets by region ──▶ each region is read once ──▶ buckets by part ──▶ rows in order
//! ```

mod buckets;
mod forecast;
mod layout;
mod read;

pub(crate) use forecast::forecast_picks;
pub(crate) use layout::{PickLayout, PickTraffic, rows_in_part};
pub(crate) use read::{Picks, read_picks};
