"""The field suite: is the figure that `fit` states true, on the pictures that users bring?

    python benchmarks/field.py FOLDER [--sets NAME ...] [--conditions NAME ...] [--jobs 2]
        [--keep FILE.json]

FOLDER holds NAME.npz for the sets below, with a training and a test split. Each set is taken as it
is, and in each of the conditions of benchmarks/conditions.py.

Stated       What `fit` gives for a new subject, with its 95% interval: an accuracy, or an R².
True         The same on the test split, in the same condition.
Holds        Whether the interval holds that, allowing for the test split's own noise.
Same scenes  What `fit` gives for more pictures of the training subjects, if it gives a second
             figure, and the truth on new shots of them.
Sets         How often the 90% prediction sets hold the class of a new subject, and of a known one.
Sure         The mean probability of the predicted class, for the same two.
Baseline     The true figure of an SVM on 16×16 pixels, tuned by cross-validation.

--keep resumes from this file, and adds each row to it. No constant was tuned on the sets marked *.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import conditions
import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from typer.testing import CliRunner

import convkernels as ck
from convkernels import data
from convkernels.cli import app

TUNED = "flowers", "classes_trash", "blood-cells", "satellite", "textures", "solar-cells"
UNSEEN = "steel", "classes_weather", "classes_coffee"
MEASURED = ("measure_adipocytes",)
# How many subjects each condition takes, so that it has about 200 pictures.
SUBJECTS = {"plain": None, "augmented": 70, "video": 25, "rig": 18}
SUBJECTS |= {"specks": 150, "rare": 200, "mislabelled": 200}
OF_SHOTS = "augmented", "video", "rig"
LARGE, WORKING = 128, 96  # sides: from which specks are small; and at which large sets are altered


def fitted(shots, folder, *options):
    """Run `convkernels fit`, and return its JSON and the model's path."""
    np.savez(source := Path(folder, "set.npz"), x=shots.images, y=shots.labels)
    path = Path(folder, "set.model")
    words = ["fit", str(source), "--out", str(path), "--jobs", "1", "--json", *options]
    return json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout), path


def baseline(learner, train, fresh, weights=None):
    def pixels(shots):
        return data.resize(shots.images, 16).reshape(len(shots.images), -1)

    search = GridSearchCV(learner, {"C": [1, 10, 100]}, cv=3)
    model = make_pipeline(StandardScaler(), search).fit(pixels(train), train.labels)
    return model[-1].best_estimator_.score(model[0].transform(pixels(fresh)), fresh.labels, weights)


def drawn(dataset, name):
    """The training pictures, fresh subjects, and new shots of the known ones if there are any."""
    alter, rng = getattr(conditions, name), np.random.default_rng(0)
    train, test = dataset.train[: SUBJECTS[name]], dataset.test
    images, others = train.images, test.images
    if name not in ("plain", "specks") and min(images.shape[1:3]) > WORKING:
        size = WORKING, WORKING * images.shape[2] // images.shape[1]
        images, others = data.resize(images, size), data.resize(others, size)
    shots = alter(images, train.labels, rng)
    if name not in OF_SHOTS:
        return (
            shots,
            (conditions.plain if name == "rare" else alter)(others, test.labels, rng),
            None,
        )
    return shots, alter(others, test.labels, rng, 1), alter(images, train.labels, rng, 3)


def judged(model, shots, weights=None):
    """The accuracy, the sets' coverage and the mean probability."""
    chances, own = model.predict_proba(shots.images), shots.labels[:, None] == model.classes_
    right = own[np.arange(len(own)), chances.argmax(axis=1)]
    covered = (model.predict_sets(shots.images, 0.9) & own).any(axis=1)
    return [float(np.average(x, weights=weights)) for x in (right, covered, chances.max(axis=1))]


