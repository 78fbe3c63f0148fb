"""Checks that the command decodes Zarr as zarr-python and xarray do, and that a save keeps what they need.

Usage: zarr_against_xarray.py PATH_OF_NDSTREAM
"""

import itertools
import lzma
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path

import numcodecs
import numpy as np
import xarray as xr
import zarr
from command import RNG, assert_reads, refuse, run
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec, ZstdCodec
from zarr.codecs import numcodecs as wrapped


def check_codecs(folder: Path) -> int:
    v2: list[dict[str, object]] = [
        {"compressors": numcodecs.GZip(), "order": "F"},
        {"compressors": numcodecs.Zlib(-1), "filters": [numcodecs.Shuffle(4)]},
        {"compressors": numcodecs.Zstd(checksum=True), "filters": [numcodecs.Shuffle(2), numcodecs.Zlib()]},
        *({"compressors": numcodecs.Blosc(name, shuffle=2)} for name in ("blosclz", "lz4hc", "zlib", "zstd")),
    ]
    v3: list[dict[str, object]] = [
        *({"filters": [TransposeCodec(order=order)]} for order in itertools.permutations(range(3))),
        {"serializer": BytesCodec(endian="big"), "compressors": [GzipCodec(), Crc32cCodec()]},
        {"shards": (4, 6, 4), "filters": [TransposeCodec(order=(1, 2, 0))], "compressors": [BloscCodec(), Crc32cCodec()]},
        {"serializer": ShardingCodec(chunk_shape=(1, 3, 2), index_location="start"), "compressors": [ZstdCodec()]},
        {"compressors": [wrapped.Shuffle(elementsize=4), wrapped.Zlib(level=1)]},
        *({"compressors": [wrapped.CRC32C(**where)]} for where in ({}, {"location": "start"})),
    ]
    raw_lzma = [{"id": lzma.FILTER_DELTA, "dist": 4}, {"id": lzma.FILTER_LZMA2, "preset": 1}]
    on_bytes: list[tuple[str, dict[str, object]]] = [(name, {}) for name in ("LZ4", "BZ2", "LZMA", "Fletcher32", "Adler32", "CRC32")]
    on_bytes += [("LZMA", {"format": 2}), ("Adler32", {"location": "end"})]
    on_bytes += [("LZMA", {"format": 3, "filters": raw_lzma[first:]}) for first in (0, 1)]
    v2 += [{"compressors": getattr(numcodecs, name)(**settings)} for name, settings in on_bytes]
    v3 += [{"compressors": [getattr(wrapped, name)(**settings)]} for name, settings in on_bytes]
    cases = [(dtype, options | {"zarr_format": 2}) for options in v2 for dtype in ("<f4", ">c16")]
    cases += [(dtype, options) for options in v3 for dtype in ("<f4", "<c16")]
    scalings = [(1700000060, 1, "<i8", "<i2"), (0, 0.1, "<i4", "<i2"), (1000, 10, "<f8", ">i2"), (-3, 7, ">f4", "u1")]
    scalings += [(0.1, 0.3, "<f8", "<f4"), (0.1, 3, "<f4", "<f2"), (0.7, 3, "<f2", "<i4"), (-2.5, 0.3, "<i2", "<i8")]
    for offset, scale, dtype, astype in scalings:
        settings = {"offset": offset, "scale": scale, "dtype": dtype, "astype": astype}
        for order in "CF":
            cases.append((dtype, {"zarr_format": 2, "order": order, "filters": [numcodecs.FixedScaleOffset(**settings)]}))
        for shards in (None, (4, 3, 8)) if ">" not in dtype + astype else ():
            cases.append((dtype, {"shards": shards, "filters": [wrapped.FixedScaleOffset(**settings)]}))
    pairs = [("<i8", "<i8"), ("<i4", "i1"), ("<u2", "<u2"), (">i2", ">i2"), ("<f4", "<f4"), ("<f8", "<f4"), ("<f4", "<i4")]
    on_numbers = [(dtype, "Delta", {"dtype": dtype, "astype": astype}) for dtype, astype in pairs]
    on_numbers += [(dtype, "AsType", {"decode_dtype": dtype, "encode_dtype": astype}) for dtype, astype in pairs]
    on_numbers += [("<f8", "Quantize", {"digits": 1, "dtype": "<f8"}), ("<f4", "BitRound", {"keepbits": 5}), ("?", "PackBits", {})]
    for dtype, name, settings in on_numbers:
        cases += [(dtype, {"zarr_format": 2, "order": order, "filters": [getattr(numcodecs, name)(**settings)]}) for order in "CF"]
        cases += [(dtype, {"filters": [getattr(wrapped, name)(**settings)]})] if ">" not in dtype else []
    cases += [("<f8", {"zarr_format": 2, "filters": [numcodecs.Quantize(1, "<f8", "<f4"), numcodecs.Delta("<f4")]})]
    cases += [(dtype, {"zarr_format": 2, "fill_value": None}) for dtype in ("<c8", "<c16", "<i4", "<f4", "?")]

    for dtype, options in cases:
        first = (options.get("filters") or [None])[0]
        offset = getattr(first, "offset", getattr(first, "codec_config", {}).get("offset", 0))
        stored = zarr.create_array(folder / "in.zarr", shape=(5, 7, 6), chunks=(2, 3, 4), dtype=dtype, overwrite=True, **options)
        values = RNG.uniform(0, 30, (4, 4, 6)) + offset
        stored[1:, 3:] = values > 15 if dtype == "?" else values.astype(dtype)
        assert_reads(folder, "in.zarr", stored[...], (dtype, options))
    return len(cases)


