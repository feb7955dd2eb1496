"""Accuracies on a data set's own splits, as the papers measure them: copies are not set apart."""

from typing import Any

import numpy as np

from .._support.progress import showing
from ..gp import PLAIN
from ..gp.sampling import rows_to_leave_out
from ..learning.fitting import Job
from ..learning.model.examples import same_labels
from ..learning.recipes import ExactRecipe
from ..learning.review.testing import checked_test_labels
from ..learning.solvers import Problem
from ..learning.solvers.exact import ExactSolver


def accuracies(job: Job, y_test: Any) -> list[tuple[float, float]]:
    """For each of the job's kernels, the accuracy on the test images and by leave-one-out."""
    examples, test, points = job.examples, job.test, job.train.images
    assert examples is not None
    assert test is not None
    labels = checked_test_labels(classes := np.asarray(examples.task.classes), y_test, len(test))
    rows = rows_to_leave_out(len(points))
    if isinstance(recipe := job.recipe, ExactRecipe):
        alpha, weights, left_out = recipe.select(examples).alpha, [], []
        problem = Problem(points, examples.targets.astype(float), alpha, PLAIN, job.runtime)
        with showing(job.runtime.progress):
            for solution in ExactSolver(recipe.kernel, problem).solutions():
                left_out.append(solution.leave_one_out(rows))
                weights.append(solution.weights)
                del solution  # so that two factors are never held at once
            scores = recipe.kernel.all_scores(test, points, weights)
    else:
        model = job.fit()
        left_out, scores = [model.leave_one_out(job.runtime, rows)], model.scores(test)[None]
    on_test = same_labels(classes[scores.argmax(axis=2)], labels).mean(axis=1)
    on_training = np.mean(np.argmax(left_out, axis=2) == examples.strata[rows], axis=1)
    return list(zip(on_test.tolist(), on_training.tolist(), strict=True))
