"""Runs the command for the checks in this folder, each of which takes its path as the only argument."""

import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

COMMAND: Path = Path(sys.argv[1]).resolve()
RNG: np.random.Generator = np.random.default_rng(1)


def run(folder: Path, *arguments: str, memory: int | None = None) -> subprocess.CompletedProcess[str]:
    """`memory` is a cap on the bytes that the command may allocate."""
    cap = None if memory is None else lambda: resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    return subprocess.run(
        [COMMAND, *arguments], cwd=folder, capture_output=True, text=True, errors="replace", timeout=60, preexec_fn=cap
    )


def succeed(folder: Path, *arguments: str) -> str:
    done = run(folder, *arguments)
    assert done.returncode == 0, (arguments, done.stderr)
    return done.stdout


def refuse(folder: Path, cause: str, *arguments: str) -> None:
    done = run(folder, *arguments)
    assert done.returncode == 1 and cause in done.stderr, (arguments, done.returncode, done.stderr)


def assert_reads(folder: Path, name: str, expected: np.ndarray, case: object, *options: str) -> None:
    done = run(folder, "eval", "x", f"x={name}", "-o", "out.npy", *options)
    assert done.returncode == 0, (case, done.stderr)
    expected = np.asarray(expected)
    native = expected.astype(expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(np.load(folder / "out.npy"), native, str(case), strict=True)
