"""Every kind of kernel through every ability, before and after saving."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import convkernels as ck
from convkernels._support.runtime import Runtime
from convkernels.gp.linear import Dual, Primal
from convkernels.gp.nystrom import Nystrom
from convkernels.gp.posterior import Posterior
from convkernels.learning.recipes.auto import settings
from convkernels.learning.review import advice
from convkernels.learning.solvers import planner
from tests.learning import dense
from tests.learning.pictures import NET, QUICK, blobs, stripes

X, TRUE = stripes(108, 3, side=6)
Y = np.r_[(TRUE[:2] + 1) % 3, TRUE[2:]]  # the first two labels are wrong
OLD, MORE, NEW = np.split(np.arange(108), [78, 90])
GROUPS, ALPHA = np.arange(108) // 2, 0.3

# The options, a constant that brings a large path within reach, and the form of the solve.
KINDS = {
    "exact": ({"network": NET}, None, Posterior),
    "auto": (QUICK, None, Posterior),
    "wide": (QUICK, (settings, "SAMPLE", settings.SampleSettings(most=40)), Posterior),
    "tiled": (QUICK, (planner, "_MOST_DENSE", 16), Posterior),
    "landmarks": (QUICK | {"memory": 40_000}, None, Nystrom),
    "dual": ({"network": NET, "rank": 32}, None, Dual),
    "primal": ({"network": NET, "rank": 12}, None, Primal),
    "precomputed": ({"network": "precomputed"}, None, Posterior),
    "blend": (None, None, Posterior),
}


class Case:
    """A fitted model, with the images, targets and groups of its ``train`` rows."""

    def __init__(self, kind):
        self.kind, self.train = kind, OLD
        self.images, self.labels, self.groups = X, Y, GROUPS
        if kind == "blend":
            self.model = ck.KernelClassifier.load(
                Path(__file__).parents[1] / "fixtures/model-v2-blend.model"
            )
            old, self.train = self.model._model, np.arange(108, 120)
            self.images = np.r_[X, old.thumbnails[..., 0]]
            self.labels = np.r_[Y, old.examples.labels]
            self.groups = np.r_[GROUPS, 100 + old.examples.sampling.numbers(12)]
        else:
            self.model = ck.KernelClassifier(alpha=ALPHA, **KINDS[kind][0])
            if kind == "precomputed":
                self.kernel = ck.kernel(NET, X - 128.0, normalize=True, dtype="float64")
            self.model.fit(self.inputs(OLD), Y[OLD], groups=GROUPS[OLD])
        if kind != "precomputed":
            self.kernel = dense.kernel_of(self.model, self.images)
        self.tolerance = {"wide": 0.02, "landmarks": 0.01}.get(kind, 1e-3)

    def inputs(self, rows):
        return self.kernel[np.ix_(rows, OLD)] if self.kind == "precomputed" else self.images[rows]

    def process(self):
        """The kernel that is solved, the targets and the ridges. Landmarks project the kernel."""
        kernel, landmarks = self.kernel, self.model._model.landmarks
        if landmarks is not None:
            cross = kernel[:, self.train[landmarks]]
            kernel = cross @ np.linalg.solve(cross[self.train[landmarks]], cross.T)
        return kernel, np.eye(3)[self.labels], np.full(len(kernel), self.model.alpha_)

    def close(self, found, expected):
        np.testing.assert_allclose(found, expected, atol=self.tolerance)


def predicts(case):
    kernel, *rest = case.process()
    mean, variance = dense.posterior(kernel, case.train, NEW, *rest)
    case.close(case.model.decision_function(case.inputs(NEW)), mean)
    prior = {"prior": np.ones(len(NEW))} if case.kind == "precomputed" else {}
    found = case.model.predict_std(case.inputs(NEW), amplitude=1, **prior)
    case.close(found**2, variance + (case.kernel - kernel).diagonal()[NEW])


def leaves_groups_out(case):
    (kernel, targets, ridges), rows = case.process(), case.train
    scores = dense.refitted(
        kernel[np.ix_(rows, rows)], targets[rows], ridges[rows], case.groups[rows]
    )
    case.close(case.model._model.leave_one_out(Runtime()), scores)
    expected = softmax(scores / case.model._model.calibration.temperature, axis=1)
    np.testing.assert_allclose(case.model.leave_one_out(probabilities=True), expected, atol=0.05)
    doubt = np.where(targets[rows], -9, scores).max(axis=1) - scores[targets[rows] > 0]
    assert np.diff(doubt[case.model.suspects()]).max() < 2 * case.tolerance
    if case.kind != "blend":
        assert set(case.model.suspects()[:3]) > {0, 1}


def names_neighbours(case):
    model, landmarks = case.model, case.model._model.landmarks
    found = advice.nearest(model._model, model._pictures(case.inputs(NEW)), 1)
    if case.kind in ("dual", "primal"):  # its weights belong to features, and not to pictures
        assert found is None
        return
    cross = case.kernel[np.ix_(NEW, case.train)]
    best = (cross if landmarks is None else cross[:, landmarks]).max(axis=1)
    case.close(np.take_along_axis(cross, found, 1)[:, 0], best)


def shows_evidence(case):
    if case.model.network_ != "auto":
        with pytest.raises(ValueError, match="evidence needs the network 'auto'"):
            case.model.evidence(case.inputs(NEW))
        return
    maps, scores = case.model.evidence(X[NEW]), case.model.decision_function(X[NEW])
    assert maps.shape == X[NEW].shape
    # A blank picture has no features, so its vector is the mean's opposite.
    model, blank = case.model._model, 1.0
    basis = case.train if model.landmarks is None else case.train[model.landmarks]
    for part in model.kernel.parts:
        rows = case.model._pictures(case.images[basis]).map(part.block)
        squares = np.sum(rows**2, axis=1) ** (not part.normalize) / part.spread**2
        blank = blank + part.share * np.exp(-part.sharpness * squares)
    gains = scores - blank @ model.weights
    leads = gains[np.arange(len(NEW)), scores.argmax(axis=1)] - gains.mean(axis=1)
    case.close(maps.sum(axis=(1, 2)), leads)


def notices_strangers(case):
    if case.kind == "precomputed":
        with pytest.raises(ValueError, match="has no images"):
            case.model.unfamiliar(case.inputs(NEW))
        return
    assert np.median(case.model.unfamiliar(case.images[case.train[:12]])) < 1
    with pytest.warns(UserWarning, match="unlike the training pictures"):
        assert case.model.unfamiliar(255 * (blobs(4, 6) > 200).astype(np.uint8) | 254).min() > 1


def gives_sets(case):
    inputs, model = case.inputs(NEW), case.model
    few, many = (model.predict_sets(inputs, coverage) for coverage in (0.5, 0.8))
    assert few[np.arange(len(NEW)), model.predict(inputs)].all()
    assert (many >= few).all()
    if case.kind != "blend":  # which was fitted on other pictures
        assert many[np.arange(len(NEW)), Y[NEW]].mean() >= 0.8
        assert many.sum(axis=1).mean() < 1.5


def grows(case):
    if case.kind == "precomputed":
        with pytest.raises(ValueError, match="cannot take more"):
            case.model.add(case.inputs(MORE), Y[MORE])
        return
    case.model.add(X[MORE], Y[MORE], groups=GROUPS[MORE])
    case.train = np.r_[case.train, MORE]
    predicts(case)
    leaves_groups_out(case)


ABILITIES = (
    *(predicts, leaves_groups_out, names_neighbours, shows_evidence),
    *(notices_strangers, gives_sets, grows),
)


@pytest.mark.filterwarnings("ignore:the model was fitted with groups")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kernel_has_every_ability(kind, tmp_path, monkeypatch):
    _, constant, form = KINDS[kind]
    if constant:
        monkeypatch.setattr(*constant)
    case, path = Case(kind), tmp_path / "a.model"
    fitted, train = case.model, case.train
    assert type(fitted._model.solution(fitted._runtime)) is form
    assert ("8 bits" in fitted.description_) == (kind == "wide")
    if kind == "precomputed":
        with pytest.raises(ValueError, match="use pickle"):
            fitted.save(path)
        loaded = pickle.loads(pickle.dumps(fitted))
    else:
        fitted.save(path, keep_pictures=kind in ("dual", "primal"))
        loaded = ck.KernelClassifier.load(path)
    inputs = case.inputs(NEW)
    np.testing.assert_array_equal(loaded.predict_proba(inputs), fitted.predict_proba(inputs))
    for model in (fitted, loaded):
        case.model, case.train = model, train
        for ability in ABILITIES:
            ability(case)


def test_a_rank_that_is_saved_without_its_pictures_says_what_it_lacks(tmp_path):
    fitted = ck.KernelClassifier(NET, rank=12).fit(X, Y)
    fitted.save(tmp_path / "a.model")
    loaded = ck.KernelClassifier.load(tmp_path / "a.model")
    for name in ("predict_proba", "predict_sets", "unfamiliar"):
        np.testing.assert_array_equal(getattr(loaded, name)(X), getattr(fitted, name)(X))
    assert loaded.threshold_for(1) == fitted.threshold_for(1)
    for call in (loaded.suspects, lambda: loaded.predict_std(X), lambda: loaded.add(X, Y)):
        with pytest.raises(ValueError, match="saved without its training pictures"):
            call()
