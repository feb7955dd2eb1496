"""The one finder of related pictures: copies, frames of one video, and parts in one pose.

pictures ─► signatures ─► matches ─► families
"""

from .finder import Relatives
from .hashes import digests, named_groups
from .partitions import joined, sets_of
from .scenes import kept_together, without_large

__all__ = [
    "Relatives",
    "digests",
    "joined",
    "kept_together",
    "named_groups",
    "sets_of",
    "without_large",
]
