"""The one chooser: from a request, which may leave things open, to a method, which doesn't."""

import math
from dataclasses import replace

from ...exact.preprocessing import LocalZCA, Preprocessing
from ...features import Pictures
from ...features.maps import NetworkFeatures, plan_map
from ...gp.sampling import rows_to_leave_out
from ...layers import Conv, Dense, Exponential, GaussianPool, Sequential
from ..kernels import Exact, Kernel, Linear, Precomputed, precomputed
from ..model import Examples, Method
from . import auto
from .request import DEFAULT_ALPHA, Request


def select(request: Request, pictures: Pictures, examples: Examples, plan: Kernel | None) -> Method:
    """Settle the method. ``plan`` is what `planned` gave."""
    if plan is None:
        return _as_requested(auto.choose(request, pictures, examples), request)
    if isinstance(plan, Linear):
        plan = plan.learned(_present(pictures, examples), request.seed)
    return method_of(request, plan)


def method_of(request: Request, kernel: Kernel) -> Method:
    """The method of a named network's kernel."""
    alpha = DEFAULT_ALPHA if request.alpha is None else request.alpha
    # What a rank's features miss looks like noise, so error bars must include the noise.
    return _as_requested(Method(kernel, alpha, noisy=request.rank is not None), request)


def _as_requested(method: Method, request: Request) -> Method:
    given = {name: getattr(request, name) for name in ("centred", "noisy")}
    return replace(method, **{name: value for name, value in given.items() if value is not None})


def planned(request: Request, pictures: Pictures, examples: Examples | None) -> Kernel | None:
    """A named network's kernel, with no landmarks learned yet. For "auto" there is none."""
    if request.is_auto:
        return None
    if request.network == precomputed.NAME:
        return Precomputed.of(pictures.images)
    images, weights = _present(pictures, examples).images, examples.weights if examples else None
    weights = None if weights is None else weights[weights > 0]
    rows = slice(None) if request.rank is None else rows_to_leave_out(len(images))
    steps = request.standardize, request.rescale, request.whitening, request.features
    learned = Preprocessing.fit(images[rows], *steps, None if weights is None else weights[rows])
    spec = replace(request.spec, features=learned.features)
    if request.rank is None:
        return Exact(spec, learned)
    plan = plan_map(spec, images.shape, request.rank, request.components)
    return Linear(spec, request.rank, NetworkFeatures(learned, plan))


def named_if_preprocessed(request: Request, shape: tuple[int, ...]) -> Request:
    """The features of "auto" can't follow other preprocessing, so that gets a network instead.

    It has two blocks, after Mairal 2016 (arXiv 1605.06265), and leaves 4×4 cells.
    """
    if not request.is_auto or not (request.whitening or request.features):
        return request
    last = GaussianPool(math.ceil(max(shape[:2]) / 8))
    first = Conv(3), Exponential(2.2), GaussianPool(2)
    rank = {"low": (128, 1024), "high": (512, 6144)}.get(request.effort or "", (256, 2048))
    return replace(
        request,
        network=Sequential(*first, Conv(3), Exponential(5.0), last, Dense()),
        whitening=request.whitening or LocalZCA(9 if shape[2] <= 12 else 3),
        rank=rank if request.rank is None else request.rank,
        alpha="auto" if request.alpha is None else request.alpha,
        effort=None,
        centred=True,
    )


def _present(pictures: Pictures, examples: Examples | None) -> Pictures:
    if examples is None or examples.weights is None or examples.weights.all():
        return pictures
    return pictures[examples.weights > 0]
