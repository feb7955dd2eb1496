"""The mismatch of two details: 1 minus their correlation where they overlap, at the best shift."""

from functools import cache

import numpy as np

from .detail import Details, blocks, view

_BLOCK = 2**15  # values of detail at a time, so that the transforms stay in the cache
_OVERLAP = 0.5  # the least share of a detail's energy; less could agree by chance
_SYMMETRIC = 0.045  # the least that counts for a mirror image, or a shirt could have no copies


def mismatches(details: Details, pairs: np.ndarray) -> np.ndarray:
    """The mismatch for each row of (picture, other, view), with the view's half turn tried too."""
    found = [np.empty(0, np.float32)]
    for block in blocks(pairs, _BLOCK // details.side**2):
        pictures, others, views = block.T
        moved = details[pictures]
        for which in range(1, 4):
            moved[views == which] = view(moved[views == which], which)
        found.append(_least_mismatch(_correlations(moved, details[others])))
    return np.concatenate(found)


def self_mismatches(details: Details, pictures: np.ndarray) -> np.ndarray:
    """Each picture's least mismatch with itself, when mirrored, turned or clearly shifted."""
    found = [np.empty(0, np.float32)]
    for block in blocks(pictures, _BLOCK // details.side**2):
        own = details[block]
        correlations = np.concatenate([_correlations(view(own, k), own) for k in range(4)])
        middle, near = correlations.shape[-1] // 2, details.side // 12
        unmoved = slice(middle - near, middle + near + 1)
        shifted = correlations[0]
        shifted[:, unmoved, unmoved] = 0
        mirrored = np.maximum(_least_mismatch(correlations[2:4]), _SYMMETRIC)
        turned = _least_mismatch(correlations[[1, 4, 5, 6, 7]])
        found.append(np.min([1 - shifted.max(axis=(1, 2)), mirrored, turned], axis=0))
    return np.concatenate(found)


def _correlations(moved: np.ndarray, still: np.ndarray) -> np.ndarray:
    """(2, n, shifts, shifts) for (n, side, side) details: ``moved`` as it is, and half turned."""
    count, side, _ = still.shape
    inside, across, down, back_down, back_across = _matrices(side)

    def spectrum(details: np.ndarray) -> np.ndarray:
        rows = details.swapaxes(0, 1).reshape(-1, side) @ across
        return np.asarray(down @ rows.view(np.complex64).reshape(side, -1))

    def norms(details: np.ndarray) -> np.ndarray:
        return np.asarray(np.sqrt(np.maximum(inside @ details**2 @ inside.T.copy(), _OVERLAP)))

    # The phases count from the centre, so a half turn conjugates a spectrum.
    first, second = spectrum(moved), spectrum(still).conj()
    rows = (back_down @ np.stack([first * second, first.conj() * second])).view(np.float32)
    products = (rows.reshape(-1, len(back_across)) @ back_across).reshape(2, len(inside), count, -1)
    own = norms(moved)
    overlaps = np.stack([own, view(own, 4)]) * view(norms(still), 4)
    return np.asarray(products.swapaxes(1, 2) / overlaps)


@cache
def _matrices(side: int) -> tuple[np.ndarray, ...]:
    """Which pixels overlap at each shift, and a padded Fourier transform and its inverse.

    At these sizes, matrix products are several times as quick as an FFT.
    """
    reach = (side - 4) * 3 // 7  # 1 pixel of 8, and 12 of 32
    shifts, pixels = np.arange(-reach, reach + 1), np.arange(side)
    inside = (pixels >= shifts[:, None]) & (pixels < side + shifts[:, None])
    top = (side + reach) // 2
    size, cycles = 2 * top + 1, np.arange(-top, top + 1)
    down, up = (
        np.exp(-2j * np.pi / size * np.outer(cycles, places)).astype(np.complex64)
        for places in (pixels - (side - 1) / 2, shifts)
    )
    # Across, each positive frequency stands for its negative too, as a pair of real numbers.
    across, back_across = (each[top:].T.copy().view(np.float32) for each in (down, up))
    back_across[:, 2:] *= 2
    return inside.astype(np.float32), across, down, up.conj().T, back_across.T / size**2


def _least_mismatch(correlations: np.ndarray) -> np.ndarray:
    """(n,) from (views, n, shifts, shifts). A parabola along each axis allows part of a pixel."""
    size = correlations.shape[-1]
    flat = correlations.reshape(-1, size**2)
    rows, at = np.arange(len(flat)), flat.argmax(axis=1)
    top, gain = flat[rows, at], np.zeros(len(flat), np.float32)
    for place, stride in ((at // size, size), (at % size, 1)):
        step = stride * ((place > 0) & (place < size - 1))
        before, after = flat[rows, at - step], flat[rows, at + step]
        gain += (after - before) ** 2 / (8 * (2 * top - before - after) + 1e-6)
    mismatch = np.maximum(1 - top - gain, (1 - top) / 4)  # the parabolas can overshoot
    return np.asarray(mismatch.reshape(correlations.shape[:2]).min(axis=0))
