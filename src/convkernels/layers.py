"""What a network is: frozen, comparable values that print as the code that builds them.

Each docstring gives the layer's effect on K, the covariance between a pixel of one image and a
pixel of another. The NTK Θ starts at 0. A layer with weights maps it like K, without the bias, and
adds the new K; a pool maps it like K; an activation multiplies it by E[φ′(u)φ′(v)].

A length, such as a size or a stride, is one number for every axis, a pair for the rows and the
columns, or a tuple of one, which makes the network one for signals.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from inspect import isfunction
from itertools import groupby
from typing import Any, overload

from ._support.checks import MAX_LAYERS, MAX_NESTING, lengths, one_of, real, warns_of_width, whole

PerAxis = int | tuple[int, ...]
# The arguments that are lengths, each with its least value, which leaves an axis alone.
LENGTHS = {"size": 1, "stride": 1, "dilation": 1, "step": 1, "padding": 0, "radius": 0}


@dataclass(frozen=True, repr=False)
class Layer:
    """The base of all layers, for type annotations and ``isinstance``."""

    def __repr__(self) -> str:
        shown = [
            repr(value)
            if position == 0 and field.name != "weight_var"
            else f"{field.name}={value!r}"
            for position, field in enumerate(fields(self))
            if (value := getattr(self, field.name)) != field.default
            or (position == 0 and field.name in ("size", "stride"))
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _check_lengths(self, *names: str) -> None:
        for name in names:
            label = f"{type(self).__name__}'s {name}"
            self._set(name, lengths(label, getattr(self, name), LENGTHS[name]))
        _check_axes(self)

    def _check_real(self, name: str, least: float = 0.0) -> None:
        self._set(name, real(f"{type(self).__name__}'s {name}", getattr(self, name), least))


@warns_of_width("size", "Conv(3) for 3×3 filters", least=16)
@dataclass(frozen=True, repr=False)
class Conv(Layer):
    """A convolution: K ← bias_var + weight_var × the mean over all the filter's taps.

    Parameters
    ----------
    size, stride, dilation : int or tuple
        The filter's side, its step, and the distance between its taps. ``size=(2, 5)`` is 2 rows
        by 5 columns, and ``size=(5,)`` is for signals.
    padding : "same", "valid", "circular", int or tuple
        "same" pads with zeros so that the side becomes ceil(side / stride); an odd total puts the
        extra pixel after. "circular" pads as much, by wrapping around. An int pads each edge with
        that many zeros. Padded taps count in the mean.
    weight_var, bias_var : float
        The variance of the weights, times the fan-in, and of the bias.
    standard_width : int, optional
        As for `Dense`.
    """

    size: PerAxis = 3
    stride: PerAxis = 1
    padding: str | PerAxis = "same"
    dilation: PerAxis = 1
    weight_var: float = 1.0
    bias_var: float = 0.0
    standard_width: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._check_lengths("size", "stride", "dilation")
        if isinstance(self.padding, str):
            one_of("Conv's padding, unless an int,", self.padding, ("same", "valid", "circular"))
        else:
            self._check_lengths("padding")
        _check_weights(self)


@warns_of_width("weight_var", "Dense()", least=8)
@dataclass(frozen=True, repr=False)
class Dense(Layer):
    """Flatten, then K ← bias_var + weight_var × the mean of the trace. Leaves a 1×1 image.

    Parameters
    ----------
    weight_var, bias_var : float
        The variance of the weights, times the fan-in, and of the bias.
    standard_width : int, optional
        Take the NTK in the standard parameterisation, with this many output channels. Θ then gains
        the fan-in times that mean, and 1 if bias_var > 0, in place of the new K. The NNGP stays as
        it is. Every layer with weights needs one, or none does.
    """

    weight_var: float = 1.0
    bias_var: float = 0.0
    standard_width: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        _check_weights(self)


def _check_weights(layer: Conv | Dense) -> None:
    layer._check_real("weight_var")
    layer._check_real("bias_var")
    if layer.standard_width is not None:
        label = f"{type(layer).__name__}'s standard_width"
        layer._set("standard_width", whole(label, layer.standard_width, 1, 10**12))
        if not layer.weight_var:
            raise ValueError(f"{label} needs a weight_var above 0, however small")


@dataclass(frozen=True, repr=False)
class Activation(Layer):
    """The base of the pointwise layers: K ← E[φ(u)φ(v)], with no factor of 2 folded in."""


@dataclass(frozen=True, repr=False)
class ReLU(Activation):
    """φ(u) = max(u, 0)."""


@dataclass(frozen=True, repr=False)
class LeakyReLU(Activation):
    """φ(u) = u where u > 0, and slope × u elsewhere."""

    slope: float

    def __post_init__(self) -> None:
        self._check_real("slope", least=float("-inf"))


@dataclass(frozen=True, repr=False)
class Erf(Activation):
    """φ(u) = erf(u)."""


@dataclass(frozen=True, repr=False)
class GELU(Activation):
    """φ(u) = u × Φ(u), with Φ the standard normal distribution function."""


@dataclass(frozen=True, repr=False)
class Abs(Activation):
    """φ(u) = |u|."""


@dataclass(frozen=True, repr=False)
class Sign(Activation):
    """φ(u) = the sign of u. No gradient passes it, so Θ becomes 0."""


@dataclass(frozen=True, repr=False)
class Wave(Activation):
    """The base of `Sin` and `Cos`."""

    a: float = 1.0
    b: float = 1.0
    c: float = 0.0

    def __post_init__(self) -> None:
        for name in ("a", "b", "c"):
            self._check_real(name, least=float("-inf"))


@dataclass(frozen=True, repr=False)
class Sin(Wave):
    """φ(u) = a·sin(b·u + c)."""


@dataclass(frozen=True, repr=False)
class Cos(Wave):
    """φ(u) = a·cos(b·u + c)."""


@dataclass(frozen=True, repr=False)
class Elementwise(Activation):
    """φ is the function given. Its kernel is approximate: a series fitted to a quadrature.

    Parameters
    ----------
    function : callable
        Of NumPy arrays, such as ``numpy.tanh``. It must be continuous, and smooth except at 0. It
        is sampled at once, and the layer keeps only the numbers, so it can be saved.
    max_variance : float
        The largest variance of the layer's input. A larger one is an error. A smaller limit gives
        a shorter series, which is quicker.
    """

    function: Callable[[Any], Any]
    max_variance: float = 36.0

    def __post_init__(self) -> None:
        from ._support.curve import Curve  # which needs NumPy

        self._check_real("max_variance", least=1e-6)
        self._set("function", Curve.of(self.function, self.max_variance))


@dataclass(frozen=True, repr=False)
class Exponential(Activation):
    """K ← √(pq)·exp(γ(ρ − 1)) for variances p, q and correlation ρ (Shankar et al. 2020).

    No φ gives this kernel. For the NTK, its derivative in K takes the place of E[φ′(u)φ′(v)].
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        self._check_real("gamma")


