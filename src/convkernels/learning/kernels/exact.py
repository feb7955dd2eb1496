"""A network's exact kernel: a `Gram`, in memory or on disk as its size demands."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._support.runtime import Runtime
from ...exact.gram import Gram, KernelSpec
from ...exact.preprocessing import Preprocessing
from ...features import Pictures
from ...layers import Layer
from .base import Kernel


@dataclass(frozen=True, eq=False)
class Exact(Kernel):
    """A model's ``spec`` has one kernel. A sweep's has several, which are computed in one pass."""

    spec: KernelSpec
    preprocessing: Preprocessing
    # The last basis, its inputs and its diagonal, which would cost as much as a prediction.
    _last: list[Any] = field(default_factory=lambda: [None], init=False, repr=False)

    def __str__(self) -> str:
        return described(self.spec, self.preprocessing)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exact, (self.spec, self.preprocessing)

    @property
    def network(self) -> Layer:
        return self.spec.networks[0]

    @property
    def symmetry(self) -> str:
        return self.spec.symmetries[0]

    def gram(self, images: np.ndarray, runtime: Runtime, basis: np.ndarray | None = None) -> Gram:
        inputs = self.preprocessing.apply(images, self.spec.dtype)
        if basis is None:
            return Gram(self.spec, inputs, None, runtime)
        if (last := self._last[0]) is None or last[0] is not basis:
            last = self.remember(basis, self.gram(basis, runtime))
        return Gram(self.spec, inputs, last[1], runtime, z_diagonal=last[2])

    def remember(self, basis: np.ndarray, gram: Gram) -> tuple[np.ndarray, ...]:
        """Keep the inputs and the diagonal of the basis, whose `gram` this is."""
        self._last[0] = last = basis, gram.x, gram.z_diagonal
        return last

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.gram(points, runtime, basis).to_array()[0]

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        gram = self.gram(points, runtime)
        return gram.to_array()[0] if joint else gram.diagonal()[0]

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.all_scores(pictures, basis, [weights])[0]

    def all_scores(
        self, pictures: Pictures, basis: np.ndarray, weights: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The scores of each kernel, as (kernels, M, outputs). A store keeps the tiles."""
        gram = self.gram(pictures.images, pictures.runtime, basis)
        result = np.zeros((*gram.shape[:2], weights[0].shape[1]))
        if (store := pictures.runtime.store) is None:
            tiles = gram.stream(description="Test kernel")
        else:
            from ...exact.gram.store import fill

            stored = fill(store, gram, "test", "Test kernel")
            tiles = (
                (tile, np.array([matrix[gram.region(tile)] for matrix in stored]))
                for tile in gram.tiles
            )
        with closing(tiles):
            for tile, values in tiles:
                rows, cols = gram.region(tile)
                for total, block, vectors in zip(result, values, weights, strict=True):
                    # Not BLAS: its threads would go on spinning, and slow the next tile.
                    total[rows] += np.einsum(
                        "ij,kj->ik", block, np.ascontiguousarray(vectors[cols].T), dtype=float
                    )
        return result


def described(spec: KernelSpec, preprocessing: Preprocessing, how: str = "") -> str:
    network, kind, symmetry = spec.outputs[0]
    steps = [step for step in (preprocessing.whitening, spec.features, network) if step is not None]
    views = {"none": "", "mirror": " with flips"}.get(symmetry, f" with symmetry {symmetry!r}")
    return f"{kind.upper()}{views}{how}: {' → '.join(map(repr, steps))}"
