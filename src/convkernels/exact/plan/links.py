"""Work backwards from what is wanted to the links that it depends on.

A *link* is pixel i of x with pixel i′ of z, along one axis, and its displacement is i′ − i. Here it
is held as one integer, its *code*. Codes sort by displacement and then by i, so a sorted array of
them is also the layout of a tensor.
"""

from typing import NamedTuple

import numpy as np

from .fusion import Fused
from .geometry import PADDING
from .graph import Mix, Node

Needs = tuple[dict[Node, np.ndarray], dict[Node, np.ndarray]]  # sorted codes, for each axis

_MAX_TABLE = 10_000_000  # entries for one axis; a plan near it would take minutes for each pair


def encode(x_pixels: np.ndarray, z_pixels: np.ndarray, side: int) -> np.ndarray:
    """Two digits in base ``side``: the displacement, plus ``side`` to keep it positive, and i."""
    return (z_pixels - x_pixels + side) * side + x_pixels


def decode(codes: np.ndarray, side: int) -> np.ndarray:
    """The (i, i′) of each code, of shape (len(codes), 2)."""
    x_pixels = codes % side
    return np.stack([x_pixels, x_pixels + displacement(codes, side)], axis=-1)


def displacement(codes: np.ndarray, side: int) -> np.ndarray:
    return codes // side - side


def tap_codes(taps: np.ndarray, codes: np.ndarray, source_side: int) -> np.ndarray:
    """The link under each tap of each of the output's ``codes``; `PADDING` where there is none."""
    side, size = taps.shape
    _check_size(len(codes) * size)
    x_pixels, z_pixels = decode(codes, side).T
    x_under, z_under = taps[x_pixels], taps[z_pixels]  # (codes, size)
    present = (x_under != PADDING) & (z_under != PADDING)
    return np.where(present, encode(x_under, z_under, source_side), PADDING)


class MixTerms(NamedTuple):
    """A mix along one axis, as a sparse matrix. Each array has an entry for each term."""

    indices: np.ndarray  # into the output's codes
    sources: np.ndarray  # the code of the input's link
    weights: np.ndarray


def mix_terms(node: Mix, axis: int, codes: np.ndarray) -> MixTerms:
    """The terms that make up the output's ``codes``."""
    if len(codes) == 0:  # all that reads the mix lands on padding
        return MixTerms(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    matrix = node.matrices[axis]
    return _trace_terms(matrix) if node.trace else _pool_terms(matrix, codes)


def _trace_terms(matrix: np.ndarray) -> MixTerms:
    """The mean diagonal of B·K·Bᵀ, for the ``matrix`` B. The output has a single link."""
    side, source_side = matrix.shape
    weights = matrix.T @ matrix / side  # w in equation 1 of Li et al.
    x_pixels, z_pixels = np.nonzero(weights)
    sources = encode(x_pixels, z_pixels, source_side)
    return MixTerms(np.zeros_like(sources), sources, weights[x_pixels, z_pixels])


def _pool_terms(matrix: np.ndarray, codes: np.ndarray) -> MixTerms:
    """Entries of B·K·Bᵀ: the output's link (i, i′) is Σ B[i, a]·B[i′, b] × the input's (a, b)."""
    side, source_side = matrix.shape
    width = np.count_nonzero(matrix, axis=1).max()
    _check_size(len(codes) * width**2)
    # The pixels that each output reads, (side, width). Zero weights fill out a narrower window.
    windows = np.argsort(matrix == 0, axis=1, kind="stable")[:, :width]
    window_weights = np.take_along_axis(matrix, windows, axis=1)

    x_pixels, z_pixels = decode(codes, side).T
    weights = window_weights[x_pixels, :, None] * window_weights[z_pixels, None, :]
    index, x_tap, z_tap = np.nonzero(weights)  # which is (codes, width, width)
    x_under, z_under = windows[x_pixels[index], x_tap], windows[z_pixels[index], z_tap]
    return MixTerms(index, encode(x_under, z_under, source_side), weights[index, x_tap, z_tap])


def needs_of_outputs(fused: Fused) -> Needs:
    return _needs(fused, fused.outputs, 0), _needs(fused, fused.outputs, 1)


def needs_of_variances(fused: Fused) -> Needs:
    activated = [node for node, chain in fused.chains.items() if chain.recipe.activation]
    return _needs(fused, activated, 0), _needs(fused, activated, 1)


def _needs(fused: Fused, wanted: list[Node], axis: int) -> dict[Node, np.ndarray]:
    """The links of every node that the diagonals of the ``wanted`` nodes depend on."""
    needs = {}
    for node in wanted:
        pixels = np.arange(node.shape[axis])
        needs[node] = encode(pixels, pixels, node.shape[axis])

    def require(node: Node, codes: np.ndarray) -> None:
        so_far = needs.get(node, np.zeros(0, int))
        needs[node] = np.union1d(so_far, codes[codes != PADDING])

    for node in reversed(fused.nodes):  # users first, so a node's needs are whole by its turn
        if node not in needs:
            continue
        _check_size(len(needs[node]) * len(fused.chains))
        if isinstance(node, Mix):
            require(node.inputs[0], mix_terms(node, axis, needs[node]).sources)
        elif chain := fused.chains.get(node):
            source_side = chain.source.shape[axis]
            require(chain.source, tap_codes(chain.taps[axis], needs[node], source_side).ravel())
            if chain.skip is not None:
                require(chain.skip, needs[node])
    return needs


def _check_size(entries: int) -> None:
    if entries > _MAX_TABLE:
        raise ValueError(
            "pooling images this large, through this network, would take minutes for each pair; "
            "resize the images, or use a smaller radius or a step"
        )
