"""A new task takes one class, and one line that gives it a name in the model file."""

from dataclasses import dataclass

import numpy as np

from convkernels._support.runtime import Runtime
from convkernels.features import Pictures
from convkernels.learning import fitting
from convkernels.learning.files import model_file, names
from convkernels.learning.model import Calibration, Examples, Task
from convkernels.learning.review import advice
from convkernels.learning.review.errors import Errors
from convkernels.learning.review.figures import by_leave_one_out
from convkernels.learning.review.prediction import Prediction


@dataclass(frozen=True)
class Angles(Task):
    """Each picture has a direction in degrees, and 359 is next to 0."""

    estimator = "KernelRegressor"

    @classmethod
    def encode(cls, degrees):
        return Examples.of(cls(), np.c_[np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))])

    def __str__(self):
        return "with directions"

    def labels(self, targets):
        return np.rad2deg(np.arctan2(targets[:, 1], targets[:, 0])) % 360

    def name_of(self, label):
        return f"{label:.0f}°"

    def calibrate(self, held, solution, model):
        return Calibration(held)

    def assess(self, model, held):
        return Errors(model, held.rows, held.groups, None, held.targets[:, 0], held.scores[:, 0])

    def doubt(self, scores, targets):
        return -np.sum(scores * targets, axis=1)

    def decode(self, model, predicted, top):
        return {"degrees": self.labels(predicted.scores).tolist()}


def ramps(degrees):
    (rows, cols), angles = np.indices((7, 7)) - 3, np.deg2rad(degrees)[:, None, None]
    return (128 + 20 * (cols * np.cos(angles) + rows * np.sin(angles)))[..., None]


def test_a_toy_task_fits_grows_is_saved_and_predicts(monkeypatch, tmp_path):
    monkeypatch.setitem(names.TYPES, "Angles", Angles)
    degrees, runtime = np.arange(0.0, 360, 9), Runtime(progress=False)
    given = np.r_[180, degrees[1:]]
    request = fitting.Request(effort="low")
    model = fitting.Job(request, ramps(degrees[::2]), Angles.encode(given[::2]), runtime).fit()
    model_file.write(tmp_path / "a.model", model, runtime)
    model = model_file.read(tmp_path / "a.model")
    model = fitting.add(model, ramps(degrees[1::2]), Angles.encode(given[1::2]), runtime)

    found = Prediction(model, Pictures(ramps(np.array([100.0, 200, 300])), runtime)).columns()
    np.testing.assert_allclose(found["degrees"], [100, 200, 300], atol=10)
    assert advice.suspects(model, runtime)[0] == 0
    assert by_leave_one_out(model, runtime).r2 > 0.5
