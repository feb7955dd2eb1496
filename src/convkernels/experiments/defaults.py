"""What `convkernels fit` does when it is not told. docs/own-images.md has the measurements."""

import math
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..data import Split
from ..estimators import KernelClassifier, fitting
from ..estimators.classifier import one_hot
from ..estimators.cost import Job
from ..features import PatchFeatures
from ..gram import Gram
from ..plan import make_plan
from ..presets import lap_net

_SIDE = 16  # fine pooling of small images beats coarse pooling of large ones, for the same time
_UNPOOLED_SIDE = 32
_DEPTH = 3
_PATCHES = 16
_LEAST_SIDE_FOR_PATCHES = 12
_WORK = 6e11  # cells for the training kernel: a few minutes of two cores
_TRIAL_IMAGES = 300


class Setting(NamedTuple):
    """``radii`` are the candidates, for `choose_by_trial`."""

    size: tuple[int, int]
    depth: int
    patches: int
    step: int
    radii: tuple[int, ...]


def affordable_setting(
    count: int,
    image_shape: tuple[int, ...],
    keep_size: bool = False,
    depth: int | None = None,
    patches: int | None = None,
    step: int | None = None,
    radius: int | None = None,
) -> Setting:
    """The finest pooling that takes minutes for this many images. What is given is kept."""
    size = _shrunk(image_shape, math.inf if keep_size else _SIDE)
    usual = _PATCHES if min(size) >= _LEAST_SIDE_FOR_PATCHES else 0
    setting = Setting(size, depth or _DEPTH, usual if patches is None else patches, 1, (0,))
    unit = max(round(max(size) / 8), 1)
    steps = [step] if step else [s for s in range(1, unit + 1) if (radius or unit) % s == 0]
    for candidate in steps:
        radii = tuple(k * max(unit, candidate) for k in (1, 3)) if radius is None else (radius,)
        setting = setting._replace(step=candidate, radii=radii)
        if count**2 * _work(setting, image_shape[2]) <= _WORK:  # a triangle, twice for the flips
            return setting
    if step or radius:
        return setting
    size = _shrunk(image_shape, math.inf if keep_size else _UNPOOLED_SIDE)
    return Setting(size, depth or 5, patches or 0, 1, (0,))


def _shrunk(image_shape: tuple[int, ...], side: float) -> tuple[int, int]:
    """At most about side² pixels, in the same proportions."""
    height, width = image_shape[:2]
    factor = min(side / math.sqrt(height * width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)


def _work(setting: Setting, channels: int) -> float:
    height, width = setting.size
    if setting.patches:
        border = PatchFeatures.size - 1
        height, width, channels = (
            max(height - border, 1),
            max(width - border, 1),
            4 * setting.patches,
        )
    network = lap_net(setting.depth, setting.radii[-1], setting.step)
    return make_plan((network,), (height, width, channels)).work


def trial_sample(split: Split, seed: int) -> Split:
    return split[np.random.default_rng(seed).permutation(len(split))[:_TRIAL_IMAGES]]


def choose_by_trial(
    sample: Split, models: dict[int, KernelClassifier], flips: tuple[bool, ...]
) -> tuple[int, bool]:
    """The radius and flip with the least leave-one-out squared error, from one pass.

    ``models`` differ only in their radius. Squared error is steadier than accuracy on few images.
    Flips help with most photographs and harm with writing, so only the data can settle them.
    """
    choices = list(product(models, flips))
    if len(choices) == 1:
        return choices[0]
    model = models[choices[0][0]]
    alone = Job.of(model, sample.images).train
    networks = tuple(each.get_params()["network"] for each in models.values())
    gram = Gram(replace(alone.spec, networks=networks, flips=flips), alone.x, None, alone.runtime)
    targets = one_hot(sample.labels)[1]
    errors = [
        np.square(posterior.leave_one_out() - targets).sum()
        for posterior in fitting.posteriors(gram, targets, model.alpha)
    ]
    return choices[int(np.argmin(errors))]
