import pickle

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import convkernels as ck
from convkernels.gp import JitterWarning
from convkernels.presets import lap_net
from tests.samples import X_TEST, Y_TEST, X, Y

NET = lap_net(2, 1)
ROWS, TEST_ROWS = X.reshape(len(X), -1), X_TEST.reshape(len(X_TEST), -1)
AS_IS = {"standardize": False, "dtype": "float64", "alpha": 1e-3}


@parametrize_with_checks([ck.KernelClassifier(), ck.KernelRegressor()])
def test_scikit_learns_checks(estimator, check):  # none is expected to fail
    check(estimator)


def test_the_classifier_is_ridge_regression_on_one_hot_labels():
    x, z = ((images - X.mean()) / X.std() for images in (X, X_TEST))
    options = {"kind": "ntk", "flip": True, "normalize": True, "dtype": "float64"}
    weights = np.linalg.solve(ck.kernel(NET, x, **options) + 5e-5 * np.eye(90), np.eye(10)[Y])
    scores = ck.kernel(NET, z, x, **options) @ weights
    model = ck.KernelClassifier(NET, "ntk", flip=True, dtype="float64").fit(X, Y)
    np.testing.assert_allclose(model.decision_function(X_TEST), scores, atol=1e-6)
    np.testing.assert_array_equal(model.predict_proba(X_TEST).argmax(axis=1), scores.argmax(axis=1))
    assert model.score(X_TEST, Y_TEST) == np.mean(scores.argmax(axis=1) == Y_TEST) > 0.6


@pytest.mark.parametrize("scales", [(1, 255), (255, 1)])
def test_pixels_on_another_scale_get_a_warning(scales):
    model = ck.KernelClassifier(NET).fit(X[:20] / scales[0], Y[:20])
    with pytest.warns(UserWarning, match="scales differ") as caught:
        model.predict(X_TEST[:3] / scales[1])
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_a_black_image_is_on_every_scale():
    model = ck.KernelClassifier(NET).fit(X[:20], Y[:20])
    assert model.predict(0 * X[:1]).shape == (1,)


def test_the_regressor_is_scikit_learns_gaussian_process():
    y = np.sin(Y)
    kernel = ck.ConvKernel(NET, (10, 10), normalize=True)
    peer = GaussianProcessRegressor(kernel, alpha=1e-3).fit(ROWS, y)
    model = ck.KernelRegressor(NET, **AS_IS).fit(X, y)
    scale = y @ peer.alpha_ / len(y)
    mean, std = peer.predict(TEST_ROWS, return_std=True)
    ours = model.predict(X_TEST, return_std=True)
    np.testing.assert_allclose(ours, [mean, np.sqrt(scale) * std], atol=1e-7)
    covariance = scale * peer.predict(TEST_ROWS, return_cov=True)[1]
    np.testing.assert_allclose(model.predict(X_TEST, return_cov=True)[1], covariance, atol=1e-7)
    assert model.log_marginal_likelihood() == pytest.approx(peer.log_marginal_likelihood())


def test_leave_one_out_is_refitting():
    held_out = ck.KernelRegressor(NET, **AS_IS).fit(X[:12], Y[:12]).leave_one_out()
    for k in range(12):
        refitted = ck.KernelRegressor(NET, **AS_IS).fit(
            np.delete(X[:12], k, 0), np.delete(Y[:12], k)
        )
        assert refitted.predict(X[k : k + 1]) == pytest.approx(held_out[k])


def test_pipelines_and_grid_search_with_string_labels():
    names = np.array(list("abcdefghij"), object)[Y]
    pipeline = make_pipeline(MinMaxScaler(), ck.KernelClassifier(NET, image_shape=(10, 10)))
    blind = ck.Sequential(ck.GlobalAvgPool(), ck.Dense(bias_var=1))
    search = GridSearchCV(pipeline, {"kernelclassifier__network": [blind, NET]}, cv=2)
    assert search.fit(ROWS, names).best_params_ == {"kernelclassifier__network": NET}
    scaler = MinMaxScaler().fit(ROWS)
    x, z = (scaler.transform(rows).reshape(-1, 10, 10) for rows in (ROWS, TEST_ROWS))
    expected = ["abcdefghij"[label] for label in ck.KernelClassifier(NET).fit(x, Y).predict(z)]
    assert search.predict(TEST_ROWS).tolist() == expected


