//! Threads pass values to each other in 32-bit words.

use bytemuck::Pod;
use core::marker::PhantomData;
use core::mem::size_of;

const MAX_WORDS: usize = 8;

/// A value's bytes, then zeros.
pub type Words = [u32; MAX_WORDS];

struct Size<T>(PhantomData<T>);

impl<T> Size<T> {
    const WORDS: usize = {
        assert!(
            size_of::<T>() <= size_of::<Words>(),
            "threads exchange values of up to 32 bytes: pass a larger one in parts"
        );
        (size_of::<T>() + 3) / 4
    };
}

#[inline(always)]
pub fn to_words<T: Pod>(value: T) -> Words {
    let _fits = Size::<T>::WORDS;
    let mut words = [0; MAX_WORDS];
    // SAFETY: the value fits, and a `Pod` has no padding.
    unsafe { words.as_mut_ptr().cast::<T>().write_unaligned(value) };
    words
}

#[inline(always)]
pub fn from_words<T: Pod>(words: Words) -> T {
    let _fits = Size::<T>::WORDS;
    // SAFETY: the value fits, and any bytes are a `Pod`.
    unsafe { words.as_ptr().cast::<T>().read_unaligned() }
}

/// Calls `visit` with the number of each word that a `T` fills.
#[inline(always)]
pub fn for_each_word<T>(mut visit: impl FnMut(usize)) {
    crate::lanes::for_each_lane::<MAX_WORDS>(
        #[inline(always)]
        |word| {
            if word < Size::<T>::WORDS {
                visit(word);
            }
        },
    );
}
