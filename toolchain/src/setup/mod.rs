//! Installs the toolchain in four steps, each in a cache folder named after its inputs.

mod backend;
mod download;
mod folders;
mod install;
mod pins;
pub(crate) mod requirements;
mod rust;

pub(crate) use backend::COMPILER_BUILTINS;
pub(crate) use folders::Toolchain;
pub(crate) use install::Step;
pub use install::setup;