def test_the_kernel_object_works_in_a_support_vector_machine():
    options = {"normalize": True, "dtype": "float64"}
    ours = SVC(kernel=ck.ConvKernel(NET, (10, 10), **options), C=100).fit(ROWS, Y)
    peer = SVC(kernel="precomputed", C=100).fit(ck.kernel(NET, X, **options), Y)
    expected = peer.decision_function(ck.kernel(NET, X_TEST, X, **options))
    np.testing.assert_allclose(ours.decision_function(TEST_ROWS), expected, atol=1e-6)


def test_a_store_and_a_small_memory_give_the_same_model(tmp_path):
    expected = ck.KernelClassifier(NET).fit(X, Y).decision_function(X_TEST)
    for options in ({"store": tmp_path / "store"}, {"memory": 20_000}):
        model = pickle.loads(pickle.dumps(ck.KernelClassifier(NET, **options).fit(X, Y)))
        np.testing.assert_allclose(model.decision_function(X_TEST), expected, atol=1e-8)


def test_duplicates_without_a_ridge_still_give_an_answer_and_say_so():
    with pytest.warns(JitterWarning):
        model = ck.KernelClassifier(NET, alpha=0).fit(np.r_[X, X], np.r_[Y, Y])
    assert model.jitter_ > 0
    assert model.score(X, Y) == 1


def test_one_image_and_black_images():
    assert ck.KernelClassifier(NET).fit(X[:1], ["only"]).predict(X[:2]).tolist() == ["only"] * 2
    black = ck.KernelClassifier(NET).fit(0 * X[:4], [0, 1, 0, 1])
    np.testing.assert_array_equal(black.predict_proba(0 * X[:1]), [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, Y[:-1]), "90 images, but y has 89"),
        (lambda m: m.fit(X, Y).predict(X[:, :, 1:]), "resize"),
        (lambda m: m.fit(X, Y).predict(ROWS), "reshape X"),
        (lambda m: m.set_params(image_shape=(9, 9)).fit(ROWS, Y), "holds 81 values"),
        (lambda m: m.set_params(size=4).fit(ROWS, Y), "without image_shape"),
        (lambda m: m.set_params(standardize=False).fit(1e-50 * X, Y), "too small"),
        (lambda m: ck.ConvKernel(NET, (8, 8, 3))(np.ones((2, 3, 8, 8))), r"not \(8, 8, 3\)"),
        (lambda m: m.set_params(alpha="best").fit(X, Y), "alpha"),
        (lambda m: m.set_params(whitening=True).fit(X, Y), "ZCA"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ck.KernelClassifier(NET))


def test_flat_pictures_without_a_shape_get_a_warning():
    with pytest.warns(UserWarning, match=r"image_shape=\(10, 10, 1\)"):
        ck.KernelClassifier().fit(ROWS, Y)


def test_a_store_under_the_home_folder_has_the_factor_spill_beside_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ck.KernelClassifier(NET, store="~/k", memory=4000).fit(X, Y)
    assert [path.name for path in tmp_path.iterdir()] == ["k"]


@pytest.mark.parametrize("factor", [257, 1 / 16])
def test_pixels_of_another_depth_get_a_warning(factor):
    images = np.random.default_rng(0).integers(0, 256, (4, 4, 4))
    model = ck.KernelClassifier(ck.presets.lap_net(1)).fit(images, [0, 1, 0, 1])
    with pytest.warns(UserWarning, match="scales differ"):
        model.predict(images * factor)
