"""The features of many images, block by block: made here or on a cluster, or read from a store."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._progress import track
from ..backends.arrays import to_host
from ..features import Preprocessing
from ..gram import cluster
from ..maps import FeatureMap, Runner
from ..runtime import Runtime
from ..solve.linear import NormalEquations
from ..solve.matrix import spans
from .row_store import RowStore, block_size

_MOST_IN_A_PART = 8192  # images whose normal equations one worker sums: all that its death can lose


@dataclass(eq=False)
class Featurizer:
    """Takes images as they were given to rows of features."""

    preprocessing: Preprocessing
    map: FeatureMap
    _runners: dict[tuple[str, int | None], Runner] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Featurizer, (self.preprocessing, self.map)  # a runner holds machine code

    def runner(self, runtime: Runtime) -> Runner:
        if (key := (runtime.backend, runtime.n_jobs)) not in self._runners:
            self._runners[key] = Runner(self.map, runtime)
        return self._runners[key]

    def array_module(self, runtime: Runtime) -> Any:
        """That of `blocks`. What comes from a cluster is on the host."""
        return np if runtime.client is not None else self.runner(runtime).xp

    def block(self, images: np.ndarray, runtime: Runtime) -> Any:
        return self.runner(runtime).rows(self.preprocessing.apply(images, self.map.dtype))

    def blocks(
        self, images: np.ndarray, runtime: Runtime, store: RowStore | None = None
    ) -> Iterator[tuple[slice, Any]]:
        """Each block's place and rows, in any order."""
        places, xp = spans(len(images), block_size(self.map)), self.array_module(runtime)
        shelf, lacking = store and store.shelf(images), []
        with track("Features", len(images)) as advance:
            for place in places:
                if shelf and (rows := shelf.read(place)) is not None:
                    yield place, xp.asarray(rows)
                    advance(len(rows))
                else:
                    lacking.append(place)
            with closing(self._made(images, lacking, runtime)) as made:
                for place, rows in made:
                    if shelf:
                        shelf.write(place, to_host(rows))
                    yield place, rows
                    advance(len(rows))

    def gathered(self, images: np.ndarray, runtime: Runtime, store: RowStore | None = None) -> Any:
        result = self.array_module(runtime).empty((len(images), self.map.width), self.map.dtype)
        for place, rows in self.blocks(images, runtime, store):
            result[place] = rows
        return result

    def rows(self, images: np.ndarray, runtime: Runtime) -> np.ndarray:
        return to_host(self.gathered(images, runtime))

    def scores(
        self,
        images: np.ndarray,
        weights: np.ndarray,
        runtime: Runtime,
        store: RowStore | None = None,
    ) -> np.ndarray:
        result = np.empty((len(images), weights.shape[1]))
        for place, rows in self.blocks(images, runtime, store):
            result[place] = to_host(rows) @ weights
        return result

    def _made(self, images: np.ndarray, places: list[slice], runtime: Runtime) -> Any:
        if runtime.client is None:
            return ((place, self.block(images[place], runtime)) for place in places)
        work = partial(_rows_on_worker, self, replace(runtime, client=None))
        return cluster.stream(runtime.client, work, places, lambda place: [images[place]])


class TrainingRows:
    """The training images' rows on request. Those of ``kept``, which is sorted, are made once."""

    def __init__(
        self, featurizer: Featurizer, images: np.ndarray, kept: np.ndarray, runtime: Runtime
    ):
        self.featurizer, self.runtime = featurizer, runtime
        self.images, self.kept = images.copy(), kept
        self._rows = np.empty((len(kept), featurizer.map.width), featurizer.map.dtype)

    def keep(self, place: slice, rows: Any) -> None:
        first, last = np.searchsorted(self.kept, [place.start, place.stop])
        self._rows[first:last] = to_host(rows[self.kept[first:last] - place.start])

    def __call__(self, chosen: np.ndarray) -> np.ndarray:
        known = np.isin(chosen, self.kept)
        result = np.empty((len(chosen), self._rows.shape[1]), self._rows.dtype)
        result[known] = self._rows[np.searchsorted(self.kept, chosen[known])]
        result[~known] = self.featurizer.rows(self.images[chosen[~known]], self.runtime)
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"runtime": replace(self.runtime, client=None, backend="auto")}


def normal_equations(
    source: TrainingRows,
    targets: np.ndarray,
    noise: np.ndarray,
    depth: int,
    runtime: Runtime,
    store: RowStore | None,
) -> NormalEquations:
    """``depth`` rows are multiplied at a time. A cluster's workers each sum some images."""
    featurizer, images = source.featurizer, source.images
    width, dtype, xp = featurizer.map.width, featurizer.map.dtype, featurizer.array_module(runtime)
    total = NormalEquations(width, targets.shape[1], dtype, xp)
    if runtime.client is not None and store is None:
        workers = max(len(runtime.client.nthreads()), 1)
        parts = spans(len(images), min(-(-len(images) // workers), _MOST_IN_A_PART))
        work = partial(_sums_on_worker, featurizer, depth, replace(runtime, client=None))
        sums = cluster.stream(
            runtime.client, work, parts, lambda at: [images[at], targets[at], noise[at]]
        )
        with track("Features", len(images)) as advance, closing(sums):
            for part, equations in sums:
                total.merge(equations)
                advance(part.stop - part.start)
        source.kept = source.kept[:0]  # no row came here
        return total.on_host()

    waiting, places = xp.empty((depth, width), dtype), list[int]()
    for place, rows in featurizer.blocks(images, runtime, store):
        source.keep(place, rows)
        if len(places) + len(rows) > depth:
            total.add(waiting[: len(places)], targets[places], noise[places])
            places.clear()
        waiting[len(places) :][: len(rows)] = rows
        places += range(place.start, place.stop)
    total.add(waiting[: len(places)], targets[places], noise[places])
    return total.on_host()


def _rows_on_worker(featurizer: Featurizer, runtime: Runtime, images: np.ndarray) -> np.ndarray:
    with cluster.turn(runtime) as own:
        return to_host(featurizer.block(images, own))


def _sums_on_worker(
    featurizer: Featurizer,
    depth: int,
    runtime: Runtime,
    images: np.ndarray,
    targets: np.ndarray,
    noise: np.ndarray,
) -> NormalEquations:
    with cluster.turn(runtime) as own:
        source = TrainingRows(featurizer, images, np.arange(0), own)
        return normal_equations(source, targets, noise, depth, own, None)
