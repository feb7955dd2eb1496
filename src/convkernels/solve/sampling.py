"""How the training points were gathered: which belong together, and how much each counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

_LEAST_WEIGHT = 1e-12  # of the largest; a weight of 0 would be an infinite noise


@dataclass(frozen=True, eq=False)
class Sampling:
    """A group is left out together. A point of weight w has the ridge α / w."""

    groups: np.ndarray | None = None  # (n,) integers. A negative one is a group of one.
    weights: np.ndarray | None = None  # (n,)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sampling":
        return Sampling(*(None if a is None else a[rows] for a in (self.groups, self.weights)))

    def joined(self, count: int, other: "Sampling", more: int) -> "Sampling":
        """For these ``count`` points and then ``more``. Equal numbers are the same group."""

        def both(
            a: np.ndarray | None, b: np.ndarray | None, whole: np.ndarray
        ) -> np.ndarray | None:
            filled = whole[:count] if a is None else a, whole[count:] if b is None else b
            return None if a is None and b is None else np.concatenate(filled)

        groups = both(self.groups, other.groups, -1 - np.arange(count + more))
        return Sampling(groups, both(self.weights, other.weights, np.ones(count + more)))

    def noise(self, n: int) -> np.ndarray:
        """Each point's multiple of the ridge."""
        if self.weights is None:
            return np.ones(n)
        return 1 / np.maximum(self.weights, _LEAST_WEIGHT * self.weights.max() or _LEAST_WEIGHT)

    def with_companions(self, rows: np.ndarray) -> np.ndarray:
        """The rows and all that share a group with them, in ascending order."""
        if self.groups is None:
            return np.unique(rows)
        return np.flatnonzero(np.isin(self.groups, self.groups[rows]))

    def batches(self, rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """Those, in ascending batches of whole groups. Only a larger group exceeds ``size``."""
        rows, batch = self.with_companions(rows), list[int]()
        together = rows[:, None] if self.groups is None else _members(self.groups[rows], rows)
        for members in together:
            if batch and len(batch) + len(members) > size:
                yield np.sort(batch)
                batch = []
            batch += members.tolist()
        if batch:
            yield np.sort(batch)

    def divided(self, root: np.ndarray, values: np.ndarray, rest: bool = False) -> np.ndarray:
        """``values`` (n, k), with each group's rows multiplied by the inverse of its block of
        ``root @ root.T``, or with ``rest``, of I less that block.

        With A⁻¹ for the matrix and A⁻¹y for the values, these are the left-out residuals.
        """
        squares = np.einsum("ij,ij->i", root, root)
        result = values / (np.maximum(1 - squares, 1e-12) if rest else squares)[:, None]
        if self.groups is not None:
            _, index, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
            shared = np.flatnonzero(sizes[index] > 1)
            for members in _members(self.groups[shared], shared):
                block = root[members] @ root[members].T
                block = (1 + 1e-12) * np.eye(len(members)) - block if rest else block
                result[members] = np.linalg.solve(block, values[members])
        return result


def _members(groups: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(groups, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) else []


PLAIN = Sampling()
