"""Counts the bytes that the command reads and writes when files lie across each other, and checks `--explain`.

Usage: traffic_of_files.py PATH_OF_NDSTREAM
"""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import zarr
from command import COMMAND, RNG, succeed

CUBE: np.ndarray = RNG.integers(1, 9, (120, 256, 256)).astype("f4")
# Half of this is the cache, which then holds a quarter of the cube.
BUDGET: tuple[str, str] = ("--budget", "16MiB")
UNITS: dict[str, int] = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}


def traffic(folder: Path, *arguments: str) -> dict[str, int]:
    """Linux keeps a process's counts until its parent has collected it."""
    # A GPU's driver would also read and write its cache of compiled kernels.
    environment: dict[str, str] = {**os.environ, "CUDA_CACHE_DISABLE": "1"}
    with subprocess.Popen([COMMAND, *arguments], cwd=folder, env=environment, stderr=subprocess.PIPE) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        counts = re.findall(r"(\w+): (\d+)", Path(f"/proc/{process.pid}/io").read_text())
        assert process.wait() == 0, process.stderr.read()
    return {name: int(count) for name, count in counts}


def explained(plan: str, phrase: str) -> float:
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(rf"([\d.]+) (\w+) {phrase}", plan))


def assert_explained(folder: Path, output: str, plan: str, counts: dict[str, int], case: object) -> None:
    """The sources are not compressed, so the counted bytes are the decoded ones. Headers and libraries add a little."""
    files = (folder / output).rglob("*") if output.endswith(".zarr") else [folder / output]
    temporary = counts["wchar"] - sum(file.stat().st_size for file in files if file.is_file())
    read = explained(plan, "from its file") + explained(plan, "read back")
    for counted, said in ((counts["rchar"], read), (temporary, explained(plan, "written"))):
        assert abs(counted - said) <= max(0.15 * counted, 5 << 20), case


def check(folder: Path, source: str, expression: str, output: str, *options: str) -> None:
    arguments = ("eval", expression, f"x={source}", "i=i.npy", "-o", output, *BUDGET, *options)
    plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
    case = (arguments, plan, counts)
    expected = eval(expression, {"x": CUBE, "i": np.load(folder / "i.npy"), "sum": np.sum})
    result = np.load(folder / output) if output.endswith(".npy") else zarr.open_array(folder / output)[...]
    np.testing.assert_array_equal(result, expected, str(case))
    assert_explained(folder, output, plan, counts, case)
    shutil.rmtree(folder / "out.zarr", ignore_errors=True)

    from_file, slack = explained(plan, "from its file"), CUBE.nbytes / 8
    assert counts["rchar"] <= from_file + explained(plan, "read back") + slack, case
    assert counts["wchar"] <= expected.nbytes + explained(plan, "written") + slack, case
    assert re.search("about .* from its file", plan) or counts["rchar"] >= from_file - slack, case
    assert from_file <= 2 * CUBE.nbytes + slack and counts["syscw"] <= max(counts["wchar"], CUBE.nbytes) / (16 << 10), case


def check_long_rows(folder: Path) -> None:
    """These jobs could hold a few whole columns at a time, but must not write them element by element."""
    table, rows = CUBE.reshape(-1, 32)[:70_000], RNG.permutation(70_000)[:40_000]
    zarr.create_array(folder / "table.zarr", data=table, chunks=(1000, 32), compressors=None)
    np.save(folder / "rows.npy", rows)
    for expression in ("x[i]", "sort(x, axis=0)", "roll(x, 3, axis=1)", "concatenate([x, x], axis=1)", "x[x[:, 0] > 3]"):
        expected = eval(expression, {**vars(np), "x": table, "i": rows})
        for output in ("rows_out.npy", "rows_out.zarr"):
            arguments = ("eval", expression, "x=table.zarr", "i=rows.npy", "-o", output, "--budget", "8MiB")
            counts = traffic(folder, *arguments)
            # The plan leaves out the work for a mask, which is done by then.
            if ">" not in expression:
                plan = succeed(folder, *arguments, "--explain")
                assert_explained(folder, output, plan, counts, (arguments, plan, counts))
            result = np.load(folder / output) if output.endswith(".npy") else zarr.open_array(folder / output)[...]
            np.testing.assert_array_equal(result, expected)
            assert counts["syscw"] <= table.nbytes / (8 << 10), (expression, output, counts)


