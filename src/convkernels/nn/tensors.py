"""From the library's arrays to PyTorch's tensors."""

import numpy as np
import torch


def as_tensor(array: np.ndarray, device: str) -> torch.Tensor:
    """A copy of ``array`` on the device of that name."""
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # which one depends on PyTorch's build
        raise ValueError(f"PyTorch can't use the device {device!r} here; try 'cpu'") from None
    return torch.tensor(array, device=device)


def as_batch(images: np.ndarray, device: str) -> torch.Tensor:
    """An (N, H, W, C) array as a float32 (N, C, H, W) tensor."""
    return as_tensor(np.ascontiguousarray(np.moveaxis(images, 3, 1), np.float32), device)
