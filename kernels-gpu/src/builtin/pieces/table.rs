//! The one table of operations.
//!
//! A row has a name, a signature in terms of `T`, and the Rust that computes it for each family of
//! types. The GPU's pieces and the CPU's loops come from it. So do the methods of `ndstream::Expr`,
//! for the rows under the name of one of its traits. The 16-bit floats need few rows: where they
//! have none, the host computes in `f32` and rounds.
#![allow(clippy::unnecessary_cast, clippy::bool_comparison, clippy::useless_conversion)]

use super::branchless::{self, Elementary};
use super::complex::{self, over_i, times_i, HasParts};
use super::scaled::{Scaled, ScaledComplex};
use super::shortlist::{Entry, Listed, Shortlist};
use super::states::{self, Moments, Ranked};
use super::trigonometry::sine_and_cosine;
use super::{floats, philox};
#[cfg(not(target_os = "cuda"))]
use super::{Operation, Piece, Typed};
use crate::builtin::real::Real;
use crate::fault::Fault;
use crate::Erf;
#[cfg(target_os = "cuda")]
use cuda_std::GpuFloat;
use half::{bf16, f16};
use num_complex::Complex;

/// Calls `$callback!` with the rows that are methods.
#[doc(hidden)]
#[macro_export]
macro_rules! for_each_method {
    ($callback:ident) => {
        $callback! {
            Scalar {
                /// `self == other`, which is false if either is NaN.
                eq(x: T, other: T) -> bool { bools signed unsigned floats complexes => x == other; }
                /// `self != other`, which is true if either is NaN.
                ne(x: T, other: T) -> bool { bools signed unsigned floats complexes => x != other; }
            }
            Ordered {
                /// `self < other`, which is false if either is NaN.
                lt(x: T, other: T) -> bool { signed unsigned floats => x < other; }
                /// `self <= other`, which is false if either is NaN.
                le(x: T, other: T) -> bool { signed unsigned floats => x <= other; }
                /// `self > other`, which is false if either is NaN.
                gt(x: T, other: T) -> bool { signed unsigned floats => x > other; }
                /// `self >= other`, which is false if either is NaN.
                ge(x: T, other: T) -> bool { signed unsigned floats => x >= other; }
                /// The smaller. If one is NaN, the other.
                min(x: T, other: T) -> T {
                    signed unsigned => x.min(other);
                    floats => if other < x || x.is_nan() { other } else { x };
                }
                /// The larger. If one is NaN, the other.
                max(x: T, other: T) -> T {
                    signed unsigned => x.max(other);
                    floats => if other > x || x.is_nan() { other } else { x };
                }
                /// The nearest value from `low` to `high`. As in NumPy, it is `high` if that is
                /// below `low`, and NaN if any of the three is.
                clamp(x: T, low: T, high: T) -> T {
                    signed unsigned => x.max(low).min(high);
                    floats => {
                        let raised = if x < low || low.is_nan() { low } else { x };
                        if raised > high || high.is_nan() { high } else { raised }
                    };
                }
                /// The absolute value. The lowest of a signed integer type stays as it is.
                abs(x: T) -> T { signed => x.wrapping_abs(); unsigned => x; floats => x.abs(); }
                /// 1 or -1, by the sign. It is 0 for the integer 0, and NaN for NaN.
                signum(x: T) -> T { signed floats => x.signum(); unsigned => x.min(1); }
                /// The quotient that leaves no negative remainder. An integer over 0 is 0.
                div_euclid(x: T, divisor: T) -> T {
                    signed unsigned => if divisor == 0 { 0 } else { x.wrapping_div_euclid(divisor) };
                    floats => x.div_euclid(divisor);
                }
                /// The remainder that is not negative. That of an integer over 0 is 0.
                rem_euclid(x: T, divisor: T) -> T {
                    signed unsigned => if divisor == 0 { 0 } else { x.wrapping_rem_euclid(divisor) };
                    floats => x.rem_euclid(divisor);
                }
            }
            Integer {
                /// `self` to the power `n`. It wraps.
                pow(x: T, n: u32) -> T { signed unsigned => x.wrapping_pow(n); }
                /// The sum, or the end of the type's range that it would pass.
                saturating_add(x: T, other: T) -> T { signed unsigned => x.saturating_add(other); }
                /// The difference, or the end of the type's range that it would pass.
                saturating_sub(x: T, other: T) -> T { signed unsigned => x.saturating_sub(other); }
                /// The product, or the end of the type's range that it would pass.
                saturating_mul(x: T, other: T) -> T { signed unsigned => x.saturating_mul(other); }
                /// The number of bits that are set.
                count_ones(x: T) -> u32 { signed unsigned => x.count_ones(); }
                /// The number of bits that are clear.
                count_zeros(x: T) -> u32 { signed unsigned => x.count_zeros(); }
                /// The number of clear bits above the highest that is set.
                leading_zeros(x: T) -> u32 { signed unsigned => x.leading_zeros(); }
                /// The number of clear bits below the lowest that is set.
                trailing_zeros(x: T) -> u32 { signed unsigned => x.trailing_zeros(); }
                /// The bits moved up by `n`, with those that leave coming in below.
                rotate_left(x: T, n: u32) -> T { signed unsigned => x.rotate_left(n); }
                /// The bits moved down by `n`, with those that leave coming in above.
                rotate_right(x: T, n: u32) -> T { signed unsigned => x.rotate_right(n); }
                /// The bytes in the opposite order.
                swap_bytes(x: T) -> T { signed unsigned => x.swap_bytes(); }
                /// The bits in the opposite order.
                reverse_bits(x: T) -> T { signed unsigned => x.reverse_bits(); }
            }
            Inexact {
                /// Whether it is NaN, or has a part that is.
                is_nan(x: T) -> bool { floats => x.is_nan(); complexes => x.is_nan(); }
                /// Whether it is infinite.
                is_infinite(x: T) -> bool { floats complexes => x.is_infinite(); }
                /// Whether it is neither infinite nor NaN.
                is_finite(x: T) -> bool { floats complexes => x.is_finite(); }
                /// `1 / self`.
                recip(x: T) -> T { floats => 1.0 / x; complexes => complex::reciprocal(x); }
                /// The square root.
                sqrt(x: T) -> T { floats => x.sqrt(); complexes => complex::sqrt(x); }
                /// `self` to the power `n`.
                powf(x: T, n: T) -> T { floats => x.powf(n); complexes => complex::power(x, n); }
                /// `e` to the power `self`.
                exp(x: T) -> T { floats => x.exponential(); complexes => complex::exp(x); }
                /// The natural logarithm.
                ln(x: T) -> T { floats => x.logarithm(); complexes => complex::ln(x); }
                /// The sine of an angle in radians.
                sin(x: T) -> T { f32 => sine_and_cosine(x)[0]; f64 => x.sin(); complexes => over_i(complex::sinh(times_i(x))); }
                /// The cosine of an angle in radians.
                cos(x: T) -> T { f32 => sine_and_cosine(x)[1]; f64 => x.cos(); complexes => complex::cosh(times_i(x)); }
                /// The tangent of an angle in radians.
                tan(x: T) -> T { floats => x.tan(); complexes => over_i(complex::tanh(times_i(x))); }
                /// The hyperbolic sine.
                sinh(x: T) -> T { floats => x.sinh(); complexes => complex::sinh(x); }
                /// The hyperbolic cosine.
                cosh(x: T) -> T { floats => x.cosh(); complexes => complex::cosh(x); }
                /// The hyperbolic tangent.
                tanh(x: T) -> T { f32 => branchless::tanh_of_f32(x); f64 => x.tanh(); complexes => complex::tanh(x); }
            }
            Floating {
                /// `self * a + b`, rounded once.
                mul_add(x: T, a: T, b: T) -> T { floats => x.mul_add(a, b); }
                /// The largest integer that is not above `self`.
                floor(x: T) -> T { floats => x.floor(); }
                /// The smallest integer that is not below `self`.
                ceil(x: T) -> T { floats => x.ceil(); }
                /// The nearest integer. Halves go away from zero.
                round(x: T) -> T { floats => x.round(); }
                /// The nearest integer. Halves go to the even one, as in NumPy's `round`.
                round_ties_even(x: T) -> T { floats => x.nearest_even(); }
                /// The integer part.
                trunc(x: T) -> T { floats => x.trunc(); }
                /// What is left without the integer part.
                fract(x: T) -> T { floats => x.fract(); }
                /// The magnitude of `self` with the sign of `sign`.
                copysign(x: T, sign: T) -> T { floats => x.copysign(sign); }
                /// Whether the sign bit is set, as it is for -0.
                is_sign_negative(x: T) -> bool { floats => x.is_sign_negative(); }
                /// Whether the sign bit is clear.
                is_sign_positive(x: T) -> bool { floats => x.is_sign_positive(); }
                /// An angle in radians, in degrees.
                to_degrees(x: T) -> T { floats => x.to_degrees(); }
                /// An angle in degrees, in radians.
                to_radians(x: T) -> T { floats => x.to_radians(); }
                /// The cube root.
                cbrt(x: T) -> T { floats => x.cbrt(); }
                /// The hypotenuse of a right triangle with the sides `self` and `other`.
                hypot(x: T, other: T) -> T { floats => complex::hypot(x, other); }
                /// 2 to the power `self`.
                exp2(x: T) -> T { floats => x.exp2(); }
                /// `exp(self) - 1`, which keeps its digits near 0.
                exp_m1(x: T) -> T { floats => x.exp_m1(); }
                /// `ln(1 + self)`, which keeps its digits near 0.
                ln_1p(x: T) -> T { floats => x.ln_1p(); }
                /// The logarithm to `base`.
                log(x: T, base: T) -> T { floats => x.log(base); }
                /// The logarithm to base 2.
                log2(x: T) -> T { floats => x.log2(); }
                /// The logarithm to base 10.
                log10(x: T) -> T { floats => x.log10(); }
                /// The angle, in radians, that has this sine.
                asin(x: T) -> T { floats => x.asin(); }
                /// The angle, in radians, that has this cosine.
                acos(x: T) -> T { floats => x.acos(); }
                /// The angle, in radians, that has this tangent.
                atan(x: T) -> T { floats => x.atan(); }
                /// The angle, in radians, of the point whose x is `other` and whose y is `self`.
                atan2(x: T, other: T) -> T { floats => x.atan2(other); }
                /// The inverse of the hyperbolic sine.
                asinh(x: T) -> T { floats => x.inverse_sinh(); }
                /// The inverse of the hyperbolic cosine.
                acosh(x: T) -> T { floats => x.inverse_cosh(); }
                /// The inverse of the hyperbolic tangent.
                atanh(x: T) -> T { floats => x.inverse_tanh(); }
                /// The error function.
                erf(x: T) -> T { floats => x.error_function(); }
            }
        }
    };
}

