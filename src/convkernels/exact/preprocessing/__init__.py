"""What happens to images before the kernel: standardising, whitening and patch features."""

from .local_whitening import LocalZCA
from .patches import PatchFeatures
from .pipeline import Preprocessing, Whitening
from .whitening import ZCA

__all__ = ["ZCA", "LocalZCA", "PatchFeatures", "Preprocessing", "Whitening"]
