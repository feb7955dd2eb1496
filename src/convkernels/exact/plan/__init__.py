"""The planner: networks and an image shape in, a program over slabs out.

`graph` lowers layers to a few operations, `fusion` joins them into passes and picks their scales,
`links` works backwards to the cells that are needed, and `stages` lays those out as slabs.
`program` describes the result, which is all that a back end sees.
"""

from functools import lru_cache

from ...layers import Layer
from .fusion import fuse
from .graph import lower
from .links import needs_of_outputs, needs_of_variances
from .program import Axis, Load, Pass, Plan, Pool, Program, Recipe, Stage, Step, Terms
from .stages import lay_out

__all__ = [
    "Axis",
    "Load",
    "Pass",
    "Plan",
    "Pool",
    "Program",
    "Recipe",
    "Stage",
    "Step",
    "Terms",
    "make_plan",
]


@lru_cache(maxsize=16)
def make_plan(networks: tuple[Layer, ...], image_shape: tuple[int, int, int]) -> Plan:
    """Plan the kernels of all ``networks`` together. Layers that they begin with alike run once."""
    graph = lower(networks, image_shape[:2])
    fused = fuse(graph, channels=image_shape[2])
    return Plan(
        image_shape=image_shape,
        kernels=lay_out(fused, needs_of_outputs(fused), fused.outputs),
        variances=lay_out(fused, needs_of_variances(fused), []),
        scales=tuple(fused.scales[node] for node in fused.outputs),
        summary_size=fused.summary_size,
        flip_equivariant=graph.is_flip_equivariant(axis=1),
        upside_down_equivariant=graph.is_flip_equivariant(axis=0),
        fits_float32=fused.fits_float32,
    )
