"""The warning that a kernel is not the limit of its network as written."""

import warnings

import numpy as np
import pytest
from scipy.special import erf

import convkernels as ck
from convkernels.exact.gram import KernelSpec
from convkernels.exact.variances import with_variances
from convkernels.experiments.search import draw_network

X = np.random.default_rng(0).normal(0.5, 1, (3, 400))
D, RELU, ERF, WIDTH = ck.Dense(2.0), ck.ReLU(), ck.Erf(), 400


def run(layer, h, rng):
    """The finite network, exactly as written."""
    if isinstance(layer, ck.Sequential):
        for child in layer:
            h = run(child, h, rng)
        return h
    if isinstance(layer, ck.Residual):
        return run(layer.body, h, rng) + run(layer.shortcut or ck.Sequential(), h, rng)
    if layer == D:
        return h @ rng.normal(size=(WIDTH, WIDTH)) * (2 / WIDTH) ** 0.5
    return h.clip(0) if layer == RELU else erf(h)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([D, RELU, ck.Residual([D, RELU])], "mean other than 0"),
        ([ck.Residual([D, RELU])], "mean other than 0"),
        ([D, ck.Residual([D, RELU], [RELU])], "mean other than 0"),
        ([D, ck.Residual(ERF)], "correlated"),
        ([D, RELU, RELU], "not Gaussian"),
        ([RELU], "not Gaussian"),
        ([D, RELU, ck.Residual([D])], None),
        ([D, ck.Residual([D, RELU])], None),
        ([D, RELU, ck.Residual([D, ERF])], None),
        ([D, ck.Residual([RELU, D]), RELU], None),
    ],
    ids=repr,
)
def test_it_warns_just_where_a_wide_network_differs(layers, message, recwarn):
    limit = ck.kernel(ck.Sequential(*layers, ck.Dense()), X, backend="reference")
    rng = np.random.default_rng(1)
    measured = np.hstack([run(ck.Sequential(*layers), X, rng) for _ in range(12)])
    error = np.abs(measured @ measured.T / measured.shape[1] - limit).max() / limit.max()
    assert (error > 0.1) == bool(message)
    assert [message in str(each.message) for each in recwarn] == [True] * bool(message)


def test_published_and_searched_networks_get_no_warning():
    residual = ck.presets.residual_cnn_gp()
    networks = [
        *(residual, ck.from_json(ck.to_json(residual)), with_variances(residual, [*range(1, 11)])),
        *(ck.presets.resnet_gp(), ck.presets.convnet_gp(), ck.presets.myrtle(5, ck.Exponential())),
        *(draw_network(0, index, (6, 6, 1), skips=True) for index in range(8)),
        ck.Sequential(D, RELU, ck.Residual([D, ck.Elementwise(np.tanh)]), D),
    ]
    with warnings.catch_warnings(action="error"):
        KernelSpec(tuple(networks))
