"""The gradient of a function of a Gram matrix, in the images and in the network's variances."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ... import layers as L
from ..._support.machine import thread_count
from ..._support.symmetry import unview, view
from ..plan import make_plan
from ..variances import weighted_layers, with_variances
from .evaluator import OutOfRange
from .tiles import Gram

if TYPE_CHECKING:
    from ..backends.cpu.backward import Gradients

_BLOCK_BYTES = 32e6  # of prepared images; each thread holds as much again, for their adjoints
_DIFFERENTIABLE = L.Conv | L.Dense | L.Activation | L.LayerNorm | L.Pooling


class Wanted(NamedTuple):
    """Which gradients are asked for."""

    x: bool
    z: bool  # as for x, if the matrix is symmetric
    variances: bool


class Gradient(NamedTuple):
    """In float64. What was not wanted may be incomplete."""

    x: np.ndarray
    z: np.ndarray  # is x, if the matrix is symmetric
    variances: np.ndarray  # (layers with weights, 2): in weight_var and in bias_var


def check_differentiable(network: L.Layer, kind: str, in_variances: bool) -> None:
    """Refuse by name what `gradient` can't take."""
    for layer in L.leaves(network):
        if not isinstance(layer, _DIFFERENTIABLE):
            raise ValueError(f"the kernel of a network with {layer!r} can't be differentiated")
    for layer in weighted_layers(network) if in_variances else []:
        if layer.weight_var == 0:
            raise ValueError(
                f"a gradient in the variances needs every weight_var above 0, and got {layer!r}"
            )
        if layer.standard_width and kind == "ntk":
            raise ValueError(
                f"{layer!r} is in the standard parameterisation, whose NTK can be differentiated "
                "in the images but not in the variances; ConvKernel can fit those"
            )


def gradient(gram: Gram, values: np.ndarray | None, seeds: np.ndarray, wanted: Wanted) -> Gradient:
    """The gradient of Σ seeds × values, where ``gram`` has one output and has computed those.

    The ``values`` themselves are needed only if they are normalised.
    """
    total = _Total(gram, wanted)
    seeds = np.array(seeds, float)
    if gram.spec.normalize:  # values = K(x, z) / √(K(x, x)·K(z, z)), or 0 where that is 0
        assert values is not None
        diagonals = [
            np.where(each[0] > 0, each[0], np.inf) for each in (gram.x_diagonal, gram.z_diagonal)
        ]
        if gram.symmetric:
            np.fill_diagonal(seeds, 0)  # it is constant
        of_x, of_z = (-(seeds * values).sum(1 - k) / (2 * diagonals[k]) for k in (0, 1))
        total.add_diagonal(0, of_x + of_z if gram.symmetric else of_x)
        if not gram.symmetric:
            total.add_diagonal(1, of_z)
        seeds /= np.sqrt(diagonals[0])[:, None]
        seeds /= np.sqrt(diagonals[1])
    total.add_matrix(np.tril(seeds) + np.triu(seeds, 1).T if gram.symmetric else seeds)
    if not all((np.abs(each) <= np.finfo(gram.spec.dtype).max).all() for each in total.found):
        raise OutOfRange(
            f"the kernel's gradient is not finite in {gram.spec.dtype}; bring the images and "
            "the network's variances nearer to 1, or use float64"
        )
    return total.found


class _Total:
    """Adds up the gradient, block by block and view by view."""

    def __init__(self, gram: Gram, wanted: Wanted) -> None:
        from ..backends.cpu.backward import CpuBackward  # imports LLVM

        (network,), (kind,), evaluator = gram.spec.networks, gram.spec.kinds, gram.evaluator
        self.wanted, self.terms, self.dtype = wanted, evaluator.terms, evaluator.dtype
        self.keys = _distinct([layer.weight_var for layer in weighted_layers(network)])
        plan = evaluator.plan
        if wanted.variances:
            plan = make_plan((with_variances(network, self.keys),), plan.image_shape)
        threads = thread_count(gram.runtime.n_jobs)
        self.engine = CpuBackward(plan, kind == "ntk", self.dtype, threads, wanted.variances)
        fitting = int(_BLOCK_BYTES * len(evaluator.views) / gram.prepared_bytes)
        self.side = max(fitting // 32, 1) * 32  # whole tasks
        self.images, of_x = (gram.x, gram.z), np.zeros(gram.x.shape)
        of_z = of_x if gram.symmetric else np.zeros(gram.z.shape)
        self.found = Gradient(of_x, of_z, np.zeros((len(self.keys), 2)))

    def _blocks(self, which: int) -> list[slice]:
        return [slice(k, k + self.side) for k in range(0, len(self.images[which]), self.side)]

    def add_matrix(self, seeds: np.ndarray) -> None:
        run = partial(self.engine.cross, sides=(self.wanted.x, self.wanted.z))
        second = 0 if self.found.z is self.found.x else 1
        for rows, cols in product(self._blocks(0), self._blocks(1)):
            self._add(run, seeds[rows, cols], (0, rows), (second, cols))

    def add_diagonal(self, which: int, seeds: np.ndarray) -> None:
        if self.wanted[which] or self.wanted.variances:
            for block in self._blocks(which):
                self._add(self.engine.paired, seeds[block], *[(which, block)] * 2)

    def _add(
        self, run: Callable[..., "Gradients"], seeds: np.ndarray, *parts: tuple[int, slice]
    ) -> None:
        """``parts`` say which set of images each argument of the kernel is from, and where."""
        if not seeds.any():
            return
        images = [np.asarray(self.images[which][block], self.dtype) for which, block in parts]
        for views in self.terms:
            x, z = map(view, images, views)
            if parts[0] == parts[1] and views[0] == views[1]:
                z = x  # which is then prepared once
            *of_images, of_weights = run(x, z, seeds / len(self.terms))
            for (which, block), turned, found in zip(parts, views, of_images, strict=True):
                if found is not None:
                    self.found[which][block] += unview(found, turned)
            if self.wanted.variances:
                for row, key in zip(self.found.variances, self.keys, strict=True):
                    row += of_weights.get(key, 0.0)


def _distinct(values: list[float]) -> list[float]:
    """The values, each moved by a few units in the last place until it equals no other.

    The planner then shares no pass between two layers, and a pass's weight_var names its layer.
    """
    taken: dict[float, None] = {}
    for value in values:
        while value in taken:
            value = math.nextafter(value, math.inf)
        taken[value] = None
    return list(taken)