@dataclass(frozen=True, repr=False)
class LayerNorm(Layer):
    """Scale each pixel's channels to a mean square of 1: K ← K / √(pq), and Θ by the same factor.

    A pixel whose variance is 0 stays at 0. No mean is subtracted, and after a layer with weights
    there is none to subtract.
    """


@dataclass(frozen=True, repr=False)
class Pooling(Layer):
    """The base of the pools: one linear map along each axis of both images."""


@dataclass(frozen=True, repr=False)
class LocalAvgPool(Pooling):
    """Li et al.'s BBlur: the mean over the shifts in [−radius, radius]² that ``step`` divides.

    Followed by `Dense` it is their local average pooling (LAP). ``padding`` is "same" (zeros) or
    "circular". A step makes the kernel about step² times cheaper.
    """

    radius: PerAxis
    step: PerAxis = 1
    padding: str = "same"

    def __post_init__(self) -> None:
        self._check_lengths("radius", "step")
        one_of("LocalAvgPool's padding", self.padding, ("same", "circular"))


@dataclass(frozen=True, repr=False)
class AvgPool(Pooling):
    """The mean over size × size windows, without padding. ``stride`` defaults to ``size``."""

    size: PerAxis = 2
    stride: PerAxis | None = None

    def __post_init__(self) -> None:
        self._check_lengths("size")
        if self.stride is not None:
            self._check_lengths("stride")


@dataclass(frozen=True, repr=False)
class GaussianPool(Pooling):
    """Blur and shrink, so that the side becomes ceil(side / stride).

    The outputs are spread evenly, a spacing s apart. A pixel at distance d has the weight
    exp(−(d / (width·s))²), out to d = 2·width·s. The largest sum of weights is scaled to 1.
    """

    stride: PerAxis = 2
    width: float = 1.0

    def __post_init__(self) -> None:
        self._check_lengths("stride")
        self._check_real("width", least=0.25)  # narrower, an output could have no pixel


@dataclass(frozen=True, repr=False)
class GlobalAvgPool(Pooling):
    """The mean over all pixels. Leaves a 1×1 image."""


@dataclass(frozen=True, repr=False, init=False)
class Sequential(Layer):
    """Layers applied in order. Can be iterated, indexed and sliced."""

    layers: tuple[Layer, ...]

    def __init__(self, *layers: Layer) -> None:
        for layer in layers:
            check_layer("each argument of Sequential", layer)
        self._set("layers", layers)
        _check_parts(self)

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Layer]:
        return iter(self.layers)

    @overload
    def __getitem__(self, index: int) -> Layer: ...
    @overload
    def __getitem__(self, index: slice) -> "Sequential": ...
    def __getitem__(self, index: int | slice) -> Layer:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __repr__(self) -> str:
        return f"Sequential({', '.join(_abridged(self.layers))})"


