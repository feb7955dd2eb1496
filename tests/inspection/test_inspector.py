import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import convkernels as ck
from convkernels.features.novelty import MemoryBank
from convkernels.learning.files import model_file
from convkernels.learning.model import conformal
from tests.inspection.parts import blobs, flagged, good, inspector, marked

FIXTURE = Path(__file__).parents[1] / "fixtures" / "model-v3-inspector.model"


@pytest.fixture(scope="module")
def fitted():
    return inspector().fit(good(40))


@pytest.mark.parametrize(
    ("shape", "mark"), [((24, 24), (3, 3)), ((20, 70), (1, 14)), ((100, 100), (3, 3))]
)
def test_specks_and_cracks_are_found_where_they_are(shape, mark):
    model, fine = inspector().fit(good(20, shape)), good(8, shape, 1)
    bad, masks = marked(good(8, shape, 2), *mark)
    assert (model.predict(bad) == -1).all()
    assert model.score_samples(bad).max() < model.score_samples(fine).min()
    assert roc_auc_score(masks.ravel(), model.heat_maps(bad).ravel()) > 0.95


def test_a_speck_that_only_the_finest_scale_sees_is_caught():
    def parts(count, seed):
        return blobs(count, seed, 80) + np.random.default_rng(seed).normal(0, 2, (count, 80, 80))

    model, new = inspector().fit(parts(20, 0)), parts(10, 1)
    new[:, 40:44, 40:44] += 100 * (np.indices((4, 4)).sum(axis=0) % 2 - 0.5)  # its mean is 0
    assert flagged(model, new) == 1


def test_a_paler_or_rougher_batch_does_not_hide_a_faint_defect():
    def parts(count, seed):
        rng = np.random.default_rng(seed)
        return 128 + rng.choice([2, 4, 8, 16], (count, 1, 1)) * rng.normal(size=(count, 40, 40))

    model, plain = (
        inspector().fit(parts(60, 0)),
        128 + 2 * np.random.default_rng(1).normal(size=(10, 40, 40)),
    )
    plain[:, 16:24, 16:24] = 128 + 4 * (plain[:, 16:24, 16:24] - 128)  # as rough as a good part
    assert flagged(model, plain) > 0.7


def test_a_glaring_defect_does_not_outshine_faint_ones_from_afar():
    def parts(count, seed):  # alike at the coarse scales, which are therefore very sure
        rings = 120 + 60 * np.sin(np.hypot(*np.indices((96, 96)) - 48) / 4)
        return rings + np.random.default_rng(seed).normal(0, 6, (count, 96, 96))

    model, (glaring, faint) = inspector().fit(parts(20, 0)), parts(2, 1)
    glaring[10:30, 10:30] = 255
    faint[60:68, 60:68] += 30
    heat = model.heat_maps(np.array([glaring, faint]))
    assert heat[0, 48:, 48:].max() < heat[1, 60:68, 60:68].mean()


def test_a_defect_that_darkens_the_whole_picture_keeps_its_place(fitted):
    bad, masks = marked(good(5, seed=4), 8, 8)
    assert roc_auc_score(masks.ravel(), fitted.heat_maps(bad).ravel()) > 0.95


def test_a_dark_part_is_suspect_unless_the_exposure_varies(fitted):
    dark = (0.7 * good(10, seed=3)).astype(np.uint8)
    assert (fitted.predict(dark) == -1).all()
    assert (inspector().fit(good(40, exposure=0.4)).predict(dark) == 1).mean() >= 0.7


def test_a_missing_part_is_suspect_though_every_place_looks_like_the_background():
    rng = np.random.default_rng(0)
    belts = rng.uniform(90, 150, (50, 1, 1)) + rng.normal(0, 2, (50, 48, 48))
    for belt, (i, j) in zip(belts[:40], rng.integers(0, 36, (40, 2)), strict=True):
        belt[i : i + 12, j : j + 12] *= 0.6
    assert (inspector().fit(belts[:40]).predict(belts[40:]) == -1).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 30), st.integers(0, 99))
def test_distances_are_to_the_nearest_allowed_entry(count, known, seed):
    rng = np.random.default_rng(seed)
    points, bank = (rng.normal(size=(n, 5)).astype("f4") for n in (count, known))
    allowed = np.r_[True, rng.random(known - 1) < 0.5]
    found = MemoryBank(len, np.zeros(5), np.eye(5), bank).distances(points, allowed)
    np.testing.assert_allclose(found, cdist(points, bank[allowed]).min(axis=1), rtol=1e-4)


