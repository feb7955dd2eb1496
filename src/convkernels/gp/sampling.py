"""How the training points were gathered: which belong together, and how much each counts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

MOST_LEFT_OUT = 5000  # more would cost as much as the fit, and tell little more

_ABSENT = 1e30  # the ridge of a point of weight 0, which fits in float32


def rows_to_leave_out(n: int) -> np.ndarray:
    """All rows, or a fixed random sample of them if there are many."""
    return np.sort(np.random.default_rng(0).permutation(n)[:MOST_LEFT_OUT])


@dataclass(frozen=True, eq=False)
class Sampling:
    """A group is left out together. A point of weight w has the ridge α / w."""

    groups: np.ndarray | None = None  # (n,) integers
    weights: np.ndarray | None = None  # (n,). A point of weight 0 has no say, but is predicted.

    def __getitem__(self, rows: np.ndarray | slice) -> "Sampling":
        return Sampling(*(None if a is None else a[rows] for a in (self.groups, self.weights)))

    def noise(self, n: int) -> np.ndarray:
        """Each point's multiple of the ridge."""
        return np.ones(n) if self.weights is None else 1 / np.maximum(self.weights, 1 / _ABSENT)

    def ridges(self, alpha: float, n: int) -> np.ndarray:
        return np.where(self.present(n), alpha * self.noise(n), _ABSENT)

    def present(self, n: int) -> np.ndarray:
        """Whether each point has any weight."""
        return np.ones(n, bool) if self.weights is None else self.weights > 0

    def numbers(self, n: int) -> np.ndarray:
        """Each point's group, numbered from 0."""
        if self.groups is None:
            return np.arange(n)
        return np.unique(self.groups, return_inverse=True)[1]

    def folds(self, n: int, count: int) -> np.ndarray:
        """Each point's fold, of at most ``count`` random folds that keep the groups whole."""
        numbers = self.numbers(n)
        return np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % count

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

    def solve_group_blocks(
        self, root: np.ndarray, values: np.ndarray, rest: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """B⁻¹ ``values`` and the diagonal of B⁻¹. B holds each group's block of ``root @ root.T``,
        or with ``rest``, of I less that matrix.

        With A⁻¹ for the matrix and A⁻¹y for the values, these are the left-out residuals and their
        variances.
        """
        squares = np.einsum("ij,ij->i", root, root)
        diagonal = 1 / (np.maximum(1 - squares, 1e-12) if rest else squares)
        result = values * diagonal[:, None]
        for members in self.shared():
            block = root[members] @ root[members].T
            inverse = np.linalg.inv((1 + 1e-12) * np.eye(len(members)) - block if rest else block)
            result[members], diagonal[members] = inverse @ values[members], inverse.diagonal()
        return result, diagonal

    def shared(self) -> list[np.ndarray]:
        """The rows of each group that has several."""
        if self.groups is None:
            return []
        _, index, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        rows = np.flatnonzero(sizes[index] > 1)
        return _members(self.groups[rows], rows)


def _members(groups: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(groups, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) else []


PLAIN = Sampling()
