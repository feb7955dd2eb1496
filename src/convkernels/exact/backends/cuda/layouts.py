"""Choose, by a plan's shape, the kernels that run its first stage in registers."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ...plan import Plan, Pool, Program, Stage
from .columns import Columns, is_one_slab
from .sheets import Sheets
from .work import Layout


class Route(NamedTuple):
    """A program's first stage is run by the ``layouts``, in turn, and the rest by kernel.cu."""

    layouts: tuple[Layout, ...]
    rest: Program


class Routes(NamedTuple):
    """How a plan's two programs run on the GPU."""

    kernels: Route
    variances: Route


def general_routes(plan: Plan) -> Routes:
    return Routes(Route((), plan.kernels), Route((), plan.variances))


@lru_cache(maxsize=16)
def register_routes(plan: Plan, planes: int, products: bool) -> Routes | None:
    """For both programs or for neither, since they must round alike."""
    kernels, variances = plan.kernels, plan.variances
    if not kernels.stages or not variances.stages:
        return None
    pairs: Layout | None
    if not is_one_slab(kernels):
        pairs = Sheets.of(plan, kernels, planes, products)
    elif products:  # a product for each pixel is far less work than one for each row
        return None
    else:
        pairs = Columns.of(plan, kernels.stages[0], planes, False, False)

    own: list[Layout | None]
    stage = variances.stages[0]
    if is_one_slab(variances):
        own = [Columns.of(plan, stage, 1, True, products)]
    else:  # the summaries first, and then the pools that later stages' variances need
        unpooled = Stage(tuple(step for step in stage.steps if not isinstance(step, Pool)))
        own = [Columns.of(plan, unpooled, 1, True, products)]
        own.append(Sheets.of(plan, variances, 1, products))
    if pairs is None or None in own:
        return None
    return Routes(
        Route((pairs,), replace(kernels, stages=kernels.stages[1:])),
        Route(tuple(filter(None, own)), replace(variances, stages=variances.stages[1:])),
    )
