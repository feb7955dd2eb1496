import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import convkernels as ck
from tests.peers import CASES
from tests.strategies import problems

NAMES = {name: getattr(ck, name) for name in ck.__all__}
PRESETS = [ck.presets.lap_net(7, 4, 2), ck.presets.resnet_gp(), ck.presets.myrtle(10)]


def assert_round_trips(network):
    for twin in (
        eval(repr(network), NAMES),
        ck.from_json(ck.to_json(network)),
        copy.deepcopy(network),
    ):
        assert twin == network
        assert hash(twin) == hash(network)


@given(problems())
def test_random_networks_round_trip_through_code_and_json(problem):
    assert_round_trips(problem[0])


@pytest.mark.parametrize(
    "network", [*PRESETS, ck.Dense(2), ck.Sequential(ck.Sequential())], ids=range(5)
)
def test_other_networks_round_trip(network):
    assert_round_trips(network)


def test_networks_print_as_a_person_would_write_them():
    assert repr(ck.presets.lap_net(8, 16)) == (
        "Sequential(*[Conv(3, weight_var=2.0), ReLU()] * 8, LocalAvgPool(16), Dense())"
    )


def test_layers_are_frozen():
    with pytest.raises(AttributeError):
        ck.Conv().size = 5


@pytest.mark.parametrize("name", ["convnet_gp", "residual_cnn_gp", "resnet_gp"])
def test_the_posters_presets_are_the_peers_networks(name):
    assert getattr(ck.presets, name)() == CASES[name].network


@pytest.mark.parametrize(("depth", "blocks"), [(5, [2, 1, 1]), (7, [2, 2, 2]), (10, [3, 3, 3])])
def test_myrtle_blocks(depth, blocks):
    text = "".join(
        {ck.Conv: "c", ck.AvgPool: " "}.get(type(x), "") for x in ck.presets.myrtle(depth)
    )
    assert [len(block) for block in text.split()] == blocks


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: ck.Conv(0), "size must be at least 1"),
        (lambda: ck.Conv(2.5), "whole number"),
        (lambda: ck.Conv(padding="SAME"), "'same', 'valid', 'circular'"),
        (lambda: ck.Dense(-1), "weight_var must be at least 0"),
        (lambda: ck.LeakyReLU(float("nan")), "finite"),
        (lambda: ck.Sequential(ck.ReLU), r"ReLU\(\) with parentheses"),
        (lambda: ck.Sequential([ck.ReLU()]), r"Sequential\(\*layers\)"),
        (lambda: ck.Sequential(*[ck.ReLU()] * 2001), "at most 2,000 layers"),
        (lambda: ck.presets.lap_net(3, gamma=1), "needs channels"),
        (lambda: ck.presets.myrtle(6), "5, 7 or 10"),
        (lambda: ck.from_json("[[1"), "not valid JSON"),
        (lambda: ck.from_json('[["Pool", {}]]'), "unknown layer 'Pool'"),
        (lambda: ck.from_json('[["Conv", {"side": 3}]]'), "no argument 'side'"),
        (lambda: ck.from_json('[["LeakyReLU", {}]]'), "slope"),
        (lambda: ck.from_json('{"format": "convkernels-network", "version": 3}'), "upgrade"),
        (lambda: ck.Conv((3, 3, 3)), "volumes are not supported"),
        (lambda: ck.Conv((2, 0)), "size must be at least 1"),
        (lambda: ck.Conv((5,), stride=(1, 2)), "mixes lengths"),
        (lambda: ck.Sequential(ck.Conv((5,)), ck.Residual(ck.AvgPool((1, 2)))), "mixes lengths"),
        (lambda: ck.Sequential(ck.Conv(standard_width=8), ck.Dense()), "on every Conv and Dense"),
        (lambda: ck.Dense(0, standard_width=8), "weight_var above 0"),
        (lambda: ck.from_json('[["Wave", {}]]'), "unknown layer 'Wave'"),
        (lambda: ck.from_json('[["Elementwise", {"function": "tanh"}]]'), "takes a function"),
        (lambda: ck.from_json('[["Elementwise", {"function": {}}]]'), "damaged"),
        (lambda: ck.from_json('[["Residual", {"body": ' * 40 + "[]" + "}]]" * 40), "nested"),
        (lambda: ck.from_json("[" * 100_000), "nested"),
    ],
)
def test_mistakes_name_their_cause(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_network_format_1_still_opens():
    text = (Path(__file__).parent / "fixtures" / "network-v1.json").read_text()
    skip = ck.Residual([ck.Conv(3, 2), ck.LeakyReLU(0.1)], ck.AvgPool(2))
    assert ck.from_json(text) == ck.Sequential(skip, ck.LocalAvgPool(2), ck.Dense(bias_var=0.5))


def test_network_format_2_still_opens():
    text = (Path(__file__).parent / "fixtures" / "network-v2.json").read_text()
    *layers, cubic, last = ck.from_json(text)
    conv = ck.Conv((5,), stride=(2,), standard_width=8)
    assert layers == [conv, ck.LayerNorm(), ck.Sin(b=2), ck.AvgPool((2,)), ck.Abs(), ck.Sign()]
    assert (cubic.max_variance, last) == (4, ck.Dense(standard_width=1))
    u = np.linspace(-18, 18, 101)
    np.testing.assert_allclose(cubic.function(u), 0.5 + u**3, rtol=1e-11)


@pytest.mark.parametrize(
    ("layer", "version"),
    [
        (PRESETS[1], 1),
        (ck.Conv((3, 3)), 2),
        (ck.Residual(ck.Cos()), 2),
        (ck.Dense(standard_width=1), 2),
    ],
    ids=range(4),
)
def test_a_file_has_the_oldest_version_that_can_hold_it(layer, version):
    text = ck.to_json(layer)
    assert json.loads(text)["version"] == version
    assert version == 2 or "standard_width" not in text


@pytest.mark.parametrize(
    "build",
    [
        lambda: ck.Dense(512),
        lambda: ck.Dense(10, 1.5),
        lambda: ck.Conv(64, 3),
        lambda: ck.Conv(32, (3, 3)),
    ],
)
def test_what_looks_like_a_width_gets_a_warning(build):
    with pytest.warns(UserWarning, match="looks like a width") as caught:
        build()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_large_variances_and_filters_that_are_meant_get_none():
    meant = (
        ck.Conv(size=28),
        ck.Conv((28, 28)),
        ck.Conv(7, 2),
        ck.Dense(weight_var=512),
        ck.Dense(9.0),
    )
    assert ck.from_json(ck.to_json(ck.Sequential(*meant))).layers == meant


def test_importing_and_help_load_nothing_heavy():
    code = (
        "import sys, convkernels.cli\n"
        "try: convkernels.cli.app(['evaluate', '--help'])\n"
        "except SystemExit: pass\n"
        "sys.exit(sorted({'numpy', 'llvmlite', 'sklearn'} & set(sys.modules)) or 0)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("name", ["Rectifier", "ReLU"])
def test_a_subclass_of_a_layer_is_not_written_as_what_it_is_not(name):
    with pytest.raises(ValueError, match=f"{name} is a subclass"):
        ck.to_json(ck.Sequential(ck.Conv(3), type(name, (ck.ReLU,), {})()))
