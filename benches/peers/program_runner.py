"""Runs programs in CuPy, PyTorch, torch.compile and JAX, or in NumPy where there is no GPU. It is appended to their script.

Its argument is a JSON file with each program's name, the shapes of its inputs, and samples of ndstream's results.
It prints "name <tab> elements <tab> milliseconds".
"""

import json
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# This script has a process for each core, so PyTorch need not start more of them.
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

LEN, MODULUS = 1 << 27, 1_000_003
# A peer that compiles a program for longer than this is left out of that program's race.
MOST_SECONDS_TO_COMPILE = 60
Array = Any
Arrays = tuple[Array, ...]


def inputs(xp: Any, shapes: list[list[int]]) -> Iterator[Array]:
    """The same numbers as `Trial::input` makes."""
    for number, shape in enumerate(shapes, 1):
        roots = xp.arange(math.prod(shape), dtype="int64") + 12_345 * number
        yield ((roots * roots % MODULUS).astype("float32") / (1 << 20)).reshape(shape)


def runs(program: dict[str, Any], is_gpu: bool) -> dict[str, Callable[[], Arrays]]:
    """For each peer, a function that runs the program and waits for its results."""
    job, shapes = globals()[program["name"]], program["shapes"]
    if not is_gpu:
        on_host = list(inputs(numpy, shapes))
        return {"best peer: NumPy": lambda: job(numpy, *on_host)}
    import cupy
    import jax
    import torch

    # The rivals must keep the accuracy of f32, as ndstream does. PyTorch does so by default.
    jax.config.update("jax_default_matmul_precision", "highest")
    arrays = list(inputs(cupy, shapes))
    cupy.cuda.Device().synchronize()
    cupy.get_default_memory_pool().free_all_blocks()
    tensors, in_jax = list(map(torch.from_dlpack, arrays)), list(map(jax.numpy.from_dlpack, arrays))
    compiled, jitted = torch.compile(job), jax.jit(lambda *arrays: job(jax.numpy, *arrays))

    def finished(results: Arrays) -> Arrays:
        torch.cuda.synchronize()
        return results

    graph, recorded = torch.cuda.CUDAGraph(), []

    def replayed() -> Arrays:
        """Replays the whole compiled program as one CUDA graph, since ndstream replays each of its evaluations so."""
        if not recorded:
            with torch.cuda.graph(graph):
                recorded.extend(compiled(torch, *tensors))
        graph.replay()
        return finished(tuple(recorded))

    # PyTorch's `bincount` waits for the GPU, which no graph can do.
    as_graph = {} if "bincount" in job.__code__.co_names else {"as one graph": replayed}
    return {
        "best peer: CuPy": lambda: finished(job(cupy, *arrays)),
        "best peer: PyTorch": lambda: finished(job(torch, *tensors)),
        "best peer: torch.compile": lambda: finished(compiled(torch, *tensors)),
        "best peer: JAX": lambda: jax.block_until_ready(jitted(*in_jax)),
        **as_graph,
    }


def free_cached_memory() -> None:
    """Returns what CuPy and PyTorch keep for reuse. The caches of all processes together would fill the GPU."""
    import cupy
    import torch

    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()


def check(label: str, results: Arrays, samples: list[dict[str, Any]]) -> None:
    """A peer must agree with ndstream, as far as sums in f32 allow."""
    for result, sample in zip(results, samples, strict=True):
        # The mean of an empty ring is NaN, which JSON stores as null.
        found, ours = result.reshape(-1)[:: sample["step"]].tolist(), numpy.array(sample["values"], float)
        numpy.testing.assert_allclose(found, ours, atol=2e-3 * numpy.nanmax(abs(ours)), err_msg=label)


def milliseconds(run: Callable[[], Arrays]) -> float:
    """The median of at least three runs and 20 ms, after one to warm up."""
    times: list[float] = []
    while len(times) < 4 or sum(times[1:]) < 20:
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    return statistics.median(times[1:])


def check_in_time(label: str, run: Callable[[], Arrays], samples: list[dict[str, Any]]) -> None:
    """Checks a peer's first run on a thread of its own, since nothing can interrupt a compiler that is not Python."""
    ThreadPoolExecutor(1).submit(lambda: check(label, run(), samples)).result(MOST_SECONDS_TO_COMPILE)


def measure(programs: list[dict[str, Any]], is_gpu: bool, all_compiled: Any, turn: Any) -> None:
    """Compiles and checks beside the other processes, and then times alone."""
    checked: dict[str, Callable[[], Arrays]] = {}
    has_failed = False
    try:
        for program in programs:
            for peer, run in runs(program, is_gpu).items():
                label = f"{program['name']} program {peer}"
                # The graph records the compiled program, so it cannot do without that.
                if peer == "as one graph" and f"{program['name']} program best peer: torch.compile" not in checked:
                    continue
                try:
                    check_in_time(label, run, program["samples"])
                    checked[label] = run
                except Exception as error:
                    # The other peers' times are worth having all the same.
                    print(f"{label} failed: {error!r}", file=sys.stderr)
                    has_failed = True
            if is_gpu:
                free_cached_memory()
    finally:
        # The other processes must not wait for ever for one that has failed.
        all_compiled.wait()
    with turn:
        for label, run in checked.items():
            print(f"{label}\t{LEN}\t{milliseconds(run):.5f}", flush=True)
            if is_gpu:
                free_cached_memory()
    # An ordinary exit would wait for a thread that is still compiling.
    os._exit(has_failed)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as file:
        asked = json.load(file)
    count = min(os.cpu_count() or 1, 15)
    shared = asked["is_gpu"], multiprocessing.Barrier(count), multiprocessing.Lock()
    processes = [multiprocessing.Process(target=measure, args=(asked["programs"][k::count], *shared)) for k in range(count)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))
