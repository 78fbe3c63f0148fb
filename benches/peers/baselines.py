"""What a Python user gets for the same work on host arrays, with CuPy and PyTorch.

Prints "name <tab> elements <tab> milliseconds": the median wall time, after a first run that is checked.
`add` adds once, which changes nothing while the link is the limit.
"""

import math
import statistics
import time
from collections.abc import Callable

import cupy
import numpy
import torch

SAMPLE = slice(None, None, 61)
RATE, VOLATILITY = 0.02, 0.3
begun: set[tuple[str, int]] = set()
rng = numpy.random.default_rng(1)


def report(name: str, n: int, job: Callable[[], object], out: numpy.ndarray, expected: numpy.ndarray, tolerance: float = 0) -> None:
    times = []
    for run in range(4):
        start = time.perf_counter()
        job()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if run == 0:
            numpy.testing.assert_allclose(out[SAMPLE], expected, rtol=0, atol=tolerance, err_msg=name)
    kind = name.partition(":")[0]
    # Later variants reuse the first one's memory.
    if (kind, n) not in begun:
        begun.add((kind, n))
        print(f"{kind}, first run\t{n}\t{times[0] * 1e3:.5f}")
    print(f"{name}\t{n}\t{statistics.median(times[1:]) * 1e3:.5f}", flush=True)


def measure(n: int) -> None:
    a, b = rng.random(n, dtype="f4"), rng.random(n, dtype="f4")
    ta, tb = torch.from_numpy(a), torch.from_numpy(b)

    def add(name: str, a: numpy.ndarray, b: numpy.ndarray, job: Callable[[], object]) -> None:
        report(f"add {name}", n, job, a, a[SAMPLE] + b[SAMPLE])

    def process(name: str, out: numpy.ndarray, x: numpy.ndarray, job: Callable[[], object]) -> None:
        out[SAMPLE] = -1
        report(f"process {name}", n, job, out, x[SAMPLE] * 2 + 1)

    add("CuPy", a, b, lambda: (cupy.asarray(a) + cupy.asarray(b)).get(out=a))
    add("PyTorch", a, b, lambda: ta.copy_(ta.cuda().add_(tb.cuda())))
    add("stepped PyTorch", a[::2], b[::2], lambda: ta[::2].copy_(ta[::2].cuda().add_(tb[::2].cuda())))
    process("CuPy", a, b, lambda: (cupy.asarray(b) * 2 + 1).get(out=a))
    process("PyTorch", a, b, lambda: ta.copy_(tb.cuda().mul_(2).add_(1)))
    process("stepped PyTorch", a[::2], b[::2], lambda: ta[::2].copy_(tb[::2].cuda().mul_(2).add_(1)))
    pa, pb = ta.pin_memory(), tb.pin_memory()
    for size in CHUNK_BYTES:
        for memory, (x, y) in {"ordinary": (ta, tb), "pinned": (pa, pb)}.items():
            name = f"{memory} PyTorch with streams: {size >> 20} MiB"
            add(name, x.numpy(), y.numpy(), overlapped(lambda a, b: [a.add_(b)], [x, y], [x], size))
            process(name, x.numpy(), y.numpy(), overlapped(lambda b: [b.mul_(2).add_(1)], [y], [x], size))


def measure_options(n: int) -> None:
    kernel = cupy.ElementwiseKernel(
        "float32 spot, float32 strike, float32 years, float32 rate, float32 volatility",
        "float32 call, float32 put",
        """
        float spread = volatility * sqrtf(years);
        float d1 = (logf(spot / strike) + (rate + 0.5f * volatility * volatility) * years) / spread;
        float discounted = strike * expf(-rate * years);
        call = spot * normcdff(d1) - discounted * normcdff(d1 - spread);
        put = call - spot + discounted;
        """,
    )
    inputs = [rng.random(n, dtype="f4") * (high - low) + low for low, high in [(5, 30), (1, 100), (0.25, 10)]]
    outputs = [numpy.full(n, math.nan, dtype="f4") for _ in range(2)]

    def job() -> None:
        for prices, out in zip(kernel(*map(cupy.asarray, inputs), RATE, VOLATILITY), outputs):
            prices.get(out=out)

    spot, strike, years = (torch.from_numpy(array[SAMPLE]).double() for array in inputs)
    spread = VOLATILITY * years.sqrt()
    d1 = ((spot / strike).log() + (RATE + VOLATILITY**2 / 2) * years) / spread
    call = spot * torch.special.ndtr(d1) - strike * (-RATE * years).exp() * torch.special.ndtr(d1 - spread)
    report("options CuPy", n, job, outputs[0], call.numpy(), tolerance=1e-4)


measure(1 << 25)
measure(1 << 28)
measure_options(1 << 26)
