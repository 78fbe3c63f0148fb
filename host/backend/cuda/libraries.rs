//! Loads PTX as a *library*, which drivers from 525 on can do.
//!
//! While the driver compiles a module, it holds a lock that stops all other compiling and every launch. It compiles
//! a library to the same code without that lock. `cust_raw` is older than libraries, so their calls are declared here.

use super::loader::DriverFunction;
use cust::sys::CUmodule;
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::ptr::null_mut;

/// A handle of the driver.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Library(usize);

type Pointer = *mut c_void;
/// After the code come two lists of options, each as its names, its values and its length.
type LoadData = unsafe extern "C" fn(
    *mut Library,
    *const c_char,
    Pointer,
    Pointer,
    u32,
    Pointer,
    Pointer,
    u32,
) -> u32;
type GetModule = unsafe extern "C" fn(*mut CUmodule, Library) -> u32;
type Unload = unsafe extern "C" fn(Library) -> u32;

static LOAD_DATA: DriverFunction = DriverFunction::new("cuLibraryLoadData");
static GET_MODULE: DriverFunction = DriverFunction::new("cuLibraryGetModule");
static UNLOAD: DriverFunction = DriverFunction::new("cuLibraryUnload");

/// Compiles `ptx`, and returns the library with its module in the bound context, unless that fails.
pub(super) fn load(ptx: &CStr) -> Option<(Library, CUmodule)> {
    let (mut library, mut module, none): (Library, CUmodule, Pointer) =
        (Library(0), null_mut(), null_mut());
    // SAFETY: the driver's functions of these names have these signatures. The PTX ends in a zero, and the driver
    // copies it. A library that has no module has launched nothing.
    unsafe {
        let load_data: LoadData = transmute::<Pointer, LoadData>(LOAD_DATA.address()?);
        let get_module: GetModule = transmute::<Pointer, GetModule>(GET_MODULE.address()?);
        if load_data(&mut library, ptx.as_ptr(), none, none, 0, none, none, 0) != 0 {
            return None;
        }
        if get_module(&mut module, library) != 0 {
            unload(library);
            return None;
        }
    }
    Some((library, module))
}

/// # Safety
/// The library's kernels must not be running, nor be launched again.
pub(super) unsafe fn unload(library: Library) {
    if let Some(address) = UNLOAD.address() {
        // SAFETY: the driver's function of this name has this signature, and nothing uses the library any more.
        unsafe { transmute::<Pointer, Unload>(address)(library) };
    }
}
