//! The axes along which a value changes, which say how much of it a block must compute, and how often.

use std::ops::{BitAnd, BitOr};

/// A set of a chunk's axes. All axes after the first two count as one, which goes from plane to plane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Axes(u8);

impl Axes {
    pub const NONE: Self = Self(0);
    /// The first axis, which goes from column to column.
    pub const COLUMNS: Self = Self(1);
    /// The second axis, which goes from row to row.
    pub const ROWS: Self = Self(2);
    pub const PLANES: Self = Self(4);
    /// The two axes that a block spans.
    pub const IN_BLOCK: Self = Self(3);

    /// This set if `condition` holds, and else the empty one.
    pub fn only_if(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// Whether the two sets share an axis.
    pub fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The rows and the columns that a value has in a block of `shape`, if it changes along these axes.
    pub fn shape_in(self, [rows, width]: [usize; 2]) -> [usize; 2] {
        [
            if self.meets(Self::ROWS) { rows } else { 1 },
            if self.meets(Self::COLUMNS) { width } else { 1 },
        ]
    }
}

impl BitOr for Axes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Axes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
