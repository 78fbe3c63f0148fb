"""The programs of `compare/programs`. Each is written once, in what NumPy, CuPy, PyTorch and JAX share."""

from typing import Any

STEPS, ALPHA, BETA = 10, 1.5, 1.2
Array = Any
Arrays = tuple[Array, ...]


class Index:
    """Gives back what is in its brackets. It is `numpy.s_` in a form that `torch.compile` can trace."""

    def __getitem__(self, index: Any) -> Any:
        return index


at = Index()


def copy(xp: Any, a: Array) -> Array:
    return a.clone() if xp.__name__ == "torch" else a.copy()


def put(xp: Any, a: Array, index: Any, values: Array) -> Array:
    """Assigns to a slice, in place where the peer allows that."""
    if xp.__name__ == "jax.numpy":
        return a.at[index].set(values)
    a[index] = values
    return a


def diff(a: Array, axis: int) -> Array:
    return a[1:] - a[:-1] if axis == 0 else a[:, 1:] - a[:, :-1]


def gemm(xp: Any, a: Array, b: Array, c: Array) -> Arrays:
    return (ALPHA * (a @ b) + BETA * c,)


def k2mm(xp: Any, a: Array, b: Array, c: Array, d: Array) -> Arrays:
    return (ALPHA * (a @ b @ c) + BETA * d,)


def k3mm(xp: Any, a: Array, b: Array, c: Array, d: Array) -> Arrays:
    return ((a @ b) @ (c @ d),)


def syrk(xp: Any, a: Array, c: Array) -> Arrays:
    return (xp.tril(ALPHA * (a @ a.T) + BETA * c) + xp.triu(c, 1),)


def syr2k(xp: Any, a: Array, b: Array, c: Array) -> Arrays:
    return (xp.tril(ALPHA * (a @ b.T + b @ a.T) + BETA * c) + xp.triu(c, 1),)


def symm(xp: Any, a: Array, b: Array, c: Array) -> Arrays:
    return (ALPHA * ((xp.tril(a) + xp.tril(a, -1).T) @ b) + BETA * c,)


def trmm(xp: Any, a: Array, b: Array) -> Arrays:
    return (ALPHA * (b + xp.tril(a, -1).T @ b),)


def doitgen(xp: Any, a: Array, c: Array) -> Arrays:
    return (a @ c,)


def atax(xp: Any, a: Array, x: Array) -> Arrays:
    return ((a @ x) @ a,)


def bicg(xp: Any, a: Array, p: Array, r: Array) -> Arrays:
    return r @ a, a @ p


def mvt(xp: Any, a: Array, x: Array, y: Array) -> Arrays:
    return x + a @ y, y + x @ a


def gesummv(xp: Any, a: Array, b: Array, x: Array) -> Arrays:
    return (ALPHA * (a @ x) + BETA * (b @ x),)


def gemver(xp: Any, a: Array, u: Array, v: Array, y: Array, z: Array) -> Arrays:
    updated = a + xp.outer(u, v) + xp.outer(y, z)
    return updated, ALPHA * (updated @ (BETA * (y @ updated) + z))


def covariance(xp: Any, samples: Array) -> Arrays:
    centred = samples - samples.mean(0)
    return (centred.T @ centred / (len(samples) - 1),)


def correlation(xp: Any, samples: Array) -> Arrays:
    deviations = samples.std(0, correction=0) if xp.__name__ == "torch" else samples.std(0)
    scores = (samples - samples.mean(0)) / deviations
    return (scores.T @ scores / len(samples),)


def jacobi_1d(xp: Any, a: Array) -> Arrays:
    a = copy(xp, a)
    for _ in range(STEPS):
        a = put(xp, a, at[1:-1], 0.33333 * (a[:-2] + a[1:-1] + a[2:]))
    return (a,)


def jacobi_2d(xp: Any, a: Array) -> Arrays:
    a = copy(xp, a)
    for _ in range(STEPS):
        a = put(xp, a, at[1:-1, 1:-1], 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]))
    return (a,)


def heat_3d(xp: Any, a: Array) -> Arrays:
    a, inner = copy(xp, a), at[1:-1]
    for _ in range(STEPS):
        centre = a[inner, inner, inner]
        neighbours = a[:-2, inner, inner] + a[2:, inner, inner] + a[inner, :-2, inner] + a[inner, 2:, inner]
        neighbours = neighbours + a[inner, inner, :-2] + a[inner, inner, 2:]
        a = put(xp, a, at[inner, inner, inner], centre + 0.125 * (neighbours - 6 * centre))
    return (a,)


