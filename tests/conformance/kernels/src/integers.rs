//! Every method and operator that Rust 1.63 gives the integers.
#![allow(clippy::legacy_numeric_constants)]

use core::num::Wrapping;

/// The cases that all integer types share, then `$own`.
macro_rules! integer {
    ($int:ident: $name:ident, $handle:ident; $($own:tt)*) => {
        mod $int {
            use super::*;
            type T = core::primitive::$int;

            group! {
                fn group: $name, $handle;

                |a: T, b: T| a + b;
                |a: T, b: T| a - b;
                |a: T, b: T| a * b;
                |a: T, b: T| a / b;
                |a: T, b: T| a % b;
                |a: T, b: T| (a / b, a % b);
                |a: T, b: T| a & b;
                |a: T, b: T| a | b;
                |a: T, b: T| a ^ b;
                |a: T| !a;
                |a: T, n: u8| a << n;
                |a: T, n: u8| a >> n;
                |a: T, n: i128| (a << n, a >> n);
                |a: T, b: T| { let mut x = a; x += b; x *= a; x -= b; x <<= 3; x >>= 1; x };
                |a: T, b: T| { let mut x = a; x ^= b; x /= b; x |= a; x %= b; x &= a; x };

                |a: T, b: T| (a == b, a != b);
                |a: T, b: T| (a < b, a <= b);
                |a: T, b: T| (a > b, a >= b);
                |a: T, b: T| a.cmp(&b);
                |a: T, b: T| a.partial_cmp(&b);
                |a: T, b: T| (a.min(b), a.max(b));
                |a: T, b: T, c: T| a.clamp(b, c);
                |a: T| (a ^ T::min_value(), a ^ T::max_value());

                // A constant operand is lowered in other ways.
                |a: T| (a / 7, a % 7);
                |a: T| (a / 8, a % 8);
                |a: T| (a / 100, a % 10);
                |a: T| (a / T::MAX, a % (T::MAX / 3));
                |a: T| (a * 9, a * 127);
                |a: T| (a << 5, a >> 5);
                |a: T| (a << (T::BITS - 1), a >> (T::BITS - 1));
                |a: T| (a.rotate_left(3), a.rotate_right(3));
                |a: T| (a.rotate_left(T::BITS / 2), a.rotate_right(T::BITS / 2 + 1));
                |a: T| (a.saturating_add(100), a.saturating_sub(100));
                |a: T| a.checked_mul(3);
                |a: T, n: u8| (a >> 2 & 0x1f, a >> (n % 8) & 7);
                |a: T, b: T, c: T| a * b + c;

                |a: T| (a.count_ones(), a.count_zeros());
                |a: T| (a.leading_zeros(), a.leading_ones());
                |a: T| (a.trailing_zeros(), a.trailing_ones());
                |a: T, n: u32| a.rotate_left(n);
                |a: T, n: u32| a.rotate_right(n);
                |a: T, n: u32| a.wrapping_shl(n) | a.wrapping_shr(n.wrapping_neg());
                |a: T| a.swap_bytes();
                |a: T| a.reverse_bits();
                |a: T| (a.to_be(), a.to_le());
                |a: T| (T::from_be(a), T::from_le(a));
                |a: T| a.to_be_bytes();
                |a: T| (a.to_le_bytes(), a.to_ne_bytes());
                |a: T| T::from_be_bytes(a.to_le_bytes());
                |a: T| (T::from_le_bytes(a.to_be_bytes()), T::from_ne_bytes(a.to_be_bytes()));

                |a: T, b: T| a.checked_add(b);
                |a: T, b: T| a.checked_sub(b);
                |a: T, b: T| a.checked_mul(b);
                |a: T, b: T| a.checked_div(b);
                |a: T, b: T| a.checked_div_euclid(b);
                |a: T, b: T| a.checked_rem(b);
                |a: T, b: T| a.checked_rem_euclid(b);
                |a: T| a.checked_neg();
                |a: T, n: u32| a.checked_shl(n);
                |a: T, n: u32| a.checked_shr(n);
                |a: T, n: u32| a.checked_pow(n);

                |a: T, b: T| a.saturating_add(b);
                |a: T, b: T| a.saturating_sub(b);
                |a: T, b: T| a.saturating_mul(b);
                |a: T, b: T| a.saturating_div(b);
                |a: T, n: u32| a.saturating_pow(n);

                |a: T, b: T| a.wrapping_add(b);
                |a: T, b: T| a.wrapping_sub(b);
                |a: T, b: T| a.wrapping_mul(b);
                |a: T, b: T| a.wrapping_div(b);
                |a: T, b: T| a.wrapping_div_euclid(b);
                |a: T, b: T| a.wrapping_rem(b);
                |a: T, b: T| a.wrapping_rem_euclid(b);
                |a: T| a.wrapping_neg();
                |a: T, n: u32| a.wrapping_shl(n);
                |a: T, n: u32| a.wrapping_shr(n);
                |a: T, n: u32| a.wrapping_pow(n);
                |a: T, b: T| (-Wrapping(a) * Wrapping(b) + (Wrapping(b) << 70)).0;

                |a: T, b: T| a.overflowing_add(b);
                |a: T, b: T| a.overflowing_sub(b);
                |a: T, b: T| a.overflowing_mul(b);
                |a: T, b: T| a.overflowing_div(b);
                |a: T, b: T| a.overflowing_div_euclid(b);
                |a: T, b: T| a.overflowing_rem(b);
                |a: T, b: T| a.overflowing_rem_euclid(b);
                |a: T| a.overflowing_neg();
                |a: T, n: u32| a.overflowing_shl(n);
                |a: T, n: u32| a.overflowing_shr(n);
                |a: T, n: u32| a.overflowing_pow(n);

                |a: T, n: u32| a.pow(n);
                |a: T, b: T| a.div_euclid(b);
                |a: T, b: T| a.rem_euclid(b);
                |a: T, b: T| a.abs_diff(b);
                |a: T, b: T, c: T| ([a, b, c].iter().sum::<T>(), [a, b, c].iter().product::<T>());
                |a: u128, n: u8| T::from_str_radix(Digits::new(a, n).as_str(), 36).ok();

                $($own)*
            }
        }
    };
}

