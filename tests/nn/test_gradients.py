"""`nn.kernel`'s gradients, against finite differences of the dense reference."""

import tracemalloc
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

import convkernels as ck
from convkernels import nn
from convkernels.exact.backends.cpu import engine
from convkernels.exact.backends.cpu.target import host
from convkernels.exact.gram import gradient
from convkernels.exact.variances import weighted_layers, with_variances
from tests.strategies import problems

BLOCK = [ck.Conv(3, weight_var=2.0, bias_var=0.1), ck.ReLU()]
NET = ck.Sequential(*BLOCK * 2, ck.LocalAvgPool(1), ck.Dense(1.5, 0.2))


def draw(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_gradients_match(network, x, z=None, dtype=torch.float64, like=None, **options):
    """Along a random direction in each argument. Without ``z``, the diagonal is included.

    ``like`` is a network with the same kernel, for the reference. The variances then stay put.
    """
    given = {"X": x} | ({} if z is None else {"Z": z})
    if like is None and (layers := weighted_layers(network)):
        given["weight_var"] = np.array([layer.weight_var for layer in layers])
        given["bias_var"] = np.array([layer.bias_var + 0.05 for layer in layers])
    options = {"kind": "ntk", "channel_axis": -1} | options
    tensors = {name: torch.tensor(v, dtype=dtype, requires_grad=True) for name, v in given.items()}
    values = nn.kernel(network, **tensors, **options)
    seeds = draw(*values.shape, seed=1)
    values.backward(torch.tensor(seeds, dtype=dtype))

    def reference(X, Z=None, **variances):
        net = with_variances(like or network, **{name: list(v) for name, v in variances.items()})
        return ck.kernel(net, X, Z, dtype="float64", backend="reference", **options)

    for name, tensor in tensors.items():
        step = 1e-4 * draw(*tensor.shape, seed=2)
        ahead, behind = (reference(**given | {name: given[name] + s}) for s in (step, -step))
        terms = seeds * (ahead - behind) / 2
        error = abs((tensor.grad.numpy() * step).sum() - terms.sum())
        # The reference's own NTK has noise of about 1e-8 where neighbourhoods are equal.
        assert error <= 2e-4 * np.linalg.norm(terms) + 3e-8 * np.abs(ahead).max(), name


@pytest.mark.parametrize("kind", ["nngp", "ntk"])
def test_gradcheck(kind):
    def both(x, z, weight_var, bias_var):
        options = {"kind": kind, "weight_var": weight_var, "bias_var": bias_var}
        return nn.kernel(NET, x, z, **options).sum(0) + nn.kernel(NET, z, **options)

    values = draw(1, 3, 3), draw(2, 3, 3, seed=1), np.array([2.0, 1.0, 1.5]), np.array(0.1)
    assert torch.autograd.gradcheck(both, [torch.tensor(v, requires_grad=True) for v in values])


@settings(max_examples=3)
@given(problems(), st.sampled_from(["nngp", "ntk"]))
def test_random_networks(problem, kind):
    network, images = problem
    refused = kind == "ntk" and any(layer.standard_width for layer in weighted_layers(network))
    assert_gradients_match(network, images, kind=kind, like=network if refused else None)


def test_float32_with_the_diagonal():
    assert_gradients_match(NET, draw(3, 5, 5, 1), dtype=torch.float32)


def test_residuals_inner_pools_and_oblong_strided_filters():
    twice = ck.Residual(ck.Conv((2, 3)), ck.Conv((2, 3)))  # the planner would run equal ones once
    pooled = ck.Residual([ck.Conv(2, stride=2)], ck.AvgPool(2))
    network = ck.Sequential(twice, ck.ReLU(), pooled, ck.Dense(), ck.LayerNorm(), ck.Dense())
    assert_gradients_match(network, draw(2, 4, 6, 2), kind="nngp")


def test_a_function_as_the_activation_even_on_a_black_vector():
    fitted, exact = (
        ck.Sequential(ck.Dense(), layer, ck.Dense())
        for layer in (ck.Elementwise(erf, max_variance=4), ck.Erf())
    )
    assert_gradients_match(fitted, 0.7 * draw(3, 4) * [[0], [1], [1]], like=exact)


def test_normalised_turned_and_with_channels_first():
    x, z = draw(2, 1, 3, 3), draw(1, 1, 3, 3, seed=3)
    assert_gradients_match(NET, x, z, normalize=True, symmetry="turns", channel_axis=1)
    linear = ck.Sequential(ck.Conv((2,)), ck.Dense())
    assert_gradients_match(linear, draw(3, 2, 5), normalize=True, channel_axis=1, kind="nngp")


def gradients(network, x, z=None, **options):
    tensors = [torch.tensor(each, requires_grad=True) for each in (x, z) if each is not None]
    weight_var = torch.tensor(2.0, requires_grad=True)
    values = nn.kernel(network, *tensors, weight_var=weight_var, **{"kind": "ntk"} | options)
    values.backward(torch.tensor(draw(*values.shape)).to(values))
    return np.concatenate([each.grad.flatten() for each in (*tensors, weight_var)])


def test_blocks_threads_and_narrow_registers_change_only_the_rounding(monkeypatch):
    network, x = ck.Sequential(*BLOCK, ck.Dense()), draw(70, 3, 3)
    expected = gradients(network, x, n_jobs=1)
    monkeypatch.setattr(gradient, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(gradient, "thread_count", lambda n_jobs: 3)
    monkeypatch.setattr(engine, "host", lambda: host()._replace(features=""))
    np.testing.assert_allclose(gradients(network, x), expected, atol=1e-9)


def test_black_and_repeated_images_have_finite_gradients():
    x = draw(4, 5, 5).astype(np.float32)
    x[0], x[1, :3], x[3] = 0, 0, x[2]
    found = gradients(NET, x, bias_var=0.0)
    assert np.isfinite(found).all()
    assert 0 < np.abs(found[:-1]).max() < 10


def test_memory_is_that_of_slabs():
    network, x = ck.Sequential(*BLOCK * 2, ck.GlobalAvgPool(), ck.Dense()), draw(2, 24, 24)
    gradients(network, x)
    tracemalloc.start()
    gradients(network, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 24**4 * 2 * 2 * 8  # one pair's K and Θ for two layers; a task holds 16 pairs


def test_the_values_are_those_of_the_plain_kernel():
    x = draw(3, 5, 5).astype(np.float32)
    values = nn.kernel(NET, torch.tensor(x), kind="ntk", weight_var=[torch.tensor(3.0), 2, 1])
    network = with_variances(NET, [3.0, 2.0, 1.0])
    assert [layer.weight_var for layer in network if hasattr(layer, "weight_var")] == [3, 2, 1]
    np.testing.assert_array_equal(values, ck.kernel(network, x, kind="ntk"))


class Novel(ck.Layer):
    pass


VARIED = torch.tensor(0.1, requires_grad=True)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (ck.Sequential(Novel(), ck.Dense()), {}, r"Novel\(\) can't be differentiated"),
        (NET, {"weight_var": [1.0, 2.0]}, "each of the network's 3 Conv and Dense layers, got 2"),
        (NET, {"bias_var": -VARIED}, "bias_var must be at least 0"),
        (NET, {"bias_var": torch.ones(3, 3)}, "a number or a vector"),
        (ck.GlobalAvgPool(), {"bias_var": VARIED}, "no Conv or Dense"),
        (ck.Dense(0.0), {"bias_var": VARIED}, "every weight_var above 0"),
        (ck.Dense(standard_width=4), {"bias_var": VARIED, "kind": "ntk"}, "standard param"),
    ],
)
def test_refusals(network, options, message):
    with pytest.raises(ValueError, match=message):
        nn.kernel(network, draw(2, 5, 5), **options)


def test_no_silent_nan_or_second_derivative():
    x = torch.tensor(draw(2, 5), requires_grad=True)
    with pytest.raises(ValueError, match="NaN"):
        (nn.kernel(ck.Dense(), x) * np.nan).sum().backward()
    (first,) = torch.autograd.grad(nn.kernel(ck.Dense(), x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="only once"):
        (first.sum() + x.sum()).backward()
    with pytest.raises(RuntimeError, match="only once"):
        torch.func.grad(lambda x: torch.func.grad(total)(x).sum())(x)
    with pytest.raises(RuntimeError, match=r"forward-mode.*torch\.func"):
        torch.func.jvp(total, (x,), (x,))


def total(x):
    return nn.kernel(ck.Dense(), x).sum()


@pytest.mark.parametrize("normalize", [False, True])
def test_torch_func_gives_the_derivatives_of_a_closed_form(normalize):
    def ours(x, z, variances):
        given = {"weight_var": variances[0], "bias_var": [variances[1]]}
        return nn.kernel(ck.Dense(), x, z, normalize=normalize, **given)

    def closed(x, z, variances):
        both = torch.cat([x, z])
        values = variances[0] * both @ both.T / 5 + variances[1]
        root = values.diag().sqrt() if normalize else torch.ones(5)
        return (values / root / root[:, None])[:3, 3:]

    def derivatives(f):
        x, z, variances = map(torch.tensor, (draw(2, 3, 5), draw(2, 5, seed=1), np.array([2, 0.3])))
        each = torch.func.grad(lambda *given: f(*given).square().sum(), (0, 1, 2))
        batched = torch.func.vmap(each, (0, None, None))(x, z, variances)
        return batched, torch.func.jacrev(f, (0, 2))(x[0], z, variances)

    torch.testing.assert_close(derivatives(ours), derivatives(closed))


def test_a_list_of_tensors_keeps_its_gradient_and_flip_is_the_mirror():
    x = torch.tensor(draw(2, 5), requires_grad=True)
    total(list(x)).backward()
    torch.testing.assert_close(x.grad, 2 / 5 * x.sum(0).expand(2, 5))
    images = draw(2, 3, 3)
    expected = ck.kernel(NET, images, symmetry="mirror", dtype="float64", backend="reference")
    np.testing.assert_allclose(nn.kernel(NET, images, flip=True), expected, rtol=1e-6)


@pytest.mark.parametrize("function", [ck.kernel, ck.kernel_diag])
def test_the_plain_kernel_warns_that_it_drops_a_gradient(function):
    x = torch.ones(2, 5, requires_grad=True)
    with pytest.warns(UserWarning, match=r"convkernels\.nn\.kernel") as caught:
        function(ck.Dense(), x)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        function(ck.Dense(), x.detach())
        with torch.no_grad():
            function(ck.Dense(), x)
