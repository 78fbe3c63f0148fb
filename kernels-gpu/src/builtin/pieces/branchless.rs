//! Functions that have no calls and no branches on the CPU, so that a loop over them vectorises.
//!
//! `std` calls the C library once for each element. The versions here are within about one unit in the
//! last place over their whole range. A GPU keeps NVIDIA's functions.

#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;

/// One of two values.
#[inline(always)]
#[allow(clippy::incompatible_msrv)] // Only `ndstream` builds this for the host, with a newer Rust.
pub fn select<T>(mask: bool, yes: T, no: T) -> T {
    // From an `if`, the compiler would make a choice between two addresses, and load one by one.
    #[cfg(not(target_os = "cuda"))]
    return core::hint::select_unpredictable(mask, yes, no);
    #[cfg(target_os = "cuda")]
    if mask {
        yes
    } else {
        no
    }
}

/// `f32` or `f64`.
pub trait Elementary {
    /// `e` to the power `self`.
    fn exponential(self) -> Self;
    /// The natural logarithm.
    fn logarithm(self) -> Self;
}

/// The polynomial with these `coefficients`, the constant one first, at `x`.
#[cfg(not(target_os = "cuda"))]
macro_rules! polynomial {
    ($x:expr, [$last:expr]) => { $last };
    ($x:expr, [$first:expr, $($rest:expr),+]) => { $x.mul_add(polynomial!($x, [$($rest),+]), $first) };
}

/// `range` has an operand whose exponential rounds to 0, and one whose exponential overflows. `ln_2`
/// has two parts of that number, the first with so few bits that its products with exponents are exact.
/// The two lists are the denominators of the Taylor series of `exp` and of `atanh`.
macro_rules! elementary {
    (
        $float:ident, $bits:ty, range: [$lowest:expr, $highest:expr], ln_2: [$high:expr, $low:expr],
        exp: [$($factorial:expr),+], atanh: [$($odd:expr),+]
    ) => {
        #[cfg(target_os = "cuda")]
        impl Elementary for $float {
            #[inline(always)]
            fn exponential(self) -> Self {
                self.exp()
            }

            #[inline(always)]
            fn logarithm(self) -> Self {
                self.ln()
            }
        }

        #[cfg(not(target_os = "cuda"))]
        const _: () = {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $bits = $float::MAX_EXP as $bits - 1;
            /// A sum with this number has no room for a fraction, and holds an integer in its low bits.
            const SHIFT: $float = (3_u64 << (FRACTION_BITS - 1)) as $float;

            impl Elementary for $float {
                /// The result is `2^n exp(rest)`, for the `n` that leaves the smallest rest.
                #[inline(always)]
                fn exponential(self) -> Self {
                    // Some processors take long to underflow, so such a result is 1 times 0 instead.
                    let is_zero: bool = self < $lowest;
                    let x: Self = select(is_zero, 0.0, select(self > $highest, $highest, self));
                    let shifted: Self = x.mul_add(core::$float::consts::LOG2_E, SHIFT);
                    let n: Self = shifted - SHIFT;
                    let rest: Self = n.mul_add(-$low, n.mul_add(-$high, x));
                    let series: Self = polynomial!(rest, [$(1.0 / $factorial),+]);

                    // `2^n` itself may be out of range, so it comes as two factors.
                    let exponents: $bits = shifted.to_bits().wrapping_sub(SHIFT.to_bits() - 2 * BIAS);
                    let power = |exponent: $bits| Self::from_bits(exponent << FRACTION_BITS);
                    let half: $bits = exponents / 2;
                    series * power(half) * select(is_zero, 0.0, power(exponents - half))
                }

                /// The operand is `2^n (1 + f)`, with `1 + f` as near to 1 as can be. The logarithm of that
                /// is `2 atanh(s)` for `s = f / (2 + f)`.
                #[inline(always)]
                fn logarithm(self) -> Self {
                    const SCALE: $float = (1_u64 << FRACTION_BITS) as $float;
                    let is_tiny: bool = self < Self::MIN_POSITIVE;
                    let x: Self = self * select(is_tiny, SCALE, 1.0);
                    let least: $bits = core::$float::consts::FRAC_1_SQRT_2.to_bits();
                    let moved: $bits = x.to_bits().wrapping_add((BIAS << FRACTION_BITS) - least);
                    let f: Self = Self::from_bits(moved % (1 << FRACTION_BITS) + least) - 1.0;
                    let shifted: Self = Self::from_bits(SHIFT.to_bits() + (moved >> FRACTION_BITS));
                    let offset: Self = SHIFT + BIAS as Self;
                    let n: Self = shifted - select(is_tiny, offset + FRACTION_BITS as Self, offset);

                    // `2s` is `f - f²/2 + s f²/2`. The exact `f` is added late, so only small terms round.
                    let (s, half_square): (Self, Self) = (f / (2.0 + f), 0.5 * f * f);
                    let z: Self = s * s;
                    let tail: Self = z.mul_add(polynomial!(z, [$(2.0 / $odd),+]), half_square);
                    let result: Self = n.mul_add($high, f - (half_square - s.mul_add(tail, n * $low)));

                    let special: Self = select(self == 0.0, Self::NEG_INFINITY, select(self < 0.0, Self::NAN, self));
                    select((self > 0.0) & (self < Self::INFINITY), result, special)
                }
            }
        };
    };
}

elementary!(
    f32, u32, range: [-104.0, 89.0], ln_2: [45_426.0 / 65_536.0, 1.428_606_8e-6],
    exp: [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0],
    atanh: [3.0, 5.0, 7.0, 9.0]
);
elementary!(
    f64, u64, range: [-746.0, 710.0], ln_2: [2_977_044_471.0 / 4_294_967_296.0, 1.908_214_929_270_587_7e-10],
    exp: [
        1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0, 40_320.0, 362_880.0, 3_628_800.0, 39_916_800.0,
        479_001_600.0, 6_227_020_800.0
    ],
    atanh: [3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0, 19.0, 21.0]
);

/// The hyperbolic tangent. The CPU computes it in `f64`, which has digits to spare for the difference.
#[inline(always)]
pub fn tanh_of_f32(x: f32) -> f32 {
    #[cfg(target_os = "cuda")]
    return x.tanh();
    #[cfg(not(target_os = "cuda"))]
    {
        let power: f64 = (-2.0 * f64::from(x.abs())).exponential();
        // Below this magnitude, the result rounds to the operand.
        select(x.abs() < 1e-4, x, (((1.0 - power) / (1.0 + power)) as f32).copysign(x))
    }
}
