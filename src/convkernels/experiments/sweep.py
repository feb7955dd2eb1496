"""Li et al.'s tables: every depth × radius × kind × flip from one pass through the deepest net."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, product, takewhile
from typing import TYPE_CHECKING, Any

from .._support.checks import whole
from .._support.files import StrPath
from .._support.images import as_images
from .._support.runtime import Runtime
from .._support.symmetry import group_name
from ..exact.preprocessing import PatchFeatures, Whitening
from ..exact.preprocessing.patches import network_input
from ..layers import (
    Activation,
    Dense,
    GlobalAvgPool,
    Layer,
    LocalAvgPool,
    Residual,
    Sequential,
    unnested,
)
from ..learning.fitting import DEFAULT_ALPHA, Job, Request
from ..learning.tasks import Classes
from ..presets import lap_net
from .scoring import accuracies

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = "convkernels-sweep"
VERSION = 1
PAPER_DEPTHS = (5, 8, 11, 14)


@dataclass(frozen=True)
class Cell:
    """One setting's accuracies, as fractions."""

    depth: int
    radius: int
    kind: str
    flip: bool
    accuracy: float  # on the test images
    validation_accuracy: float  # leave-one-out, on the training images

    @property
    def setting(self) -> str:
        flips = ", flips" if self.flip else ""
        return f"{self.kind.upper()}, depth {self.depth}, radius {self.radius}{flips}"


@dataclass(frozen=True)
class SweepResult:
    """The accuracy of each of a sweep's kernels."""

    cells: tuple[Cell, ...]

    @property
    def best(self) -> Cell:
        """The first setting with the highest validation accuracy. The test images have no say."""
        return max(self.cells, key=lambda cell: cell.validation_accuracy)

    def to_dict(self) -> dict[str, Any]:
        cells = [asdict(cell) for cell in self.cells]
        return {"format": FORMAT, "version": VERSION, "best": asdict(self.best), "cells": cells}

    def plot(self) -> "Figure":
        """Test accuracy against radius, with a panel for each kind."""
        from matplotlib.figure import Figure

        kinds = list(dict.fromkeys(cell.kind for cell in self.cells))
        depths = list(dict.fromkeys(cell.depth for cell in self.cells))
        figure = Figure(figsize=(1.5 + 4 * len(kinds), 3.6), layout="constrained")
        panels = figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0]
        for panel, kind in zip(panels, kinds, strict=True):
            for (colour, depth), flip in product(enumerate(depths), (False, True)):
                points = sorted(
                    (cell.radius, 100 * cell.accuracy)
                    for cell in self.cells
                    if (cell.kind, cell.depth, cell.flip) == (kind, depth, flip)
                )
                if points:
                    label = f"depth {depth}" + (", flip" if flip else "")
                    style = "o--" if flip else "o-"
                    panel.plot(*zip(*points, strict=True), style, color=f"C{colour}", label=label)
            panel.set(title=kind.upper(), xlabel="Pooling radius")
            panel.set_xticks(sorted({cell.radius for cell in self.cells}))
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("Test accuracy (%)")
        figure.legend(handles=panels[0].get_lines(), loc="outside right center", frameon=False)
        return figure


def networks(
    shape: tuple[int, ...],
    depths: Iterable[int] | None = None,
    radii: Iterable[int] | None = None,
    step: int = 1,
    gamma: float = 0.0,
    network: Layer | None = None,
) -> tuple[Layer, ...]:
    """One for each depth × radius. ``shape`` is what they see, and the rest are as for `sweep`."""
    radii = range(0, max(shape[:2]) + 4, 4) if radii is None else _several(radii)
    if network is None:
        depths = PAPER_DEPTHS if depths is None else _several(depths)
        channels = shape[2] if gamma else None
        bodies = [lap_net(depth, gamma=gamma, channels=channels)[:-2] for depth in depths]
    else:
        bodies = _prefixes(network, depths)
    radii = [whole("radius", radius, 0) for radius in radii]
    pools = [LocalAvgPool(radius, step) for radius in radii]
    if idle := [radius for radius in radii if 0 < radius < step]:
        warnings.warn(f"step {step} leaves the radii {idle} no shifts to pool over", stacklevel=3)
    return tuple(Sequential(*body, pool, Dense()) for body, pool in product(bodies, pools))


