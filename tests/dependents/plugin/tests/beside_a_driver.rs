//! The plugin is loaded after the driver has been made global, as a Python module is after PyTorch.
#![cfg(target_os = "linux")]

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::env;
use std::process::Command;

#[test]
fn the_drivers_codes_arrive_whole() {
    let program = env::current_exe().unwrap();
    if env::var_os("MOCK_STATUS").is_some() {
        // SAFETY: both libraries are ours, and the function has this type.
        unsafe {
            let _driver = Library::open(Some("libcuda.so.1"), RTLD_NOW | RTLD_GLOBAL).unwrap();
            let plugin = Library::new(program.with_file_name("libplugin.so")).unwrap();
            plugin.get::<extern "C" fn()>(b"report_failure").unwrap()();
            return std::mem::forget(plugin);
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "mock/driver.rs", "-o"]);
    assert!(rustc.arg(folder.path().join("libcuda.so.1")).status().unwrap().success());

    // The last three are newer than `cust`, and the very last is no code at all.
    for (code, is_sticky) in
        [(2, false), (700, true), (911, true), (810, true), (226, true), (12345, false)]
    {
        let mut host = Command::new(&program);
        host.arg("--nocapture").env("LD_LIBRARY_PATH", folder.path());
        let output = host.env("MOCK_STATUS", code.to_string()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains(&format!("code Some({code}), sticky {is_sticky}")), "{output:?}");
    }
}
