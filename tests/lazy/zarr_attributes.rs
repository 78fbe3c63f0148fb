//! Packed and masked Zarr arrays, and what a save keeps of the array that it replaces.
//! `tests/python` checks both against xarray itself.

use crate::common;
use crate::files::{check_programs, loaded, names_in, refused};
use crate::support::{random, whole};
use crate::zarr::{store, store_by_hand};
use approx::assert_relative_eq;
use ndarray::{Array1, Ix1, IxDyn, array};
use ndstream::bytemuck::cast_slice;
use ndstream::traits::Scalar;
use ndstream::{ArrayFile, Dtype};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;

fn read<T: Scalar>(path: &Path) -> Array1<T> {
    common::engine().load::<T, Ix1>(path).unwrap().eval().unwrap()
}

fn metadata_of(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path.join("zarr.json")).unwrap()).unwrap()
}

fn set_in_metadata(path: &Path, key: &str, value: Value) {
    let mut metadata = metadata_of(path);
    metadata[key] = value;
    fs::write(path.join("zarr.json"), metadata.to_string()).unwrap();
}

const KELVINS: [i16; 6] = [685, 1735, -32768, -32768, 210, 2785];

/// The way that xarray packs temperatures in version 2.
fn store_kelvins(path: &Path) {
    store_by_hand(path, 6, json!({"dtype": "<i2", "fill_value": -32768}), cast_slice(&KELVINS));
    let attributes = r#"{"_ARRAY_DIMENSIONS": ["time"], "scale_factor": 0.01, "add_offset": 273.15,
        "valid_range": [-9000, 9000], "units": "K", "limits": [NaN, -Infinity, 123456789012345678901234567890]}"#;
    fs::write(path.join(".zattrs"), attributes).unwrap();
}

#[test]
fn floats_are_unpacked_and_the_stored_type_gives_what_is_stored() {
    let folder = tempfile::tempdir().unwrap();
    store_kelvins(folder.path());
    let file = ArrayFile::open(folder.path()).unwrap();
    assert_eq!((file.dtype(), file.raw().dtype()), (Dtype::F64, Dtype::I16));
    let [wide, narrow] = [read::<f64>(folder.path()), read::<f32>(folder.path()).mapv(f64::from)];
    for values in [wide, narrow] {
        assert!(values[2].is_nan() && values[3].is_nan());
        let sum: f64 = values.iter().filter(|value| !value.is_nan()).sum();
        assert_relative_eq!(sum / 4.0, 286.6875, max_relative = 1e-7);
    }
    assert_eq!(read::<i16>(folder.path()).to_vec(), KELVINS);
    refused(file.view::<i32, Ix1>(), "it holds float64, not int32");
}

