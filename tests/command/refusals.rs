//! Bad input gets a message that names the file and the cause, and changes nothing.

use crate::support::{Folder, Format, USUAL, random};

fn folder() -> Folder {
    let folder = Folder::new();
    folder.save("good.npy", &random::<f32>(&[3, 4]));
    folder.save("out.npy", &random::<u8>(&[9]));
    folder
}

#[track_caller]
fn refuses_file(bytes: &[u8], cause: &str) {
    let folder = folder();
    folder.write("bad.npy", bytes);
    folder.refuses("process bad.npy -o out.npy", &["bad.npy: ", cause]);
    folder.refuses("add good.npy bad.npy -o out.npy", &["bad.npy: ", cause]);
}

#[test]
fn a_file_cut_anywhere() {
    let whole = Format { version: 2, ..USUAL }.encode(&random::<f32>(&[3, 4]));
    for len in (1..14).chain([60, 127, 128, whole.len() - 1]) {
        refuses_file(&whole[..len], "truncated");
    }
    refuses_file(b"", "empty");
}

#[test]
fn other_dtypes() {
    for (descr, name) in [
        ("'<f16'", "long double"),
        ("'|O'", "object"),
        ("'<U5'", "string"),
        ("'<M8[ns]'", "datetime64"),
        ("[('größe', '<f4')]", "structured"),
    ] {
        refuses_file(&USUAL.header(descr, &[0]), &format!("dtype is {name}"));
    }
}

#[test]
fn other_formats() {
    refuses_file(b"PK\x03\x04 and the rest of an archive", "damaged archive");
    refuses_file(b"1,2,3\n", "not a .npy file");
    refuses_file(&Format { version: 4, ..USUAL }.header("'<f4'", &[0]), "version 4.0");
}

#[test]
fn headers_that_claim_too_much() {
    refuses_file(&USUAL.header("'<f4'", &[1 << 40]), "claims 4398046511104 bytes");
    refuses_file(&USUAL.header("'<f4'", &[1 << 32, 1 << 32]), "more than any file holds");
    refuses_file(&USUAL.header("'<f4'", &[0, 1 << 62]), "more than any file holds");
    refuses_file(&USUAL.header("'<f4'", &[1; 65]), "more than 64 axes");
    refuses_file(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "claims a header of 4294967307 bytes");
    refuses_file(b"\x93NUMPY\x01\x00\x10\x00{'shape': (-1,)}", "header is damaged");
}

#[test]
fn paths_that_are_not_files() {
    let folder = folder();
    std::fs::create_dir(folder.path("sub")).unwrap();
    folder.refuses("process missing.npy -o out.npy", &["missing.npy: cannot read"]);
    folder.refuses("process sub -o out.npy", &["sub: it is a directory"]);
    folder.refuses("process good.npy -o sub", &["sub: it is a directory"]);
    folder.refuses("process good.npy -o new/", &["new/: it names a directory"]);
    folder.refuses("process good.npy -o new/out.npy", &["no directory new"]);
    folder.refuses("process good.npy -o out.npy --timeline new/t.svg", &["no directory new"]);
}

#[test]
fn outputs_that_would_destroy_something() {
    let folder = folder();
    folder.save("in.json", &random::<f32>(&[3]));
    folder.refuses("process in.json -o out.npy --timeline ./in.json", &["another name"]);
    folder.refuses("process good.npy -o new.svg --timeline ./new.svg", &["another name"]);
    folder.refuses("process good.npy -o -", &["stdout"]);

    let ones = ndstream::Engine::new(&ndstream::Device::cpu()).unwrap().full(3, 1.0);
    let mut archive = ndstream::NewArchive::create(folder.path("two.npz")).unwrap();
    archive.add("a", &ones).and(archive.add("b", &ones)).and(archive.commit()).unwrap();
    folder.refuses("process two.npz:a -o two.npz", &["as in two.npz:result"]);

    folder.write("y.nc", b"CDF\x01");
    folder.write("row.npy", folder.read("good.npy").repeat(2));
    for line in ["process good.npy", "add good.npy good.npy", "eval 1"] {
        folder.refuses(&format!("{line} -o two.npz"), &["\"a\", which would be lost"]);
        folder.refuses(&format!("{line} -o row.npy"), &["more data follow"]);
        folder.refuses(&format!("{line} -o y.nc"), &["does not write .nc files"]);
    }
}

#[test]
fn arrays_that_do_not_match() {
    let folder = folder();
    folder.save("doubles.npy", &random::<f64>(&[3, 4]));
    folder.save("three.npy", &random::<f32>(&[3]));
    folder.save("row.npy", &random::<f32>(&[4]));
    folder.refuses("add good.npy doubles.npy -o out.npy", &["doubles.npy", "float64", "float32"]);
    folder.refuses("add good.npy three.npy -o out.npy", &["three.npy", "(3,)", "(3, 4)"]);
    folder.refuses("add row.npy good.npy -o out.npy", &["larger array first"]);
}

#[test]
fn impossible_options() {
    let folder = folder();
    for (options, cause) in [
        ("--streams 0", "stream count"),
        ("--chunk-size lots", "1MiB"),
        ("--chunk-size 2", "cannot hold an element"),
        ("--device tpu", "auto, cpu, cuda"),
        ("--device cuda:99", "no usable GPU"),
        ("--timeline t.png", ".svg"),
        ("--scale two", "write a number"),
        ("--scale 1e40", "--scale 1e40 does not fit float32"),
    ] {
        folder.refuses(&format!("process good.npy -o out.npy {options}"), &[cause]);
    }
    folder.refuses("--timeline t.png", &[".svg"]);
    folder.refuses("--device cuda:99", &["no usable GPU"]);
}
