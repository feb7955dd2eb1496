"""Known defects, masks and tiles."""

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import convkernels as ck
from convkernels.learning.inspection.defects import _ridge
from convkernels.learning.inspection.heat import mask_of
from convkernels.learning.inspection.tiling import Tiling
from tests.inspection.parts import blobs, brightened, flagged, good, inspector, marked


def grained(count, seed):
    """Defective all over, and too faintly for any one place to be odd."""
    return blobs(count, seed) + 8 * (np.arange(24) % 2)


def noisy(images, seed):
    return images + np.random.default_rng(seed).normal(0, 3, images.shape)


def test_known_defects_improve_the_score_and_the_figure_is_true(tmp_path):
    parts, known, new = noisy(blobs(60), 0), noisy(grained(20, 1), 1), noisy(grained(100, 2), 2)
    model = inspector(0.1).fit(parts)
    before = flagged(model, new)
    model.save(tmp_path / "a.model")
    model = ck.KernelInspector.load(tmp_path / "a.model").add(defects=known[:10])
    model.add(defects=known).save(tmp_path / "a.model")
    model = ck.KernelInspector.load(tmp_path / "a.model")
    assert "20 known defects" in model.description_
    assert flagged(model, new) > before + 0.3
    assert flagged(model, noisy(blobs(150, 3), 3)) < 0.2
    assert flagged(model, brightened(noisy(blobs(20, 4), 4), 200, 5)) == 1  # another kind of defect
    (stated,) = (each for each in model.catches() if each["false_alarms"] == 0.1)
    assert stated["caught"] == pytest.approx(flagged(model, new), abs=0.15)
    at_once = inspector(0.1).fit(parts, defects=known[::-1])
    np.testing.assert_allclose(at_once.score_samples(new), model.score_samples(new), rtol=1e-3)


def test_defects_that_look_good_are_not_said_to_be_caught():
    stated = [
        inspector(0.2).fit(blobs(30, k, 12), defects=blobs(10, 99 + k, 12)).catches()[-1]["caught"]
        for k in range(10)
    ]
    assert np.mean(stated) < 0.3


def test_the_probes_left_out_outputs_are_those_of_refitting():
    rows, groups = np.random.default_rng(0).normal(3, 2, (24, 40)), np.arange(24) // 2
    spreads = rows[:18].std(axis=0)
    scaled = (rows - rows[:18].mean(axis=0)) / (spreads + spreads.mean() / 100) / 40**0.5
    x = np.c_[scaled, np.ones(24)]
    peer, y = Ridge(fit_intercept=False), 1.0 * (np.arange(24) >= 18)
    weights, offset, outputs = _ridge(rows, 18, groups)
    np.testing.assert_allclose(rows @ weights + offset, peer.fit(x, y).predict(x))
    expected = cross_val_predict(peer, x, y, groups=groups, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(outputs, expected)


def test_a_picture_cannot_be_both_good_and_defective():
    images, bad = good(20), marked(good(2, seed=1))[0]
    with pytest.raises(ValueError, match="as good and as defective"):
        inspector().fit(images, defects=images[:1])
    with pytest.raises(ValueError, match="are known defects"):
        inspector().fit(images, defects=bad).add(bad[:1])


def test_masks_cover_the_defects_at_each_pictures_own_size(tmp_path):
    model = inspector().fit(good(30, (48, 48)))
    bad, truth = marked(good(4, (48, 48), 1), 16, 16)
    masks = model.masks(bad)
    assert ((masks & truth).sum() / (masks | truth).sum()) > 0.5
    fine = good(10, (48, 48), 2)
    assert (model.masks(fine).any(axis=(1, 2)) == (model.predict(fine) == -1)).all()

    for name, side in ("a.png", 48), ("b.png", 96):
        Image.fromarray(bad[0]).resize((side, side)).save(tmp_path / name)
    with pytest.warns(UserWarning, match="larger"):
        small, large = model.masks([tmp_path / "a.png", tmp_path / "b.png"])
    assert (small == masks[0]).all()
    assert (large[::2, ::2] == small).mean() > 0.95


def test_a_mask_keeps_a_faint_defect_beside_a_glaring_one_and_has_no_holes():
    heat, expected = np.zeros((20, 20)), np.zeros((20, 20), bool)
    heat[:10, :10], heat[2:7, 2:7], heat[4, 4], heat[15:17, 15:17] = 5, 40, 0, 4
    expected[2:7, 2:7] = expected[15:17, 15:17] = True
    assert (mask_of(heat, 3) == expected).all()


def test_the_flat_centre_of_a_large_stain_is_hot():
    def plain(count, seed):
        return np.random.default_rng(seed).normal(140, 3, (count, 72, 72))

    model, stained = inspector().fit(plain(20, 0)), plain(1, 1)
    stained[:, 16:56, 16:56] -= 12
    assert model.heat_maps(stained)[0, 34:38, 34:38].min() > model.threshold_


def test_a_stain_shows_in_a_colour_that_no_good_picture_varies_in():
    model, new = inspector().fit(blobs(30)[..., None].repeat(3, 3)), blobs(10, 1)[..., None]
    stain = np.zeros((24, 24, 3))
    stain[8:16, 8:16] = 30, -15, 0
    assert flagged(model, new + stain) == 1
    with pytest.warns(UserWarning, match="colour is ignored"):
        inspector().fit(blobs(20)).predict(new + stain)


@pytest.mark.parametrize("size", [(1024, 1024), (16, 1025), (3000, 500), (449, 5000)])
def test_tiles_cover_the_picture_and_join_up_again(size):
    tiling, picture = Tiling.of(size), np.random.default_rng(0).random((1, *size), np.float32)
    assert max(tiling.tile) <= (448 if max(size) > 1024 else 1024)
    tiles = tiling.cut(picture, np.zeros(len(tiling), int), np.arange(len(tiling)))
    np.testing.assert_array_equal(tiling.joined(tiles[None]), picture)


def test_a_strip_is_tiled_and_a_speck_on_a_seam_is_found(tmp_path):
    inspector(0.2, memory=20_000_000).fit(good(6, (16, 1300))).save(tmp_path / "a.model")
    model, strip = ck.KernelInspector.load(tmp_path / "a.model"), good(1, (16, 1300), 1)
    assert (model.image_shape_, "in 4 tiles" in model.description_) == ((16, 1300, 1), True)
    strip[0, 7:9, 649:651] = 0
    rows, columns = np.nonzero(model.masks(strip)[0])
    assert (rows.mean(), columns.mean()) == pytest.approx((7.5, 649.5), abs=3)
    scores, heat = model._model.judge(model._pictures(strip))  # the formula that is exported
    np.testing.assert_allclose(scores, -model.score_samples(strip), rtol=1e-4)
    np.testing.assert_allclose(heat, model.heat_maps(strip), atol=1e-3)