macro_rules! signed {
    ($($int:ident $non_zero:ident $name:ident $handle:ident;)*) => {$(
        integer! {
            $int: $name, $handle;
            |a: T| -a;
            |a: T, b: T| (-a < b, (-a).max(b));
            |a: T| (-a as f64, a.abs() as f64);
            |a: T| (-a >> 3, a.abs() / 7);
            |a: T, b: T, k: u8| [a, b, a, b][..usize::from(k % 5)].iter().fold(0, |sum, x| (sum - x) >> 1);
            |a: T| a.abs();
            |a: T| a.checked_abs();
            |a: T| a.saturating_abs();
            |a: T| a.saturating_neg();
            |a: T| a.wrapping_abs();
            |a: T| a.overflowing_abs();
            |a: T| a.unsigned_abs();
            |a: T| a.signum();
            |a: T| (a.is_positive(), a.is_negative());
            |a: T| (a / -7, a % -8);
            |a: T| (a.saturating_add(-100), a.saturating_sub(T::MIN));
            |a: T| core::num::$non_zero::new(a).map(|a| a.leading_zeros());
            |a: T| core::num::$non_zero::new(a).map(|a| a.trailing_zeros());
        }
    )*};
}

macro_rules! unsigned {
    ($($int:ident $non_zero:ident $name:ident $handle:ident;)*) => {$(
        integer! {
            $int: $name, $handle;
            |a: T| a.is_power_of_two();
            |a: T| a.next_power_of_two();
            |a: T| a.checked_next_power_of_two();
            |a: T| core::num::$non_zero::new(a).map(|a| a.leading_zeros());
            |a: T| core::num::$non_zero::new(a).map(|a| a.trailing_zeros());
            |a: T, b: T| core::num::$non_zero::new(b).map(|b| a / b + a % b);
        }
    )*};
}

signed! {
    i8 NonZeroI8 integers_i8 INTEGERS_I8;
    i16 NonZeroI16 integers_i16 INTEGERS_I16;
    i32 NonZeroI32 integers_i32 INTEGERS_I32;
    i64 NonZeroI64 integers_i64 INTEGERS_I64;
    i128 NonZeroI128 integers_i128 INTEGERS_I128;
    isize NonZeroIsize integers_isize INTEGERS_ISIZE;
}

unsigned! {
    u8 NonZeroU8 integers_u8 INTEGERS_U8;
    u16 NonZeroU16 integers_u16 INTEGERS_U16;
    u32 NonZeroU32 integers_u32 INTEGERS_U32;
    u64 NonZeroU64 integers_u64 INTEGERS_U64;
    u128 NonZeroU128 integers_u128 INTEGERS_U128;
    usize NonZeroUsize integers_usize INTEGERS_USIZE;
}

/// Up to 27 characters, most of which are digits in base 36.
struct Digits([u8; 27], usize);

impl Digits {
    fn new(mut bits: u128, len: u8) -> Self {
        let mut text = [0; 27];
        for character in &mut text {
            *character = b"-+0123456789abcdefghijklmnopqrstuvwxyzZ!"[(bits % 40) as usize];
            bits /= 23;
        }
        Self(text, usize::from(len) % 28)
    }

    fn as_str(&self) -> &str {
        core::str::from_utf8(&self.0[..self.1]).expect("it is ASCII")
    }
}

group! {
    fn ascii: integers_ascii, INTEGERS_ASCII;

    |a: u8| (a.is_ascii(), a.is_ascii_control());
    |a: u8| (a.is_ascii_alphabetic(), a.is_ascii_alphanumeric());
    |a: u8| (a.is_ascii_uppercase(), a.is_ascii_lowercase());
    |a: u8| (a.is_ascii_digit(), a.is_ascii_hexdigit());
    |a: u8| (a.is_ascii_punctuation(), a.is_ascii_graphic());
    |a: u8| a.is_ascii_whitespace();
    |a: u8| (a.to_ascii_uppercase(), a.to_ascii_lowercase());
    |a: u8| { let mut x = (a, a); x.0.make_ascii_uppercase(); x.1.make_ascii_lowercase(); x };
    |a: u8, b: u8| a.eq_ignore_ascii_case(&b);
    |a: u8| a.escape_ascii().fold(0, |text: u64, byte| text << 8 | u64::from(byte));
}

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    let signed = [i8::group, i16::group, i32::group, i64::group, i128::group, isize::group];
    let unsigned = [u8::group, u16::group, u32::group, u64::group, u128::group, usize::group];
    signed.iter().chain(&unsigned).map(|group| group()).chain([ascii()]).collect()
}