def check_kinds_of_operation(folder: Path) -> None:
    """Each job comes with NumPy's result, and with how often all of its passes may read the array's bytes, spills included."""
    x = CUBE.reshape(-1, 32)[:100_000]
    windows = np.lib.stride_tricks.sliding_window_view
    square, wide, frames = x.reshape(1600, 2000), x.reshape(32, -1), x.reshape(80, 200, 200)
    stencil = "x[1:-1, 2:] + x[1:-1, :-2] + x[2:, 1:-1] + x[:-2, 1:-1]"
    blur = "convolve1d(x, ones(5, dtype=float32), axis=0, mode='constant')"
    blurred = lambda x: windows(np.pad(x, ((2, 2), (0, 0))), 5, axis=0).sum(axis=-1)
    jobs = [
        # These deliver short runs, to a spilled array or to the result.
        (x, None, "fft.rfft(x, axis=0)", "out.npy", np.fft.rfft(x, axis=0), 10),
        (x, None, "rolling_mean(x, 9, axis=0)", "out.npy", windows(x, 9, axis=0).mean(axis=-1), 8),
        (square, None, "x[:, :8] @ x[:8]", "out.npy", square[:, :8] @ square[:8], 2),
        (square, None, "x[:, :8] @ x[:8]", "out.zarr", square[:, :8] @ square[:8], 3),
        # These have views that overlap, or halos.
        (square, None, stencil, "out.npy", eval(stencil, {"x": square}), 1),
        (wide, None, blur, "out.npy", blurred(wide), 2),
        (square, (200, 300), blur, "out.npy", blurred(square), 2),
        (square, (200, 300), "x[:, :8].T @ x", "out.npy", square[:, :8].T @ square, 2),
        # These need no spill, since they can go in the order of their source.
        (frames, (1, 200, 200), "roll(x, 3, axis=1)", "out.npy", np.roll(frames, 3, axis=1), 1),
        (square, (400, 300), "flip(x, axis=0)", "out.npy", square[::-1], 1),
    ]
    for array, chunks, expression, output, expected, reads in jobs:
        if chunks:
            zarr.create_array(folder / "x.zarr", data=array, chunks=chunks, compressors=None, overwrite=True)
        else:
            np.save(folder / "x.npy", array)
        arguments = ("eval", expression, f"x=x.{'zarr' if chunks else 'npy'}", "-o", output, "--budget", "2MiB")
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case, slack = (arguments, plan, counts), x.nbytes / 4
        result = np.load(folder / output) if output.endswith(".npy") else zarr.open_array(folder / output)[...]
        np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max(), err_msg=str(case))
        assert counts["rchar"] <= reads * x.nbytes + slack, case
        assert counts["syscw"] <= max(counts["wchar"], x.nbytes) / (16 << 10), case
        assert_explained(folder, output, plan, counts, case)


def check_bands_of_products(folder: Path) -> None:
    """A band of 1,024 of these columns has long runs, and the rest of the columns would have short ones."""
    x = RNG.integers(1, 9, (1600, 2000)).astype("f4")
    np.save(folder / "x.npy", x)
    for budget in ("1MiB", "2MiB", "4MiB"):
        arguments = ("eval", "x[:, :8] @ x[:8]", "x=x.npy", "-o", "out.npy", "--budget", budget)
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case = (arguments, plan, counts)
        np.testing.assert_array_equal(np.load(folder / "out.npy"), x[:, :8] @ x[:8], str(case))
        assert counts["syscw"] <= counts["wchar"] / (16 << 10), case
        assert_explained(folder, "out.npy", plan, counts, case)


