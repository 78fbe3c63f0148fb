//! The places in a kernel at which the host can fuse a *formula* into a load or a store.

#[cfg(feature = "builtin")]
use num_complex::Complex;

/// A value that a kernel can hand to a formula.
pub(crate) trait Passable: Copy {
    /// Marks the place at which the host inserts the formula with this `number`, from 0 to 10, for the
    /// element at `position`. The formula may read the value, and may replace it.
    fn through_formula(self, number: usize, position: [u64; 2]) -> Self;
}

/// Calls the macro `$mark` with the comment for a place with this number, which must be one of those listed.
#[cfg(target_os = "cuda")]
macro_rules! with_comment {
    ($number:ident, $mark:ident, $($known:literal)*) => {
        match $number {
            $($known => $mark!(concat!("// formula ", $known, " {} {} {} {}")),)*
            _ => {}
        }
    };
}

/// The place is marked by a comment in the PTX, which names the registers of the position and of the value.
macro_rules! passable_words {
    ($($word:ty: $class:ident),*) => {$(
        impl Passable for [$word; 2] {
            #[inline(always)]
            #[cfg_attr(not(target_os = "cuda"), allow(unused_mut, unused_variables))]
            fn through_formula(self, number: usize, [i, j]: [u64; 2]) -> Self {
                let [mut first, mut second] = self;
                #[cfg(target_os = "cuda")]
                // SAFETY: the assembly is only a comment, and any bits that a formula leaves are valid words.
                unsafe {
                    macro_rules! mark {
                        ($comment:expr) => {
                            core::arch::asm!($comment, in(reg64) i, in(reg64) j, inout($class) first, inout($class) second)
                        };
                    }
                    with_comment!(number, mark, 0 1 2 3 4 5 6 7 8 9 10)
                };
                [first, second]
            }
        }
    )*};
}
passable_words!(u32: reg32, u64: reg64);

macro_rules! passable {
    ($($type:ty: |$value:ident| $words:expr, |$pair:pat_param| $back:expr;)*) => {$(
        impl Passable for $type {
            #[inline(always)]
            fn through_formula(self, number: usize, position: [u64; 2]) -> Self {
                let $value = self;
                let $pair = $words.through_formula(number, position);
                $back
            }
        }
    )*};
}

passable! {
    u16: |x| [u32::from(x), 0], |[word, _]| word as u16;
    i64: |x| [x as u64, 0], |[word, _]| word as i64;
    f32: |x| [x.to_bits(), 0], |[word, _]| f32::from_bits(word);
    f64: |x| [x.to_bits(), 0], |[word, _]| f64::from_bits(word);
}

#[cfg(feature = "builtin")]
passable! {
    Complex<f32>: |z| [z.re.to_bits(), z.im.to_bits()], |[re, im]| Self::new(f32::from_bits(re), f32::from_bits(im));
    Complex<f64>: |z| [z.re.to_bits(), z.im.to_bits()], |[re, im]| Self::new(f64::from_bits(re), f64::from_bits(im));
}
