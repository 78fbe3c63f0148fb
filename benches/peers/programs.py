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
