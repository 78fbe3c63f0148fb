//! Cooperative kernels that must not compile.
//!
//! Stable rustdoc ignores error codes, so each has a twin that compiles and differs in one thing.

macro_rules! mistakes {
    ($($name:ident { wrong { $($wrong:tt)* } right { $($right:tt)* } })*) => {$(
        #[doc = kernel_crate!("compile_fail", $($wrong)*)]
        #[doc = kernel_crate!("", $($right)*)]
        mod $name {}
    )*};
}

macro_rules! kernel_crate {
    ($attributes:literal, $($items:tt)*) => {
        concat!("```", $attributes, "\n", stringify! {
            use ndstream_kernels::prelude::*;
            const PTX: &str = "";
            $($items)*
            fn main() { assert_eq!(RUN.name(), "run_kernel"); }
        }, "\n```\n")
    };
}

mistakes! {
    a_unique_borrow_for_every_thread {
        wrong { #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], _: &mut [f32]) {} }
        right { #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], _: &[f32]) {} }
    }
    keeping_an_array_past_the_launch {
        wrong { #[cooperative(block = 32)] fn run(_: Block, _: &'static [AtomicU32]) {} }
        right { #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32]) {} }
    }
    keeping_the_block_past_the_launch {
        wrong { #[cooperative(block = 32)] fn run(_: Block<'static>, _: &[AtomicU32]) {} }
        right { #[cooperative(block = 32)] fn run(_: Block<'_>, _: &[AtomicU32]) {} }
    }
    writing_an_input_through_an_alias {
        wrong {
            type Count = AtomicU32;
            #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], _: &[Count]) {}
        }
        right {
            type Count = u32;
            #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], _: &[Count]) {}
        }
    }
    reading_shared_memory_that_has_no_value {
        wrong { #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], #[shared] _: &u32) {} }
        right {
            #[cooperative(block = 32)] fn run(_: Block, _: &[AtomicU32], #[shared] _: &AtomicU32) {}
        }
    }
    two_slices_over_one_dynamic_memory {
        wrong {
            #[cooperative(block = 32)]
            fn run(_: Block, _: &[AtomicU32], #[shared] _: &[AtomicU32], #[shared] _: &[AtomicU64]) {}
        }
        right {
            #[cooperative(block = 32)]
            fn run(_: Block, _: &[AtomicU32], #[shared] _: &[AtomicU32], #[shared] _: &AtomicU64) {}
        }
    }
    too_much_shared_memory {
        wrong {
            #[cooperative(block = 32)]
            fn run(_: Block, _: &[AtomicU32], #[shared] _: &[RacyCell<u8>; 47 * 1024 + 1]) {}
        }
        right {
            #[cooperative(block = 32)]
            fn run(_: Block, _: &[AtomicU32], #[shared] _: &[RacyCell<u8>; 47 * 1024]) {}
        }
    }
    a_block_with_part_of_a_warp {
        wrong { #[cooperative(block = [10, 10])] fn run(_: Block, _: &[AtomicU32]) {} }
        right { #[cooperative(block = [10, 16])] fn run(_: Block, _: &[AtomicU32]) {} }
    }
    exchanging_too_large_a_value {
        wrong {
            #[cooperative(block = 32)]
            fn run(block: Block, _: &[AtomicU32]) { block.warp().shuffle([0_u32; 9], 0); }
        }
        right {
            #[cooperative(block = 32)]
            fn run(block: Block, _: &[AtomicU32]) { block.warp().shuffle([0_u32; 8], 0); }
        }
    }
}
