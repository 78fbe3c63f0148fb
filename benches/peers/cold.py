"""The programs of cold.rs, for NumPy, CuPy, PyTorch and JAX."""

from typing import Any


def black_scholes(xp: Any, spot: Any, strike: Any, years: Any) -> tuple[Any, ...]:
    def cdf(d: Any) -> Any:
        if xp.__name__ == "torch":
            return xp.special.ndtr(d)
        k = 1.0 / (1.0 + 0.2316419 * xp.abs(d))
        series = k * (0.31938153 + k * (-0.35656378 + k * (1.7814779 + k * (-1.821256 + k * 1.3302745))))
        tail = 0.3989423 * xp.exp(-0.5 * d * d) * series
        return xp.where(d > 0.0, 1.0 - tail, tail)

    rate, volatility = 0.02, 0.3
    s = 50.0 + 100.0 * spot
    k = 50.0 + 100.0 * strike
    t = 0.25 + years
    spread = volatility * xp.sqrt(t)
    d1 = (xp.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
    d2 = d1 - spread
    discounted = k * xp.exp(-rate * t)
    call = s * cdf(d1) - discounted * cdf(d2)
    return call, call - s + discounted


def lstm_cell(xp: Any, x: Any, h: Any, c: Any, w: Any, u: Any, bw: Any, bu: Any) -> tuple[Any, ...]:
    def sigmoid(z: Any) -> Any:
        return 1.0 / (1.0 + xp.exp(-z))

    m = h.shape[1]
    x = 0.2 * (x - 0.48)
    h = 0.2 * (h - 0.48)
    if xp.__name__ == "torch":
        return tuple(xp.lstm_cell(x, (h, c), w, u, bw, bu))
    gates = x @ w.T + bw + h @ u.T + bu
    keep = sigmoid(gates[:, :m])
    forget = sigmoid(gates[:, m : 2 * m])
    candidate = xp.tanh(gates[:, 2 * m : 3 * m])
    output = sigmoid(gates[:, 3 * m :])
    cell = forget * c + keep * candidate
    return output * xp.tanh(cell), cell


def kernel_density(xp: Any, samples: Any, points: Any) -> tuple[Any, ...]:
    deviation = samples.std() if xp.__name__ == "torch" else samples.std(ddof=1)
    bandwidth = deviation * samples.shape[0] ** -0.2
    z = (points[:, None] - samples) / bandwidth
    return (xp.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * (2.0 * xp.pi) ** 0.5),)


def gini(xp: Any, incomes: Any) -> tuple[Any, ...]:
    m = incomes.shape[1]
    if xp.__name__ == "torch":
        ordered = xp.sort(incomes, dim=1).values
        ranks = xp.arange(1, m + 1, dtype=incomes.dtype, device=incomes.device)
    else:
        ordered = xp.sort(incomes, axis=1)
        ranks = xp.arange(1, m + 1, dtype=incomes.dtype)
    weights = 2.0 * ranks - (m + 1.0)
    return ((weights * ordered).sum(axis=1) / (m * ordered.sum(axis=1)),)


def rotate_images(xp: Any, images: Any) -> tuple[Any, ...]:
    _, height, width = images.shape
    bottom, right = height - 1.0, width - 1.0
    sin, cos = 0.29552020666133955, 0.955336489125606
    place = {"device": images.device} if xp.__name__ == "torch" else {}
    rows = xp.arange(height, dtype=images.dtype, **place)[:, None] - bottom / 2.0
    columns = xp.arange(width, dtype=images.dtype, **place) - right / 2.0
    y = cos * rows + sin * columns + bottom / 2.0
    x = cos * columns - sin * rows + right / 2.0
    if xp.__name__ == "torch":
        grid = xp.stack((2.0 * x / right - 1.0, 2.0 * y / bottom - 1.0), dim=-1)
        grids = grid.expand(images.shape[0], -1, -1, -1)
        rotated = xp.nn.functional.grid_sample(images[:, None], grids, padding_mode="border", align_corners=True)
        return (rotated[:, 0],)
    y, x = xp.clip(y, 0.0, bottom), xp.clip(x, 0.0, right)
    y0, x0 = xp.clip(xp.floor(y), 0.0, bottom - 1.0), xp.clip(xp.floor(x), 0.0, right - 1.0)
    fy, fx = y - y0, x - x0
    i, j = y0.astype(xp.int32), x0.astype(xp.int32)
    upper = images[:, i, j] * (1.0 - fx) + images[:, i, j + 1] * fx
    lower = images[:, i + 1, j] * (1.0 - fx) + images[:, i + 1, j + 1] * fx
    return (upper * (1.0 - fy) + lower * fy,)


