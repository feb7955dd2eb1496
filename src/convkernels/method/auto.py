"""``network="auto"``: a `blend` for a few thousand pictures, and a recipe for more.

Nothing here depends on the machine, so the same data, seed and effort give the same model.
"""

import math
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from .._checks import one_of
from .._progress import showing
from ..data import resize
from ..data.resizing import shrunk
from ..features import ZCA
from ..runtime import Runtime
from ..solve import Sampling
from .blend import BlendJob
from .job import Job
from .labels import check_count
from .method import Method
from .preparation import prepare, resized
from .recipes import EFFORTS, TRIAL, Recipe, recipe_for
from .trial import left_out_errors

MOST_BLENDED = 4000  # pictures

_FINEST_SIDE, _BLENDED_PIXELS = 256, 1e8  # the second in all the pictures together
_RECIPE_SIDES, _RECIPE_PIXELS = (32, 64), 2e7
_TRIAL_IMAGES = 1000
# A sample gains more from an invariance than the whole set does, which can learn what is ignored.
# So turns and global pooling must each lower the trial's error by this factor.
_CLEAR_GAIN = 1.05


def effort_of(network: object, effort: str | None) -> str | None:
    """None, unless the network is "auto"."""
    if isinstance(network, str):
        one_of("network, unless a layer,", network, ["auto"])
        return one_of("effort", effort or "medium", EFFORTS)
    if effort is not None:
        raise ValueError("effort applies only with the network 'auto'")
    return None


def finest_side(count: int, blended: bool = True) -> float:
    """The square root of the most pixels that each of so many pictures keeps."""
    if blended and count <= MOST_BLENDED:
        return min(math.sqrt(_BLENDED_PIXELS / count), _FINEST_SIDE)
    return float(np.clip(math.sqrt(_RECIPE_PIXELS / count), *_RECIPE_SIDES))


def prepare_auto(
    given: Method,
    left_open: set[str],
    images: np.ndarray,
    targets: np.ndarray | None,
    sampling: Sampling,
    runtime: Runtime,
    test: np.ndarray | None = None,
) -> Job:
    """``left_open`` may name "symmetry" and "alpha". All of ``given`` but its network is kept.

    Without ``targets`` nothing is tried, and the job is good only for its cost.
    """
    if given.kinds != ("nngp",):
        raise ValueError("the network 'auto' is of the kind 'nngp'; for an NTK, name a network")
    own = given.rank, given.components, given.whitening, given.features
    blended = len(images) <= MOST_BLENDED and all(each is None for each in own)
    if given.size is None:
        size = shrunk(images.shape[1:], finest_side(len(images), blended))
        given = given if size == images.shape[1:3] else replace(given, size=size)
    images, test = resized(given, images, test)
    groups = given.symmetries
    if "symmetry" in left_open:
        groups = ("none", "mirror", "mirrors", "all")[: 3 + (images.shape[1] == images.shape[2])]
    if blended:
        alpha = "auto" if "alpha" in left_open else given.alpha
        return BlendJob.of(replace(given, symmetries=groups, alpha=alpha), runtime, images, test)

    assert given.effort is not None
    choice, cells = replace(given, symmetries=groups[:2][-1:]), None
    if targets is not None:
        choice, cells = _by_trial(given, groups, images, targets, sampling, runtime)
    recipe = recipe_for(given.effort, len(images), choice.symmetries[0], cells)
    method = _with_given(recipe, choice, images.shape[1:])
    if "alpha" not in left_open:
        method = replace(method, alpha=given.alpha)
    elif targets is not None and not _are_classes(targets):  # whose noise no recipe knows
        method = replace(method, alpha="auto")
    return prepare(method, images, runtime, test)


def _by_trial(
    given: Method,
    groups: tuple[str, ...],
    images: np.ndarray,
    targets: np.ndarray,
    sampling: Sampling,
    runtime: Runtime,
) -> tuple[Method, int | None]:
    """The symmetry, then global pooling or the recipe's, and for measurements, normalising."""
    check_count(images, targets)
    rows = np.random.default_rng(given.seed).permutation(len(images))[:_TRIAL_IMAGES]
    sample = resize(images[rows], shrunk(images.shape[1:], _RECIPE_SIDES[0]))
    classes = _are_classes(targets)
    targets = targets[rows]

    @cache
    def error(method: Method, cells: int | None) -> float:
        plain = replace(method, rank=None, components=None, size=None)
        recipe = replace(TRIAL, cells=cells or TRIAL.cells)
        small = _with_given(recipe, plain, sample.shape[1:])
        small = small if classes else replace(small, alpha="auto")
        sweeping = (method.symmetries[0] not in ("none", "mirror")) + (cells == 1)
        (found,) = left_out_errors(small, sample, targets, sampling[rows], runtime)
        return found * _CLEAR_GAIN**sweeping

    if isinstance(given.whitening, ZCA):  # it commutes with no more than the mirror
        groups = groups[:2]
    with showing(runtime.progress):
        tried = dict.fromkeys((*groups[:2], groups[-1]))
        best = min(
            (replace(given, symmetries=(each,)) for each in tried), key=lambda m: error(m, None)
        )
        forms = [best] + [replace(best, normalize=False)] * (best.normalize and not classes)
        return min(product(forms, (None, 1)), key=lambda choice: error(*choice))


def _with_given(recipe: Recipe, given: Method, shape: tuple[int, ...]) -> Method:
    method = recipe.method(given, shape)
    method = replace(method, whitening=given.whitening or method.whitening)
    if given.rank is not None:
        return replace(method, rank=given.rank, components=given.components)
    return method if given.components is None else replace(method, components=given.components)


def _are_classes(targets: np.ndarray) -> bool:
    return bool(np.isin(targets, (0, 1)).all())
