"""What a network is: frozen, comparable values that print as the code that builds them.

Each docstring gives the layer's effect on K, the covariance between a pixel of one image and a
pixel of another. The NTK Θ starts at 0. A layer with weights maps it like K, without the bias, and
adds the new K; a pool maps it like K; an activation multiplies it by E[φ′(u)φ′(v)].
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from typing import overload

from ._checks import MAX_LAYERS, MAX_NESTING, MAX_SIDE, one_of, real, whole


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

    def _check_whole(self, name: str, least: int) -> None:
        label = f"{type(self).__name__}'s {name}"
        self._set(name, whole(label, getattr(self, name), least, MAX_SIDE))

    def _check_real(self, name: str, least: float = 0.0) -> None:
        self._set(name, real(f"{type(self).__name__}'s {name}", getattr(self, name), least))


@dataclass(frozen=True, repr=False)
class Conv(Layer):
    """A convolution: K ← bias_var + weight_var × the mean over all size² taps.

    Parameters
    ----------
    size, stride, dilation : int
        The filter's side, its step, and the distance between its taps.
    padding : "same", "valid", "circular" or int
        "same" pads with zeros so that the side becomes ceil(side / stride); an odd total puts the
        extra pixel after. "circular" pads as much, by wrapping around. An int pads each edge with
        that many zeros. Padded taps count in the mean.
    weight_var, bias_var : float
        The variance of the weights, times the fan-in, and of the bias.
    """

    size: int = 3
    stride: int = 1
    padding: str | int = "same"
    dilation: int = 1
    weight_var: float = 1.0
    bias_var: float = 0.0

    def __post_init__(self) -> None:
        for name in ("size", "stride", "dilation"):
            self._check_whole(name, 1)
        if isinstance(self.padding, str):
            one_of("Conv's padding, unless an int,", self.padding, ("same", "valid", "circular"))
        else:
            self._check_whole("padding", 0)
        self._check_real("weight_var")
        self._check_real("bias_var")


@dataclass(frozen=True, repr=False)
class Dense(Layer):
    """Flatten, then K ← bias_var + weight_var × the mean of the trace. Leaves a 1×1 image."""

    weight_var: float = 1.0
    bias_var: float = 0.0

    def __post_init__(self) -> None:
        self._check_real("weight_var")
        self._check_real("bias_var")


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
class Exponential(Activation):
    """K ← √(pq)·exp(γ(ρ − 1)) for variances p, q and correlation ρ (Shankar et al. 2020).

    No φ gives this kernel. For the NTK, its derivative in K takes the place of E[φ′(u)φ′(v)].
    """

    gamma: float = 1.0

    def __post_init__(self) -> None:
        self._check_real("gamma")


@dataclass(frozen=True, repr=False)
class Pooling(Layer):
    """The base of the pools: one linear map along each axis of both images."""


@dataclass(frozen=True, repr=False)
class LocalAvgPool(Pooling):
    """Li et al.'s BBlur: the mean over the shifts in [−radius, radius]² that ``step`` divides.

    Followed by `Dense` it is their local average pooling (LAP). ``padding`` is "same" (zeros) or
    "circular". A step makes the kernel about step² times cheaper.
    """

    radius: int
    step: int = 1
    padding: str = "same"

    def __post_init__(self) -> None:
        self._check_whole("radius", 0)
        self._check_whole("step", 1)
        one_of("LocalAvgPool's padding", self.padding, ("same", "circular"))


@dataclass(frozen=True, repr=False)
class AvgPool(Pooling):
    """The mean over size × size windows, without padding. ``stride`` defaults to ``size``."""

    size: int = 2
    stride: int | None = None

    def __post_init__(self) -> None:
        self._check_whole("size", 1)
        if self.stride is not None:
            self._check_whole("stride", 1)


@dataclass(frozen=True, repr=False)
class GaussianPool(Pooling):
    """Blur and shrink, so that the side becomes ceil(side / stride).

    The outputs are spread evenly, a spacing s apart. A pixel at distance d has the weight
    exp(−(d / (width·s))²), out to d = 2·width·s. The largest sum of weights is scaled to 1.
    """

    stride: int = 2
    width: float = 1.0

    def __post_init__(self) -> None:
        self._check_whole("stride", 1)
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
        _check_extent(self)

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
        _check_extent(self)


def check_layer(name: str, value: object) -> Layer:
    """Return ``value`` if it is a layer, and otherwise say how to make it one."""
    if isinstance(value, Layer) and type(value) not in (Layer, Activation, Pooling):
        return value
    hint = ""
    if isinstance(value, type) and issubclass(value, Layer):
        hint = f"; write {value.__name__}() with parentheses"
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


def _extent(layer: Layer | None) -> tuple[int, int]:
    """The number of layers inside ``layer``, and how deeply they nest."""
    if isinstance(layer, Sequential):
        inner = [_extent(child) for child in layer]
        return max(sum(n for n, _ in inner), 1), 1 + max((depth for _, depth in inner), default=0)
    if isinstance(layer, Residual):
        body, shortcut = _extent(layer.body), _extent(layer.shortcut)
        return body[0] + shortcut[0], max(body[1], shortcut[1])
    return int(layer is not None), 0


def _check_extent(layer: Layer) -> None:
    count, depth = _extent(layer)
    if count > MAX_LAYERS:
        raise ValueError(f"a network may have at most {MAX_LAYERS:,} layers, got {count:,}")
    if depth > MAX_NESTING:
        raise ValueError(f"layers may be nested at most {MAX_NESTING} deep")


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
