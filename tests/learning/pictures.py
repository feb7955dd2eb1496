"""Small pictures whose right answers are known from how they were made."""

import numpy as np
from scipy.ndimage import gaussian_filter

import convkernels as ck

NET = ck.Sequential(ck.Conv(3), ck.Exponential(2), ck.GaussianPool(4), ck.Dense())
QUICK = {"effort": "low", "symmetry": "none"}


def as_bytes(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def blobs(count, side=8, seed=0):
    """Unrelated pictures."""
    noise = np.random.default_rng(seed).normal(size=(count, side, side))
    return as_bytes(128 + 120 * gaussian_filter(noise, (0, 1, 1), mode="wrap"))


def noisy(images, deviation=2, seed=0):
    return as_bytes(images + np.random.default_rng(seed).normal(0, deviation, images.shape))


def stripes(count, classes=2, side=8, seed=0):
    """Blobs under level stripes, upright ones or checks, and which."""
    (rows, cols), labels = np.indices((side, side)), np.arange(count) % classes
    patterns = np.array([rows, cols, rows + cols]) % 2 - 0.5
    return as_bytes(blobs(count, side, seed) + 70 * patterns[labels]), labels


def measured(count, seed=0):
    """Blobs, and the brightness of their upper halves with a noise of 0.3."""
    images, noise = blobs(count, seed=seed), np.random.default_rng([seed, 1]).normal(0, 0.3, count)
    return images, images[:, :4].mean(axis=(1, 2)) / 10 + noise
