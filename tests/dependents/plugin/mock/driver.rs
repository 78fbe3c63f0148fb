//! A driver with one GPU, whose compute capability has the major number in `MOCK_MAJOR`. It fails
//! with the code in `MOCK_STATUS`, and prints each change to a context.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static CURRENT: AtomicUsize = AtomicUsize::new(0);

fn setting(name: &str) -> u32 {
    std::env::var(name).unwrap().parse().unwrap()
}

/// Defines functions that do this, and succeed.
macro_rules! succeeding {
    ($(fn $name:ident($($parameters:tt)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameters)*) -> u32 {
            $body;
            0
        }
    )*};
}

succeeding! {
    fn cuInit(_flags: u32) {}
    fn cuDeviceGetCount(count: &mut i32) { *count = 1 }
    fn cuDriverGetVersion(version: &mut i32) { *version = 13_000 }
    fn cuDeviceGetName(name: &mut [u8; 5]) { *name = *b"mock\0" }
    fn cuDeviceTotalMem_v2(bytes: &mut usize) { *bytes = 1 << 30 }
    fn cuDeviceGetAttribute(value: &mut u32, which: u32) {
        const MAJOR: u32 = 75;
        *value = if which == MAJOR { setting("MOCK_MAJOR") } else { 0 }
    }
    fn cuDevicePrimaryCtxRetain(context: &mut usize) {
        *context = 1;
        println!("retained")
    }
    fn cuCtxGetCurrent(context: &mut usize) { *context = CURRENT.load(Relaxed) }
    fn cuCtxSetCurrent(context: usize) {
        CURRENT.store(context, Relaxed);
        println!("context {context}")
    }
    fn cuCtxGetStreamPriorityRange(least: &mut i32, greatest: &mut i32) { (*least, *greatest) = (0, -1) }
    fn cuLinkCreate_v2() { println!("compiler loaded") }
    fn cuLinkDestroy() {}
    fn cuCtxSynchronize() { println!("synchronized") }
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: &mut i32, _ordinal: i32) -> u32 {
    *device = 0;
    setting("MOCK_STATUS")
}
