"""The programs of analyses.rs, for NumPy, CuPy, PyTorch and JAX. This script is appended to indexing.py."""

import math
from typing import Any


def _arange(xp: Any, like: Any, count: int) -> Any:
    if xp.__name__ == "torch":
        return xp.arange(count, dtype=xp.float32, device=like.device)
    return xp.arange(count, dtype=xp.float32)


def _at_least(xp: Any, a: Any, low: float) -> Any:
    return a.clamp(min=low) if xp.__name__ == "torch" else xp.maximum(a, low)


def _largest_of_rows(xp: Any, a: Any, k: int) -> Any:
    """Gives the k largest elements of each row, in any order."""
    if xp.__name__ == "torch":
        return xp.topk(a, k, dim=1, sorted=False).values
    if xp.__name__ == "jax.numpy":
        from jax import lax

        return lax.top_k(a, k)[0]
    if xp.__name__ == "cupy":  # CuPy's partition is made for few long rows.
        return xp.sort(a, axis=1)[:, -k:]
    return xp.partition(a, -k, axis=1)[:, -k:]


def _running_max(xp: Any, a: Any) -> Any:
    """Gives the running maximum down each column."""
    if xp.__name__ == "torch":
        return xp.cummax(a, 0).values
    if xp.__name__ == "jax.numpy":
        from jax import lax

        return lax.cummax(a, 0)
    if xp.__name__ == "cupy":  # CuPy has no maximum.accumulate.
        peaks = xp.empty(a.shape, a.dtype)
        xp.ElementwiseKernel(
            "raw T a, int32 rows, int32 columns",
            "raw T peaks",
            "T m = a[i]; for (int r = 0; r < rows; r++) peaks[r * columns + i] = m = max(m, a[r * columns + i]);",
            "running_max",
        )(a, a.shape[0], a.shape[1], peaks, size=a.shape[1])
        return peaks
    return xp.maximum.accumulate(a, 0)


def _trailing_mean(xp: Any, a: Any, length: int) -> Any:
    """Gives the means of the whole windows down each column."""
    sums = xp.cumsum(a, 0)
    return xp.concatenate([sums[length - 1 : length], sums[length:] - sums[:-length]]) / length


def _overlapping_frames(xp: Any, a: Any, length: int, hop: int) -> Any:
    if xp.__name__ == "torch":
        return a.unfold(1, length, hop)
    count = (a.shape[1] - length) // hop + 1
    if xp.__name__ == "jax.numpy":
        return a[:, hop * xp.arange(count)[:, None] + xp.arange(length)]
    strides = (a.strides[0], hop * a.strides[1], a.strides[1])
    return xp.lib.stride_tricks.as_strided(a, (a.shape[0], count, length), strides)


def _blur_inside(xp: Any, a: Any, window: Any) -> Any:
    """Filters a stack of images along both axes, and keeps the pixels that have a whole window."""
    taps = window.shape[0]
    if xp.__name__ == "torch":
        count, conv2d = a.shape[0], xp.nn.functional.conv2d
        weights = window.repeat(count, 1, 1, 1)
        return conv2d(conv2d(a[None], weights.transpose(2, 3), groups=count), weights, groups=count)[0]
    if xp.__name__ == "cupy":
        from cupyx.scipy.ndimage import correlate1d

        half = taps // 2
        return correlate1d(correlate1d(a, window, 1), window, 2)[:, half:-half, half:-half]
    rows, columns = a.shape[1] - taps + 1, a.shape[2] - taps + 1
    a = sum(window[i] * a[:, i : i + rows] for i in range(taps))
    return sum(window[i] * a[:, :, i : i + columns] for i in range(taps))


def _box_corners(boxes: Any) -> tuple[Any, ...]:
    x, y, width, height = boxes[:, 0], boxes[:, 1], 0.02 + 0.2 * boxes[:, 2], 0.02 + 0.2 * boxes[:, 3]
    return x - 0.5 * width, y - 0.5 * height, x + 0.5 * width, y + 0.5 * height