#[test]
fn a_fill_value_is_a_mask_only_where_xarray_takes_it_for_one() {
    let folder = tempfile::tempdir().unwrap();
    let (v2, v3) = (folder.path(), folder.path().join("v3"));
    store(&array![7.0, -9999.0, 0.0].into_dyn(), &[2], 1, &v3);
    set_in_metadata(&v3, "dimension_names", json!(["x"]));
    assert_eq!(read::<f64>(&v3), array![7.0, -9999.0, 0.0]);
    set_in_metadata(
        &v3,
        "attributes",
        json!({"_FillValue": "AAAAAICHw8A=", "missing_value": [0, 1]}),
    );
    assert_eq!(read::<f64>(&v3).mapv(f64::is_nan), array![false, true, true]);

    store_by_hand(v2, 2, json!({"dtype": "<f4"}), cast_slice(&[0.0_f32, 5.0]));
    assert_eq!(read::<f32>(v2), array![0.0, 5.0]);
    fs::write(v2.join(".zattrs"), r#"{"_ARRAY_DIMENSIONS": ["x"]}"#).unwrap();
    assert_eq!(read::<f32>(v2).mapv(f32::is_nan), array![true, false]);
}

#[test]
fn unsigned_changes_how_the_bits_and_the_fill_value_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    store_by_hand(path, 3, json!({"dtype": "|i1", "fill_value": -1}), &[1, 200, 255]);
    fs::write(path.join(".zattrs"), r#"{"_Unsigned": "true"}"#).unwrap();
    assert_eq!((read::<u8>(path), read::<i8>(path)), (array![1, 200, 255], array![1, -56, -1]));
    fs::write(path.join(".zattrs"), r#"{"_Unsigned": "true", "_FillValue": -1}"#).unwrap();
    assert_eq!(ArrayFile::open(path).unwrap().dtype(), Dtype::F32);
    assert_eq!(format!("{}", read::<f32>(path)), "[1, 200, NaN]");

    fs::write(path.join(".zattrs"), r#"{"scale_factor": "two"}"#).unwrap();
    let file = ArrayFile::open(path).unwrap();
    refused(file.view::<i8, Ix1>(), "scale_factor is not a number");
    assert!(file.raw().view::<i8, Ix1>().is_ok());
}

#[test]
fn random_programs_on_packed_arrays() {
    let engine = common::engine();
    check_programs(70_000, ["a.npy", "b.npy"], |_, array, path| {
        let path = path.with_extension("zarr");
        ((engine.lazy(array) - 3.0) * 2.0).cast::<i16>().save(&path).unwrap();
        set_in_metadata(&path, "attributes", json!({"scale_factor": 0.5, "add_offset": 3}));
        ArrayFile::open(path).unwrap()
    });
}

#[test]
fn a_save_keeps_attributes_and_names_but_not_the_old_packing() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("t.zarr");
    store_kelvins(&path);
    refused(engine.full(6, 1_i16).save(&path), "save those as floats");

    let celsius = engine.load::<f64, Ix1>(&path).unwrap() - 273.15;
    let expected = celsius.eval().unwrap();
    celsius.save(&path).unwrap();
    assert_eq!(read::<f64>(&path).mapv(f64::to_bits), expected.mapv(f64::to_bits));
    engine.full(9, 1.0).save(&path).unwrap();
    let text: String =
        fs::read_to_string(path.join("zarr.json")).unwrap().split_whitespace().collect();
    let attributes =
        r#""attributes":{"units":"K","limits":[NaN,-Infinity,123456789012345678901234567890]}"#;
    assert!(text.contains(attributes) && text.contains(r#""dimension_names":["time"]"#), "{text}");
    assert_eq!(names_in(&path), ["c", "zarr.json"]);
}

#[test]
fn names_are_dropped_when_the_axes_are_others() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.zarr");
    for (shape, names) in
        [(&[5, 3][..], json!(["y", null])), (&[3, 2], Value::Null), (&[6], Value::Null)]
    {
        engine.full((2, 3), 1.0).save(&path).unwrap();
        set_in_metadata(&path, "dimension_names", json!(["y", null]));
        engine.full(shape, 2.0).save(&path).unwrap();
        assert_eq!(metadata_of(&path)["dimension_names"], names);
    }
    engine.full((3, 4), 1.0).save(&path).unwrap();
    set_in_metadata(&path, "dimension_names", json!(["y", "x"]));
    refused(engine.full((2, 3), 2.0).save(&path), "dimension names may or may not apply");
}

#[cfg(unix)]
#[test]
fn nothing_is_saved_into_a_store_through_a_link_or_among_its_chunks() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let [far, group, bare] = ["far.zarr", "g.zarr", "bare"].map(|name| folder.path().join(name));
    engine.full((2, 3), 1.0).save(&far).unwrap();
    fs::create_dir(&group).unwrap();
    fs::write(group.join(".zgroup"), r#"{"zarr_format": 2}"#).unwrap();
    std::os::unix::fs::symlink(&far, group.join("t.zarr")).unwrap();
    refused(engine.full(1, 2.0).save(group.join("t.zarr")), "inside the Zarr store");

    fs::rename(&far, &bare).unwrap();
    refused(engine.full(1, 2.0).save(bare.join("c/0/1")), "inside the Zarr store");
}

#[cfg(unix)]
#[test]
fn an_array_whose_files_were_private_stays_private() {
    use std::os::unix::fs::PermissionsExt;
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.zarr");
    engine.full(3, 1.0).save(&path).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o751)).unwrap();
    fs::set_permissions(path.join("zarr.json"), fs::Permissions::from_mode(0o640)).unwrap();
    engine.full(3, 2.0).save(&path).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn a_folder_with_anything_but_an_array_is_refused() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let (plain, path) = (random(1, IxDyn(&[4, 4]), whole::<f64>), folder.path().join("x.zarr"));
    store(&plain, &[2, 2], 1, &path);
    for other in ["README.md", "c/0/notes", "c/5", "0.0", ".zgroup"] {
        fs::write(path.join(other), "precious").unwrap();
        refused(engine.full(1, 0).save(&path), &format!("it holds {other}, which is no part"));
        fs::remove_file(path.join(other)).unwrap();
    }
    assert_eq!(loaded(&path), plain);
    for metadata in ["{}", "[]", "", r#"{"zarr_format": 3, "shape": [4, 4]}"#] {
        fs::write(path.join("zarr.json"), metadata).unwrap();
        refused(engine.full(1, 0).save(&path), "not a Zarr array");
    }
    assert_eq!(names_in(&path), ["c", "zarr.json"]);
}

#[test]
fn a_square_array_that_is_transposed_over_itself_takes_its_names_along() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = folder.path().join("x.zarr");
    let names = ndstream::SaveOptions::new().dimensions(["y", "x"]);
    engine.full((3, 3), 1.0).save_with(&path, &names).unwrap();
    engine.load::<f64, ndarray::Ix2>(&path).unwrap().t().save(&path).unwrap();
    assert_eq!(metadata_of(&path)["dimension_names"], json!(["x", "y"]));
}
