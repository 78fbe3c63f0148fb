//! The cases of the conformance suite: plain Rust that must mean the same on both processors.
//!
//! A case is an expression in up to three operands. Cases come in groups, and each group is one
//! kernel that takes the case's number, so no operand is known to the compiler.
#![cfg_attr(target_os = "cuda", no_std, feature(register_attr), register_attr(nvvm_internal))]

extern crate alloc;

#[macro_use]
mod case;

mod atomics;
mod casts;
mod floats;
mod halves;
mod integers;
mod language;
mod panics;
pub mod parameters;

pub use case::{Answer, Kind, Operands};
#[cfg(not(target_os = "cuda"))]
pub use case::{Case, Group};
#[cfg(not(target_os = "cuda"))]
pub use language::recursion::{descend, DESCEND};

/// The PTX is large, and is built for two GPU generations, so the suite reads it when it runs.
#[cfg(not(target_os = "cuda"))]
const PTX: &str = "";

/// Every group, in a fixed order.
#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<Group> {
    [
        panics::groups(),
        integers::groups(),
        casts::groups(),
        floats::groups(),
        halves::groups(),
        atomics::groups(),
        language::groups(),
    ]
    .concat()
}
