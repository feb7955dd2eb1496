"""From the commands' options to a job, with what they leave open settled by the data."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np

from ..data.pictures import Frame
from ..data.resizing import shrunk
from ..features import PatchFeatures
from ..plan import make_plan
from ..presets import lap_net
from ..runtime import Runtime
from ..solve import Sampling
from . import auto
from .job import Job
from .method import network_input
from .options import Options
from .preparation import prepare
from .trial import left_out_errors

# For Li et al.'s network; benchmarks/defaults.py is the comparison behind these.
_SIDE = 16  # fine pooling of small images beats coarse pooling of large ones, for the same time
_UNPOOLED_SIDE = 32
_DEPTH = 3
_PATCHES = 16
_LEAST_SIDE_FOR_PATCHES = 12
_WORK = 6e11  # cells for the training kernel: a few minutes of two cores
_TRIAL_IMAGES = 300


def for_fit(given: Options) -> Options:
    """`fit`'s network is "auto", unless an option names or shapes another."""
    shaping = given.network, given.depth, given.radius, given.step, given.gamma, given.patches
    plain = {*shaping, given.rank, given.protocol} == {None} and not given.zca
    return replace(given, network="auto") if plain and given.kind == "nngp" else given


def choose(
    given: Options,
    images: np.ndarray,
    targets: np.ndarray | None,
    sampling: Sampling,
    runtime: Runtime,
) -> Options:
    """Settle what was left open of Li et al.'s network. Without ``targets``, take the dearest.

    Flips help with most photographs and harm with writing, so only the data can settle them.
    """
    if not given.is_lap:
        return given
    pools = affordable(given, len(images), images.shape[1:])
    if given.radius is None and pools[0].radius == 0:
        remedy = "a smaller --size or a --radius brings it back"
        warnings.warn(f"pooling would take too long, so there is none; {remedy}", stacklevel=2)
    flips = (False, True) if given.flip is None and given.symmetry is None else (given.flip,)
    choices = [replace(each, flip=flip) for each, flip in product(pools, flips)]
    if targets is None or len(choices) == 1:
        return choices[-1]
    methods = [each.method(images) for each in choices]
    networks = tuple(method.networks[0] for method in methods[:: len(flips)])
    groups = tuple(method.symmetries[0] for method in methods[: len(flips)])
    together = replace(methods[0], networks=networks, symmetries=groups)
    rows = np.random.default_rng(given.seed).permutation(len(images))[:_TRIAL_IMAGES]
    errors = left_out_errors(together, images[rows], targets[rows], sampling[rows], runtime)
    return choices[int(np.argmin(errors))]


def job_for(
    given: Options,
    images: np.ndarray,
    targets: np.ndarray | None,
    sampling: Sampling,
    runtime: Runtime,
    whole: np.ndarray,
    test: np.ndarray | None = None,
) -> Job:
    """``whole`` is the split that ``images`` came from. See `prepare_auto` for ``targets``."""
    pixels = [whole] if test is None else [whole, test]
    if not given.is_auto:
        return prepare(given.method(*pixels), images, runtime, test)
    if (given.depth, given.radius, given.step, given.gamma) != (None,) * 4:
        raise ValueError("--depth, --radius, --step and --gamma do not apply with --network")
    method = replace(given, network=None, effort=None).method(*pixels)
    method = replace(method, effort=auto.effort_of("auto", given.effort))
    left_open = {"symmetry"} if given.flip is None and given.symmetry is None else set()
    left_open |= {"alpha"} if given.alpha is None and given.protocol != "poster" else set()
    return auto.prepare_auto(method, left_open, images, targets, sampling, runtime, test)


def affordable(given: Options, count: int, shape: tuple[int, ...]) -> list[Options]:
    """The finest pooling that takes minutes for this many images, at each radius to try."""
    size = given.size or shrunk(shape, _SIDE)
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
    size, depth = given.size or shrunk(shape, _UNPOOLED_SIDE), given.depth or 5
    return [replace(pooled, size=size, depth=depth, patches=given.patches or 0, step=1, radius=0)]


def frame(given: Options, fitting: bool, most: int | None) -> Frame:
    """How to decode pictures, of which at most ``most`` are trained on, so that none is resized
    twice. Only when ``fitting`` does Li et al.'s network get a size of its own."""

    def side(count: int) -> float:
        count = min(count, most or count)
        if given.is_auto:
            return auto.finest_side(count, not (given.rank or given.zca or given.patches))
        return max(affordable(given, count, (_UNPOOLED_SIDE, _UNPOOLED_SIDE, 3))[0].size or ())

    if given.is_auto or (fitting and given.is_lap):
        return Frame(given.size, side_for=side, own_shape=given.is_auto)
    return Frame(given.size)
