//! What is read from a Zarr array is what was written, or else it is an error.

use crate::common;
use crate::files::{loaded, refused};
use crate::support::{random, whole};
use crate::zarr::{store, store_by_hand};
use fastrand::Rng;
use ndarray::{ArrayD, Ix1, Ix2, IxDyn, array, s};
use ndstream::bytemuck::cast_slice;
use ndstream::{ArrayFile, Engine, Error};
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use std::sync::Arc;
use zarrs::array::Array;
use zarrs::filesystem::FilesystemStore;

/// Has `zarrs` write an array of two axes with these codecs, in files of 4 by 6 elements.
fn store_with(codecs: &Value, array: &ArrayD<f64>, folder: &Path) {
    let metadata = json!({
        "zarr_format": 3, "node_type": "array", "shape": array.shape(), "data_type": "float64",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 6]}},
        "chunk_key_encoding": {"name": "default"}, "fill_value": 7.0, "codecs": codecs,
    });
    fs::write(folder.join("zarr.json"), metadata.to_string()).unwrap();
    let stored = Array::open(Arc::new(FilesystemStore::new(folder).unwrap()), "/").unwrap();
    stored.store_array_subset(&stored.subset_all(), array.as_slice().unwrap()).unwrap();
}

fn bytes() -> Value {
    json!({"name": "bytes", "configuration": {"endian": "little"}})
}

fn shards(chunk: [usize; 2], codecs: Value, index_location: &str) -> Value {
    json!({"name": "sharding_indexed", "configuration": {
        "chunk_shape": chunk, "codecs": codecs, "index_location": index_location,
        "index_codecs": [bytes(), {"name": "crc32c"}],
    }})
}

#[test]
fn no_flipped_bit_and_no_cut_passes_a_checksum_in_an_edge_chunk_or_a_shard() {
    let crc = json!({"name": "crc32c"});
    let zstd =
        |checksum| json!({"name": "zstd", "configuration": {"level": 1, "checksum": checksum}});
    let deflate = |name| json!({"name": name, "configuration": {"level": 1}});
    let transpose = json!({"name": "transpose", "configuration": {"order": [1, 0]}});
    let blosc = json!({"name": "blosc", "configuration": {
        "cname": "lz4", "clevel": 5, "shuffle": "shuffle", "typesize": 8, "blocksize": 0,
    }});
    let (engine, mut plain) = (common::engine(), random(1, IxDyn(&[7, 11]), whole::<f64>));
    plain.slice_mut(s![..2, ..3]).fill(7.0);
    for codecs in [
        json!([bytes(), crc]),
        json!([bytes(), zstd(true)]),
        json!([bytes(), zstd(false), crc]),
        json!([bytes(), crc, blosc]),
        json!([transpose, bytes(), deflate("gzip")]),
        json!([bytes(), deflate("numcodecs.zlib")]),
        json!([shards([2, 3], json!([bytes(), crc]), "end")]),
        json!([shards([2, 3], json!([bytes(), zstd(true)]), "start")]),
        json!([transpose, shards([3, 2], json!([bytes(), crc]), "end")]),
        json!([shards([2, 3], json!([bytes()]), "end"), crc]),
        json!([shards([4, 3], json!([shards([2, 3], json!([bytes(), crc]), "end")]), "end")]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        store_with(&codecs, &plain, folder.path());
        assert_eq!(loaded(folder.path()), plain, "{codecs}");

        let (corner, mut errors) = (folder.path().join("c/1/1"), 0);
        let intact = fs::read(&corner).unwrap();
        let places: Vec<usize> = (0..intact.len()).step_by(5).chain([intact.len() - 1]).collect();
        for &at in &places {
            let mut flipped = intact.clone();
            flipped[at] ^= 1 << (at % 8);
            for (damaged, is_cut) in [(&flipped[..], false), (&intact[..at], true)] {
                crate::files::write_long_ago(&corner, damaged);
                let x = engine.load::<f64, Ix2>(folder.path()).unwrap();
                match x.slice(s![5.., 7..]).eval() {
                    Ok(found) => {
                        assert!(!is_cut && found == plain.slice(s![5.., 7..]), "{codecs}, {at}")
                    }
                    Err(error) => errors += usize::from(matches!(error, Error::File { .. })),
                }
            }
        }
        assert!(errors > places.len() * 3 / 2, "{codecs}");
    }
}

#[test]
fn a_saved_array_has_checksums() {
    let (mut rng, folder) = (Rng::with_seed(2), tempfile::tempdir().unwrap());
    let (engine, path) = (common::engine(), folder.path().join("x.zarr"));
    let plain = random(2, 1000, |rng| rng.u64(..));
    engine.lazy(&plain).save(&path).unwrap();
    let independent = Array::open(Arc::new(FilesystemStore::new(&path).unwrap()), "/").unwrap();
    assert_eq!(independent.retrieve_chunk::<Vec<u64>>(&[0]).unwrap(), plain.to_vec());

    let mut chunk = fs::read(path.join("c/0")).unwrap();
    chunk[rng.usize(100..7000)] ^= 4;
    fs::write(path.join("c/0"), chunk).unwrap();
    refused(engine.load::<u64, Ix1>(&path).unwrap().eval(), "its checksum is wrong");
}

#[test]
fn an_array_without_checksums_as_the_first_release_wrote_it_is_read() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), random(3, IxDyn(&[7, 11]), Rng::f64));
    let zstd = json!({"name": "zstd", "configuration": {"level": 1, "checksum": false}});
    store_with(&json!([bytes(), zstd]), &plain, folder.path());
    assert_eq!(loaded(folder.path()), plain);
}

