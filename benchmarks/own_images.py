"""Go from folders of pictures to predictions with no options, and compare with a tuned RBF SVM.

    python benchmarks/own_images.py FOLDER [COMMAND]

Writes the first 500 CIFAR-10 training images into class folders, and 1,000 test images into
another, as PNG and JPEG of mixed sizes. COMMAND is the `convkernels` to run.
"""

import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from convkernels import data


def main(root, command="convkernels"):
    cifar, rng, truth = data.load("cifar10"), np.random.default_rng(0), {}
    for part, split in (("pictures", cifar.train[:500]), ("new", cifar.test[:1000])):
        for k, (image, label) in enumerate(zip(split.images, split.labels, strict=True)):
            name = cifar.class_names[label]
            folder = Path(root, part, name if part == "pictures" else "")
            folder.mkdir(parents=True, exist_ok=True)
            file = f"{part}-{k}.{('png', 'jpg')[k % 2]}"
            Image.fromarray(image).resize(rng.integers(32, 97, 2).tolist()).save(folder / file)
            truth[file] = name

    for line in ("fit pictures --out my.model", "predict my.model new --out predictions.csv"):
        start = time.perf_counter()
        subprocess.run([command, *line.split()], cwd=root, check=True)
        print(f"{line}: {time.perf_counter() - start:.0f} s", flush=True)
    with Path(root, "predictions.csv").open(newline="") as file:
        right = [row["label"] == truth[row["file"]] for row in csv.DictReader(file)]
    print(f"convkernels: {np.mean(right):.1%} of {len(right):,}")

    train, new = (data.load(Path(root, part)).train for part in ("pictures", "new"))
    grid = {"svc__C": [0.3, 1, 3, 10, 100], "svc__gamma": np.array([0.1, 0.3, 1, 3]) / 3072}
    svm = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=5, n_jobs=-1)
    svm.fit(train.images.reshape(len(train), -1), train.labels)
    accuracy = svm.score(new.images.reshape(len(new), -1), [truth[name] for name in new.names])
    print(f"RBF SVM: {accuracy:.1%}, with {svm.best_params_} from 5-fold cross-validation")


if __name__ == "__main__":
    main(*sys.argv[1:])
