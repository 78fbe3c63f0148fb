"""Two fused formulas in CuPy, PyTorch and JAX, on data that is on the GPU.

Prints "name <tab> elements <tab> milliseconds": the median wall time, after one checked run.
"""

import math
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import cupy
import jax
import numpy
import torch

RATE, VOLATILITY, PATHS = 0.02, 0.3, 1 << 28
EXACT_PAYOFF = 12.8216


def report(name: str, n: int, job: Callable[[], object]) -> None:
    times = []
    for _ in range(101):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    print(f"{name}\t{n}\t{statistics.median(times) * 1e3:.5f}", flush=True)


def ratio(xp: Any, red: Any, infrared: Any, cloud: Any) -> Any:
    red, infrared = (band.to(torch.float32) if xp is torch else band.astype("float32") for band in (red, infrared))
    return xp.where(cloud, math.nan, (infrared - red) / (infrared + red))


def measure_ratio() -> None:
    rng = numpy.random.default_rng(0)
    red, infrared = (rng.integers(1, 10_000, (8192, 16384), dtype=numpy.int16) for _ in range(2))
    inputs = red, infrared, red > 9000
    fused = cupy.ElementwiseKernel(
        "int16 r, int16 n, bool cloud", "float32 out", "out = cloud ? nanf(\"\") : (float(n) - r) / (float(n) + r)"
    )
    on_cupy = cupy.asarray, cupy.asnumpy, lambda _: cupy.cuda.Device().synchronize()
    on_torch = lambda a: torch.from_numpy(a).cuda(), lambda a: a.cpu().numpy(), lambda _: torch.cuda.synchronize()
    for name, function, upload, download, wait in [
        ("CuPy", fused, *on_cupy),
        ("PyTorch", lambda *a: ratio(torch, *a), *on_torch),
        ("torch.compile", torch.compile(lambda *a: ratio(torch, *a)), *on_torch),
        ("JAX", jax.jit(lambda *a: ratio(jax.numpy, *a)), jax.device_put, numpy.asarray, jax.block_until_ready),
    ]:
        resident = [upload(array) for array in inputs]
        expected = ratio(numpy, *(array[::61] for array in inputs))
        numpy.testing.assert_allclose(download(function(*resident))[::61], expected, rtol=1e-6, err_msg=name)
        report(f"ratio best peer: {name}", red.size, lambda: wait(function(*resident)))


@torch.compile
def mean_payoff() -> torch.Tensor:
    price = 100 * torch.exp(RATE - VOLATILITY**2 / 2 + VOLATILITY * torch.randn(PATHS, device="cuda"))
    return ((price - 100).clamp_min(0) * math.exp(-RATE)).mean()


measure_ratio()
assert abs(mean_payoff().item() - EXACT_PAYOFF) < 0.01
report("paths torch.compile", PATHS, lambda: mean_payoff().item())
