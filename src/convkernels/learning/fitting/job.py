"""A request applied to pictures: prepared once, and then costed, checked and fitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..._support.machine import thread_count
from ..._support.progress import showing
from ..._support.runtime import Runtime
from ..._support.threads import blas_limit
from ...data.pictures import Frame
from ...data.resizing import as_size, shrunk, stretched
from ...features import Pictures
from ..model import Examples, Model
from ..model.model import memory_bank_for
from ..recipes import recipe_for
from ..relatives import Relatives
from ..request import Request


class Job:
    """A request and its pictures, with the `Recipe` that can cost and check the work.

    ``sizes`` (N, 2) are those of the pictures' files, if they were read from files.
    """

    def __init__(
        self,
        request: Request,
        images: np.ndarray,
        examples: Examples | None,
        runtime: Runtime,
        test: np.ndarray | None = None,
        sizes: np.ndarray | None = None,
    ) -> None:
        if examples is not None:
            examples.check_count(images)
            examples.check_groups()
        self.examples, self.runtime, self.parameters = examples, runtime, request.parameters()
        self.parameters["class_weight"] = getattr(examples and examples.task, "class_weight", None)
        recipe = recipe_for(request)
        size = recipe.size_for(images.shape) if request.size is None else as_size(request.size)
        resizes = size is not None or sizes is not None
        sizes = np.array([images.shape[1:3]]) if sizes is None else sizes
        images = images if size is None else stretched(images, *size)
        self.request, self.intake = request, recipe.intake(images, resizes, sizes)
        self.train = Pictures(images, runtime)
        if test is not None and not resizes and (shape := images.shape[1:]) != test.shape[1:]:
            raise ValueError(f"the training images have shape {shape}, the test {test.shape[1:]}")
        admit = replace(self.intake, sides=None).admit
        self.test = None if test is None else Pictures(admit(test), runtime)
        self.recipe = recipe(request, self.train, self.test, examples.weights if examples else None)

    def fit(self, names: Any = None) -> Model:
        """Choose what is open, and solve. ``names`` are the files', which may show copies."""
        assert self.examples is not None
        pictures, runtime = self.train, self.runtime
        with showing(runtime.progress), blas_limit(thread_count(runtime.n_jobs)):
            examples, relatives = self.recipe.screened(self.examples, names), None
            if examples.copies is None:
                relatives = Relatives.among(pictures, names, self.request.find_copies)
                examples = examples.with_copies_found(relatives)
            method = self.recipe.select(examples.for_choosing)
            points = method.kernel.embed(pictures)
            bank = small = None
            if method.kernel.forgets_pictures:  # so these cannot wait
                bank = memory_bank_for(pictures, examples, method.kernel.symmetry)
                small = thumbnails(pictures.images)
            pictures.forget()
            model = Model.solve(method, self.intake, examples, points, runtime)
        return model.having(
            parameters=self.parameters, memory_bank=bank, thumbnails=small, relatives=relatives
        )


def frame_for(request: Request, most: int | None = None) -> Frame:
    """How to decode pictures, of which at most ``most`` are trained on, at their final size."""
    return recipe_for(request).frame(request, most)


def thumbnails(images: np.ndarray, size: tuple[int, ...] | None = None) -> np.ndarray:
    size = size or shrunk(images.shape[1:], 96 if len(images) <= 1000 else 48)
    return stretched(images, *size).copy()
