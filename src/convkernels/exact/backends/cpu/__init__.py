"""The CPU back end: SIMD lanes run across pairs of images, and threads across tasks.

Its loops are bound by instructions and the nearest cache, not by main memory. With AVX-512, one
register of a ReLU layer's cells takes 20 arithmetic operations in a 3×3 NNGP, 31 in a 3×3 NTK and
26.5 in a 7×7 NNGP. So a quicker loop needs fewer operations, or fewer rows in the cache.
"""

from .engine import CpuEngine

__all__ = ["CpuEngine"]
