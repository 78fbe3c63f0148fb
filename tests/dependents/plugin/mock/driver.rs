//! A driver with one GPU, which fails with the code in `MOCK_STATUS` when that is asked for.

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: &mut i32) -> u32 {
    *count = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(_device: *mut i32, _ordinal: i32) -> u32 {
    std::env::var("MOCK_STATUS").unwrap().parse().unwrap()
}