def _add_product(xp: Any, beta: float, c: Any, alpha: float, a: Any, b: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.addmm(c, a, b, beta=beta, alpha=alpha)
    return beta * c + (a @ b if alpha == 1 else alpha * (a @ b))


def _lax_friedrichs(xp: Any, q: Any, f: Any, g: Any) -> Any:
    around = xp.roll(q, 1, 1) + xp.roll(q, -1, 1) + xp.roll(q, 1, 0) + xp.roll(q, -1, 0)
    outflow = xp.roll(f, -1, 1) - xp.roll(f, 1, 1) + xp.roll(g, -1, 0) - xp.roll(g, 1, 0)
    return 0.25 * around - 0.05 * outflow


def expected_shortfall(xp: Any, scenarios: Any, holdings: Any) -> tuple[Any, ...]:
    returns = 0.1 * (scenarios - 0.477)
    weights = holdings / holdings.sum(1)[:, None]
    losses = -weights @ returns.T
    worst = _largest_of_rows(xp, losses, scenarios.shape[0] // 40)
    return xp.amin(worst, 1), worst.mean(1)


def momentum_backtest(xp: Any, moves: Any) -> tuple[Any, ...]:
    returns = 0.04 * (moves - 0.477)
    trend = _trailing_mean(xp, returns, 20)
    volatility = xp.sqrt(_trailing_mean(xp, returns * returns, 20) - trend * trend)
    position = xp.tanh(4 * trend / volatility) * 0.01 / volatility
    profit = position[:-1] * returns[20:]
    spread = profit.std(0, correction=0) if xp.__name__ == "torch" else profit.std(0)
    sharpe = profit.mean(0) / spread * math.sqrt(252)
    equity = xp.cumprod(1 + profit, 0)
    drawdown = 1 - equity / _running_max(xp, equity)
    return sharpe, xp.amax(drawdown, 0)


def cox_score(xp: Any, covariates: Any, times: Any, status: Any, beta: Any) -> tuple[Any, ...]:
    order = xp.argsort(times)
    times = times[order]
    x = covariates[order] - 0.477
    died = status[order] < 0.7
    died = died.float() if xp.__name__ == "torch" else died.astype(xp.float32)
    risk = xp.exp(x @ (beta - 0.477))
    later = xp.flip(xp.cumsum(xp.flip(risk, (0,)), 0), (0,))
    at_risk = later[xp.searchsorted(times, times)]
    hazard = xp.cumsum(died / at_risk, 0)[xp.searchsorted(times, times, side="right") - 1]
    residuals = died - risk * hazard
    return residuals @ x / times.shape[0], hazard


def bootstrap_correlation(xp: Any, x: Any, noise: Any, draws: Any) -> tuple[Any, ...]:
    y = x + 2 * noise
    picks = _indices(xp, draws * (x.shape[0] * 1.048))
    dx, dy = x[picks], y[picks]
    dx = dx - dx.mean(1)[:, None]
    dy = dy - dy.mean(1)[:, None]
    return ((dx * dy).sum(1) / xp.sqrt((dx * dx).sum(1) * (dy * dy).sum(1)),)


def mfcc(xp: Any, clips: Any) -> tuple[Any, ...]:
    sound = clips - 0.477
    emphasised = sound[:, 1:] - 0.97 * sound[:, :-1]
    hamming = 0.54 - 0.46 * xp.cos(_arange(xp, clips, 400) * (math.tau / 399))
    power = xp.abs(xp.fft.rfft(_overlapping_frames(xp, emphasised, 400, 160) * hamming, 512)) ** 2 / 512

    corners = 700 * (xp.exp(_arange(xp, clips, 42) * (2840 / 41 / 1127)) - 1)
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    hertz = _arange(xp, clips, 257)[:, None] * (8000 / 256)
    filters = _at_least(xp, xp.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)), 0.0)

    bands = _arange(xp, clips, 40)[:, None] + 0.5
    cosines = xp.cos(bands * _arange(xp, clips, 13) * (math.pi / 40)) * math.sqrt(0.05)
    return ((xp.log(power.reshape(-1, 257) @ filters + 1e-6) @ cosines).reshape(clips.shape[0], -1, 13),)


