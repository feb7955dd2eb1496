"""Exported models in ONNX Runtime: their agreement with our own predictions, time and size.

    python benchmarks/export.py [--backbone NAME] [--pictures N] [--deep] SET.npz ...

A set holds x_train, y_train and x_test, or train_images, train_labels and test_images. Without
labels it gets an inspector, and with fractional ones a regressor. Each is also tried on some test
pictures at two other sizes, and in the other of grey and colour. A difference is a share of the
range on the test pictures as they are. Times are of the CPU, for one picture on one thread.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime

import convkernels as ck
from convkernels.data.resizing import stretched, with_channels


def read(path):
    arrays = np.load(path)
    names = ("x_train", "y_train", "x_test")
    if names[0] not in arrays:
        names = "train_images", "train_labels", "test_images"
    X, y, Z = map(arrays.get, names)
    return X.reshape(*X.shape[:3], -1), y, Z.reshape(*Z.shape[:3], -1)


def fitted(X, y, backbone):
    options = {"backbone": backbone, "backend": "cpu", "n_jobs": 1, "progress": False}
    if y is None:
        return ck.KernelInspector(**options).fit(X)
    return (ck.KernelRegressor if y.dtype.kind == "f" else ck.KernelClassifier)(**options).fit(X, y)


def one_thread(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def agreement(model, session, Z):
    """Whether each label or verdict is the same, the largest difference, and the range."""
    found = session.run(None, {"pictures": Z})
    if isinstance(model, ck.KernelInspector):
        scores = -model.score_samples(Z)
        same = found[1] == (scores > model.threshold_)
        return same, np.abs(found[0] - scores).max(), np.ptp(scores)
    if isinstance(model, ck.KernelRegressor):
        values = model.predict(Z)
        return [], np.abs(found[0] - values).max(), np.ptp(values)
    chances = model.predict_proba(Z)
    return found[0] == chances.argmax(axis=1), np.abs(found[1] - chances).max(), 1


def seconds(*works):
    """The median for each, taken in turns."""
    times = np.empty((21, len(works)))
    for row in times:
        for column, work in enumerate(works):
            start = time.process_time()
            work()
            row[column] = time.process_time() - start
    return np.median(times[2:], axis=0)


def report(name, X, y, Z, backbone, folder):
    model = fitted(X, y, backbone)
    model.save(saved := folder / "my.model")
    model.export(exported := folder / "my.onnx")
    session, (height, width, channels) = one_thread(exported), Z.shape[1:]
    others = Z[: max(len(Z) // 4, 8)]
    forms = [
        Z,
        stretched(others, height * 3 // 2, width * 5 // 4),
        stretched(others, height * 2 // 3, width * 3 // 4),
        with_channels(others, 4 - channels, name),
    ]
    same, differences, ranges = zip(*(agreement(model, session, x) for x in forms), strict=True)
    same = np.concatenate(same)
    ours, theirs = seconds(
        lambda: model.predict(Z[:1]), lambda: session.run(None, {"pictures": Z[:1]})
    )
    sizes = [each.stat().st_size / 1e6 for each in (saved, exported)]
    print(
        f"{name}{', in 8 bits' * ('8 bits' in model.description_)}: {same.sum():.0f} of "
        f"{len(same)} the same, largest difference {max(differences) / ranges[0]:.1e}; "
        f"{1e3 * theirs:.1f} ms against {1e3 * ours:.1f}; {sizes[1]:.1f} MB against {sizes[0]:.1f}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--pictures", type=int, help="the most to train on, and to test")
    parser.add_argument("--deep", action="store_true", help="stretch the pixels to 16 bits")
    given = parser.parse_args()
    warnings.simplefilter("ignore")  # that the pictures have other sizes
    for path in given.sets:
        X, y, Z = read(path)
        train, test = (
            np.random.default_rng(0).permutation(len(x))[: given.pictures] for x in (X, Z)
        )
        X, y, Z = X[train], None if y is None else y[train], Z[test]
        if given.deep:
            X, Z = X * np.uint16(257), Z * np.uint16(257)
        with tempfile.TemporaryDirectory() as folder:
            report(path.stem, X, y, Z, given.backbone, Path(folder))