def fdtd_2d(xp: Any, ex: Array, ey: Array, hz: Array) -> Arrays:
    ex, ey, hz = copy(xp, ex), copy(xp, ey), copy(xp, hz)
    for _ in range(STEPS):
        ey = put(xp, ey, at[1:], ey[1:] - 0.5 * diff(hz, 0))
        ex = put(xp, ex, at[:, 1:], ex[:, 1:] - 0.5 * diff(hz, 1))
        hz = put(xp, hz, at[:-1, :-1], hz[:-1, :-1] - 0.7 * (diff(ex[:-1], 1) + diff(ey[:, :-1], 0)))
    return (hz,)


def floyd_warshall(xp: Any, paths: Array) -> Arrays:
    for node in range(STEPS):
        paths = xp.minimum(paths, paths[:, node, None] + paths[node])
    return (paths,)


def nbody(xp: Any, positions: Array, masses: Array) -> Arrays:
    velocities = xp.zeros_like(positions)
    for _ in range(STEPS):
        apart = positions - positions[:, None]
        squares = (apart * apart).sum(2)[:, :, None] + 0.01
        velocities = velocities + 1e-4 * (apart * (masses[:, None] / (squares * xp.sqrt(squares)))).sum(1)
        positions = positions + 1e-4 * velocities
    return (velocities,)


def softmax(xp: Any, x: Array) -> Arrays:
    if xp.__name__ == "torch":
        return (xp.softmax(x, -1),)
    e = xp.exp(x - x.max(-1, keepdims=True))
    return (e / e.sum(-1, keepdims=True),)


def mlp(xp: Any, x: Array, w1: Array, w2: Array, w3: Array, bias: Array) -> Arrays:
    for w in w1, w2:
        x = xp.clip(x @ w * 0.001 + bias, 0, None)
    return softmax(xp, x @ w3 * 0.001)


def conv2d_bias(xp: Any, images: Array, weights: Array, bias: Array) -> Arrays:
    _, height, width, _ = images.shape
    total = bias
    for i in range(3):
        for j in range(3):
            total = total + images[:, i : height - 2 + i, j : width - 2 + j] @ weights[i, j]
    return (total,)


def hdiff(xp: Any, field: Array, coefficients: Array) -> Arrays:
    laplacian = 4 * field[1:-1, 1:-1] - (field[2:, 1:-1] + field[:-2, 1:-1] + field[1:-1, 2:] + field[1:-1, :-2])

    def outflow(laplacian: Array, field: Array, axis: int) -> Array:
        flux = diff(laplacian, axis)
        return diff(xp.where(flux * diff(field, axis) > 0, 0, flux), axis)

    total = outflow(laplacian[:, 1:-1], field[1:-1, 2:-2], 0) + outflow(laplacian[1:-1], field[2:-2, 1:-1], 1)
    return (field[2:-2, 2:-2] - coefficients[2:-2, 2:-2] * total,)


def arc_distance(xp: Any, lat1: Array, lon1: Array, lat2: Array, lon2: Array) -> Arrays:
    h = xp.sin((lat2 - lat1) * 0.5) ** 2 + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) * 0.5) ** 2
    return (2 * xp.arctan2(xp.sqrt(h), xp.sqrt(1 - h)),)


def compute(xp: Any, a: Array, b: Array) -> Arrays:
    return (xp.clip(a, 0.2, 0.8) * 4 + b * 3 + 9,)


def go_fast(xp: Any, a: Array) -> Arrays:
    return (a + xp.tanh(a.diagonal()).sum(),)


def azimint(xp: Any, values: Array, radii: Array) -> Arrays:
    rings = (radii * 1000).int() if xp.__name__ == "torch" else (radii * 1000).astype("int32")
    length = {"length" if xp.__name__ == "jax.numpy" else "minlength": 1000}
    return (xp.bincount(rings, values, **length) / xp.bincount(rings, **length),)


def mandelbrot(xp: Any, columns: Array, rows: Array) -> Arrays:
    re, im = columns[None] * 0.2, rows[:, None] * 0.2
    x, y = re, im
    for _ in range(40):
        x, y = x * x - y * y + re, 2 * x * y + im
    return (x * x + y * y,)


def conjugate_gradients(xp: Any, a: Array, diagonal: Array, b: Array) -> Arrays:
    x, residual, direction = b * 0, b, b
    for _ in range(STEPS):
        image = a @ direction * 0.001 + (diagonal + 1) * direction
        square = residual @ residual
        length = square / (direction @ image)
        x, residual = x + length * direction, residual - length * image
        direction = residual + residual @ residual / square * direction
    return (x,)


