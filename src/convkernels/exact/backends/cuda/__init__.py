"""The CUDA back end: slabs in registers where the plan allows, and otherwise in shared memory."""

from .device import Device, is_out_of_memory, memory_errors, why_unavailable
from .engine import CudaEngine
from .precision import full_precision, rounds_products

__all__ = [
    "CudaEngine",
    "Device",
    "full_precision",
    "is_out_of_memory",
    "memory_errors",
    "rounds_products",
    "why_unavailable",
]
