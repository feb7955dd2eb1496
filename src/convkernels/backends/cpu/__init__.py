"""The CPU back end: SIMD lanes run across pairs of images, and threads across groups of them."""

from .engine import CpuEngine

__all__ = ["CpuEngine"]
