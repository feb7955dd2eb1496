"""A solved blend. It keeps the training pictures' features, so it can take more pictures."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...data import resize
from ...data.resizing import shrunk
from ...runtime import Runtime
from ...solve import Sampling, Solution, solve
from ...solve.matrix import spans
from ...solve.spectrum import left_out_residuals
from ..fitted import Fitted, of_solution
from ..scales import Scale
from .evidence import evidence
from .parts import CONSTANT, Part, gaussian

_BATCH = 1024


def thumbnails(images: np.ndarray) -> np.ndarray:
    return resize(images, shrunk(images.shape[1:], 96 if len(images) <= 1000 else 48)).copy()


@dataclass(eq=False, kw_only=True)
class BlendFitted(Fitted):
    scales: list[Scale]
    parts: list[Part]
    allowance: np.ndarray  # `Verdict.allowance`
    thumbnails: np.ndarray

    def __str__(self) -> str:
        def said(part: Part) -> str:
            scale = self.scales[part.scale]
            kind = "whitened" if scale.featurizer.preprocessing.whitening else "plain"
            cells = "×".join(str(len(matrix)) for matrix in scale.pools(part.cells))
            size = "{}×{}".format(*scale.size)
            return f"{size} {kind}, pooled to {cells}{', normalised' * part.normalize}"

        return (
            f"approximate kernels with symmetry {self.method.symmetries[0]!r} and ridge "
            f"{self.alpha:.2g}, the mean of: {'; '.join(map(said, self.parts))}"
        )

    def cross(self, images: np.ndarray, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        each = zip(self._points(images, runtime), self.parts, strict=True)
        kernel = sum(gaussian(points, part.training) for points, part in each)
        return np.asarray(kernel) / len(self.parts) + CONSTANT, np.full(len(images), 1 + CONSTANT)

    def prior(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return np.mean([gaussian(each) for each in self._points(images, runtime)], 0) + CONSTANT

    def solution(self, runtime: Runtime) -> Solution:
        if self.solved is None:
            ridge = self.alpha + self.jitter
            self.solved = solved(self.parts, self.targets, ridge, self.sampling, runtime)["solved"]
        return self.solved

    def held_out(self, runtime: Runtime, rows: np.ndarray) -> np.ndarray:
        return super().held_out(runtime, rows) + self.allowance[rows]

    def gallery(self) -> np.ndarray:
        return self.thumbnails

    def evidence(self, images: np.ndarray, mixes: np.ndarray, runtime: Runtime) -> np.ndarray:
        return evidence(self.scales, self.parts, images, mixes @ self.weights.T, runtime)

    def smaller_fits(self) -> list[tuple[int, np.ndarray]]:
        kernel, rng, found = _training_kernel(self.parts), np.random.default_rng(0), []
        count = len(kernel)
        groups = np.arange(count) if self.sampling.groups is None else self.sampling.groups
        names, groups = np.unique(groups, return_inverse=True)
        for pieces in (8, 4, 2):  # each piece is a set of its own, so that every picture is scored
            if len(names) < 3 * pieces:
                continue
            piece, scores = rng.permutation(len(names))[groups] % pieces, self.targets.copy()
            for rows in (np.flatnonzero(piece == k) for k in range(pieces)):
                own, ridge = kernel[np.ix_(rows, rows)], max(self.alpha + self.jitter, 1e-6)
                scores[rows] -= left_out_residuals(own, scores[rows], ridge, self.sampling[rows])
            found.append((count // pieces, scores + self.offset))
        return found

    def extended(self, images: np.ndarray, runtime: Runtime, **changes: Any) -> Self:
        """The choices stay, and only the new pictures' features are made."""
        grids = [scale.grids(images, runtime) for scale in self.scales]
        parts = [p.extended(self.scales[p.scale].rows(grids[p.scale], p.cells)) for p in self.parts]
        allowance = np.zeros(changes["targets"].shape)
        old = np.ones(allowance.shape[1], bool)
        if self.classes is not None:
            old = np.isin(changes["classes"].astype(str), self.classes.astype(str))
        allowance[: len(self.allowance), old] = self.allowance
        small = np.concatenate([self.thumbnails, resize(images, self.thumbnails.shape[1:3])])
        changes |= solved(parts, changes["targets"], self.alpha, changes["sampling"], runtime)
        return replace(self, parts=parts, allowance=allowance, thumbnails=small, **changes)

    def _scores(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        batches = spans(len(images), _BATCH)
        return np.concatenate([self.cross(images[b], runtime)[0] @ self.weights for b in batches])

    def _points(self, images: np.ndarray, runtime: Runtime) -> list[np.ndarray]:
        grids = [scale.grids(images, runtime) for scale in self.scales]
        return [p.points(self.scales[p.scale].rows(grids[p.scale], p.cells)) for p in self.parts]


def solved(
    parts: list[Part], targets: np.ndarray, alpha: float, sampling: Sampling, runtime: Runtime
) -> dict[str, Any]:
    kernel = _training_kernel(parts)
    return of_solution(solve(kernel, targets, alpha, sampling, memory=runtime.memory))


def _training_kernel(parts: list[Part]) -> np.ndarray:
    return np.asarray(sum(gaussian(part.training) for part in parts)) / len(parts) + CONSTANT
