"""How `auto` sees pictures: first as a grid of places, and then as rows of features.

    pictures ─► Places ─► grid (N, h, w, C) ─► Block ─► rows (N, width)

No label shapes a feature.
"""

from .pictures import Pictures
from .protocols import Block, Places

__all__ = ["Block", "Pictures", "Places"]
