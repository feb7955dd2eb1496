"""Do the intervals, error bars, sets and thresholds cover what they claim?

    python benchmarks/honesty.py [TABLE ...] [--data SET] [--repeats 300] [--seed 1]

The tables are intervals, bars and decisions. Each row repeats a fit on newly drawn pictures, and
judges what the model said of itself on fresh ones. The real pictures are the training pictures of
SET, by default the bundled sample, shrunk to 8×8.

plain     Independent pictures.
groups    Named groups of 1 to 7 shots of one subject, which share its label.
copies    Each picture 1 to 3 times, with faint noise, and no group named.
weights   Weights from 0.2 to 5, but 0 for a fifth of the pictures, whose labels are wrong.
rare      One class has a tenth of the pictures. The interval is that of its recall.
test      A test set of so many pictures, for a model of 100 others. The rest are leave-one-out.
random    The labels mean nothing, and the two classes are of one size.

The kernel "exact" has one layer and a chosen ridge, "paper" the default ridge, and "rank" a rank.
"""

import argparse
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.learning.review.figures import by_leave_one_out
from convkernels.learning.review.testing import on_test_images

SIDE = 8
NET = ck.Sequential(ck.Conv(3), ck.ReLU(), ck.Dense())
KERNELS = {
    "exact": {"network": NET, "alpha": "auto"},
    "paper": {"network": NET},
    "rank": {"network": NET, "alpha": "auto", "rank": 8},
    "auto": {"effort": "low"},
}


def smooth(rng, count):
    values = gaussian_filter(rng.normal(size=(count, SIDE, SIDE)), (0, 1, 1), mode="wrap")
    return values / 0.282  # to a variance of 1


class Simulated:
    """Smooth noise. The class adds a faint pattern, and the measurement is a noisy mean."""

    pattern = np.outer(np.cos(np.arange(SIDE) * np.pi / 4), np.sin(np.arange(SIDE) * np.pi / 4))

    def subjects(self, rng, count, fresh, rare):
        labels, images = (
            rng.random(count) < (0.1 if rare and not fresh else 0.5),
            smooth(rng, count),
        )
        images += 1.5 * (labels - 0.5)[:, None, None] * self.pattern
        return images, labels * 1, 3 * images[:, :4].mean(axis=(1, 2)) + rng.normal(0, 0.5, count)


class Real:
    """The measurement is the class's number, which is far from Gaussian given the picture.

    Pictures are drawn from one half of the set and fresh ones from the other, split anew each time.
    """

    def __init__(self, split):
        images = data.resize(split.images, SIDE).mean(axis=3)
        self.images = (images - images.mean()) / images.std()
        self.labels = np.unique(split.labels, return_inverse=True)[1]

    def subjects(self, rng, count, fresh, rare):
        if not fresh:
            order = rng.permutation(len(self.labels))
            rows, self.rest = order[:count], order[count:]
        else:
            rows = self.rest[:count]
        labels = self.labels[rows]
        return self.images[rows], (labels == 0) * 1 if rare else labels, labels * 1.0


class Draw(NamedTuple):
    images: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None


def draw(world, case, count, rng, measured=False, fresh=False):
    """Fresh pictures are independent. In the case "rare", the class 1 is the rare one."""
    most = 1 if fresh else {"groups": 7, "copies": 3}.get(case, 1)
    subject = np.repeat(np.arange(count), rng.integers(1, most + 1, count))[:count]
    images, labels, values = world.subjects(rng, subject[-1] + 1, fresh, "rare" in case)
    subject = subject[subject < len(images)]
    images, y, weights = images[subject], (values if measured else labels)[subject], None
    if case == "random":
        y = np.arange(len(y)) % 2
    if case in ("groups", "copies"):
        images = images + (0.4 if case == "groups" else 0.02) * smooth(rng, len(y))
    if case == "weights" and not fresh:
        weights = 5 ** rng.uniform(-1, 1, count) * (np.arange(count) % 5 > 0)
        y = np.where(weights > 0, y, -9999 if measured else 0)
    return Draw(images[..., None], y, weights, subject if case == "groups" else None)


def fitted(estimator, world, case, count, kernel, rng):
    """A model, drawn again while it is refused, or has one class."""
    measured = estimator is Measuring
    while True:
        train = draw(world, case, count, rng, measured)
        if len(np.unique(train.y)) > 1:
            model = estimator(**KERNELS[kernel], channel_axis=-1, n_jobs=1, progress=False)
            try:
                return model.fit(*train[:3], groups=train.groups)
            except ValueError as error:
                if "each class lies in one group" not in str(error):
                    raise


def assessed(world, case, count, kernel, rng):
    """The assessment that `fit` prints, or in the case "test" `evaluate`, and the true accuracy."""
    if case.startswith("test"):
        case = case.removeprefix("test, ")
        model = fitted(ck.KernelClassifier, world, case, 100, kernel, rng)
        test = draw(world, case, count, rng)
        result = on_test_images(model._model, model._pictures(test.images), test.y, test.groups)
    else:
        model = fitted(ck.KernelClassifier, world, case, count, kernel, rng)
        result = by_leave_one_out(model._model, Runtime())
    if case == "random":
        return result, 0.5
    size = np.clip(8 * count, 400, 4000) * (3 if case == "rare" else 1)
    fresh = draw(world, case, size, rng, fresh=True)
    rows = fresh.y == 1 if case == "rare" else slice(None)
    return result, model.score(fresh.images[rows], fresh.y[rows])


