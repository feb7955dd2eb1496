"""The kernel of `auto`: a constant plus Gaussian kernels on blocks of features."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from tempfile import TemporaryFile

import numpy as np

from ..._support.runtime import Runtime
from ...exact.backends.arrays import to_host
from ...exact.backends.cpu import eight_bit
from ...features import Pictures
from ...features.gpu import renderer_for
from ...features.renderer import Renderer, in_batches
from ...features.stream import Shelf, block_size, gathered, lacking, stream
from ...gp import Matrix, Solution, memory_budget, memory_needed, solve
from ...gp.nystrom import Nystrom, Projection
from ...gp.solver import factor_dtype
from .base import Kernel, Problem
from .cost import Cost, check_disk, product_rate, solve_flops, solve_seconds, timed
from .parts import Part
from .primal import solve_primal

CONSTANT = 1.0  # so that the classes' shares, or the mean measurement, cost the rest nothing

_MOST_DENSE = 1024  # points whose matrix is held whole, and checked in full
_RESIDENT = 0.5  # of the memory budget; larger points go to a temporary file
_LANDMARK_FLOPS = 1e14  # for projecting all points on the landmarks
_BYTES_PER_PAIR = 20  # of landmarks: two factors, the normal equations, and room to work
_BYTES_PER_EXAMPLE = 400  # beside its point: its targets, groups and fingerprint, and their copies
_BAND = 512  # rows of the kernel that one thread makes at a time


@dataclass(frozen=True, eq=False)
class Gaussian(Kernel):
    """A point is a record, with a field for each part. The parts' shares add up to 1."""

    parts: tuple[Part, ...]
    group: str  # the symmetry of all the parts

    network = "auto"

    def __str__(self) -> str:
        parts = "; ".join(f"{part.share:.0%} {part}" for part in self.parts)
        bits = ", in 8 bits" * bool(self.parts[0].turn)
        return f"Approximate kernel with symmetry {self.group!r}{bits}: {parts}"

    @property
    def brief(self) -> str:
        shares: defaultdict[str, float] = defaultdict(float)
        for part in self.parts:
            shares[part.block.source] += part.share
        sources = ", ".join(f"{name} ({share:.0%})" for name, share in shares.items())
        return f"Approximate kernel with symmetry {self.group!r}, on the features {sources}"

    @property
    def symmetry(self) -> str:
        return self.group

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
        return gathered(partial(Pictures.map, function=self._vectors), pictures, self._block)

    def _vectors(self, batch: Pictures) -> np.ndarray:
        each = (p.share**0.5 * p.vectors(to_host(batch.of(p.block))) for p in self.parts)
        return np.concatenate(list(each), axis=1)

    def embed(self, pictures: Pictures) -> np.ndarray:
        out = None
        if not self._is_resident(len(pictures), pictures.runtime):
            check_disk(len(pictures) * self.record.itemsize, None)
            with TemporaryFile() as file:
                out = np.memmap(file, self.record, "w+", shape=len(pictures))
        return gathered(self.of_pictures, pictures, self._block, out)

    def of_pictures(self, pictures: Pictures) -> np.ndarray:
        """`embed`, here and in memory."""
        return pictures.map(self._points, trial=self._vectors)

    def _points(self, batch: Pictures) -> np.ndarray:
        points = np.empty(len(batch), self.record)
        for k, part in enumerate(self.parts):
            points[str(k)] = part.points(part.vectors(to_host(batch.of(part.block))))
        return points

    def against(self, points: np.ndarray, renderer: Renderer) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that gives the kernel between other points and these."""
        own = [points[name] for name in self.record.names or ()]
        quick = self.parts[0].turn and renderer.fused and eight_bit.is_quick()
        if quick:
            panels = [eight_bit.Panels(each["values"]) for each in own]

        def band(others: np.ndarray) -> np.ndarray:
            total = CONSTANT
            for k, part in enumerate(self.parts):
                theirs = others[str(k)]
                if quick:
                    products = eight_bit.multiply(theirs["values"], panels[k])
                else:
                    products = renderer.inner(theirs["values"], own[k]["values"])
                values = np.exp(part.exponents(theirs, own[k], products))
                values *= part.share
                total = np.add(total, values, out=values)
            return np.asarray(total)

        if renderer.xp is not np:
            return band
        return lambda others: in_batches(band, others, _BAND, renderer.threads)

    def cross(self, points: np.ndarray, basis: np.ndarray, runtime: Runtime) -> np.ndarray:
        return self.against(points, renderer_for(runtime))(basis).T

    def prior(self, points: np.ndarray, runtime: Runtime, joint: bool) -> np.ndarray:
        return self.cross(points, points, runtime) if joint else np.full(len(points), 1 + CONSTANT)

    def scores(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        result = np.empty((len(pictures), weights.shape[1]))
        for place, points in stream(self.of_pictures, pictures, self._block):
            result[place] = self.against(points, pictures.renderer)(basis).T @ weights
        return result

    def evidence(self, pictures: Pictures, basis: np.ndarray, weights: np.ndarray) -> np.ndarray:
        pictures, parts = pictures.on_cpu(), enumerate(self.parts)
        return np.sum(
            [part.evidence(pictures, basis[str(k)], weights) for k, part in parts], axis=0
        )

    def landmarks(self, problem: Problem) -> np.ndarray | None:
        n = len(problem.points)
        count = self._basis_size(
            n, factor_dtype(n, problem.alpha, problem.sampling), problem.runtime
        )
        return None if count == n else np.sort(np.random.default_rng(0).permutation(n)[:count])

    def solve(self, problem: Problem, landmarks: np.ndarray | None) -> Solution:
        points, targets, alpha, sampling, runtime = problem
        room = self._room(len(points), runtime)
        if landmarks is not None:
            basis, count = points[landmarks], len(landmarks)
            projection = Projection(self.cross(basis, basis, runtime).astype(np.float32, "C"))
            features = partial(self._projected, basis, projection)
            depth = int(np.clip(room // (100 * count), 64, 4096))
            primal = solve_primal(problem, features, None, depth, False, room // 2)
            return Nystrom(primal, projection, 1 + CONSTANT)
        costly = len(points) > _MOST_DENSE
        matrix: Matrix = (
            _Tiles(self, points, runtime) if costly else self.prior(points, runtime, True)
        )
        return solve(
            *(matrix, targets, alpha, sampling),
            memory=room,
            scratch=problem.scratch,
            backend=runtime.backend,
            costly=costly,
        )

    def _projected(
        self, basis: np.ndarray, projection: Projection, points: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        return projection(self.cross(points, basis, runtime))

    def cost(self, train: Pictures, test: Pictures | None, solved: bool = True) -> Cost:
        runtime, n, m = train.runtime, len(train), 0 if test is None else len(test)
        sample, left = train[:32], sum(lacking(each, self._block) for each in (train, test) if each)
        each = min(timed(partial(self.of_pictures, sample)) for _ in range(2)) / len(sample)
        points = np.resize(self.of_pictures(sample), min(n, 512))
        multiplying = (
            timed(partial(self.against(points, train.renderer), points)) / len(points) ** 2
        )
        count = self._basis_size(n, dtype := factor_dtype(n, 1.0), runtime)
        entries = n * count // (2 if count == n else 1) + m * count
        solving = solve_seconds(solve_flops(count), count, runtime) / (1 + (dtype == "float32"))
        solving += (count < n) * 2 * n * count**2 / product_rate("float32")
        size, resident = n * self.record.itemsize, self._is_resident(n, runtime)
        memory = memory_needed(n, dtype) if count == n else _BYTES_PER_PAIR * count**2
        disk = size * (not resident) + bool(runtime.store) * (size + size * m // n + 4 * entries)
        seconds = left * each + entries * multiplying
        return Cost(entries, seconds, solving, memory + self._held(n, runtime), disk, size)

    @property
    def _block(self) -> int:
        return block_size(self.width)

    def _is_resident(self, n: int, runtime: Runtime) -> bool:
        return n * self.record.itemsize <= _RESIDENT * memory_budget(runtime.memory)

    def _held(self, n: int, runtime: Runtime) -> int:
        """The bytes that n examples keep in memory during the solve."""
        return n * (_BYTES_PER_EXAMPLE + self._is_resident(n, runtime) * self.record.itemsize)

    def _room(self, n: int, runtime: Runtime) -> int:
        """The solver's memory: the budget, less what the n examples already hold."""
        budget = memory_budget(runtime.memory)
        if runtime.memory is None:  # what is available already leaves them out
            return budget
        return max(budget - self._held(n, runtime), budget // 4)

    def _basis_size(self, n: int, dtype: str, runtime: Runtime) -> int:
        if memory_needed(n, dtype) <= (room := self._room(n, runtime)):
            return n
        most = min(math.sqrt(room / _BYTES_PER_PAIR), room / (4 * self.record.itemsize))
        return min(max(int(min(most, math.sqrt(_LANDMARK_FLOPS / n))), 64), n)


class _Tiles:
    """The training matrix, as a `Matrix` whose blocks are computed when they are read."""

    def __init__(self, kernel: Gaussian, points: np.ndarray, runtime: Runtime) -> None:
        self.kernel, self.points, self.shape = kernel, points, (len(points), len(points))
        self.flops_per_entry = kernel.record.itemsize  # 8-bit products run twice as fast
        self.renderer = renderer_for(runtime)
        self.shelf = Shelf.of(runtime, points["0"]["square"][None])
        self.rows, self.against = slice(0), kernel.against(points[:1], self.renderer)

    def __getitem__(self, block: tuple[slice, slice]) -> np.ndarray:
        if self.shelf and (tile := self.shelf.read(*block)) is not None:
            return tile
        if block[0] != self.rows:  # the solver reads along rows
            self.rows = block[0]
            self.against = self.kernel.against(self.points[block[0]], self.renderer)
        tile = self.against(self.points[block[1]]).T
        if self.shelf:
            self.shelf.write(tile, *block)
        return tile
