//! A shared library that holds ndstream.

/// Opens the first GPU and waits for it. Of a failure, it prints the driver's code and the message.
#[unsafe(no_mangle)]
pub extern "C" fn use_gpu() {
    match ndstream::Device::cuda(0).and_then(|device| device.synchronize()) {
        Ok(()) => println!("done"),
        Err(error) => {
            let code = error.driver().map(|own| own.code());
            println!("code {code:?}, sticky {}: {error}", error.is_sticky());
        }
    }
}
