"""The CUDA back end: slabs in registers where the plan allows, and otherwise in shared memory."""

from .device import Device, why_unavailable
from .engine import CudaEngine

__all__ = ["CudaEngine", "Device", "why_unavailable"]
