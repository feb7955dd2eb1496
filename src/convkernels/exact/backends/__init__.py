"""Back ends run a plan on two batches of images. They know plans, and no layers."""

from ..plan import Plan
from .cuda import CudaEngine, why_unavailable
from .engine import Engine, FeatureMap, HalfFeatures

__all__ = ["Engine", "FeatureMap", "HalfFeatures", "open_engine"]


def open_engine(
    backend: str, plan: Plan, ntk: bool, dtype: str, threads: int, features: FeatureMap | None
) -> Engine:
    """The engine for "cpu", "cuda" or "auto". LLVM and CuPy are imported only when needed."""
    if backend == "cuda":
        if reason := why_unavailable():
            raise ValueError(f"backend='cuda' needs a GPU, but {reason}, or use backend='cpu'")
        return CudaEngine(plan, ntk, dtype, features)
    if backend == "auto" and not why_unavailable():
        from .cuda.trial import trusted_engine

        if engine := trusted_engine(plan, ntk, dtype, features):
            return engine
    from .cpu import CpuEngine

    return CpuEngine(plan, ntk, dtype, threads, features)
