"""Hashes of pictures, which find exact copies, and of names, which are often people's."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np


def digested(texts: Iterable[str]) -> np.ndarray:
    """Return an int64 hash of each text. None is negative."""
    hashes = (blake2b(text.encode("utf-8", "replace"), digest_size=7) for text in texts)
    return np.array([int.from_bytes(each.digest()) for each in hashes], np.int64)


def named_groups(groups: Any, count: int) -> np.ndarray | None:
    """Check the groups that a user gave for so many pictures, and return their names' hashes."""
    if groups is None:
        return None
    groups = np.asarray(groups, object)
    if groups.shape != (count,) or any(each is None or each != each for each in groups):
        raise ValueError(f"groups must name a group for each of the {count} images")
    return digested(str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in groups)


def digests(images: np.ndarray) -> np.ndarray:
    """Return an int64 hash of each picture's values, whatever their dtype or memory order."""
    hashes = bytearray()
    with np.errstate(invalid="ignore"):  # casting to bytes what doesn't fit in them
        for picture in images:
            hashes += blake2b(_canonical(picture), digest_size=8).digest()
    return np.frombuffer(hashes, "<i8").astype(np.int64)


def _canonical(picture: np.ndarray) -> bytes:
    """The values in the first form that holds them exactly: bytes, doubles or digits."""
    narrow = picture.astype(np.uint8, copy=False)
    if narrow is picture or (narrow == picture).all():
        return b"b" + narrow.tobytes()
    wide = picture.astype(np.float64) + 0.0  # adding zero turns −0 into 0
    # NumPy would round large integers to compare them with doubles, and Python doesn't.
    large = picture.dtype.kind in "iu" and np.abs(wide).max() >= 2**53
    if large and picture.tolist() != wide.tolist():
        return b"i" + str(picture.ravel().tolist()).encode()
    wide[np.isnan(wide)] = np.nan  # NaN has many bit patterns
    return b"d" + wide.astype("<f8", copy=False).tobytes()