@dataclass(frozen=True, repr=False, init=False)
class Residual(Layer):
    """The body's kernel plus the shortcut's, which is the identity by default.

    Each is a layer or a list of layers, and both must give images of one size.
    """

    body: Sequential
    shortcut: Sequential | None = None

    def __init__(
        self, body: Layer | Sequence[Layer], shortcut: Layer | Sequence[Layer] | None = None
    ) -> None:
        self._set("body", as_sequential(body))
        self._set("shortcut", None if shortcut is None else as_sequential(shortcut))
        _check_parts(self)


BASES = Layer, Activation, Wave, Pooling  # which are no layers themselves


def check_layer(name: str, value: object) -> Layer:
    """Return ``value`` if it is a layer, and otherwise say how to make it one."""
    if isinstance(value, Layer) and type(value) not in BASES:
        return value
    hint = ""
    if isinstance(value, type) and issubclass(value, Layer):
        hint = f"; write {value.__name__}() with parentheses"
    elif any(base.__module__.startswith("torch.nn.") for base in type(value).__mro__):
        hint = (
            " from PyTorch, which is a finite network; describe its wide limit with convkernels' "
            "own layers, or convert it with convkernels.nn.from_torch"
        )
    elif isinstance(value, tuple) and len(value) == 3 and all(map(isfunction, value)):
        hint = "; in place of Neural Tangents' three functions, use convkernels' own layers"
    elif isinstance(value, list | tuple):
        hint = "; write Sequential(*layers)"
    raise TypeError(f"{name} must be a layer, got {type(value).__name__}{hint}")


def as_sequential(layers: Layer | Sequence[Layer]) -> Sequential:
    if isinstance(layers, Sequential):
        return layers
    return Sequential(*layers) if isinstance(layers, list | tuple) else Sequential(layers)  # type: ignore[arg-type]


def unnested(layer: Layer) -> list[Layer]:
    """The layers in order, with every `Sequential` outside a residual opened up."""
    if isinstance(layer, Sequential):
        return [leaf for child in layer for leaf in unnested(child)]
    return [layer]


def leaves(layer: Layer | None) -> Iterator[Layer]:
    """The layers that hold no others, in residuals too."""
    if isinstance(layer, Sequential | Residual):
        for child in layer if isinstance(layer, Sequential) else (layer.body, layer.shortcut):
            yield from leaves(child)
    elif layer is not None:
        yield layer


def named_axes(layer: Layer) -> set[int]:
    """How many axes each of the tuples in ``layer`` has a length for."""
    values = (getattr(leaf, name, None) for leaf in leaves(layer) for name in LENGTHS)
    return {len(value) for value in values if isinstance(value, tuple)}


def _check_axes(layer: Layer) -> None:
    if len(named_axes(layer)) > 1:
        raise ValueError(
            f"this {type(layer).__name__} mixes lengths for signals, such as (5,), with lengths "
            "for images, such as (2, 5); use one kind"
        )


def _extent(layer: Layer | None) -> tuple[int, int]:
    """The number of layers inside ``layer``, and how deeply they nest."""
    if isinstance(layer, Sequential):
        inner = [_extent(child) for child in layer]
        return max(sum(n for n, _ in inner), 1), 1 + max((depth for _, depth in inner), default=0)
    if isinstance(layer, Residual):
        body, shortcut = _extent(layer.body), _extent(layer.shortcut)
        return body[0] + shortcut[0], max(body[1], shortcut[1])
    return int(layer is not None), 0


def _check_parts(layer: Layer) -> None:
    count, depth = _extent(layer)
    if count > MAX_LAYERS:
        raise ValueError(f"a network may have at most {MAX_LAYERS:,} layers, got {count:,}")
    if depth > MAX_NESTING:
        raise ValueError(f"layers may be nested at most {MAX_NESTING} deep")
    _check_axes(layer)
    weighted = [leaf for leaf in leaves(layer) if isinstance(leaf, Conv | Dense)]
    without = [leaf for leaf in weighted if leaf.standard_width is None]
    if 0 < len(without) < len(weighted):
        raise ValueError(
            f"{without[0]!r} has no standard_width, and other layers have one; the standard "
            "parameterisation needs one on every Conv and Dense"
        )


def _abridged(layers: tuple[Layer, ...]) -> Iterator[str]:
    """Print runs of one layer, or of a pair such as [Conv, ReLU], as ``*[...] * n``."""
    start = 0
    while start < len(layers):
        for period in (1, 2):
            blocks = (layers[at : at + period] for at in range(start, len(layers), period))
            block, run = next(groupby(blocks))
            if (count := len(list(run))) > 2:
                yield f"*{list(block)!r} * {count}"
                start += period * count
                break
        else:
            yield repr(layers[start])
            start += 1
