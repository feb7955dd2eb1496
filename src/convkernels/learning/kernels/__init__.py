"""The four kinds of kernel, behind one seam. A model needs to know no more than `Kernel`."""

from .base import Kernel
from .exact import Exact
from .gaussian import Gaussian
from .linear import Linear
from .parts import Part
from .precomputed import Precomputed

__all__ = ["Exact", "Gaussian", "Kernel", "Linear", "Part", "Precomputed"]
