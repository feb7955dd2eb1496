"""How "auto" chooses, and how often it does the work behind that."""

from collections import Counter

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier

import convkernels as ck
from convkernels import data
from convkernels.features import pictures
from convkernels.features.landmarks import Landmarks
from convkernels.gp import Sampling
from convkernels.learning.fitting import Request
from convkernels.learning.recipes.auto import survey, widths


def refitted_error(kernel, targets, groups, weights, alpha):
    total = 0.0
    for group in np.unique(groups):
        out, rest = groups == group, groups != group
        matrix = kernel[rest][:, rest] + 1 + np.diag(alpha / weights[rest])
        guess = (kernel[out][:, rest] + 1) @ np.linalg.solve(matrix, targets[rest])
        total += weights[out] @ np.square(guess - targets[out]).sum(axis=1)
    return total


@pytest.mark.parametrize("size", [1, 3])
def test_the_surveys_gradient_is_that_of_refitting(size):
    rng, groups = np.random.default_rng(0), np.arange(12) // size
    rows, change = rng.normal(size=(12, 5)), rng.normal(size=(12, 12))
    kernel, change = rows @ rows.T, change + change.T
    targets, weights = rng.normal(size=(12, 2)), rng.uniform(0.5, 2, 12)
    sample = survey.Sample(targets, Sampling(groups if size > 1 else None, weights), weights)
    error, gradient = survey._slope(kernel, sample, 0.3)
    here, up, down = (
        refitted_error(kernel + step * change, targets, groups, weights, 0.3)
        for step in (0, 1e-6, -1e-6)
    )
    assert error == pytest.approx(here)
    assert np.sum(gradient * change) == pytest.approx((up - down) / 2e-6, rel=1e-5)


def test_the_survey_finds_the_kernel_that_made_the_targets():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5, 80, 3))
    kernels = np.exp(-np.square(rows[:, :, None] - rows[:, None]).sum(axis=3) / 16)
    sample = survey.Sample(np.sin(rows[3, :, :1]), Sampling(), np.ones(80))
    options = {"none": kernels[[0, 1, 2]], "mirror": kernels[[1, 3, 4]]}
    start = survey.Start(np.full(3, 1 / 3), np.ones(3))
    verdict = survey.Survey(options, [start], dict.fromkeys(options, 1)).judge(sample)
    assert verdict.symmetry == "mirror"
    assert verdict.shares[1] > 0.9


def test_widths_grow_with_the_effort_and_stay_affordable():
    def columns(effort, count):
        _, directions = widths.wide(Request(effort=effort), (count, 32, 32, 3), 16, "mirror")
        return sum(4 * each * (each + 1) for each in directions)

    assert columns("low", 50_000) < columns("medium", 50_000) < columns("high", 50_000)
    rising = [columns("medium", count) for count in range(601, 6000, 100)]
    assert rising == sorted(rising)
    assert columns("medium", 1_000_000) * 1_000_000 < 5e9


def test_a_fit_takes_each_picture_through_each_scale_once(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (20, 30, 30), np.uint8)
    seen, resized, call, resize = Counter(), Counter(), Landmarks.__call__, pictures.resized

    def counting(places, batch):
        seen[places] += len(batch)
        return call(places, batch)

    def resizing(batch, size):
        resized[size] += len(batch)
        return resize(batch, size)

    monkeypatch.setattr(Landmarks, "__call__", counting)
    monkeypatch.setattr(pictures, "resized", resizing)
    model = ck.KernelClassifier(effort="low", n_jobs=1).fit(images, np.arange(20) % 2)
    assert {seen[part.block.filter.places] for part in model._model.kernel.parts} == {20}
    assert max(seen.values()) == 20
    assert resized == {(24, 24): 20}


def test_unlabelled_features_serve_a_linear_model():
    fashion = data.sample()
    train, test = fashion.train[:100], fashion.test[:150]
    features = ck.KernelFeatures("auto", 32, symmetry="mirror")
    rows = features.fit_transform(train.images)
    assert np.mean(np.square(rows).sum(axis=1)) == pytest.approx(0.5, rel=1e-3)
    mirrored = features.transform(test.images[:, :, ::-1])
    np.testing.assert_allclose(mirrored[:5], features.transform(test.images[:5]), atol=1e-4)
    assert RidgeClassifier(0.01).fit(rows, train.labels).score(mirrored, test.labels) > 0.65


def test_the_survey_passes_over_a_better_symmetry_that_erases_a_class():
    rng, classes = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [90, 90, 30, 4])
    centres, noise = np.array([[0, 0], [1, 0], [4, 3], [4, -3]]), rng.normal(size=(214, 2))
    plain = centres[classes] + noise * [0.5, 0.3]
    folded = np.abs(centres[classes]) + noise * 0.15  # less noisy, but 3 is the mirror image of 2
    kernels = {
        name: np.exp(-np.square(rows[:, None] - rows).sum(axis=2) / 4)[None]
        for name, rows in (("none", plain), ("mirror", folded))
    }
    own = survey.Survey(kernels, [survey.Start(np.ones(1), np.ones(1))], dict.fromkeys(kernels, 1))
    sample = survey.Sample(np.eye(4)[classes], Sampling(), np.ones(214))
    assert own.judge(sample).symmetry == "mirror"
    assert own.judge(sample._replace(classes=classes)).symmetry == "none"
