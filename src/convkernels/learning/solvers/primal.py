"""Summing the normal equations over many points, here or on a cluster."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._support.progress import track
from ..._support.runtime import Runtime
from ...exact.gram import cluster
from ...features.gpu import renderer_for
from ...gp.linear import NormalEquations, Primal
from ...gp.matrix import spans
from ...gp.sampling import rows_to_leave_out
from .base import Problem

Features = Callable[[np.ndarray, Runtime], np.ndarray]  # from points to rows
Blocks = Iterable[tuple[slice, np.ndarray]]

_MOST_IN_A_PART = 8192  # points whose equations one worker sums: all that its death can lose


def solve_primal(
    problem: Problem,
    features: Features,
    blocks: Blocks | None,
    depth: int,
    keeps_sample: bool,
    memory: int,
) -> Primal:
    """Solve for the weights of the points' features, of which ``depth`` rows are held at a time.

    ``blocks`` are all the rows, if a store has them. With ``keeps_sample``, the rows that will be
    left out are kept and not made again. ``memory`` is the solver's budget.
    """
    points, targets, alpha, sampling, runtime = problem
    noise, sample = sampling.noise(len(points)), rows_to_leave_out(len(points))
    on_cluster = blocks is None and runtime.client is not None
    rows = _Rows(
        features, points, sample if keeps_sample and not on_cluster else sample[:0], runtime
    )
    if on_cluster:
        equations = _summed_on_cluster(features, depth, problem, noise)
    else:
        blocks = blocks or _blocks(features, points, depth, runtime)
        equations = _summed(map(rows.keep, blocks), targets, noise, depth, runtime)
    solving = targets, alpha, sampling, memory, problem.scratch, runtime.backend
    return Primal(equations, rows, sample, *solving)


class _Rows:
    """The training points' rows on request. Those of ``kept``, which is sorted, are made once."""

    def __init__(self, features: Features, points: np.ndarray, kept: np.ndarray, runtime: Runtime):
        self.features, self.points, self.kept = features, points, kept
        self.runtime, self._rows = replace(runtime, store=None), np.empty((0, 0))

    def keep(self, block: tuple[slice, np.ndarray]) -> tuple[slice, np.ndarray]:
        place, rows = block
        if not self._rows.size:
            self._rows = np.empty((len(self.kept), rows.shape[1]), rows.dtype)
        first, last = np.searchsorted(self.kept, [place.start, place.stop])
        self._rows[first:last] = rows[self.kept[first:last] - place.start]
        return block

    def __call__(self, chosen: np.ndarray) -> np.ndarray:
        known = np.isin(chosen, self.kept)
        if not known.any():
            return self.features(self.points[chosen], self.runtime)
        result = np.empty((len(chosen), self._rows.shape[1]), self._rows.dtype)
        result[known] = self._rows[np.searchsorted(self.kept, chosen[known])]
        if not known.all():
            result[~known] = self(chosen[~known])
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"runtime": replace(self.runtime, client=None, backend="auto")}


def _blocks(features: Features, points: np.ndarray, size: int, runtime: Runtime) -> Blocks:
    with track("Normal equations", len(points)) as advance:
        for place in spans(len(points), size):
            yield place, features(points[place], runtime)
            advance(place.stop - place.start)


def _summed(
    blocks: Blocks, targets: np.ndarray, noise: np.ndarray, depth: int, runtime: Runtime
) -> NormalEquations:
    total, places, inner = None, list[int](), renderer_for(runtime).inner
    for place, rows in blocks:
        if total is None:
            total = NormalEquations(rows.shape[1], targets.shape[1], rows.dtype.name)
            waiting = np.empty((depth, rows.shape[1]), rows.dtype)
        if len(places) + len(rows) > depth:
            total.add(waiting[: len(places)], targets[places], noise[places], inner)
            places.clear()
        waiting[len(places) :][: len(rows)] = rows
        places += range(place.start, place.stop)
    assert total is not None
    total.add(waiting[: len(places)], targets[places], noise[places], inner)
    return total


def _summed_on_cluster(
    features: Features, depth: int, problem: Problem, noise: np.ndarray
) -> NormalEquations:
    points, targets, _, _, runtime = problem
    cluster.check_client(runtime.client)
    workers, total = max(len(runtime.client.nthreads()), 1), None
    parts = spans(len(points), min(-(-len(points) // workers), _MOST_IN_A_PART))
    work = partial(_on_worker, features, depth, replace(runtime, client=None, store=None))
    sums = cluster.stream(
        runtime.client, work, parts, lambda at: [np.asarray(points[at]), targets[at], noise[at]]
    )
    with track("Normal equations", len(points)) as advance, closing(sums):
        for part, equations in sums:
            if total is None:
                total = equations
            else:
                total.merge(equations)
            advance(part.stop - part.start)
    assert total is not None
    return total


def _on_worker(
    features: Features,
    depth: int,
    runtime: Runtime,
    points: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
) -> NormalEquations:
    with cluster.turn(runtime) as own:
        return _summed(_blocks(features, points, depth, own), targets, noise, depth, own)
