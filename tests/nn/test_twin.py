import subprocess
import sys

import numpy as np
import pytest
import torch

import convkernels as ck
from convkernels import presets
from convkernels.nn import finite

SMALL = presets.lap_net(2, radius=1)


def images(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("network", "mixers"),
    [
        (presets.lap_net(3, 4, gamma=0.5, channels=1), 0),
        (presets.convnet_gp(), 0),
        (presets.resnet_gp(), 0),
        (presets.residual_cnn_gp(), 8),  # one for each sum
        *[(presets.myrtle(depth), 0) for depth in (5, 7, 10)],
    ],
)
def test_presets_have_twins_with_no_more_mixers_than_they_need(network, mixers):
    twin = finite(network, (28, 28, 1), width=4, outputs=10, seed=0)
    outputs = twin(images(2, 1, 28, 28))
    assert outputs.shape == (2, 10)
    assert outputs.isfinite().all()
    assert len(list(twin.buffers())) == mixers


def test_widening_doubles_the_resnets_channels_twice():
    twin = finite(presets.resnet_gp(), (28, 28, 1), width=3, widen=True, seed=0)
    channels = [len(weight) for weight in twin.parameters()]
    assert channels == [3] * 12 + [6] * 11 + [12] * 12 + [1]
    assert not list(twin.buffers())


def test_a_seed_fixes_the_weights_and_spares_the_global_generator():
    before, x = torch.get_rng_state(), images(2, 1, 4, 4)
    first, again, other = (finite(SMALL, (4, 4, 1), 8, seed=seed)(x) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.allclose(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_training_fits_the_data_and_the_state_holds_the_mixers():
    network = ck.Sequential(ck.Residual([ck.Conv(3, bias_var=0.1), ck.ReLU()]), ck.Dense())
    twin, x, y = finite(network, (4, 4, 1), 16, seed=0), images(4, 1, 4, 4), torch.eye(4, 1)
    mixer = next(twin.buffers()).clone()
    optimizer = torch.optim.SGD(twin.parameters(), lr=0.5)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(twin(x), y).backward()
        optimizer.step()
    assert torch.equal(next(twin.buffers()), mixer)

    copy = finite(network, (4, 4, 1), 16, seed=1)
    copy.load_state_dict(twin.state_dict())
    torch.testing.assert_close(copy(x), y, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("network", "shape", "width", "message"),
    [
        (presets.myrtle(5, ck.Exponential()), (8, 8, 3), 4, r"Exponential\(\) has no finite twin"),
        (ck.Conv(3), (8, 6, 3), 4, "ends in a 8×6 image"),
        (ck.Conv(5, padding="valid"), (8, 4, 3), 4, "spans 5 pixels"),
        (ck.AvgPool(5), (4, 8, 3), 4, "spans 5 pixels"),
        (ck.Residual(ck.Conv(3, 2)), (8, 8, 3), 4, "body gives a 4×4 image"),
        (SMALL, (8, 8), 4, r"must be \(H, W, C\)"),
        (SMALL, (8, 8, 3), 0, "width must be at least 1"),
    ],
)
def test_refusals(network, shape, width, message):
    with pytest.raises(ValueError, match=message):
        finite(network, shape, width)


@pytest.mark.parametrize(
    ("first", "shape"), [(ck.Dense(), (6,)), (ck.Conv((3,), 2), (6, 2))], ids=["vectors", "signals"]
)
def test_other_shapes_are_images_one_pixel_high(first, shape):
    network, x = ck.Sequential(first, ck.Sign(), ck.Dense()), images(3, *shape[::-1])
    own, high = (finite(network, each, 4, seed=0) for each in (shape, (1, 1, *shape)[-3:]))
    assert torch.equal(own(x), high(x.reshape(3, shape[-1], 1, -1)))
    with pytest.raises(ValueError, match="each of shape"):
        own(x[..., 1:])


def test_a_given_function_and_its_slope_are_those_of_pytorch():
    elu = ck.Elementwise(lambda u: np.where(u > 0, u, np.expm1(u)))
    results, x = [], 9 * images(5, 3).double()
    for activation in (elu, ck.ReLU()):
        twin = finite(ck.Sequential(ck.Dense(), activation, ck.Dense()), (3,), 16, seed=0).double()
        if activation != elu:
            twin.layers[3] = torch.nn.ELU()
        results.append([twin(x), *torch.autograd.grad(twin(x).sum(), twin.parameters())])
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-9)


def test_at_its_standard_width_a_twin_is_an_ordinary_network():
    layers = ck.Dense(2.0, 0.25, standard_width=200), ck.ReLU(), ck.Dense(standard_width=1)
    twin, x = finite(ck.Sequential(*layers), (8,), 200, seed=0), images(3, 8)
    first, bias, last = (each.detach().squeeze() for each in twin.parameters())
    torch.testing.assert_close(twin(x)[:, 0], (x @ first.T + bias).relu() @ last)
    assert [first.var(), bias.var(), last.var()] == pytest.approx([2 / 8, 0.25, 1 / 200], rel=0.3)


def test_channels_last_images_are_refused():
    with pytest.raises(ValueError, match=r"permute\(0, 3, 1, 2\)"):
        finite(SMALL, (8, 8, 3), 4)(images(2, 8, 8, 3))


def test_without_pytorch_only_this_package_fails_and_says_what_to_install():
    code = """
import sys
import convkernels.experiments.bblur, convkernels.experiments.convergence
assert "torch" not in sys.modules
sys.modules["torch"] = None
import convkernels.nn
"""
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.splitlines()[-1].startswith("ImportError: finite networks need PyTorch")
    assert error.rstrip().endswith("pip install torch")
