"""The programs of models.rs, for NumPy, CuPy, PyTorch and JAX. This script is appended to indexing.py."""

import math
from typing import Any


def _like(xp: Any, a: Any) -> dict[str, Any]:
    """The keywords that give a new array the type and the device of `a`."""
    return {"dtype": a.dtype, "device": a.device} if xp.__name__ == "torch" else {"dtype": a.dtype}


def _segment_sum(xp: Any, values: Any, labels: Any, bins: int) -> Any:
    totals = xp.zeros((bins, *values.shape[1:]), **_like(xp, values))
    return _add_at(xp, totals, labels, values)


def _frequencies(xp: Any, a: Any) -> Any:
    if xp.__name__ == "torch":
        return xp.fft.fftfreq(a.shape[-1], dtype=a.dtype, device=a.device)
    return xp.fft.fftfreq(a.shape[-1]).astype(a.dtype)


def _sort(xp: Any, a: Any) -> Any:
    return xp.sort(a)[0] if xp.__name__ == "torch" else xp.sort(a)


def _cross(xp: Any, a: Any, b: Any) -> Any:
    return xp.linalg.cross(a, b) if xp.__name__ == "torch" else xp.cross(a, b)


def _window(a: Any) -> Any:
    rows = a[:, :-2, :] + a[:, 1:-1, :] + a[:, 2:, :]
    return rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]


def _laplacian(xp: Any, a: Any) -> Any:
    return xp.roll(a, 1, 0) + xp.roll(a, -1, 0) + xp.roll(a, 1, 1) + xp.roll(a, -1, 1) - 4.0 * a


def causal_attention(xp: Any, queries: Any, keys: Any, values: Any) -> tuple[Any, ...]:
    _, _, tokens, depth = queries.shape
    visible = xp.tril(xp.ones((tokens, tokens), **_like(xp, queries))) > 0.0
    scores = queries @ xp.swapaxes(keys, 2, 3) / math.sqrt(depth)
    scores = xp.where(visible, scores, -math.inf)
    weights = xp.exp(scores - xp.amax(scores, axis=3, keepdims=True))
    return ((weights / weights.sum(axis=3, keepdims=True)) @ values,)


def tsne_gradient(xp: Any, affinities: Any, points: Any) -> tuple[Any, ...]:
    others = 1.0 - xp.eye(points.shape[0], **_like(xp, points))
    p = (affinities + affinities.T) * others
    norms = (points**2).sum(axis=1)
    distances = norms[:, None] + norms - 2.0 * (points @ points.T)
    student = others / (1.0 + distances)
    forces = (p / p.sum() - student / student.sum()) * student
    return (4.0 * (forces.sum(axis=1, keepdims=True) * points - forces @ points),)


def graph_convolution(xp: Any, features: Any, weights: Any, edges: Any, strengths: Any) -> tuple[Any, ...]:
    nodes = features.shape[0]
    ends = _indices(xp, edges * nodes)
    source, target = ends[0], ends[1]
    degrees = _segment_sum(xp, strengths, target, nodes) + 1.0
    scales = strengths / xp.sqrt(degrees[source] * degrees[target])
    hidden = features @ (weights - 0.5)
    messages = hidden[source] * scales[:, None]
    return (xp.clip(_segment_sum(xp, messages, target, nodes) + hidden / degrees[:, None], 0.0, None),)


def harris_corners(xp: Any, images: Any) -> tuple[Any, ...]:
    across = images[:, :, 2:] - images[:, :, :-2]
    down = images[:, 2:, :] - images[:, :-2, :]
    gx = across[:, :-2, :] + 2.0 * across[:, 1:-1, :] + across[:, 2:, :]
    gy = down[:, :, :-2] + 2.0 * down[:, :, 1:-1] + down[:, :, 2:]
    xx, xy, yy = _window(gx * gx), _window(gx * gy), _window(gy * gy)
    return (xx * yy - xy**2 - 0.04 * (xx + yy) ** 2,)


def asian_options(xp: Any, u: Any, v: Any, strikes: Any) -> tuple[Any, ...]:
    spot, rate, volatility = 100.0, 0.03, 0.25
    dt = 1.0 / u.shape[1]
    normals = xp.sqrt(-2.0 * xp.log(1.0 - u)) * xp.cos(math.tau * v)
    returns = (rate - 0.5 * volatility**2) * dt + volatility * math.sqrt(dt) * normals
    paths = spot * xp.exp(xp.cumsum(returns, 1))
    payoffs = xp.clip(paths.mean(axis=1, keepdims=True) - (80.0 + 40.0 * strikes), 0.0, None)
    return (math.exp(-rate) * payoffs.mean(axis=0),)


def split_step(xp: Any, amplitudes: Any, phases: Any) -> tuple[Any, ...]:
    dz = 0.1
    omega = math.tau * _frequencies(xp, amplitudes)
    dispersion = xp.exp(omega**2 * (-0.5j * dz))
    field = amplitudes * xp.exp(phases * (1j * math.tau))
    for _ in range(8):
        field = field * xp.exp(xp.abs(field) ** 2 * (1j * dz))
        field = xp.fft.ifft(xp.fft.fft(field) * dispersion)
    return (xp.abs(field) ** 2,)


def quantile_normalisation(xp: Any, expression: Any) -> tuple[Any, ...]:
    levels = xp.log2(1.0 + 100.0 * expression)
    reference = _sort(xp, levels).mean(axis=0)
    ranks = xp.argsort(xp.argsort(levels))
    return (reference[ranks],)


def gray_scott(xp: Any, u: Any, v: Any) -> tuple[Any, ...]:
    feed, kill = 0.035, 0.065
    for _ in range(3):
        reaction = u * v * v
        next_u = u + 0.16 * _laplacian(xp, u) - reaction + feed * (1.0 - u)
        next_v = v + 0.08 * _laplacian(xp, v) + reaction - (feed + kill) * v
        u, v = next_u, next_v
    return u, v


def neo_hookean(xp: Any, gradients: Any) -> tuple[Any, ...]:
    shear, bulk = 1.0, 5.0
    identity = xp.eye(3, **_like(xp, gradients))
    f = identity + 0.3 * (gradients - 0.5)
    normals = _cross(xp, f[:, 1], f[:, 2])
    volume = (f[:, 0] * normals).sum(axis=1)[:, None, None]
    invariant = (f**2).sum(axis=(1, 2), keepdims=True)
    deviator = shear * volume ** (-5.0 / 3.0) * (f @ xp.swapaxes(f, 1, 2) - invariant / 3.0 * identity)
    stress = deviator + bulk * (volume - 1.0) * identity
    return stress, xp.sqrt(1.5 * (deviator**2).sum(axis=(1, 2)))


def evapotranspiration(xp: Any, warmth: Any, humidity: Any, wind: Any, sunshine: Any, elevation: Any) -> tuple[Any, ...]:
    rows, columns = elevation.shape
    celsius, speed, radiation = 35.0 * warmth, 6.0 * wind, 20.0 * sunshine
    pressure = 101.3 * (1.0 - 0.0065 * 3000.0 / 293.0 * elevation) ** 5.26
    gamma = 0.000665 * pressure
    saturation = 0.6108 * xp.exp(17.27 * celsius / (celsius + 237.3))
    slope = 4098.0 * saturation / (celsius + 237.3) ** 2
    drying = gamma * 900.0 / (celsius + 273.0) * speed * saturation * (1.0 - humidity)
    daily = (0.408 * slope * radiation + drying) / (slope + gamma * (1.0 + 0.34 * speed))
    return (daily.reshape(12, 30, rows, columns).sum(axis=1),)