def welch(xp: Any, signals: Any) -> tuple[Any, ...]:
    if xp.__name__ == "torch":
        window = xp.hann_window(128, dtype=signals.dtype, device=signals.device)
        frames = signals.unfold(1, 128, 64)
    else:
        window = 0.5 - 0.5 * xp.cos(xp.arange(128, dtype=signals.dtype) * (2.0 * xp.pi / 128.0))
        frames = signals[:, xp.arange(0, signals.shape[1] - 127, 64)[:, None] + xp.arange(128)]
    detrended = frames - frames.mean(axis=2, keepdims=True)
    power = xp.abs(xp.fft.rfft(detrended * window)) ** 2
    return (power.mean(axis=1) / (window**2).sum(),)


def clustering_coefficients(xp: Any, affinity: Any) -> tuple[Any, ...]:
    strong = affinity > 0.875
    upper = xp.triu(strong.to(affinity.dtype) if xp.__name__ == "torch" else strong.astype(affinity.dtype), 1)
    adjacency = upper + upper.T
    degree = adjacency.sum(axis=1)
    closed = ((adjacency @ adjacency) * adjacency).sum(axis=1)
    return (closed / xp.clip(degree * (degree - 1.0), 1.0, None),)


def polyline_distance(xp: Any, points: Any, vertices: Any) -> tuple[Any, ...]:
    starts = vertices[:-1]
    edges = vertices[1:] - starts
    offsets = points[:, None] - starts
    lengths = xp.clip((edges**2).sum(axis=1), 1e-12, None)
    along = xp.clip((offsets * edges).sum(axis=2) / lengths, 0.0, 1.0)
    gaps = offsets - along[:, :, None] * edges
    return (xp.amin(xp.linalg.norm(gaps, axis=2), axis=1),)


def pendulums(xp: Any, angle: Any, speed: Any) -> tuple[Any, ...]:
    def acceleration(q: Any, v: Any) -> Any:
        return -9.81 * xp.sin(q) - 0.1 * v

    dt = 0.02
    q, v = angle, speed
    for _ in range(8):
        a1 = acceleration(q, v)
        v2 = v + 0.5 * dt * a1
        a2 = acceleration(q + 0.5 * dt * v, v2)
        v3 = v + 0.5 * dt * a2
        a3 = acceleration(q + 0.5 * dt * v2, v3)
        v4 = v + dt * a3
        a4 = acceleration(q + dt * v3, v4)
        q = q + dt / 6.0 * (v + 2.0 * v2 + 2.0 * v3 + v4)
        v = v + dt / 6.0 * (a1 + 2.0 * a2 + 2.0 * a3 + a4)
    return q, v


def tf_idf(xp: Any, usage: Any) -> tuple[Any, ...]:
    counts = xp.floor(4.0 * usage)
    frequency = (counts > 0.0).sum(axis=0, dtype=usage.dtype)
    weights = counts * (xp.log((1.0 + usage.shape[0]) / (1.0 + frequency)) + 1.0)
    if xp.__name__ == "torch":
        return (xp.nn.functional.normalize(weights, dim=1),)
    return (weights / xp.maximum(xp.linalg.norm(weights, axis=1, keepdims=True), 1e-12),)
