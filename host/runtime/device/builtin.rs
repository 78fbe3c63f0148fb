//! The PTX of the kernels that ndstream ships, without the pieces of closures.

use ndstream_kernels::__private::Definition;

/// A function of its own, so that the binary holds the text once.
#[inline(never)]
pub(crate) fn ptx() -> &'static str {
    include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))
}

/// Completes a built-in kernel, which its own crate describes without PTX.
pub(crate) fn with_ptx(definition: Definition) -> Definition {
    Definition { ptx: ptx(), ..definition }
}
