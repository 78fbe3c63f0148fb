"""Checks that `ndstream eval` gives the shape, the dtype and the values that NumPy 2 gives.

    python tests/python/eval_against_numpy.py target/debug/ndstream [--seed N] [--random N]

Values must be equal wherever IEEE 754 fixes them. Where NumPy raises, the command must refuse.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]

# Each dtype has an input of this name with ordinary values, and one, such as `f32_edges`, with hard ones.
DTYPES = {
    "b": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64",
    "u8": "uint8", "u16": "uint16", "u32": "uint32", "u64": "uint64",
    "f16": "float16", "f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128",
}  # fmt: skip
SHAPE = (3, 4, 5)

EXACT_UNARY = """negative positive abs fabs conj square floor ceil trunc rint round real imag isnan isinf
    isfinite signbit logical_not invert bitwise_count""".split()
ROUNDED_UNARY = """sign sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin
    arccos arctan arcsinh arccosh arctanh degrees radians angle""".split()
EXACT_BINARY = """add subtract multiply divide floor_divide remainder fmod copysign heaviside maximum minimum
    fmax fmin equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    bitwise_and bitwise_or bitwise_xor left_shift right_shift""".split()
ROUNDED_BINARY = "power float_power hypot arctan2 logaddexp".split()
EXACT_REDUCTIONS = "min max ptp argmin argmax nanmin nanmax nanargmin nanargmax any all count_nonzero".split()
ROUNDED_REDUCTIONS = """sum prod mean var std nansum nanprod nanmean nanvar nanstd cumsum cumprod nancumsum
    nancumprod""".split()
OPERATORS = "+ - * / // % & | ^ << >> < <= > >= == !=".split()
NUMBERS = "0 1 2 3 -1 -7 100 200 300 70000 2**40 2**63 True False 0.5 -2.5 0.1 1e10 nan inf".split()

# Semicolons and line breaks separate the expressions.
EXACT = """
    -2**2; 2**-1; 2**3**2; -7 // 2; -7 % 2; 7 % -2; 7.5 // -2; -7.5 % 2; 1 // 0.1; 1 / 3; ~5; +True; 1 / 0
    True + True; True & False; 1 << 62; -9 >> 1; 1 | 2 ^ 3 & 4; 1 + 2 * 3 < 8; 2**53 + 1 == 2.0**53; 1j**2
    0x_ff + 0b11 + 0o7 + 1_000; 1. + .5 + 1e-3 + 2E2; 2**63; (-1)**(10**30 + 1); 0**0; 0**-1; 10.0**400; 1 << -1
    pi; e; nan; -inf; 1 % 0; nan == nan; 1.5 & 1; (1 + 2j).imag * f32; int(2.7) * i8; float(f64.max()) * f32
    -f32**2; - - i8; ~i8 + 1; ~b & (i8 > 0); 2 * -f32; b**2; b**b; power(b, 2); i8**2; i8**-1; 2**u8; i8**i8
    i64**(2**40 + 3); u64**u64_edges[:5]; f32**2; f32**0.5; f64**-1; f32_edges**0.5; f16**2; 2.5**b
    u8 + 255; u8 + 256; u8 + -1; u8 - 1; i8 * 200; i8 / 1000; u8 < -1; u8 != 256; 2**70 > i64; u64 >= -2**70
    b + 1; b + 1.0; b + True; b - b; -b; f32 + 2**100; f16 + 70000; f32 + 1j; f16 * 1j; i8 + 1j; f32 * sqrt(2)
    i64_edges[:, None] < u64_edges; u64_edges[:, None] == i64_edges; u64_edges[:, None] >= i8_edges; i64 + u64
    i64 & u64; i8 + u8; i32 + f32; i16 + f16; u8 + f16; i64 + c64; f32 == 0.1; f32 * float64(2); f32 * [1, 2, 3, 4, 5]
    where(b, u8, -1); where(b, 1, 2.5); where(b, nan, f32); where(i8, i8, u8); where(b, nan, u16); where(True, 1, 2)
    clip(u8, -1, 300); clip(u8, 300, 400); clip(f32_edges, -1, 1); clip(i8, None, 2); clip(i8, 1.5, 3); clip(f32, 2, 1)
    clip(f32, nan, 1); f64.clip(min=0); clip(i16, i8, u8); clip(b, b, b); clip(i8, u8, f16); clip(3, u8, u8)
    round(f64, 2); round(f32, 1); f64.round(-1); round(i16_edges, -1); round(i8, 2); round(c128, 1); round(2.5)
    f64.astype(int16); f32.astype('uint8'); i64_edges.astype("f4"); u64_edges.astype(int8); f64_edges.astype(float16)
    f64_edges.astype(bool); c128.astype(float32); i8.astype(f32.dtype); i8.astype(complex); uint8(300); float32(i8)
    b.conj(); conj(b); c64.real; c64.imag; i8.imag; c64.conjugate(); reciprocal(f32_edges); reciprocal(i8 | 1)
    f32.T; f32.mT; f32.transpose(1, 0, 2); f32.transpose((2, 0, -2)); transpose(f32, (0, 1)); f32.swapaxes(0, -1)
    moveaxis(f32, 0, -1); moveaxis(f32, (0, 1), (2, 0)); f32.reshape(-1, 6); f32.T.reshape((2, 30)); f32.reshape(7, -1)
    f32.reshape(-1, -1); f32.T.ravel(); f32.flatten(); f32.copy(); expand_dims(f32, (0, -1)); expand_dims(f32, 4)
    squeeze(f32[:1, :, :1]); f32[:1].squeeze(0); squeeze(f32, 1); flip(f32); flip(f32, (0, -1)); f32[:0].reshape(5, 0)
    broadcast_to(f32[0, 0], (2, 5)); broadcast_to(f32, (4, 5)); f32 + f32.T; f32.shape; f32.size; f32.ndim; len(f32)
    f32 / f32.shape[-1]; zeros(f32.shape[1:]); f32[1]; f32[-1, 2]; f32[3]; f32[0, 0, 0, 0]; f32[..., None, 1]; f32[()]
    f32[1:, ::-2]; f32[:, 3:0:-2]; f32[::-1, -100:100, 4:2]; f32[::0]; f32[::10**18]; f32[..., ...]; f32[1.0]
    f32[None, :, newaxis]; f32[[2, 0, -1]]; f32[:, [[0, 1], [3, -4]]]; f32[0, :, [1, 2]]; f32[:, 0, [1, 2]]; f32[[]]
    f32[[0], ..., 1]; f32[:, [0, 1], None, 2]; f32[[3]]; f32[:, u8 % 4]; f32[i8]; f32.ravel()[argmax(f32)]; f32[f32]
    f32[:argmax(i8[:, 0, 0]) + 1]; take(f32, [0, 59]); f32.take(i8 % 4 - 4, axis=1); take(f32, 2, -1); take(f32, b)
    f32[argmax(i8[:, 0, 0]), argmin(u8[0, 0, :4])]; f32[argmax(i8[:, 0, 0]), :, [1, 2]]; 2j.conjugate() * f32
    max(f32, axis=(0, -1), keepdims=True); f32.min(1); max(f32, axis=3); max(f32, axis=(0, 0)); max(f32, axis=())
    argmax(f32, keepdims=True); argmax(f32, axis=(0, 1)); max(f32[:0]); max(b[:0]); max(f32[:0], axis=1); any(b[:0])
    all(b[:0], axis=0); sum(f32[:0], axis=0); prod(i8[:0]); mean(i8[:0], axis=0); var(f32[:0]); nanmean(f16[:0])
    mean(c64[:0]); nanmax(f32[:0]); argmin(i8[:0]); cumsum(i8[:0], axis=0); nanargmax(full(3, nan)); nanmax(full(3, nan))
    nanargmax([nan, -inf]); sum(i8, dtype=int8); sum(b, dtype=bool); cumsum(u8, dtype=uint8); sum(sum(i8), axis=0)
    cumsum(3); sum(u64_edges); prod(i64_edges); var(f32, ddof=60); nanvar(f32, ddof=60); std(ones(3), ddof=5)
    maximum.accumulate(f32_edges); minimum.accumulate(i8, axis=-1); maximum.accumulate(b, 1)
    i8[0] @ i8[0].T; i64[0, 0] @ u8[0, 0]; b[0] @ b[0].T; i32 @ i16.mT; dot(i32, i32.mT); i32[0, 0] @ i32.mT; f32 @ f32
    dot(f32, 2.0); f32 @ 2; outer(i8, u8); f32[0, :, :0] @ f32[0, :0]; i8[:2] @ i8.mT; i16.dot(i16[0, 0])
    arange(5); arange(2, 11, 3); arange(5, 0, -2); arange(3, 1); arange(0, 1, 0.1); arange(1, 2, 0.1, dtype=float32)
    arange(3.0); arange(0.5, 5, 1e300); arange(0, 5, 0); arange(250, 260, dtype=uint8); arange(u8.max()); arange(2**62, 2**62 + 3)
    linspace(0, 1); linspace(-1, 2, 7, endpoint=False); linspace(0, 1, 1); linspace(0, 1, 0); linspace(0, 1, -1)
    linspace(-5, 5, 4, dtype=int); linspace(f32.min(), f32.max(), 9); zeros((2, 3)); ones(2, int8); zeros(()); zeros(-1)
    full((2, 2), 7); full(2, 300, uint8); full((2, 3), [1, 2, 3.5]); zeros_like(b); ones_like(c64); full_like(i8, 2.7)
    array([[1, 2], [3, 4]], float32); array([True, 2]); array([1, [2]]); asarray(2.0) * f32; array([2**63, 1], uint64)
    bincount(u8.ravel()); bincount(b.ravel(), minlength=4); bincount(i8.ravel()); bincount(u8); bincount(u8.ravel()[:0])
    bincount(u8.ravel()[:0], f32.ravel()[:0], 3); histogram(i8, 0)[0]; histogram(f16, 10**5)[0]
    histogram(f64)[0]; histogram(f32, 7)[1]; histogram(f32_edges, 4, (-2, 2))[0]; histogram(f32_edges)[0]
    histogram(u8, bins=3, range=(0, 300))[0]; histogram(f16, 9)[0]; histogram(b, 2)[0]; histogram(ones(3), 2)[1]
    histogram(arange(256, dtype=float32) / 255, 255)[0]; histogram(arange(101) / 100, 10, (0, 1))[0]; histogram(i8[:0])[1]
    histogram(f32, [-3, 0, 0, 1.5])[0]; histogram(i8, [-20, 0, 20], weights=i16)[0]; histogram(f32, [1, 0])[0]; histogram(u8, 4, weights=i32)[0]
    concatenate([i8, f32], axis=-1); concat((b, b[:0], b[:1])); concatenate([i8, u8[0]], axis=None); concatenate(f32); concatenate([])
    concatenate([f32, f32.T]); concatenate([1, 2]); stack([i8, u8], 2); stack([f32, f32[0]]); stack([1, f32.max()]); unstack(f32, axis=1)[2]
    vstack([f32[0, 0], f32[1]]); hstack([f32, i8]); hstack([f32[0, 0], 2]); array([f32[0], f64[1]]); [f32.max(), 2] * ones(2)
    pad(f32, 1); pad(b, (2, 0)); pad(i8, ((0, 1), (2, 3), (4, 0)), constant_values=(7, -7)); pad(c64, 7, 'wrap'); pad(u8, (9, 2), 'reflect')
    pad(f16, ((1, 11),), mode='symmetric'); pad(i8, 2, 'edge'); pad(i8[:1], 2, 'reflect'); pad(i8[:0], 1, 'edge'); pad(i8[:0], 1); pad(i8, -1)
    roll(f32, 7); roll(f32, -1, 1); roll(i8, (1, 12), (0, -1)); roll(i8, 2, (1, 1)); roll(i8, (1, 2), 0); roll(i8[:0], 1, 0); roll(f32, 1, 3)
    tile(f32, 2); tile(i8[0], (2, 1, 11)); tile(3, (2, 2)); tile(b, 0); repeat(f32, 2); f32.repeat(3, 1); repeat(i8, [2, 0, 1], 0); repeat(i8, [2], 1)
    repeat(i8, u8.ravel()); repeat(i8, [1, 2], 0); repeat(i8, -1); repeat(i8, [1, -1, 1], 0); repeat(4, 3); repeat(i8[:0], 2); repeat(i8, [0, 0, 0], 0)
    diff(f32); diff(u8, 3, 1); diff(b, axis=0); diff(i8, 0); diff(i8, 9); diff(i8, prepend=0); diff(f32, append=f32[..., :2]); diff(3); diff(i8, -1)
    meshgrid(i8[0, 0], f32[0, :, 0])[0]; meshgrid([1, 2], [3], [4, 5, 6])[1]; meshgrid(i8[0, 0], f32[0], indexing='ij', sparse=True)[1]
    tril(f32); triu(i8, 2); tril(b, -1); triu(c64[0, 0]); tril(f32, 99); eye(3); eye(2, 4, 1, int8); identity(2); diag(f32[0]); diag(f32[0], -2)
    diag(i8[0, 0], 2); diag(b[0, 0], -1); diag(f32); diagonal(f32); f32.diagonal(1, 2, 0); diagonal(f32, 9); diagonal(f32, -3, 1, 2); trace(i8, 1, -1, -2)
    f32[b]; f32[f32 > 0]; f32[b[:, :, 0]]; f32[:, b[0]]; f32[..., b[0, 0]]; f32[b[:, 0, 0], 1]; f32[1, :, b[0, 0]]; f32[b[0]]; f32[f32 > 99]; f32[[True, False, True]]
    f32[[0, 2], [1, -1]]; f32[[[0], [2]], :, [1, -1, 0]]; f32[:, u8 % 4, i8[0] % 5]; f32[[0, 1], [0, 1, 2]]; f32[[0, 1], [1, 4]]; f32[:, None, [0], [[1]]]
    nonzero(f32_edges)[0]; nonzero(b)[1]; i8.nonzero()[2]; nonzero(i8[:0])[0]; nonzero(1); flatnonzero(c64_edges); argwhere(b); argwhere(b[:0])
    take_along_axis(f32, argsort(f32, 1), 1); take_along_axis(f32, i8[:1] % 5 - 5); take_along_axis(f32[:1], u8 % 4, 1); take_along_axis(f32, u8[0, 0], None)
    take_along_axis(f32, u8 + 9, 0); take_along_axis(f32, u8[0] % 3, 0)
    sort(f32_edges, kind='stable'); sort(f16, 0); sort(b, None); sort(u64_edges); sort(i8[:0]); sort(3); argsort(f64_edges, stable=True); i8.argsort(1, 'stable')
    median(f32); median(i8, 1); median(f64, (0, 2), keepdims=True); median(f32_edges); nanmedian(f32_edges); nanmedian(where(b, nan, f64), 0); median(b); median(3)
    searchsorted(sort(f32_edges), f64_edges); searchsorted(sort(i8.ravel()), u8, 'right'); searchsorted([], 1); searchsorted(i8, 1); searchsorted([1, 2], nan)
    searchsorted(i8[0, 0], 3, sorter=argsort(i8[0, 0])); isin(i8, u8); isin(f32_edges, f64_edges); isin(b, [1], invert=True); isin(i8, []); isin(2, [2])
    unique(i8); abs(unique(f32_edges)); unique(b); unique(i8[:0]); unique(u8, True)[1]; unique(u8, return_inverse=True)[1]; unique(u8, return_counts=True)[1]
    unique(where(b, nan, i8), return_counts=True)[1]; unique_counts(where(b, nan, i8)).counts; unique_inverse(i8)[1]; unique_all(i8).indices; sort(unique_values(i8))
    sliding_window_view(f32, 2, 1); sliding_window_view(i8, (2, 3, 4)); sliding_window_view(i8, (2, 2), (2, 2)); sliding_window_view(i8, 9, 0)
    convolve(i8.ravel(), [1, -2, 3, 4]); convolve(i8[0, 0, :2], i16[0, 0], 'same'); convolve(i64.ravel(), i64[0].ravel(), 'valid'); convolve(b[0, 0], b[1, 0]); convolve([], 1)
    convolve([1, 2, 3, 4], [1, 1, inf]); convolve([1, 2, 3], [1, nan, 1]); median([5e-324, 1e-323]); searchsorted(arange(5), 1, sorter=[0, 1])
    unique(b.reshape(30, 2), axis=0); unique(i8 % 2, axis=-1); unique(i8.reshape(2, 30) % 3, True, axis=1)[1]; unique(b.reshape(20, 3), False, True, axis=0)[1]
    unique(b.reshape(20, 3), return_counts=True, axis=0)[1]; unique(i8[:0], axis=0); unique(i8[0, 0], axis=0); unique(i8, axis=3); unique(where(b, nan, 1).reshape(30, 2), axis=0)
    repeat(i16, 100, axis=1); stack(unstack(arange(700))); trace(zeros((1, 9), int8)); rolling_var([1e200, 1e200, 1, 2, 3], 2)
    correlate(i16.ravel(), [1, -2, 3, 4], 'same'); correlate(i16[0, 0, :4], i16.ravel(), 'same'); correlate(i16[0, 0, :2], i16[0, 0], 'full')
    rolling_sum(i8, 3); rolling_max(f32_edges, 4); rolling_min(u8, 2, 0); rolling_sum(b, 5); rolling_max(b, 2); rolling_sum(i8, 6)
    cumulative_sum(i8, axis=1, include_initial=True); cumulative_prod(u8[0, 0], include_initial=True); cumulative_sum(i8); broadcast_arrays(i8[0, 0], f32, 1)[0]
    tensordot(i16, i16[0]); tensordot(i16, i32, ([2, 0], [2, 0])); tensordot(i8[0, 0], i8[0], 0); tensordot(i8, i8, 1); vecdot(i16, i16[0]); vecdot(i32, i32, axis=0); vecdot(b, b)
    nextafter(f16_edges[1:, None], f16_edges[1:]); nextafter(f32_edges[:, None], f32_edges); nextafter(f64_edges[:, None], f64_edges); nextafter(i8, 0); nextafter(1, f32)
    empty((2, 3)).shape; finfo(float16).eps; finfo(c64.dtype).max; finfo(float64).smallest_normal; finfo(float32).bits; iinfo(int8).min; iinfo(uint64).max; finfo(int8)
    ones(1, result_type(i8, uint8, 2.0)); ones(1, result_type(f32, 1j)); can_cast(int8, float16); can_cast(i64, int32); isdtype(int8, ('bool', 'integral')); isdtype(bool, 'numeric')