def check_zipped(folder: Path) -> None:
    values = RNG.uniform(size=(9, 7))
    for zarr_format, encoding in ((2, {}), (3, {}), (3, {"shards": (8, 6)})):
        dataset = xr.Dataset({"v": (("y", "x"), values), "w": ("x", values[0])})
        options = {"zarr_format": zarr_format, "encoding": {"v": {"chunks": (4, 3)} | encoding}}
        for compression in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with zarr.storage.ZipStore(folder / "ds.zip", mode="w", compression=compression) as store:
                dataset.to_zarr(store, **options)
            assert_reads(folder, "ds.zip:v", values, (options, compression))
            refuse(folder, "name one of v, w", "eval", "x", "x=ds.zip")
        dataset.to_zarr(folder / "ds.zarr", mode="w", **options)
        shutil.make_archive(str(folder / "later"), "zip", folder, "ds.zarr")
        assert_reads(folder, "later.zip:v", values, options)
        refuse(folder, "does not write", "eval", "x", "x=ds.zip:v", "-o", "ds.zip:new")


def check_packing(folder: Path) -> int:
    """xarray writes each array as it is given, with its attributes, and is then asked what they mean."""
    packings: list[dict[str, object]] = [
        {},
        {"_FillValue": 3},
        {"missing_value": [3, 5]},
        {"_FillValue": 3, "missing_value": 5},
        {"scale_factor": 0.01},
        {"add_offset": 273.15},
        {"scale_factor": np.float32(0.1), "add_offset": np.float32(-7.3), "_FillValue": 3},
        {"scale_factor": 1 / 3, "add_offset": 2, "missing_value": 3},
    ]
    cases = list(itertools.product(("i1", "u2", "i4", "u8", "f2", "f4", "f8"), packings))
    cases += [(dtype, {"_Unsigned": "true"} | more) for dtype in ("i1", "i8") for more in ({}, {"_FillValue": -2})]
    cases += [("i2", {"_Unsigned": "true", "_FillValue": -2, "scale_factor": 0.5})]
    cases += [("u1", {"_Unsigned": "false", "_FillValue": 3}), ("c8", {"_FillValue": 3 + 0j})]
    cases += [("i1", {"dtype": "bool"})]
    cases += [("f4", {"_FillValue": np.float32(0.1)}), ("f4", {"missing_value": 0.1})]
    for (dtype, attributes), zarr_format in itertools.product(cases, (2, 3)):
        raw = RNG.integers(-4, 9, (9, 7)).astype(dtype)
        raw[0, 0] = 0.1
        shutil.rmtree(folder / "ds.zarr", ignore_errors=True)
        xr.Dataset({"v": (("y", "x"), raw, attributes)}).to_zarr(
            folder / "ds.zarr", zarr_format=zarr_format, encoding={"v": {"chunks": (4, 3)}}
        )
        case = (dtype, attributes, zarr_format)
        assert_reads(folder, "ds.zarr:v", xr.open_zarr(folder / "ds.zarr", chunks=None)["v"].values, case)
        if "add_offset" in attributes:
            assert_reads(folder, "ds.zarr:v", raw, case, "--raw")
    return 2 * len(cases)


def check_saves(folder: Path) -> None:
    kelvins = np.array([280, 290.5, np.nan, np.nan, 275.25, 301])
    attributes = {"units": "K", "limit": np.inf, "note": 'a "NaN" in µ\\'}
    packed = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32768}
    for zarr_format, encoding in itertools.product((2, 3), (packed, {"_FillValue": -9999})):
        dataset = xr.Dataset({"t": ("time", kelvins, attributes)})
        dataset.to_zarr(folder / "ds.zarr", mode="w", zarr_format=zarr_format, encoding={"t": encoding})
        assert abs(float(run(folder, "eval", "nanmean(x)", "x=ds.zarr:t").stdout) - 286.6875) < 1e-9
        before = xr.open_zarr(folder / "ds.zarr", chunks=None).load()
        shutil.copytree(folder / "ds.zarr/t", folder / "t.zarr")
        done = run(folder, "eval", "x + 1", "x=t.zarr", "-o", "t.zarr")
        assert done.returncode == 0, done.stderr
        zarr.create_group(folder / "new.zarr", overwrite=True)
        shutil.move(folder / "t.zarr", folder / "new.zarr/t")
        saved = xr.open_zarr(folder / "new.zarr", chunks=None, consolidated=False)["t"]
        xr.testing.assert_identical(saved, before["t"].copy(data=before["t"].values + 1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        counts = check_codecs(Path(scratch)), check_packing(Path(scratch))
        check_zipped(Path(scratch))
        check_saves(Path(scratch))
    print("{} chains of codecs and {} packed or masked arrays gave Python's values".format(*counts))
