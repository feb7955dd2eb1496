"""The dense float64 recursion: slow, short, and sharing no code with the planner or back ends.

The state is an array ``[..., i, j, i′, j′]`` of covariances between pixel (i, j) of one image and
pixel (i′, j′) of another, as in Appendix A of Li et al. 2019. Its leading axes are (K, Θ), then the
pairs (x, z), (x, x), (z, z): the last two supply the variances that the activations need.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from .. import layers as L
from .._support.curve import DEVIATIONS, Curve
from .shapes import along, for_images


def pair_kernel(network: L.Layer, x: np.ndarray, z: np.ndarray) -> tuple[float, float]:
    """The NNGP and NTK values for two images of shape (H, W, C)."""
    x, z = np.asarray(x, np.float64), np.asarray(z, np.float64)
    cov = np.stack([np.tensordot(a, b, (2, 2)) for a, b in ((x, z), (x, x), (z, z))]) / x.shape[2]
    network = for_images(network, len(x))
    state, _ = _apply(network, np.stack([cov, np.zeros_like(cov)]), x.shape[2])
    return state[0, 0].item(), state[1, 0].item()


def _apply(layer: L.Layer, state: np.ndarray, channels: int) -> tuple[np.ndarray, int]:
    """The state after the layer, and its channels, which the standard parameterisation needs."""
    height, width = state.shape[-2:]
    match layer:
        case L.Sequential():
            for child in layer:
                state, channels = _apply(child, state, channels)
            return state, channels
        case L.Residual(body, shortcut):
            skipped, _ = _apply(shortcut or L.Sequential(), state, channels)
            state, channels = _apply(body, state, channels)
            return state + skipped, channels
        case L.Conv():
            # Both images meet the same weight, so both pixels move by the same tap.
            rows, cols = _conv_taps(layer, height, 0), _conv_taps(layer, width, 1)
            total = sum(_both(state, r, c) for r, c in product(rows, cols))
            taps = len(rows) * len(cols)
            return _weigh(layer, np.asarray(total) / taps, taps * channels)
        case L.Dense():
            trace = np.einsum("...ijij->...", state) / (height * width)
            return _weigh(layer, trace[..., None, None, None, None], height * width * channels)
        case L.Activation() | L.LayerNorm():
            return _activate(layer, state), channels
    return _both(state, _pool(layer, height, 0), _pool(layer, width, 1)), channels


def _both(state: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The state after the linear map ``rows @ image @ cols.T`` on both images."""
    for matrix in (rows, cols, rows, cols):
        state = np.tensordot(state, matrix, (2, 1))
    return state


def _weigh(layer: L.Conv | L.Dense, mean: np.ndarray, fan_in: int) -> tuple[np.ndarray, int]:
    cov = layer.weight_var * mean[0] + layer.bias_var
    own = fan_in * mean[0] + (layer.bias_var > 0) if layer.standard_width else cov
    return np.stack([cov, layer.weight_var * mean[1] + own]), layer.standard_width or 0


def _padded(side: int, before: int, after: int, padding: object) -> np.ndarray:
    """The matrix that pads a line of pixels."""
    widths = ((before, after), (0, 0))
    return np.pad(np.eye(side), widths, "wrap" if padding == "circular" else "constant")


