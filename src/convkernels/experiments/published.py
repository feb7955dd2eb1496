"""The results that the two papers publish, by name, each with its protocol."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import product
from typing import NamedTuple

from ..data import Dataset, Split
from ..features import PatchFeatures
from ..method import Job, Method, prepare
from ..method.assessment import accuracies
from ..method.method import network_input
from ..method.options import POSTER_NETWORKS, poster_protocol, unit_scale, usual_gamma
from ..method.splits import pixels, train_and_validation
from ..runtime import Runtime
from .sweep import PAPER_DEPTHS, Cell, make_grid, over

TEST_IMAGES = 10_000

_PATCHES = 2048
_SHAPES = {  # of the training images
    "mnist": (50_000, 28, 28, 1),
    "fashion-mnist": (60_000, 28, 28, 1),
    "cifar10": (50_000, 32, 32, 3),
}


class Figure(NamedTuple):
    what: str
    ours: float  # %
    published: float
    accuracy: float  # ours, as a fraction


@dataclass(frozen=True)
class Result:
    data: str
    summary: str
    method: Method
    published: tuple[tuple[str, float], ...]  # a title and a percentage for each of its kernels
    errors: bool = False  # the percentages are error rates
    splits: Callable[[Dataset], tuple[Split, Split | None]] = lambda data: (data.train, data.test)

    @property
    def shape(self) -> tuple[int, ...]:
        return _SHAPES[self.data]

    def prepare(self, dataset: Dataset, train: Split, test: Split, runtime: Runtime) -> Job:
        """``train`` and ``test`` are the data set's `splits`, or parts of them."""
        method = self.method
        if not method.standardize:  # a copy of the data may be in [0, 1] already
            method = replace(method, rescale=unit_scale(pixels(dataset)))
        return prepare(method, train.images, runtime, test.images)

    def run(self, job: Job, train: Split, test: Split) -> list[Figure]:
        found = accuracies(job, train.labels, test.labels)
        return [
            Figure(what, _percent(1 - ours if self.errors else ours), theirs, ours)
            for (what, theirs), (ours, _) in zip(self.published, found, strict=True)
        ]


def main_results() -> dict[str, Result]:
    """The poster's error rates, and Li et al.'s tables whole."""
    results = {}
    for name, title, validation, test in (
        ("convnet-gp", "ConvNet GP", 0.71, 1.03),
        ("residual-cnn-gp", "Residual CNN GP", 0.72, 0.96),
        ("resnet-gp", "ResNet GP", 0.68, 0.84),
    ):
        results[f"mnist-{name}"] = _of_poster(name, title, "test", test)
        results[f"mnist-{name}-validation"] = _of_poster(name, title, "validation", validation)
    for table, cells in _tables().items():
        radii = tuple(sorted({radius for _, _, radius, _ in cells}))
        results[table] = _of_table(table, PAPER_DEPTHS, radii, (False, True))
    return results


@cache
def all_results() -> dict[str, Result]:
    """Those, and each cell of the tables."""
    return main_results() | {
        f"{table}-d{depth}-c{radius}{'-flip' * flip}": _of_table(table, [depth], [radius], [flip])
        for table, cells in _tables().items()
        for kind, depth, radius, flip in sorted(cells)
        if kind == "nngp"
    }


def _of_poster(name: str, title: str, split: str, error: float) -> Result:
    """An error rate of Garriga-Alonso et al. 2019."""

    def splits(dataset: Dataset) -> tuple[Split, Split | None]:
        train, validation = train_and_validation(dataset.train)
        return train, dataset.test if split == "test" else validation

    method, figure = poster_protocol(Method((POSTER_NETWORKS[name],))), f"{title}, {split} error"
    return Result("mnist", f"{error:.2f}% {split} error", method, ((figure, error),), True, splits)


def _of_table(
    table: str, depths: Sequence[int], radii: Sequence[int], flips: Sequence[bool]
) -> Result:
    """Some cells of a pair of Li et al.'s tables: the CNN-GP's and the CNTK's, from one pass."""
    data = table.removesuffix("-patches")
    features = PatchFeatures(_PATCHES) if data != table else None
    gamma = usual_gamma(None, _PATCHES if features else 0)
    grid = make_grid(network_input(_SHAPES[data][1:], features), depths, radii, gamma=gamma)
    method = over(grid, ("nngp", "ntk"), flips, Method((), features=features))
    cells = [
        Cell(*at, kind, flip, _tables()[table][kind, *at, flip], 0)
        for at, kind, flip in product(grid, method.kinds, flips)
    ]
    nngp, ntk = (max(c.accuracy for c in cells if c.kind == kind) for kind in method.kinds)
    summary = f"{'up to ' * (len(depths) > 1)}{nngp:.2f}% and {ntk:.2f}%"
    return Result(data, summary, method, tuple((cell.setting, cell.accuracy) for cell in cells))


def _percent(fraction: float) -> float:
    return round(100 * fraction, 10)  # 0.84, and not 0.8399999999999963


@cache
def _tables() -> dict[str, dict[tuple[str, int, int, bool], float]]:
    """For each pair of tables, the accuracy by (kind, depth, radius, flip)."""
    lines = files(__package__).joinpath("li2019_tables.csv").read_text().splitlines()
    tables: dict[str, dict[tuple[str, int, int, bool], float]] = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        for depth in PAPER_DEPTHS:
            for flip in (False, True):
                key = row["kind"], depth, int(row["radius"]), flip
                tables.setdefault(row["table"], {})[key] = float(row[f"d{depth}{'f' * flip}"])
    return tables
