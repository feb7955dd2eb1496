"""The CPU's quicker loops are chosen where they should be, and change no value."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import convkernels as ck
from convkernels.exact.backends.cpu import patterns
from convkernels.exact.backends.cpu.layout import Arrangement, Layout
from convkernels.exact.backends.cpu.target import Target
from convkernels.exact.plan import make_plan
from tests.exact.backends.oracles import assert_matches_reference, draw


def riders(network, side):
    stage = make_plan((network,), (side, side, 1)).kernels.stages[0]
    steps = patterns.with_riders(stage, stage.buffers(patterns.in_place))
    return Counter(rider.recipe.activation for _, rider in steps if rider)


def test_the_resnet_activates_its_sums_in_the_loops_that_form_them():
    assert riders(ck.presets.resnet_gp(), 28) == {"relu": 12}


RELU = ck.ReLU()
SUM = ck.Residual([RELU, ck.Conv(3)])
CANNOT_RIDE = {
    "the taps still read the skip": [ck.Residual(ck.Conv(3)), SUM],
    "the sum has its own activation": [ck.Residual([RELU, ck.Conv(3), RELU]), SUM],
    "the activation has its own skip": [SUM, ck.Residual(RELU)],
    "the activation is of another value": [
        ck.Residual([RELU, ck.Residual([RELU, RELU])], ck.Residual(RELU))
    ],
    "the activation is of other cells": [
        ck.Residual(ck.Residual(RELU)),
        ck.Residual([RELU, ck.Conv(2, dilation=2)]),
        ck.Conv(1, stride=3),
    ],
}


@pytest.mark.parametrize("reason", CANNOT_RIDE)
def test_activations_that_need_their_own_loop(reason):
    network = ck.Sequential(ck.Conv(3), *CANNOT_RIDE[reason], ck.Dense())
    assert not riders(network, 5)
    assert_matches_reference("cpu", network, draw(3, 5, 5, 1), "float64", "ntk")


_CONV = st.builds(
    ck.Conv,
    size=st.sampled_from([3, 3, 1, 4]),
    padding=st.sampled_from(["same", "same", "circular"]),
    bias_var=st.just(0.1),
)
_BLOCK = st.builds(
    lambda activation, conv: ck.Residual([activation, conv]),
    st.sampled_from([ck.ReLU(), ck.ReLU(), ck.Erf()]),
    _CONV,
)
_ENDING = st.sampled_from([[], [ck.LocalAvgPool(1)], [ck.Conv(1, stride=2)], [ck.Conv(2, 3)]])


@settings(max_examples=30)
@given(st.lists(_BLOCK, min_size=2, max_size=4), _ENDING, st.sampled_from(["nngp", "ntk"]))
def test_pre_activation_blocks_match_the_reference(blocks, ending, kind):
    network = ck.Sequential(ck.Conv(3), *blocks, *ending, ck.Dense())
    assert_matches_reference("cpu", network, draw(3, 5, 6, 1), "float64", kind)


@pytest.mark.parametrize(
    ("network", "side", "planes", "features", "expected"),
    [
        (ck.presets.lap_net(5), 28, 1, "+avx512f", Arrangement.GRID),
        (ck.presets.lap_net(5), 60, 1, "+avx512f", Arrangement.NARROW_GRID),
        (ck.presets.lap_net(5), 28, 2, "+avx512f", Arrangement.NARROW_GRID),
        (ck.presets.convnet_gp(), 28, 1, "+avx512f", Arrangement.NARROW_GRID),
        (ck.presets.convnet_gp(), 28, 2, "+avx2", Arrangement.GRID),
    ],
)
def test_512_bit_tasks_narrow_if_they_crowd_the_cache(network, side, planes, features, expected):
    window = patterns.window_cells(make_plan((network,), (side, side, 1)).kernels)
    layout = Layout(Target("", "", features), "float32", planes, Arrangement.GRID)
    assert layout.arranged_for(64, 64, window).arrangement is expected
