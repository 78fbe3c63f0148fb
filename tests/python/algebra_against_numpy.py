"""Checks the products, the Fourier transforms and the factorisations of `ndstream eval` against NumPy 2.

    python tests/python/algebra_against_numpy.py target/debug/ndstream [--seed N]

The command needs the `linalg` feature. Each expression runs without a budget, and with one that few inputs fit.
Where a factor's signs are free, the expression is one that they do not change.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from eval_against_numpy import Array, Case, compare

# Semicolons and line breaks separate the expressions. Each list is under its number of rounding errors.
EXPRESSIONS = {
    16: """
    fft.fft(z); fft.ifft(z); fft.fft(z, axis=0); fft.fft(z, 7, 1); fft.fft(z, 64); fft.ifft(z, 11, 0, 'ortho')
    fft.fft(z64, norm='forward'); fft.fft(x); fft.fft(x32); fft.fft(k); fft.fft(k > 0); fft.fft(x.astype(float16)[0])
    fft.fft(z, 1); fft.fft(z, 0); fft.fft(z[:0]); fft.fft(z[..., :0]); fft.fft(z[..., :0], 4); fft.fft(3); fft.fft(z, axis=3)
    fft.fft(z, norm='none'); fft.rfft(x); fft.rfft(x32, axis=0); fft.rfft(x, 15); fft.rfft(x, 1); fft.rfft(x, 2); fft.rfft(z)
    fft.rfft(x, 22, 1, 'ortho'); fft.rfft(k); fft.irfft(z); fft.irfft(z64, 9); fft.irfft(z, 100, 0); fft.irfft(x); fft.irfft(z, 1)
    fft.irfft(z[..., :1]); fft.irfft(z, 26, norm='forward'); fft.hfft(z); fft.hfft(z64, 13, 1); fft.ihfft(x); fft.ihfft(x32, 7, 0, 'ortho')
    fft.fftn(z); fft.ifftn(z64, axes=(2, 0)); fft.fftn(z, (4, 9), (0, 1)); fft.fftn(z, (-1, 9), (0, 1)); fft.fftn(z, axes=(1, 1))
    fft.fftn(z, axes=()); fft.fftn(z, (4,), (0, 1)); fft.rfftn(x); fft.rfftn(x32, (7, 3), (2, 0), 'ortho'); fft.irfftn(z)
    fft.irfftn(z64, (5, 11), (0, 1)); fft.fft2(z); fft.ifft2(z); fft.rfft2(x); fft.irfft2(z); fft.fft2(long)
    fft.fftshift(x); fft.fftshift(k, 1); fft.ifftshift(z, (0, 1)); fft.fftfreq(8); fft.fftfreq(7, 0.1); fft.rfftfreq(9, 2); fft.fftfreq(1)
    fft.fft(long); fft.rfft(long.astype(float32)); fft.ifft(long, 30011); fft.fft(long.astype(float32), 4099); fft.rfft(long, 2**15)
    fft.fft(long.reshape(-1, 10), axis=0); fft.fft2(long.reshape(240, 250)); fft.irfft(fft.rfft(long)); fft.fft(long, 2 * 3 * 5 * 7 * 11)
    abs(fft.rfft(sliding_window_view(long, 256)[::64] * sin(pi * arange(256) / 256)**2)); fft.fft(z[::-1, ::2].mT).real.sum(0)
    convolve(long, long[:700]); convolve(long[:9000], long[:701], 'same'); correlate(long.astype(float32), long[:1500].astype(float32), 'same')
    convolve(long[:9000] * 1j + 1, long[:600] + 2j, 'valid'); convolve(where(long > 3.5, nan, long)[:9000], long[:600])
    convolve(long[:9000].astype(int32), long[:600].astype(int32))
    stack @ stack.mT; stack32 @ stack32[0]; stack[:, None] @ stack[:3]; big @ big; big.astype(float16) @ big.astype(float16).T
    (big * 99).astype(int32) @ (big * 99).astype(int8); (big > 1) @ (big < -1); (big + 1j) @ (big.T * 1j - 2)
    maximum(big @ big + big[0], 0); (big @ big).T[::2] + 1; exp(big) @ sin(big.T)
    tall32 @ stack32[0, :12]; big[None, None] @ big.reshape(2, 1, 70, 35)
    einsum('ij,jk', big, big); einsum('ii', big); einsum('ii->i', big); einsum('ba', big[:3]); einsum('...ij,...kj', stack, stack)
    einsum('abc,abd->dca', z, x); einsum('ijk->', k)
    einsum('i,j->ji', x[0, 0], k[0, 0]); einsum('a...,...->...a', x, k[0]); einsum('ij,jk->ik', big[:, :1], big); einsum(',ij', 2, big)
    einsum('ij,jk', big, tall); einsum('ij->k', big); einsum('ij->ii', big); einsum('i', big); einsum('i,j', long); einsum('i1', big)
    einsum('iji->j', stack[:16]); einsum('...i->i', x); einsum('ijk,ijk->j', k > 0, k < 3); einsum('ij,jk', big[:, :0], big[:0])
    linalg.matmul(big, big); linalg.tensordot(x, x, axes=([0, 2], [0, 2])); linalg.vecdot(z, x); linalg.outer(x[0, 0], k[0, 0]); linalg.outer(big, big)
    linalg.cross(x[..., :3], k[0, :, :3]); linalg.cross(x[:3], x[3:], axis=0); linalg.cross(x, x); linalg.matrix_transpose(x)
    linalg.diagonal(x, offset=1); linalg.trace(k, offset=-1); linalg.matrix_power(stack, 3); linalg.matrix_power(k[:, :5, :5], 5)
    linalg.matrix_power(stack32, 0); linalg.matrix_power(x, 2); linalg.vector_norm(z); linalg.vector_norm(x32, axis=(0, 2), ord=3, keepdims=True)
    linalg.vector_norm(k, axis=1, ord=0); linalg.vector_norm(x, ord=-inf); linalg.vector_norm(x, ord=inf, axis=0); linalg.vector_norm(x, ord=-1.5)
    linalg.matrix_norm(z64); linalg.matrix_norm(x, ord=1); linalg.matrix_norm(x, ord=-inf, keepdims=True); linalg.matrix_norm(x, ord='nuc')
    linalg.matrix_norm(x, ord=2); linalg.matrix_norm(x, ord=3); linalg.norm(x); linalg.norm(big, 1); linalg.norm(x, inf, (2, 0)); linalg.norm(long, 1)
    linalg.solve(stack32, stack32[0]); linalg.inv(stack32); linalg.det(stack32); linalg.eigvalsh(stack32); linalg.svdvals(tall32)
    abs(linalg.qr(tall32).Q); linalg.lstsq(tall32, tall32[:, 0]**2)[0]; linalg.pinv(x32); linalg.cholesky(positive.astype(float32))
    """,
    3000: """
    linalg.solve(stack, stack[0]); linalg.solve(stack, stack[0, 0]); linalg.solve(stack[0], stack[:, :, :3]); linalg.solve(big, big[0])
    linalg.solve(stack[:, None], stack[:2]); linalg.solve(stack[0], tall.reshape(16, -1)); linalg.solve(big, big.T); linalg.solve(stack, big)
    linalg.solve(x, x); linalg.solve(stack[:0], stack[0]); linalg.solve(stack[:, :0, :0], stack[:, :0]); linalg.solve(stack[:, :1, :1], [2])
    linalg.inv(stack); linalg.inv(big); linalg.inv(big[:32, :32]); linalg.inv(big[:33, :33]); linalg.inv(k[:, :5, :5] + 30 * eye(5, dtype=int)); linalg.inv(long)
    linalg.inv(stack * (arange(16) > 0)); linalg.inv(big * 0); linalg.inv(stack * nan); linalg.inv(big.astype(float16)); linalg.matrix_power(stack, -2)
    linalg.det(stack); linalg.det(big); linalg.det(stack * 0); linalg.det(big[:0, :0]); linalg.det(stack[:, :2, :2]); linalg.det(big * 0)
    linalg.slogdet(stack).sign; linalg.slogdet(stack * 1e200).logabsdet; linalg.slogdet(big)[0]; linalg.slogdet(big)[1]; linalg.slogdet(stack * 0)[1]
    linalg.cholesky(positive); linalg.cholesky(triu(positive), upper=True); linalg.cholesky(tril(big @ big.T + eye(70))); linalg.cholesky(stack); linalg.cholesky(-big @ big.T)
    linalg.eigh(stack).eigenvalues; linalg.eigvalsh(stack, 'U'); linalg.eigvalsh(big); abs(linalg.eigh(stack).eigenvectors); abs(linalg.eigh(big)[1])
    linalg.eigvalsh(stack * 1e-200); linalg.eigvalsh(stack * 1e200); linalg.eigvalsh(stack * 0); linalg.eigvalsh(ones((5, 5))); linalg.eigvalsh(big[:31, :31])
    abs(linalg.qr(tall).Q); abs(linalg.qr(tall).R); abs(linalg.qr(stack, 'r')); abs(linalg.qr(x).Q); abs(linalg.qr(x.mT).R); abs(linalg.qr(big).Q)
    linalg.qr(big[:, :9], 'complete').Q @ linalg.qr(big[:, :9], 'complete').R; abs(linalg.qr(tall.reshape(3, -1, 12)).Q); linalg.qr(tall[:0]).R
    abs(linalg.qr(tall * 1e-200).R); abs(linalg.qr(tall * 1e200).R); abs(linalg.qr(long.reshape(-1, 150)).R); abs(linalg.qr(long.reshape(-1, 60)).Q)
    linalg.svdvals(tall); linalg.svdvals(tall.T); linalg.svdvals(stack); linalg.svd(big).S; linalg.svd(x, compute_uv=False); linalg.svd(tall).S
    abs(linalg.svd(tall, False).U); abs(linalg.svd(tall.T, False).Vh); abs(linalg.svd(tall.T, False).U); abs(linalg.svd(big).Vh); linalg.svd(x).Vh.shape
    linalg.svd(big[:, :9]).U.T @ linalg.svd(big[:, :9]).U; linalg.svdvals(big * nan); linalg.svdvals(big[:0]); linalg.matrix_norm(stack, ord=-2)
    linalg.pinv(tall); linalg.pinv(x); linalg.pinv(twice); linalg.pinv(big, rtol=0.5); linalg.pinv(big * 0); linalg.matrix_rank(twice); linalg.matrix_rank(stack)
    linalg.matrix_rank(big, 3); linalg.matrix_rank(big, rtol=0.3); linalg.matrix_rank(long); linalg.matrix_rank(big * 0)
    linalg.lstsq(tall, tall[:, 0]**2)[0]; linalg.lstsq(tall, tall[:, :2]**2)[1]; linalg.lstsq(tall, tall[:, 0]**2)[1]; linalg.lstsq(tall, tall)[3]
    linalg.lstsq(twice, twice[:, 0]**2)[0]; linalg.lstsq(twice, twice[:, 0])[1]; linalg.lstsq(twice, twice[:, 0])[2]; linalg.lstsq(big[:9], big[0, :9])[0]
    linalg.lstsq(big, big[0], 0.3)[0]; linalg.lstsq(tall, long)[0]; linalg.lstsq(stack, stack)[0]
    einsum('aij,ajk,akl->il', stack, stack, stack); linalg.svdvals(nearly); linalg.qr(nearly).Q.T @ linalg.qr(nearly).Q; linalg.qr(nearly).Q @ linalg.qr(nearly).R; linalg.eigvalsh(hilbert)
    linalg.cholesky(hilbert) @ linalg.cholesky(hilbert).T; hilbert @ linalg.solve(hilbert, hilbert.sum(1))
    """,
    # The condition number is 1e9. A method that squares it would get no digit right.
    1e10: "linalg.lstsq(nearly, nearly.sum(1))[0]; 1 / linalg.svdvals(nearly); 1 / abs(linalg.diagonal(linalg.qr(nearly).R))",
}

# On some processors, NumPy's own float64 product is off by over 16 rounding errors for sums as long as these.
LONG_SUMS: list[str] = [
    "tall.T @ tall",
    "(tall - tall.mean(0)).T @ (tall - tall.mean(0))",
    "tall.reshape(10, -1, 12).mT @ tall.reshape(10, -1, 12)",
    "einsum('i,i', long, long)",
]


def make_inputs(rng: np.random.Generator) -> dict[str, Array]:
    x, tall = rng.normal(size=(6, 5, 20)), rng.normal(size=(6000, 12))
    z = x + 1j * rng.normal(size=x.shape)
    stack = rng.normal(size=(90, 16, 16)) + 3 * np.eye(16)
    u, _, vt = np.linalg.svd(tall, full_matrices=False)
    return {
        "x": x,
        "x32": x.astype("float32"),
        "z": z,
        "z64": z.astype("complex64"),
        "k": rng.integers(-9, 10, x.shape),
        "long": rng.normal(size=60_000),
        "stack": stack,
        "stack32": stack.astype("float32"),
        "positive": stack @ stack.mT + np.eye(16),
        "big": rng.normal(size=(70, 70)),
        "tall": tall,
        "tall32": tall.astype("float32"),
        "twice": np.hstack([tall[:200, :4], tall[:200, :4]]),
        "nearly": u * np.logspace(0, -9, 12) @ vt,
        "hilbert": 1 / np.add.outer(np.arange(1, 11), np.arange(10)),
    }


def cases() -> Iterator[Case]:
    for options in ((), ("--budget", "256KiB")):
        for errors, text in EXPRESSIONS.items():
            for expression in filter(None, map(str.strip, re.split("[;\n]", text))):
                yield Case(expression, False, errors, options)
        for expression in LONG_SUMS:
            yield Case(expression, False, 16, options, is_widened=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", type=Path, help="the built ndstream")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    return compare(options.command, make_inputs(np.random.default_rng(options.seed)), list(cases()))


if __name__ == "__main__":
    sys.exit(main())
