"""Inspectors from version 3 of the model file, which keep their features and their scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..relatives import Relatives
from .calibration import GoodPictures
from .heat import HeatBlend
from .inspector import Inspector
from .tiling import Tiling


def inspector(
    watches: Any, shares: Any, left_out: Any, named: Any, copies: Any, digests: Any, **same: Any
) -> Inspector:
    """Return today's inspector, from the fields that the file has."""
    blend = HeatBlend(shares, 0.0, watches[0].describe.shape[:2], 4)
    good = GoodPictures.of(Relatives.unseen(digests, copies), named, by_scenes=True)
    good = replace(good, scores=left_out, counted=~np.isnan(left_out))
    size = same["intake"].shape[:2]
    return Inspector(tiling=Tiling(size, size), banks=watches, blend=blend, good=good, **same)
