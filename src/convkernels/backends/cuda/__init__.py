"""The CUDA back end: a block takes four pairs of images through slabs held in shared memory."""

from .device import why_unavailable
from .engine import CudaEngine

__all__ = ["CudaEngine", "why_unavailable"]
