"""Labels as `add` reads them, and pictures as files."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import convkernels as ck
from convkernels import data
from convkernels.learning.model import model as one_model
from tests.learning.pictures import NET, QUICK, blobs, measured, stripes

X, Y = stripes(24)


@pytest.mark.parametrize(
    ("classes", "added", "expected"),
    [
        ([0, 1], [0.0, 1.0], [0, 1]),
        ([0.0, 1.0], [0, 1], [0.0, 1.0]),
        ([0, 1], ["0", "1"], [0, 1]),
        (["0", "1"], [0.0, 1.0], ["0", "1"]),
        ([False, True], [0, 1], [False, True]),
        (["cat", "dog"], ["Cat", "dog "], ["cat", "dog"]),
        (["cat", "dog"], ["cat", "elephant"], ["cat", "dog", "elephant"]),
        (np.uint8([2, 10]), [2, 300], [2, 10, 300]),
        ([2, 10], ["2", "new"], ["10", "2", "new"]),
    ],
)
def test_added_labels_are_read_as_the_models_classes(classes, added, expected):
    model = ck.KernelClassifier(NET).fit(X[:16], np.array(classes)[Y[:16]])
    model.add(X[16:], pd.Series(added)[Y[16:]])
    assert model.classes_.tolist() == expected
    assert list(map(type, model.classes_.tolist())) == list(map(type, expected))
    assert str(model.predict(X[16:17])[0]) == str(classes[0])


def test_the_default_is_auto_unless_an_option_needs_an_exact_kernel():
    assert ck.KernelRegressor().fit(X, Y).network_ == "auto"
    assert ck.KernelClassifier(kind="ntk").fit(X, Y).network_ == ck.presets.lap_net(5)


def written(folder, images):
    folder.mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index:02}.png")
    return sorted(folder.iterdir())


@pytest.mark.parametrize("options", [{"network": NET, "size": 8}, QUICK], ids=["exact", "auto"])
def test_files_are_seen_as_their_pixels_are(options, tmp_path):
    (images, labels), new = stripes(12, side=40), stripes(4, side=56, seed=1)[0]
    of_files = ck.KernelClassifier(**options).fit(written(tmp_path / "old", images), labels)
    expected = ck.KernelClassifier(**options).fit(images, labels).predict_proba(new)
    paths = written(tmp_path / "new", new)
    for given in (paths, pd.Series(map(str, paths)), data.load(tmp_path / "new").train.images):
        np.testing.assert_allclose(of_files.predict_proba(given), expected, atol=1e-6)
    with pytest.raises(TypeError, match="pass a list of picture files"):
        of_files.predict(paths[0])
    with pytest.raises((OSError, ValueError), match=r"absent\.png"):
        of_files.predict([paths[0], tmp_path / "absent.png"])


@pytest.mark.parametrize(
    ("size", "how"),
    [((28, 28), "larger"), ((4, 4), "smaller"), ((24, 48), "wider"), ((26, 22), "taller")],
)
def test_a_picture_of_another_shape_or_scale_gets_a_warning(size, how, tmp_path):
    model = ck.KernelClassifier(NET, size=8).fit(*stripes(8, side=24))
    images = np.full((1, *size), 200, np.uint8)
    for given in (images, written(tmp_path / "new", images)):
        with pytest.warns(UserWarning, match="{}×{}, are {}".format(*size, how)) as caught:
            model.predict(given)
        assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_sizes_that_were_mixed_in_training_may_vary(tmp_path):
    def pictures(*sizes):
        return [Image.fromarray(blobs(1, 24, seed=k)[0]).resize(x) for k, x in enumerate(sizes)]

    X, y = pictures((20, 30), (30, 20), (40, 40), (24, 24)), [0, 1, 0, 1]
    model = ck.KernelClassifier(NET, size=8).fit(X, y)
    assert len(model.predict(pictures((44, 40), (18, 30)))) == 2
    with pytest.warns(UserWarning, match="24×24 to 40×40, are all stretched to 8×8"):
        ck.KernelRegressor(NET, size=8).fit(X, y)


def test_one_picture_with_its_channels_first_is_not_read_as_three():
    images = np.random.default_rng(0).random((6, 3, 12, 12))
    model = ck.KernelClassifier(NET, size=12).fit(images, Y[:6])
    with pytest.raises(ValueError, match=r"one picture with its channels first.*X\[None\]"):
        model.predict(images[0])
    assert len(model.predict(images[0][..., None])) == 3


def test_memory_does_not_grow_with_the_pictures_predicted(monkeypatch):
    monkeypatch.setattr(one_model, "_BATCH_PICTURES", 32)
    # Threads' peaks add up only if they happen to coincide, which is likelier in a longer run.
    model, peaks = ck.KernelRegressor(**QUICK, n_jobs=1).fit(*measured(20)), []
    model.predict(blobs(1), return_std=True)  # what is made once would hide growth
    for images in (blobs(64), blobs(512), blobs(512)):
        tracemalloc.start()
        model.predict(images, return_std=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The interpreter's own tables are reallocated now and then, but not twice running.
    assert min(peaks[1:]) < 1.05 * peaks[0]


@pytest.mark.parametrize("channels", [1, 3])
def test_one_picture_is_not_read_as_a_batch_of_its_rows(channels):
    images = np.random.default_rng(0).random((6, 12, 12, channels))
    model = ck.KernelClassifier(effort="low").fit(images, Y[:6])
    with pytest.raises(ValueError, match=r"is one picture; pass \[X\]"):
        model.predict(images[0])
    assert model.predict([images[0]]) == model.predict(images)[:1]
