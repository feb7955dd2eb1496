"""The labelling page's speed and memory, on a folder of so many drawn pictures.

    python benchmarks/labelling_speed.py [--pictures 5000] [--labels 500] [--memory GB]

An answer is what the page does at each key: it saves and learns the label, judges the model, and
asks for the next picture. Both requests go through the whole application, and the table to disk.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image, ImageDraw

from convkernels.page.desk import Desk
from convkernels.page.folder import Folder, Settings
from convkernels.page.saving import Outputs
from convkernels.page.server import Site, application
from convkernels.page.start import open_folder

SIDE, SCREEN, TIMED = 32, 12, 48


def draw(root, count):
    """Noisy polygons, whose class is their number of corners."""
    rng = np.random.default_rng(0)
    for k in range(count):
        image = Image.fromarray(rng.integers(90, size=(SIDE, SIDE, 3), dtype=np.uint8))
        circle = *rng.uniform(12, 20, 2), rng.uniform(7, 12)
        colour, corners = tuple(rng.integers(120, 256, 3).tolist()), 3 + k % 5
        ImageDraw.Draw(image).regular_polygon(circle, corners, rng.uniform(0, 360), colour)
        image.save(root / f"{corners}-{k}.png")


def answer(post, screen, count):
    """Label the first cards on the screen, and return the screen that follows."""
    post("answer", cards=[card | {"answer": card["name"][0]} for card in screen[:count]])
    rest = screen[count:]
    asked = post("questions", pending=rest, count=SCREEN - len(rest), onlyChecks=False)
    return asked["pending"] + asked["cards"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, default=5000)
    parser.add_argument("--labels", type=int, default=500)
    parser.add_argument("--memory", type=float)
    given = parser.parse_args()
    settings = Settings(memory=given.memory and int(1e9 * given.memory))
    with tempfile.TemporaryDirectory() as place:
        draw(root := Path(place), given.pictures)
        imported = psutil.Process().memory_info().rss
        for title in ("The first start", "A later start"):
            desk, start = None, time.process_time()
            names, sheet = open_folder(root, root / "labels.csv")
            desk = Desk(Folder(root, names, settings, root / ".features"), sheet)
            print(f"{title} takes {time.process_time() - start:.1f} s of CPU")
        site = Site(root, sheet.path, settings, Outputs(root / "model", root / "guesses"))
        site.opening.result, client = desk, application(site).test_client()

        def post(address, **body):
            return client.post(f"/{site.token}/{address}", json=body).json

        screen = answer(post, [], 0)
        while len(sheet.entries) < given.labels:
            screen = answer(post, screen, SCREEN)
        times = []
        for _ in range(TIMED):
            start = np.array([time.perf_counter(), time.process_time()])
            screen = answer(post, screen, 1)
            times.append(1e3 * ([time.perf_counter(), time.process_time()] - start))
    for title, each in zip(("on the clock", "of CPU"), np.transpose(times), strict=True):
        print(f"An answer takes {np.median(each):.0f} ms {title}, and at most {each.max():.0f} ms")
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"Peak memory {peak / 1e9:.2f} GB, of which the imports take {imported / 1e9:.2f} GB")
    print(f"{desk.folder.features.points.shape[1] - 1} landmarks")


if __name__ == "__main__":
    main()
