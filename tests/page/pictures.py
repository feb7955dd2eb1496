"""A small folder to label, and the command running on it."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image

from convkernels import data

CLASSES = {1: "trousers", 8: "bag", 9: "boot"}


def write_pictures(folder, count=60, side=12):
    """Write unlabelled pictures, and return each name's class."""
    folder.mkdir()
    sample, truth = data.sample().train, {}
    chosen = sample[np.flatnonzero(np.isin(sample.labels, list(CLASSES)))[:count]]
    for k, image in enumerate(data.resize(chosen.images, side)):
        Image.fromarray(image[..., 0]).save(folder / f"{k}.png")
        truth[f"{k}.png"] = CLASSES[chosen.labels[k]]
    return truth


@contextmanager
def running(folder):
    """Yield the process of ``convkernels label``, and the address that it printed."""
    command = [sys.executable, "-m", "convkernels", "label", folder.name, "--no-browser"]
    with subprocess.Popen(command, cwd=folder.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()
