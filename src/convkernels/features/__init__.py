"""What happens to images before the kernel: standardising, whitening and patch features."""

from .patches import PatchFeatures
from .preprocessing import Preprocessing
from .whitening import ZCA

__all__ = ["ZCA", "PatchFeatures", "Preprocessing"]
