"""How well `auto` learns from small signs in large pictures.

    python benchmarks/detail.py SET.npz ... [--backbone NAME]

A set with training labels holds measurements, and is scored by the R² on its test split. Any other
is an inspection set: of at most 200 of its test pictures, half are learned from as good or
defective, and the others give an AUROC.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import convkernels as ck


def measured(arrays, options):
    model = ck.KernelRegressor(**options)
    model.fit(arrays["train_images"], arrays["train_labels"], groups=arrays.get("train_groups"))
    return f"R² {model.score(arrays['test_images'], arrays['test_labels']):.3f}"


def ranked(arrays, options):
    order = np.random.default_rng(0).permutation(len(arrays["test_labels"]))[:200]
    images, labels, half = (
        arrays["test_images"][order],
        arrays["test_labels"][order],
        len(order) // 2,
    )
    model = ck.KernelClassifier(**options).fit(images[:half], labels[:half])
    return f"AUROC {roc_auc_score(labels[half:], model.predict_proba(images[half:])[:, 1]):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--backbone")
    given = parser.parse_args()
    for path in given.sets:
        arrays, start = np.load(path), time.process_time()
        score = measured if "train_labels" in arrays else ranked
        figure = score(arrays, {"backbone": given.backbone, "progress": False})
        print(f"{path.stem}: {figure}, in {time.process_time() - start:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
