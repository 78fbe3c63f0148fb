//! NumPy's `.npy` format: a header, and then the elements without gaps.
//!
//! The header has its own parser here. The parsers of other crates refuse files that NumPy reads,
//! such as those from Python 2, or follow a damaged header's nesting without limit.

pub(super) mod descr;
mod dictionary;
mod header;

pub(super) use header::{Header, MAGIC, ParsedHeader, read_start};
