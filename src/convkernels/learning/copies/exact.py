"""Hashes of pictures, which find exact copies."""

from hashlib import blake2b

import numpy as np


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
