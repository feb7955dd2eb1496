"""The kernels that keep slabs in registers, and what feeds them."""

from dataclasses import dataclass

import numpy as np
import pytest

import convkernels as ck
from benchmarks.workloads import WORKLOADS
from convkernels.exact.backends.cuda import feeds
from convkernels.exact.backends.cuda.layouts import register_routes
from convkernels.exact.backends.cuda.register_source import has_formula
from convkernels.exact.plan import Recipe, make_plan
from tests.exact.backends.oracles import assert_matches_reference, draw
from tests.peers import relative_error

POOLED = ck.presets.lap_net(2, 1)
POOLED_WITHIN = ck.Sequential(
    *(ck.Conv(3), ck.ReLU(), ck.AvgPool(2), ck.Conv(3), ck.ReLU(), ck.GlobalAvgPool())
)
ACTIVATIONS = [ck.ReLU(), ck.ReLU(), ck.LeakyReLU(0.2), ck.Exponential(1.5)]
IMAGES = draw(5, 6, 6, 1)


def kernel(x=IMAGES, z=None, network=POOLED, backend="cuda", kind="ntk", **options):
    return ck.kernel(network, x, z, kind=kind, backend=backend, channel_axis=-1, **options)


def launched(gpu, name):
    return [launch for launch in gpu.launches if launch.name == name]


def random_stack(rng):
    """3×3 layers, and any pool."""
    layers = []
    for _ in range(rng.integers(1, 4)):
        layers += [ck.Conv(3, bias_var=rng.choice([0, 0.2])), ACTIVATIONS[rng.integers(4)]]
    endings = [
        [ck.LocalAvgPool(int(rng.integers(2, 4)), int(rng.integers(1, 3))), ck.Dense(1.5, 0.1)],
        [ck.Conv(3), ck.GlobalAvgPool(), ck.Dense(), ck.ReLU(), ck.Dense()],
        [ck.AvgPool(3, 2), ck.Conv(2), ck.Erf(), ck.Dense()],
        [ck.GaussianPool(2), ck.Conv(3), ck.ReLU(), ck.GlobalAvgPool()],
    ]
    return ck.Sequential(*layers, *endings[rng.integers(4)])


def random_unpooled(rng):
    """Any filters, strides and residuals."""
    layers = []
    for _ in range(rng.integers(1, 4)):
        size, stride, dilation = map(int, rng.integers(1, [6, 3, 3]))
        padding, activation = ["same", "circular", 4][rng.integers(3)], ACTIVATIONS[rng.integers(4)]
        block = [ck.Conv(size, dilation=dilation, bias_var=0.1), activation]
        layers += [
            [ck.Conv(size, stride, padding, dilation), activation],
            [ck.Residual(block)],
            [ck.Residual([ck.Conv(3, stride), *block], ck.Conv(1, stride)), ck.ReLU()],
        ][rng.integers(3)]
    return ck.Sequential(*layers, ck.Dense(), *[ck.ReLU(), ck.Dense()] * int(rng.integers(2)))


def check_random(gpu, make, name, seed):
    rng = np.random.default_rng(seed)
    network, images = make(rng), draw(3, *rng.integers([3, 3, 1], [10, 11, 6]))
    gpu.backwards, gpu.launches = seed % 3 == 0, []
    options = {"flip": seed % 4 == 1, "normalize": seed % 4 == 2}
    assert_matches_reference(
        "cuda", network, images, "float32", ("nngp", "ntk")[seed % 2], **options
    )
    assert launched(gpu, name)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make", "name"), [(random_stack, "run_sheets"), (random_unpooled, "run_columns")]
)
def test_random_networks(gpu, make, name, seed):
    check_random(gpu, make, name, seed)


@pytest.mark.parametrize("load", WORKLOADS, ids=lambda load: load.name)
def test_the_papers_networks_have_a_layout(load):
    routes = register_routes(make_plan((load.network,), load.image_shape), 2, False)
    assert (routes is None) == (load.name == "ResNet GP")  # which would be slow to compile


