"""``network="auto"``: a recipe for the linear-time engine, and a symmetry that the data bears out.

benchmarks/recipes.py is the search that found the recipes. Nothing here depends on the machine.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._checks import one_of
from .._progress import showing
from ..features import LocalZCA
from ..layers import Conv, Dense, Exponential, GaussianPool, Sequential
from ..runtime import Runtime
from .method import DEFAULT_ALPHA, Method
from .trial import left_out_errors


class Recipe(NamedTuple):
    rank: tuple[int, int]
    components: tuple[int, int | None]
    alpha: float


RECIPES = {
    "low": Recipe((128, 1024), (32, None), 0.003),
    "medium": Recipe((256, 2048), (64, None), 0.003),
    "high": Recipe((1024, 8192), (128, 2048), 0.003),
}
_TRIAL = Recipe((64, 256), (32, None), 0.01)
_TRIAL_IMAGES = 1000
_SIDE = 32  # that the recipes were found at
_CELLS = 4  # along a side, after the last pool


def is_asked(network: object, effort: str | None) -> bool:
    asked = isinstance(network, str) and one_of("network, unless a layer,", network, ["auto"])
    if effort is not None and not asked:
        raise ValueError("effort applies only with the network 'auto'")
    return bool(asked)


def network(side: int) -> Sequential:
    """Two blocks, after Mairal 2016 and Bietti 2022 (arXiv 2102.10032)."""
    stride = max(math.ceil(side / 2 / _CELLS), 1)
    first = Conv(3), Exponential(2.8), GaussianPool(2)
    return Sequential(*first, Conv(3), Exponential(5.0), GaussianPool(stride), Dense())


def cooked(given: Method, effort: str | None, shape: tuple[int, ...]) -> Method:
    """The recipe for images of this (H, W, C). What ``given`` has off its default is kept."""
    return _with(RECIPES[one_of("effort", effort or "medium", tuple(RECIPES))], given, shape)


def choose(
    given: Method,
    groups: tuple[str, ...] | None,
    effort: str | None,
    images: np.ndarray,
    targets: np.ndarray,
    runtime: Runtime,
) -> Method:
    """`cooked`, with whichever of ``groups`` does best in a small trial. None leaves them open."""
    method, groups = cooked(given, effort, images.shape[1:]), groups or ("none", "mirror")
    if len(groups) == 1 or len(images) != len(targets):  # the job itself reports the second
        return replace(method, symmetries=groups[:1])
    sample = np.random.default_rng(given.seed).permutation(len(images))[:_TRIAL_IMAGES]
    small = _with(_TRIAL, replace(given, rank=None, components=None), images.shape[1:])
    with showing(runtime.progress):
        errors = left_out_errors(
            replace(small, symmetries=groups), images[sample], targets[sample], runtime
        )
    return replace(method, symmetries=(groups[int(np.argmin(errors))],))


def _with(recipe: Recipe, given: Method, shape: tuple[int, ...]) -> Method:
    size = given.size
    if size is None and (factor := _SIDE / math.sqrt(shape[0] * shape[1])) < 1:
        size = max(round(shape[0] * factor), 1), max(round(shape[1] * factor), 1)
    window = 9 if shape[2] <= 12 else 3
    return replace(
        given,
        networks=(network(int(np.max(shape[:2] if size is None else size))),),
        size=size,
        whitening=given.whitening or LocalZCA(window),
        alpha=recipe.alpha if given.alpha == DEFAULT_ALPHA else given.alpha,
        rank=recipe.rank if given.rank is None else given.rank,
        components=recipe.components
        if given.rank is None and given.components is None
        else given.components,
    )
