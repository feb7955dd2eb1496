"""A Gaussian process on pictures: all that prediction needs, and all that a model file holds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..._support.checks import real
from ..._support.progress import showing, track
from ..._support.runtime import Runtime
from ...features import Pictures
from ...features.descriptions import Overview
from ...features.novelty import SAMPLE, MemoryBank
from ...gp import Solution, probabilities
from ...gp.matrix import spans
from ...gp.sampling import rows_to_leave_out
from ..kernels import Kernel
from ..relatives import Relatives
from ..solvers import Problem, planner
from .examples import Examples
from .familiar import for_relatives
from .held_out import Calibration, HeldOut, typical_weight
from .intake import Intake
from .method import Method
from .spread import Spread
from .task import Task
from .warp import decoded

_BATCH_VALUES, _BATCH_PICTURES = 25_000_000, 512  # of `Kernel.cross` at a time
_MANY_CLASSES = 100  # beyond which the left-out scores are kept in float32, to save room
_MAPS = 16  # of evidence at a time


class Predicted(NamedTuple):
    """What a model computes for M new pictures."""

    scores: np.ndarray  # (M, outputs)
    familiar: np.ndarray  # Booleans: whether each has a relative among the training pictures
    variances: np.ndarray | None = None  # the function's, at a scale of 1: (M,), or jointly (M, M)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A solved and calibrated model. It takes pictures that `Intake.admit` has returned."""

    method: Method  # with a number for the ridge
    intake: Intake
    examples: Examples
    points: np.ndarray | None  # a file leaves them out if they are pictures, and not needed
    landmarks: np.ndarray | None = None  # the rows of the basis, if it is not all the points
    weights: np.ndarray  # (basis or features, outputs)
    offset: np.ndarray  # the prior mean of each output
    jitter: float
    residual: float
    calibration: Calibration = field(default_factory=Calibration)  # for a new subject
    familiar: Calibration | None = None  # for a training picture's relative, if that fares better
    relatives: Relatives | None = None  # what `add` finds copies with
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
        fitted = method.as_fitted(examples)
        offset = examples.task.centre(fitted) * method.centred
        problem = _problem(points, fitted, offset, method.alpha, runtime)
        solver = planner.plan(method.kernel, problem)
        solution = solver.solve()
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
        )
        model._memo["solution"] = solution
        calibration = model.task.calibrate(model.held_out(runtime), solution, model)
        model = model.having(calibration=calibration)
        return model.having(familiar=for_relatives(model, runtime))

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
        return getattr(self.kernel, "rank", self.parameters["rank"])

    @property
    def task(self) -> Task:
        return self.examples.task

    @property
    def classes(self) -> np.ndarray | None:
        return self.task.classes

    @property
    def basis_rows(self) -> np.ndarray:
        return np.arange(len(self.examples)) if self.landmarks is None else self.landmarks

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

    def solution(self, runtime: Runtime, guesses: bool = True) -> Solution:
        """The factorised system. A file leaves it out, so a loaded model solves it again.

        Without ``guesses``, it leaves out only named groups and exact copies together.
        """
        if "solution" not in self._memo:
            ridge, points = self.alpha + self.jitter, self.training_points()
            problem = _problem(
                points, self.method.as_fitted(self.examples), self.offset, ridge, runtime
            )
            with showing(runtime.progress):
                solver = planner.with_basis(self.kernel, problem, self.landmarks)
                self._memo["solution"] = solver.solve()
        if not guesses and "certain" not in self._memo:
            sampling = self.examples.without_guesses.sampling
            self._memo["certain"] = self._memo["solution"].regrouped(sampling)
        return self._memo["solution" if guesses else "certain"]

    def held_out(self, runtime: Runtime, among: np.ndarray | None = None) -> HeldOut:
        """Return the left-out scores of all the pictures or ``among`` some, or of a sample."""
        if among is None and self.calibration.held:
            return self.calibration.held
        among = self.examples.present if among is None else among
        rows, bias = among[rows_to_leave_out(len(among))], self.method.selection_bias
        return self.left_out(self.solution(runtime), self.examples, bias, rows)

    def left_out(
        self, solution: Solution, examples: Examples, bias: np.ndarray | None, rows: np.ndarray
    ) -> HeldOut:
        """Return these rows' scores, from a solution that leaves out these examples' groups."""
        held = HeldOut.of(solution, self.method.as_fitted(examples), self.offset, bias, rows)
        scores = decoded(self.method.warp, held.scores)
        if self.classes is not None and len(self.classes) > _MANY_CLASSES:
            scores = scores.astype(np.float32)
        return replace(held, scores=scores, targets=examples.targets[rows])

    def as_scores(self, sums: Any) -> Any:
        """Return the scores, from sums of weights times kernels. This is array code."""
        return decoded(self.method.warp, sums + self.offset)

    def leave_one_out(
        self, runtime: Runtime, rows: np.ndarray | None = None, guesses: bool = True
    ) -> np.ndarray:
        """Return training pictures' scores, each from a model fitted on all the other groups."""
        with showing(runtime.progress):
            return self.as_scores(self.solution(runtime, guesses).leave_one_out(rows))

    def novelty(self, runtime: Runtime) -> MemoryBank:
        """What gives the novelty scores. A model that holds pictures makes it on first use."""
        if self.memory_bank is None and "bank" not in self._memo:
            self.kernel.require_pictures("find unfamiliar ones")
            pictures = Pictures(self.training_points(), runtime)
            self._memo["bank"] = memory_bank_for(pictures, self.examples, self.kernel.symmetry)
        return self.memory_bank or self._memo["bank"]

    def scores(self, pictures: Pictures) -> np.ndarray:
        """Return the predictive mean, of shape (M, outputs)."""
        with showing(pictures.runtime.progress):
            return self.as_scores(self.kernel.scores(pictures, self.basis, self.weights))

    def cross(self, pictures: Pictures) -> np.ndarray:
        return self.kernel.cross(self.kernel.embed(pictures), self.basis, pictures.runtime)

    def predict(
        self, pictures: Pictures, variances: bool = False, prior: np.ndarray | None = None
    ) -> Predicted:
        """Return the scores, and on request the variances. ``prior`` is K(z, z), if it is known."""
        variances &= self.points is not None or not self.task.has_deviations  # see `typical_error`
        if not variances and (self.familiar is None or self.familiar.closeness is None):
            return Predicted(self.scores(pictures), np.zeros(len(pictures), bool))
        runtime, kernel, found = pictures.runtime, self.kernel, []
        solution = self.solution(runtime) if variances else None
        size = min(-(-_BATCH_VALUES // len(self.weights)), _BATCH_PICTURES)
        with showing(runtime.progress), track("Test images", len(pictures)) as advance:
            for batch in spans(len(pictures), size):
                points = kernel.embed(pictures[batch])
                cross = kernel.cross(points, self.basis, runtime)
                found.append([self.as_scores(cross @ self.weights), self.is_familiar(cross)])
                if solution:
                    diagonal = (
                        kernel.prior(points, runtime, False) if prior is None else prior[batch]
                    )
                    found[-1].append(solution.variance(cross, diagonal) / solution.scale)
                advance(len(cross))
        return Predicted(*map(np.concatenate, zip(*found, strict=True)))

    def predict_jointly(self, pictures: Pictures, prior: np.ndarray | None = None) -> Predicted:
        """The same with the joint covariance. ``prior`` is K(Z, Z)."""
        runtime, kernel = pictures.runtime, self.kernel
        with showing(runtime.progress):
            solution, points = self.solution(runtime), kernel.embed(pictures)
            prior = kernel.prior(points, runtime, True) if prior is None else prior
            cross = kernel.cross(points, self.basis, runtime)
            covariance = solution.covariance(cross, prior) / solution.scale
        return Predicted(self.as_scores(cross @ self.weights), self.is_familiar(cross), covariance)

    def is_familiar(self, cross: np.ndarray) -> np.ndarray:
        """Whether each picture has a relative among the training pictures, by its `cross`."""
        closeness = self.familiar.closeness if self.familiar else None
        return cross.max(axis=1) > (np.inf if closeness is None else closeness)

    def probabilities(self, scores: np.ndarray, familiar: np.ndarray | bool = False) -> np.ndarray:
        """Return a classifier's, each at the temperature of its picture's kind."""
        result = probabilities(scores, self.calibration.temperature)
        if self.familiar and np.any(familiar):
            rows = np.broadcast_to(familiar, len(scores))
            result[rows] = probabilities(scores[rows], self.familiar.temperature)
        return result

    @property
    def noise(self) -> float:
        """The variance that a typical measurement adds to the function's, at a scale of 1."""
        weights, ridge = self.examples.sampling.weights, self.alpha + self.jitter
        if self.calibration.held is None and weights is not None:  # as older files had it
            return float(ridge * np.median(1 / weights[weights > 0]))
        return ridge / typical_weight(weights)

    def output_scales(self, predicted: Predicted, amplitude: float | None = None) -> np.ndarray:
        """Return (M, outputs) factors for the variances: the fitted ones, or else ``amplitude``."""
        if amplitude is not None:
            scales = np.full(predicted.scores.shape, real("amplitude", amplitude, 0))
        else:
            scales = self._fitted_scales(self.calibration, predicted.scores)
            if self.familiar and self.familiar.scales is not None:
                near = self._fitted_scales(self.familiar, predicted.scores)
                scales = np.where(predicted.familiar[:, None], near, scales)
        if self.method.warp is None:
            return scales
        variances = np.asarray(predicted.variances)
        variances = (variances if variances.ndim == 1 else variances.diagonal()) + self.noise
        deviations = np.sqrt(variances[:, None] * scales)
        return scales * self.method.warp.slopes(predicted.scores, deviations) ** 2

    def _fitted_scales(self, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
        if calibration.scales is None:
            return np.broadcast_to(self._memo["solution"].scales, scores.shape)
        if self.method.warp is None or calibration.held is None:
            return np.broadcast_to(calibration.scales, scores.shape)
        spread = Spread.of(calibration.held, calibration.variances, self.method.warp)
        return calibration.scales * spread.at(scores) ** 2

    def deviations(self, predicted: Predicted, amplitude: float | None = None) -> np.ndarray:
        """Return the standard deviation of each score, with the noise if the method counts it."""
        if predicted.variances is None:
            return np.broadcast_to(np.asarray(self.typical_error), predicted.scores.shape)
        variances = predicted.variances + self.noise * self.method.noisy
        return np.sqrt(variances[:, None] * self.output_scales(predicted, amplitude))

    def evidence(self, pictures: Pictures, outputs: np.ndarray) -> np.ndarray:
        """Return each pixel's part, (M, H, W), in the score of each picture's own output."""
        mixes = self.task.contrasts(self.weights.shape[1])[outputs]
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
    present = examples.sampling.present(len(examples))
    targets = examples.targets - offset
    targets[~present] = 0
    return Problem(points, targets, alpha, examples.sampling, runtime)