@pytest.mark.parametrize(
    ("layers", "side"),
    [
        ([ck.Conv(3), ck.ReLU()], 33),
        ([ck.Conv(3), ck.Erf()], 8),
        ([ck.Conv(3, padding="circular"), ck.ReLU()], 8),
        ([ck.Conv(3, padding="valid"), ck.ReLU()], 8),
        ([ck.Conv(3, dilation=2), ck.ReLU()], 8),
        ([ck.Conv(3, stride=2), ck.ReLU()], 8),
        ([ck.Conv(5), ck.ReLU()], 8),
        ([ck.Residual([ck.Conv(3), ck.ReLU()])], 8),
    ],
)
def test_other_pooled_networks_have_none(layers, side):
    plan = make_plan((ck.Sequential(*layers, ck.GlobalAvgPool()),), (side, side, 1))
    assert register_routes(plan, 1, False) is None


def test_a_recipe_with_a_new_part_is_not_recognised():
    @dataclass(frozen=True)
    class Extended(Recipe):
        new: bool = True

    parts = 3, True, False, None, "relu", 0.0, False
    assert has_formula(Recipe(*parts))
    assert not has_formula(Extended(*parts))


def test_a_narrow_pool_gets_smaller_sheets(gpu):
    images, network = draw(2, 17, 17, 1), ck.presets.lap_net(1, 1)
    actual, expected = (kernel(images, None, network, name, "nngp") for name in ("cuda", "cpu"))
    assert relative_error(actual, expected) < 1e-5
    assert len(launched(gpu, "run_sheets")) == 4  # two heights, and two widths


def test_the_bits_depend_on_neither_shares_nor_schedule_nor_neighbours(gpu):
    full = kernel(IMAGES, IMAGES.copy())
    assert launched(gpu, "run_sheets")[-1].blocks == 9 * 7  # one round of sheets in each
    gpu.multiprocessors, gpu.backwards = 1, True
    np.testing.assert_array_equal(kernel(IMAGES[1:2], IMAGES[1:]), full[1:2, 1:])
    assert launched(gpu, "run_sheets")[-1].blocks == 2
    diagonal = ck.kernel_diag(POOLED, IMAGES, kind="ntk", backend="cuda", channel_axis=-1)
    np.testing.assert_array_equal(diagonal, np.diag(full))


@pytest.mark.parametrize("missing", ["__syncthreads();", "        finish_copies();"])
def test_the_emulator_notices_a_race_with_the_copies(gpu, missing):
    gpu.edit = lambda code: code.replace(missing, "") if "run_sheets" in code else code
    with pytest.raises(ValueError, match="overflowed"):
        kernel()


@pytest.fixture(scope="module")
def patches():
    images = draw(5, 6, 7, 3)
    features = ck.PatchFeatures(130, size=3).fit(images, channel_axis=-1)
    options = {"x": images, "features": features, "flip": True, "normalize": True}
    return options, kernel(**options, backend="reference")


def test_patch_products_are_few_and_come_in_blocks(gpu, patches, monkeypatch):
    options, expected = patches
    assert relative_error(kernel(**options), expected) < 5e-4
    assert launched(gpu, "run_sheets")
    whole = gpu.counts["operations in products"]
    monkeypatch.setattr(feeds, "_MOST_COUPLES", 2)
    assert relative_error(kernel(**options), expected) < 5e-4
    assert gpu.counts["operations in products"] - whole < whole  # a block above the diagonal


def test_half_precision_is_asked_for_by_name(gpu, patches, monkeypatch):
    options, expected = patches
    single = kernel(**options)
    monkeypatch.setenv("CONVKERNELS_PATCH_PRODUCTS", "float16")
    half = kernel(**options)
    assert not np.array_equal(half, single)
    assert relative_error(half, expected) < 5e-4
    monkeypatch.setenv("CONVKERNELS_PATCH_PRODUCTS", "int8")
    with pytest.raises(ValueError, match=r"CONVKERNELS_PATCH_PRODUCTS must be one of.*float16"):
        kernel(**options)


def test_products_that_find_no_memory_are_split(gpu, patches, monkeypatch):
    options, expected = patches
    cross = feeds.RowProducts.cross

    def cramped(self, program, x, z):
        if x.shape[1] * z.shape[1] > 2 * 10 * 10:  # two tasks, of rows with 5 pixels
            raise MemoryError
        return cross(self, program, x, z)

    monkeypatch.setattr(feeds.RowProducts, "cross", cramped)
    assert relative_error(kernel(**options), expected) < 5e-4