#[test]
fn old_and_new_chunks_are_never_mixed() {
    let (old, new) = (random(4, IxDyn(&[20, 20]), Rng::f64), random(5, IxDyn(&[20, 20]), Rng::f64));
    let engine = common::engine();
    for shards in [1, 2] {
        let changes: [&dyn Fn(&Path); 3] = [
            &|folder| store(&new, &[5, 5], shards, folder),
            &|folder| fs::remove_file(folder.join("c/0/0")).unwrap(),
            &|folder| store(&old, &[4, 5], shards, folder),
        ];
        for change in changes {
            let folder = tempfile::tempdir().unwrap();
            store(&old, &[5, 5], shards, folder.path());
            let x = engine.load::<f64, Ix2>(folder.path()).unwrap();
            assert_eq!(x.slice(s![..2, ..2]).eval().unwrap(), old.slice(s![..2, ..2]));
            change(folder.path());
            refused(x.slice(s![..2, ..]).eval(), "it has changed since it was opened");
            refused(x.eval(), "it has changed since it was opened");
        }
    }
}

#[test]
fn a_chunk_that_changes_after_it_was_read_fails_the_evaluation() {
    let folder = tempfile::tempdir().unwrap();
    store(&random(6, IxDyn(&[40, 10]), Rng::f64), &[5, 10], 1, folder.path());
    let first = folder.path().join("c/0/0");
    let change = move |done, total| _ = (done == total).then(|| fs::remove_file(&first));
    let engine = Engine::builder(&common::device()).on_progress(change).build().unwrap();
    refused(engine.load::<f64, Ix2>(folder.path()).unwrap().eval(), "it has changed");
}

#[test]
fn rows_that_are_persisted_do_not_meet_newer_ones_from_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = [7, 8].map(|seed| random(seed, IxDyn(&[400, 100]), Rng::f64));
    store(&old, &[1, 100], 1, folder.path());
    let engine = Engine::builder(&common::linked()).budget(200 << 10).build().unwrap();
    let x = engine.load::<f64, Ix2>(folder.path()).unwrap().persist().unwrap();
    store(&new, &[1, 100], 1, folder.path());
    refused(x.eval(), "it has changed");
}

#[test]
fn fixed_scale_offset_gives_what_numcodecs_gives() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let filtered = |(offset, scale): (f64, f64), [dtype, astype]: [&str; 2], chunk: &[u8]| {
        let filter = json!({
            "id": "fixedscaleoffset", "offset": offset, "scale": scale, "dtype": dtype, "astype": astype,
        });
        store_by_hand(folder.path(), 2, json!({"dtype": dtype, "filters": [filter]}), chunk);
        folder.path()
    };
    let path = filtered((1700000060.0, 1.0), ["<i8", "<i2"], cast_slice(&[0_i16, -1]));
    assert_eq!(
        engine.load::<i64, Ix1>(path).unwrap().eval().unwrap(),
        array![1700000060, 1700000059]
    );
    let path = filtered((0.0, 0.1), ["<i4", "<i2"], cast_slice(&[1_i16, -3]));
    assert_eq!(engine.load::<i32, Ix1>(path).unwrap().eval().unwrap(), array![10, -30]);
    let path = filtered((1000.0, 10.0), [">f8", ">i2"], &[0, 1, 1, 0]);
    assert_eq!(engine.load::<f64, Ix1>(path).unwrap().eval().unwrap(), array![1000.1, 1025.6]);
}

#[test]
fn any_other_codec_is_refused_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["categorize", "pickle", "zfpy", "transpose"] {
        store_by_hand(
            folder.path(),
            1,
            json!({"dtype": "<f4", "filters": [{"id": name}]}),
            &[0; 4],
        );
        refused(ArrayFile::open(folder.path()), &format!("\"{name}\" is not supported"));
    }
}

#[test]
fn a_chunk_cannot_claim_more_memory_than_its_shape_takes() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    // A Zstandard frame that says it holds 2^60 bytes, and then has one empty block.
    let frame =
        [&[0x28, 0xb5, 0x2f, 0xfd, 0xe0][..], &(1_u64 << 60).to_le_bytes(), &[1, 0, 0]].concat();
    let mut bomb = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut bomb, &[0; 1 << 20]).unwrap();
    for (id, chunk) in
        [("zstd", frame), ("zlib", bomb.finish().unwrap()), ("blosc", vec![0x7f; 40])]
    {
        store_by_hand(folder.path(), 4, json!({"dtype": "<f4", "compressor": {"id": id}}), &chunk);
        refused(engine.load::<f32, Ix1>(folder.path()).unwrap().eval(), "is unreadable");
    }
}