def check_broadcasts(folder: Path) -> None:
    """Each job has a plane that it cannot hold whole, and must read its arrays only once."""
    cube = CUBE.ravel()[: 36 * 400 * 512].reshape(36, 400, 512)
    plane = cube[0] * 3
    np.save(folder / "y.npy", plane)
    np.save(folder / "t.npy", plane.T.copy())
    jobs = [
        (None, "x - y", "out.npy", "1MiB"),
        (None, "x[:, :2, 0].reshape(-1, 1) * y.reshape(-1)", "out.npy", "1MiB"),
        ((1, 50, 512), "x - y", "out.npy", "2MiB"),
        ((1, 50, 512), "x - t.T", "out.npy", "2MiB"),
        ((1, 50, 512), "sum(x * y, axis=(1, 2))", "out.npy", "2MiB"),
        ((1, 50, 512), "cumsum(x - y, axis=1)", "out.npy", "2MiB"),
        ((1, 400, 512), "sum(y * x, axis=2)", "out.npy", "3MiB"),
    ]
    for chunks, expression, output, budget in jobs:
        if chunks:
            zarr.create_array(folder / "x.zarr", data=cube, chunks=chunks, compressors=None, overwrite=True)
        else:
            np.save(folder / "x.npy", cube)
        sources = (f"x=x.{'zarr' if chunks else 'npy'}", "y=y.npy", "t=t.npy")
        arguments = ("eval", expression, *sources, "-o", output, "--budget", budget)
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case, expected = (arguments, plan, counts), eval(expression, {**vars(np), "x": cube, "y": plane, "t": plane.T})
        np.testing.assert_allclose(np.load(folder / output), expected, rtol=1e-6, err_msg=str(case))
        assert explained(plan, "from its file") <= cube.nbytes + 2 * plane.nbytes, case
        assert_explained(folder, output, plan, counts, case)


def check_padding_and_transforms(folder: Path) -> None:
    """The chunks of this cube are mostly padding, and the transform reorders only some of what it spills."""
    zarr.create_array(folder / "x.zarr", data=CUBE[:33, :130, :130], chunks=(32, 128, 128), compressors=None, overwrite=True)
    np.save(folder / "x.npy", CUBE.reshape(1920, 4096)[:1024])
    for expression, source in (("x + 0", "x=x.zarr"), ("fft.fft2(x)", "x=x.npy")):
        arguments = ("eval", expression, source, "-o", "out.npy", "--budget", "4MiB")
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        assert_explained(folder, "out.npy", plan, counts, (arguments, plan, counts))


def check_borders(folder: Path) -> None:
    """Each job has thin cells beside a large one, and must not reorder its source to suit those."""
    x = CUBE.reshape(480, 1024, 16)
    np.save(folder / "x.npy", x)
    for expression in ("roll(x.transpose(2, 0, 1), 3, axis=2)", "pad(x.transpose(2, 1, 0), 2)"):
        arguments = ("eval", expression, "x=x.npy", "-o", "out.zarr", "--budget", "4MiB")
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case, expected = (arguments, plan, counts), eval(expression, {**vars(np), "x": x})
        np.testing.assert_array_equal(zarr.open_array(folder / "out.zarr")[...], expected, str(case))
        # The source and its reordered copy are each read once, and so are the result's chunks, which arrive in parts.
        assert counts["rchar"] <= 2.25 * x.nbytes + 1.25 * expected.nbytes, case
        assert_explained(folder, "out.zarr", plan, counts, case)
        shutil.rmtree(folder / "out.zarr")


def check_factorisations_and_sorts(folder: Path) -> None:
    """The host takes a few matrices at a time, and a sort merges its runs. `--explain` must follow both."""
    factors = RNG.standard_normal((512, 64, 64))
    matrices, table = factors @ factors.mT + 64 * np.eye(64), RNG.random((1 << 17, 32), dtype="f4")
    jobs = [(matrices, "linalg.inv(x)", np.linalg.inv(matrices), budget) for budget in ("8MiB", "16MiB", "64MiB")]
    jobs += [(table, "argsort(x, axis=0)", np.argsort(table, axis=0, stable=True), "4MiB")]
    for array, expression, expected, budget in jobs:
        np.save(folder / "x.npy", array)
        arguments = ("eval", expression, "x=x.npy", "-o", "out.zarr", "--budget", budget)
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case = (arguments, plan, counts)
        np.testing.assert_allclose(zarr.open_array(folder / "out.zarr")[...], expected, atol=1e-12, err_msg=str(case))
        assert_explained(folder, "out.zarr", plan, counts, case)
        shutil.rmtree(folder / "out.zarr")


