"""Which pictures are copies or look-alikes of each other, as a value that holds no pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._support.progress import showing, track
from ..._support.threads import in_batches
from ...features import Pictures
from ...gp.matrix import spans
from .families import LINK, clusters, spanning_tree
from .hashes import digested, digests
from .matching import Index
from .names import sources
from .partitions import joined
from .settings import SETTINGS
from .signatures import Harmonics

_BATCH = 32  # pictures whose views one thread holds
_BATCH_VALUES = 2**21  # or fewer, if they are large
_ASKED_AT_ONCE = 4096  # between two reports of progress
_ROUNDS = 6  # each at least halves the number of a family's pieces


@dataclass(frozen=True, eq=False)
class Relatives:
    """The finder's record of some pictures. Each array but the tree has an entry for each."""

    digests: np.ndarray  # of the pixels
    sources: np.ndarray  # digests of what the files' names say that they were made from
    signatures: np.ndarray | None  # None if only exact copies are looked for
    tree: np.ndarray  # the `spanning_tree` of their matches

    @classmethod
    def among(
        cls, pictures: Pictures, names: Sequence[Any] | np.ndarray | None = None, find: bool = True
    ) -> Self:
        """Look for relatives among these pictures. Unless ``find``, only exact copies count."""
        return cls.unseen(np.zeros(0, np.int64), np.zeros(0, np.int64), find).extended(
            pictures, names
        )

    @classmethod
    def unseen(cls, digests: np.ndarray, families: np.ndarray, find: bool = True) -> Self:
        """Return a record of pictures that are not at hand, so only exact copies can join them."""
        signatures = np.zeros((len(digests), 0), np.int8) if find else None
        return cls(digests, -1 - joined(families), signatures, np.zeros(0, LINK))

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def look_alikes(self) -> np.ndarray:
        """For each picture, the first of those whose pixels show the same scene."""
        copies = joined(self.digests)
        if self.signatures is None or not len(self.tree):
            return copies
        firsts = np.unique(copies)
        tree = self.tree.copy()
        for end in ("picture", "other"):  # exact copies count once
            tree[end] = np.searchsorted(firsts, copies[tree[end]])
        found = clusters(tree, len(firsts), self.signatures.shape[1])
        return firsts[found][np.searchsorted(firsts, copies)]

    @cached_property
    def families(self) -> np.ndarray:
        """For each picture, the first of its relatives, by their pixels or by their names."""
        return joined(self.look_alikes, self.sources)

    def extended(self, pictures: Pictures, names: Sequence[Any] | np.ndarray | None = None) -> Self:
        """Return the record of these pictures too. Old families may merge through them."""
        images, named = pictures.images, -1 - len(self) - np.arange(len(pictures))
        if names is not None and self.signatures is not None:
            named = digested(sources(names))
        grown = replace(
            self, digests=np.r_[self.digests, digests(images)], sources=np.r_[self.sources, named]
        )
        if self.signatures is None or min(pictures.size) < SETTINGS.least_side or not len(images):
            return grown
        with showing(pictures.runtime.progress):
            return grown._matched(pictures)

    def _matched(self, new: Pictures) -> Self:
        """With the signatures and the matches of the last pictures, which are ``new``.

        Each looks for its best matches. Then one of each family looks outside it, which joins the
        pieces of a long burst, and exposes a family that only seemed to stand apart.
        """
        assert self.signatures is not None
        harmonics, old, threads = Harmonics(*new.size), len(self.signatures), new.renderer.threads
        size = int(np.clip(_BATCH_VALUES // new.images[0].size, 1, _BATCH))
        own = in_batches(harmonics.signatures, new.images, size, threads)
        # A signature of zeros, as unseen pictures get, matches nothing.
        known = np.pad(self.signatures, ((0, 0), (0, own.shape[1] - self.signatures.shape[1])))
        result = replace(self, signatures=(signatures := np.concatenate([known, own])))
        index, groups = Index(harmonics, signatures), joined(self.digests)

        def matches(rows: np.ndarray) -> np.ndarray:
            return index.matches(new.images[rows - old], rows, groups)

        asking = old + np.unique(groups[old:], return_index=True)[1]
        with track("Looking for copies", len(asking)) as advance:
            for turn in range(_ROUNDS):
                links = [result.tree]
                for block in spans(len(asking), _ASKED_AT_ONCE):
                    found = in_batches(matches, asking[block], size, threads).ravel()
                    links.append(spanning_tree(found, len(self)))
                    advance((block.stop - block.start) * (turn == 0))
                result = replace(result, tree=spanning_tree(np.concatenate(links), len(self)))
                before, groups = groups, result.look_alikes
                changed = old + np.flatnonzero(np.isin(groups[old:], groups[groups != before]))
                asking = changed[np.unique(groups[changed], return_index=True)[1]]
                if not len(asking):
                    break
        return result
