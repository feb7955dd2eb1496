"""The finite side, in PyTorch: trainable twins of our networks, and the box blur layer."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ImportError(
        "finite networks need PyTorch, the optional extra 'torch'; run: pip install torch"
    ) from None

from .blur import BoxBlur
from .differentiable import kernel
from .empirical import empirical_kernel
from .twin import finite

__all__ = ["BoxBlur", "empirical_kernel", "finite", "kernel"]
