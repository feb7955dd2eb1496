"""Finding defects, having learned from good pictures.

tiles ─► places ─► distances to the memory banks ─► heat ─► score ─► verdict and mask
"""

from .findings import Choice, Inspection, choices
from .fitting import Batch, learn
from .growing import add, with_defects
from .inspector import Inspector
from .settings import Settings

__all__ = [
    "Batch",
    "Choice",
    "Inspection",
    "Inspector",
    "Settings",
    "add",
    "choices",
    "learn",
    "with_defects",
]
