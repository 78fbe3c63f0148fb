//! A shared library that holds ndstream.

/// Prints the driver's code for the failure to open the first GPU, and whether that is sticky.
#[unsafe(no_mangle)]
pub extern "C" fn report_failure() {
    let error = ndstream::Device::cuda(0).expect_err("the mock driver fails");
    println!("code {:?}, sticky {}", error.driver().map(|own| own.code()), error.is_sticky());
}
