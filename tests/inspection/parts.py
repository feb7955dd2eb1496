"""Drawn parts: a weave at a random offset, in noise."""

import numpy as np
from scipy.ndimage import gaussian_filter

import convkernels as ck


def good(count, shape=(24, 24), seed=0, exposure=0.0):
    rng, (y, x) = np.random.default_rng(seed), np.indices(shape)
    down, across = rng.uniform(0, 6, (2, count, 1, 1))
    weave = (
        120 + 25 * np.sin(y + down) + 25 * np.sin(x + across) + rng.normal(0, 4, (count, *shape))
    )
    return (weave * (1 + exposure * rng.uniform(-1, 1, (count, 1, 1)))).astype(np.uint8)


def marked(images, height=3, width=3, seed=0):
    """The images with a dark mark each, and the masks."""
    rng, masks = np.random.default_rng(seed), np.zeros(images.shape, bool)
    for mask in masks:
        top, left = rng.integers(2, np.subtract(mask.shape, (height + 2, width + 2)))
        mask[top : top + height, left : left + width] = True
    return np.where(masks, 20, images).astype(np.uint8), masks


def blobs(count, seed=0, side=24):
    """Unrelated smooth pictures, as floats."""
    values = gaussian_filter(
        np.random.default_rng(seed).normal(size=(count, side, side)), (0, 1.5, 1.5)
    )
    return 128 + 35 * values / values.std()


def shots(scenes, count, seed=0):
    """So many pictures that show the scenes in turn, each with the camera's noise."""
    pictures = scenes[np.arange(count) % len(scenes)]
    return pictures + np.random.default_rng(seed).normal(0, 2, pictures.shape)


def brightened(images, shades, side=3, seed=0):
    """The images as floats, each with a square somewhere that is so much brighter."""
    return images + shades * marked(images, side, side, seed)[1].astype(float)


def inspector(*arguments, **options):
    return ck.KernelInspector(*arguments, effort="low", n_jobs=1, **options)


def flagged(model, images):
    return np.mean(model.predict(images) == -1)
