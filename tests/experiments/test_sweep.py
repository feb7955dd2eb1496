import json
from pathlib import Path

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.experiments.sweep import Cell, SweepResult, networks, settings
from convkernels.learning.fitting import Job, Request
from convkernels.presets import lap_net
from tests.samples import X_TEST, Y_TEST, X, Y


@pytest.mark.parametrize("features", [None, ck.PatchFeatures(4)], ids=["pixels", "patches"])
def test_every_kernel_of_a_sweep_is_that_setting_alone(features):
    grid = networks(X.shape[1:], [1, 3], [0, 2, 10])
    request = Request(grid, ("nngp", "ntk"), ("none", "mirror"), features=features)
    plan, train = Job(request, X[:9], None, Runtime()).recipe.kernel, X[:9]
    patches = plan.preprocessing.features
    assert len(settings(request)) == 24
    for gram in (plan.gram(train, Runtime()), plan.gram(X_TEST[:5], Runtime(), train)):
        for (*at, kind, flip), values in zip(settings(request), gram.to_array(), strict=True):
            options = {"kind": kind, "flip": flip, "normalize": True, "features": patches}
            alone = ck.kernel(lap_net(*at), gram.x, gram.z, **options)
            np.testing.assert_allclose(values, alone, atol=1e-5)


def test_accuracies_are_the_classifiers(tmp_path):
    result = ck.sweep(X, Y, X_TEST, Y_TEST, depths=[2], radii=[0, 1], store=tmp_path / "store")
    assert len(result.cells) == 8
    for cell in result.cells:
        model = ck.KernelClassifier(lap_net(2, cell.radius), cell.kind, cell.flip).fit(X, Y)
        assert cell.accuracy == model.score(X_TEST, Y_TEST)
        assert cell.validation_accuracy == np.mean(model.leave_one_out() == Y)


def test_the_best_setting_ignores_the_test_set():
    cells = Cell(5, 0, "ntk", False, 0.9, 0.5), Cell(5, 4, "ntk", False, 0.1, 0.6)
    assert SweepResult(cells).best == cells[1]


def test_results_are_written_as_in_version_1():
    saved = json.loads((Path(__file__).parents[1] / "fixtures" / "sweep-v1.json").read_text())
    assert SweepResult(tuple(Cell(**cell) for cell in saved["cells"])).to_dict() == saved


def test_single_settings_and_labels_written_as_text():
    plain = ck.sweep(X, Y, X_TEST, Y_TEST, depths=[2], radii=[0], kinds=["ntk"], flips=[False])
    assert plain == ck.sweep(
        X, Y, X_TEST, Y_TEST.astype(str), depths=2, radii=0, kinds="ntk", flips=False
    )


def test_a_nested_network_loses_only_its_readout():
    body = ck.Conv(), ck.ReLU(), ck.AvgPool(2), ck.Conv(5)
    network = ck.Sequential(ck.Sequential(*body, ck.Dense()))
    grid = networks((8, 8, 1), radii=1, network=network)
    assert grid == (ck.Sequential(*body, ck.LocalAvgPool(1), ck.Dense()),)
    assert settings(Request(grid)) == [(1, 1, "nngp", False)]


def test_another_network_is_cut_by_its_activations():
    network = ck.presets.residual_cnn_gp()
    readout = ck.LocalAvgPool(1), ck.Dense()
    grid = networks((8, 8, 1), [2, 9], [1], network=network)
    assert grid == (ck.Sequential(*network[:2], *readout), ck.Sequential(*network[:-1], *readout))
    assert [setting[:2] for setting in settings(Request(grid))] == [(2, 1), (9, 1)]
    with pytest.raises(ValueError, match="not at 12"):
        networks((8, 8, 1), [12], network=network)


def test_a_radius_below_the_step_is_named():
    with pytest.warns(UserWarning, match=r"step 4 leaves the radii \[2\]"):
        networks((8, 8, 1), [1], [0, 2, 4], step=4)
