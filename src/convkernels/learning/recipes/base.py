"""What every recipe can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ..._support.runtime import Runtime
from ...data.pictures import Frame
from ...data.resizing import as_size
from ...exact.gram.fingerprint import of_array
from ...features import Pictures
from ..cost import Cost
from ..files import store
from ..kernels import Gaussian, Kernel, Linear
from ..model import Examples, Intake, Method
from ..request import Request


@dataclass(frozen=True, eq=False)
class Recipe(ABC):
    """A request, applied to pictures that are at the size of its `frame`."""

    request: Request
    train: Pictures
    test: Pictures | None
    weights: np.ndarray | None  # of the training pictures, as they were given

    cheaper: ClassVar[str] = "a --step, a smaller --radius"  # what would shorten a long job
    caveat: ClassVar[str] = ""  # of its cost

    @classmethod
    def frame(cls, request: Request, most: int | None = None) -> Frame:
        """Return how to decode pictures, of which at most ``most`` are trained on."""
        return Frame(None if request.size is None else as_size(request.size))

    @classmethod
    def size_for(cls, shape: tuple[int, ...]) -> tuple[int, int] | None:
        """Return the size to give (N, H, W, C) images if none was asked for. None keeps theirs."""
        return None

    @classmethod
    def intake(cls, images: np.ndarray, resizes: bool, sizes: np.ndarray) -> Intake:
        return Intake.of(images, resizes, sizes)

    @classmethod
    def screened(cls, examples: Examples, names: Any) -> Examples:
        """Return the examples with those withheld that would ruin a fit. ``names`` may be None."""
        return examples

    @abstractmethod
    def select(self, examples: Examples) -> Method:
        """Settle all that the request leaves open."""

    @classmethod
    def readjusted(
        cls, method: Method, examples: Examples, points: np.ndarray, runtime: Runtime
    ) -> Method:
        """Return the method for a model that has gained examples. Its points must stay valid."""
        return method

    def features(self) -> Gaussian | Linear:
        """Learn a kernel that has explicit features, without labels."""
        raise ValueError("this kernel has no features; name a network and a rank, or 'auto'")

    def cost(self, solved: bool = True) -> Cost:
        """Estimate the work, in a few seconds. Unless ``solved``, the kernel is only stored."""
        return Cost()

    def check(self, solved: bool = True) -> float:
        """Refuse work that cannot end well. Otherwise return a lower bound on its seconds."""
        return 0.0

    def _kept(
        self, own: Callable[[], dict[str, Any]], choose: Callable[[], Method], plan: Kernel | None
    ) -> Method:
        """``choose()``, or the method in the store. ``own`` gives what else it depends on."""
        if (path := self.train.runtime.store) is None:
            return choose()
        request, plain = (
            self.request,
            ("rank", "components", "seed", "dtype", "standardize", "rescale"),
        )
        given = (
            getattr(request.whitening, "matrix", None),
            getattr(request.features, "filters", None),
        )
        identity = {name: np.asarray(getattr(request, name)).tolist() for name in plain} | {
            "whitening": repr(request.whitening),
            "features": repr(request.features),
            "filters": [of_array(array) for array in given if array is not None],
            "training images": of_array(self.train.images),
        }
        return store.kept(Path(path), identity | own(), choose, plan)
