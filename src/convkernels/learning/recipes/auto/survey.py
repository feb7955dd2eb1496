"""Weighing candidate kernels by leave-one-out on a sample, and allowing for having done so."""

from typing import NamedTuple

import numpy as np

from ....gp.spectrum import inverse_root
from ...kernels.gaussian import CONSTANT
from ...model import Examples
from . import settings
from .sample import Sample
from .symmetry import erases

_FOLDS = 5


class Start(NamedTuple):
    """A kernel to improve on. A candidate that has no share here gets none."""

    shares: np.ndarray
    flattening: np.ndarray  # a factor for each candidate's sharpness
    handicap: float = 1.0  # a factor for its error


class Verdict(NamedTuple):
    """What a survey chose."""

    symmetry: str
    shares: np.ndarray  # of the candidates; all but a few are 0
    flattening: np.ndarray  # a factor for the sharpness of each
    alpha: float


class Survey(NamedTuple):
    """The candidates' kernel matrices on a sample, and how to choose among them."""

    # For each symmetry, with the fewest views first, the candidates' matrices: (count, m, m).
    kernels: dict[str, np.ndarray]
    starts: list[Start]  # the first chooses the symmetry, and is not flattened
    handicaps: dict[str, float]  # a factor for each symmetry's error
    alpha: float | None = None

    def judge(self, sample: Sample, rows: np.ndarray | slice = slice(None)) -> Verdict:
        """Choose as if there were only these ``rows``, which ``sample`` describes."""
        symmetry, first = self._symmetry(sample, rows)
        kernels = self.kernels[symmetry][:, rows][:, :, rows]
        others = (_mixed(_flat(kernels, each.flattening), each.shares) for each in self.starts[1:])
        ridges, errors = np.array([first, *map(sample.ridge, others)]).T
        best = np.argmin(errors * [each.handicap for each in self.starts])
        prior, flattening, _ = self.starts[best]
        kernels, ridge = (
            _flat(kernels, flattening),
            ridges[best] if self.alpha is None else self.alpha,
        )
        least = settings.SURVEY.least_trial_ridge * sample.unit
        shares = _shares(kernels, prior, sample, max(ridge, least))
        ridge = sample.ridge(_mixed(kernels, shares))[0] if self.alpha is None else self.alpha
        return Verdict(symmetry, shares, flattening, ridge)

    def _symmetry(
        self, sample: Sample, rows: np.ndarray | slice
    ) -> tuple[str, tuple[float, float]]:
        """The symmetry with the least error that erases no class, and its ridge and that error."""
        names, mixed = list(self.kernels), [each[rows][:, rows] for each in self.at_the_start()]
        found = [sample.ridge(each) for each in mixed]
        errors = [
            error * self.handicaps[name] for name, (_, error) in zip(names, found, strict=True)
        ]
        order = np.argsort(errors, kind="stable")
        best = next(k for k in order if not erases(sample, mixed[k], mixed[:k]))
        return names[best], found[best]

    def at_the_start(self) -> list[np.ndarray]:
        """Each symmetry's matrix, with the first start's shares."""
        return [_mixed(each, self.starts[0].shares) for each in self.kernels.values()]

    def kernel(self, verdict: Verdict) -> np.ndarray:
        """The verdict's matrix on the whole sample."""
        kept = np.flatnonzero(verdict.shares)
        kernels = _flat(self.kernels[verdict.symmetry][kept], verdict.flattening[kept])
        return _mixed(kernels, verdict.shares[kept])

    def selection_bias(self, verdict: Verdict, examples: Examples, rows: np.ndarray) -> np.ndarray:
        """Each fold is scored with the choice that the other folds make."""
        sample = Sample.of(examples, rows)

        def residuals(choice: Verdict) -> np.ndarray:
            return sample.residuals(self.kernel(choice), choice.alpha)

        result, folds = residuals(verdict), sample.sampling.folds(len(rows), _FOLDS)
        for fold in np.unique(folds):
            rest = np.flatnonzero(folds != fold)
            theirs = self.judge(Sample.of(examples, rows[rest]), rest) if len(rest) else verdict
            result[folds == fold] -= residuals(theirs)[folds == fold]
        bias = np.zeros((len(rows), examples.targets.shape[1]))
        bias[:, sample.outputs] = result * sample.units
        return bias


def _mixed(kernels: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.tensordot(shares.astype(kernels.dtype), kernels, 1)


def _flat(kernels: np.ndarray, flattening: np.ndarray) -> np.ndarray:
    """A Gaussian kernel with a share of its sharpness is that power of it."""
    if (flattening == 1).all():
        return kernels
    return kernels ** flattening.astype(kernels.dtype)[:, None, None]


def _shares(kernels: np.ndarray, shares: np.ndarray, sample: Sample, alpha: float) -> np.ndarray:
    """Return the shares after a few steps of exponentiated gradient, less the smallest."""
    own = settings.SURVEY
    for _ in range(own.steps):
        error, gradient = _slope(_mixed(kernels, shares), sample, alpha)
        if not error:
            break
        relative = (gradient / error).astype(kernels.dtype).ravel()
        slopes = kernels.reshape(len(kernels), -1) @ relative
        steps = np.clip(-own.rate * (slopes - shares @ slopes), -own.longest_step, own.longest_step)
        shares = shares * np.exp(steps) / (shares @ np.exp(steps))
    kept = np.argsort(-shares, kind="stable")[: own.most_parts]
    result = np.zeros(len(shares))
    result[kept] = shares[kept] * (shares[kept] >= own.least_share * shares[kept].sum())
    return result / result.sum()


def _slope(kernel: np.ndarray, sample: Sample, alpha: float) -> tuple[float, np.ndarray]:
    """The left-out error, and its gradient in the kernel's entries.

    With A the inverse matrix, w = A y and each group's residuals r = A_GG⁻¹ w, the gradient is
    2 A (s rᵀ within groups) A − 2 A s wᵀ, where s = A_GG⁻¹ (loss_weights · r).
    """
    targets, sampling, loss_weights = sample[:3]
    root = inverse_root(kernel.astype(float) + CONSTANT, alpha, sampling)
    inverse = root @ root.T
    r = sampling.solve_group_blocks(root, w := inverse @ targets)[0]
    s = sampling.solve_group_blocks(root, loss_weights[:, None] * r)[0]
    numbers = sampling.numbers(len(r))
    within = s @ r.T * (numbers[:, None] == numbers)
    left = inverse * within.diagonal() if sampling.groups is None else inverse @ within
    return sample.error(r), 2 * (left @ inverse - inverse @ s @ w.T)
