"""Gram matrices: `kernel`, its tiles, and where they are kept and computed."""

from .api import kernel, kernel_diag
from .spec import KernelSpec
from .tiles import Gram

__all__ = ["Gram", "KernelSpec", "kernel", "kernel_diag"]
