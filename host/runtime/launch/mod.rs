//! Checks a copy, a fill or a kernel launch, and turns it into work for a stream or a graph.

pub(crate) mod arguments;
pub(crate) mod options;
pub(crate) mod roles;
pub(crate) mod work;
