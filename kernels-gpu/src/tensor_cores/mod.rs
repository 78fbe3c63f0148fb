//! The matrix product on tensor cores, which the host chooses by a GPU's compute capability.
//!
//! A block computes one *tile* of the result. The *inner axis* is the one that is summed over, and a *step* is an
//! index along it. A *line* is a row of the left factor or a column of the right.
//!
//! A tensor core multiplies two small matrices, called *fragments*, whose elements are spread over the registers
//! of a warp. A block walks along the inner axis, and copies a thin *panel* of each factor to shared memory. Its
//! eight warps each multiply their part of the tile, fragment by fragment, while the next panels are being copied.
//!
//! | File | What it has |
//! |---|---|
//! | `walk.rs`, `results.rs` | the loop over the panels, and the store of the sums |
//! | `loader.rs`, `panel.rs` | how a panel gets to shared memory, and how it lies there |
//! | `method.rs` | which sums each thread has, and the interface of the next three |
//! | `halves.rs`, `split.rs`, `doubles.rs` | how a warp multiplies `f16` and `bf16`, `f32`, and `f64` |

#![cfg_attr(not(feature = "sm_80"), allow(dead_code))]

/// Makes a method's four pieces. Each name ends in a word for each factor: `inner` if its steps are neighbours in
/// memory, and `outer` if its lines are.
macro_rules! export_method {
    ($type:literal, $method:ty) => {
        export_method!(@one $type "_inner_inner", $method, true, true);
        export_method!(@one $type "_inner_outer", $method, true, false);
        export_method!(@one $type "_outer_inner", $method, false, true);
        export_method!(@one $type "_outer_outer", $method, false, false);
    };
    (@one $type:literal $layouts:literal, $method:ty, $left:literal, $right:literal) => {
        export_product!(
            concat!("tiled_product_", $type, $layouts),
            [super::method::HEIGHT, <$method as Method>::WIDTH],
            super::walk::compute::<$method, $left, $right>
        );
    };
}

/// Runs an instruction that the whole warp does together.
macro_rules! warp_instruction {
    ($($text_and_operands:tt)*) => {{
        #[cfg(target_os = "cuda")]
        core::arch::asm!($($text_and_operands)*);
        #[cfg(not(target_os = "cuda"))]
        let _ = stringify!($($text_and_operands)*);
    }};
}

mod doubles;
#[cfg(feature = "sm_80")]
mod halves;
mod loader;
mod method;
mod panel;
mod results;
#[cfg(feature = "sm_80")]
mod split;
mod walk;
