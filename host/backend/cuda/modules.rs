//! Compiles PTX for the GPU at hand. A crate's module stays loaded, so no kernel outlives its code.

use super::libraries;
use super::loader::check;
use crate::backend::{FunctionId, ModuleId};
use crate::sync::lock;
use crate::{Error, Result};
use cust::sys::{self, CUjit_option, CUmodule, CUresult};
use ndstream_kernels::__private::Definition;
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, Once};

/// Has the driver load its compiler, which takes a few milliseconds. The context must be bound.
///
/// The driver would otherwise do so for the first PTX that its cache lacks, and it does not guard that against other
/// threads. With driver 580, a thread that compiles meanwhile calls a null pointer. Starting a linker loads the compiler
/// whatever the cache holds.
pub(super) fn load_compiler() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let mut linker: sys::CUlinkState = null_mut();
        // SAFETY: the first call has no options, and only fills `linker`, which nothing else uses. If the driver has no
        // compiler, the first kernel will report that.
        unsafe {
            if sys::cuLinkCreate_v2(0, null_mut(), null_mut(), &mut linker)
                == CUresult::CUDA_SUCCESS
            {
                sys::cuLinkDestroy(linker);
            }
        }
    });
}

#[derive(Default)]
pub(super) struct Modules {
    /// The modules that have been compiled for kernel crates, by their PTX.
    of_crates: Mutex<HashMap<&'static str, usize>>,
    /// The library that each joined kernel's module belongs to, if it was loaded as one.
    libraries: Mutex<HashMap<usize, libraries::Library>>,
}

impl Modules {
    /// Finds a kernel's function, and compiles its module on first use. The context must be bound.
    pub fn function(&self, kernel: &Definition) -> Result<FunctionId> {
        let mut modules = lock(&self.of_crates);
        let module = match modules.get(kernel.ptx) {
            Some(&module) => module as CUmodule,
            None => compile(kernel.ptx, kernel.entry)?,
        };
        modules.insert(kernel.ptx, module as usize);
        find(module, kernel.entry)
    }

    /// Compiles a module and finds its `entries`. The caller owns the module, and must unload it. The
    /// context must be bound.
    pub fn load(&self, ptx: &str, entries: &[&'static str]) -> Result<(ModuleId, Vec<FunctionId>)> {
        let module: CUmodule = match libraries::load(&c_string(entries[0], ptx)?) {
            Some((library, module)) => {
                lock(&self.libraries).insert(module as usize, library);
                module
            }
            // Either the driver is too old for libraries, or the PTX has a fault, which this call names.
            None => compile(ptx, entries[0])?,
        };
        let id: ModuleId = ModuleId(module as usize);
        let functions: Result<Vec<FunctionId>> =
            entries.iter().map(|entry| find(module, entry)).collect();
        // SAFETY: no function of the module has left this call, so none of its kernels has been
        // launched.
        functions.map(|functions| (id, functions)).inspect_err(|_| unsafe { self.unload(id) })
    }

    /// # Safety
    /// The context must be bound. The module's kernels must not be running, nor be launched again.
    pub unsafe fn unload(&self, module: ModuleId) {
        let library: Option<libraries::Library> = lock(&self.libraries).remove(&module.0);
        // SAFETY: this function requires that no kernel of the module runs now or later. If the call
        // fails, the module only leaks.
        unsafe {
            match library {
                Some(library) => libraries::unload(library),
                None => _ = sys::cuModuleUnload(module.0 as CUmodule),
            }
        }
    }
}

fn find(module: CUmodule, entry: &'static str) -> Result<FunctionId> {
    let name = c_string(entry, entry)?;
    let mut function = null_mut();
    // SAFETY: the module is loaded, and the name ends in a zero.
    check("find a kernel", unsafe {
        sys::cuModuleGetFunction(&mut function, module, name.as_ptr())
    })?;
    Ok(FunctionId(function as usize))
}

/// Has the driver compile `ptx`. `cust`'s loader is not used, because it gives no log, and so no
/// line number for a fault in the PTX.
fn compile(ptx: &str, entry: &'static str) -> Result<CUmodule> {
    let ptx = c_string(entry, ptx)?;
    let mut log = vec![0_u8; 4096];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast::<c_void>(), (log.len() - 1) as *mut c_void];
    let mut module = null_mut();
    // SAFETY: the PTX ends in a zero, and the two options describe `log`.
    let status = unsafe {
        sys::cuModuleLoadDataEx(
            &mut module,
            ptx.as_ptr().cast(),
            2,
            options.as_mut_ptr(),
            values.as_mut_ptr(),
        )
    };
    let loaded = check("compile PTX", status);
    match (loaded, CStr::from_bytes_until_nul(&log)) {
        (Ok(()), _) => Ok(module),
        (Err(error), Ok(log)) if !log.is_empty() => {
            Err(Error::BadKernel { entry, problem: format!("{error}: {}", log.to_string_lossy()) })
        }
        (Err(error), _) => Err(error),
    }
}

fn c_string(entry: &'static str, text: &str) -> Result<CString> {
    CString::new(text.trim_end_matches('\0')).map_err(|_| Error::BadKernel {
        entry,
        problem: "it holds a zero byte: pass PTX text, not a cubin".into(),
    })
}
