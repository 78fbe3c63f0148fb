//! The advice that a summary can give.

use std::fmt;

/// A change that the figures of a [`Summary`](super::Summary) suggest. It prints as a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// The host's threads are the limit, or copies of ordinary memory took a tenth of the time. It is
    /// never given for a job on a file.
    PinArrays,
    /// The limiting stage ran as many short spans of under 128 KiB.
    LargerChunks,
    /// Next to nothing overlapped, though several engines had a fair share of the work.
    OverlapStreams,
    /// Moving data is the limit, and the kernels were idle for over half of the time.
    FuseWork,
    /// A closure of a few cheap operations was staged both ways, which costs the host more than they do.
    UseCpu,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PinArrays => {
                "Pin the arrays: a contiguous `PinnedArray` spares the host its copying."
            }
            Self::LargerChunks => {
                "Use larger chunks: these are too small to repay the calls that start them."
            }
            Self::OverlapStreams => {
                "Little overlapped: spread chunks over non-blocking streams, and wait only at the end."
            }
            Self::FuseWork => {
                "Fuse more work into each pass: the kernels wait for data, so more arithmetic costs little."
            }
            Self::UseCpu => {
                "Use the CPU device: this closure costs the host less than staging its arrays does."
            }
        })
    }
}
