"""How many planted copies `copy_groups` finds, how many other pictures it groups, and its time.

    python benchmarks/copies.py SET ... [--count N] [--side PIXELS] [--sheets FOLDER]

A set is whatever `data.load` reads, with pictures of bytes. Only training pictures are used.
"Grouped" and the seconds are for the set as it is, whose own copies count as grouped. Then a
tenth of the pictures (at least 40, at most 300) each get one copy, of one sort at a time, or of
several if there are over 1,000 pictures. A fifth as many get a burst of 20 noisy crops.

--sheets   saves the sets found among the untouched pictures, to judge by eye.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image

from convkernels import data
from convkernels.learning.copies import copy_groups


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def as_picture(image):
    return Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)


def jpeg(image, rng):
    file = io.BytesIO()
    as_picture(image).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file)).reshape(image.shape)


def resized(image, rng):
    height, width = image.shape[:2]
    smaller = data.resize(image[None], (height * 3 // 4, width * 3 // 4))
    return data.resize(smaller, (height, width))[0]


def relit(image, rng):
    return as_bytes(image * rng.uniform(0.7, 1.1) + rng.uniform(0, 20))


def noisy(image, rng):
    return as_bytes(image + rng.normal(0, 4, image.shape))


def shifted(image, rng):
    """A crop that lacks an eighth of each side."""
    height, width = image.shape[:2]
    down, across = height // 8, width // 8
    top, left = rng.integers(down + 1), rng.integers(across + 1)
    return image[top : height - down + top, left : width - across + left]


def turned(image, rng):
    which = rng.integers(1, 8)
    image_turned = np.rot90(image[:, ::-1] if which >= 4 else image, which)
    return data.resize(image_turned[None], image.shape[:2])[0]


def burst(image, rng):
    return noisy(shifted(image, rng), rng)


WHOLE, CROPPED = (jpeg, resized, relit, noisy, turned), (shifted, burst)
SORTS = WHOLE + CROPPED


def shares_found(images, sorts, rng):
    """For each sort, the share of planted copies that are in their original's group."""
    count = min(max(len(images) // 10, 40), 300, len(images) // len(sorts))
    chosen = rng.permutation(len(images))[: count * len(sorts)].reshape(len(sorts), count)
    plan = [
        (sort, original)
        for sort, originals in zip(sorts, chosen, strict=True)
        for original in (originals[: count // 5].repeat(20) if sort is burst else originals)
    ]
    copies = np.array([sort(images[original], rng) for sort, original in plan])
    if sorts[0] in CROPPED:
        images = images[:, : copies.shape[1], : copies.shape[2]]
    groups = copy_groups(np.concatenate([images, copies]))
    found = groups[len(images) :] == groups[[original for _, original in plan]]
    return [found[[each is sort for each, _ in plan]].mean() for sort in sorts]


def save_sheet(images, groups, path):
    """Up to 120 of the sets, with at most 4 pictures of each side by side."""
    firsts = np.flatnonzero(np.bincount(groups) > 1)
    firsts = firsts[:: len(firsts) // 120 + 1]
    sheet = Image.new("RGB", (6 * 270, (len(firsts) // 6 + 1) * 68), "white")
    for place, first in enumerate(firsts):
        for column, image in enumerate(images[groups == first][:4]):
            corner = (place % 6 * 270 + column * 65, place // 6 * 68)
            sheet.paste(as_picture(image).resize((64, 64)), corner)
    sheet.save(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--count", type=int)
    parser.add_argument("--side", type=int)
    parser.add_argument("--sheets", type=Path)
    options = parser.parse_args()
    columns = ["set", "pictures", "grouped", "largest", "seconds", *(s.__name__ for s in SORTS)]
    print("|", " | ".join(columns), "|\n|" + " --- |" * len(columns))
    for source in options.sets:
        images = data.load(source).train.images[: options.count]
        images = data.resize(images, options.side) if options.side else images
        start = time.process_time()
        groups = copy_groups(images)
        seconds = time.process_time() - start
        sizes, name = np.bincount(groups)[groups], Path(source).stem
        if options.sheets:
            options.sheets.mkdir(parents=True, exist_ok=True)
            save_sheet(images, groups, options.sheets / f"{name}.png")
        rng = np.random.default_rng(0)
        runs = [WHOLE, CROPPED] if len(images) > 1000 else [[sort] for sort in SORTS]
        found = [f"{share:.0%}" for sorts in runs for share in shares_found(images, sorts, rng)]
        shape = "{:,} of {}×{}".format(*images.shape)
        cells = [name, shape, f"{np.mean(sizes > 1):.2%}", str(sizes.max()), f"{seconds:.2f}"]
        print("|", " | ".join(cells + found), "|", flush=True)


if __name__ == "__main__":
    main()
