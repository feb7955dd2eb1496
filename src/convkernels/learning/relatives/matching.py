"""Finding each picture's best matches among signatures, at any turn, mirroring, zoom and shift.

A *mismatch* is 1 minus the correlation of two pictures' details, once they are aligned.
"""

import numpy as np

from ...features.directions import k_means
from ...gp.matrix import spans
from .families import LINK
from .settings import SETTINGS
from .signatures import Harmonics

_SAMPLED = 30  # signatures for each cell, to place the cells
_FILED = 3  # nearest cells that list a signature, so that no border parts it from its copies
_BLOCK = 4096


class Index:
    """Signatures in cells, by what no turn or mirroring changes in them (an inverted file)."""

    def __init__(self, harmonics: Harmonics, signatures: np.ndarray) -> None:
        self._harmonics, self._signatures = harmonics, signatures
        count, frequencies = _FILED * (len(signatures) // SETTINGS.cell) or 1, harmonics.frequencies
        self._paired = np.flatnonzero(frequencies[1:] == frequencies[:-1])
        drawn = np.random.default_rng(0).permutation(len(signatures))
        sample = self._invariants(self._known(drawn[: max(_SAMPLED * count, SETTINGS.cell)]))
        self._mean = sample.mean(axis=0)
        self._centres = k_means(_unit(sample - self._mean), count, True)
        self._keys, cells = np.empty((len(signatures), len(self._mean)), np.int8), []
        for rows in spans(len(signatures), _BLOCK):
            keys = self._key(self._known(rows))
            self._keys[rows] = np.rint(127 * keys)
            cells.append(np.argsort(-keys @ self._centres.T)[:, :_FILED].astype(np.int32))
        filed = np.concatenate(cells)
        self._members = {
            cell: places // filed.shape[1] for cell, places in _by_value(filed.ravel()).items()
        }
        self._centres = self._centres[list(self._members)]  # without any empty cell

        angles = np.linspace(0, 2 * np.pi, SETTINGS.angles, endpoint=False)
        self._turns = np.exp(1j * np.outer(angles, frequencies)).astype(np.complex64)

    def matches(self, images: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Return links from the pictures, which have these rows, to their best in other groups."""
        views = self._harmonics.views(images)
        seen = _unit(self._harmonics.coefficients(views))
        keys = self._key(seen.reshape(-1, seen.shape[2]))
        others = self._nominees(keys, groups[rows].repeat(seen.shape[1]), groups)
        others = others.reshape(seen.shape[:2])
        correlations = self._at_every_turn(seen, self._known(others))
        chosen = np.arange(len(images))[:, None], _best_views(others, correlations.max(axis=2))

        is_mirrored, angle = np.divmod(correlations[chosen].argmax(axis=2), SETTINGS.angles)
        known = self._known(others[chosen])
        turned = np.where(is_mirrored[..., None], known.conj(), known) * self._turns[angle]
        result = np.empty(angle.shape, LINK)
        result["picture"], result["other"] = rows[:, None], others[chosen]
        result["mismatch"] = self._aligned(views[chosen], turned)
        return result

    def _known(self, rows: np.ndarray | slice) -> np.ndarray:
        return _unit(self._signatures[rows].astype(np.float32).view(np.complex64))

    def _invariants(self, coefficients: np.ndarray) -> np.ndarray:
        """The magnitudes, and the roots of the products of neighbours of one frequency."""
        products = (coefficients[:, self._paired] * coefficients[:, self._paired + 1].conj()).real
        return np.hstack([np.abs(coefficients), products / np.sqrt(2 * np.abs(products) + 0.01)])

    def _key(self, coefficients: np.ndarray) -> np.ndarray:
        return _unit(self._invariants(coefficients) - self._mean)

    def _nominees(self, keys: np.ndarray, own: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each key, the nearest signature in its cell, outside its ``own`` group."""
        result, cells = np.empty(len(keys), np.int64), list(self._members.values())
        for cell, asking in _by_value((keys @ self._centres.T).argmax(axis=1)).items():
            members = cells[cell][: 4 * SETTINGS.cell]  # only equal signatures crowd a cell so
            scores = keys[asking] @ self._keys[members].T.astype(np.float32)
            best = scores.argmax(axis=1)
            if len(rows := np.flatnonzero(groups[members[best]] == own[asking])):
                is_own = own[asking[rows], None] == groups[members]
                best[rows] = np.where(is_own, -np.inf, scores[rows]).argmax(axis=1)
            result[asking] = members[best]
        return result

    def _at_every_turn(self, seen: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The correlations with ``known`` at each angle, and then with its mirror image."""
        turns = self._turns.view(np.float32).T
        both = (seen * known.conj(), seen * known)
        flat = np.hstack([each.view(np.float32).reshape(-1, len(turns)) @ turns for each in both])
        return flat.reshape(*seen.shape[:2], -1)

    def _aligned(self, views: np.ndarray, known: np.ndarray) -> np.ndarray:
        """The mismatches after a small move that fits best: Simard's tangent distance."""
        basis = self._harmonics.tangents(views.reshape(-1, *views.shape[2:]))
        basis = _unit(basis)
        products = basis @ known.view(np.float32).reshape(len(basis), -1, 1)
        moments = basis @ basis.swapaxes(1, 2) + 1e-5 * np.eye(basis.shape[1])
        squares = np.sum(products * np.linalg.solve(moments, products), axis=(1, 2))
        return 1 - np.sqrt(squares.clip(0, 1)).reshape(known.shape[:2])


def _best_views(others: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Each picture's views that match best, taking only one for each other picture."""
    order = np.lexsort((-correlations, others))
    others, correlations = (np.take_along_axis(each, order, 1) for each in (others, correlations))
    correlations[:, 1:][others[:, 1:] == others[:, :-1]] -= 2
    return np.take_along_axis(order, np.argsort(-correlations)[:, : SETTINGS.aligned], 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    parts = vectors.view(np.float32)
    return vectors * (np.einsum("...i,...i->...", parts, parts)[..., None] + 1e-20) ** -0.5


def _by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    """The ascending places at which each value stands."""
    order = np.argsort(values, kind="stable")
    kinds, starts = np.unique(values[order], return_index=True)
    return dict(zip(kinds.tolist(), np.split(order, starts[1:]), strict=True))
