//! The language itself. Most helpers are `#[inline(never)]`, so that their values really cross a
//! call.

mod calls;
mod data;
mod library;
pub mod recursion;
mod statics;

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    vec![data::group(), calls::group(), recursion::group(), statics::group(), library::group()]
}
