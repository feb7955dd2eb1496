"""Near-copies: pictures whose fine detail agrees, once one is shifted onto the other."""

import numpy as np
from scipy import fft, ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..data import resize
from ..data.resizing import shrunk

_CANDIDATES = 12  # for each picture
_SIDE = 64
_SHIFT = 0.4  # of a side, at most
_SAME = 0.985  # a correlation that makes a copy in any set
# So does one that lacks this little of 1, beside what the picture's candidates typically lack.
# Garments and solar cells that are not copies reach 0.9, and two textures seldom reach 0.4.
_STANDS_OUT = 0.22


def near_copies(images: np.ndarray, distances: np.ndarray) -> list[list[int]]:
    """Sets of indices. Only pairs that are near by the (N, N) ``distances`` are compared."""
    count = len(images)
    if count < 2:
        return []
    others = distances + np.diag(np.full(count, np.inf))
    candidates = np.argsort(others, axis=1, kind="stable")[:, : min(_CANDIDATES, count - 1)]
    lack = 1 - _correlations(_detail(images), candidates)
    close = lack < np.maximum(_STANDS_OUT * np.median(lack, axis=1, keepdims=True), 1 - _SAME)
    for row, first in enumerate(candidates[:, 0]):  # a plain picture has no detail to agree in
        close[row, 0] |= np.array_equal(images[row], images[first])
    links = coo_array((close[close], (np.nonzero(close)[0], candidates[close])), (count, count))
    sets = connected_components(links, directed=False)[1]
    return [np.flatnonzero(sets == k).tolist() for k in np.flatnonzero(np.bincount(sets) > 1)]


def _detail(images: np.ndarray) -> np.ndarray:
    """Edges and specks, evened out by a root so that one strong outline does not decide."""
    grey = resize(images, shrunk(images.shape[1:], _SIDE)).mean(axis=3)
    grey = ((grey - grey.mean()) / (grey.std() or 1)).astype(np.float32)
    fine, broad = (ndimage.gaussian_filter(grey, (0, blur, blur)) for blur in (0.7, 1.2))
    detail = np.sign(fine - broad) * np.sqrt(np.abs(fine - broad))
    rim = min(2, min(grey.shape[1:]) // 8)  # where the blur sees past the edge
    return detail[:, rim : grey.shape[1] - rim, rim : grey.shape[2] - rim]


def _correlations(detail: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Each picture's with each of its candidates, over their overlap at the best shift."""
    reach = [int(_SHIFT * side) for side in detail.shape[1:]]
    size = [fft.next_fast_len(s + r, True) for s, r in zip(detail.shape[1:], reach, strict=True)]
    down, across = (np.arange(-each, each + 1) for each in reach)

    def at_shifts(product: np.ndarray) -> np.ndarray:
        return np.asarray(fft.irfft2(product, size)[:, down][:, :, across])

    spectra, frame = fft.rfft2(detail, size), fft.rfft2(np.ones_like(detail[0]), size)
    norms = np.sqrt(np.maximum(at_shifts(fft.rfft2(detail**2, size) * frame.conj()), 0))
    # An overlap that holds little of the detail could agree by chance.
    norms = np.maximum(norms, 0.4 * norms.max(axis=(1, 2), keepdims=True) + 1e-2)
    best = np.empty(candidates.shape)
    for row, others in enumerate(candidates):
        products = at_shifts(spectra[row] * spectra[others].conj())
        best[row] = (products / (norms[row] * norms[others, ::-1, ::-1])).max(axis=(1, 2))
    return best