for_each_method!(operations);

operations! {
    Operators {
        /// `x + y`
        add(x: T, y: T) -> T { signed unsigned => x.wrapping_add(y); floats complexes => x + y; }
        /// `x - y`
        sub(x: T, y: T) -> T { signed unsigned => x.wrapping_sub(y); floats complexes => x - y; }
        /// `x * y`
        mul(x: T, y: T) -> T { signed unsigned => x.wrapping_mul(y); floats complexes => x * y; }
        /// `x / y`
        div(x: T, y: T) -> T {
            signed unsigned => if y == 0 { 0 } else { x.wrapping_div(y) };
            floats => x / y;
            complexes => complex::quotient(x, y);
        }
        /// `x % y`
        rem(x: T, y: T) -> T {
            signed unsigned => if y == 0 { 0 } else { x.wrapping_rem(y) };
            floats => x % y;
        }
        /// `-x`
        neg(x: T) -> T { signed unsigned => x.wrapping_neg(); floats complexes => -x; }
        /// `x * a - b`, with one rounding.
        mul_sub(x: T, a: T, b: T) -> T { floats => x.mul_add(a, floats::Operand::negated(b)); }
        /// `b - x * a`, with one rounding.
        sub_mul(x: T, a: T, b: T) -> T { floats => floats::Operand::negated(x).mul_add(a, b); }
        /// `x & y`
        bitand(x: T, y: T) -> T { bools signed unsigned => x & y; }
        /// `x | y`
        bitor(x: T, y: T) -> T { bools signed unsigned => x | y; }
        /// `x ^ y`
        bitxor(x: T, y: T) -> T { bools signed unsigned => x ^ y; }
        /// `!x`
        not(x: T) -> T { bools signed unsigned => !x; }
        /// `x << y`
        shl(x: T, y: T) -> T { signed unsigned => x.wrapping_shl(y as u32); }
        /// `x >> y`
        shr(x: T, y: T) -> T { signed unsigned => x.wrapping_shr(y as u32); }
        /// One of two values.
        select(mask: bool, yes: T, no: T) -> T {
            bools signed unsigned halves floats complexes states => branchless::select(mask, yes, no);
        }
        /// `x` to an integer power.
        powi(x: T, n: i32) -> T {
            f32 => floats::power_of_f32(x, n);
            f64 => x.powf(n.into());
            complexes => (if n < 0 { complex::reciprocal(x) } else { x }).powu(n.unsigned_abs());
        }
    }
    Casts {
        /// `x as i8`
        to_i8(x: T) -> i8 { signed unsigned floats => x as i8; }
        /// `x as i16`
        to_i16(x: T) -> i16 { signed unsigned floats => x as i16; }
        /// `x as i32`
        to_i32(x: T) -> i32 { signed unsigned floats => x as i32; }
        /// `x as i64`
        to_i64(x: T) -> i64 { signed unsigned floats => x as i64; }
        /// `x as u8`
        to_u8(x: T) -> u8 { bools signed unsigned floats => x as u8; }
        /// `x as u16`
        to_u16(x: T) -> u16 { signed unsigned floats => x as u16; }
        /// `x as u32`
        to_u32(x: T) -> u32 { signed unsigned floats => x as u32; }
        /// `x as u64`
        to_u64(x: T) -> u64 { signed unsigned floats => x as u64; }
        /// `x as f32`
        to_f32(x: T) -> f32 { signed unsigned floats => x as f32; halves => x.to_f32(); }
        /// `x as f64`
        to_f64(x: T) -> f64 { signed unsigned floats => x as f64; }
        /// The nearest `f16`.
        to_f16(x: T) -> f16 { f32 => f16::from_f32(x); f64 => f16::from_f32(floats::round_to_odd(x)); }
        /// The nearest `bf16`.
        to_bf16(x: T) -> bf16 {
            f32 => bf16::from_f32(x);
            f64 => bf16::from_f32(floats::round_to_odd(x));
            i64 u64 => {
                // Where an `f64` would round, one bit stands for all that it has no room for.
                let low: T = x & states::LOW_BITS as T;
                let odd: T = (x - low) | (T::from(low != 0) * (states::LOW_BITS as T + 1));
                let exact: T = if (x as f64).abs() < (1_u64 << 53) as f64 { x } else { odd };
                bf16::from_f32(floats::round_to_odd(exact as f64))
            };
        }
    }
    // NVIDIA's assembler merges any conversion of a comparison's 0 or 1 into that comparison,
    // without a look at the type that the conversion reads. So the bits of such a 1.0 would widen
    // to the integer 1. Each piece that sees bits as another type therefore mixes in a `zero` from
    // the launch, whose value no compiler knows.
    Bits {
        /// The bits of an `f32`.
        bits_of_f32(x: T, zero: u32) -> u32 { f32 => x.to_bits() ^ zero; }
        /// The bits of an `f64`.
        bits_of_f64(x: T, zero: u64) -> u64 { f64 => x.to_bits() ^ zero; }
        /// The `f32` with these bits.
        f32_of_bits(x: T, zero: u32) -> f32 { u32 => f32::from_bits(x ^ zero); }
        /// The `f64` with these bits.
        f64_of_bits(x: T, zero: u64) -> f64 { u64 => f64::from_bits(x ^ zero); }
    }
    ComplexParts {
        /// A complex number.
        from_parts(x: T, y: T) -> Complex<T> { floats => Complex::new(x, y); }
        /// The real part.
        re(z: T) -> <T as HasParts>::Part { complexes => z.re; }
        /// The imaginary part.
        im(z: T) -> <T as HasParts>::Part { complexes => z.im; }
    }
    Random {
        /// Four random words.
        random_words(low: T, high: T, key: T) -> [u32; 4] { u64 => philox::philox(low, high, key); }
        /// The first two of four words.
        first_half(words: [u32; 4]) -> T { u64 => u64::from(words[1]) << 32 | u64::from(words[0]); }
        /// The last two of four words.
        second_half(words: [u32; 4]) -> T { u64 => u64::from(words[3]) << 32 | u64::from(words[2]); }
        /// The upper word of two.
        upper_word(x: T) -> u32 { u64 => (x >> 32) as u32; }
        /// `cos(πx)`, which has no slow path for huge angles.
        cos_pi(x: T) -> T { floats => x.cos_of_half_turns(); }
        /// `sin(πx)`
        sin_pi(x: T) -> T { floats => x.sin_of_half_turns(); }
    }
    Reductions {
        /// An element for `argmax`, in which NaN is the highest.
        ranked(x: T, index: i64) -> Ranked {
            signed => Ranked { rank: (x as i64 ^ i64::MIN) as u64, index: index as u64 };
            unsigned => Ranked { rank: x.into(), index: index as u64 };
            f32 => Ranked { rank: states::rank_of_f32(x), index: index as u64 };
            f64 => Ranked { rank: states::rank_of_f64(x), index: index as u64 };
        }
        /// The index of a ranked element.
        index_of(x: Ranked) -> T { i64 => x.index as i64; }
        /// An element's rank and index in one word, if both have 32 bits. The greatest such word
        /// belongs to the first of the highest elements, and finding it takes half the time.
        packed_rank(x: T, index: i64) -> u64 {
            i32 => u64::from((x ^ i32::MIN) as u32) << 32 | u64::from(!(index as u32));
            u32 => u64::from(x) << 32 | u64::from(!(index as u32));
            f32 => states::packed_rank_of_f32(x, index);
        }
        /// The index in a packed rank, or -1 for the 0 from which the fold starts.
        index_of_packed(x: T) -> i64 { u64 => if x == 0 { -1 } else { (!(x as u32)).into() }; }
        /// An element's entry for a shortlist. `flip` has all bits set for an ascending sort, and else none.
        entry(x: T, index: i64, flip: u64) -> Entry { i32 u32 i64 u64 floats => x.entry(index, flip); }
        /// The entry in one place of a shortlist.
        listed_entry(list: Shortlist, place: T) -> Entry { i64 => list.at(place); }
        /// The element of an entry that was made with this `flip`.
        element_of_entry(entry: Entry, flip: u64) -> T { i32 u32 i64 u64 floats => T::from_entry(entry, flip); }
        /// The index of an entry's element.
        index_of_entry(entry: Entry) -> T { i64 => (!entry.index >> 1) as i64; }
        /// A step of the fold `moments`, after its first.
        more_moments(moments: Moments, x: T) -> Moments { f64 => moments.with_more(x); }
        /// The bin of a histogram, up to `last`, for an element within its range.
        bin_of(x: T, low: f64, width: f64, scale: f64, last: i32) -> i32 {
            floats => floats::bin(x.into(), [low, width, scale], last, |edge| x < edge as T);
            halves => {
                let is_below = |edge: f64| x.to_f32() < T::from_f32(floats::round_to_odd(edge)).to_f32();
                floats::bin(x.to_f32().into(), [low, width, scale], last, is_below)
            };
        }
        /// A term of a sum, in the real part if it is of ordinary size, and else in the imaginary
        /// one.
        by_size(x: T) -> Complex<T> { f64 => { let (ordinary, huge) = floats::by_size(x); Complex::new(ordinary, huge) }; }
        /// The number that the two parts of a sum of such terms stand for.
        together(ordinary: T, huge: T) -> T { f64 => floats::together(ordinary, huge); }
        /// A factor of a product.
        scaled(x: T) -> Scaled { f64 => Scaled::new(x); }
        /// The nearest number to a product.
        unscaled(x: Scaled) -> T { f64 => x.to_f64(); }
        /// A factor of a complex product.
        scaled_complex(z: T) -> ScaledComplex { c64 => ScaledComplex::new(z); }
        /// The nearest number to a complex product.
        unscaled_complex(z: ScaledComplex) -> T { c64 => z.to_complex(); }
        /// The moments of long integers, made ready for `variance`.
        centred(x: Moments) -> Moments { f64 => x.centred(); }
        /// The variance, whose divisor is `ddof` less than the count. It is NaN unless that is
        /// positive.
        variance(x: Moments, ddof: T) -> T {
            f64 => if x.count > ddof { x.spread() / (x.count - ddof) } else { f64::NAN };
        }
    }
    Tables {
        /// `index`, after raising the fault at the address `fault` if it is not in `0..len`.
        check_index(index: T, len: T, fault: T) -> T {
            i64 => {
                if index as u64 >= len as u64 {
                    // SAFETY: the host passes the address of a fault that outlives the launch.
                    unsafe { (*(fault as *const Fault)).raise(index) };
                }
                index
            };
        }
        /// The element at `index` of the table at the address `first`, or else `otherwise`.
        look_up(index: i64, len: i64, first: i64, stride: i64, otherwise: T) -> T {
            bools signed unsigned halves floats complexes => {
                if (index as u64) < len as u64 {
                    // SAFETY: the host passes a table of `len` such elements, which the job borrows.
                    unsafe { *((first + index * stride) as *const T) }
                } else {
                    otherwise
                }
            };
        }
    }
}
