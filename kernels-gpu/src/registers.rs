//! Keeps the compiler from fetching only part of a piece's argument.

/// Makes a function that copies a register. The compiler cannot see through it, and so fetches the
/// whole of an argument even if it needs only a byte. The host can then turn that fetch into a move.
macro_rules! whole {
    ($name:ident, $word:ty, $instruction:literal, $class:ident) => {
        #[inline(always)]
        pub(crate) fn $name(word: $word) -> $word {
            #[cfg(target_os = "cuda")]
            let mut word = word;
            #[cfg(target_os = "cuda")]
            // SAFETY: the instruction only copies a register.
            unsafe {
                core::arch::asm!($instruction, inout($class) word, options(pure, nomem, nostack))
            };
            word
        }
    };
}

whole!(whole_32, u32, "mov.b32 {0}, {0};", reg32);
whole!(whole_64, u64, "mov.b64 {0}, {0};", reg64);
