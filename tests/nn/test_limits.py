"""Finite twins against the kernels, which share no code with them."""

from functools import cache

import numpy as np
import pytest
import torch

import convkernels as ck
from convkernels.nn import finite
from tests.peers import relative_error

NARROW, WIDE = 2, 96
# Three standard errors of the mean over the wide networks, relative to sqrt(K(x,x)·K(z,z)).
TOLERANCE = 0.08
KINDS = ("nngp", "ntk")

# Small, so that most pixels are on the border, and with a mean, so that cross terms would show.
IMAGES = np.random.default_rng(0).normal(0.5, 1, (3, 4, 5, 2))

CONV = ck.Conv(3, weight_var=2.0, bias_var=0.05)
BLOCK = [CONV, ck.ReLU()]
NETWORKS = {
    "relu": ck.Sequential(*BLOCK * 2, ck.Dense(1.5, 0.1)),
    "erf": ck.Sequential(CONV, ck.Erf(), ck.Conv(2, 2, weight_var=3.0), ck.Erf(), ck.Dense()),
    "gelu, leaky": ck.Sequential(CONV, ck.GELU(), ck.Dense(), ck.LeakyReLU(-0.4), ck.Dense()),
    "residual": ck.Sequential(CONV, ck.Residual([ck.ReLU(), CONV]), ck.ReLU(), ck.Dense()),
    "lap": ck.presets.lap_net(2, radius=1),
    "inner pool": ck.Sequential(*BLOCK, ck.AvgPool(2), *BLOCK, ck.GlobalAvgPool(), ck.Dense()),
    "standard, norm, wave": ck.Sequential(
        *(ck.Conv((2, 3), weight_var=2.0, bias_var=0.05, standard_width=5), ck.LayerNorm()),
        *(ck.Cos(2, 0.7, 1), ck.Conv(1, standard_width=7), ck.Abs()),
        ck.Dense(3.0, 0.1, standard_width=1),
    ),
    # Each of these needs a mixer.
    "sum after relu": ck.Sequential(*[ck.Residual(BLOCK)] * 2, ck.Dense()),
    "correlated branches": ck.Sequential(CONV, ck.Residual(ck.Erf()), ck.ReLU(), ck.Dense()),
    "relu on pixels": ck.Sequential(ck.ReLU(), CONV, ck.Erf(), ck.ReLU(), ck.Dense()),
}


def kernel(network, kind):
    return ck.kernel(network, IMAGES, kind=kind, dtype="float64", channel_axis=-1)


def estimate(twin, kind):
    """The outputs' covariance, or the first output's empirical NTK."""
    outputs = twin(torch.tensor(IMAGES, dtype=torch.float32).permute(0, 3, 1, 2))
    if kind == "nngp":
        return (outputs @ outputs.T).detach().numpy() / outputs.shape[1]
    gradients = [
        torch.autograd.grad(f, twin.parameters(), retain_graph=True) for f in outputs[:, 0]
    ]
    jacobian = torch.stack([torch.cat([part.flatten() for part in row]) for row in gradients])
    return (jacobian @ jacobian.T).numpy()


@cache
def estimates(name, kind, width):
    outputs, networks = (128, 128) if kind == "nngp" else (1, 64)
    seeds = range(networks if width == WIDE else 16)
    twins = (finite(NETWORKS[name], IMAGES.shape[1:], width, outputs, seed=seed) for seed in seeds)
    return np.array([estimate(twin, kind) for twin in twins])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", NETWORKS)
def test_twins_approach_the_kernel_as_they_widen(name, kind):
    limit = kernel(NETWORKS[name], kind)
    narrow, wide = (estimates(name, kind, width) for width in (NARROW, WIDE))
    assert relative_error(wide.mean(0), limit) < TOLERANCE

    def typical_error(draws):
        return np.mean([relative_error(draw, limit) for draw in draws])

    assert typical_error(wide) < 0.6 * typical_error(narrow)


@pytest.mark.parametrize("kind", KINDS)
def test_the_tolerance_rejects_a_wrong_border_or_factor(kind):
    sampled, network = estimates("lap", kind, WIDE).mean(0), NETWORKS["lap"]
    wrapped = ck.Conv(3, padding="circular", weight_var=2.0)
    for wrong in (
        kernel(ck.Sequential(wrapped, *network[1:]), kind),
        kernel(ck.Sequential(*network[:2], wrapped, *network[3:]), kind),
        kernel(ck.Sequential(*network[:4], ck.LocalAvgPool(1, 1, "circular"), ck.Dense()), kind),
        kernel(network, kind) * 2,
        kernel(network, kind) / 2,
    ):
        assert relative_error(sampled, wrong) > 1.5 * TOLERANCE


@pytest.mark.parametrize(
    "layers",
    [
        [ck.Conv(4)],
        [ck.Conv(3, stride=2)],
        [ck.Conv(1, stride=3)],
        [ck.Conv(2, stride=3, padding=2)],
        [ck.Conv(2, dilation=3, padding="valid")],
        [ck.Conv(4, stride=2, padding="circular")],
        [ck.Conv(6, dilation=3, padding="circular")],
        [ck.AvgPool(2, stride=1), ck.Conv(2, bias_var=0.3)],
        [ck.LocalAvgPool(1, padding="circular"), ck.Conv(3)],
        [ck.Conv(2), ck.AvgPool(3)],
        [ck.Conv(2), ck.LocalAvgPool(3, step=2)],
        [ck.Conv((2, 3), (2, 1), (0, 2), (1, 2)), ck.AvgPool((1, 2), (2, 1))],
        [ck.Conv((3, 2), (1, 2), "circular"), ck.LocalAvgPool((0, 2)), ck.GaussianPool((2, 1))],
        [ck.LayerNorm(), ck.Conv((1, 2), bias_var=0.3, standard_width=1)],
    ],
    ids=repr,
)
def test_geometry_is_exact_without_sampling(layers):
    """With one trained layer and one channel, only the fixed readout's weight is random."""
    network = ck.Sequential(*layers, ck.GlobalAvgPool())
    twin = finite(network, IMAGES.shape[1:], width=1, seed=0)
    (readout,) = (each for name, each in twin.named_buffers() if name.endswith("weight"))
    assert (
        relative_error(estimate(twin, "ntk") / readout.item() ** 2, kernel(network, "ntk")) < 1e-5
    )
