"""The kernels of one finite module, and the converter to its wide limit."""

import numpy as np
import pytest
import torch
from torch import nn

import convkernels as ck
from convkernels.nn import BoxBlur, empirical, empirical_kernel, finite, from_torch


def draw(*shape):
    return np.random.default_rng(0).normal(size=shape)


def distance(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("block", [10**6, 40])
def test_two_linear_layers_have_a_closed_form(block, monkeypatch):
    monkeypatch.setattr(empirical, "_BLOCK_VALUES", block)
    module = nn.Sequential(nn.Linear(3, 4, bias=False), nn.Linear(4, 2, bias=False)).double()
    first, second = (layer.weight.detach().numpy() for layer in module)
    x = draw(5, 3)
    hidden = x @ first.T
    tangent = hidden @ hidden.T + x @ x.T * np.square(second).sum() / 2
    np.testing.assert_allclose(empirical_kernel(module, x, kind="ntk"), tangent)
    np.testing.assert_allclose(empirical_kernel(module, x[:2], x, kind="ntk"), tangent[:2])
    outputs = hidden @ second.T
    np.testing.assert_allclose(empirical_kernel(module, x[:2], x), outputs[:2] @ outputs.T / 2)
    module[0].requires_grad_(False)
    with torch.no_grad():
        np.testing.assert_allclose(empirical_kernel(module, x, kind="ntk"), hidden @ hidden.T)
    assert module[1].weight.grad is None


def test_a_wide_twin_is_near_its_limit():
    network, x = ck.Sequential(ck.Conv(3, bias_var=0.1), ck.ReLU(), ck.Dense()), draw(4, 3, 5, 5)
    values = empirical_kernel(finite(network, (5, 5, 3), 2048, seed=0), x, kind="ntk")
    assert distance(values.numpy(), ck.kernel(network, x, kind="ntk", backend="reference")) < 0.03


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(nn.Linear(3, 3), nn.Dropout()), r"'1', Dropout.*training mode"),
        (nn.BatchNorm1d(3, track_running_stats=False).eval(), "depend on each other"),
        (nn.ReLU(), "no parameter"),
    ],
)
def test_modules_that_have_no_kernel(module, message):
    with pytest.raises(ValueError, match=message):
        empirical_kernel(module, draw(2, 3), kind="ntk")


def pictures(w):
    stem = nn.Sequential(nn.Conv2d(3, w, (3, 2), (1, 2), (1, 0)), nn.ReLU(), nn.AvgPool2d((2, 1)))
    wrapped = nn.Conv2d(w, w, 3, padding=1, padding_mode="circular")
    nn.init.kaiming_normal_(wrapped.weight), nn.init.zeros_(wrapped.bias)
    return [stem, wrapped, nn.GELU(), BoxBlur(1), nn.Flatten(), nn.Dropout()], 6 * w, (3, 6, 5)


def signals(w):
    conv = nn.Conv1d(3, w, 3, dilation=2, padding="same", bias=False)
    return (
        [conv, nn.AvgPool1d(2), nn.LeakyReLU(0.3), nn.AdaptiveAvgPool1d(1), nn.Flatten()],
        w,
        (3, 8),
    )


def vectors(w):
    return [nn.Linear(6, w), nn.Identity(), nn.ReLU()], w, (6,)


@pytest.mark.parametrize(("make", "width"), [(pictures, 768), (signals, 2048), (vectors, 2048)])
def test_a_converted_module_has_its_kernels(make, width):
    torch.manual_seed(0)
    layers, features, shape = make(width)
    x = draw(3, *shape)
    for kind, outputs in (("nngp", 2000), ("ntk", 2)):
        module = nn.Sequential(*layers, nn.Linear(features, outputs)).eval()
        limit = ck.kernel(from_torch(module), x, kind=kind, channel_axis=1, backend="reference")
        assert distance(empirical_kernel(module, x, kind=kind).numpy(), limit) < 0.08


def test_a_smooth_activation_becomes_its_function():
    module = nn.Sequential(nn.Linear(2, 2), nn.SiLU(inplace=True), nn.Linear(2, 1))
    u = np.linspace(-5, 5, 11)
    np.testing.assert_allclose(from_torch(module)[1].function(u), u / (1 + np.exp(-u)), atol=1e-9)


class Own(nn.Linear):
    pass


LINEAR, CONV = nn.Linear(4, 4), nn.Conv2d(4, 4, 3)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([CONV, nn.Sequential(nn.ReLU(), nn.MaxPool2d(2))], r"layer 1\.1, MaxPool2d"),
        ([CONV, nn.BatchNorm2d(4)], "BatchNorm2d.*its limit"),
        ([Own(4, 4)], "layer 0, Own"),
        ([LINEAR, nn.Dropout()], "call eval"),
        ([LINEAR, nn.ReLU(), LINEAR], "layer 2.*shares its weights"),
        ([nn.Linear(4, 4).requires_grad_(False)], "frozen"),
        ([nn.ReLU(), LINEAR], "must come from a Linear"),
        ([LINEAR, nn.ReLU()], "must end in"),
        ([CONV, LINEAR], "put a Flatten"),
        ([CONV, nn.Flatten(2)], "all of an input"),
        ([CONV, nn.AvgPool2d(2, padding=1)], "padding"),
        ([CONV, nn.AdaptiveAvgPool2d(2)], "one pixel"),
        ([nn.Conv2d(4, 4, 3, groups=2)], "groups"),
        ([nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect")], "only zeros"),
        ([nn.Conv2d(4, 4, 3, 2, padding=1, padding_mode="circular")], "keep the input's size"),
    ],
)
def test_the_converter_names_what_it_cannot_take(layers, message):
    with pytest.raises(ValueError, match=message):
        from_torch(nn.Sequential(*layers))
