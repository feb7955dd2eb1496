"""The labelling page's learning, with a simulated user: labels saved, and the interval's coverage.

    python benchmarks/labelling.py SET.npz ... [--runs 40] [--answers 120] [--user NAME] [--fits N]

Each run splits a set's training and test pictures anew, into a folder of three fifths and unseen
pictures, which give the true accuracy. The user answers the page's questions in their order.

--user   careful    always gives the true label.
         hasty      accepts half of the wrong guesses that are in view, and after 40 answers
                    confirms a page of each class's guesses without looking.
         copies     is careful, and 200 pictures come three times each, shifted and relit.
--fits   in so many runs, also fits the model that the page would save.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.labelling import NO_LABEL, How, Learner, embed
from convkernels.learning.labelling.ridge import Ridge
from convkernels.learning.relatives import Relatives

SCREEN, PAGE, EVERY = 12, 24, 4
SHOWN_AT = 40, 80, 120  # answers


class Pool(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    points: np.ndarray
    originals: np.ndarray  # equal for copies
    families: np.ndarray  # as the finder has them


def pool_of(path, copies):
    both = data.load(path)
    images = np.concatenate([both.train.images, both.test.images])
    labels = np.unique(np.r_[both.train.labels, both.test.labels], return_inverse=True)[1]
    features = ck.KernelFeatures("auto", progress=False).fit(images)
    originals = np.arange(len(images))
    if copies:
        originals = np.random.default_rng(0).permutation(originals)[:200]
        images, labels = images[originals], labels[originals]
        moved = [np.roll(images, shift, (1, 2)) * light for shift, light in ((1, 0.9), (-1, 0.8))]
        images = np.concatenate([images, *moved]).astype(np.uint8)
        labels, originals = np.tile(labels, 3), np.tile(np.arange(len(originals)), 3)
    width = features.n_features_out_
    points = embed(lambda rows: features.transform(images[rows]), len(images), width, 2**32)
    families = Relatives.among(Pictures(images, Runtime())).families
    return Pool(images, labels, points, originals, families)


def sitting(learner, truth, answers, hasty, rng):
    """Answer the questions, and yield the count after each answer."""
    screen = []
    for step in range(1, answers + 1):
        screen += learner.ask(SCREEN - len(screen), screen)
        row, is_check = screen.pop(0)
        guess = NO_LABEL if is_check else learner.guesses[row]
        label = guess if hasty and guess != NO_LABEL and rng.random() < 0.5 else truth[row]
        how = How.CONFIRMED if label == guess else How.CORRECTED
        learner.record([row], label, How.UNAIDED if guess == NO_LABEL else how, step)
        if hasty and step == 40:
            for label in range(truth.max() + 1):
                page = learner.guessed(label)[: min(PAGE, len(truth) // 5 // (truth.max() + 1))]
                learner.record(page, label, How.CONFIRMED, step)
            screen = []
        yield step


def simulate(pool, seed, answers, hasty, fits):
    rng = np.random.default_rng(seed)
    count = pool.originals.max() + 1
    is_unseen = rng.permutation(count)[pool.originals] >= 0.6 * count
    folder, unseen = rng.permutation(np.flatnonzero(~is_unseen)), np.flatnonzero(is_unseen)
    truth = pool.labels[folder]
    learner = Learner(pool.points[folder], pool.families[folder])
    noise, one_hot = Ridge(pool.points).noise, np.eye(truth.max() + 1)

    def accuracy(rows, labels):
        """On the unseen pictures, of the page's kind of model, solved afresh."""
        points = pool.points[rows]
        weights = np.linalg.solve(points @ points.T + np.diag(noise[rows]), one_hot[labels])
        scores = pool.points[unseen] @ (points.T @ weights)
        return np.mean(scores.argmax(axis=1) == pool.labels[unseen])

    result = {"page": [], "random": [], "shown": [], "verdicts": [], "saved": []}
    verdicts = {}
    for step in sitting(learner, truth, answers, hasty, rng):
        if step % EVERY:
            continue
        known = learner.labels != NO_LABEL
        result["page"].append(true := accuracy(folder[known], learner.labels[known]))
        result["random"].append(accuracy(folder[:step], truth[:step]))
        figure, trend = learner.assessment
        if figure and step in SHOWN_AT:
            result["shown"].append((step, true, figure.accuracy, figure.low, figure.high))
        if trend:
            verdicts[step] = trend.verdict, true
        if step / 2 in verdicts:
            verdict, then = verdicts[step / 2]
            result["verdicts"].append((verdict, true - then))
    if seed < fits:
        model = ck.KernelClassifier(progress=False)
        model.fit(pool.images[folder[known]], learner.labels[known])
        result["saved"].append((true, model.score(pool.images[unseen], pool.labels[unseen])))
    return result


def report(name, runs):
    page, random = (np.mean([run[key] for run in runs], axis=0) for key in ("page", "random"))
    steps = EVERY * np.arange(1, len(page) + 1)
    print(f"\n{name}")
    for k in (len(page) // 3 - 1, len(page) - 1):
        reached = steps[page >= random[k]]
        needed = reached[0] if len(reached) else f"over {steps[-1]}"
        print(
            f"  {steps[k]} answers: {page[k]:.1%}, and {random[k]:.1%} in random order, which the "
            f"page reaches with {needed}"
        )
    shown = np.array([each for run in runs for each in run["shown"]])
    for step in np.unique(shown[:, 0]):
        _, true, figure, low, high = shown[shown[:, 0] == step].T
        covered = np.mean((low <= true) & (true <= high))
        print(
            f"  {step:.0f} answers: the interval covers {covered:.0%} of {len(true)} runs and is "
            f"{np.mean(high - low):.0%} wide; the figure is off by {np.mean(figure - true):+.1%}"
        )
    _, true, figure, low, high = shown.T
    print(f"  In all it covers {np.mean((low <= true) & (true <= high)):.1%}")
    if saved := [each for run in runs for each in run["saved"]]:
        quick, fitted = np.mean(saved, axis=0)
        print(f"  In {len(saved)} runs the saved model gets {fitted:.1%}, the page's {quick:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--answers", type=int, default=120)
    parser.add_argument("--user", choices=["careful", "hasty", "copies"], default="careful")
    parser.add_argument("--fits", type=int, default=0)
    given, verdicts = parser.parse_args(), []
    for path in given.sets:
        pool = pool_of(path, given.user == "copies")
        settings = given.answers, given.user == "hasty", given.fits
        runs = [simulate(pool, seed, *settings) for seed in range(given.runs)]
        report(path.stem, runs)
        verdicts += [each for run in runs for each in run["verdicts"]]
    print()
    for verdict in sorted({each for each, _ in verdicts}):
        gains = [gain for each, gain in verdicts if each == verdict]
        print(
            f"After '{verdict}' ({len(gains)} times), twice the answers gain {np.mean(gains):.1%}"
        )


if __name__ == "__main__":
    main()
