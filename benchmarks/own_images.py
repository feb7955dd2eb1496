"""`fit` and `predict` with no options, from folders of PNG files, beside two baselines.

    python benchmarks/own_images.py SET.npz ... [--baselines] [--checks] [--validate]
        [--mislabel NAME ...] [--backbone NAME]

A set holds x_train, y_train, x_test and y_test, with pictures of bytes.

--validate   never reads the test split: a quarter of the training pictures stands in for it.
--checks     adds the accuracy on turned pictures, and how well each set's pictures are told from
             the other sets'.
--mislabel   changes 5% of these sets' labels, and counts those among the first suspects.
--backbone   adds `fit --backbone NAME`, and the same frozen network with a logistic regression on
             the same pictures and features, tuned by cross-validation.
--baselines  adds local binary patterns with an SVM, and a frozen ImageNet ResNet-18 with logistic
             regression, each tuned by cross-validation. They need scikit-image and timm.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.data.resizing import resize, with_channels
from convkernels.features import Pictures
from convkernels.features.pretrained import Backbone, Means


def command(line, folder):
    """Its JSON, its seconds and its peak memory in GB."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "convkernels", *line.split(), "--json"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(printed), time.perf_counter() - start, usage.ru_maxrss / 1e6


def write(train, test, folder):
    for part, split in (("train", train), ("test", test)):
        for k, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
            place = Path(folder, part, str(label) if part == "train" else "")
            place.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.squeeze()).save(place / f"{k:05}.png")


def ours(test, folder, options=""):
    fit, seconds, memory = command(f"fit train --out my.model {options}", folder)
    said, predicting, _ = command("predict my.model test", folder)
    labels = np.array([row["label"] for row in said["predictions"]], str)
    low, high = fit["interval"]
    return (
        f"{np.mean(labels == test.labels.astype(str)):.1%}; it said {fit['accuracy']:.1%} "
        f"({low:.1%} to {high:.1%}); fit {seconds:.0f} s, {memory:.1f} GB; predict "
        f"{len(test) / predicting:.0f} a second; {said['unfamiliar'] / len(test):.0%} unfamiliar; "
        f"{sum(map(len, fit['near_copies']))} near-copies"
    )


def checks(train, test, others, folder):
    model = ck.KernelClassifier.load(Path(folder, "my.model"))
    own, aucs = model.unfamiliar(test.images[:200]), {}
    for name, images in others.items():
        images = with_channels(
            resize(images[:50], train.images.shape[1:3]), train.images.shape[3], name
        )
        with warnings.catch_warnings(action="ignore"):
            scores = np.r_[own, model.unfamiliar(images)]
        aucs[name] = roc_auc_score(np.arange(len(scores)) >= len(own), scores)
    turned = np.mean(model.predict(np.rot90(test.images, 1, (1, 2))) == test.labels.astype(str))
    worst = min(aucs, key=aucs.get)
    return f"symmetry {model.symmetry_}, turned {turned:.1%}; least AUC {aucs[worst]:.3f}, {worst}"


def wrong_labels(train):
    rng, labels = np.random.default_rng(0), np.unique(train.labels[:300], return_inverse=True)[1]
    changed, classes = rng.choice(len(labels), len(labels) // 20, replace=False), labels.max() + 1
    labels[changed] = (labels[changed] + rng.integers(1, classes, len(changed))) % classes
    suspects = ck.KernelClassifier("auto").fit(train.images[:300], labels).suspects()
    found = np.isin(changed, suspects[: len(labels) // 10]).sum()
    return f"{found} of {len(changed)} wrong labels among the first {len(labels) // 10} suspects"


def binary_patterns(images):
    from skimage.feature import local_binary_pattern

    def histogram(plane, radius):
        codes = local_binary_pattern(plane, 8 * radius, radius, "uniform").astype(int)
        return np.bincount(codes.ravel(), minlength=8 * radius + 2) / codes.size

    return np.array(
        [np.concatenate([histogram(x, r) for x in image.T for r in (1, 2, 3)]) for image in images]
    )


def resnet_features(images):
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    pixels = with_channels(resize(images, max(images.shape[1], 128)), 3, "") / np.float32(255)
    pixels = (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225])
    with torch.no_grad():
        batches = torch.tensor(pixels).permute(0, 3, 1, 2).split(32)
        return torch.cat([network(batch) for batch in batches]).numpy()


def probe(name, train, test):
    backbone = Backbone.learn(name, Pictures(train.images, Runtime()), local=False)
    rows, test_rows = (
        Pictures(each.images, Runtime()).map(Means(backbone, 0)) for each in (train, test)
    )
    model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    search = GridSearchCV(model, {"logisticregression__C": 10.0 ** np.arange(-3, 3)})
    return f"{search.fit(rows, train.labels).score(test_rows, test.labels):.1%}"


def baseline(features, train, test):
    rows, test_rows = features(train.images), features(test.images)
    if features is binary_patterns:
        gammas = np.array([0.01, 0.1, 0.3, 1, 3]) / rows.shape[1]
        model, grid = SVC(), {"svc__C": 10.0 ** np.arange(-1, 4), "svc__gamma": gammas}
    else:
        model = LogisticRegression(max_iter=1000)
        grid = {"logisticregression__C": 10.0 ** np.arange(-3, 3)}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid).fit(rows, train.labels)
    return f"{features.__name__} {search.score(test_rows, test.labels):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    for flag in ("--baselines", "--checks", "--validate"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--mislabel", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--backbone", metavar="NAME")
    options = parser.parse_args()
    sets = {path.stem: data.load(path) for path in options.sets}
    for name, each in sets.items():
        train, test = (
            data.holdout(each.train, 0.25) if options.validate else (each.train, each.test)
        )
        with tempfile.TemporaryDirectory() as folder:
            write(train, test, folder)
            print(f"{name}: {ours(test, folder)}", flush=True)
            if options.checks:
                others = {key: one.train.images for key, one in sets.items() if key != name}
                print(" ", checks(train, test, others, folder), flush=True)
            if options.backbone:
                print(f"  with it: {ours(test, folder, f'--backbone {options.backbone}')}")
                print(f"  logistic regression: {probe(options.backbone, train, test)}", flush=True)
        if name in options.mislabel:
            print(" ", wrong_labels(train), flush=True)
        if options.baselines:
            found = [baseline(each, train, test) for each in (binary_patterns, resnet_features)]
            print(" ", *found, flush=True)


if __name__ == "__main__":
    main()