def ssim(xp: Any, images: Any, noise: Any) -> tuple[Any, ...]:
    bell = xp.exp(-((_arange(xp, images, 11) - 5) ** 2) / 4.5)
    window = bell / bell.sum()
    x, y = images, 0.6 * images + 0.4 * noise
    mean_x, mean_y = _blur_inside(xp, x, window), _blur_inside(xp, y, window)
    xx, yy, xy = mean_x * mean_x, mean_y * mean_y, mean_x * mean_y
    var_x = _blur_inside(xp, x * x, window) - xx
    var_y = _blur_inside(xp, y * y, window) - yy
    covariance = _blur_inside(xp, x * y, window) - xy
    luminance = (2 * xy + 1e-4) / (xx + yy + 1e-4)
    structure = (2 * covariance + 9e-4) / (var_x + var_y + 9e-4)
    return ((luminance * structure).mean((1, 2)),)


def box_overlaps(xp: Any, predicted: Any, truth: Any) -> tuple[Any, ...]:
    ax0, ay0, ax1, ay1 = [side[:, None] for side in _box_corners(predicted)]
    bx0, by0, bx1, by1 = _box_corners(truth)
    shared = _at_least(xp, xp.minimum(ax1, bx1) - xp.maximum(ax0, bx0), 0.0)
    shared = shared * _at_least(xp, xp.minimum(ay1, by1) - xp.maximum(ay0, by0), 0.0)
    union = (ax1 - ax0) * (ay1 - ay0) + (bx1 - bx0) * (by1 - by0) - shared
    hull = (xp.maximum(ax1, bx1) - xp.minimum(ax0, bx0)) * (xp.maximum(ay1, by1) - xp.minimum(ay0, by0))
    overlap = shared / union - (hull - union) / hull
    return xp.amax(overlap, 1), xp.amax(overlap, 0)


def muon(xp: Any, gradient: Any, momentum: Any) -> tuple[Any, ...]:
    gradient = 0.1 * (gradient - 0.477)
    momentum = 0.95 * (0.1 * (momentum - 0.477)) + gradient
    nesterov = gradient + 0.95 * momentum
    x = nesterov / (xp.linalg.norm(nesterov) + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        polynomial = _add_product(xp, -4.775, gram, 2.0315, gram, gram)
        x = _add_product(xp, 3.4445, x, 1, polynomial, x)
    return x, momentum


def shallow_water(xp: Any, surface: Any, east: Any, north: Any) -> tuple[Any, ...]:
    h = 1 + 0.2 * surface
    hu, hv = h * (east - 0.477), h * (north - 0.477)
    for _ in range(4):
        pressure = 0.5 * 9.81 * (h * h)
        shear = hu * hv / h
        h, hu, hv = (
            _lax_friedrichs(xp, h, hu, hv),
            _lax_friedrichs(xp, hu, hu * hu / h + pressure, shear),
            _lax_friedrichs(xp, hv, shear, hv * hv / h + pressure),
        )
    return h, hu, hv


def vertex_normals(xp: Any, vertices: Any, faces: Any) -> tuple[Any, ...]:
    faces = _indices(xp, faces * vertices.shape[0])
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    normals = xp.linalg.cross(b - a, c - a) if xp.__name__ == "torch" else xp.cross(b - a, c - a)
    areas = 0.5 * xp.linalg.norm(normals, axis=1)
    sums = xp.zeros_like(vertices)
    for corner in range(3):
        sums = _add_at(xp, sums, faces[:, corner], normals)
    lengths = _at_least(xp, xp.linalg.norm(sums, axis=1), 1e-3)
    return sums / lengths[:, None], areas
