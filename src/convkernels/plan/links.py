"""Work backwards from what is wanted to the links that it depends on.

Along an axis of ``side`` pixels the link (i, i′) is one integer, its *code*. Codes sort by
displacement and then by i, so a sorted array of them is also the layout of a tensor.
"""

import numpy as np

from .fusion import Fused
from .geometry import PADDING
from .graph import Mix, Node

Needs = tuple[dict[Node, np.ndarray], dict[Node, np.ndarray]]  # sorted codes, for each axis

_MAX_TABLE = 10_000_000  # entries for one axis; a plan near it would take minutes for each pair


def encode(first: np.ndarray, second: np.ndarray, side: int) -> np.ndarray:
    return (second - first + side) * side + first


def decode(codes: np.ndarray, side: int) -> np.ndarray:
    """The (i, i′) of each code, of shape (len(codes), 2)."""
    first = codes % side
    return np.stack([first, first + displacement(codes, side)], axis=-1)


def displacement(codes: np.ndarray, side: int) -> np.ndarray:
    return codes // side - side


def tap_codes(taps: np.ndarray, codes: np.ndarray, source_side: int) -> np.ndarray:
    """The link under each tap of each of the output's ``codes``; `PADDING` where there is none."""
    _check_size(len(codes) * taps.shape[1])
    first, second = taps[decode(codes, len(taps)).T]
    present = (first != PADDING) & (second != PADDING)
    return np.where(present, encode(first, second, source_side), PADDING)


def mix_terms(node: Mix, axis: int, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each term of a mix: its index into the output's ``codes``, its source's code, its weight."""
    matrix = node.matrices[axis]
    side = matrix.shape[1]
    if node.trace:
        weights = matrix.T @ matrix / len(matrix)  # w in equation 1 of Li et al.
        first, second = np.nonzero(weights * len(codes))
        return np.zeros_like(first), encode(first, second, side), weights[first, second]
    most = np.count_nonzero(matrix, axis=1).max()
    _check_size(len(codes) * most**2)
    pixels = np.argsort(matrix == 0, axis=1, kind="stable")[:, :most]
    entries = np.take_along_axis(matrix, pixels, axis=1)
    first, second = decode(codes, len(matrix)).T
    weights = entries[first, :, None] * entries[second, None, :]
    index, a, b = np.nonzero(weights)
    sources = encode(pixels[first[index], a], pixels[second[index], b], side)
    return index, sources, weights[index, a, b]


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
        needs[node] = np.union1d(needs.get(node, codes[:0]), codes[codes != PADDING])

    for node in reversed(fused.nodes):
        if node not in needs:
            continue
        _check_size(len(needs[node]) * len(fused.chains))
        if isinstance(node, Mix):
            require(node.inputs[0], mix_terms(node, axis, needs[node])[1])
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
