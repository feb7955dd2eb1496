"""How many related pictures the finder joins, how many others, and how long it takes.

    python benchmarks/relatives.py SET ... [--count N]

A set is whatever `data.load` reads, with pictures of bytes. Only training pictures are used, at 64
pixels at most. "Grouped" and the seconds are for the set as it is, whose own copies count too.
Each other column is the share of subjects whose shots all come out in one family, when a quarter
of the pictures (at most 300) are replaced by shots in that condition.
"""

import argparse
import time
from pathlib import Path

import conditions
import numpy as np

from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning.relatives import Relatives

CONDITIONS = conditions.augmented, conditions.video, conditions.rig


def families(images):
    return Relatives.among(Pictures(images, Runtime("cpu", progress=False))).families


def shares_found(images, chosen):
    """Each of the ``chosen`` conditions takes its own subjects."""
    count, rng = min(len(images) // 4, 300), np.random.default_rng(0)
    parts = [
        alter(images[k * count : (k + 1) * count], np.zeros(count), rng).images
        for k, alter in enumerate(chosen)
    ]
    found = families(np.concatenate([*parts, images[len(chosen) * count :]]))
    owns = np.split(found, np.cumsum([len(each) for each in parts]))[:-1]
    return [np.mean(np.ptp(each.reshape(count, -1), axis=1) == 0) for each in owns]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--count", type=int)
    options = parser.parse_args()
    columns = ["Set", "Pictures", "Grouped", "CPU seconds", *(each.__name__ for each in CONDITIONS)]
    print("|", " | ".join(columns), "|\n|" + " --- |" * len(columns))
    for source in options.sets:
        images = data.load(source).train.images[: options.count]
        images = data.resize(images, 64) if min(images.shape[1:3]) > 64 else images
        start = time.process_time()
        found = families(images)
        seconds, grouped = time.process_time() - start, np.mean(np.bincount(found)[found] > 1)
        runs = [CONDITIONS] if len(images) > 1000 else [[each] for each in CONDITIONS]
        shares = [f"{share:.0%}" for chosen in runs for share in shares_found(images, chosen)]
        cells = [Path(source).stem, f"{len(images):,}", f"{grouped:.1%}", f"{seconds:.1f}"]
        print("|", " | ".join(cells + shares), "|", flush=True)


if __name__ == "__main__":
    main()
