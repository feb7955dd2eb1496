import pytest

import convkernels as ck
from convkernels.exact.plan import make_plan
from convkernels.presets import lap_net


@pytest.mark.parametrize(
    ("network", "cells"),
    [
        (lap_net(5), 5 * 28**2),
        (lap_net(5, 4), 5 * sum(28 - abs(d) for d in range(-8, 9)) ** 2),
        (lap_net(5, 4, 2), 5 * sum(28 - abs(d) for d in range(-8, 9, 2)) ** 2),
        (lap_net(5, 28), 5 * 28**4),
        (ck.presets.resnet_gp(), 11 * 28**2 + 10 * 14**2 + 9 * 7**2 + 1),
        (ck.Sequential(ck.Conv(), ck.ReLU(), ck.AvgPool(2), ck.Dense()), (2 * 28) ** 2),
    ],
    ids=["flat", "LAP", "step", "GAP", "strides", "inner pool"],
)
def test_only_the_needed_cells_are_computed(network, cells):
    assert make_plan((network,), (28, 28, 1)).kernels.cells == cells


def test_a_sweep_computes_the_cells_of_its_largest_network_only():
    networks = tuple(lap_net(depth, radius) for depth in (2, 5) for radius in (0, 2, 8))
    assert make_plan(networks, (8, 8, 3)).kernels.cells == 5 * 8**4


@pytest.mark.parametrize(
    ("layer", "width", "expected"),
    [
        (ck.Conv(3), 8, True),
        (ck.Conv(4), 8, False),
        (ck.Conv(2, padding="valid"), 8, True),
        (ck.Conv(3, stride=2), 8, False),
        (ck.Conv(3, stride=2), 9, True),
        (ck.AvgPool(2), 8, True),
        (ck.AvgPool(2), 9, False),
    ],
)
def test_flip_equivariance(layer, width, expected):
    network = ck.Sequential(layer, ck.ReLU(), ck.Dense())
    assert make_plan((network,), (6, width, 1)).flip_equivariant is expected