"""
ROUNDED = """
    (f32 - mean(f32, axis=0)) / std(f32, axis=0); where(b, nan, (u16 - f32) / (u16 + f32)); (-8)**(1 / 3); c64**3
    f64.std(axis=(0, 2), ddof=1, keepdims=True); mean(f32, dtype=float64); std(i8, dtype=float32); c128**-2; c64**0.5
    exp(f32 - f32.max(-1, keepdims=True)) / sum(exp(f32), axis=-1, keepdims=True); angle(c64, deg=True); 1 / c64
    f32[0] @ f32[0].T; f64[0] @ f32[0, 0]; f16[0].T @ f16[1]; c64[0] @ c128[0].T; f32 @ f64.mT; f32 @ f32[0].T
    dot(f64, f64.mT); bincount(u8.ravel(), f32.ravel()); (c64 * 1e30) / (c64 * 1e29); nanvar(where(b, nan, c128), axis=2)
    quantile(f32, 0.3); quantile(f64, [0, 0.9], 1); quantile(f32, [0.0, 1.0]); quantile(i8, [[0.1], [1]], (0, 2), keepdims=True); percentile(f64, 33, -1); quantile(f64, 2); quantile(f64, [])
    nanquantile(where(i8 > 9, nan, f64), [0.2, 0.7], 2); nanpercentile(f32, 50); quantile(where(i8 > 15, nan, f64), 0.4, 2); var(f32, correction=1)
    rolling_mean(f32, 3); rolling_var(i64, 2, 1); rolling_var(f64, 5, ddof=1); convolve(f32.ravel(), f64[0, 0]).sum(); correlate(c128[0, 0], c128[1, 1], 'full')
    histogram(f32, 5, weights=f64)[0]; vecdot(c128, c64); arcsin(c128); arccos(c128); arctan(c128); arcsinh(c128); arccosh(c128); arctanh(c128); expm1(c128); log1p(c128)