def layer_norm(xp: Any, x: Array, scale: Array, shift: Array) -> Arrays:
    if xp.__name__ == "torch":
        return (xp.nn.functional.layer_norm(x, scale.shape, scale, shift),)
    return ((x - x.mean(1, keepdims=True)) / xp.sqrt(x.var(1, keepdims=True) + 1e-5) * scale + shift,)


def batch_norm(xp: Any, x: Array) -> Arrays:
    if xp.__name__ == "torch":
        return (xp.nn.functional.batch_norm(x, None, None, training=True),)
    return ((x - x.mean((0, 2, 3), keepdims=True)) / xp.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5),)


def log_sum_exp(xp: Any, x: Array) -> Arrays:
    if xp.__name__ == "torch":
        return (xp.logsumexp(x, 1),)
    greatest = x.max(1)
    return (xp.log(xp.exp(x - greatest[:, None]).sum(1)) + greatest,)


def transpose(xp: Any, a: Array) -> Arrays:
    return (a.T.reshape(-1),)


def black_scholes(xp: Any, spot: Array, strike: Array, years: Array) -> Arrays:
    def cdf(d: Array) -> Array:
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


def lstm_cell(xp: Any, x: Array, h: Array, c: Array, w: Array, u: Array, bw: Array, bu: Array) -> Arrays:
    def sigmoid(z: Array) -> Array:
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


def kernel_density(xp: Any, samples: Array, points: Array) -> Arrays:
    deviation = samples.std() if xp.__name__ == "torch" else samples.std(ddof=1)
    bandwidth = deviation * samples.shape[0] ** -0.2
    z = (points[:, None] - samples) / bandwidth
    return (xp.exp(-0.5 * z**2).mean(axis=1) / (bandwidth * (2.0 * xp.pi) ** 0.5),)


def gini(xp: Any, incomes: Array) -> Arrays:
    m = incomes.shape[1]
    if xp.__name__ == "torch":
        ordered = xp.sort(incomes, dim=1).values
        ranks = xp.arange(1, m + 1, dtype=incomes.dtype, device=incomes.device)
    else:
        ordered = xp.sort(incomes, axis=1)
        ranks = xp.arange(1, m + 1, dtype=incomes.dtype)
    weights = 2.0 * ranks - (m + 1.0)
    return ((weights * ordered).sum(axis=1) / (m * ordered.sum(axis=1)),)


def rotate_images(xp: Any, images: Array) -> Arrays:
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


def welch(xp: Any, signals: Array) -> Arrays:
    if xp.__name__ == "torch":
        window = xp.hann_window(128, dtype=signals.dtype, device=signals.device)
        frames = signals.unfold(1, 128, 64)
    else:
        window = 0.5 - 0.5 * xp.cos(xp.arange(128, dtype=signals.dtype) * (2.0 * xp.pi / 128.0))
        frames = signals[:, xp.arange(0, signals.shape[1] - 127, 64)[:, None] + xp.arange(128)]
    detrended = frames - frames.mean(axis=2, keepdims=True)
    power = xp.abs(xp.fft.rfft(detrended * window)) ** 2
    return (power.mean(axis=1) / (window**2).sum(),)


def clustering_coefficients(xp: Any, affinity: Array) -> Arrays:
    strong = affinity > 0.875
    upper = xp.triu(strong.to(affinity.dtype) if xp.__name__ == "torch" else strong.astype(affinity.dtype), 1)
    adjacency = upper + upper.T
    degree = adjacency.sum(axis=1)
    closed = ((adjacency @ adjacency) * adjacency).sum(axis=1)
    return (closed / xp.clip(degree * (degree - 1.0), 1.0, None),)


def polyline_distance(xp: Any, points: Array, vertices: Array) -> Arrays:
    starts = vertices[:-1]
    edges = vertices[1:] - starts
    offsets = points[:, None] - starts
    lengths = xp.clip((edges**2).sum(axis=1), 1e-12, None)
    along = xp.clip((offsets * edges).sum(axis=2) / lengths, 0.0, 1.0)
    gaps = offsets - along[:, :, None] * edges
    return (xp.amin(xp.linalg.norm(gaps, axis=2), axis=1),)


def pendulums(xp: Any, angle: Array, speed: Array) -> Arrays:
    def acceleration(q: Array, v: Array) -> Array:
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


def tf_idf(xp: Any, usage: Array) -> Arrays:
    counts = xp.floor(4.0 * usage)
    frequency = (counts > 0.0).sum(axis=0, dtype=usage.dtype)
    weights = counts * (xp.log((1.0 + usage.shape[0]) / (1.0 + frequency)) + 1.0)
    if xp.__name__ == "torch":
        return (xp.nn.functional.normalize(weights, dim=1),)
    return (weights / xp.maximum(xp.linalg.norm(weights, axis=1, keepdims=True), 1e-12),)