def _conv_taps(layer: L.Conv, side: int, axis: int) -> list[np.ndarray]:
    """For each tap, the matrix that picks the pixel under it at every output position."""
    size, stride, dilation = (along(n, axis) for n in (layer.size, layer.stride, layer.dilation))
    span = (size - 1) * dilation + 1
    if not isinstance(layer.padding, str):
        total = 2 * along(layer.padding, axis)
    elif layer.padding == "valid":
        total = 0
    else:
        total = max(span - (side % stride or stride), 0)
    padded = _padded(side, total // 2, total - total // 2, layer.padding)
    starts = np.arange(0, len(padded) - span + 1, stride)
    return [padded[starts + tap] for tap in range(0, span, dilation)]


def _pool(layer: L.Layer, side: int, axis: int) -> np.ndarray:
    match layer:
        case L.GlobalAvgPool():
            return np.full((1, side), 1 / side)
        case L.GaussianPool(stride, width):
            edges = np.linspace(0, side, -(-side // along(stride, axis)) + 1)
            centres, reach = (edges[1:] + edges[:-1]) / 2, width * edges[1]
            distances = np.subtract.outer(centres, np.arange(side) + 0.5) / reach
            weights = np.exp(-(distances**2)) * (np.abs(distances) <= 2 + 1e-9)
            return weights / weights.sum(1).max()
        case L.AvgPool(size, stride):
            size, stride = along(size, axis), along(stride or size, axis)
            starts = range(0, side - size + 1, stride)
            return np.array([np.eye(side)[at : at + size].mean(0) for at in starts])
        case L.LocalAvgPool(radius, step, padding):
            radius, step = along(radius, axis), along(step, axis)
            padded = _padded(side, radius, radius, padding)
            shifts = [d for d in range(-radius, radius + 1) if d % step == 0]
            return np.mean([padded[radius + d :][:side] for d in shifts], axis=0)
    raise TypeError(f"unknown layer {layer!r}")


def _activate(layer: L.Activation | L.LayerNorm, state: np.ndarray) -> np.ndarray:
    cov, ntk = state
    variance = np.einsum("nijij->nij", cov)
    if any(0 < each.max() < 1e-280 for each in variance[1:]):
        raise ValueError("the variances are too small for the reference; use backend='cpu'")
    p = variance[[1, 1, 2]][:, :, :, None, None]
    q = variance[[2, 1, 2]][:, None, None, :, :]
    if isinstance(layer, L.LayerNorm):
        return state / np.where((p > 0) & (q > 0), np.sqrt(p) * np.sqrt(q), np.inf)
    value, slope = expectations(layer, cov, p, q)
    return np.stack([value, slope * ntk])


def expectations(
    layer: L.Activation, s: np.ndarray, p: np.ndarray, q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """E[φ(u)φ(v)] and E[φ′(u)φ′(v)] for centred Gaussians of covariance s and variances p, q."""
    # Scaled, since in a very deep network p·q vanishes long before p and q do.
    norm = np.sqrt(p) * np.sqrt(q)
    unit = np.ldexp(1.0, np.frexp(norm)[1])  # a power of two, so that nothing is rounded
    gap = unit * np.sqrt(np.maximum((p / unit) * (q / unit) - (s / unit) ** 2, 0))
    det = gap**2
    match layer:
        case L.ReLU():  # Cho and Saul 2009
            rest = np.pi - np.arctan2(gap, s)
            return (gap + rest * s) / (2 * np.pi), rest / (2 * np.pi)
        case L.LeakyReLU(a):  # φ(u) = a·u + (1 − a)·max(u, 0)
            value, slope = expectations(L.ReLU(), s, p, q)
            return a * s + (1 - a) ** 2 * value, a + (1 - a) ** 2 * slope
        case L.Erf():  # Williams 1997
            root = np.sqrt(1 + 2 * p + 2 * q + 4 * det)
            return 2 / np.pi * np.arctan2(2 * s, root), 4 / np.pi / root
        case L.GELU():  # Tsuchida et al. 2021
            root = np.sqrt(1 + p + q + det)
            angle = np.pi / 2 + np.arctan2(s, root)
            value = s * angle + (s * s + p * q * root**2) / ((1 + p) * (1 + q) * root)
            slope = angle + s / root * (1 / (1 + p) + 1 / (1 + q) + 1 / root**2)
            return value / (2 * np.pi), slope / (2 * np.pi)
        case L.Exponential(gamma):
            decay = np.exp(gamma * (s / np.where(norm > 0, norm, 1) - 1))
            return norm * decay, gamma * decay
        case L.Abs():
            angle = np.arctan2(s, gap)
            return 2 / np.pi * (gap + angle * s), 2 / np.pi * angle
        case L.Sign():  # a gap of 1e-8 is only the root of a rounding error
            return 2 / np.pi * np.arctan2(s, gap * (gap > 1e-7 * norm)), np.zeros_like(gap)
        case L.Sin(a, b, c) | L.Cos(a, b, c):  # from sin A sin B = (cos(A − B) − cos(A + B)) / 2
            turned = np.cos(2 * c) if isinstance(layer, L.Sin) else -np.cos(2 * c)
            apart, together = (np.exp(-b * b * ((p + q) / 2 + each)) for each in (-s, s))
            slope = (a * b) ** 2 / 2 * (apart + turned * together)
            # apart − together, without the loss of digits where s is small
            excess = -np.sign(s) * np.maximum(apart, together) * np.expm1(-2 * b * b * np.abs(s))
            return a * a / 2 * (excess + (1 - turned) * together), slope
        case L.Elementwise(curve, most):
            assert isinstance(curve, Curve)
            value, slope = (_integral(f, np.arctan2(gap, s), p, q) for f in (curve, curve.slope))
            return np.where(np.maximum(p, q) > 1.000002 * most, np.nan, value), slope
    raise TypeError(f"unknown layer {layer!r}")


def _integral(
    f: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, p: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """E[f(u)f(v)] for u = √p·r·sin α and v = √q·r·sin(α − θ), split where either changes sign."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    nodes, weights = (nodes + 1) / 2, weights / 2
    radii = DEVIATIONS * nodes**2  # closer together near 0, where f changes most
    mass = 2 * DEVIATIONS * nodes * weights * radii * np.exp(-(radii**2) / 2) / (2 * np.pi)
    total = np.zeros_like(theta)
    for start, length in ((0, theta), (theta, np.pi - theta)):
        for part in np.array_split(np.arange(len(nodes)), min(1 + theta.size // 100, len(nodes))):
            alpha = start + np.multiply.outer(nodes[part], length)
            u = np.multiply.outer(np.sqrt(p) * np.sin(alpha), radii)
            v = np.multiply.outer(np.sqrt(q) * np.sin(alpha - theta), radii)
            total += length * np.tensordot(weights[part], (f(u) * f(v) + f(-u) * f(-v)) @ mass, 1)
    return total
