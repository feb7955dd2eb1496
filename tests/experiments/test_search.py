import shutil
from pathlib import Path

import numpy as np
import pytest

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.data import Split
from convkernels.experiments import search as experiment
from convkernels.experiments.protocols import unit_scale
from convkernels.experiments.published import all_results
from convkernels.learning.fitting.splits import train_and_validation
from tests.samples import X, Y

DATA = Split(X, Y, np.arange(90).astype(str))
TRAIN, HELD = DATA[:60], DATA[60:]


def flattened(network):
    for layer in network:
        yield from layer.body if isinstance(layer, ck.Residual) else [layer]


@pytest.mark.parametrize(
    ("skips", "depths", "sizes", "strides"),
    [(False, range(2, 9), range(3, 8), {1, 2, 3}), (True, range(4, 16), range(3, 7), {1})],
)
def test_draws_cover_the_posters_ranges(skips, depths, sizes, strides, monkeypatch):
    monkeypatch.setattr(experiment, "make_plan", lambda *arguments: None)
    networks = [experiment.draw_network(0, k, (28, 28, 1), skips) for k in range(200)]
    convs = [[x for x in flattened(net) if isinstance(x, ck.Conv)] for net in networks]
    assert {len(each) for each in convs} == set(depths)
    assert {each[0].size for each in convs} == set(sizes)
    assert {each[0].stride for each in convs} == strides
    variances = [each[0].weight_var / each[0].size ** 2 for each in convs]
    assert (min(variances), max(variances)) == pytest.approx((0.5, 8.5), abs=0.2)


def test_a_search_ranks_by_validation_and_resumes(tmp_path, monkeypatch):
    networks = [experiment.draw_network(1, k, (10, 10, 1), False) for k in range(3)]
    networks.append(ck.Sequential(*[ck.Conv(weight_var=1e9), ck.ReLU()] * 6, ck.Dense()))
    log = tmp_path / "trials.json"
    ranked = experiment.search(TRAIN, HELD, networks, log, Runtime())
    options = {"normalize": False, "standardize": False, "alpha": 0}
    models = [ck.KernelClassifier(net, **options).fit(X[:60] / 255, Y[:60]) for net in networks[:3]]
    scores = sorted((model.score(X[60:] / 255, Y[60:]) for model in models), reverse=True)
    assert [trial.accuracy for trial in ranked] == [*scores, None]
    assert "range" in ranked[3].failure

    monkeypatch.delattr(experiment, "Job")
    assert experiment.search(TRAIN, HELD, networks, log, Runtime()) == ranked
    with pytest.raises(ValueError, match="other images"):
        experiment.search(HELD, TRAIN, networks, log, Runtime())


def test_log_format_1_still_opens(tmp_path):
    log = Path(shutil.copy(Path(__file__).parents[1] / "fixtures" / "search-v1.json", tmp_path))
    split = Split(np.arange(8).reshape(2, 2, 2, 1), np.arange(2), np.array(["a", "b"]))
    before = log.read_bytes(), log.stat().st_ino
    assert experiment.search(split, split, [ck.Dense()], log, Runtime()) == [
        experiment.Trial(ck.Dense(), 1.0)
    ]
    assert (log.read_bytes(), log.stat().st_ino) == before  # it was read, and not made again


def test_the_posters_division_of_mnist():
    rows = np.arange(60_000)
    train, validation = train_and_validation(Split(rows, rows, rows))
    assert (train.labels[0], train.labels[-1], len(validation)) == (5000, 54_999, 10_000)
    assert not set(train.labels) & set(validation.labels)


def test_the_catalogue_has_the_papers_headlines():
    results = all_results()
    assert len(results) == 6 + 3 * 3 + 3 + (9 + 8 + 5) * 4 * 2
    assert results["fashion-mnist-d5-c0"].summary == "91.47% and 92.25%"
    assert results["cifar10-patches"].summary == "up to 88.92% and 88.36%"
    assert results["cifar10-patches-d8-c12-flip"].request.network[0][0].bias_var == 9


def test_the_posters_scale_is_one_for_all_the_splits():
    assert unit_scale(X // 255, X) == 1 / 255
    assert unit_scale(X / 255, X / 255) == 1
    for splits in ([X / 255, X], [X, X / 255]):
        with pytest.raises(ValueError, match="one scale"):
            unit_scale(*splits)
