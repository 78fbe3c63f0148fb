"""Checks that xarray opens a group into which the command has written, and finds nothing else changed.

Usage: datasets_against_xarray.py PATH_OF_NDSTREAM
"""

import itertools
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from command import COMMAND, RNG, refuse, succeed

CONSOLIDATED: set[str] = {"zarr.json", ".zmetadata"}


def contents(store: Path) -> dict[str, bytes]:
    return {str(path.relative_to(store)): path.read_bytes() for path in store.rglob("*") if path.is_file()}


def make(folder: Path, zarr_format: int, consolidated: bool) -> xr.Dataset:
    """The two last axes are equally long, so only following them tells which is which."""
    values = RNG.integers(0, 9, (6, 1, 4, 4)).astype("f4")
    attributes = {"title": 'a "NaN" in µ', "limit": np.inf, "count": 2**63 + 1}
    coordinates = {"time": np.arange(6), "lat": np.arange(4.0)}
    dataset = xr.Dataset({"t": (("time", "level", "lat", "lon"), values, {"units": "K"})}, coordinates, attributes)
    shutil.rmtree(folder / "ds.zarr", ignore_errors=True)
    dataset.to_zarr(folder / "ds.zarr", zarr_format=zarr_format, consolidated=consolidated)
    return dataset


def check_members(folder: Path, zarr_format: int, consolidated: bool) -> None:
    store, dataset = folder / "ds.zarr", make(folder, zarr_format, consolidated)
    t = dataset["t"].drop_attrs()

    def assert_adds(output: str, expression: str, expected: xr.DataArray, *options: str) -> None:
        name, before = output[len("ds.zarr:") :], contents(store)
        succeed(folder, "eval", expression, "x=ds.zarr:t", "-o", output, *options)
        dataset[name] = expected
        xr.testing.assert_identical(xr.open_zarr(store, chunks=None, consolidated=consolidated), dataset)
        xr.testing.assert_identical(xr.open_zarr(store, chunks=None, consolidated=False), dataset)
        changed = {path for path, _ in contents(store).items() ^ before.items() if not path.startswith(f"{name}/")}
        assert changed <= (CONSOLIDATED if consolidated else set()), changed
        assert zarr.open_array(store / name).metadata.zarr_format == zarr_format

    assert_adds("ds.zarr:anomaly", "x - max(x, axis=0)", t - t.max("time"))
    assert_adds("ds.zarr:anomaly", "x.T", t.T, "--chunks", "1,3,1,-1")
    assert zarr.open_array(store / "anomaly").chunks == (1, 3, 1, 6)
    assert_adds("ds.zarr/swapped", "swapaxes(x[:, 0], 1, 2)", t.isel(level=0).transpose("time", "lon", "lat"))
    assert_adds("ds.zarr/zeros.zarr", "(x[0, 0] > 9).astype(int8)", (t[0, 0] > 9).astype("i1").drop_vars("time"))
    assert_adds("ds.zarr:total", "sum(x)", t.sum())
    assert_adds("ds.zarr:running", "cumsum(x, axis=0)", t.copy(data=t.values.cumsum(0)))
    assert_adds("ds.zarr:named", "x[:2, 0, 0]", xr.DataArray(t.values[:2, 0, 0], dims=("day", "lon")), "--dims", "day,lon")
    # An axis that is reversed, sorted or cut no longer has its coordinates.
    assert_adds("ds.zarr:r", "x[::-1, 0, 0]", xr.DataArray(t.values[::-1, 0, 0], dims=("r_dim_0", "lon")))
    assert_adds("ds.zarr:s", "sort(x[:, 0, 0], axis=0)", xr.DataArray(np.sort(t.values[:, 0, 0], 0), dims=("s_dim_0", "lon")))
    assert_adds("ds.zarr:m", "median(x[:, 0], axis=0)", t.isel(level=0).median("time"))
    assert_adds("ds.zarr:u", "x", t.assign_attrs(units="°C = K"), "--attr", "units=°C = K")
    assert_adds("ds.zarr:t", "x + 1", (t + 1).assign_attrs(units="K"))

    before = contents(store)
    refuse(folder, "length 2, and 6", "eval", "x[:2, 0, 0, 0]", "x=ds.zarr:t", "-o", "ds.zarr:bad", "--dims", "time")
    refuse(folder, "length 2, and 6", "eval", "x[:2, 0, 0, 0]", "x=ds.zarr:t", "-o", "ds.zarr/new/bad", "--dims", "time")
    refuse(folder, "name of a dimension", "eval", "sum(x)", "x=ds.zarr:t", "-o", "ds.zarr:lon")
    refuse(folder, "4 lengths", "eval", "x", "x=ds.zarr:t", "-o", "ds.zarr:bad", "--chunks", "2")
    refuse(folder, "4 different names", "eval", "x", "x=ds.zarr:t", "-o", "ds.zarr:bad", "--dims", "a,a,b,c")
    refuse(folder, "outside an axis", "eval", "x[arange(9)]", "x=ds.zarr:t", "-o", "ds.zarr:t", "--dims", "a,b,c,d")
    dataset[["t"]].isel(lat=slice(None, None, -1)).to_netcdf(folder / "flipped.nc")
    refuse(folder, 'coordinates for "lat" differ', "eval", "x", "x=flipped.nc:t", "-o", "ds.zarr:bad")
    for output in ("ds.zarr", "ds.zarr:", "ds.zarr:../up", "ds.zarr:.zattrs", "ds.zarr:t/inner", "ds.zarr/x.npy"):
        refuse(folder, "; ", "eval", "x", "x=ds.zarr:t", "-o", output)
    assert contents(store) == before and not list(store.glob(".ndstream*"))
    succeed(folder, "eval", "x[:, :, ::-1]", "x=flipped.nc:t", "-o", "ds.zarr:back", "--dims", "time,level,lat,lon")
    np.testing.assert_array_equal(zarr.open_array(store / "back"), dataset["t"])


