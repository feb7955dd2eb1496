"""Do `predict_interval`'s 90% intervals cover small and large values alike?

    python benchmarks/measurements.py [SET.npz ...] [--draws 10]

Each row is the mean of several fits, at low effort, on fresh synthetic pictures or on random halves
of a set's training pictures. The quarters are those of the predicted values, from the smallest up.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

import convkernels as ck

SIDE, TESTED = 20, 200


def cells(law, count, rng):
    """Cells of uneven brightness and focus, and their number."""
    counts, images = law(rng, count).astype(int).clip(0, 150), np.zeros((count, SIDE, SIDE))
    for image, number in zip(images, counts, strict=True):
        image.flat[rng.choice(image.size, number, replace=False)] = rng.uniform(300, 700)
        image[:] = gaussian_filter(image, rng.uniform(0.7, 1.6, 2)) + rng.uniform(30, 60)
    return rng.normal(images, 4).clip(0, 255), counts


def lesions(count, rng):
    """Dark patches on a texture, and their area in percent, measured with an error of 15%."""
    texture, field = (
        gaussian_filter(rng.normal(size=(count, SIDE, SIDE)), (0, blur, blur)) for blur in (1, 2)
    )
    shares = rng.lognormal(-3.2, 1.1, count).clip(0, 0.7)
    masks = np.array([x > np.quantile(x, 1 - s) for x, s in zip(field, shares, strict=True)])
    images = 120 + 35 * texture - rng.uniform(30, 70, (count, 1, 1)) * masks
    return images, 100 * masks.mean(axis=(1, 2)) * rng.lognormal(0, 0.15, count)


SYNTHETIC = {
    "Counts, evenly spread": partial(cells, lambda rng, n: rng.integers(3, 25, n)),
    "Counts, skewed": partial(cells, lambda rng, n: rng.lognormal(1.5, 1, n)),
    "Counts, a third of them 0": partial(cells, lambda rng, n: rng.integers(-8, 16, n)),
    "Areas, skewed": lesions,
}


def shuffled(images, values, rng):
    order = rng.permutation(len(images))
    return images[order], values[order]


def coverage(images, values, count):
    model = ck.KernelRegressor(effort="low", progress=False).fit(images[:count], values[:count])
    (low, high), true = model.predict_interval(images[count:], 0.9).T, values[count:]
    covered = ((low <= true) & (true <= high))[np.argsort(model.predict(images[count:]))]
    return covered.mean(), *map(np.mean, np.array_split(covered, 4))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", type=Path)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    rows = [(k, n, partial(f, n + TESTED)) for k, f in SYNTHETIC.items() for n in (40, 120)]
    for path in options.sets:
        images, values = (np.load(path)[f"train_{name}"] for name in ("images", "labels"))
        rows.append((path.stem, len(images) // 2, partial(shuffled, images, values)))
    print(
        "| Values | Training pictures | Covered, % | In each quarter |\n| --- | --: | --: | --- |"
    )
    for name, count, draw in rows:
        found = [coverage(*draw(np.random.default_rng(k)), count) for k in range(options.draws)]
        whole, *quarters = (f"{100 * each:.0f}" for each in np.mean(found, axis=0))
        print(f"| {name} | {count} | {whole} | {', '.join(quarters)} |", flush=True)


if __name__ == "__main__":
    main()
