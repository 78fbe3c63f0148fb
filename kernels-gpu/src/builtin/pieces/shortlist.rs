//! The state of a fold that keeps the first few elements of a sort.

use super::states::{rank_of_f32, rank_of_f64};

/// A shortlist has this many entries.
pub const SHORTLIST_LEN: usize = 16;

/// An element as two words, which compare as one long number. The greater comes first in the sort.
///
/// The second word has the complement of the element's index, so that the earlier of two equal elements comes
/// first. Its lowest bit tells the two zeroes apart, whose ranks are equal.
pub type Entry = super::states::Ranked;

/// The greatest entries so far, in descending order. Zero is below all entries, and fills the unused places.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shortlist(pub [Entry; SHORTLIST_LEN]);

/// A type whose elements can be listed.
pub trait Listed: Copy {
    /// An integer of the same order, in which NaN is the highest, and whether the element is -0.0.
    fn rank(self) -> (u64, bool);
    /// The element that gave those two.
    fn from_rank(rank: u64, is_minus_zero: bool) -> Self;

    /// The element's entry. `flip` has all bits set for an ascending sort, and none for a descending one.
    #[inline(always)]
    fn entry(self, index: i64, flip: u64) -> Entry {
        let (rank, is_minus_zero): (u64, bool) = self.rank();
        Entry { rank: rank ^ flip, index: !((index as u64) << 1 | u64::from(is_minus_zero)) }
    }

    /// The element that gave `entry`.
    #[inline(always)]
    fn from_entry(entry: Entry, flip: u64) -> Self {
        Self::from_rank(entry.rank ^ flip, entry.index & 1 == 0)
    }
}

macro_rules! listed_integers {
    ($($type:ty),*) => {$(
        impl Listed for $type {
            #[inline(always)]
            fn rank(self) -> (u64, bool) {
                ((self as u64).wrapping_sub(Self::MIN as u64), false)
            }

            #[inline(always)]
            fn from_rank(rank: u64, _: bool) -> Self {
                rank.wrapping_add(Self::MIN as u64) as Self
            }
        }
    )*};
}
listed_integers!(i32, u32, i64, u64);

macro_rules! listed_floats {
    ($($float:ty, $bits:ty, $rank:ident;)*) => {$(
        impl Listed for $float {
            #[inline(always)]
            fn rank(self) -> (u64, bool) {
                ($rank(self), self.to_bits() == (-0.0 as Self).to_bits())
            }

            #[inline(always)]
            fn from_rank(rank: u64, is_minus_zero: bool) -> Self {
                let (rank, sign): ($bits, $bits) = (rank as $bits, !(<$bits>::MAX >> 1));
                let bits: $bits = if rank & sign == 0 { !rank } else { rank ^ sign };
                Self::from_bits(if is_minus_zero { sign } else { bits })
            }
        }
    )*};
}
listed_floats!(f32, u32, rank_of_f32; f64, u64, rank_of_f64;);

#[inline(always)]
fn is_greater(a: Entry, b: Entry) -> bool {
    (a.rank > b.rank) | ((a.rank == b.rank) & (a.index > b.index))
}

/// Picks word by word, since the compiler would pick a whole entry through memory.
#[inline(always)]
fn pick(holds: bool, yes: Entry, no: Entry) -> Entry {
    Entry {
        rank: if holds { yes.rank } else { no.rank },
        index: if holds { yes.index } else { no.index },
    }
}

/// Calls `visit` with each place of a list, without a loop, so that a GPU keeps the list in registers.
#[inline(always)]
fn for_each_place(visit: impl FnMut(usize)) {
    crate::lanes::for_each_lane::<SHORTLIST_LEN>(visit)
}

impl Shortlist {
    /// The state before any element.
    pub const NONE: Self = Self([Entry { rank: 0, index: 0 }; SHORTLIST_LEN]);

    /// Inserts `entry` in its place, and drops the last. Most entries are below the last, and cost one comparison.
    #[inline(always)]
    pub fn with(mut self, mut entry: Entry) -> Self {
        if is_greater(entry, self.0[SHORTLIST_LEN - 1]) {
            for_each_place(
                #[inline(always)]
                |place: usize| {
                    let (wins, held): (bool, Entry) =
                        (is_greater(entry, self.0[place]), self.0[place]);
                    (self.0[place], entry) = (pick(wins, entry, held), pick(wins, held, entry));
                },
            );
        }
        self
    }

    /// The greatest entries of both lists.
    #[inline(always)]
    pub fn merge(mut self, mut other: Self) -> Self {
        while is_greater(other.0[0], self.0[SHORTLIST_LEN - 1]) {
            self = self.with(other.0[0]);
            for_each_place(
                #[inline(always)]
                |place: usize| other.0[place] = *other.0.get(place + 1).unwrap_or(&Self::NONE.0[0]),
            );
        }
        self
    }

    /// The entry in this `place`, which must exist.
    #[inline(always)]
    pub fn at(self, place: i64) -> Entry {
        let mut found: Entry = self.0[0];
        for_each_place(
            #[inline(always)]
            |k: usize| found = pick(place == k as i64, self.0[k], found),
        );
        found
    }
}
