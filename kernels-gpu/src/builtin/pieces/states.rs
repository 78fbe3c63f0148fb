//! What a reduction remembers, where one number is not enough.

#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

/// An `f64` holds any integer of 64 bits exactly, once these bits are cleared.
pub const LOW_BITS: i64 = (1 << 11) - 1;

/// An element's place in the order of values, and its index.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ranked {
    pub rank: u64,
    pub index: u64,
}

impl Ranked {
    /// The state before any element. Every element ranks above it.
    #[cfg(not(target_os = "cuda"))]
    pub const NONE: Self = Self { rank: 0, index: u64::MAX };

    /// Picks the higher element, or the earlier of two equal ones. So the order in which elements
    /// meet does not matter.
    #[inline(always)]
    pub fn first_highest(self, other: Self) -> Self {
        let wins =
            (other.rank > self.rank) | ((other.rank == self.rank) & (other.index < self.index));
        Self {
            rank: if wins { other.rank } else { self.rank },
            index: if wins { other.index } else { self.index },
        }
    }
}

/// Maps floats to integers of the same order, in which both zeroes are equal, and NaN is the highest.
macro_rules! rank_of_float {
    ($name:ident, $float:ty, $signed:ty, $unsigned:ty) => {
        #[inline(always)]
        pub fn $name(x: $float) -> u64 {
            let bits = (x + 0.0).to_bits() as $signed;
            let flipped = bits ^ (bits >> (<$signed>::BITS - 1) | <$signed>::MIN);
            (if x.is_nan() { <$unsigned>::MAX } else { flipped as $unsigned }).into()
        }
    };
}
rank_of_float!(rank_of_f32, f32, i32, u32);
rank_of_float!(rank_of_f64, f64, i64, u64);

/// An element's rank and index in one word. Of two equal elements, the earlier has the greater word.
#[inline(always)]
pub fn packed_rank_of_f32(x: f32, index: i64) -> u64 {
    rank_of_f32(x) << 32 | u64::from(!(index as u32))
}

/// The sums from which a variance follows.
///
/// They are of each value's distance from `origin`, which is the first value that came. Plain sums
/// of values far from zero would lose the variance in their rounding, and Welford's method would
/// take a division for each value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Moments {
    pub count: f64,
    pub origin: f64,
    pub sum: f64,
    pub squares: f64,
}

impl Moments {
    #[cfg(not(target_os = "cuda"))]
    pub const NONE: Self = Self { count: 0.0, origin: 0.0, sum: 0.0, squares: 0.0 };

    #[inline(always)]
    pub fn with(self, x: f64) -> Self {
        Self { origin: if self.count == 0.0 { x } else { self.origin }, ..self }.with_more(x)
    }

    /// Takes in a value that is not the first, and so leaves the origin as it is.
    #[inline(always)]
    pub fn with_more(self, x: f64) -> Self {
        self.with_distance(x - self.origin)
    }

    /// Takes in an integer that an `f64` may be too short for. `high` is its value without the
    /// [`LOW_BITS`], which come from `bits`. They are added only once the origin has been taken off.
    #[inline(always)]
    pub fn with_integer(self, high: f64, bits: i64) -> Self {
        let low: f64 = ((bits & LOW_BITS) as i32).into();
        let origin: f64 = if self.count == 0.0 { high + low } else { self.origin };
        Self { origin, ..self }.with_distance(high - origin + low)
    }

    /// The same values, measured from their mean if the squares are near overflow. From a first value
    /// that lies far out, they would grow to many times the spread.
    #[inline(always)]
    pub fn within_range(self) -> Self {
        if self.is_near_overflow() {
            self.measured_from(self.origin + self.sum / self.count)
        } else {
            self
        }
    }

    #[inline(always)]
    pub fn is_near_overflow(self) -> bool {
        self.squares > 1e290
    }

    /// The same values, measured from the integer nearest to their mean.
    ///
    /// Large integers can lie a thousand away from the nearest `f64`, and their spread would be
    /// lost in the rounding of so large a sum of squares. This step is exact for them. The new
    /// origin need not be an `f64`, so only the [`spread`](Self::spread) of the result is of use.
    #[inline(always)]
    pub fn centred(self) -> Self {
        let shift: f64 = (self.sum / self.count).round();
        let sum: f64 = self.sum - self.count * shift;
        Self { sum, squares: self.squares - shift * (self.sum + sum), ..self }
    }

    #[inline(always)]
    fn with_distance(self, distance: f64) -> Self {
        let squares = distance.mul_add(distance, self.squares);
        Self { count: self.count + 1.0, sum: self.sum + distance, squares, ..self }
    }

    /// The sum of the squared distances from the mean.
    #[inline(always)]
    pub fn spread(self) -> f64 {
        let spread = self.squares - self.sum * (self.sum / self.count);
        if spread < 0.0 {
            0.0
        } else {
            spread
        }
    }

    /// Measures both from their common mean, and adds them.
    #[inline(always)]
    pub fn merge(self, other: Self) -> Self {
        if (self.count == 0.0) | (other.count == 0.0) {
            return if self.count == 0.0 { other } else { self };
        }
        let count = self.count + other.count;
        let apart = (other.origin - self.origin) * other.count;
        let origin = self.origin + (self.sum + other.sum + apart) / count;
        let (a, b) = (self.measured_from(origin), other.measured_from(origin));
        Self { count, origin, sum: a.sum + b.sum, squares: a.squares + b.squares }
    }

    #[inline(always)]
    fn measured_from(self, origin: f64) -> Self {
        let shift = self.origin - origin;
        let sum = self.sum + self.count * shift;
        Self { origin, sum, squares: self.squares + shift * (self.sum + sum), ..self }
    }
}
