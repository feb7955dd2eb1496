"""The published networks, as plain `Sequential` values."""

from ._support.checks import MAX_LAYERS, real, whole
from .layers import (
    Activation,
    AvgPool,
    Conv,
    Dense,
    GlobalAvgPool,
    Layer,
    LocalAvgPool,
    ReLU,
    Residual,
    Sequential,
)

__all__ = ["convnet_gp", "lap_net", "myrtle", "residual_cnn_gp", "resnet_gp"]

_MYRTLE_BLOCKS = {5: (2, 1, 1), 7: (2, 2, 2), 10: (3, 3, 3)}


def lap_net(
    depth: int,
    radius: int = 0,
    step: int = 1,
    *,
    gamma: float = 0.0,
    channels: int | None = None,
    padding: str = "same",
) -> Sequential:
    """The network of Li et al. 2019, Appendix A, up to one constant factor.

    Parameters
    ----------
    depth : int
        The number of 3×3 convolutions, d in the paper.
    radius, step : int
        Of the local average pooling. Radius 0 is none, and side − 1 or more is global pooling.
    gamma : float
        The standard deviation of the biases, γ in the paper.
    channels : int, optional
        The input's channels. The paper's first layer sums over its 9 × channels inputs where the
        others average. With a bias that is more than a factor, so γ > 0 needs this number.
    padding : "same" or "circular"
        Of the convolutions and the pooling.
    """
    whole("depth", depth, 1, MAX_LAYERS // 2 - 1)
    bias_var = real("gamma", gamma, 0) ** 2
    if bias_var and channels is None:
        raise ValueError("lap_net with gamma > 0 needs channels=, the input's number of channels")
    first = 2.0 if channels is None else 9.0 * whole("channels", channels, 1)
    layers: list[Layer] = []
    for weight_var in [first] + [2.0] * (depth - 1):
        layers += [Conv(3, padding=padding, weight_var=weight_var, bias_var=bias_var), ReLU()]
    return Sequential(*layers, LocalAvgPool(radius, step, padding), Dense())


def convnet_gp() -> Sequential:
    """The ConvNet GP of Garriga-Alonso et al. 2019: seven 7×7 convolutions."""
    block = [Conv(7, weight_var=136.71, bias_var=7.86), ReLU()]  # σ_w² = 2.79 for each tap
    return Sequential(*block * 7, Dense(2.79, 7.86))


def residual_cnn_gp() -> Sequential:
    """The Residual CNN GP of Garriga-Alonso et al. 2019: nine 4×4 convolutions, eight skipped."""
    block = [Conv(4, weight_var=116.32, bias_var=4.69), ReLU()]  # σ_w² = 7.27 for each tap
    return Sequential(*[Residual(block)] * 8, *block, Dense(7.27, 4.69))


def resnet_gp() -> Sequential:
    """The ResNet GP of Garriga-Alonso et al. 2019: a 32-layer pre-activation ResNet."""
    layers: list[Layer] = [Conv(3)]
    for stride in (1, 2, 2):
        projection = Residual([Conv(3, stride, 1), ReLU(), Conv(3)], Conv(1, stride, 0))
        layers += [ReLU(), projection, *[Residual([ReLU(), Conv(3)] * 2)] * 4]
    return Sequential(*layers, Dense(), ReLU(), Dense())


def myrtle(depth: int, activation: Activation | None = None) -> Sequential:
    """A Myrtle kernel of Shankar et al. 2020, usually applied to ZCA-whitened images.

    Parameters
    ----------
    depth : 5, 7 or 10
    activation : layer, optional
        `ReLU()` by default. `Exponential()` gives the paper's "Gaussian" kernels.
    """
    if depth not in _MYRTLE_BLOCKS:
        raise ValueError(f"myrtle's depth must be 5, 7 or 10, got {depth!r}")
    activation = ReLU() if activation is None else activation
    if not isinstance(activation, Activation):
        raise TypeError(f"activation must be a layer such as Exponential(), got {activation!r}")
    weight_var = 2.0 if activation == ReLU() else 1.0  # undoes the ReLU's halving
    layers: list[Layer] = []
    for count in _MYRTLE_BLOCKS[depth]:
        layers += [*[Conv(3, weight_var=weight_var), activation] * count, AvgPool(2)]
    return Sequential(*layers[:-1], GlobalAvgPool(), Dense(weight_var), activation, Dense())
