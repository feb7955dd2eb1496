"""The pictures that `auto` surveys, and a kernel's leave-one-out error on them.

The measure is the squared error, which on few pictures is steadier than accuracy.
"""

from typing import NamedTuple

import numpy as np

from ....gp import Sampling
from ....gp.spectrum import Spectrum, left_out_residuals
from ...kernels.gaussian import CONSTANT
from ...model import Examples
from ...model.held_out import typical_weight
from . import settings


def stratified(examples: Examples, most: int, seed: int) -> np.ndarray:
    """Return at most so many rows, in order. They are random, but no class is left short."""
    rng, (fewest, enough) = np.random.default_rng(seed), settings.SAMPLE.per_class
    rows, strata = rng.permutation(examples.present), _strata(examples)
    count = strata[rows].max() + 1
    sure = int(np.clip(most // (2 * count), fewest, enough))
    turns = np.zeros(count, int)
    if count > most // fewest:  # only some classes have room
        turns = rng.permutation(count) // (most // fewest)
    by_stratum = np.argsort(strata[rows], kind="stable")
    ordered, places = strata[rows][by_stratum], np.empty(len(rows), int)
    places[by_stratum] = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
    return np.sort(rows[np.lexsort((places >= sure, turns[strata[rows]]))[:most]])


def _strata(examples: Examples) -> np.ndarray:
    """Each picture's class, or the band that its first measurement lies in."""
    if examples.task.classes is not None:
        return examples.strata
    edges = np.histogram_bin_edges(examples.labels[examples.present], settings.SAMPLE.bands)
    return np.digitize(examples.labels, edges[1:-1])


class Sample(NamedTuple):
    """Some pictures' targets. Its methods take kernel matrices that lack the constant."""

    targets: np.ndarray
    sampling: Sampling
    loss_weights: np.ndarray  # each picture's weight in the error
    classes: np.ndarray | None = None  # each picture's, as an index
    units: np.ndarray | float = 1.0  # that the targets were divided by
    outputs: np.ndarray | slice = slice(None)  # that they have: of many classes, only those sampled

    @classmethod
    def of(cls, examples: Examples, rows: np.ndarray) -> "Sample":
        """Measurements are standardised, so that each counts alike whatever its unit."""
        task, sampling, targets = examples.task, examples.sampling[rows], examples.targets[rows]
        loss_weights = examples.judged(rows) / sampling.noise(len(rows))
        if task.classes is None:
            centred, units = targets - task.centre(examples), task.units(targets)
            return cls(centred / units, sampling, loss_weights, units=units)
        outputs = np.unique(classes := examples.strata[rows])
        return cls(targets[:, outputs].astype(float), sampling, loss_weights, classes, 1, outputs)

    @property
    def unit(self) -> float:
        """The ridge's unit: a typical picture's weight."""
        return typical_weight(self.sampling.weights)

    def residuals(self, kernel: np.ndarray, alpha: float | None = None) -> np.ndarray:
        """The targets less their left-out predictions, by default with a small ridge."""
        alpha = settings.SURVEY.plain_ridge * self.unit if alpha is None else alpha
        ridge = max(alpha, settings.SURVEY.least_ridge * self.unit)
        matrix = kernel.astype(float) + CONSTANT
        return left_out_residuals(matrix, self.targets, ridge, self.sampling)

    def error(self, residuals: np.ndarray) -> float:
        return float(self.loss_weights @ np.square(residuals).sum(axis=1))

    def ridges(self, spectrum: Spectrum, steps: int = 2) -> np.ndarray:
        """The ridges to try, in so many steps a decade."""
        ridges = self.unit * settings.SURVEY.least_ridge * 10 ** np.arange(0, 5.51, 1 / steps)
        return np.maximum(ridges, -2 * spectrum.values[0])  # above the rounding

    def errors(self, kernel: np.ndarray, steps: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Ridges in so many steps a decade, and the error with each."""
        if not self.loss_weights.any():
            return np.array([settings.SURVEY.least_trial_ridge * self.unit]), np.zeros(1)
        spectrum = Spectrum(kernel.astype(float) + CONSTANT, self.targets, self.sampling)
        ridges = self.ridges(spectrum, steps)
        return ridges, np.array([self.error(spectrum.residuals(each)) for each in ridges])

    def ridge(self, kernel: np.ndarray) -> tuple[float, float]:
        """The best ridge, and its error."""
        ridges, errors = self.errors(kernel)
        return float(ridges[errors.argmin()]), float(errors.min())
