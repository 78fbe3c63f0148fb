//! Numbers, devices, timelines and `info`.

use crate::support::{Folder, random, stderr};
use ndstream::Device;
use ndstream::ndarray::array;

#[test]
fn defaults_are_one_addition_and_twice_plus_one() {
    let folder = Folder::new();
    folder.save("x.npy", &array![1.5, -4.0]);
    assert_eq!(folder.run("add x.npy x.npy -o sum.npy"), "");
    folder.assert_holds("sum.npy", &array![3.0, -8.0]);
    folder.run("process x.npy -o y.npy");
    folder.assert_holds("y.npy", &array![4.0, -7.0]);
}

#[test]
fn a_default_is_announced() {
    let folder = Folder::new();
    folder.save("x.npy", &array![1.5]);
    let said = stderr(&folder.command("process x.npy -o y.npy --scale 10").output().unwrap());
    assert!(said.contains("x.npy * 10 + 1\n"), "{said}");
    folder.assert_holds("y.npy", &array![16.0]);
}

#[test]
fn info_describes_a_file() {
    let folder = Folder::new();
    folder.save("x.npy", &random::<f32>(&[256, 3]));
    assert_eq!(folder.run("info x.npy"), "x.npy  float32  (256, 3)  3.00 KiB\n");
    folder.refuses("info x.npy:y", &["it is one array"]);
}

#[test]
fn scale_and_offset_take_the_dtype_of_the_file() {
    let folder = Folder::new();
    folder.save("floats.npy", &array![3f32]);
    folder.run("process floats.npy -o y.npy --scale -.1 --offset -1e-3");
    folder.assert_holds("y.npy", &array![3f32 * -0.1 - 1e-3]);

    folder.save("integers.npy", &array![1i64]);
    folder.run("process integers.npy -o y.npy --scale -2.0 --offset 9007199254740993");
    folder.assert_holds("y.npy", &array![9007199254740991i64]);
    folder.refuses("process integers.npy -o y.npy --scale 2.5", &["2.5", "int64", "whole number"]);

    folder.save("bytes.npy", &array![1u8]);
    folder.refuses("process bytes.npy -o y.npy --offset 256", &["--offset", "0 to 255"]);
}

#[test]
fn the_option_overrides_the_environment_and_only_auto_explains_itself() {
    let folder = Folder::new();
    folder.save("x.npy", &array![1]);
    let with_bad_default = |options: &str| {
        let mut command =
            folder.command(&format!("process x.npy -o y.npy --scale 2 --offset 1 {options}"));
        command.env("NDSTREAM_DEVICE", "abacus");
        command
    };
    folder.refuses_command(&mut with_bad_default(""), &["NDSTREAM_DEVICE", "abacus"]);
    assert_eq!(stderr(&with_bad_default("--device cpu").output().unwrap()), "");
    folder.assert_holds("y.npy", &array![3]);

    let auto = Device::open(Default::default()).unwrap();
    let said = stderr(&with_bad_default("--device auto").output().unwrap());
    assert_eq!(said, format!("using {auto}: {}\n", auto.why()));
}

#[test]
fn timelines_carry_the_file_names() {
    let folder = Folder::new();
    folder.save("<a&b>.npy", &random::<f32>(&[5000]));
    folder.run("process <a&b>.npy -o y.npy --chunk-size 4k --timeline t.SVG");
    let picture = String::from_utf8(folder.read("t.SVG")).unwrap();
    assert!(picture.contains("<svg") && picture.contains("&lt;a&amp;b&gt;.npy"), "{picture}");

    folder.run("add y.npy <a&b>.npy -o y.npy --chunk-size 4k --timeline t.json");
    let trace: serde_json::Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
    assert!(trace.to_string().contains("add y.npy <a&b>.npy"), "{trace}");
    let events = trace["traceEvents"].as_array().unwrap();
    assert!(events.iter().filter(|event| event["ph"] == "X").count() >= 5, "{trace}");

    folder.save("empty.npy", &random::<f32>(&[0]));
    folder.run("process empty.npy -o y.npy --timeline t.json");
    assert!(String::from_utf8(folder.read("t.json")).unwrap().contains("empty.npy"));
}

#[test]
fn info_lists_the_devices_or_says_why_there_is_no_gpu() {
    let info = Folder::new().run("info");
    let gpu = match Device::cuda(0) {
        Ok(gpu) => format!("{gpu}\n  driver"),
        Err(why) => why.to_string(),
    };
    let default = format!("default: {}", Device::best().unwrap());
    for part in [&gpu, &Device::cpu().to_string(), "copy engines", "stream priorities", &default] {
        assert!(info.contains(part), "no {part:?} in:\n{info}");
    }
}

#[test]
fn version_and_help() {
    let folder = Folder::new();
    assert_eq!(folder.run("--version"), format!("ndstream {}\n", env!("CARGO_PKG_VERSION")));
    assert!(folder.run("--help").contains("With no command"));
    assert!(folder.run("add --help").contains("--chunk-size <SIZE>"));
}

#[test]
fn closed_stdout_and_stderr_cause_no_panic() {
    let folder = Folder::new();
    folder.save("x.npy", &array![1]);
    for (line, code) in [
        ("", 141),
        ("info", 141),
        ("process x.npy -o y.npy", 0),
        ("process missing.npy -o y.npy", 1),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = folder.command(line);
        // Another test's child may hold the reading end for a moment, between its fork and exec.
        while std::io::Write::write_all(&mut &closed, b".").is_ok() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let status = command.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(status.code(), Some(code), "{line}");
    }
}
