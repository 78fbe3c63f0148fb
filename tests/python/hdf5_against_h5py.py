"""Checks that the command reads HDF5 as h5py does, and netCDF as netCDF4 and xarray do.

Usage: hdf5_against_h5py.py PATH_OF_NDSTREAM
"""

import itertools
import tempfile
import warnings
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import xarray as xr
from command import RNG, assert_reads, refuse, succeed

FORMATS: list[str] = ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def random(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    numbers = RNG.integers(0, 2 if dtype == "?" else 100, shape)
    return np.asarray(numbers * (1 + 2j if "c" in dtype else 1)).astype(dtype)


def check_all(folder: Path, case: object) -> int:
    """Compares every dataset of in.h5, and a slice of each."""
    with h5py.File(folder / "in.h5") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        listed = [line.split()[0].removeprefix("in.h5:") for line in succeed(folder, "info", "in.h5").splitlines()]
        assert listed == sorted(names), case
        for name in names:
            assert_reads(folder, f"in.h5:{name}", file[name][()], (case, name))
    return len(names)


def check_layouts(folder: Path, **file_options: object) -> int:
    with h5py.File(folder / "in.h5", "w", **file_options) as file:
        for dtype in "? i1 u1 <i2 >u2 >i4 <u4 <i8 >u8 <f2 >f4 <f8 >f8 <c8 >c16".split():
            file[f"types/{dtype}"] = random((5, 7), dtype)
            file.create_dataset(f"types/chunked/{dtype}", data=random((5, 7), dtype), chunks=(2, 4), shuffle=True)
        file.create_dataset("enum", data=random((6,), "i2") % 3, dtype=h5py.enum_dtype({"a": 0, "b": 1, "c": 2}, "i2"))
        file["scalar"], file["empty"] = 2.5, np.zeros((0, 3))
        file.create_dataset("unwritten", (3, 4), ">f4", fillvalue=7)
        file.create_dataset("no_chunks", (3, 4), "i2", chunks=(2, 2), fillvalue=-1)
        filters: list[dict[str, object]] = [
            {"compression": "gzip"},
            {"compression": "lzf", "shuffle": True},
            {"compression": "gzip", "shuffle": True, "fletcher32": True},
            {"fletcher32": True},
            {"scaleoffset": 2},
            {"compression": "szip"},
            *(hdf5plugin.Zstd(), hdf5plugin.Blosc(), hdf5plugin.BZip2()),
        ]
        for number, options in enumerate(filters):
            smooth = np.arange(40 * 30, dtype="f8").reshape(40, 30) // 50 / 4
            file.create_dataset(f"filters/{number}", data=smooth, chunks=(16, 16), **options)
            # A compressor is skipped for a chunk that it cannot shrink.
            file.create_dataset(f"filters/noise{number}", data=RNG.integers(0, 256, (40, 30), "u1"), chunks=(16, 16), **options)
        # In the newest format, each of these shapes gets another kind of index.
        growths = [None, (20, 30, 40), (None, 9, 11), (7, None, 20), (None, None, 11)]
        for (number, most), compression in itertools.product(enumerate(growths), (None, "gzip")):
            options = {"maxshape": most, "compression": compression, "fillvalue": 3}
            sparse = file.create_dataset(f"indices/{number}{compression}", (7, 9, 11), ">i4", chunks=(2, 4, 3), **options)
            sparse[1:, 4:] = random((6, 5, 11), "i4")
        file.create_dataset("indices/single", data=random((4, 5), "f4"), chunks=(4, 5), compression="gzip")
        file.create_dataset("indices/paged", data=random((3000,), "u2"), chunks=(1,))
        file.create_dataset("indices/deep", data=random((3000,), "u2"), chunks=(1,), maxshape=(None,))
        file.create_dataset("indices/shrunk", data=random((9, 9), "u2"), chunks=(4, 4), maxshape=(None, 9)).resize((3, 6))
        for name in ("compact", "implicit"):
            properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            if name == "compact":
                properties.set_layout(h5py.h5d.COMPACT)
            else:
                properties.set_chunk((2, 2))
                properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            space = h5py.h5s.create_simple((3, 5), None if name == "compact" else (8, 9))
            h5py.Dataset(h5py.h5d.create(file.id, name.encode(), h5py.h5t.STD_I16BE, space, properties))[:] = random((3, 5), "i2")
    return check_all(folder, file_options)


def check_links_and_refusals(folder: Path) -> None:
    with h5py.File(folder / "other.h5", "w") as file:
        file["x"] = np.arange(4)
    with h5py.File(folder / "in.h5", "w") as file:
        frames = file.create_dataset("entry/frames", data=random((3, 4), "u2"), chunks=(1, 4), compression="gzip")
        frames.attrs["units"], frames.dims[0].label, frames.dims[1].label = "counts", "t", "x"
        file["soft"], file["entry/root"], file["dangling"] = h5py.SoftLink("/entry/frames"), file["/"], h5py.SoftLink("/no")
        file["text"], file["table"], file["null"] = ["a"], np.zeros(2, "i4, f8"), h5py.Empty("f4")
        file["linked"] = h5py.ExternalLink("other.h5", "x")
        file.create_dataset("zfp", data=np.zeros((8, 8)), **hdf5plugin.Zfp(reversible=True))
        file.create_dataset("outside", (4,), "u1", external=[(str(folder / "raw.bin"), 0, 4)])
        narrow = h5py.h5t.STD_I16LE.copy()
        narrow.set_precision(12)
        h5py.h5d.create(file.id, b"narrow", narrow, h5py.h5s.create_simple((3,)))
        virtual = h5py.VirtualLayout((4,), "i8")
        virtual[:] = h5py.VirtualSource("other.h5", "x", (4,))
        file.create_virtual_dataset("more/virtual", virtual)
        expected = frames[()]
    for name in ("entry/frames", "/entry/frames", "soft", "entry/root/entry/frames"):
        assert_reads(folder, f"in.h5:{name}", expected, name)
    line = "in.h5:entry/frames  uint16  (3, 4)  24 B  dimensions (t, x)  chunks (1, 4)  codecs gzip  units counts"
    assert line in succeed(folder, "info", "in.h5").splitlines()
    causes = {"text": "string", "table": "structured", "null": "no shape", "zfp": "zfp", "outside": "other files"}
    causes |= {"narrow": "layout of its own", "more/virtual": "virtual", "linked": "other.h5", "entry": "no array"}
    for name, cause in causes.items():
        refuse(folder, cause, "eval", "x", f"x=in.h5:{name}")
    refuse(folder, "does not write", "eval", "x", "x=in.h5:soft", "-o", "in.h5:copy")


def check_netcdf(folder: Path, kind: str) -> int:
    f4, f8 = np.float32, np.float64
    packings: list[dict[str, object]] = [
        {},
        {"_FillValue": 3},
        {"missing_value": np.array([3, 5], "i2")},
        {"scale_factor": f4(0.1)},
        {"add_offset": f4(-7.3), "_FillValue": 3},
        {"scale_factor": f4(0.1), "add_offset": f4(-7.3), "_FillValue": 3},
        {"scale_factor": f4(0.1), "add_offset": f8(-7.3)},
        {"scale_factor": f8(0.01), "add_offset": f8(273.15), "_FillValue": 3},
    ]
    cases = list(itertools.product(("i1", "i2", "i4", "f4", "f8"), packings)) + [("i1", {"_Unsigned": "true"}), ("i1", {"dtype": "bool"})]
    cases += [("f4", {"_FillValue": np.nan, "scale_factor": f8(0.1)})]
    cases += [("u2", {}), ("i8", {})] if kind in ("NETCDF4", "NETCDF3_64BIT_DATA") else []
    with netCDF4.Dataset(folder / "in.nc", "w", format=kind) as file:
        for name, length in (("time", None), ("y", 3), ("x", 5)):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(4)
        file.createVariable("number", "i4")[...] = 7
        # This variable ends before the unlimited dimension does, and the next two are called like dimensions.
        file.createVariable("short", "f4", ("time", "x"), fill_value=-1)[:2] = 5
        file.createVariable("y", "i2", ("x", "y"))[:] = random((5, 3), "i2")
        file.createVariable("x", "i2", ("x", "y"))[:] = random((5, 3), "i2")
        for number, (dtype, attributes) in enumerate(cases):
            dimensions = ("time", "y", "x")[number % 3 // 2 :]
            options = {"zlib": True, "fletcher32": True} if "4_" in kind + "_" and "3" not in kind and number % 2 else {}
            variable = file.createVariable(f"v{number}", dtype, dimensions, fill_value=attributes.get("_FillValue"), **options)
            variable.set_auto_maskandscale(False)
            variable.setncatts({name: value for name, value in attributes.items() if name != "_FillValue"} | {"units": "K"})
            variable[:] = RNG.integers(-4, 9, (4, 3, 5)[-len(dimensions) :]).astype(dtype)
    with xr.open_dataset(folder / "in.nc", engine="netcdf4") as dataset:
        lines = dict(line.removeprefix("in.nc:").split("  ", 1) for line in succeed(folder, "info", "in.nc").splitlines())
        assert sorted(lines) == sorted(dataset.variables), (kind, lines)
        for name, variable in dataset.variables.items():
            assert_reads(folder, f"in.nc:{name}", variable.values, (kind, name, variable.encoding))
            assert not variable.dims or f"dimensions ({', '.join(variable.dims)})" in lines[name], (kind, lines[name])
            assert ("units K" in lines[name]) == ("units" in variable.attrs)
    # A single record variable has no padding between its records.
    with netCDF4.Dataset(folder / "in.nc", "w", format=kind) as file:
        file.createDimension("time", None), file.createDimension("x", 3)
        file.createVariable("v", "i1", ("time", "x"))[:] = expected = random((5, 3), "i1")
    assert_reads(folder, "in.nc", expected, kind)
    return len(cases)


def check_joins(folder: Path) -> None:
    """Each day has its own length, format, chunks and packing."""
    days: list[np.ndarray] = []
    for day in range(1, 13):
        packed = {"dtype": "i2", "scale_factor": 0.01 * day, "add_offset": 270.0 + day, "_FillValue": -32768}
        encoding = packed | ({"chunksizes": (1 + day % 2, 2, 3), "zlib": True} if day % 3 else {})
        values = RNG.uniform(260, 300, (2 + day % 3, 4, 5))
        dataset = xr.Dataset({"t": (("time", "y", "x"), values, {"units": "K"}), "other": ("x", np.arange(5.0))})
        dataset.to_netcdf(folder / f"day{day}.nc", format="NETCDF4" if day % 3 else "NETCDF3_CLASSIC", encoding={"t": encoding})
        days.append(xr.load_dataset(folder / f"day{day}.nc")["t"].values)
    assert_reads(folder, "day*.nc:t", np.concatenate(days), "a pattern")
    assert_reads(folder, "day*.nc:t", np.concatenate(days), "a budget", "--budget", "4KiB")
    assert_reads(folder, "day[369].nc:t", np.stack(days[2:9:3], -1), "a new axis", "--stack", "-1")
    assert_reads(folder, "day[3].nc:t", days[2][None], "a pattern that matches once", "--stack", "0")
    assert_reads(folder, "day4.nc:t", np.concatenate([days[3], days[0]], 1), "a list", "x=day1.nc:t", "--join", "1")
    succeed(folder, "eval", "x[::-3, 1:].T", "x=day*.nc:t", "-o", "out.npy")
    np.testing.assert_array_equal(np.load(folder / "out.npy"), np.concatenate(days)[::-3, 1:].T)

    refuse(folder, "cannot be joined along axis 1", "eval", "x", "x=day*.nc:t", "--join", "1")
    refuse(folder, "no file matches", "eval", "x", "x=night*.nc:t")
    refuse(folder, "--join", "eval", "x", "x=day1.nc:t", "x=day2.nc:t")
    for number, chunks in enumerate([(1, 512, 512), (64, 8, 8)]):
        with h5py.File(folder / f"crossed{number}.h5", "w") as file:
            file.create_dataset("x", (64, 512, 512), "f4", chunks=chunks, fillvalue=number)
    refuse(folder, "`concatenate` them", "eval", "x[0, 0, 0]", "x=crossed?.h5")
    assert succeed(folder, "eval", "concatenate([a, b])[::64, 0, 0]", "a=crossed0.h5", "b=crossed1.h5") == "[0.0, 1.0]\n"
    for cause, dimensions, units in (("units", ("time", "y", "x"), "degC"), ("dimensions", ("time", "x", "y"), "K")):
        xr.Dataset({"t": (dimensions, days[0], {"units": units})}).to_netcdf(folder / "day13.nc")
        refuse(folder, cause, "eval", "x", "x=day*.nc:t")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        datasets = check_layouts(scratch) + check_layouts(scratch, libver="latest", userblock_size=512, track_order=True)
        variables = sum(check_netcdf(scratch, kind) for kind in FORMATS)
        check_joins(scratch)
        check_links_and_refusals(scratch)
    print(f"{datasets} HDF5 datasets and {variables} netCDF variables gave Python's values")
