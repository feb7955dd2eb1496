"""The results that the two papers publish, by name, each with its protocol."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from .. import presets
from .._files import StrPath
from ..data import Dataset, Split
from ..estimators import KernelClassifier
from ..estimators.assessment import on_test_images
from ..estimators.cost import Job
from ..estimators.fitting import DEFAULT_ALPHA
from ..features import PatchFeatures, Preprocessing
from ..gram import Runtime
from ..layers import Layer
from .poster import poster_protocol, training_and_validation
from .sweep import PAPER_DEPTHS, Grid, Sweep

_PATCHES = 2048


class Shape(NamedTuple):
    """What decides a result's cost."""

    networks: tuple[Layer, ...]
    image_shape: tuple[int, int, int]  # as the networks see it
    ntk: bool
    flips: tuple[bool, ...]
    train: int
    test: int = 10_000


class Figure(NamedTuple):
    what: str
    ours: float  # %
    published: float
    accuracy: float  # ours, as a fraction


@dataclass(frozen=True)
class PosterResult:
    """An error rate of Garriga-Alonso et al. 2019."""

    network: Layer
    title: str
    split: str  # "test" or "validation"
    error: float
    data = "mnist"

    @property
    def summary(self) -> str:
        return f"{self.error:.2f}% {self.split} error"

    @property
    def shape(self) -> Shape:
        return Shape((self.network,), (28, 28, 1), False, (False,), 50_000)

    def splits(self, dataset: Dataset) -> tuple[Split, Split | None]:
        train, validation = training_and_validation(dataset.train)
        return train, dataset.test if self.split == "test" else validation

    def job(self, train: Split, test: Split, store: StrPath, **runtime: Any) -> Job:
        return Job.of(self._model(train, store, runtime), train.images, test.images)

    def run(self, train: Split, test: Split, store: StrPath, **runtime: Any) -> list[Figure]:
        model = self._model(train, store, runtime).fit(train.images, train.labels)
        accuracy = on_test_images(model, test.images, test.known_labels).accuracy
        what = f"{self.title}, {self.split} error"
        return [Figure(what, _percent(1 - accuracy), self.error, accuracy)]

    def _model(self, train: Split, store: StrPath, runtime: dict[str, Any]) -> KernelClassifier:
        settings = poster_protocol(train.images) | runtime
        return KernelClassifier(self.network, store=store, channel_axis=-1, **settings)


@dataclass(frozen=True)
class TableResult:
    """Some cells of a pair of Li et al.'s tables: the CNN-GP's and the CNTK's, from one pass."""

    table: str
    depths: tuple[int, ...]
    radii: tuple[int, ...]
    flips: tuple[bool, ...]

    @property
    def data(self) -> str:
        return self.table.removesuffix("-patches")

    @property
    def summary(self) -> str:
        nngp, ntk = (
            max(
                _tables()[self.table][kind, d, c, f]
                for d in self.depths
                for c in self.radii
                for f in self.flips
            )
            for kind in ("nngp", "ntk")
        )
        return f"{'up to ' * (len(self.depths) > 1)}{nngp:.2f}% and {ntk:.2f}%"

    @property
    def shape(self) -> Shape:
        image_shape, train = {
            "cifar10": ((32, 32, 3), 50_000),
            "cifar10-patches": ((28, 28, 4 * _PATCHES), 50_000),
            "fashion-mnist": ((28, 28, 1), 60_000),
        }[self.table]
        networks = tuple(self._grid.networks(image_shape).values())
        return Shape(networks, image_shape, True, self.flips, train)

    def splits(self, dataset: Dataset) -> tuple[Split, Split | None]:
        return dataset.train, dataset.test

    def job(self, train: Split, test: Split, store: StrPath, **runtime: Any) -> Job:
        sweep = self._sweep(train, test, runtime)
        return Job(sweep.train, sweep.test, store)

    def run(self, train: Split, test: Split, store: StrPath, **runtime: Any) -> list[Figure]:
        result = self._sweep(train, test, runtime).run(
            train.labels, test.labels, DEFAULT_ALPHA, store
        )
        return [
            Figure(
                cell.setting,
                _percent(cell.accuracy),
                _tables()[self.table][cell.kind, cell.depth, cell.radius, cell.flip],
                cell.accuracy,
            )
            for cell in result.cells
        ]

    @property
    def _grid(self) -> Grid:
        return Grid(
            self.depths, self.radii, flips=self.flips, gamma=3.0 * (self.data != self.table)
        )

    def _sweep(self, train: Split, test: Split, runtime: dict[str, Any]) -> Sweep:
        features = PatchFeatures(_PATCHES) if self.data != self.table else None
        steps = Preprocessing.fit(train.images, standardize=True, features=features)
        return Sweep(self._grid, steps, (train.images, test.images), "float32", Runtime(**runtime))


Result = PosterResult | TableResult


def main_results() -> dict[str, Result]:
    """The poster's error rates, and Li et al.'s tables whole."""
    results: dict[str, Result] = {}
    for name, network, title, validation, test in (
        ("convnet-gp", presets.convnet_gp(), "ConvNet GP", 0.71, 1.03),
        ("residual-cnn-gp", presets.residual_cnn_gp(), "Residual CNN GP", 0.72, 0.96),
        ("resnet-gp", presets.resnet_gp(), "ResNet GP", 0.68, 0.84),
    ):
        results[f"mnist-{name}"] = PosterResult(network, title, "test", test)
        results[f"mnist-{name}-validation"] = PosterResult(network, title, "validation", validation)
    for table, cells in _tables().items():
        radii = tuple(sorted({radius for _, _, radius, _ in cells}))
        results[table] = TableResult(table, PAPER_DEPTHS, radii, (False, True))
    return results


def all_results() -> dict[str, Result]:
    """Those, and each cell of the tables."""
    return main_results() | {
        f"{table}-d{depth}-c{radius}{'-flip' * flip}": TableResult(
            table, (depth,), (radius,), (flip,)
        )
        for table, cells in _tables().items()
        for _, depth, radius, flip in sorted(cells)
    }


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
