"""Real pictures, altered into the conditions that users bring.

Each condition takes labelled (N, H, W, C) bytes and a generator, and returns a `Shots`. Used on a
set's training and test pictures in turn, it gives a training set and fresh subjects to judge it by.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage


class Shots(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    subjects: np.ndarray  # the original picture that each one shows


def as_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def warped(picture, degrees=0.0, zoom=1.0, shift=(0.0, 0.0)):
    """Turned about its centre, cropped to the share ``zoom`` of its side, and shifted by shares."""
    angle, size = np.deg2rad(degrees), np.array(picture.shape[:2])
    turn = zoom * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    offset = (size - 1) / 2 - turn @ (size - 1) / 2 + np.multiply(shift, size)
    planes = np.moveaxis(picture.astype(np.float32), 2, 0)
    return np.dstack(
        [ndimage.affine_transform(p, turn, offset, order=1, mode="reflect") for p in planes]
    )


def _shots(labels, each, shoot):
    subjects = np.repeat(np.arange(len(labels)), each)
    images = [shoot(subject, index % each) for index, subject in enumerate(subjects)]
    return Shots(as_bytes(images), labels[subjects], subjects)


def plain(images, labels, rng):
    return Shots(images, labels, np.arange(len(labels)))


def augmented(images, labels, rng, each=3):
    """Turned, zoomed, shifted, mirrored and relit copies in place of each picture."""

    def shoot(subject, _):
        pose = rng.uniform(-15, 15), rng.uniform(0.8, 1), rng.uniform(-0.05, 0.05, 2)
        return warped(images[subject], *pose)[:, :: rng.choice([1, -1])] * rng.uniform(0.85, 1.15)

    return _shots(labels, each, shoot)


def video(images, labels, rng, each=8):
    """Frames of a camera that pans across each picture, a twentieth of a frame at a time."""
    angles = np.arange(len(images)) * 2.4  # each clip keeps its direction when it is shot again

    def shoot(subject, frame):
        way = np.array([np.cos(angles[subject]), np.sin(angles[subject])])
        view = warped(images[subject], 0, 0.7, way * 0.3 * ((frame + 0.5) / each - 0.5))
        return view + rng.normal(0, 2, view.shape)

    return _shots(labels, each, shoot)


def rig(images, labels, rng, each=12):
    """Each picture stands for a kind of part on a fixed rig: barely moved, relit and noisy."""

    def shoot(subject, _):
        view = warped(images[subject], rng.normal(0, 0.5), 1, rng.normal(0, 0.005, 2))
        return view * rng.uniform(0.95, 1.05) + rng.normal(0, 3, view.shape)

    return _shots(labels, each, shoot)


def specks(images, labels, rng):
    """The class is whether a picture has a bright speck, a fiftieth of its side across."""
    marked, images = np.arange(len(images)) % 2, images.copy()
    side = max(round(np.sqrt(images[0, ..., 0].size) / 50), 2)
    for picture in (images[row] for row in np.flatnonzero(marked)):
        top, left = rng.integers(side, np.array(picture.shape[:2]) - 2 * side)
        picture[top : top + side, left : left + side] = 255
    return plain(images, marked, rng)


def rare(images, labels, rng, kept=8):
    """The first class keeps only a few of its pictures."""
    is_first = labels == np.unique(labels)[0]
    rows = np.flatnonzero(~is_first | (np.cumsum(is_first) <= kept))
    return plain(images[rows], labels[rows], rng)


def mislabelled(images, labels, rng, share=0.03):
    """A few labels are those of another class."""
    classes, index = np.unique(labels, return_inverse=True)
    wrong = rng.permutation(len(labels)) < share * len(labels)
    index = (index + wrong * rng.integers(1, len(classes), len(labels))) % len(classes)
    return plain(images, classes[index], rng)
