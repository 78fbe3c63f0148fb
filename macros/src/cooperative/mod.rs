//! `#[cooperative]`: read the signature, then write the code.

pub mod expand;
pub mod signature;
