"""Whole algorithms in CuPy, PyTorch, torch.compile and JAX. `compare/as_lazy.rs` has ndstream's.

Prints "name <tab> elements <tab> milliseconds". Each algorithm is written once, in what the four share.
"""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import cupy
import jax
import numpy
import torch

jax.config.update("jax_default_matmul_precision", "highest")
LEN = 1 << 27
Arrays = tuple[Any, ...]


def floats(xp: Any, array: Any) -> Any:
    return array.to(torch.float32) if xp is torch else array.astype("float32")


def describe(xp: Any, x: Any) -> Arrays:
    return x.mean(), x.var(), x.min(), x.max(), x.argmax()


def softmax(xp: Any, x: Any) -> Arrays:
    if xp is torch:
        return (torch.softmax(x, 1),)
    e = xp.exp(x - x.max(1, keepdims=True))
    return (e / e.sum(1, keepdims=True),)


def bins(xp: Any, x: Any) -> Arrays:
    return (torch.histc(x, 256, -4, 4) if xp is torch else xp.histogram(x, 256, (-4, 4))[0],)


def ndvi(xp: Any, red: Any, infrared: Any, cloud: Any) -> Arrays:
    red, infrared = floats(xp, red), floats(xp, infrared)
    return (xp.where(cloud, float("nan"), (infrared - red) / (infrared + red)),)


def logistic(xp: Any, x: Any, y: Any, w: Any) -> Arrays:
    for _ in range(20):
        w = w - (1 / (1 + xp.exp(-(x @ w))) - y) @ x * (0.1 / len(y))
    return (w,)


def k_means(xp: Any, x: Any, centres: Any, labels: Any) -> Arrays:
    for _ in range(10):
        nearest = ((centres * centres).sum(1) - 2 * (x @ centres.T)).argmin(1)
        member = floats(xp, nearest[:, None] == labels)
        centres = member.T @ x / member.sum(0)[:, None]
    return (centres,)


def jobs() -> Iterator[tuple[str, Callable[..., Arrays], Arrays]]:
    rng = numpy.random.default_rng(0)
    line = rng.standard_normal(LEN, dtype=numpy.float32)
    tall, points, squares = line.reshape(-1, 128), line.reshape(-1, 32), line.reshape(-1, 4096, 4096)
    red, infrared = (rng.integers(1, 10_000, (8192, 16384), dtype=numpy.int16) for _ in range(2))
    yield "sum", lambda xp, x: (x.sum(),), (line,)
    yield "describe", describe, (line,)
    yield "z-score", lambda xp, x: ((x - x.mean(0)) / x.std(0),), (tall,)
    yield "softmax", softmax, (line.reshape(-1, 1024),)
    yield "bins", bins, (line,)
    yield "cumsum", lambda xp, x: (x.cumsum(0),), (line,)
    yield "ndvi", ndvi, (red, infrared, red > 9000)
    yield "logistic", logistic, (tall, (rng.random(len(tall)) > 0.5).astype("float32"), line[:128] / 100)
    yield "k-means", k_means, (points, points[:16].copy(), numpy.arange(16, dtype=numpy.int32))
    yield "Gram", lambda xp, x: (x.T @ x,), (tall,)
    yield "product", lambda xp, a, b: (a @ b,), (squares[0], squares[1])


def peers(job: Callable[..., Arrays]) -> Iterator[tuple[Any, ...]]:
    """Each is a name, the function, and how to upload, download and wait."""
    on_torch = lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy(), lambda _: torch.cuda.synchronize()
    yield "CuPy", lambda *a: job(cupy, *a), cupy.asarray, cupy.asnumpy, lambda _: cupy.cuda.Device().synchronize()
    yield "PyTorch", lambda *a: job(torch, *a), *on_torch
    yield "torch.compile", torch.compile(lambda *a: job(torch, *a)), *on_torch
    yield "JAX", jax.jit(lambda *a: job(jax.numpy, *a)), jax.device_put, numpy.asarray, jax.block_until_ready


def milliseconds(run: Callable[[], object], least_runs: int, least_seconds: float = 0.0) -> float:
    times: list[float] = []
    while len(times) < least_runs or sum(times) < least_seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def with_streams(name: str, function: Callable[..., Arrays], inputs: Arrays, like: Arrays, size: int) -> tuple[Callable[[], None], Arrays]:
    """The job from and to host arrays that exist already, with `overlapped` staging. Also gives those."""
    sources = [torch.from_numpy(array) for array in inputs]
    targets = [torch.zeros_like(result, device="cpu") for result in like]
    if name in ("softmax", "ndvi"):
        return overlapped(function, sources, targets, size), tuple(targets)

    def copier(source: Any, target: Any) -> Callable[[], object]:
        is_large = source.nbytes > size
        return overlapped(lambda part: [part], [source], [target], size) if is_large else lambda: target.copy_(source)

    resident = [source.cuda() for source in sources]
    uploads, downloads = list(map(copier, sources, resident)), list(map(copier, like, targets))

    def job() -> None:
        for upload in uploads:
            upload()
        for kept, result, download in zip(like, function(*resident), downloads):
            kept.copy_(result)
            download()

    return job, tuple(targets)


def measure(name: str, job: Callable[..., Arrays], inputs: Arrays) -> None:
    torch.compiler.reset()
    expected, firsts = [], []

    def check(peer: str, results: Arrays) -> None:
        """The peers must agree with each other, as far as sums in f32 allow."""
        found = [numpy.ravel(result)[:: (numpy.size(result) // 100_000) | 1] for result in results]
        expected[:] = expected or found
        for own, other in zip(found, expected):
            numpy.testing.assert_allclose(own, other, atol=1e-2 * numpy.nanmax(abs(other)), err_msg=f"{name}, {peer}")

    for peer, function, upload, download, wait in peers(job):
        resident = [upload(array) for array in inputs]
        first = milliseconds(lambda: wait(function(*resident)), 1)
        on_device = milliseconds(lambda: wait(function(*resident)), 3, 0.1)
        results: list[Arrays] = []
        from_host = milliseconds(lambda: results.append([download(r) for r in function(*map(upload, inputs))]), 1)
        check(peer, results[0])
        # Chunks of another shape would have `torch.compile` compile again, and the link hides their kernels.
        if peer == "PyTorch" or peer == "torch.compile" and name not in ("softmax", "ndvi"):
            for size in CHUNK_BYTES[::2]:
                staged, targets = with_streams(name, function, inputs, function(*resident), size)
                staged()
                check(peer, [target.numpy() for target in targets])
                print(f"{name} best peer with streams: {peer}, {size >> 20} MiB\t{LEN}\t{milliseconds(staged, 3):.5f}")
        firsts.append((on_device, first))
        print(f"{name} best peer: {peer}\t{LEN}\t{on_device:.5f}")
        print(f"{name} best peer from host: {peer}\t{LEN}\t{from_host:.5f}", flush=True)
    print(f"{name} first run of best peer\t{LEN}\t{min(firsts)[1]:.5f}")


for arguments in jobs():
    measure(*arguments)
