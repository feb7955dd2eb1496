"""Try a plan on the GPU before "auto" trusts it."""

import warnings
from functools import cache, lru_cache
from typing import Any

import numpy as np

from ...plan import Plan
from ..cpu import CpuEngine
from ..engine import Engine, FeatureMap, HalfFeatures
from .engine import CudaEngine

# Relative to √(K(x,x)·K(z,z)): twice the error that either back end may have in an NTK.
_TOLERANCE = {"float32": 1e-3, "float64": 2e-6}


class _Unchanged:
    """A feature map that costs nothing, and still goes through the matrix products."""

    chunk_count = 1

    def chunk(self, images: Any, index: int, xp: Any = np) -> Any:
        return images


def trusted_engine(
    plan: Plan, ntk: bool, dtype: str, features: FeatureMap | None
) -> CudaEngine | None:
    """The quickest engine that agrees with the CPU on this plan, if any does."""
    products = "float16" if isinstance(features, HalfFeatures) else dtype
    layouts = verdict(plan, ntk, dtype, None if features is None else products)
    return None if layouts is None else CudaEngine(plan, ntk, dtype, features, layouts)


@lru_cache(maxsize=16)
def verdict(plan: Plan, ntk: bool, dtype: str, products: str | None) -> bool | None:
    """Whether to use the layouts, or None for no GPU, from three random images. It warns once."""
    height, width, channels = plan.image_shape
    kinds: dict[str, FeatureMap] = {dtype: _Unchanged(), "float16": HalfFeatures(_Unchanged())}
    features, drawn = (kinds[products], 2) if products else (None, channels)
    images = np.random.default_rng(0).normal(size=(3, height, width, drawn))
    # Rounded as the products may round them, which over so few channels would not average out.
    images = (images * np.sqrt(channels / drawn)).astype("float16").astype(dtype)

    def gram(engine: Engine) -> Any:
        batch = engine.prepare(images)
        return engine.cross(batch, batch, True, lambda pairs: None)

    @cache
    def expected() -> np.ndarray:
        return np.tril(gram(CpuEngine(plan, ntk, dtype, 1, features)))

    for layouts in (True, False):
        engine = None
        try:
            engine = CudaEngine(plan, ntk, dtype, features, layouts)
            actual = np.tril(engine.device.download(gram(engine))())
        except Exception as error:  # from the driver, the compiler or cuBLAS
            problem = f"failed ({type(error).__name__}: {error})"
        else:
            root = np.sqrt(np.abs(np.einsum("...ii->...i", expected())))
            allowed = _TOLERANCE[dtype] * root[..., :, None] * root[..., None, :]
            if np.all(np.abs(actual - expected()) <= allowed):
                return layouts
            problem = "disagreed with the CPU"
        again = engine is not None and engine.uses_layouts
        warnings.warn(
            f"the GPU {problem} in a trial of this network, so "
            f"{'its slower kernel is tried' if again else 'the CPU is used'}; "
            "pass backend='cpu' to skip the trial",
            RuntimeWarning,
            stacklevel=2,
        )
        if not again:
            break
    return None
