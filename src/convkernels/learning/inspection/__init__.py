"""Finding defects, having learned from good pictures."""

from .findings import Inspection
from .fitting import Settings, add, learn
from .inspector import Inspector

__all__ = ["Inspection", "Inspector", "Settings", "add", "learn"]
