"""The programs of cold.rs, for NumPy, CuPy, PyTorch and JAX. This script is appended to indexing.py."""

import math
from typing import Any


def _beside(xp: Any, like: Any) -> dict[str, Any]:
    """Gives the keywords that make a new array f32, and put it on the device of `like`."""
    return {"dtype": xp.float32, "device": like.device} if xp.__name__ == "torch" else {"dtype": xp.float32}


def _floats(xp: Any, a: Any) -> Any:
    return a.float() if xp.__name__ == "torch" else a.astype(xp.float32)


def _at_least(xp: Any, a: Any, low: float) -> Any:
    return a.clamp(min=low) if xp.__name__ == "torch" else xp.maximum(a, low)


def _from_rows(xp: Any, a: Any, indices: Any) -> Any:
    return a.gather(1, indices) if xp.__name__ == "torch" else xp.take_along_axis(a, indices, 1)


def _zero_padded(xp: Any, a: Any, rows: tuple[int, int], columns: tuple[int, int]) -> Any:
    return xp.nn.functional.pad(a, columns + rows) if xp.__name__ == "torch" else xp.pad(a, (rows, columns))


def _window_spectra(xp: Any, image: Any) -> Any:
    """Transforms the centred windows of 32 by 32 pixels, which overlap by half."""
    rows, columns = image.shape[0] // 16 - 1, image.shape[1] // 16 - 1
    if xp.__name__ == "torch":
        windows = image.unfold(0, 32, 16).unfold(1, 32, 16)
    elif xp.__name__ == "jax.numpy":  # JAX has no strided views.
        tiles = image.reshape(rows + 1, 16, columns + 1, 16).transpose(0, 2, 1, 3)
        tall = xp.concatenate([tiles[:-1], tiles[1:]], 2)
        windows = xp.concatenate([tall[:, :-1], tall[:, 1:]], 3)
    else:
        down, right = image.strides
        windows = xp.lib.stride_tricks.as_strided(image, (rows, columns, 32, 32), (16 * down, 16 * right, down, right))
    return xp.fft.rfft2(windows - windows.mean((2, 3))[:, :, None, None])


def _refined_peak(xp: Any, at: Any, before: Any, top: Any, after: Any) -> Any:
    fraction = 0.5 * (before - after) / (before + after - 2 * top)
    return (_floats(xp, (at + 16) % 32 - 16) + fraction)[:, 0]


def _ridge_fit(xp: Any, confidence: Any, targets: Any, fixed: Any) -> Any:
    count, rank = fixed.shape
    pairs = (fixed[:, :, None] * fixed[:, None]).reshape(count, rank * rank)
    systems = (confidence @ pairs).reshape(-1, rank, rank) + 10 * xp.eye(rank, **_beside(xp, fixed))
    sides = (targets @ fixed)[:, :, None]
    if xp.__name__ == "torch":  # PyTorch's solve waits for the GPU, which no graph can do.
        lower = xp.linalg.cholesky_ex(systems)[0]
        halfway = xp.linalg.solve_triangular(lower, sides, upper=False)
        return xp.linalg.solve_triangular(lower.mT, halfway, upper=True)[:, :, 0]
    return xp.linalg.solve(systems, sides)[:, :, 0]


def _less_divergence(xp: Any, image: Any, px: Any, py: Any) -> Any:
    px, py = _zero_padded(xp, px, (0, 0), (1, 0)), _zero_padded(xp, py, (1, 0), (0, 0))
    return image - (px[:, 1:] - px[:, :-1]) - (py[1:] - py[:-1])


def _log_softmax(xp: Any, a: Any, axis: int) -> Any:
    if xp.__name__ == "torch":
        return xp.log_softmax(a, axis)
    if xp.__name__ == "jax.numpy":
        from jax import nn

        return nn.log_softmax(a, axis)
    shifted = a - a.max(axis, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis, keepdims=True))


def _tangent(gradient: Any, unit: Any) -> Any:
    return gradient - unit * (gradient * unit).sum(1)[:, None]


