"""The box blur layer (BBlur) of Li et al. 2019, section 5."""

import torch
from torch import Tensor, nn

from .._support.checks import MAX_SIDE, one_of, whole


class BoxBlur(nn.Module):
    """The mean over the shifts in [−radius, radius]² that ``step`` divides.

    The finite twin of `LocalAvgPool`. It blurs the last two axes, keeps their size and has no
    parameters. ``padding`` is "same" (zeros, which count in the mean) or "circular".
    """

    def __init__(self, radius: int, step: int = 1, padding: str = "same") -> None:
        super().__init__()
        self.radius = whole("BoxBlur's radius", radius, 0, MAX_SIDE)
        self.step = whole("BoxBlur's step", step, 1, MAX_SIDE)
        self.padding = one_of("BoxBlur's padding", padding, ("same", "circular"))

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_floating_point():
            raise TypeError(f"BoxBlur needs floats, got {images.dtype}; pass images.float()")
        # Two small matrix products cost the same at every radius, even one beyond the image.
        rows, cols = (self._matrix(side).to(images) for side in images.shape[-2:])
        return rows @ images @ cols.T

    def _matrix(self, side: int) -> Tensor:
        """The matrix that blurs a line of pixels."""
        reach = self.radius // self.step
        shifts = self.step * torch.arange(-reach, reach + 1)
        source = torch.arange(side)[:, None] + shifts
        kept = (source == source % side) | (self.padding == "circular")
        counts = torch.zeros(side, side).double().scatter_add(1, source % side, kept.double())
        return counts / len(shifts)

    def extra_repr(self) -> str:
        return f"{self.radius}, step={self.step}, padding={self.padding!r}"
