"""Weighing candidate kernels by leave-one-out on a sample, and allowing for having done so.

The measure is the squared error, which on few pictures is steadier than accuracy.
"""

from typing import NamedTuple

import numpy as np

from ....gp import Sampling
from ....gp.spectrum import Spectrum, inverse_root, left_out_residuals
from ...kernels.gaussian import CONSTANT
from ...model import Examples
from ...model.held_out import typical_weight

_LEAST_RIDGE = 1e-5
_LEAST_TRIAL_RIDGE = 0.005  # with less, the shares chase the rounding and the near-ties
_STEPS, _RATE, _LONGEST_STEP = 8, 10.0, 2.0  # of the exponentiated gradient
_MOST_PARTS, _LEAST_SHARE = 6, 0.03
_FOLDS = 5


class Sample(NamedTuple):
    targets: np.ndarray
    sampling: Sampling
    loss_weights: np.ndarray  # each picture's weight in the error

    @classmethod
    def of(cls, examples: Examples, rows: np.ndarray, units: np.ndarray) -> "Sample":
        sampling, mean = examples.sampling[rows], examples.task.centre(examples)
        loss_weights = examples.judged(rows) / sampling.noise(len(rows))
        return cls((examples.targets[rows] - mean) / units, sampling, loss_weights)

    @property
    def unit(self) -> float:
        """The ridge's unit: a typical picture's weight."""
        return 1.0 if self.sampling.weights is None else typical_weight(self.sampling.weights)

    def residuals(self, kernel: np.ndarray, alpha: float) -> np.ndarray:
        """``kernel`` lacks the constant, as it does throughout this module."""
        ridge = max(alpha, _LEAST_RIDGE * self.unit)
        return left_out_residuals(
            kernel.astype(float) + CONSTANT, self.targets, ridge, self.sampling
        )

    def error(self, residuals: np.ndarray) -> float:
        return float(self.loss_weights @ np.square(residuals).sum(axis=1))

    def errors(self, kernel: np.ndarray, steps: int = 2) -> tuple[np.ndarray, np.ndarray]:
        """Ridges in so many steps a decade, and the error with each."""
        if not self.loss_weights.any():
            return np.array([_LEAST_TRIAL_RIDGE * self.unit]), np.zeros(1)
        spectrum = Spectrum(kernel.astype(float) + CONSTANT, self.targets, self.sampling)
        ridges = self.unit * _LEAST_RIDGE * 10 ** np.arange(0, 5.51, 1 / steps)
        ridges = np.maximum(ridges, -2 * spectrum.values[0])  # above the rounding
        return ridges, np.array([self.error(spectrum.residuals(each)) for each in ridges])

    def ridge(self, kernel: np.ndarray) -> tuple[float, float]:
        """The best ridge, and its error."""
        ridges, errors = self.errors(kernel)
        return float(ridges[errors.argmin()]), float(errors.min())


class Verdict(NamedTuple):
    symmetry: str
    shares: np.ndarray  # of the candidates; all but a few are 0
    alpha: float


class Survey(NamedTuple):
    kernels: dict[str, np.ndarray]  # for each symmetry, the candidates' matrices: (count, m, m)
    prior: np.ndarray  # the shares to start from
    handicaps: dict[str, float]  # a factor for each symmetry's error
    alpha: float | None

    def judge(self, sample: Sample, rows: np.ndarray | slice = slice(None)) -> Verdict:
        """Choose as if there were only these ``rows``, which ``sample`` describes."""
        evenly = {g: sample.ridge(self.mixed(g, self.prior)[rows][:, rows]) for g in self.kernels}
        symmetry = min(evenly, key=lambda group: evenly[group][1] * self.handicaps[group])
        kernels = self.kernels[symmetry][:, rows][:, :, rows]
        ridge = evenly[symmetry][0] if self.alpha is None else self.alpha
        shares = _shares(kernels, self.prior, sample, max(ridge, _LEAST_TRIAL_RIDGE * sample.unit))
        ridge = sample.ridge(_mixed(kernels, shares))[0] if self.alpha is None else self.alpha
        return Verdict(symmetry, shares, ridge)

    def mixed(self, symmetry: str, shares: np.ndarray) -> np.ndarray:
        return _mixed(self.kernels[symmetry], shares)

    def selection_bias(
        self, verdict: Verdict, examples: Examples, rows: np.ndarray, units: np.ndarray
    ) -> np.ndarray:
        """Each fold is scored with the choice that the other folds make."""
        sample = Sample.of(examples, rows, units)

        def residuals(symmetry: str, shares: np.ndarray, alpha: float) -> np.ndarray:
            return sample.residuals(self.mixed(symmetry, shares), alpha)

        result, folds = residuals(*verdict), sample.sampling.folds(len(rows), _FOLDS)
        for fold in np.unique(folds):
            rest = np.flatnonzero(folds != fold)
            theirs = (
                self.judge(Sample.of(examples, rows[rest], units), rest) if len(rest) else verdict
            )
            result[folds == fold] -= residuals(*theirs)[folds == fold]
        return result * units


def _mixed(kernels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.tensordot(shares.astype(kernels.dtype), kernels, 1)


def _shares(kernels: np.ndarray, shares: np.ndarray, sample: Sample, alpha: float) -> np.ndarray:
    """A few steps of exponentiated gradient. More would fit the sample's noise."""
    for _ in range(_STEPS):
        error, gradient = _slope(_mixed(kernels, shares), sample, alpha)
        if not error:
            break
        slopes = (
            kernels.reshape(len(kernels), -1) @ (gradient / error).astype(kernels.dtype).ravel()
        )
        steps = np.clip(-_RATE * (slopes - shares @ slopes), -_LONGEST_STEP, _LONGEST_STEP)
        shares = shares * np.exp(steps) / (shares @ np.exp(steps))
    kept = np.argsort(-shares, kind="stable")[:_MOST_PARTS]
    result = np.zeros(len(shares))
    result[kept] = shares[kept] * (shares[kept] >= _LEAST_SHARE * shares[kept].sum())
    return result / result.sum()


def _slope(kernel: np.ndarray, sample: Sample, alpha: float) -> tuple[float, np.ndarray]:
    """The left-out error, and its gradient in the kernel's entries.

    With A the inverse matrix, w = A y and each group's residuals r = A_GG⁻¹ w, the gradient is
    2 A (s rᵀ within groups) A − 2 A s wᵀ, where s = A_GG⁻¹ (say · r).
    """
    targets, sampling, loss_weights = sample
    root = inverse_root(kernel.astype(float) + CONSTANT, alpha, sampling)
    inverse = root @ root.T
    r = sampling.solve_group_blocks(root, w := inverse @ targets)[0]
    s, numbers = (
        sampling.solve_group_blocks(root, loss_weights[:, None] * r)[0],
        sampling.numbers(len(r)),
    )
    within = s @ r.T * (numbers[:, None] == numbers)
    left = inverse * within.diagonal() if sampling.groups is None else inverse @ within
    return sample.error(r), 2 * (left @ inverse - inverse @ s @ w.T)