def check_subgroups_and_races(folder: Path, zarr_format: int) -> None:
    t = make(folder, zarr_format, consolidated=True)["t"].values
    members = ["a/x", "b/c/x", "a/y", "b/y", "one", "two", "three"]
    for store in ("ds.zarr", f"new{zarr_format}.zarr"):
        commands = [[COMMAND, "eval", "x", "x=ds.zarr:t", "-o", f"{store}:{member}"] for member in members]
        running = [subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) for command in commands]
        assert all(process.wait(60) == 0 for process in running), [process.stderr.read() for process in running]
        for member in members:
            np.testing.assert_array_equal(zarr.open_group(folder / store, use_consolidated=True)[member], t)
        assert xr.open_zarr(folder / store, group="b/c", chunks=None)["x"].dims == ("time", "level", "lat", "lon")


def check_archives(folder: Path) -> None:
    np.savez_compressed(folder / "m.npz", a=np.arange(3), b=np.ones(2))
    for expression, member in (("a * 2", "c"), ("a + 1", "a")):
        succeed(folder, "eval", expression, "a=m.npz:a", "-o", f"m.npz:{member}")
    with np.load(folder / "m.npz") as archive:
        assert {name: archive[name].tolist() for name in archive} == {"a": [1, 2, 3], "b": [1, 1], "c": [0, 2, 4]}
    commands = [[COMMAND, "eval", "ones(10**6)", "-o", f"many.npz:m{number}"] for number in range(6)]
    assert all(process.wait(60) == 0 for process in [subprocess.Popen(line, cwd=folder, stderr=subprocess.DEVNULL) for line in commands])
    assert len(np.load(folder / "many.npz")) == 6
    refuse(folder, "only Zarr", "eval", "a", "a=m.npz:a", "-o", "m.npz:d", "--chunks", "2")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        for version, is_consolidated in itertools.product((2, 3), (True, False)):
            check_members(Path(scratch), version, is_consolidated)
        for version in (2, 3):
            check_subgroups_and_races(Path(scratch), version)
        check_archives(Path(scratch))
    print("xarray found each new member, and nothing else changed")
