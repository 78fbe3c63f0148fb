"""The programs of methods.rs, for NumPy, CuPy, PyTorch and JAX. This script is appended to indexing.py."""

import math
from typing import Any

# The two components of the velocity, and the weight, of each direction of the D2Q9 lattice.
LATTICE = (
    (0, 0, 4 / 9),
    (1, 0, 1 / 9),
    (0, 1, 1 / 9),
    (-1, 0, 1 / 9),
    (0, -1, 1 / 9),
    (1, 1, 1 / 36),
    (-1, 1, 1 / 36),
    (-1, -1, 1 / 36),
    (1, -1, 1 / 36),
)


def sinkhorn(xp: Any, cost: Any, supply: Any, demand: Any) -> tuple[Any, ...]:
    supply, demand = supply / supply.sum(), demand / demand.sum()
    gibbs = xp.exp(cost * -20.0)
    u, v = supply, demand
    for _ in range(10):
        u = supply / (gibbs @ v)
        v = demand / (u @ gibbs)
    return (u[:, None] * gibbs * v,)


def nmf(xp: Any, data: Any, w: Any, h: Any) -> tuple[Any, ...]:
    for _ in range(10):
        h = h * (w.T @ data) / ((w.T @ w) @ h + 1e-6)
        w = w * (data @ h.T) / (w @ (h @ h.T) + 1e-6)
    return w, h


def _lattice_step(xp: Any, f: Any) -> Any:
    density = f.sum(0)
    ux = (f[1] - f[3] + f[5] - f[6] - f[7] + f[8]) / density
    uy = (f[2] - f[4] + f[5] + f[6] - f[7] - f[8]) / density
    base = 1.0 - 1.5 * (ux * ux + uy * uy)
    streamed = []
    for k, (cx, cy, weight) in enumerate(LATTICE):
        along = cx * ux + cy * uy
        equilibrium = weight * density * (base + 3.0 * along + 4.5 * along * along)
        collided = f[k] + 1.2 * (equilibrium - f[k])
        streamed.append(xp.roll(collided, (cx, cy), (0, 1)))
    return xp.stack(streamed)


def lattice_boltzmann(xp: Any, noise: Any) -> tuple[Any, ...]:
    f = xp.stack([LATTICE[k][2] * (0.8 + 0.4 * noise[k]) for k in range(9)])
    # JAX compiles one step too, since ten unrolled ones take it far longer.
    if xp.__name__ == "jax.numpy":
        import jax

        return (jax.lax.fori_loop(0, 10, lambda _, f: _lattice_step(xp, f), f),)
    for _ in range(10):
        # This makes `torch.compile` compile one step, and not all ten as one graph.
        if xp.__name__ == "torch" and xp.compiler.is_compiling():
            xp._dynamo.graph_break()
        f = _lattice_step(xp, f)
    return (f,)


def volume_rendering(xp: Any, density: Any, colour: Any) -> tuple[Any, ...]:
    samples = density.shape[1]
    step = 4.0 / samples
    if xp.__name__ == "torch":
        counts = xp.arange(samples, dtype=xp.float32, device=density.device)
    else:
        counts = xp.arange(samples, dtype=xp.float32)
    distance = 2.0 + step * counts
    thickness = density * step
    transmittance = xp.exp(thickness - xp.cumsum(thickness, 1))
    weights = transmittance * (1.0 - xp.exp(-thickness))
    return (weights[:, :, None] * colour).sum(1), (weights * distance).sum(1)


def cloud_in_cell(xp: Any, x: Any, y: Any, mass: Any) -> tuple[Any, ...]:
    side = 512
    x, y = x * side, y * side
    i, j = _indices(xp, x), _indices(xp, y)
    dx, dy = x - xp.floor(x), y - xp.floor(y)
    if xp.__name__ == "torch":
        mesh = xp.zeros(side * side, dtype=xp.float32, device=mass.device)
    else:
        mesh = xp.zeros(side * side, dtype=xp.float32)
    for di, wx in ((0, 1.0 - dx), (1, dx)):
        for dj, wy in ((0, 1.0 - dy), (1, dy)):
            node = (i + di) % side * side + (j + dj) % side
            mesh = _add_at(xp, mesh, node, mass * wx * wy)
    return (mesh.reshape(side, side),)


def skip_gram(xp: Any, inputs: Any, outputs: Any, words: Any, contexts: Any) -> tuple[Any, ...]:
    vocabulary = inputs.shape[0]
    centre = inputs[_indices(xp, words * vocabulary)] - 0.5
    around = outputs[_indices(xp, contexts * vocabulary)] - 0.5
    scores = (around * centre[:, None, :]).sum(2)
    positive = xp.log1p(xp.exp(-scores[:, 0]))
    negative = xp.log1p(xp.exp(scores[:, 1:]))
    return (positive + negative.sum(1),)


def viterbi(xp: Any, emissions: Any, transitions: Any) -> tuple[Any, ...]:
    counts = transitions + 0.01
    moves = xp.log(counts / counts.sum(1)[:, None])
    evidence = xp.log(emissions + 0.01)

    def step(time: int, best: Any) -> Any:
        return xp.amax(best[:, :, None] + moves, 1) + evidence[time]

    best = evidence[0]
    # JAX takes over a minute to compile the unrolled steps.
    if xp.__name__ == "jax.numpy":
        import jax

        return (jax.lax.fori_loop(1, emissions.shape[0], step, best),)
    for time in range(1, emissions.shape[0]):
        best = step(time, best)
    return (best,)


def wiener(xp: Any, images: Any, blur: Any) -> tuple[Any, ...]:
    shape = (images.shape[1], images.shape[2])
    transfer = xp.fft.rfft2(blur / blur.sum(), s=shape)
    gain = xp.conj(transfer) / (xp.abs(transfer) ** 2 + 0.01)
    return (xp.fft.irfft2(xp.fft.rfft2(images) * gain, s=shape),)


def lomb_scargle(xp: Any, times: Any, flux: Any, frequencies: Any) -> tuple[Any, ...]:
    centred = flux - flux.mean()
    phase = (0.5 + 10.0 * frequencies)[:, None] * (100.0 * times)
    double = 2.0 * phase
    offset = 0.5 * xp.arctan2(xp.sin(double).sum(1), xp.cos(double).sum(1))
    shifted = phase - offset[:, None]
    cos, sin = xp.cos(shifted), xp.sin(shifted)
    even = (cos @ centred) ** 2 / (cos**2).sum(1)
    odd = (sin @ centred) ** 2 / (sin**2).sum(1)
    return (0.5 * (even + odd),)


def kepler(xp: Any, axes: Any, eccentricities: Any, times: Any) -> tuple[Any, ...]:
    a = (1.0 + 4.0 * axes)[:, None]
    e = (0.7 * eccentricities)[:, None]
    mean = math.tau / (a * xp.sqrt(a)) * (10.0 * times)
    anomaly = mean + e * xp.sin(mean)
    for _ in range(5):
        anomaly = anomaly - (anomaly - e * xp.sin(anomaly) - mean) / (1.0 - e * xp.cos(anomaly))
    return a * (xp.cos(anomaly) - e), a * xp.sqrt(1.0 - e * e) * xp.sin(anomaly)
