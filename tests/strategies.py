"""Random networks, with images that fit them, for comparing a back end with the reference."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

import convkernels as ck

ACTIVATIONS = [ck.ReLU(), ck.ReLU(), ck.LeakyReLU(0.2), ck.Erf(), ck.GELU(), ck.Exponential(1.5)]
# `Elementwise` is too slow in the reference, so its tests put it in the place of these.
MORE_LAYERS = [ck.Sin(), ck.Cos(1.3, 0.8, 0.4), ck.Abs(), ck.Sign(), ck.LayerNorm()]


def _side_after(layer, side, axis):
    def own(value):
        return value[axis % len(value)] if isinstance(value, tuple) else value

    if isinstance(layer, ck.GaussianPool):
        return -(-side // own(layer.stride))
    if isinstance(layer, ck.AvgPool):
        return (side - own(layer.size)) // own(layer.stride or layer.size) + 1
    if layer.padding in ("same", "circular"):
        return -(-side // own(layer.stride))
    padding = 0 if layer.padding == "valid" else own(layer.padding)
    span = (own(layer.size) - 1) * own(layer.dilation) + 1
    return (side + 2 * padding - span) // own(layer.stride) + 1


class _Layers:
    """Strategies for the layers of one form of network: "square", "oblong" or "signals"."""

    def __init__(self, form):
        def lengths(*choices):
            one = st.sampled_from(choices)
            return {
                "square": one,
                "oblong": one | st.tuples(one, one),
                "signals": one | st.tuples(one),
            }[form]

        def convs(stride, padding):
            return st.builds(
                ck.Conv,
                size=lengths(3, 3, 1, 2, 4),
                stride=stride,
                padding=padding,
                dilation=lengths(1, 1, 2),
                weight_var=st.sampled_from([1.0, 2.0]),
                bias_var=st.sampled_from([0.0, 0.1]),
            )

        keeping = st.sampled_from(["same", "circular"])
        self.conv = convs(lengths(1, 1, 2, 3), keeping | st.just("valid") | lengths(1, 2))
        self.blur = st.builds(ck.LocalAvgPool, lengths(*range(5)), lengths(1, 2), keeping)
        self.pool = st.builds(ck.AvgPool, lengths(2, 3), st.none() | lengths(1, 2)) | st.builds(
            ck.GaussianPool, lengths(1, 2, 3), st.sampled_from([0.5, 1.0])
        )
        self.activation = st.sampled_from(ACTIVATIONS + MORE_LAYERS)
        self.keeps_shape = st.lists(
            st.one_of(convs(st.just(1), keeping), self.activation, self.blur), max_size=3
        )
        self.halves = convs(st.just(2), keeping)
        self.ending = st.one_of(
            st.just([ck.Dense(1.5, 0.1)]),
            st.just([ck.GlobalAvgPool()]),
            st.just([ck.GlobalAvgPool(), ck.Dense(), ck.ReLU(), ck.Dense()]),
            self.blur.map(lambda blur: [blur, ck.Dense()]),
        )


_FORMS = {form: _Layers(form) for form in ("square", "oblong", "signals")}


def rebuilt(layer, change):
    """The network with ``change`` applied to each layer that holds no others."""
    if isinstance(layer, ck.Sequential):
        return ck.Sequential(*(rebuilt(child, change) for child in layer))
    if isinstance(layer, ck.Residual):
        return ck.Residual(
            rebuilt(layer.body, change), layer.shortcut and rebuilt(layer.shortcut, change)
        )
    return change(layer)


def _for_images(draw, form, sides):
    of, layers = _FORMS[form], []
    for _ in range(draw(st.integers(1, 4))):
        choice = draw(st.sampled_from(["conv", "conv", "pool", "blur", "residual", "strided"]))
        if choice == "blur":
            layers.append(draw(of.blur))
        elif choice == "residual":
            layers.append(ck.Residual(draw(of.keeps_shape), draw(st.none() | of.keeps_shape)))
        elif choice == "strided":
            layers.append(ck.Residual([draw(of.halves), *draw(of.keeps_shape)], draw(of.halves)))
            sides = tuple(-(-side // 2) for side in sides)
        else:
            layer = draw(of.conv if choice == "conv" else of.pool)
            after = tuple(_side_after(layer, side, axis) for axis, side in enumerate(sides))
            if min(after) >= 1 and max(after) <= 9:
                layers += [layer, draw(of.activation)]
                sides = after
    return [*layers, *draw(of.ending)]


@st.composite
def problems(draw, count=3):
    """A network, and ``count`` images, signals or vectors for it, each of shape (H, W, C)."""
    form = draw(
        st.sampled_from(["square", "square", "square", "oblong", "oblong", "signals", "vectors"])
    )
    height, width = draw(st.integers(2, 7)), draw(st.integers(2, 7))
    channels = draw(st.sampled_from([2, 3, 5]))
    if form == "vectors":
        height, width, dense = 1, 1, ck.Dense(1.5, 0.1)
        blocks = draw(st.lists(_FORMS["square"].activation, max_size=3))
        layers = [dense, *(ck.Residual([each, dense]) for each in blocks)]
    elif form == "signals":
        height, layers = 1, [ck.Conv((2,)), *_for_images(draw, form, (width,))]
    else:
        layers = _for_images(draw, form, (height, width))
    network = ck.Sequential(*layers)
    if draw(st.integers(0, 4)) == 4:  # as wide as the images, so that every residual's branches are
        weighted = ck.Conv, ck.Dense
        network = rebuilt(
            network, lambda x: replace(x, standard_width=channels) if isinstance(x, weighted) else x
        )
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return network, rng.normal(size=(count, height, width, channels))