def swept(
    request: Request,
    kinds: Iterable[str],
    flips: Iterable[bool],
    symmetry: str | None = None,
) -> Request:
    """The request in all these forms. A flip is the ``symmetry``, or else the mirror."""
    if symmetry == "none":
        flips = [False]
    groups = tuple(symmetry if flip and symmetry else group_name(flip) for flip in _several(flips))
    return replace(request, kind=_several(kinds), symmetry=groups)


def settings(request: Request) -> list[tuple[int, int, str, bool]]:
    """The depth, radius, kind and flip of each of a sweep's kernels."""
    pools: list[Any] = [unnested(output.network)[-2] for output in request.spec.outputs]
    both = zip(request.spec.outputs, pools, strict=True)
    return [(_activations(net), pool.radius, kind, g != "none") for (net, kind, g), pool in both]


def run(job: Job, y_test: Any) -> SweepResult:
    results = zip(settings(job.request), accuracies(job, y_test), strict=True)
    return SweepResult(tuple(Cell(*setting, *both) for setting, both in results))


def sweep(
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    *,
    depths: Iterable[int] | None = None,
    radii: Iterable[int] | None = None,
    kinds: Iterable[str] = ("nngp", "ntk"),
    flips: Iterable[bool] = (False, True),
    symmetry: str | None = None,
    step: int = 1,
    gamma: float = 0.0,
    network: Layer | None = None,
    standardize: bool = True,
    whitening: Whitening | None = None,
    features: PatchFeatures | None = None,
    alpha: float | str = DEFAULT_ALPHA,
    channel_axis: int | str = "auto",
    dtype: str = "float32",
    backend: str = "auto",
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    store: StrPath | None = None,
) -> SweepResult:
    """The accuracy of `KernelClassifier` for every depth × radius × kind × flip, in one pass.

    Arguments that are not listed here are as for `KernelClassifier`.

    Parameters
    ----------
    depths : by default 5, 8, 11 and 14
    radii : by default 0, 4, 8, … up to the images' side
    kinds, flips, step, gamma
        As for `kernel` and `presets.lap_net`.
    symmetry : str, optional
        The views that the cells with flips average over, in place of the mirror alone.
    network : Layer, optional
        Sweep this in place of `presets.lap_net`. Its own readout is dropped, and a depth is a
        number of activations; by default, all of them.

    Returns
    -------
    SweepResult
        With ``cells``, ``best`` (by leave-one-out), ``to_dict()`` and ``plot()``.
    """
    train, test = as_images(X, channel_axis), as_images(X_test, channel_axis, "X_test")
    grid = networks(network_input(train.shape[1:], features), depths, radii, step, gamma, network)
    steps: dict[str, Any] = {
        "standardize": standardize,
        "whitening": whitening,
        "features": features,
    }
    request = swept(Request(grid, alpha=alpha, dtype=dtype, **steps), kinds, flips, symmetry)
    runtime = Runtime(backend, n_jobs, client, store, progress=progress)
    return run(Job(request, train, Classes.encode(y), runtime, test), y_test)


def _prefixes(network: Layer, depths: Iterable[int] | None) -> list[Sequential]:
    body = list(takewhile(lambda x: not isinstance(x, Dense | GlobalAvgPool), unnested(network)))
    while body and isinstance(body[-1], LocalAvgPool):
        body.pop()
    counts = list(accumulate(map(_activations, body), initial=0))
    depths = counts[-1:] if depths is None else _several(depths)
    for depth in set(depths) - set(counts):
        raise ValueError(f"this network can be cut at depths {sorted(set(counts))}, not at {depth}")
    return [Sequential(*body[: None if d == counts[-1] else counts.index(d)]) for d in depths]


def _several(values: Any) -> tuple[Any, ...]:
    """One value or many, without repeats."""
    single = isinstance(values, str) or not isinstance(values, Iterable)
    return (values,) if single else tuple(dict.fromkeys(values))


def _activations(layer: Layer) -> int:
    if isinstance(layer, Sequential):
        return sum(map(_activations, layer))
    return (
        _activations(layer.body) if isinstance(layer, Residual) else isinstance(layer, Activation)
    )
