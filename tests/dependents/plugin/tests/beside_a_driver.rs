//! The plugin is loaded after the driver has been made global, as a Python module is after PyTorch.
#![cfg(target_os = "linux")]

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::env;
use std::process::Command;

#[test]
fn codes_arrive_whole_and_no_context_is_left_behind() {
    let program = env::current_exe().unwrap();
    if env::var_os("MOCK_STATUS").is_some() {
        // SAFETY: both libraries are ours, and the function has this type.
        unsafe {
            let _driver = Library::open(Some("libcuda.so.1"), RTLD_NOW | RTLD_GLOBAL).unwrap();
            let plugin = Library::new(program.with_file_name("libplugin.so")).unwrap();
            plugin.get::<extern "C" fn()>(b"use_gpu").unwrap()();
            return std::mem::forget(plugin);
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "mock/driver.rs", "-o"]);
    assert!(rustc.arg(folder.path().join("libcuda.so.1")).status().unwrap().success());

    let run = |code: u32, major: u32| {
        let mut host = Command::new(&program);
        host.arg("--nocapture").env("LD_LIBRARY_PATH", folder.path());
        host.env("MOCK_STATUS", code.to_string()).env("MOCK_MAJOR", major.to_string());
        String::from_utf8(host.output().unwrap().stdout).unwrap()
    };

    // The last three are newer than `cust`, and the very last is no code at all.
    for (code, is_sticky) in
        [(2, false), (700, true), (911, true), (810, true), (226, true), (12345, false)]
    {
        let printed = run(code, 9);
        assert!(printed.contains(&format!("code Some({code}), sticky {is_sticky}")), "{printed}");
    }

    let too_old = run(0, 6);
    assert!(too_old.contains("sm_60") && !too_old.contains("retained"), "{too_old}");
    let printed = run(0, 9);
    // The driver crashes if threads compile while it loads its compiler, so opening the GPU must load that.
    assert!(printed.contains("context 1\ncompiler loaded\ncontext 0\n"), "{printed}");
    assert!(printed.contains("context 0\ncontext 1\nsynchronized\ncontext 0\ndone"), "{printed}");
}
