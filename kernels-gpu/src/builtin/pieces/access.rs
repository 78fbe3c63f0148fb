//! A joined kernel's loads and stores. They move bits, so a few serve all types.

use super::types::{Four, Two};
use core::mem::size_of;

/// Makes a type that one instruction moves. LLVM would split an array or a plain struct.
macro_rules! vectors {
    ($($vector:ident = $registers:ident<$word:ty>($($lane:ident),*);)*) => {$(
        #[derive(Clone, Copy)]
        #[cfg_attr(target_os = "cuda", repr(simd))]
        pub struct $vector { $($lane: $word),* }

        impl super::types::InRegisters for $vector {
            type Registers = $registers<$word>;

            #[inline(always)]
            fn from_registers($registers($($lane),*): Self::Registers) -> Self {
                Self { $($lane: <$word>::from_registers($lane)),* }
            }

            #[inline(always)]
            fn into_registers(self) -> Self::Registers {
                $registers($(self.$lane),*)
            }
        }
    )*};
}

vectors! {
    TwoWords = Two<u32>(a, b);
    FourWords = Four<u32>(a, b, c, d);
    TwoLongWords = Two<u64>(a, b);
}

/// Makes a load and a store for each type. Their names give the number of registers, and the bytes
/// that each register takes from memory.
macro_rules! accesses {
    ($($name:literal $type:ty;)*) => {$(
        export!(
            concat!("load_", $name),
            (address: u64) -> $type,
            // SAFETY: the host passes an address in one of the job's arrays, aligned to the access.
            unsafe { *(address as *const $type) }
        );
        export!(
            concat!("store_", $name),
            (address: u64, value: $type),
            // SAFETY: the host passes an aligned address in one of the job's outputs, whose elements
            // belong to this thread alone.
            unsafe { *(address as *mut $type) = value }
        );
    )*};
}

accesses! {
    "1x1" u8;
    "1x2" u16;
    "1x4" u32;
    "4x4" FourWords;
    "1x8" u64;
    "2x8" TwoLongWords;
}

export!("load_2x4", (address: u64) -> TwoWords, {
    // SAFETY: the host passes an address in one of the job's arrays, aligned to the access.
    unsafe { *(address as *const TwoWords) }
});
// For a store of two words, LLVM converts both to 64 bits and packs them into one. NVIDIA's assembler
// can get such a conversion of a float's bits wrong, as the table's `Bits` explains. So this piece
// names the vector instruction that nvcc would use.
export!("store_2x4", (address: u64, first: u32, second: u32), {
    #[cfg(target_os = "cuda")]
    // SAFETY: the host passes an aligned address in one of the job's outputs, whose elements belong to
    // this thread alone.
    unsafe {
        core::arch::asm!("st.v2.u32 [{}], {{{}, {}}};", in(reg64) address, in(reg32) first, in(reg32) second)
    };
    #[cfg(not(target_os = "cuda"))]
    let _ = (address, first, second);
});

/// Makes a load from an array that the kernel never writes. The driver may move such a load out of a loop with stores.
macro_rules! read_only_loads {
    ($($name:literal $word:ty, $class:ident, $instruction:literal;)*) => {$(
        export!(concat!("read_only_", $name), (address: u64) -> $word, {
            #[cfg(not(target_os = "cuda"))]
            let word: $word = address as $word;
            #[cfg(target_os = "cuda")]
            let (word, global): ($word, u64);
            #[cfg(target_os = "cuda")]
            // SAFETY: the host passes an aligned address in one of the job's inputs, which lie in global memory.
            unsafe {
                core::arch::asm!("cvta.to.global.u64 {}, {};", out(reg64) global, in(reg64) address);
                core::arch::asm!($instruction, out($class) word, in(reg64) global);
            };
            word
        });
    )*};
}

read_only_loads! {
    "1x2" u32, reg32, "ld.global.nc.u16 {}, [{}];";
    "1x4" u32, reg32, "ld.global.nc.u32 {}, [{}];";
    "1x8" u64, reg64, "ld.global.nc.u64 {}, [{}];";
}

/// Makes a piece that looks up a vector's worth of elements from `index` on, as the table's `look_up` does one. Where
/// those are aligned neighbours in memory, as in a row that is picked whole, they take one load.
macro_rules! look_ups {
    ($($name:literal $vector:ident<$word:ty>($($lane:ident = $number:literal),*);)*) => {$(
        export!(
            concat!("look_up_", $name),
            (index: u64, len: u64, first: u64, stride: u64, otherwise: $word) -> $vector,
            {
                let (size, width) = (size_of::<$word>() as u64, size_of::<$vector>() as u64);
                let address: u64 = first.wrapping_add(index.wrapping_mul(size));
                let is_vector: bool = (stride == size)
                    & (index < len.saturating_sub(width / size - 1))
                    & (address & (width - 1) == 0);
                // SAFETY: the host passes a table of `len` such words, which the job borrows. Each load is of
                // elements whose indices are below `len`, and that of a vector is aligned.
                unsafe {
                    let one = |index: u64| match index < len {
                        true => *(first.wrapping_add(index.wrapping_mul(stride)) as *const $word),
                        false => otherwise,
                    };
                    match is_vector {
                        true => *(address as *const $vector),
                        false => $vector { $($lane: one(index.wrapping_add($number))),* },
                    }
                }
            }
        );
    )*};
}

look_ups! {
    "4x4" FourWords<u32>(a = 0, b = 1, c = 2, d = 3);
    "2x8" TwoLongWords<u64>(a = 0, b = 1);
}

// Narrow elements travel several to a word.
export!("extract", (word: u32, shift: u32, mask: u32) -> u32, word.wrapping_shr(shift) & mask);
export!("insert", (word: u32, element: u32, shift: u32) -> u32, word | element.wrapping_shl(shift));