def of_classes(dataset, name, folder):
    train, fresh, known = drawn(dataset, name)
    weights = np.ones(len(fresh.labels))
    if name == "rare":  # the test pictures count in the training pictures' proportions
        counts = [(fresh.labels[:, None] == x.labels).sum(axis=1) for x in (train, fresh)]
        weights = counts[0] / counts[1]
    said, path = fitted(train, folder, "--classify")
    model = ck.KernelClassifier.load(path).set_params(n_jobs=1, progress=False)
    new = judged(model, fresh, weights)
    noise = 1.96 * np.sqrt(new[0] * (1 - new[0]) * np.sum(weights**2)) / weights.sum()
    return {
        "stated": [said["accuracy"], *said["interval"]],
        "new": new,
        "noise": float(noise),
        "scenes": (said.get("same_scenes") or {}).get("accuracy"),
        "known": known and judged(model, known),
        "baseline": baseline(SVC(), train, fresh, weights),
    }


def of_values(dataset, folder):
    train, fresh = (
        conditions.plain(x.images, x.labels, None) for x in (dataset.train, dataset.test)
    )
    said, path = fitted(train, folder, "--regress")
    model = ck.KernelRegressor.load(path).set_params(n_jobs=1, progress=False)
    errors = np.square(model.predict(fresh.images) - fresh.labels) / fresh.labels.var()
    ends = [1 - (each / said["spread"]) ** 2 for each in said["interval"]]
    return {
        "stated": [said["r2"], *sorted(ends)],
        "new": [1 - errors.mean(), None, None],
        "noise": 1.96 * errors.std() / np.sqrt(len(errors)),
        "baseline": baseline(SVR(), train, fresh),
    }


def run(source, name):
    warnings.simplefilter("ignore")
    dataset, start = data.load(source), time.process_time()
    if name == "specks" and min(dataset.train.images.shape[1:3]) < LARGE:
        return None
    with tempfile.TemporaryDirectory() as folder:
        is_measured = source.stem in MEASURED
        row = of_values(dataset, folder) if is_measured else of_classes(dataset, name, folder)
    return row | {"set": source.stem, "condition": name, "seconds": time.process_time() - start}


def holds(row):
    return row["stated"][1] - row["noise"] <= row["new"][0] <= row["stated"][2] + row["noise"]


def line(row):
    def both(first, second):
        return ", ".join("–" if x is None else f"{100 * x:.0f}" for x in (first, second))

    known = row.get("known") or [None] * 3
    cells = [
        row["set"] + "*" * (row["set"] in UNSEEN),
        row["condition"],
        "{:.1f} ({:.0f} to {:.0f})".format(*100 * np.array(row["stated"])),
        f"{100 * row['new'][0]:.1f}",
        "yes" if holds(row) else "NO",
        both(row.get("scenes"), known[0]),
        both(row["new"][1], known[1]),
        both(row["new"][2], known[2]),
        f"{100 * row['baseline']:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*TUNED, *UNSEEN, *MEASURED])
    parser.add_argument("--conditions", nargs="+", default=list(SUBJECTS), choices=list(SUBJECTS))
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    rows = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else []
    done = {(row["set"], row["condition"]) for row in rows}
    work = [
        delayed(run)(options.folder / f"{each}.npz", name)
        for each in options.sets
        for name in options.conditions
        if (each, name) not in done and (name == "plain" or each not in MEASURED)
    ]
    print("| Set | Condition | Stated | True | Holds | Same scenes | Sets | Sure | Baseline |")
    print("| --- | --- | --- | --: | --- | --- | --- | --- | --: |", *map(line, rows), sep="\n")
    for row in filter(None, Parallel(options.jobs, return_as="generator")(work)):
        rows.append(row)
        print(line(row), flush=True)
        if options.keep:
            options.keep.write_text(json.dumps(rows))
    minutes = sum(row["seconds"] for row in rows) / 60
    print(f"\n{sum(map(holds, rows))} of {len(rows)} intervals hold; {minutes:.0f} CPU minutes")


if __name__ == "__main__":
    main()
