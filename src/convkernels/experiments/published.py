"""The results that the two papers publish, by name, each with its protocol."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from .._support.runtime import Runtime
from ..data import Dataset, Split
from ..exact.preprocessing.patches import PatchFeatures, network_input
from ..learning.fitting import Job, Request
from ..learning.fitting.splits import train_and_validation
from ..learning.request import EFFORTS
from ..learning.tasks import Classes
from .protocols import PATCH_GAMMA, POSTER_NETWORKS, poster_protocol
from .scoring import accuracies
from .sweep import PAPER_DEPTHS, Cell, networks, settings, swept

TEST_IMAGES = 10_000

_PATCHES = 2048
_TO_BEAT = {"cifar10": 88.92, "fashion-mnist": 94.07, "mnist": 99.16}  # the papers' best
_POSTER_IMAGES = 50_000  # it keeps the rest of MNIST's training images for validation
_SHAPES = {  # of the training images
    "mnist": (60_000, 28, 28, 1),
    "fashion-mnist": (60_000, 28, 28, 1),
    "cifar10": (50_000, 32, 32, 3),
}


class Figure(NamedTuple):
    """One of our percentages, beside the published one."""

    what: str
    ours: float  # %
    published: float  # for "auto", the papers' best on that data
    accuracy: float  # ours, as a fraction


@dataclass(frozen=True)
class Result:
    """A published result, and the request that reproduces it."""

    data: str
    summary: str
    request: Request
    published: list[tuple[str, float]]  # a title and a percentage for each of its kernels
    poster: str | None = None  # "test" or "validation": its protocol, and an error rate there

    @property
    def shape(self) -> tuple[int, ...]:
        count, *image = _SHAPES[self.data]
        return _POSTER_IMAGES if self.poster else count, *image

    def splits(self, dataset: Dataset) -> tuple[Split, Split]:
        training, testing = dataset.train, dataset.test
        if self.poster:
            training, validation = train_and_validation(training)
            testing = validation if self.poster == "validation" else testing
        if testing is None or testing.labels is None or training.labels is None:
            raise ValueError(f"the data lacks the labelled training and test splits of {self.data}")
        return training, testing

    def job(self, train: Split, test: Split, runtime: Runtime) -> Job:
        pixels = train.images, test.images
        request = poster_protocol(self.request, *pixels) if self.poster else self.request
        return Job(request, train.images, Classes.encode(train.labels), runtime, test.images)

    def run(self, job: Job, test: Split) -> list[Figure]:
        found = accuracies(job, test.labels)
        return [
            Figure(what, _percent(1 - ours if self.poster else ours), theirs, ours)
            for (what, theirs), (ours, _) in zip(self.published, found, strict=True)
        ]


def main_results() -> dict[str, Result]:
    """The poster's error rates, those of "auto", and Li et al.'s tables whole."""
    results = {}
    for name, title, validation, test in (
        ("convnet-gp", "ConvNet GP", 0.71, 1.03),
        ("residual-cnn-gp", "Residual CNN GP", 0.72, 0.96),
        ("resnet-gp", "ResNet GP", 0.68, 0.84),
    ):
        for suffix, split, error in (("", "test", test), ("-validation", "validation", validation)):
            request, figure = Request(POSTER_NETWORKS[name]), (f"{title}, {split} error", error)
            summary = f"{error:.2f}% {split} error"
            results[f"mnist-{name}{suffix}"] = Result("mnist", summary, request, [figure], split)
    for data, best in _TO_BEAT.items():
        fewer = f", from {_POSTER_IMAGES:,} images" if data == "mnist" else ""
        figure = f"auto, approximate, against the papers' best{fewer}", best
        summary = f"ours; theirs is {best:.2f}%"
        for effort in EFFORTS:
            request = Request(effort=effort)
            results[f"ours-{data}-{effort}"] = Result(data, summary, request, [figure])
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


def find(name: str) -> Result:
    if name not in (results := all_results()):
        hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, results, 1))
        raise ValueError(f"no result is named {name}; `convkernels reproduce` lists them.{hint}")
    return results[name]


def _of_table(
    table: str, depths: Sequence[int], radii: Sequence[int], flips: Sequence[bool]
) -> Result:
    """Some cells of a pair of Li et al.'s tables: the CNN-GP's and the CNTK's, from one pass."""
    data = table.removesuffix("-patches")
    features, gamma = (PatchFeatures(_PATCHES), PATCH_GAMMA) if data != table else (None, 0.0)
    grid = networks(network_input(_SHAPES[data][1:], features), depths, radii, 1, gamma)
    request = swept(Request(grid, features=features), ("nngp", "ntk"), flips)
    cells = [Cell(d, c, k, f, _tables()[table][k, d, c, f], 0) for d, c, k, f in settings(request)]
    nngp, ntk = (max(c.accuracy for c in cells if c.kind == kind) for kind in ("nngp", "ntk"))
    summary = f"{'up to ' * (len(depths) > 1)}{nngp:.2f}% and {ntk:.2f}%"
    return Result(data, summary, request, [(cell.setting, cell.accuracy) for cell in cells])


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
