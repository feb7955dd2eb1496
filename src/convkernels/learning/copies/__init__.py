"""Finding exact and near copies among pictures, with no labels and no kernel."""

from .exact import digests
from .fingerprint import fingerprints, originals
from .grouping import copy_groups

__all__ = ["copy_groups", "digests", "fingerprints", "originals"]
