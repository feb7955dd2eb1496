"""Which of the families that were found are left out together, given the pictures' classes."""

import numpy as np

from .finder import Relatives
from .partitions import joined
from .settings import SETTINGS


def kept_together(relatives: Relatives, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sets to leave out whole, and which pictures are in a family that is not one.

    A family that is most of a class is how that class looks, as an empty belt does, and leaving it
    out would leave nothing to learn the class from. That is so if every class has one. Otherwise it
    is one subject after all if it is a mere few, if its names say so, or if the other classes are
    made of families too.
    """
    alone = -1 - np.arange(len(strata))
    by_pixels = _are_a_class(relatives.look_alikes, strata, SETTINGS.few)
    by_names = _are_a_class(relatives.sources, strata, len(strata))
    copies = joined(
        relatives.digests,
        np.where(by_pixels, alone, relatives.look_alikes),
        np.where(by_names, alone, relatives.sources),
    )
    sizes = [np.bincount(each)[each] for each in (copies, relatives.families)]
    return copies, (by_pixels | by_names) & (sizes[0] < sizes[1])


def without_large(families: np.ndarray) -> np.ndarray:
    """Return the families, but with those parted that are each a large share of the pictures."""
    _, index, sizes = np.unique(families, return_inverse=True, return_counts=True)
    is_large = sizes[index] > max(2 * SETTINGS.few, SETTINGS.large * len(families))
    return joined(np.where(is_large, -1 - np.arange(len(families)), index))


def _are_a_class(families: np.ndarray, strata: np.ndarray, few: int) -> np.ndarray:
    """Whether each picture's family is how a class looks. Up to ``few`` pictures are not."""
    (family, stratum), sizes = np.unique([families, strata], axis=1, return_counts=True)
    is_most = sizes > SETTINGS.most * np.bincount(strata)[stratum]
    if is_most.sum() < len(np.unique(strata)):
        others = sizes[~np.isin(stratum, stratum[is_most])]
        is_most &= (sizes > few) & (others[others > 1].sum() < SETTINGS.common * others.sum())
    return np.isin(families, family[is_most])
