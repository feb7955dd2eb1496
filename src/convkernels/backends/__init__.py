"""Back ends run a plan on two batches of images. They know plans, and no layers."""

from ..plan import Plan
from .engine import Engine, FeatureMap

__all__ = ["Engine", "FeatureMap", "open_engine"]


def open_engine(
    backend: str, plan: Plan, ntk: bool, dtype: str, threads: int, features: FeatureMap | None
) -> Engine:
    """The engine for "cpu", "cuda" or "auto"."""
    from .cpu import CpuEngine

    return CpuEngine(plan, ntk, dtype, threads, features)
