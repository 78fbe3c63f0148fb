//! A save destroys nothing but the array that it names.

use crate::common;
use crate::files::{archive, loaded, names_in, refused};
use crate::support::{random, whole};
use ndarray::{IxDyn, Order};
use ndstream::{ArrayFile, NewArchive, NewFile, TimelineFile};
use std::fs::{self, File};
use std::io::{Read, Write};

#[test]
fn a_file_with_other_data_is_refused_even_if_it_appears_during_the_work() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let x = engine.uniform::<f64, _>(IxDyn(&[5]), 1);
    let sample = folder.path().join("sample");
    x.save(&sample).unwrap();
    let npy = fs::read(&sample).unwrap();
    fs::remove_file(&sample).unwrap();
    archive(&sample, false, &[("arr_0", x.clone()), ("b", x.clone())]);
    let npz = fs::read(&sample).unwrap();

    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    zip.start_file("arr_0.npy", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(&npy.repeat(2)).unwrap();
    let two_in_a_member = zip.finish().unwrap().into_inner();

    for (name, contents, phrase) in [
        ("two.npz", &two_in_a_member[..], "more data follow"),
        ("m.npz", &npz[..], "the array \"b\", which would be lost"),
        ("cut.npz", &npz[..npz.len() - 30], "cannot be listed"),
        ("one.npz", &npy, "not an .npz archive"),
        ("two.npy", &npy.repeat(2), "more data follow"),
        ("zip.npy", &npz, "not a .npy file"),
        ("classic.npy", b"CDF\x01 and variables", "not a .npy file"),
        ("notes", b"precious", "not a .npy file"),
    ] {
        let path = folder.path().join(name);
        let begun = NewFile::<f64, _>::create(&path, 5, Order::C).unwrap();
        fs::write(&path, contents).unwrap();
        refused(begun.commit(), phrase);
        refused(x.save(&path), phrase);
        assert_eq!(fs::read(&path).unwrap(), contents);
        fs::remove_file(path).unwrap();
    }
    assert_eq!(names_in(folder.path()), ["sample"]);

    for contents in [&[][..], &npy[..npy.len() - 3]] {
        fs::write(&sample, contents).unwrap();
        x.save(&sample).unwrap();
        assert_eq!(loaded(&sample), x.eval().unwrap());
    }
}

#[test]
fn the_extension_of_another_format_is_refused() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    for name in ["y.nc", "y.H5", "y.csv", "y.npy.gz", "y.zarr.zip", "y.tif"] {
        refused(engine.full(1, 0).save(path(name)), "end the name in .npy, .npz or .zarr");
    }
    refused(engine.full(1, 0).save(path("y.npy:a")), "does not write into .npy files");
    refused(engine.full(1, 0).save(path("y.nc:a")), "does not write into .nc files");
    for name in ["y.nc", "y.npy", "y.zarr"] {
        refused(NewArchive::create(path(name)), "end the name in .npz");
    }
    engine.full(1, 0).save(path("run.7")).unwrap();
    assert_eq!(names_in(folder.path()), ["run.7"]);
}

#[test]
fn an_archive_keeps_the_members_that_are_not_named() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("m.npz");
    let [a, b, c] = [1, 2, 3].map(|seed| random(seed, IxDyn(&[7, 9]), whole::<f64>));
    archive(&path, true, &[("a", engine.lazy(&a)), ("größe", engine.lazy(&b))]);
    let file = File::options().read(true).write(true).open(&path).unwrap();
    let mut zip = zip::ZipWriter::new_append(file).unwrap();
    zip.start_file("README", zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"precious").unwrap();
    zip.finish().unwrap();

    let member = |name| engine.lazy(ArrayFile::open_member(&path, name).unwrap().view().unwrap());
    archive(&path, false, &[("a", member("a") * 2.0), ("c", engine.lazy(&c))]);
    for (name, expected) in [("a", a * 2.0), ("größe", b), ("c", c)] {
        assert_eq!(member(name).eval().unwrap(), expected);
    }
    let (mut zip, mut text) =
        (zip::ZipArchive::new(File::open(&path).unwrap()).unwrap(), String::new());
    zip.by_name("README").unwrap().read_to_string(&mut text).unwrap();
    assert_eq!((zip.len(), &*text), (4, "precious"));
}

#[test]
fn nothing_but_a_member_is_written_inside_a_zarr_store() {
    let engine = common::engine();
    for metadata in ["zarr.json", ".zgroup", ".zarray"] {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("ds.zarr");
        fs::create_dir_all(store.join("sub")).unwrap();
        fs::write(store.join(metadata), "{}").unwrap();
        for name in ["c.npy", "c.npz", "sub/c"] {
            refused(engine.full(1, 0).save(store.join(name)), "inside the Zarr store");
        }
        refused(NewArchive::create(store.join("c.npz")), "inside the Zarr store");
        refused(TimelineFile::create(store.join("zarr.json")), "inside the Zarr store");
        assert_eq!(names_in(&store).len(), 2);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_keeps_its_extended_attributes() {
    use rustix::fs::{XattrFlags, getxattr, setxattr};

    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let (path, mut value) = (folder.path().join("x.npy"), [0; 5]);
    engine.full(1, 0).save(&path).unwrap();
    // Some file systems have none.
    let was_set = setxattr(&path, "user.origin", b"probe", XattrFlags::empty()).is_ok();
    engine.full(2, 0).save(&path).unwrap();
    assert_eq!(
        getxattr(&path, "user.origin", &mut value[..]).is_ok() && value == *b"probe",
        was_set
    );
}
