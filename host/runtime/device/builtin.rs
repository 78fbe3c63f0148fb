//! The PTX of the kernels that ndstream ships. Each is a module of its own, so that the driver
//! compiles only those that a program launches.

use ndstream_kernels::__private::Definition;

/// The module of a built-in kernel. It is a function of its own, so that the binary holds each once.
#[inline(never)]
pub(crate) fn ptx(entry: &str) -> &'static str {
    MODULES.iter().find(|&&(name, _)| name == entry).map_or("", |&(_, ptx)| ptx)
}

/// Each entry point, with its module.
pub(crate) static MODULES: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/kernels.rs"));

/// Completes a built-in kernel, which its own crate describes without PTX.
pub(crate) fn with_ptx(definition: Definition) -> Definition {
    Definition { ptx: ptx(definition.entry), ..definition }
}
