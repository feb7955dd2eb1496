"""What `convkernels fit` does when it is not told. docs/own-images.md has the measurements."""

import math
import warnings
from dataclasses import replace
from itertools import product

import numpy as np

from ..data import Split
from ..data.pictures import DEFAULT_SIDE
from ..features import PatchFeatures
from ..plan import make_plan
from ..presets import lap_net
from ..runtime import Runtime
from . import auto
from .labels import one_hot
from .method import Method, network_input
from .options import Options
from .trial import left_out_errors

_SIDE = 16  # fine pooling of small images beats coarse pooling of large ones, for the same time
_UNPOOLED_SIDE = 32
_DEPTH = 3
_PATCHES = 16
_LEAST_SIDE_FOR_PATCHES = 12
_WORK = 6e11  # cells for the training kernel: a few minutes of two cores
_TRIAL_IMAGES = 300


def choose(given: Options, train: Split, runtime: Runtime, trial: bool = True) -> Options:
    """Settle what was left open. Without ``trial``, take the dearest that a trial could pick.

    Flips help with most photographs and harm with writing, so only the data can settle them.
    """
    if not given.is_lap:
        return given
    pools = affordable(given, len(train), train.images.shape[1:])
    if given.radius is None and pools[0].radius == 0:
        remedy = "a smaller --size or a --radius brings it back"
        warnings.warn(f"pooling would take too long, so there is none; {remedy}", stacklevel=2)
    flips = (False, True) if given.flip is None and given.symmetry is None else (given.flip,)
    choices = [replace(each, flip=flip) for each, flip in product(pools, flips)]
    if not trial or len(choices) == 1:
        return choices[-1]
    methods = [each.method(train.images) for each in choices]
    networks = tuple(method.networks[0] for method in methods[:: len(flips)])
    groups = tuple(method.symmetries[0] for method in methods[: len(flips)])
    together = replace(methods[0], networks=networks, symmetries=groups)
    sample = train[np.random.default_rng(given.seed).permutation(len(train))[:_TRIAL_IMAGES]]
    targets = one_hot(sample.labels)[1]
    errors = left_out_errors(together, sample.images, targets, runtime)
    return choices[int(np.argmin(errors))]


def method_for(
    given: Options, train: Split, runtime: Runtime, trial: bool, *pixels: np.ndarray
) -> Method:
    """`Options.method`, or for the network "auto", its choice for ``train``."""
    if not given.is_auto:
        return given.method(*pixels)
    if (given.depth, given.radius, given.step, given.gamma) != (None,) * 4:
        raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
    method = replace(given, network=None, effort=None).method(*pixels)
    is_open = given.flip is None and given.symmetry is None
    groups = method.symmetries if not is_open else None if trial else ("mirror",)
    return auto.choose(
        method, groups, given.effort, train.images, one_hot(train.labels)[1], runtime
    )


def affordable(given: Options, count: int, shape: tuple[int, ...]) -> list[Options]:
    """The finest pooling that takes minutes for this many images, at each radius to try."""
    size = given.size or _shrunk(shape, _SIDE)
    usual = _PATCHES if min(size) >= _LEAST_SIDE_FOR_PATCHES else 0
    patches, depth = usual if given.patches is None else given.patches, given.depth or _DEPTH
    pooled = replace(given, size=size, depth=depth, patches=patches, gamma=given.bias)
    seen = network_input((*size, shape[2]), PatchFeatures(patches) if patches else None)
    unit = max(round(max(size) / 8), 1)
    divisors = [step for step in range(1, unit + 1) if (given.radius or unit) % step == 0]
    for step in [given.step] if given.step else divisors:
        radii = [k * max(unit, step) for k in (1, 3)] if given.radius is None else [given.radius]
        work = count**2 * make_plan((lap_net(depth, radii[-1], step),), seen).work  # with flips
        if work <= _WORK or given.step or given.rank or (given.radius and step == divisors[-1]):
            return [replace(pooled, step=step, radius=radius) for radius in radii]
    size, depth = given.size or _shrunk(shape, _UNPOOLED_SIDE), given.depth or 5
    return [replace(pooled, size=size, depth=depth, patches=given.patches or 0, step=1, radius=0)]


def picture_side(given: Options, count: int) -> int:
    """The side to decode this many large pictures at, so that `choose` need not shrink them."""
    if not given.is_lap:
        return DEFAULT_SIDE
    return max(affordable(given, count, (DEFAULT_SIDE, DEFAULT_SIDE, 3))[0].size or ())


def _shrunk(image_shape: tuple[int, ...], side: float) -> tuple[int, int]:
    """At most about side² pixels, in the same proportions."""
    height, width = image_shape[:2]
    factor = min(side / math.sqrt(height * width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)
