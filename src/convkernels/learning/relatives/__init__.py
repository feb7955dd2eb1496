"""The one finder of related pictures: copies, frames of one video, and parts in one pose.

pictures ─► signatures ─► matches ─► families
"""

from .finder import Relatives
from .hashes import digested, digests, named_groups
from .partitions import joined, sets_of

__all__ = ["Relatives", "digested", "digests", "joined", "named_groups", "sets_of"]