"""


class Case(NamedTuple):
    expression: str
    is_exact: bool
    # If this is given, each element may be off by as many rounding errors of the largest.
    errors_of_largest: float | None = None
    options: tuple[str, ...] = ()
    # If this is set, NumPy computes in its widest float, and its result is then rounded to float64.
    is_widened: bool = False


def rolling(reduce: Callable[..., Array]) -> Callable[..., Array]:
    """The command's rolling reduction, as NumPy spells it."""
    return lambda a, window, axis=-1, **options: reduce(sliding_window_view(a, window, axis), axis=-1, **options)


NAMES: dict[str, Any] = vars(np) | {"sliding_window_view": sliding_window_view, "fft": np.fft, "linalg": np.linalg}
NAMES |= {f"rolling_{name}": rolling(getattr(np, name)) for name in ("sum", "mean", "var", "min", "max")}


def make_inputs(rng: np.random.Generator) -> dict[str, Array]:
    inputs: dict[str, Array] = {}
    for name, dtype in DTYPES.items():
        kind = np.dtype(dtype).kind
        real, imaginary = rng.normal(0, 2, (2, *SHAPE))
        edges: list[Any]
        if kind == "b":
            values, edges = real > 0, [False, True]
        elif kind in "iu":
            whole = np.iinfo(dtype)
            values = rng.integers(max(whole.min, -20), 21, SHAPE)
            edges = [0, 1, 2, 7, whole.bits - 1, whole.bits, whole.max - 1, whole.max]
            edges += [-1, -2, -7, whole.min] if kind == "i" else []
        elif kind == "f":
            limits = np.finfo(dtype)
            values = real
            edges = [0.0, -0.0, 0.1, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 3, -7, 1e-4, 0.999, 1.001, 1000.5]
            edges += [np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
        else:
            values, edges = real + 1j * imaginary, [0, 1, -1, 1j, -2j, 0.5 - 2.5j, -3 + 4j, 1e-3 + 2j]
        inputs[name], inputs[f"{name}_edges"] = values.astype(dtype), np.array(edges, dtype)
    return inputs


def listed_cases() -> Iterator[Case]:
    for text, is_exact in (EXACT, True), (ROUNDED, False):
        yield from (Case(own.strip(), is_exact) for own in re.split("[;\n]", text) if own.strip())
    for name in DTYPES:
        edges, is_real = f"{name}_edges", not name.startswith("c")
        for function in EXACT_UNARY + ROUNDED_UNARY:
            yield Case(f"{function}({edges})", is_real and function in EXACT_UNARY)
        for function in EXACT_BINARY + ROUNDED_BINARY:
            yield Case(f"{function}({edges}[:, None], {edges})", is_real and function in EXACT_BINARY)
        for function in EXACT_REDUCTIONS + ROUNDED_REDUCTIONS:
            gaps = f"where(i8 > 15, nan, {name})" if name[0] in "fc" else name
            yield Case(f"{function}({gaps}, axis=-2)", function in EXACT_REDUCTIONS)


def exact_expression(rng: random.Random, depth: int) -> str:
    """An expression of real numbers in which nothing may round otherwise than in NumPy."""

    def inner() -> str:
        return exact_expression(rng, depth - 1)

    def operand() -> str:
        return rng.choice(NUMBERS) if rng.random() < 0.3 else inner()

    def bound() -> str:
        return rng.choice(["", "", str(rng.randint(-6, 6))])

    if depth == 0:
        return rng.choice([name for name in DTYPES if name[0] != "c"]) + rng.choice(["", "", "[0]", "[:, :1]"])
    forms = [
        lambda: f"({inner()} {rng.choice(OPERATORS)} {operand()})",
        lambda: f"({operand()} {rng.choice(OPERATORS)} {inner()})",
        lambda: f"({inner()} {rng.choice(OPERATORS[:11])} {operand()} {rng.choice(OPERATORS[:6])} {inner()})",
        lambda: f"({rng.choice('-+~')}{inner()})",
        lambda: f"{rng.choice(EXACT_UNARY)}({inner()})",
        lambda: f"{rng.choice(EXACT_BINARY)}({inner()}, {operand()})",
        lambda: f"where({inner()}, {operand()}, {operand()})",
        lambda: f"clip({inner()}, {operand()}, {operand()})",
        lambda: f"{inner()}.astype({rng.choice(['bool', 'float16', 'float32', 'float64'])})",
        lambda: f"{inner()}[..., {bound()}:{bound()}:{rng.choice(['', '-1', '2', '-3'])}]",
        lambda: f"{rng.choice(EXACT_REDUCTIONS)}({inner()}, axis={rng.choice([None, 0, -1])}, keepdims=True)",
        lambda: f"sort({inner()}, axis={rng.choice([0, -1])}, stable=True)",
        lambda: f"argsort({inner()}, axis={rng.choice([0, -1])}, stable=True)",
        lambda: f"roll({inner()}, {rng.randint(-6, 6)}, axis={rng.choice([None, 0, -1])})",
        lambda: f"concatenate([{inner()}, {inner()}], axis={rng.choice([0, -1])})",
        lambda: f"pad({inner()}, (1, 2), '{rng.choice(['constant', 'edge', 'reflect', 'wrap'])}')[..., 1:-2]",
        lambda: f"{inner()}[{inner()} > 0]",
    ]
    return rng.choice(forms)()


def random_cases(rng: random.Random, count: int) -> Iterator[Case]:
    for _ in range(count):
        a, b = rng.choices(list(DTYPES), k=2)
        axis = rng.choice([None, 0, 1, -1, (0, 2)])
        forms = [
            Case(exact_expression(rng, rng.randint(1, 3)), True),
            Case(f"{rng.choice(ROUNDED_BINARY + EXACT_BINARY[:4])}({a}, {rng.choice([b, '2', '0.3'])})", False),
            Case(f"{rng.choice(ROUNDED_REDUCTIONS)}({a}[:, 1:3, ::-2], axis={axis})", False),
        ]
        yield rng.choices(forms, weights=[8, 1, 1])[0]


def difference(found: Array, expected: Array, case: Case) -> str | None:
    if (found.shape, found.dtype) != (expected.shape, expected.dtype):
        return f"{found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    agrees = found == expected
    if expected.dtype.kind in "fc":
        # NumPy's own choice between 0 and -0 in an extreme depends on the processor.
        if expected.dtype.kind == "f" and case.is_exact and not re.search("min|max|clip|ptp|median", case.expression):
            agrees &= np.signbit(found) == np.signbit(expected)
        if case.errors_of_largest:
            largest = np.abs(expected).max(initial=0, where=np.isfinite(expected))
            agrees |= np.abs(found - expected) <= case.errors_of_largest * np.finfo(expected.dtype).eps * largest
        elif not case.is_exact:
            limits = np.finfo(expected.dtype)
            # The terms of a sum cancel, so its error is relative to them and not to the result.
            floor = 4 if re.search("sum|mean|var|std|dot|@", case.expression) else limits.tiny
            units = 8 if expected.dtype == np.float16 else 64
            agrees |= np.isclose(found, expected, rtol=units * limits.eps, atol=units * limits.eps * floor)
        agrees |= np.isnan(found) & np.isnan(expected)
    if np.all(agrees):
        return None
    at = tuple(np.argwhere(~np.asarray(agrees))[0].tolist())
    return f"{found[at]!r}, not {expected[at]!r}, at {at}"


def check(command: Path, folder: Path, inputs: dict[str, Array], number: int, case: Case) -> str | None:
    """What is wrong with the command's answer, if anything."""
    used = sorted(inputs.keys() & set(re.findall(r"\w+", case.expression)))
    output = folder / f"result{number}.npy"
    line = [str(command), "eval", case.expression, *(f"{name}={name}.npy" for name in used), "-o", output.name]
    run = subprocess.run([*line, *case.options], cwd=folder, capture_output=True, text=True, timeout=60)
    if run.returncode not in (0, 1):
        return f"it ended with {run.returncode}: {run.stderr}"
    try:
        widened = {name: inputs[name].astype(np.longdouble) for name in used if case.is_widened}
        expected = np.asarray(eval(case.expression, NAMES | inputs | widened), np.float64 if widened else None)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        # NumPy cannot compare a bool with 2**63, though the answer is plain.
        is_excused = run.returncode or "C long" in str(error)
        return None if is_excused else f"NumPy raises {error!r}, and it does not"
    if run.returncode:
        is_known_gap = re.search(r"lazy arrays have no `\w+` of complex", run.stderr)
        return None if is_known_gap else run.stderr
    return difference(np.load(output), expected, case)


def compare(command: Path, inputs: dict[str, Array], cases: list[Case]) -> int:
    """Prints the cases that differ, and returns the exit status."""
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(os.cpu_count()) as pool:
        folder, command = Path(name), command.resolve()
        for own, array in inputs.items():
            np.save(folder / f"{own}.npy", array)
        problems = list(pool.map(lambda numbered: check(command, folder, inputs, *numbered), enumerate(cases)))
    failures = [f"{' '.join([case.expression, *case.options])}: {problem}" for case, problem in zip(cases, problems) if problem]
    print(*failures, f"{len(cases) - len(failures)} of {len(cases)} expressions agree with NumPy", sep="\n")
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", type=Path, help="the built ndstream")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--random", type=int, default=1000, help="how many random expressions")
    options = parser.parse_args()

    inputs = make_inputs(np.random.default_rng(options.seed))
    cases = [*listed_cases(), *random_cases(random.Random(options.seed), options.random)]
    return compare(options.command, inputs, cases)


if __name__ == "__main__":
    sys.exit(main())
