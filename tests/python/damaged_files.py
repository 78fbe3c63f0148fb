"""Checks that a damaged file gives an error or a result under a cap on memory, and never a crash or a hang.

Usage: damaged_files.py PATH_OF_NDSTREAM [DAMAGED_COPIES_OF_EACH_FILE]
"""

import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import xarray as xr
import zarr
from command import RNG, run

COPIES: int = int(sys.argv[2]) if len(sys.argv) > 2 else 40
MEMORY: int = 1 << 30
VALUES: np.ndarray = (np.arange(12 * 20) // 7).astype("f4").reshape(12, 20)


def make_files(folder: Path) -> list[tuple[str, str]]:
    """Returns the name of each input, and the file to damage."""
    for name, libver, options in (
        ("old.h5", "earliest", {"chunks": (5, 8), "compression": "gzip", "shuffle": True}),
        ("lzf.h5", "earliest", {"chunks": (5, 8), "compression": "lzf"}),
        ("scaled.h5", "earliest", {"chunks": (6, 16), "scaleoffset": 2}),
        ("szip.h5", "earliest", {"chunks": (6, 16), "compression": "szip"}),
        ("flat.h5", "earliest", {}),
        ("new.h5", "latest", {"chunks": (5, 8), "fletcher32": True, "maxshape": (None, 20)}),
    ):
        with h5py.File(folder / name, "w", libver=libver) as file:
            file.create_dataset("v", data=VALUES, **options).attrs.update({"units": "K", "scale_factor": 2.0})
    dataset = xr.Dataset({"v": (("t", "x"), VALUES), "w": ("t", VALUES[:, 0])})
    for name, kind in (("four.nc", "NETCDF4"), ("classic.nc", "NETCDF3_CLASSIC")):
        dataset.to_netcdf(folder / name, format=kind, unlimited_dims="t")
    with zarr.storage.ZipStore(folder / "z.zip", mode="w") as store:
        zarr.create_array(store, name="v", data=VALUES, chunks=(3, 5), shards=(6, 10))
    files = [(f"{path.name}:v", path.name) for path in sorted(folder.iterdir())]
    for number, codec in enumerate((numcodecs.LZ4(), numcodecs.BZ2(), numcodecs.LZMA(), numcodecs.LZMA(format=2))):
        zarr.create_array(folder / f"{number}.zarr", data=VALUES, chunks=VALUES.shape, compressors=codec, zarr_format=2)
        files.append((f"{number}.zarr", f"{number}.zarr/0.0"))
    return files


def damage(original: bytes, kind: int) -> bytes:
    damaged = np.frombuffer(original, "u1").copy()
    # Most of a small HDF5 file is unused zeroes, so the damage goes near bytes that mean something.
    at = min(RNG.choice(np.flatnonzero(damaged)) + RNG.integers(4), len(damaged) - 1)
    if kind == 0:
        return original[:at]
    if kind == 1:
        damaged[at] ^= 1 << RNG.integers(8)
    else:
        damaged[at : at + RNG.integers(1, 9)] = RNG.choice([0, 0x7F, 0xFF])
    return damaged.tobytes()


def check_damage(folder: Path, name: str, file: str) -> None:
    original, path = (folder / file).read_bytes(), folder / file
    right = run(folder, "eval", "x[:12, :20]", f"x={name}", memory=MEMORY)
    assert right.returncode == 0, right.stderr
    for copy in range(COPIES):
        path.write_bytes(damage(original, copy % 4))
        done = run(folder, "eval", "x[:12, :20]", f"x={name}", memory=MEMORY)
        is_checked = file in ("new.h5", "z.zip", "1.zarr/0.0", "2.zarr/0.0") or (copy % 4 == 0 and "zarr" not in file)
        if done.returncode not in (0, 1) or (done.returncode == 0 and is_checked and done.stdout != right.stdout):
            kept = shutil.copy(path, tempfile.mkdtemp())
            raise AssertionError((kept, done.returncode, done.stderr))


def check_damaged_name(folder: Path) -> None:
    """A chunk that a zip file lists under a damaged name must not be taken for a missing one."""
    values = VALUES.copy()
    values[6:] = 0
    with zarr.storage.ZipStore(folder / "sparse.zip", mode="w") as store:
        zarr.create_array(store, name="v", data=values, chunks=(6, 10))
    done = run(folder, "eval", "sum(x)", "x=sparse.zip:v")
    assert float(done.stdout) == values.sum(), done.stderr
    before, _, after = (folder / "sparse.zip").read_bytes().rpartition(b"v/c/0/1")
    (folder / "sparse.zip").write_bytes(before + b"v/x/0/1" + after)
    done = run(folder, "eval", "sum(x)", "x=sparse.zip:v")
    assert done.returncode == 1 and "list of files is damaged" in done.stderr, done.stderr


def check_limits(folder: Path) -> None:
    with h5py.File(folder / "large.h5", "w", libver="latest") as file:
        file.create_dataset("chunk", (1 << 32,), "u1", chunks=(3 << 30,))
        file.create_dataset("shape", (1 << 31, 1 << 31), "u1", chunks=(1, 1), maxshape=(None, None))
        file.create_dataset("sparse", (1 << 50,), "u1", chunks=(1 << 30,), maxshape=(None,), fillvalue=7)
    for name, cause in (("chunk", "over 2 GiB"), ("shape", "too large")):
        done = run(folder, "eval", "x[0]", f"x=large.h5:{name}", memory=MEMORY)
        assert done.returncode == 1 and cause in done.stderr, done.stderr
    done = run(folder, "eval", "x[2**49]", "x=large.h5:sparse", memory=MEMORY)
    assert done.stdout.strip() == "7", done.stderr


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = make_files(Path(scratch))
        for names in inputs:
            check_damage(Path(scratch), *names)
        check_damaged_name(Path(scratch))
        check_limits(Path(scratch))
    print(f"{COPIES * len(inputs)} damaged files gave an error or a result")
