"""Gram matrices: `kernel`, its tiles, and where they are kept and computed."""

from .api import kernel, kernel_diag
from .spec import KernelSpec, Runtime
from .tiles import Gram

__all__ = ["Gram", "KernelSpec", "Runtime", "kernel", "kernel_diag"]
