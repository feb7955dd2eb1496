"""A Gaussian process on pictures: all that prediction needs, and all that a model file holds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._support.checks import real
from ..._support.progress import showing, track
from ..._support.runtime import Runtime
from ...features import Pictures
from ...features.descriptions import Overview
from ...features.novelty import SAMPLE, MemoryBank
from ...gp import Solution, probabilities
from ...gp.matrix import spans
from ..kernels import Kernel
from ..solvers import Problem, planner
from .examples import Examples
from .held_out import HeldOut, typical_weight
from .intake import Intake

_BATCH_VALUES, _BATCH_PICTURES = 25_000_000, 512  # of `Kernel.cross` at a time
_MAPS = 16  # of evidence at a time


@dataclass(frozen=True, eq=False)
class Method:
    """All that a result depends on, besides the data."""

    kernel: Kernel
    alpha: float | str  # "auto" leaves the ridge to the solver
    centred: bool = False  # whether the prior mean is that of the targets, and not 0
    noisy: bool = False  # whether error bars are a new measurement's, and not the function's
    # What each picture's left-out scores gain if it has no say in choosing the method either. On
    # the whole that makes them worse, by as much as the choosing flatters them.
    selection_bias: np.ndarray | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """Its methods take (M, H, W, C) images that `Intake.admit` has returned."""

    method: Method  # with a number for the ridge
    intake: Intake
    examples: Examples
    points: np.ndarray | None  # a file leaves them out if they are pictures, and not needed
    landmarks: np.ndarray | None = None  # the rows of the basis, if it is not all the points
    weights: np.ndarray  # (basis or features, outputs)
    offset: np.ndarray  # the prior mean of each output
    jitter: float
    residual: float
    held: HeldOut | None = None  # None in a model from an older file
    temperature: float = 1.0
    scales: np.ndarray | None = None  # of each output's variances; by default the likeliest
    typical_error: np.ndarray | None = None  # for a regressor that has no points
    memory_bank: MemoryBank | None = None
    thumbnails: np.ndarray | None = None
    parameters: dict[str, Any] = field(default_factory=dict)  # those of its estimator
    _memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def solve(
        cls,
        method: Method,
        intake: Intake,
        examples: Examples,
        points: np.ndarray,
        runtime: Runtime,
    ) -> Self:
        """Find the weights for these points, and calibrate on the left-out scores."""
        offset = examples.mean() * (method.centred and examples.classes is None)
        problem = _problem(points, examples, offset, method.alpha, runtime)
        solver = planner.plan(method.kernel, problem)
        solution = solver.solve()
        held = HeldOut.of(solution, examples, offset, method.selection_bias)
        # The likelihood takes a group's pictures for independent, and can't know of the choosing.
        calibrates = examples.sampling.groups is not None or method.noisy
        noise = (solution.alpha + solution.jitter) / typical_weight(examples.sampling.weights)
        model = cls(
            method=replace(method, alpha=solution.alpha),
            intake=intake,
            examples=examples,
            points=points,
            landmarks=solver.landmarks,
            weights=solution.weights,
            offset=offset,
            jitter=solution.jitter,
            residual=solution.residual,
            held=held,
            temperature=1.0 if examples.classes is None else held.temperature(),
            scales=held.scales(solution, noise)
            if calibrates and examples.classes is None
            else None,
        )
        model._memo["solution"] = solution
        return model

    def having(self, **changes: Any) -> Self:
        """A copy with fields that don't bear on the solution changed."""
        model = replace(self, **changes)
        model._memo.update(self._memo)
        return model

    def __str__(self) -> str:
        return f"{self.kernel}, with the ridge {self.alpha:.2g}"

    @property
    def kernel(self) -> Kernel:
        return self.method.kernel

    @property
    def alpha(self) -> float:
        return float(self.method.alpha)

    @property
    def rank(self) -> Any:
        return self.parameters["rank"]

    @property
    def classes(self) -> np.ndarray | None:
        return self.examples.classes

    @cached_property
    def basis(self) -> Any:
        """The points that carry the weights, or None if features carry them."""
        points = self.kernel.basis(self.points)
        return points if points is None or self.landmarks is None else points[self.landmarks]

    @property
    def pictures(self) -> np.ndarray | None:
        """The training pictures, if the model holds them."""
        return self.kernel.pictures_in(self.points)

    @property
    def needs_pictures(self) -> bool:
        """Whether it cannot predict without the training pictures."""
        return self.pictures is not None and self.basis is not None

    @property
    def gallery(self) -> np.ndarray | None:
        """The training pictures or small copies of them, if the model holds any."""
        return self.thumbnails if self.pictures is None else self.pictures

    def training_points(self) -> np.ndarray:
        if self.points is None:
            raise ValueError(
                "this model with a rank was saved without its training pictures, so it has no "
                "variances, likelihood or leave-one-out and takes no more pictures; fit it again, "
                "and keep the pictures when you save it"
            )
        return self.points

    def solution(self, runtime: Runtime) -> Solution:
        """The factorised system. A file leaves it out, so a loaded model solves it again."""
        if "solution" not in self._memo:
            ridge, points = self.alpha + self.jitter, self.training_points()
            problem = _problem(points, self.examples, self.offset, ridge, runtime)
            with showing(runtime.progress):
                self._memo["solution"] = planner.with_basis(
                    self.kernel, problem, self.landmarks
                ).solve()
        return self._memo["solution"]

    def held_out(self, runtime: Runtime, among: np.ndarray | None = None) -> HeldOut:
        if self.held and among is None:
            return self.held
        known = self.examples, self.offset, self.method.selection_bias, among
        return HeldOut.of(self.solution(runtime), *known)

    def leave_one_out(self, runtime: Runtime, rows: np.ndarray | None = None) -> np.ndarray:
        """Return training pictures' scores, each from a model fitted on all the other groups."""
        with showing(runtime.progress):
            return self.solution(runtime).leave_one_out(rows) + self.offset

    def novelty(self, runtime: Runtime) -> MemoryBank:
        """What gives the novelty scores. A model that holds pictures makes it on first use."""
        if self.memory_bank is None and "watch" not in self._memo:
            self.kernel.require_pictures("find unfamiliar ones")
            pictures = Pictures(self.training_points(), runtime)
            self._memo["watch"] = memory_bank_for(pictures, self.examples, self.kernel.symmetry)
        return self.memory_bank or self._memo["watch"]

    def scores(self, pictures: Pictures) -> np.ndarray:
        """Return the predictive mean, of shape (M, outputs)."""
        with showing(pictures.runtime.progress):
            return self.kernel.scores(pictures, self.basis, self.weights) + self.offset

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return probabilities(scores, self.temperature)

    def cross(self, pictures: Pictures) -> np.ndarray:
        return self.kernel.cross(self.kernel.embed(pictures), self.basis, pictures.runtime)

    def mean_and_variance(
        self, pictures: Pictures, prior: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores, and the function's variance at a scale of 1. ``prior`` is K(z, z)."""
        runtime, kernel, means, variances = pictures.runtime, self.kernel, [], []
        solution = self.solution(runtime)
        size = min(-(-_BATCH_VALUES // len(self.weights)), _BATCH_PICTURES)
        with showing(runtime.progress), track("Test images", len(pictures)) as advance:
            for batch in spans(len(pictures), size):
                points = kernel.embed(pictures[batch])
                diagonal = kernel.prior(points, runtime, False) if prior is None else prior[batch]
                cross = kernel.cross(points, self.basis, runtime)
                means.append(cross @ self.weights + self.offset)
                variances.append(solution.variance(cross, diagonal) / solution.scale)
                advance(len(cross))
        return np.concatenate(means), np.concatenate(variances)

    def mean_and_covariance(
        self, pictures: Pictures, prior: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same with the joint covariance. ``prior`` is K(Z, Z)."""
        runtime, kernel = pictures.runtime, self.kernel
        with showing(runtime.progress):
            solution, points = self.solution(runtime), kernel.embed(pictures)
            prior = kernel.prior(points, runtime, True) if prior is None else prior
            cross = kernel.cross(points, self.basis, runtime)
            covariance = solution.covariance(cross, prior) / solution.scale
        return cross @ self.weights + self.offset, covariance

    @property
    def noise(self) -> float:
        """The variance that a typical measurement adds to the function's, at a scale of 1."""
        weights, ridge = self.examples.sampling.weights, self.alpha + self.jitter
        if self.held is None and weights is not None:  # as older files had it
            return float(ridge * np.median(1 / weights[weights > 0]))
        return ridge / typical_weight(weights)

    def output_scales(self, runtime: Runtime, amplitude: float | None = None) -> np.ndarray:
        """Each output's factor for its variances: the fitted one, or else ``amplitude``."""
        if amplitude is not None:
            return np.full(len(self.offset), real("amplitude", amplitude, 0))
        return self.solution(runtime).scales if self.scales is None else self.scales

    def evidence(self, pictures: Pictures, outputs: np.ndarray) -> np.ndarray:
        """Return each pixel's part, (M, H, W), in the score of each picture's own output.

        A class's score is taken over the mean of all the classes' scores.
        """
        count = self.weights.shape[1]
        mixes = np.eye(count)[outputs] - (self.classes is not None) / count
        maps = (
            self.kernel.evidence(pictures[batch], self.basis, mixes[batch] @ self.weights.T)
            for batch in spans(len(pictures), _MAPS)
        )
        return np.concatenate(list(maps))


def memory_bank_for(pictures: Pictures, examples: Examples, symmetry: str) -> MemoryBank:
    rows = np.random.default_rng(0).permutation(examples.present)[:SAMPLE]
    sample = pictures[rows].on_cpu()
    return MemoryBank.of_whole_pictures(
        Overview.learn(sample, symmetry), sample, examples.sampling[rows]
    )


def _problem(
    points: np.ndarray, examples: Examples, offset: np.ndarray, alpha: float | str, runtime: Runtime
) -> Problem:
    present = examples.sampling.present(len(examples))[:, None]
    targets = np.where(present, examples.targets - offset, 0)
    return Problem(points, targets, alpha, examples.sampling, runtime)
