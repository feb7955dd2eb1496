"""What `convkernels fit` does when it is not told. docs/own-images.md has the measurements."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ..data import Split
from ..features import PatchFeatures
from ..presets import lap_net
from ..runtime import Runtime
from .cost import plan_of
from .job import prepare
from .labels import one_hot
from .method import Method
from .options import from_options, usual_gamma

_SIDE = 16  # fine pooling of small images beats coarse pooling of large ones, for the same time
_UNPOOLED_SIDE = 32
_DEPTH = 3
_PATCHES = 16
_LEAST_SIDE_FOR_PATCHES = 12
_WORK = 6e11  # cells for the training kernel: a few minutes of two cores
_TRIAL_IMAGES = 300

Size = tuple[int, int]


def choose(
    train: Split,
    pixels: Sequence[np.ndarray],
    runtime: Runtime,
    keep_size: bool = False,
    trial: bool = True,
    **options: Any,
) -> tuple[Method, dict[str, Any]]:
    """The method for `from_options`' arguments, and the values of those that it could choose.

    Without ``trial``, it is the dearest that a trial could pick.
    """
    size, chosen, radii = affordable(len(train), train.images.shape[1:], keep_size, **options)
    if radii == (0,) and options.get("radius") is None:
        warnings.warn(
            f"pooling would take too long for {len(train):,} images of this size, so there is "
            "none, which costs accuracy; a smaller --size or a --radius brings it back",
            stacklevel=2,
        )
    chosen["gamma"] = usual_gamma(options.get("gamma"), options.get("patches"))
    settings = options | chosen
    settings.pop("radius", None)
    methods = [from_options(pixels, radius=each, **settings) for each in radii]
    flips = (False, True) if options.get("flip") is None else (options["flip"],)
    networks = tuple(method.networks[0] for method in methods)
    candidates = replace(methods[0], networks=networks, flips=flips, size=size)
    choices = list(product(zip(radii, networks, strict=True), flips))
    best = -1
    if trial and len(choices) > 1:
        order = np.random.default_rng(options.get("seed", 0)).permutation(len(train))
        best = least_error(candidates, train[order[:_TRIAL_IMAGES]], runtime)
    (radius, network), flip = choices[best]
    return replace(candidates, networks=(network,), flips=(flip,)), chosen | {"radius": radius}


def least_error(candidates: Method, sample: Split, runtime: Runtime) -> int:
    """Which kernel has the least leave-one-out squared error, which is steadier than accuracy.

    Flips help with most photographs and harm with writing, so only the data can settle them.
    """
    job = prepare(candidates, sample.images, replace(runtime, store=None))
    targets = one_hot(sample.labels)[1]
    errors = [np.square(each.leave_one_out() - targets).sum() for each in job.posteriors(targets)]
    return int(np.argmin(errors))


def affordable(
    count: int,
    image_shape: tuple[int, ...],
    keep_size: bool = False,
    *,
    depth: int | None = None,
    patches: int | None = None,
    step: int | None = None,
    radius: int | None = None,
    **others: Any,
) -> tuple[Size, dict[str, Any], tuple[int, ...]]:
    """The finest pooling that takes minutes for this many images. What is given is kept.

    Returns the size; the depth, patches and step; and the radii to try.
    """
    size = _shrunk(image_shape, math.inf if keep_size else _SIDE)
    usual = _PATCHES if min(size) >= _LEAST_SIDE_FOR_PATCHES else 0
    chosen = {"depth": depth or _DEPTH, "patches": usual if patches is None else patches}
    features = PatchFeatures(chosen["patches"]) if chosen["patches"] else None
    unit = max(round(max(size) / 8), 1)
    for each in [step] if step else [s for s in range(1, unit + 1) if (radius or unit) % s == 0]:
        radii = tuple(k * max(unit, each) for k in (1, 3)) if radius is None else (radius,)
        method = Method((lap_net(chosen["depth"], radii[-1], each),), features=features)
        # A triangle, twice for the flips.
        if fits := count**2 * plan_of(method, (*size, image_shape[2])).work <= _WORK:
            break
    if fits or step or radius:
        return size, chosen | {"step": each}, radii
    size = _shrunk(image_shape, math.inf if keep_size else _UNPOOLED_SIDE)
    return size, {"depth": depth or 5, "patches": patches or 0, "step": 1}, (0,)


def picture_side(count: int, most: int | None = None, **options: Any) -> int:
    """The side to decode this many large pictures at, so that `choose` need not shrink them."""
    count = min(count, most or count)
    return affordable(count, (_UNPOOLED_SIDE, _UNPOOLED_SIDE, 3), **options)[0][0]


def _shrunk(image_shape: tuple[int, ...], side: float) -> Size:
    """At most about side² pixels, in the same proportions."""
    height, width = image_shape[:2]
    factor = min(side / math.sqrt(height * width), 1)
    return max(round(height * factor), 1), max(round(width * factor), 1)
