"""Li et al.'s tables: every depth × radius × kind × flip from one pass through the deepest net."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import accumulate, product, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import whole
from .._files import StrPath
from .._images import as_images
from .._progress import showing
from ..estimators import fitting
from ..estimators.assessment import check_shared_labels, same_labels
from ..estimators.classifier import one_hot
from ..features import ZCA, PatchFeatures, Preprocessing
from ..gram import Gram, KernelSpec, Runtime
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
from ..presets import lap_net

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


@dataclass(frozen=True)
class Grid:
    """The settings of a sweep. See `sweep`."""

    depths: Iterable[int] | None = None
    radii: Iterable[int] | None = None
    kinds: Iterable[str] = ("nngp", "ntk")
    flips: Iterable[bool] = (False, True)
    step: int = 1
    gamma: float = 0.0
    network: Layer | None = None

    def networks(self, image_shape: tuple[int, ...]) -> dict[tuple[int, int], Layer]:
        """The network for each (depth, radius)."""
        radii = range(0, max(image_shape[:2]) + 4, 4) if self.radii is None else self.radii
        if self.network is None:
            channels = image_shape[2] if self.gamma else None
            depths = PAPER_DEPTHS if self.depths is None else _several(self.depths)
            bodies = {d: lap_net(d, gamma=self.gamma, channels=channels)[:-2] for d in depths}
        else:
            bodies = _prefixes(self.network, self.depths)
        return {
            (depth, whole("radius", radius, 0)): Sequential(
                *body, LocalAvgPool(radius, self.step), Dense()
            )
            for (depth, body), radius in product(bodies.items(), _several(radii))
        }


class Sweep:
    """A sweep whose cost can be asked before it is run."""

    def __init__(
        self,
        grid: Grid,
        steps: Preprocessing,
        images: tuple[np.ndarray, np.ndarray],
        dtype: str,
        runtime: Runtime,
    ) -> None:
        shape = images[0].shape[1:]
        networks = grid.networks(steps.features.output_shape(shape) if steps.features else shape)
        kinds, flips = _several(grid.kinds), _several(grid.flips)
        self.settings = list(product(networks, kinds, flips))
        if not self.settings:
            raise ValueError("a sweep needs at least one depth, radius, kind and flip")
        if images[1].shape[1:] != shape:
            raise ValueError(
                f"the training images have shape {shape}, the test images {images[1].shape[1:]}"
            )
        spec = KernelSpec(tuple(networks.values()), kinds, flips, True, dtype, steps.features)
        train, test = (steps.apply(each, spec.dtype) for each in images)
        self.train, self.test = Gram(spec, train, None, runtime), Gram(spec, test, train, runtime)

    def run(self, y: Any, y_test: Any, alpha: float | str, store: StrPath | None) -> SweepResult:
        classes, targets = one_hot(y)
        for name, labels, gram in (("y", targets, self.train), ("y_test", y_test, self.test)):
            if len(labels) != len(gram.x):
                raise ValueError(f"{name} has {len(labels)} labels for {len(gram.x)} images")
        y_test = np.ravel(y_test)
        check_shared_labels(classes, y_test)
        rows = fitting.rows_to_leave_out(len(targets))
        weights, validation = [], []
        for posterior in fitting.posteriors(self.train, targets, alpha, store):
            guesses = posterior.leave_one_out(rows).argmax(axis=1)
            validation.append(float(np.mean(guesses == targets[rows].argmax(axis=1))))
            weights.append(posterior.weights)
            del posterior  # so that two factors are never held at once
        scores = fitting.predictions(self.test, weights, store)
        accuracies = same_labels(classes[scores.argmax(axis=2)], y_test).mean(axis=1).tolist()
        results = zip(self.settings, accuracies, validation, strict=True)
        cells = (Cell(d, c, kind, flip, test, held) for ((d, c), kind, flip), test, held in results)
        return SweepResult(tuple(cells))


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
    step: int = 1,
    gamma: float = 0.0,
    network: Layer | None = None,
    standardize: bool = True,
    whitening: ZCA | None = None,
    features: PatchFeatures | None = None,
    alpha: float | str = fitting.DEFAULT_ALPHA,
    channel_axis: int | str = "auto",
    dtype: str = "float32",
    backend: str = "auto",
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
    store: StrPath | None = None,
) -> SweepResult:
    """The accuracy of `KernelClassifier` for every depth × radius × kind × flip, in one pass.

    Parameters
    ----------
    depths : by default 5, 8, 11 and 14
    radii : by default 0, 4, 8, … up to the images' side
    kinds, flips, step, gamma
        As for `kernel` and `presets.lap_net`.
    network : Layer, optional
        Sweep this in place of `presets.lap_net`. Its own readout is dropped, and a depth is a
        number of activations; by default, all of them.

    The rest are as for `KernelClassifier`.

    Returns
    -------
    SweepResult
        With ``cells``, ``best`` (by leave-one-out), ``to_dict()`` and ``plot()``.
    """
    images = as_images(X, channel_axis), as_images(X_test, channel_axis, "X_test")
    steps = Preprocessing.fit(images[0], standardize, 1.0, whitening, features)
    grid = Grid(depths, radii, kinds, flips, step, gamma, network)
    with showing(progress):
        job = Sweep(grid, steps, images, dtype, Runtime(backend, n_jobs, client))
        return job.run(y, y_test, alpha, store)


def _prefixes(network: Layer, depths: Iterable[int] | None) -> dict[int, Sequential]:
    body = list(takewhile(lambda x: not isinstance(x, Dense | GlobalAvgPool), unnested(network)))
    while body and isinstance(body[-1], LocalAvgPool):
        body.pop()
    counts = list(accumulate(map(_activations, body), initial=0))
    depths = counts[-1:] if depths is None else _several(depths)
    for depth in set(depths) - set(counts):
        raise ValueError(f"this network can be cut at depths {sorted(set(counts))}, not at {depth}")
    ends = {depth: len(body) if depth == counts[-1] else counts.index(depth) for depth in depths}
    return {depth: Sequential(*body[:end]) for depth, end in ends.items()}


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
