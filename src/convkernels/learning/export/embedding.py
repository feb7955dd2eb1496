"""An exponential `Embed`, arranged for a runtime that fuses nothing: one product, and one exp.

For a patch x of length σ and a landmark z, the kernel is ‖z‖·exp(γ·x̂·ẑ + log σ − γ). So with
log σ − γ as one more entry of the patch, the whole exponent is a product.
"""

from typing import Any

import numpy as np

from ...exact.plan.geometry import PADDING
from ...features.renderer import Renderer
from ...features.steps import Embed, Patches
from ...gp.matrix import spans

_VALUES = 2**17  # of the kernel at a time, so that they stay in the cache
_BAND = 16  # of a pool's outputs at a time, so that most of its zeros are passed over
_SHORTEST = 1e-15  # length of a patch; a blank one's features are then 0, to within rounding


def exponential(renderer: Renderer, step: Embed, x: Any) -> Any:
    """Return `steps.embed` of a batch of one."""
    assert step.landmarks is not None
    patches = patches_by_entry(step.patches, x)
    lengths = np.maximum(np.linalg.norm(patches, axis=0, keepdims=True), _SHORTEST)
    if step.basis is not None:
        patches = renderer.put(step.basis.T, x.dtype) @ patches
    gamma, (height, width, _) = step.parameter, step.inputs
    vectors = np.concatenate([patches * (gamma / lengths), np.log(lengths) - gamma])
    landmarks = np.pad(step.landmarks.T, ((0, 1), (0, 0)), constant_values=1)  # they have length 1

    def activated(rows: slice) -> Any:
        own = vectors[:, rows.start * width : rows.stop * width]
        return np.exp(own.T @ renderer.put(landmarks, x.dtype)).reshape(rows.stop - rows.start, -1)

    bands = spans(height, max(_VALUES // (width * len(step.landmarks)), _BAND // 2))
    if step.pool is None:
        values = np.concatenate([activated(rows) for rows in bands])
    else:
        # Each band of rows gives its part of the outputs that it reaches. The parts are added last.
        down, across = (each.astype(x.dtype) for each in (step.pool.rows, step.pool.cols))
        reached = [np.flatnonzero(down[:, rows].any(axis=1)) for rows in bands]
        parts: Any = [
            _across(across, (down[own, rows] @ activated(rows)).reshape(len(own), width, -1))
            for own, rows in zip(reached, bands, strict=True)
            if len(own)
        ]
        parts = np.concatenate(parts)
        adding = np.arange(len(down))[:, None] == np.concatenate(reached)
        values = _across(adding.astype(x.dtype), parts.reshape(1, len(parts), -1))
    values, is_real = values.reshape(1, *step.shape), step.landmarks.any(axis=1)
    return values if is_real.all() else values * is_real  # a blank landmark gives 0


def patches_by_entry(own: Patches | None, x: Any) -> Any:
    """(entries, positions). In this order, whole rows of pixels are copied at a time."""
    planes = x[0].transpose(2, 0, 1)
    if own is None:
        return planes.reshape(len(planes), -1)
    planes = planes * own.gain
    planes = np.concatenate([_picked(planes, taps, 2) for taps in own.cols.T])
    planes = np.concatenate([_picked(planes, taps, 1) for taps in own.rows.T])
    flat = planes.reshape(len(planes), -1)
    return np.pad(flat, ((0, 1), (0, 0)), constant_values=own.bias) if own.bias else flat


def _picked(planes: Any, taps: np.ndarray, axis: int) -> Any:
    """``planes.take(taps, axis)``, with zeros for the padding. A run of taps is a slice."""
    widths, inside = np.zeros((3, 2), int), np.flatnonzero(taps != PADDING)
    if len(inside) and (np.diff(taps[inside[0] : inside[-1] + 1]) == 1).all():
        widths[axis] = inside[0], len(taps) - 1 - inside[-1]
        run = slice(taps[inside[0]], taps[inside[-1]] + 1)
        return np.pad(planes[(slice(None),) * axis + (run,)], widths)
    widths[axis, 0] = 1
    return np.pad(planes, widths).take(taps - PADDING, axis)


def _across(pool: np.ndarray, values: Any) -> Any:
    """``pool @ values``, without the products of most of its zeros."""
    parts = []
    for rows in spans(len(pool), _BAND if len(pool) > 2 * _BAND else len(pool)):
        used = np.flatnonzero(pool[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1) if len(used) else slice(1)
        parts.append(pool[rows, columns] @ values[:, columns])
    return np.concatenate(parts, axis=1)