def check_amounts(folder: Path) -> None:
    """Each job comes with how often it may read its array's bytes, spills included. `--explain` must come near the counts."""
    line = RNG.random(1 << 22, dtype="f4")
    tall, wide, square = line.reshape(-1, 32), line.reshape(32, -1), line.reshape(1024, -1)
    np.save(folder / "few.npy", RNG.integers(0, len(line), len(line) // 16))
    np.save(folder / "i.npy", RNG.integers(0, len(tall), len(tall)))
    blur = "convolve1d({}, ones(9, dtype=float32), axis=0, mode='constant')"
    windows = np.lib.stride_tricks.sliding_window_view
    functions = {
        **vars(np),
        "convolve1d": lambda x, *_, **__: windows(np.pad(x, ((4, 4), (0, 0))), 9, axis=0).sum(axis=-1),
        "recurrence": lambda x, _, axis: np.cumsum(x, axis=axis, dtype="f8"),
    }
    jobs = [
        (line, None, "x[few]", "1MiB", 1.75),
        (line, (100_000,), "x[few]", "1MiB", 1.75),
        (tall, None, "x[i]", "2MiB", 2.25),
        (tall, (5000, 32), "x[i] * 2", "2MiB", 3.25),
        (tall, None, "sum(x[i], axis=1)", "16MiB", 3.25),
        (tall, None, "sort(x[i, :4], axis=0)", "2MiB", 1.5),
        (tall, None, "take_along_axis(x, (x[:, :4] * 31).astype(int64), axis=1)", "2MiB", 2),
        (np.sort(line), None, "searchsorted(x, x[few][:50000])", "4MiB", 10),
        (wide, None, "x[:, i]", "2MiB", 3.25),
        (wide, (8, 20_000), "x[:, i]", "2MiB", 3.25),
        (tall, None, "repeat(x[:, :8], 9, axis=0)", "2MiB", 1),
        (line, None, "sort(x)", "8MiB", 2),
        (np.sort(line)[::-1], None, "sort(x)", "8MiB", 2.25),
        (tall, None, "recurrence(x, 1, axis=0)", "4MiB", 3),
        (square, None, blur.format(blur.format(blur.format("x"))), "1MiB", 1),
        (line[: 1 << 20].reshape(64, -1), None, "x @ x.T", "512KiB", 4),
        (tall, None, "tile(x, (3, 1))", "2MiB", 3),
    ]
    for array, chunks, expression, budget, reads in jobs:
        if chunks:
            zarr.create_array(folder / "x.zarr", data=array, chunks=chunks, compressors=None, overwrite=True)
        else:
            np.save(folder / "x.npy", array)
        indices = {name: np.load(folder / f"{name}.npy") for name in ("few", "i") if re.search(rf"\b{name}\b", expression)}
        sources = (f"x=x.{'zarr' if chunks else 'npy'}", *(f"{name}={name}.npy" for name in indices))
        arguments = ("eval", expression, *sources, "-o", "out.npy", "--budget", budget)
        plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
        case, slack = (arguments, plan, counts), line.nbytes / 4
        result, expected = np.load(folder / "out.npy"), eval(expression, {**functions, "x": array, **indices})
        np.testing.assert_allclose(result, expected, rtol=1e-4 if re.search("sum|conv|recur|@", expression) else 0, err_msg=str(case))
        assert counts["rchar"] <= reads * array.nbytes + slack and counts["syscr"] <= counts["rchar"] / (4 << 10), case
        assert abs(counts["rchar"] - explained(plan, "from its file") - explained(plan, "read back")) <= 1.5 * slack, case
        assert abs(counts["wchar"] - result.nbytes - explained(plan, "written")) <= slack, case
        assert_explained(folder, "out.npy", plan, counts, case)


def check_picks_from_chunks(folder: Path) -> None:
    """Slabs cut these picks or their chunks. Each chunk must still be decoded only once."""
    indices = RNG.permutation(256)[:200]
    np.save(folder / "j.npy", indices)
    for source in ("frames.zarr", "series.zarr", "boxes.h5"):
        for expression in ("sum(x[:, j], axis=2)", "sum(x[:, :, j], axis=2)"):
            arguments = ("eval", expression, f"x={source}", "j=j.npy", "-o", "out.npy", "--budget", "8MiB")
            plan, counts = succeed(folder, *arguments, "--explain"), traffic(folder, *arguments)
            case, expected = (arguments, plan, counts), eval(expression, {"x": CUBE, "j": indices, "sum": np.sum})
            np.testing.assert_array_equal(np.load(folder / "out.npy"), expected, str(case))
            assert explained(plan, "from its file") <= CUBE.nbytes + 2 * indices.nbytes, case
            assert_explained(folder, "out.npy", plan, counts, case)


def check_huge_arrays(folder: Path) -> None:
    """A pass over 4 TiB has too many requests to count them all. No chunk of this array exists."""
    zarr.create_array(folder / "huge.zarr", shape=(1 << 16, 4096, 4096), chunks=(1, 512, 512), dtype="f4")
    for options, reordered in (((), 0), (("--chunks", "-1,4,4"), 4 << 40)):
        plan = succeed(folder, "eval", "x", "x=huge.zarr", "-o", "out.zarr", *options, "--explain")
        assert explained(plan, "from its file") == 4 << 40, plan
        for phrase in ("written", "read back"):
            assert abs(explained(plan, phrase) - reordered) <= 0.15 * reordered, plan
    # These picks are sorted by region, so their rows go through a temporary file once. They may then wait for the result's chunks.
    zarr.create_array(folder / "long.zarr", shape=(10**7, 10**4), chunks=(100, 100), dtype="f4")
    plan = succeed(folder, "eval", "x[arange(3000000) * 3]", "x=long.zarr", "-o", "out.zarr", "--budget", "64MiB", "--explain")
    assert 1 <= explained(plan, "written") / (3 * 10**6 * 10**4 * 4) <= 2.1, plan


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        np.save(scratch / "flat.npy", CUBE)
        np.save(scratch / "i.npy", RNG.permutation(120)[:50])
        zarr.create_array(scratch / "frames.zarr", data=CUBE, chunks=(1, 256, 256), compressors=None)
        zarr.create_array(scratch / "series.zarr", data=CUBE, chunks=(120, 16, 16), compressors=None)
        with h5py.File(scratch / "boxes.h5", "w") as file:
            file.create_dataset("x", data=CUBE, chunks=(40, 64, 64))
        jobs = [("x + 0", "out.zarr"), ("x + 0", "out.npy"), ("x + 0", "out.zarr", "--chunks", "-1,32,32")]
        jobs += [("x.transpose(1, 2, 0)", output) for output in ("out.zarr", "out.npy")]
        jobs += [("sum(x, axis=0)", "out.npy"), ("x[:, 5, 5][i]", "out.npy"), ("x[:, :, 2 * i]", "out.npy"), ("x[i]", "out.npy")]
        for source in ("flat.npy", "frames.zarr", "series.zarr", "boxes.h5"):
            for job in jobs:
                check(scratch, source, *job)
        check_picks_from_chunks(scratch)
        check_huge_arrays(scratch)
        check_long_rows(scratch)
        check_kinds_of_operation(scratch)
        check_bands_of_products(scratch)
        check_broadcasts(scratch)
        check_padding_and_transforms(scratch)
        check_borders(scratch)
        check_factorisations_and_sorts(scratch)
        check_amounts(scratch)
    print(f"{4 * len(jobs)} jobs read and wrote what their plans said")
