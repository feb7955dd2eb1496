"""Random networks, with images that fit them, for comparing a back end with the reference."""

import numpy as np
from hypothesis import strategies as st

import convkernels as ck

ACTIVATIONS = [ck.ReLU(), ck.ReLU(), ck.LeakyReLU(0.2), ck.Erf(), ck.GELU(), ck.Exponential(1.5)]


def _side_after(layer, side):
    if isinstance(layer, ck.GaussianPool):
        return -(-side // layer.stride)
    if isinstance(layer, ck.AvgPool):
        return (side - layer.size) // (layer.stride or layer.size) + 1
    if layer.padding in ("same", "circular"):
        return -(-side // layer.stride)
    padding = 0 if layer.padding == "valid" else layer.padding
    return (side + 2 * padding - (layer.size - 1) * layer.dilation - 1) // layer.stride + 1


def _convs(stride, paddings):
    return st.builds(
        ck.Conv,
        size=st.sampled_from([3, 3, 1, 2, 4]),
        stride=stride,
        padding=st.sampled_from(paddings),
        dilation=st.sampled_from([1, 1, 2]),
        weight_var=st.sampled_from([1.0, 2.0]),
        bias_var=st.sampled_from([0.0, 0.1]),
    )


_ANY_CONV = _convs(st.sampled_from([1, 1, 2, 3]), ["same", "circular", "valid", 1, 2])
_BLUR = st.builds(
    ck.LocalAvgPool, st.integers(0, 4), st.integers(1, 2), st.sampled_from(["same", "circular"])
)
_AVG_POOL = st.builds(ck.AvgPool, st.integers(2, 3), st.sampled_from([None, 1, 2])) | st.builds(
    ck.GaussianPool, st.integers(1, 3), st.sampled_from([0.5, 1.0])
)
_ACTIVATION = st.sampled_from(ACTIVATIONS)
_KEEPS_SHAPE = st.lists(
    st.one_of(_convs(st.just(1), ["same", "circular"]), _ACTIVATION, _BLUR), max_size=3
)
_HALVES = _convs(st.just(2), ["same", "circular"])
_ENDINGS = st.one_of(
    st.just([ck.Dense(1.5, 0.1)]),
    st.just([ck.GlobalAvgPool()]),
    st.just([ck.GlobalAvgPool(), ck.Dense(), ck.ReLU(), ck.Dense()]),
    _BLUR.map(lambda blur: [blur, ck.Dense()]),
)


@st.composite
def problems(draw, count=3):
    """A network, and ``count`` images of shape (H, W, C) for it."""
    shape = draw(st.integers(2, 7)), draw(st.integers(2, 7)), draw(st.sampled_from([2, 3, 5]))
    sides, layers = shape[:2], []
    for _ in range(draw(st.integers(1, 4))):
        choice = draw(st.sampled_from(["conv", "conv", "pool", "blur", "residual", "strided"]))
        if choice == "blur":
            layers.append(draw(_BLUR))
        elif choice == "residual":
            layers.append(ck.Residual(draw(_KEEPS_SHAPE), draw(st.none() | _KEEPS_SHAPE)))
        elif choice == "strided":
            layers.append(ck.Residual([draw(_HALVES), *draw(_KEEPS_SHAPE)], draw(_HALVES)))
            sides = tuple(-(-side // 2) for side in sides)
        else:
            layer = draw(_ANY_CONV if choice == "conv" else _AVG_POOL)
            after = tuple(_side_after(layer, side) for side in sides)
            if min(after) >= 1 and max(after) <= 9:
                layers += [layer, draw(_ACTIVATION)]
                sides = after
    images = np.random.default_rng(draw(st.integers(0, 99))).normal(size=(count, *shape))
    return ck.Sequential(*layers, *draw(_ENDINGS)), images
