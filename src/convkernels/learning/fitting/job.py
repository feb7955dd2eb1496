"""A request applied to pictures: prepared once, and then costed, checked and fitted."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..._support.machine import thread_count
from ..._support.progress import showing
from ..._support.runtime import Runtime
from ..._support.threads import blas_limit
from ...data.pictures import Frame
from ...data.resizing import as_size, shrunk, stretched
from ...exact.gram.fingerprint import of_array
from ...exact.network_file import encode
from ...features import Pictures
from ...features.checkpoints import Checkpoint
from ..copies import fingerprints
from ..files import store
from ..kernels import Cost, Gaussian, Kernel, Linear, precomputed
from ..kernels.cost import BEST_RATE, product_rate
from ..model import Examples, Intake, Method, Model
from ..model.model import memory_bank_for
from . import auto, widths
from .request import Request
from .select import method_of, named_if_preprocessed, planned, select

_SURVEY_FLOPS = 3e9, 1.5e3  # for each picture, and for each cubed, at the rate of a product
_BACKBONE_BYTES = 700_000_000  # PyTorch, the weights and a batch
_LEAST_FLOPS = 2e10  # for each of many pictures with "auto", as if all ran at the best rate


class Job:
    """``sizes`` (N, 2) are those of the pictures' files, if they were read from files."""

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
        self.parameters["class_weight"] = examples.class_weight if examples else None
        resizes = request.is_auto or request.size is not None or sizes is not None
        sizes = np.array([images.shape[1:3]]) if sizes is None else sizes
        if request.size is not None:
            images = stretched(images, *as_size(request.size))
        elif request.is_auto:
            images = stretched(images, *shrunk(images.shape[1:], widths.finest_side(len(images))))
        self.request = named_if_preprocessed(request, images.shape[1:])
        self.intake, self.train = Intake.of(images, resizes, sizes), Pictures(images, runtime)
        if request.network == precomputed.NAME:  # a kernel has no usual scale
            self.intake = replace(self.intake, peak=0.0)
        if test is not None and not resizes and (shape := images.shape[1:]) != test.shape[1:]:
            raise ValueError(f"the training images have shape {shape}, the test {test.shape[1:]}")
        admit = replace(self.intake, sides=None).admit
        self.test = None if test is None else Pictures(admit(test), runtime)

    @cached_property
    def plan(self) -> Kernel | None:
        """A named network's kernel, whose landmarks wait until they are needed."""
        return planned(self.request, self.train, self.examples)

    def cost(self, solved: bool = True) -> Cost:
        """Estimate the work, in a few seconds. Unless ``solved``, the kernel is only stored."""
        if self.plan is not None:
            return self.plan.cost(self.train, self.test, solved)
        cost = auto.sketch(self.request, self.train).cost(self.train, self.test)
        count = min(len(self.train), widths.SURVEYED)
        survey = (_SURVEY_FLOPS[0] * count + _SURVEY_FLOPS[1] * count**3) / product_rate("float32")
        memory = max(cost.memory_bytes, int(auto.BYTES_PER_PICTURE * count))
        memory += _BACKBONE_BYTES * (self.request.backbone is not None)
        return cost._replace(kernel_seconds=cost.kernel_seconds + survey, memory_bytes=memory)

    def check(self, solved: bool = True) -> float:
        """Refuse a job that cannot end well. Otherwise return a lower bound on its seconds."""
        if self.plan is not None:
            return self.plan.check(self.train, self.test, solved)
        return _LEAST_FLOPS * len(self.train) / (BEST_RATE * thread_count(self.runtime.n_jobs))

    def fit(self) -> Model:
        """Choose what is open, and solve."""
        assert self.examples is not None
        pictures, runtime = self.train, self.runtime
        with showing(runtime.progress), blas_limit(thread_count(runtime.n_jobs)):
            examples = self.examples.seeing(pictures.images)
            method = self._method(examples)
            points = method.kernel.embed(pictures)
            watch = small = None
            if self.plan is None:  # its points are not pictures, so these cannot wait
                watch = memory_bank_for(pictures, examples, method.kernel.symmetry)
                small = thumbnails(pictures.images)
                examples = replace(examples, prints=fingerprints(pictures.images))
            self.train = pictures = Pictures(pictures.images, runtime)  # forget the grids
            model = Model.solve(method, self.intake, examples, points, runtime)
        return model.having(parameters=self.parameters, memory_bank=watch, thumbnails=small)

    def features(self) -> Gaussian | Linear:
        """Learn a kernel that has explicit features, without labels."""
        with showing(self.runtime.progress):
            if self.plan is None:
                return auto.unlabelled(self.request, self.train)
            assert isinstance(self.plan, Linear)
            return self.plan.learned(self.train, self.request.seed)

    def _method(self, examples: Examples) -> Method:
        def choose() -> Method:
            return select(self.request, self.train, examples, self.plan)

        if self.runtime.store is None or not isinstance(self.plan, Linear | None):
            return choose()  # an exact kernel's store has only tiles, and checks them itself
        identity = _identity(self.request, self.train.images, examples)
        method = store.kept(Path(self.runtime.store), identity, choose, self.plan)
        return method if self.plan is None else method_of(self.request, method.kernel)


def _identity(request: Request, images: np.ndarray, examples: Examples) -> dict[str, Any]:
    """All that the features in a store depend on."""
    plain = "rank", "components", "seed", "dtype", "standardize", "rescale"
    given = getattr(request.whitening, "matrix", None), getattr(request.features, "filters", None)
    identity = {name: np.asarray(getattr(request, name)).tolist() for name in plain} | {
        "whitening": repr(request.whitening),
        "features": repr(request.features),
        "filters": [of_array(array) for array in given if array is not None],
        "training images": of_array(images),
    }
    count, sampling = len(examples), examples.sampling
    if not request.is_auto:
        ((network, _, symmetry),) = (spec := request.spec).outputs
        own = {"network": encode(network), "symmetry": symmetry, "normalize": spec.normalize}
        return (
            identity
            | own
            | {"weights": examples.weights is None or of_array(examples.weights[None])}
        )
    chosen = "network", "symmetry", "normalize", "alpha", "effort", "backbone", "centred", "noisy"
    labels = np.c_[examples.targets, sampling.numbers(count), sampling.noise(count)]
    if request.backbone is not None:
        identity["backbone weights"] = Checkpoint.named(request.backbone).digest
    return identity | {n: str(getattr(request, n)) for n in chosen} | {"labels": of_array(labels)}


def frame_for(request: Request, most: int | None = None) -> Frame:
    """How to decode pictures, of which at most ``most`` are trained on, at their final size."""
    size = None if request.size is None else as_size(request.size)
    if not request.is_auto:
        return Frame(size)
    return Frame(size, side_for=lambda n: widths.finest_side(min(n, most or n)), own_shape=True)


def thumbnails(images: np.ndarray, size: tuple[int, ...] | None = None) -> np.ndarray:
    size = size or shrunk(images.shape[1:], 96 if len(images) <= 1000 else 48)
    return stretched(images, *size).copy()