@pytest.mark.parametrize("risk", [0.05, 0.1, 0.3])
@pytest.mark.parametrize("size", [1, 4])
def test_a_threshold_keeps_its_promise_whichever_group_is_new(risk, size):
    groups = np.arange(40 * size) // size
    scores = np.random.default_rng(0).normal(size=(2, len(groups)))
    scores = scores[0, groups] + 0.3 * scores[1]
    alarms = [
        scores[groups == new]
        > conformal.threshold_by_group(scores[groups != new], groups[groups != new], risk)
        for new in range(40)
    ]
    assert risk - 1 / 40 - 1e-9 <= np.mean(alarms) <= risk + 1e-9


def test_false_alarms_are_about_as_asked():
    model = inspector(false_alarms=0.2).fit(train := good(150, (12, 12)))
    assert np.mean(model.predict(train) == -1) == pytest.approx(0.2, abs=0.01)
    assert np.mean(model.predict(good(400, (12, 12), 1)) == -1) == pytest.approx(0.2, abs=0.08)


@pytest.mark.parametrize("named", [False, True])
def test_copies_and_groups_do_not_lower_the_threshold(fitted, named):
    rows = np.repeat(np.arange(40), 3)
    images = good(40)[rows] + named * np.random.default_rng(0).integers(0, 2, (120, 24, 24))
    model = inspector().fit(images, groups=rows if named else None)
    assert np.mean(model.predict(good(100, seed=1)) == -1) < 0.2


@pytest.mark.parametrize("count", [1, 8])
def test_too_few_pictures_are_told_how_many_it_takes(count):
    with pytest.warns(UserWarning, match=f"at least 99 good pictures, and there are {count}"):
        model = inspector(false_alarms=0.01).fit(good(count))
    bad = marked(good(5, seed=2))[0]
    assert model.score_samples(bad).mean() < model.score_samples(good(5, seed=1)).min()


def test_a_saved_inspector_is_the_same_and_takes_more(fitted, tmp_path):
    fitted.save(tmp_path / "a.model")
    loaded, new = ck.KernelInspector.load(tmp_path / "a.model"), good(4, seed=5)
    assert loaded.get_params() == fitted.get_params()
    np.testing.assert_array_equal(loaded.heat_maps(new), fitted.heat_maps(new))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(loaded)).predict(new), fitted.predict(new)
    )
    stamped = marked(good(40, seed=6))[0]  # a mark that turns out to be harmless
    before = np.mean(loaded.predict(stamped[30:]) == -1)
    loaded.add(stamped[:30]).add(stamped[:30]).save(tmp_path / "a.model")
    grown = ck.KernelInspector.load(tmp_path / "a.model")
    assert len(grown._model.good) == 70
    assert before == 1
    assert np.mean(grown.predict(stamped[30:]) == -1) <= 0.4
    with pytest.raises(ValueError, match="holds a KernelInspector"):
        ck.KernelClassifier.load(tmp_path / "a.model")


def test_the_bank_does_not_grow_with_the_pictures():
    sizes = [len(inspector().fit(good(n))._model.banks[0].bank) for n in (80, 240)]
    assert max(sizes) <= 2001


def test_format_3_still_opens(tmp_path):
    model, (bad, _) = ck.KernelInspector.load(FIXTURE), marked(good(3, (8, 8), 2))
    np.testing.assert_allclose(model.score_samples(bad), [-16.094, -21.14, -32.251], rtol=1e-3)
    assert model.threshold_ == pytest.approx(1.918791)
    model.add(bad[:1], defects=bad[1:]).save(tmp_path / "a.model")
    assert ck.KernelInspector.load(tmp_path / "a.model").predict(bad[:1]) == 1


@pytest.mark.parametrize("spread", [np.inf, 0.0, -1.0])
def test_a_file_with_impossible_units_is_called_damaged(fitted, tmp_path, spread):
    banks = tuple(replace(each, spread=spread) for each in fitted._model.banks)
    model_file.write(tmp_path / "a.model", replace(fitted._model, banks=banks), fitted._runtime)
    with pytest.raises(ValueError, match="damaged"):
        ck.KernelInspector.load(tmp_path / "a.model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_alarms": 5}, "between 0 and 1"),
        ({"effort": "max"}, "effort"),
        ({"size": 0}, "size"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ck.KernelInspector(**options).fit(good(3))


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    results = check_estimator(inspector(), on_fail=None)
    assert [(x["check_name"], x["exception"]) for x in results if x["status"] == "failed"] == []
