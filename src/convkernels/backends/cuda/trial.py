"""Try a plan on the GPU before "auto" trusts it."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from ...plan import Plan
from ..cpu import CpuEngine
from ..engine import Engine
from .engine import CudaEngine

# Relative to √(K(x,x)·K(z,z)): twice the error that either back end may have in an NTK.
_TOLERANCE = {"float32": 1e-3, "float64": 2e-6}


class _Unchanged:
    """A feature map that costs nothing, and still goes through the matrix products."""

    chunk_count = 1

    def chunk(self, images: Any, index: int, xp: Any = np) -> Any:
        return images


@lru_cache(maxsize=16)
def passes_trial(plan: Plan, ntk: bool, dtype: str, has_features: bool) -> bool:
    """Whether the GPU agrees with the CPU on three random images. If not, it warns, once."""
    height, width, channels = plan.image_shape
    features, drawn = (_Unchanged(), 2) if has_features else (None, channels)
    images = np.random.default_rng(0).normal(size=(3, height, width, drawn))
    images = (images * np.sqrt(channels / drawn)).astype(dtype)

    def gram(engine: Engine) -> np.ndarray:
        batch = engine.prepare(images)
        return np.tril(engine.cross(batch, batch, True, lambda pairs: None))

    try:
        actual = gram(CudaEngine(plan, ntk, dtype, features))
    except Exception as error:  # from the driver, the compiler or cuBLAS
        problem = f"failed ({type(error).__name__}: {error})"
    else:
        expected = gram(CpuEngine(plan, ntk, dtype, 1, features))
        root = np.sqrt(np.abs(np.einsum("...ii->...i", expected)))
        allowed = _TOLERANCE[dtype] * root[..., :, None] * root[..., None, :]
        if np.all(np.abs(actual - expected) <= allowed):
            return True
        problem = "disagreed with the CPU"
    warnings.warn(
        f"the GPU {problem} in a trial of this network, so the CPU is used; "
        "pass backend='cpu' to skip the trial",
        RuntimeWarning,
        stacklevel=2,
    )
    return False
