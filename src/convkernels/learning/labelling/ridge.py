"""Ridge regression on one-hot labels, in which a changed label is a small update."""

import numpy as np

from ...gp.matrix import spans

NO_LABEL = -1

# The variance of a label's noise, beside a kernel of 1. With 0.1, accuracies were a point lower.
_RIDGE = 0.01
_BLOCK = 256


class Ridge:
    """A Gaussian process on a fixed pool of points, kept as the posterior of its weights.

    Neither its size nor the cost of a label grows with the number of labels.
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        # The part of a picture's variance that its point misses counts as noise.
        missed = 2 - np.einsum("ij,ij->i", points, points).astype(float)
        self.noise = _RIDGE + np.maximum(missed, 0)
        self.labels = np.full(len(points), NO_LABEL)
        self._covariance = np.eye(points.shape[1])  # (I + Φᵀ Φ / noise)⁻¹
        self._sums = np.zeros((points.shape[1], 0))  # Φᵀ Y / noise
        self._weights = self._sums
        self._is_absent = np.zeros(0, bool)  # for each class

    def learn(self, labels: np.ndarray) -> None:
        """Become the model of these labels, one for each point, by updating for the changes."""
        changed = np.flatnonzero(labels != self.labels)
        more = max(labels.max() + 1 - self._sums.shape[1], 0)
        self._sums = np.pad(self._sums, ((0, 0), (0, more)))
        for block in spans(len(changed), _BLOCK):
            rows = changed[block]
            change = self._one_hot(labels[rows]) - self._one_hot(self.labels[rows])
            self._sums += self._scaled(rows).T @ (change / np.sqrt(self.noise[rows, None]))
            self._update(rows[self.labels[rows] == NO_LABEL], 1)
            self._update(rows[labels[rows] == NO_LABEL], -1)
        self.labels = labels.copy()
        self._weights = self._covariance @ self._sums
        self._is_absent = ~np.isin(np.arange(self._sums.shape[1]), labels)

    def scores(self) -> np.ndarray:
        """Return each point's score for each class, (N, classes)."""
        return self._of_present(self.points @ self._weights.astype(np.float32))

    def left_out(self, rows: np.ndarray) -> np.ndarray:
        """Return the scores of these points, each from the model without its own label."""
        scores = np.empty((len(rows), self._sums.shape[1]))
        for block in spans(len(rows), _BLOCK):
            own = rows[block]
            fitted, scaled = self.points[own] @ self._weights, self._scaled(own)
            leverage = np.einsum("ij,ij->i", scaled @ self._covariance, scaled)
            leverage *= self.labels[own] != NO_LABEL
            residuals = self._one_hot(self.labels[own]) - fitted
            scores[block] = fitted - residuals * (leverage / (1 - leverage))[:, None]
        return self._of_present(scores)

    def without(self, group: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the scores of ``rows`` from the model without the labels of ``group``."""
        group = group[self.labels[group] != NO_LABEL]
        scaled = self._scaled(group)
        residuals = self._one_hot(self.labels[group]) - self.points[group] @ self._weights
        residuals /= np.sqrt(self.noise[group, None])
        # Two forms of one solve: among the group's points, or among the weights if those are fewer.
        if len(group) < len(self._covariance):
            gains = scaled @ self._covariance
            shift = gains.T @ np.linalg.solve(np.eye(len(group)) - gains @ scaled.T, residuals)
        else:
            system = np.eye(len(self._covariance)) - self._covariance @ (scaled.T @ scaled)
            shift = np.linalg.solve(system, self._covariance @ (scaled.T @ residuals))
        return self._of_present(self.points[rows] @ (self._weights - shift))

    def covariance(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the posterior covariance between the scores of two sets of points."""
        return self.points[rows] @ self._covariance @ self.points[columns].T

    def _update(self, rows: np.ndarray, sign: int) -> None:
        """Add these points to the covariance, or with the sign −1 remove them (Woodbury)."""
        if len(rows):
            scaled = self._scaled(rows)
            gains = scaled @ self._covariance
            inner = sign * np.eye(len(rows)) + gains @ scaled.T
            self._covariance -= gains.T @ np.linalg.solve(inner, gains)

    def _scaled(self, rows: np.ndarray) -> np.ndarray:
        return self.points[rows] / np.sqrt(self.noise[rows, None])

    def _one_hot(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self._sums.shape[1])).astype(float)

    def _of_present(self, scores: np.ndarray) -> np.ndarray:
        """A class without labels is never guessed."""
        scores[:, self._is_absent] = -np.inf
        return scores
