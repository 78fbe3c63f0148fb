"""Writes a compressed cube as Zarr and as netCDF-4, or times xarray with Dask on it. Usage: cube.py FOLDER"""

import shutil
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import dask
import dask.array
import h5py
import numpy as np
import xarray as xr

SHAPE: tuple[int, int, int] = (1024, 512, 512)


def write(folder: Path) -> None:
    """Measurements have few digits, and so they compress. A chunk is one frame, as instruments and models write it."""
    noise = dask.array.random.default_rng(1).standard_normal(SHAPE, chunks=(1, *SHAPE[1:])).astype("f4")
    cube = xr.Dataset({"t": (("time", "y", "x"), (noise * 100).round() / 8 + 280)})
    cube.to_zarr(folder / "cube.zarr")
    encoding = {"zlib": True, "complevel": 1, "shuffle": True, "chunksizes": (1, *SHAPE[1:])}
    xr.open_zarr(folder / "cube.zarr").drop_encoding().to_netcdf(folder / "cube.nc", encoding={"t": encoding})
    # The program that only decodes is told where each chunk is.
    with h5py.File(folder / "cube.nc") as file:
        chunks = map(file["t"].id.get_chunk_info, range(SHAPE[0]))
        np.array([(chunk.byte_offset, chunk.size) for chunk in chunks], "u8").tofile(folder / "chunks")


def time_jobs(folder: Path, kind: str, path: Path) -> None:
    output: Path = folder / "peer.zarr"
    jobs: dict[str, Callable[[xr.DataArray], object]] = {
        "mean": lambda t: t.mean("time", skipna=False).values,
        "anomaly": lambda t: (t - t.mean("time", skipna=False)).chunk(time=2).to_zarr(output),
        "rechunk": lambda t: t.chunk(time=-1, y=32, x=32).to_zarr(output),
    }
    for name, job in jobs.items():
        # HDF5 lets one thread in at a time, so Dask may also use processes. With those, a write is many times slower.
        for scheduler, frames in [("threads", 8), ("threads", 64)] + [("processes", 64)] * (name == "mean"):
            with dask.config.set(scheduler=scheduler), xr.open_dataset(path, chunks={"time": frames}) as cube:
                start: float = time.perf_counter()
                job(cube["t"].drop_encoding())
                milliseconds: float = (time.perf_counter() - start) * 1e3
            print(f"{kind} {name} xarray: {scheduler}, {frames} frames\t{np.prod(SHAPE)}\t{milliseconds}")
            shutil.rmtree(output, ignore_errors=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scratch: Path = Path(sys.argv[1])
    if (scratch / "cube.nc").exists():
        time_jobs(scratch, "Zarr", scratch / "cube.zarr")
        time_jobs(scratch, "netCDF", scratch / "cube.nc")
    else:
        write(scratch)
