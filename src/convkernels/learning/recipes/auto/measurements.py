"""What `auto` does for measurements: absurd ones, their roots, and wild extrapolation."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ...._support.warnings import warn
from ....gp.spectrum import Spectrum
from ...kernels.gaussian import CONSTANT, Gaussian
from ...kernels.parts import SHARPNESS
from ...model import Examples, Warp
from . import settings
from .sample import Sample


def without_absurd(examples: Examples, names: Any = None) -> Examples:
    """Return the examples with any absurd measurement withheld, and warn of it by its name."""
    values, is_absurd = examples.targets[examples.present], np.zeros(examples.targets.shape, bool)
    is_absurd[examples.present] = np.stack([_absurd(each) for each in values.T], axis=1)
    if not (withheld := is_absurd.max(axis=1)).any():
        return examples
    rows, columns = np.nonzero(is_absurd)
    listed = ", ".join(
        f"{f'picture {row}' if names is None else names[row]} ({examples.targets[row, column]:g})"
        for row, column in zip(rows[:5], columns[:5], strict=True)
    )
    usual = values[~withheld[examples.present], columns[0]]
    warn(
        f"not learning from {listed}{', …' * (len(rows) > 5)}, since the other values lie between "
        f"{usual.min():g} and {usual.max():g}; correct the label, or if it is right, add more "
        "pictures of large and middling values"
    )
    if examples.withheld is not None:
        withheld |= examples.withheld
    return replace(examples, withheld=withheld)


def _absurd(values: np.ndarray) -> np.ndarray:
    """Booleans: the few values that lie beyond a gap which even a Pareto tail would hardly leave.

    In such a tail, k times the log of the ratio of the k-th furthest value to the next is
    exponential, with one mean for all k (Hill 1975). That is estimated from the gaps further in.
    """
    own, distances = settings.MEASUREMENTS, np.abs(values - np.median(values))
    furthest = np.sort(distances[distances > 0])[::-1]
    ratios = furthest[:-1] / furthest[1:]
    gaps = np.log(ratios) * np.arange(1, len(furthest))
    terms = max(own.least_gaps, len(values) // 10)
    for count in range(min(int(own.most_absurd * len(values)) + 1, len(gaps) - terms), 0, -1):
        is_wide = ratios[count - 1] >= own.least_ratio * count
        if is_wide and gaps[count - 1] >= own.surprise * gaps[count : count + terms].mean():
            return np.asarray(distances >= furthest[count - 1])
    return np.zeros(len(values), bool)


def warp_for(examples: Examples, rows: np.ndarray, kernels: Iterable[np.ndarray]) -> Warp:
    """Choose the outputs whose roots are fitted, by these kernels' errors on the sampled rows."""
    plain, known = Warp.of(examples.targets[examples.present]), Sample.of(examples, rows)
    rooted, values = replace(plain, roots=plain.floors == 0), examples.targets[rows]
    if not rooted.roots.any() or not known.loss_weights.any():
        return plain
    both, errors = np.hstack([values, rooted.encode(values)]), []
    for kernel in kernels:
        spectrum = Spectrum(kernel.astype(float) + CONSTANT, both - both.mean(0), known.sampling)
        for ridge in known.ridges(spectrum):
            direct, roots = np.hsplit(both - spectrum.residuals(ridge), 2)
            misses = np.array([plain.decode(direct), rooted.decode(roots)]) - values
            errors.append(known.loss_weights @ np.square(misses))
    without, with_roots = np.min(errors, axis=0)
    return replace(plain, roots=with_roots < (1 - settings.MEASUREMENTS.root_gain) * without)


def reined_in(kernel: Gaussian, points: np.ndarray) -> Gaussian:
    """Return the kernel with each flattened part confined to the radius of these points.

    A flat kernel goes on linearly however strange a picture is, and then errs without bound.
    """
    parts = list(kernel.parts)
    for index, part in enumerate(parts):
        if part.sharpness < SHARPNESS:
            radius = math.sqrt(points[str(index)]["square"].max())
            parts[index] = replace(part, radius=radius or None)
    return replace(kernel, parts=tuple(parts))
