"""The kernel of `auto`: a constant plus Gaussian kernels on blocks of features."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from ..._support.runtime import Runtime
from ..._support.threads import in_batches
from ...features import Pictures
from ...features.gpu import renderer_for
from ...features.pretrained import Means
from ...features.renderer import Renderer
from ...features.stream import block_size, gathered, stream
from ...gp import memory_budget
from ..cost import check_disk
from .base import Kernel
from .parts import Part

CONSTANT = 1.0  # so that the classes' shares, or the mean measurement, cost the rest nothing

_RESIDENT = 0.5  # of the memory budget; larger points go to a temporary file
_BAND = 512  # rows of the kernel that one thread makes at a time


@dataclass(frozen=True, eq=False)
class Gaussian(Kernel):
    """A point is a record, with a field for each part. The parts' shares add up to 1."""

    parts: tuple[Part, ...]
    group: str  # the symmetry of all the parts

    network = "auto"
    has_evidence = forgets_pictures = True

    def __str__(self) -> str:
        parts = "; ".join(f"{part.share:.0%} {part}" for part in self._in_use.values())
        bits = ", in 8 bits" * bool(self.parts[0].turn)
        return f"Approximate kernel with symmetry {self.group!r}{bits}: {parts}"

    @property
    def brief(self) -> str:
        shares: defaultdict[str, float] = defaultdict(float)
        for part in self._in_use.values():
            shares[part.block.source] += part.share
        sources = ", ".join(f"{name} ({share:.0%})" for name, share in shares.items())
        return f"Approximate kernel with symmetry {self.group!r}, on the features {sources}"

    @property
    def symmetry(self) -> str:
        return self.group

    @property
    def has_backbone(self) -> bool:
        return any(isinstance(part.block, Means) for part in self.parts)

    @property
    def _in_use(self) -> dict[str, Part]:
        """The parts that have a share, by their fields' names. The others are kept in reserve."""
        return {str(k): part for k, part in enumerate(self.parts) if part.share}

    @cached_property
    def record(self) -> np.dtype:
        return np.dtype([(str(k), part.record) for k, part in enumerate(self.parts)])

    @property
    def width(self) -> int:
        return sum(len(part.mean) for part in self.parts)

    def in_eight_bits(self) -> "Gaussian":
        """With points that are rounded, unless float64 was asked for."""
        if self.parts[0].mean.dtype != np.float32:
            return self
        return Gaussian(tuple(part.in_eight_bits() for part in self.parts), self.group)

    def transform(self, pictures: Pictures) -> np.ndarray:
        """Return the parts' vectors side by side, each weighted by the root of its share."""
        return gathered(partial(Pictures.map, function=self._vectors), pictures, self.block_size)

    def _vectors(self, batch: Pictures) -> Any:
        each = (p.share**0.5 * p.vectors(batch.of(p.block), batch.renderer) for p in self.parts)
        return np.concatenate(list(each), axis=1)

    def embed(self, pictures: Pictures) -> np.ndarray:
        out = None
        if not self.is_resident(len(pictures), pictures.runtime):
            check_disk(len(pictures) * self.record.itemsize, None)
            with TemporaryFile() as file:
                out = np.memmap(file, self.record, "w+", shape=len(pictures))
        return gathered(self.of_pictures, pictures, self.block_size, out)

    def pictures_in(self, points: np.ndarray | None) -> None:
        return None

    def of_pictures(self, pictures: Pictures) -> np.ndarray:
        """`embed`, here and in memory."""
        return pictures.map(self._points, trial=self._vectors)

    def _points(self, batch: Pictures) -> np.ndarray:
        points = np.empty(len(batch), self.record)
        for k, part in enumerate(self.parts):
            vectors = part.vectors(batch.of(part.block), batch.renderer)
            points[str(k)] = part.points(vectors, batch.renderer)
        return points

    def against(self, points: np.ndarray, renderer: Renderer) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that gives the kernel between other points and these."""
        band = self._against(points, renderer)
        if renderer.xp is not np:
            return band
        return lambda others: in_batches(band, others, _BAND, renderer.threads, "F")

    def _against(self, points: np.ndarray, renderer: Renderer) -> Callable[[Any], Any]:
        parts = self._in_use
        multiply = {name: renderer.multiplier(points[name]["values"]) for name in parts}

        def band(others: Any) -> Any:
            total = CONSTANT
            for name, part in parts.items():
                products = multiply[name](others[name]["values"])
                values = np.exp(part.exponents(others[name], points[name], products))
                values *= part.share
                total = np.add(total, values, out=values)
            return total

        return band

    def cross_of_batch(self, batch: Pictures, basis: np.ndarray) -> Any:
        renderer, points = batch.renderer, {}
        for name, part in self._in_use.items():
            points[name] = part.fields(part.vectors(batch.of(part.block), renderer), renderer)
        return self._against(basis, renderer)(points)

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.against(points, renderer_for(runtime))(basis).T

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        return self.cross(points, points, runtime) if joint else np.full(len(points), 1 + CONSTANT)

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        result = np.empty((len(pictures), weights.shape[1]))
        for place, points in stream(self.of_pictures, pictures, self.block_size):
            result[place] = self.against(points, pictures.renderer)(basis).T @ weights
        return result

    def evidence(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pictures, parts = pictures.on_cpu(), self._in_use.items()
        return np.sum([part.evidence(pictures, basis[name], weights) for name, part in parts], 0)

    @property
    def block_size(self) -> int:
        """How many pictures are embedded, and stored, at a time."""
        return block_size(self.width)

    def is_resident(self, n: int, runtime: Runtime) -> bool:
        """Whether `embed` keeps so many points in memory."""
        return n * self.record.itemsize <= _RESIDENT * memory_budget(runtime.memory)
