"""``network="auto"`` on pictures whose right answer is known from how they were made."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

import convkernels as ck
from convkernels import data
from convkernels._support.runtime import Runtime
from convkernels.learning.recipes.auto import settings
from convkernels.learning.review import figures
from tests.samples import X_TEST, Y_TEST, X, Y

FASHION = data.sample().train


def textures(blurs, shape=(20, 20), seed=0):
    """Noise with each of the blurs, all of one brightness and contrast."""
    noise = np.random.default_rng(seed).normal(size=(len(blurs), *shape))
    images = np.array(
        [gaussian_filter(*each, mode="wrap") for each in zip(noise, blurs, strict=True)]
    )
    images -= images.mean((1, 2), keepdims=True)
    return 128 + 30 * images / images.std((1, 2), keepdims=True)


def quick(**options):
    return ck.KernelClassifier("auto", effort="low", **options)


@pytest.fixture(scope="module")
def model():
    return quick().fit(X, Y)


def test_it_says_what_it_chose_and_its_file_predicts_identically(model, tmp_path):
    assert model.score(X_TEST, Y_TEST) > 0.65
    assert "Approximate" in model.description_
    model.save(tmp_path / "a.model")
    loaded = ck.KernelClassifier.load(tmp_path / "a.model")
    assert (loaded.network, loaded.description_) == ("auto", model.description_)
    for method in ("predict_proba", "predict_std", "unfamiliar"):
        np.testing.assert_array_equal(*(getattr(m, method)(X_TEST) for m in (loaded, model)))
    np.testing.assert_array_equal(loaded.suspects(), model.suspects())


def test_the_seed_settles_it_whatever_the_threads(model):
    again = quick(n_jobs=1).fit(X, Y)
    np.testing.assert_allclose(again.predict_proba(X_TEST), model.predict_proba(X_TEST), atol=0.02)


@pytest.mark.parametrize("symmetry", ["none", "turns"])
def test_the_evidence_adds_up_to_the_score_and_lies_on_what_matters(symmetry):
    images, marked = textures([1.5] * 40, (24, 24))[..., None], np.arange(40) % 2
    corners = np.random.default_rng(0).integers(2, 16, (40, 2))
    for image, (i, j) in zip(images[1::2], corners[1::2], strict=True):
        image[i : i + 6, j : j + 6, 0] = 128 + 90 * (-1) ** np.add.outer(range(6), range(6))
    fitted = quick(symmetry=symmetry).fit(images, marked)
    margins = fitted.decision_function(images[:8])
    maps = 2 * np.sign(margins)[:, None, None] * fitted.evidence(images[:8])
    assert np.ptp(margins) > 1
    assert np.ptp(margins - maps.sum((1, 2))) < 1e-3
    peaks = np.array([np.unravel_index(each.argmax(), each.shape) for each in maps[1::2]])
    assert np.abs(peaks - corners[1:8:2] - 2.5).max() < 4


def test_turns_are_taken_only_where_they_keep_the_class():
    images, labels = X[np.isin(Y, (1, 7, 8, 9))], Y[np.isin(Y, (1, 7, 8, 9))]
    turned = np.array([np.rot90(image, k) for k, image in enumerate(images)])
    model = quick().fit(turned, labels)
    assert model.symmetry_ == "all"
    np.testing.assert_allclose(
        model.predict_proba(np.rot90(X_TEST, 1, (1, 2))), model.predict_proba(X_TEST), atol=1e-3
    )
    assert quick().fit(turned, np.arange(len(turned)) % 4).symmetry_ in ("none", "mirror")


def test_fine_detail_in_large_oblong_pictures_is_used():
    labels, waves = np.arange(24) % 2, (-1) ** np.arange(300)
    images = textures([6] * 24, (120, 300))
    images += 8 * np.where(labels[:, None, None], waves, waves[:120, None])
    assert quick().fit(images[:14], labels[:14]).score(images[14:], labels[14:]) == 1


def test_crops_of_one_picture_are_found_and_score_chance_when_grouped():
    wholes, groups = FASHION.images[:50], np.arange(150) // 3
    crops = np.array([whole[k : k + 26, k : k + 26] for whole in wholes for k in range(3)])
    labels = np.random.default_rng(0).integers(2, size=50)[groups]
    model = quick().fit(crops, labels, groups=groups)
    found = model.near_copies(crops)
    assert sum(map(len, found)) > 40
    assert np.mean([len(set(groups[each])) == 1 for each in found]) > 0.9
    result = figures.by_leave_one_out(model._model, Runtime())
    assert result.interval[0] < 0.55
    assert np.ptp(result.interval) > 0.2  # that of 50 pictures, and not of 150


def test_the_figure_allows_for_the_choosing():
    flattered, allowed = [], []
    for seed in range(8):
        labels = np.random.default_rng(seed).permutation(30) % 2
        fitted = quick().fit(textures([1] * 30, (8, 8), seed), labels)._model
        flattered.append(np.square(fitted.leave_one_out(Runtime()) - np.eye(2)[labels]).mean())
        allowed.append(np.square(fitted.calibration.held.scores - np.eye(2)[labels]).mean())
    assert np.mean(flattered) < np.mean(allowed) > 0.25  # which guessing a half would get


def test_wrong_labels_are_suspected_and_strangers_noticed():
    labels = np.arange(120) % 3
    images, given = textures(np.array([0.6, 1, 1.6])[labels]), labels.copy()
    given[:6] = (labels[:6] + 1) % 3
    model = quick().fit(images, given)
    assert set(range(6)) <= set(model.suspects()[:10].tolist())
    own = model.unfamiliar(textures([0.6, 1, 1.6] * 20, seed=1))
    with pytest.warns(UserWarning, match="unlike the training pictures"):
        strange = model.unfamiliar(textures([(0.5, 2)] * 20, seed=2))
    assert np.mean(own > 1) < 0.2
    assert roc_auc_score(np.arange(80) >= 60, np.r_[own, strange]) > 0.95
    pool = textures([0.6, 1, 1.6] * 8 + [0.77] * 6, seed=3)  # the last lie between two classes
    assert np.mean(model.label_next(pool, 2) >= 24) >= 0.5


def test_a_measurement_of_contrast_is_learnt_with_error_bars_that_cover():
    rng = np.random.default_rng(0)
    contrast = rng.uniform(0.3, 2, 400)
    images = 128 + (textures([1] * 400, (12, 12)) - 128) * contrast[:, None, None]
    y = 1000 + contrast + rng.normal(0, 0.1, 400)
    model = ck.KernelRegressor("auto", effort="low").fit(images[:120], y[:120])
    mean, std = model.predict(images[120:], return_std=True)
    assert np.std(mean - y[120:]) < 0.14
    assert 0.88 < np.mean(np.abs(mean - y[120:]) < 1.96 * std) < 0.99


@pytest.mark.parametrize(
    "options", [{"effort": "low"}, {"network": ck.presets.lap_net(5), "standardize": False}]
)
def test_added_pictures_and_classes_are_learnt(options, tmp_path):
    first = Y < 7
    ck.KernelClassifier(**options).fit(X[first], Y[first]).save(tmp_path / "a.model")
    model = ck.KernelClassifier.load(tmp_path / "a.model").add(X[~first], Y[~first])
    whole = ck.KernelClassifier(**options, symmetry=model.symmetry_).fit(X, Y)
    assert model.classes_.tolist() == list(range(10))
    assert model.score(X_TEST, Y_TEST) > whole.score(X_TEST, Y_TEST) - 0.1
    if "network" in options:
        np.testing.assert_allclose(
            model.predict_proba(X_TEST), whole.predict_proba(X_TEST), atol=1e-3
        )


def test_what_is_given_is_honoured_or_refused():
    model = quick(symmetry="mirrors", alpha=0.5, size=7, normalize=False).fit(X, Y)
    assert (model.symmetry_, model.alpha_, model.image_shape_) == ("mirrors", 0.5, (7, 7, 1))
    assert "normalised" not in model.description_
    assert quick(rank=(8, 16), flip=True).fit(X, Y).rank_ == (8, 16)
    for options, message in [({"kind": "ntk"}, "name a network"), ({"effort": "most"}, "effort")]:
        with pytest.raises(ValueError, match=message):
            ck.KernelClassifier("auto", **options).fit(X, Y)
    with pytest.raises(ValueError, match=r"name a network such as presets\.lap_net"):
        quick(whitening=ck.LocalZCA(3)).fit(X, Y)


def test_auto_stays_auto_and_has_only_dual_weights():
    model = ck.KernelClassifier(standardize=False, rescale=1 / 255).fit(X[:12], Y[:12])
    assert model.network_ == "auto"
    assert not hasattr(quick(rank=16).fit(X[:12], Y[:12]), "coef_")


@pytest.mark.parametrize("measured", [False, True])
def test_contrast_still_counts_beyond_the_surveys_sample(measured, monkeypatch):
    monkeypatch.setattr(settings, "SAMPLE", settings.SampleSettings(most=40))
    contrast = np.random.default_rng(0).uniform(0.4, 1.6, 200)
    contrast += 0.2 * np.sign(contrast - 1)
    images = 128 + (textures([0.5] * 200, (8, 8)) - 128) * contrast[:, None, None]
    y, kind = (contrast, ck.KernelRegressor) if measured else (contrast > 1, ck.KernelClassifier)
    assert kind(effort="low").fit(images[:150], y[:150]).score(images[150:], y[150:]) > 0.9


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "images",
    [0 * X[:6], 0 * X[:6] + 7, X[[0] * 6], X[:2], X[:6, :1], X[:6, 5:6, 5:6], X[:6].repeat(20, 3)],
    ids=["blank", "constant", "duplicate", "two", "a-line", "a-pixel", "many-channels"],
)
def test_dull_and_odd_pictures_give_finite_answers(images):
    model = quick(channel_axis=-1).fit(images, np.arange(len(images)) % 2)
    assert np.isfinite([*model.predict_proba(images).T, model.unfamiliar(images)]).all()
