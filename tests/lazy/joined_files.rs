//! Several files that read as one array. `tests/python` joins netCDF files that differ in their packing.

use crate::common;
use crate::files::{check_programs, loaded, refused, write_long_ago};
use ndarray::{Axis, Ix1, Slice, array, s};
use ndstream::ArrayFile;

#[test]
fn random_programs_on_files_that_are_joined_along_any_axis() {
    check_programs(60_000, ["a.npy", "b.npy"], |rng, array, path| {
        let engine = common::engine();
        if array.ndim() == 0 {
            engine.lazy(array).save(path).unwrap();
            return ArrayFile::open(path).unwrap();
        }
        let axis = Axis(rng.usize(..array.ndim()));
        let len = array.len_of(axis);
        let mut cuts = [0, rng.usize(..=len), rng.usize(..=len), len];
        cuts.sort();
        let files = Vec::from_iter((0..3).map(|part| {
            let format = if cfg!(feature = "zarr") && rng.bool() { "zarr" } else { "npy" };
            let name = path.with_extension(format!("{part}.{format}"));
            let slice = Slice::from(cuts[part]..cuts[part + 1]);
            engine.lazy(array.slice_axis(axis, slice)).save(&name).unwrap();
            ArrayFile::open(name).unwrap()
        }));
        ArrayFile::concatenate(axis, &files).unwrap()
    });
}

#[test]
fn a_pattern_takes_files_in_the_order_of_their_numbers() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    for day in [10, 2, 1] {
        engine.full(2, f64::from(day)).save(path(&format!("day{day}.npz:t"))).unwrap();
    }
    std::fs::write(path(".day3.npz"), "a hidden file").unwrap();
    assert_eq!(loaded(&path("*.npz:t")), array![1., 1., 2., 2., 10., 10.].into_dyn());
    let stacked = ArrayFile::stack(Axis(1), &ArrayFile::glob(path("day?.npz")).unwrap()).unwrap();
    assert_eq!(
        engine.lazy(stacked.view::<f64, _>().unwrap()).eval().unwrap(),
        array![[1., 2.], [1., 2.]]
    );

    std::fs::create_dir(path("run [1]")).unwrap();
    for name in ["t010", "t02", "t1", "u0.25", "u0.5"] {
        engine
            .full(1, name[1..].parse::<f64>().unwrap())
            .save(path(&format!("run [1]/{name}.npy")))
            .unwrap();
    }
    assert_eq!(loaded(&path("run [1]/t*.npy")), array![1., 2., 10.].into_dyn());
    refused(ArrayFile::open(path("run [1]/u*.npy")), "whether their numbers have fractions");

    // A file's own name comes before a pattern.
    engine.full(1, 7.0).save(path("day[1].npz")).unwrap();
    assert_eq!(loaded(&path("day[1].npz")), array![7.].into_dyn());
    refused(ArrayFile::open(path("night*.npz")), "no file matches");
    engine.full(2, 0_u8).save(path("day4.npz:t")).unwrap();
    refused(ArrayFile::open(path("day?.npz:t")), "the dtype \"uint8\"");
}

#[test]
fn a_change_to_a_file_that_has_been_read_is_an_error() {
    let (engine, folder) = (common::engine(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    ["1.npy", "2.npy"].iter().for_each(|name| engine.full(2, 1.0).save(path(name)).unwrap());
    let joined = engine.load::<f64, Ix1>(path("*.npy")).unwrap();
    write_long_ago(&path("2.npy"), &std::fs::read(path("1.npy")).unwrap());
    assert_eq!(joined.slice(s![..2]).eval().unwrap(), array![1., 1.]);
    refused(joined.eval(), "2.npy: it has changed");
}
