"""Checks that the command reads what NumPy and zarr-python write, and that they read what it writes.

Usage: files_against_numpy.py PATH_OF_NDSTREAM
"""

import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np
import zarr
from command import RNG, run

DTYPES: list[str] = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128".split()
)
ATTRIBUTES: dict[str, object] = {"missing": np.nan, "range": [-np.inf, np.inf], "note": 'a "NaN" in µ\\'}

# It saves an array in a folder, and returns the name to give the command.
Writer = Callable[[Path, np.ndarray], str]


def random(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    real, imaginary = RNG.integers(0, 100, (2, *shape))
    if dtype == "bool":
        return np.asarray(real > 50)
    return np.asarray(real + 1j * imaginary if "complex" in dtype else real).astype(dtype)


def swapped(array: np.ndarray) -> np.ndarray:
    return array.astype(array.dtype.newbyteorder())


def npy(change: Callable[[np.ndarray], np.ndarray]) -> Writer:
    def write(folder: Path, array: np.ndarray) -> str:
        np.save(folder / "in.npy", change(array))
        return "in.npy"

    return write


def npz(save: Callable[..., None]) -> Writer:
    def write(folder: Path, array: np.ndarray) -> str:
        save(folder / "in.npz", text=np.array(["no array of numbers"]), größe=swapped(array.copy(order="F")))
        return "in.npz:größe"

    return write


def zarr_array(**options: object) -> Writer:
    def write(folder: Path, array: np.ndarray) -> str:
        sizes = {name: (side,) * array.ndim for name, side in options.items() if name in ("chunks", "shards")}
        chosen = options | sizes if array.ndim else {"zarr_format": options.get("zarr_format", 3)}
        zarr.create_array(folder / "in.zarr", shape=array.shape, dtype=array.dtype, **chosen)[...] = array
        return "in.zarr"

    return write


def zarr_group(zarr_format: int) -> Writer:
    def write(folder: Path, array: np.ndarray) -> str:
        group = zarr.open_group(folder / "in.zarr", mode="w", zarr_format=zarr_format, attributes=ATTRIBUTES)
        group.create_array("other", shape=(2,), dtype="int8")
        group.create_array("bands/nir", shape=array.shape, dtype=swapped(array).dtype, attributes=ATTRIBUTES)[...] = array
        return "in.zarr:bands/nir"

    return write


WRITERS: list[Writer] = [
    npy(np.asarray),
    npy(lambda array: swapped(array.copy(order="F"))),
    npz(np.savez),
    npz(np.savez_compressed),
    zarr_array(),
    zarr_array(chunks=4, shards=8),
    zarr_array(chunks=5, compressors=zarr.codecs.BloscCodec()),
    zarr_array(zarr_format=2),
    zarr_array(zarr_format=2, chunks=6, order="F", compressors={"id": "blosc", "cname": "lz4"}),
    zarr_group(2),
    zarr_group(3),
]


def copied(folder: Path, name: str, extension: str) -> np.ndarray:
    """What Python reads of the command's copy."""
    output = folder / f"out.{extension}"
    done = run(folder, "add", name, name, "--iter", "0", "-o", output.name)
    assert done.returncode == 0, done.stderr
    if extension == "zarr":
        return np.asarray(zarr.open_array(output, mode="r")[...])
    return np.load(output) if extension == "npy" else np.load(output)["arr_0"]


def check_both_directions(root: Path) -> int:
    shapes: list[tuple[int, ...]] = [(13, 21), (50,), (), (3, 0), (9, 1, 10)]
    cases = [(dtype, shapes[0], write) for dtype in DTYPES for write in WRITERS]
    cases += [("float32", shape, write) for shape in shapes[1:] for write in WRITERS]
    cases += [("float32", (1500, 1001), write) for write in (WRITERS[1], WRITERS[3], WRITERS[4])]
    for number, (dtype, shape, write) in enumerate(cases):
        folder, array = root / str(number), random(shape, dtype)
        folder.mkdir()
        name, extension = write(folder, array), ("npy", "npz", "zarr")[number % 3]
        message = f"{dtype} {shape}, writer {WRITERS.index(write)}, to {extension}"
        np.testing.assert_array_equal(copied(folder, name, extension), array, message, strict=True)
    return len(cases)


def check_missing_chunks(folder: Path) -> None:
    for zarr_format, shards in [(2, None), (3, None), (3, (8, 8))]:
        options = {"chunks": (4, 4), "shards": shards, "zarr_format": zarr_format, "overwrite": True}
        stored = zarr.create_array(folder / "in.zarr", shape=(20, 20), dtype="f4", fill_value=np.nan, **options)
        stored[5:7, 9:15] = 1
        np.testing.assert_array_equal(copied(folder, "in.zarr", "npy"), stored[...], strict=True)


def check_bfloat16(folder: Path) -> None:
    array = random((40,), "float32").astype(ml_dtypes.bfloat16)
    np.save(folder / "in.npy", array)
    np.testing.assert_array_equal(copied(folder, "in.npy", "npy").view(ml_dtypes.bfloat16), array)


def check_refusals(folder: Path) -> None:
    arrays = {"structured": np.zeros(2, "i4,f4"), "string": np.array(["a"]), "object": np.array([None])}
    for kind, array in arrays.items():
        np.save(folder / f"{kind}.npy", array)
        np.savez_compressed(folder / f"{kind}.npz", array)
        names = [f"{kind}.npy", f"{kind}.npz"]
        for zarr_format in (2, 3) if kind != "object" else ():
            names.append(f"{kind}{zarr_format}.zarr")
            zarr.create_array(folder / names[-1], data=array, zarr_format=zarr_format)
        for name in names:
            done = run(folder, "process", name, "-o", "refused.npy")
            assert done.returncode == 1 and f"dtype is {kind}" in done.stderr, (name, done.stderr)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with tempfile.TemporaryDirectory() as scratch:
        count = check_both_directions(Path(scratch))
        for check in (check_missing_chunks, check_bfloat16, check_refusals):
            check(Path(scratch))
    print(f"{count} arrays went from Python through the command and back")