def particle_velocimetry(xp: Any, frame: Any, noise: Any) -> tuple[Any, ...]:
    later = 0.8 * xp.roll(frame, (3, -2), (0, 1)) + 0.2 * noise
    planes = xp.fft.irfft2(_window_spectra(xp, frame).conj() * _window_spectra(xp, later)).reshape(-1, 1024)
    peak = planes.argmax(1)[:, None]
    row, column = peak // 32, peak % 32
    top = _from_rows(xp, planes, peak)
    left, right, above, below = [
        _from_rows(xp, planes, (row + i) % 32 * 32 + (column + j) % 32) for i, j in [(0, -1), (0, 1), (-1, 0), (1, 0)]
    ]
    return _refined_peak(xp, column, left, top, right), _refined_peak(xp, row, above, top, below)


def phase_locking(xp: Any, trials: Any) -> tuple[Any, ...]:
    samples = trials.shape[2]
    hertz = ((xp.arange(samples, **_beside(xp, trials)) + samples // 2) % samples - samples // 2) * (256 / samples)
    band = 2 * xp.exp(-0.5 * ((hertz - 20) / 4) ** 2)
    analytic = xp.fft.ifft(xp.fft.fft(trials - 0.477) * band)
    amplitude = xp.abs(analytic)
    phasors = analytic / (amplitude + 1e-6)
    locking = xp.abs(phasors @ phasors.conj().swapaxes(1, 2)) / samples
    return locking.mean(0), amplitude.mean((0, 2))


def alternating_least_squares(xp: Any, usage: Any, items: Any) -> tuple[Any, ...]:
    plays = _at_least(xp, usage - 0.85, 0.0)
    confidence = 1 + 100 * plays
    targets = confidence * (plays > 0)
    users = _ridge_fit(xp, confidence, targets, items - 0.4)
    return users, _ridge_fit(xp, confidence.T, targets.T, users)


def ensemble_scores(xp: Any, members: Any, observed: Any) -> tuple[Any, ...]:
    m, latitudes, _ = members.shape
    beside = _beside(xp, members)
    weights = (2 * xp.arange(m, **beside) + (1 - m)) / (m * (m - 1))
    ordered = members.sort(0).values if xp.__name__ == "torch" else xp.sort(members, 0)
    crps = xp.abs(members - observed).mean(0) - (ordered * weights[:, None, None]).sum(0)

    variance = members.var(0, correction=1) if xp.__name__ == "torch" else members.var(0, ddof=1)
    error = ((members.mean(0) - observed) ** 2).mean(1)

    area = xp.sin((xp.arange(latitudes, **beside) + 0.5) * (math.pi / latitudes))
    area = xp.broadcast_to(area[:, None], observed.shape).reshape(-1)
    ranks = (members < observed).sum(0).reshape(-1)
    return crps, xp.sqrt(variance.mean(1) / error), _add_at(xp, xp.zeros(m + 1, **beside), ranks, area) / area.sum()


def radial_distribution(xp: Any, positions: Any) -> tuple[Any, ...]:
    atoms, side = positions.shape[0], 0.954
    apart = positions[:, None] - positions
    nearest = apart - side * xp.round(apart / side)
    distances = xp.sqrt((nearest * nearest).sum(2))
    edges = 0.02 + 0.005 * xp.arange(91, **_beside(xp, positions))
    counts = xp.histc(distances, 90, 0.02, 0.47) if xp.__name__ == "torch" else xp.histogram(distances, 90, (0.02, 0.47))[0]
    neighbours = _floats(xp, counts) / atoms
    shells = 4 / 3 * math.pi * xp.diff(edges**3)
    return neighbours / (shells * (atoms / side**3)), xp.cumsum(neighbours, 0)


def back_projection(xp: Any, sinogram: Any) -> tuple[Any, ...]:
    views, detectors = sinogram.shape
    beside = _beside(xp, sinogram)
    ramp = xp.arange(detectors + 1, **beside) / detectors
    filtered = xp.fft.irfft(xp.fft.rfft(sinogram, 2 * detectors) * ramp)[:, :detectors]

    side = detectors * 2 // 3
    x = xp.arange(side, **beside) - side // 2
    angles = xp.arange(views, **beside)[:, None, None] * (math.pi / views)
    hits = (xp.cos(angles) * x + xp.sin(angles) * x[:, None] + detectors // 2).reshape(views, -1)
    whole = xp.floor(hits)
    left = _indices(xp, whole)
    low, high = _from_rows(xp, filtered, left), _from_rows(xp, filtered, left + 1)
    values = low + (hits - whole) * (high - low)
    return (values.sum(0).reshape(side, side) * (math.pi / (2 * views)),)


def total_variation(xp: Any, image: Any) -> tuple[Any, ...]:
    px = py = xp.zeros_like(image)
    for _ in range(10):
        u = _less_divergence(xp, image, px, py)
        gx = _zero_padded(xp, u[:, 1:] - u[:, :-1], (0, 0), (0, 1))
        gy = _zero_padded(xp, u[1:] - u[:-1], (0, 1), (0, 0))
        scale = 1 + 2.5 * xp.sqrt(gx * gx + gy * gy)
        px, py = (px - 0.25 * gx) / scale, (py - 0.25 * gy) / scale
    return (_less_divergence(xp, image, px, py),)


def contrastive_loss(xp: Any, images: Any, texts: Any) -> tuple[Any, ...]:
    pairs, temperature = images.shape[0], 0.07
    a, b = images - 0.477, texts - 0.477
    a_lengths, b_lengths = xp.linalg.norm(a, axis=1)[:, None], xp.linalg.norm(b, axis=1)[:, None]
    a, b = a / a_lengths, b / b_lengths
    logits = a @ b.T / temperature
    by_image, by_text = _log_softmax(xp, logits, 1), _log_softmax(xp, logits, 0)
    loss = -0.5 * (by_image.diagonal() + by_text.diagonal()).mean()
    errors = (0.5 * (xp.exp(by_image) + xp.exp(by_text)) - xp.eye(pairs, **_beside(xp, a))) / (pairs * temperature)
    return loss, _tangent(errors @ b, a) / a_lengths, _tangent(errors.T @ a, b) / b_lengths


def association_scan(xp: Any, draws: Any, phenotype: Any) -> tuple[Any, ...]:
    copies = _floats(xp, draws > 0.45) + (draws > 0.85)
    genotypes = xp.where(draws < 0.02, xp.full((), math.nan, **_beside(xp, draws)), copies)
    known = ~xp.isnan(genotypes)
    called = _floats(xp, known.sum(0))
    frequency = xp.nansum(genotypes, 0) / (2 * called)
    mixed = _floats(xp, (genotypes == 1).sum(0))
    inbreeding = 1 - mixed / (2 * frequency * (1 - frequency) * called)

    x = xp.where(known, genotypes - 2 * frequency, xp.zeros((), **_beside(xp, draws)))
    y = phenotype - phenotype.mean()
    r = y @ x / xp.sqrt((x * x).sum(0) * (y * y).sum())
    return frequency, called * inbreeding**2, r * xp.sqrt((y.shape[0] - 2) / (1 - r * r))


def bond_yields(xp: Any, coupons: Any, maturities: Any, spreads: Any) -> tuple[Any, ...]:
    earlier = 0.5 * xp.arange(64, **_beside(xp, coupons))
    times = (1 + 32 * maturities)[:, None] - earlier
    flows = (4 * coupons[:, None] + 100 * _floats(xp, earlier == 0)) * (times > 0)
    times = _at_least(xp, times, 1e-3)

    decay = xp.exp(-0.5 * times)
    slope = (1 - decay) / (0.5 * times)
    rates = 0.045 - 0.02 * slope + 0.01 * (slope - decay) + 0.02 * spreads[:, None]
    prices = (flows * xp.exp(-rates * times)).sum(1)

    yields = 0.04 + 0.02 * spreads
    for _ in range(4):
        values = flows * xp.exp(-yields[:, None] * times)
        yields = yields + (values.sum(1) - prices) / (values * times).sum(1)
    return prices, yields, (flows * xp.exp(-yields[:, None] * times) * times).sum(1) / prices