def intervals(world, case, count, kernel, rng):
    result, truth = assessed(world, case, count, kernel, rng)
    low, high = result.recall_interval(1) if case == "rare" else result.interval
    said = result.recall[1] if case == "rare" else result.accuracy
    return low <= truth <= high, said, truth, high - low


class Measuring(ck.KernelRegressor):
    """With any kernel its bars are a new measurement's, as those of `convkernels fit` are."""

    def _request(self, X):
        return replace(super()._request(X), measured=True)


def bars(world, case, count, kernel, rng):
    model = fitted(Measuring, world, case, count, kernel, rng)
    fresh = draw(world, case, 200, rng, measured=True, fresh=True)
    mean, std = model.predict(fresh.images, return_std=True)
    return [np.mean(np.abs(mean - fresh.y) < 1.96 * std)]


def decisions(world, case, count, kernel, rng):
    """Sets of 90% coverage, and a threshold for 80% of the class 1, where it can be promised."""
    model = fitted(ck.KernelClassifier, world, case, count, kernel, rng)
    fresh = draw(world, case, 300, rng, fresh=True)
    chances, own = model.predict_proba(fresh.images), fresh.y[:, None] == model.classes_
    found = [np.nan] * 4
    try:
        sets = model.predict_sets(fresh.images, 0.9)
        found[:2] = np.mean((sets & own).any(axis=1)), sets.sum(axis=1).mean()
        threshold = model.threshold_for(1, 0.8)
        flagged = chances[:, model.classes_ == 1][:, 0] > threshold
        found[2:] = flagged[fresh.y == 1].mean(), flagged[fresh.y != 1].mean()
    except ValueError as error:
        if "needs at least" not in str(error) and "not one of" not in str(error):
            raise
    return found


def rows_of(worlds, cases, counts, kernel="exact", share=1.0):
    return [(w, c, n, kernel, share) for w in worlds for c in cases for n in counts]


BOTH, CASES = ("simulated", "real"), ("plain", "groups", "copies", "weights")
# Each table's function, its columns' formats, and its rows with their share of the repeats.
TABLES = {
    "intervals": (
        intervals,
        {"Covered": ".1%", "Stated": ".1%", "True": ".1%", "Width": ".1%"},
        rows_of(BOTH, CASES, (20, 100))
        + rows_of(BOTH, ["rare"], [150], share=2 / 3)
        + rows_of(["simulated"], ["random", "test, groups"], [60])
        + rows_of(["real"], ["plain"], [60], "paper")
        + rows_of(BOTH, ["plain"], [20], "auto", 1 / 3)
        + rows_of(["simulated"], ["random"], [20], "auto", 1 / 3)
        + rows_of(["simulated"], ["plain"], [500], share=1 / 3)
        + rows_of(["real"], ["groups"], [500], share=1 / 3),
    ),
    "bars": (
        bars,
        {"Covered": ".1%"},
        rows_of(BOTH, CASES, (20, 100), share=0.2)
        + rows_of(BOTH, CASES[:2], [500], share=0.03)
        + rows_of(BOTH, CASES[:2], [100], "paper", 0.1)
        + rows_of(BOTH, CASES[:2], [100], "rank", 0.05)
        + rows_of(BOTH, CASES, [20], "auto", 0.1)
        + rows_of(BOTH, CASES[:2], [100], "auto", 0.03),
    ),
    "decisions": (
        decisions,
        {"Sets cover": ".1%", "Set size": ".2f", "Caught": ".1%", "False alarms": ".1%"},
        rows_of(["simulated"], ["plain", "groups"], [100], share=2 / 3)
        + rows_of(["real"], ["plain", "groups"], [300], share=2 / 3)
        + rows_of(["simulated"], ["plain"], [30], "auto", 2 / 3),
    ),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--data")
    parser.add_argument("--repeats", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)  # the constants were settled on the seed 0
    options = parser.parse_args()
    real = data.load(options.data) if options.data else data.sample()
    worlds = {"simulated": Simulated(), "real": Real(real.train)}
    warnings.simplefilter("ignore")
    for table in options.tables:
        trial, columns, rows = TABLES[table]
        print(f"\n{table}\n\n| Data | Case | Pictures | Kernel | Fits | {' | '.join(columns)} |")
        print("| --- | --- | --: | --- | --: |" + " --: |" * len(columns))
        for index, (world, *setting, share) in enumerate(rows):
            rng, fits = np.random.default_rng([options.seed, index]), round(share * options.repeats)
            found = [trial(worlds[world], *setting, rng) for _ in range(max(fits, 1))]
            cells = map(format, np.nanmean(found, axis=0), columns.values())
            print("|", " | ".join(map(str, [world, *setting, len(found), *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
