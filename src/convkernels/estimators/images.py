"""What every estimator shares: it takes images, as arrays, flat rows or files, and a cluster."""

import copy
import math
import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils.validation import check_is_fitted, validate_data

from .._support.images import IMAGES, VECTORS, as_inputs, without_tensors
from ..data.decoding import is_source
from ..data.pictures import Frame, read_files
from ..data.resizing import warn_of_mixed_sizes
from ..exact.shapes import axes_of
from ..learning.model import Intake
from .inputs import is_flat, unflatten


class ImageEstimator(BaseEstimator):
    """An estimator whose `X` is pictures, in any of the forms that users have."""

    network: Any
    image_shape: Sequence[int] | None
    channel_axis: int | str
    client: Any
    _intake: Intake

    def _training_images(self, X: Any, frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the images, and if X names files, the sizes that those have."""
        self.__dict__.pop("feature_names_in_", None)  # of an earlier fit
        if are_files(X):
            images, sizes = read_files(list(X), frame)
            if is_regressor(self):
                warn_of_mixed_sizes(sizes, images)
            return images, sizes
        return self._images(X, True, frame.own_shape or frame.size is not None, frame.size), None

    def _test_images(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if are_files(X):
            return self._intake.admit(*read_files(list(X), self._intake.frame))
        shape: tuple[int, ...] = getattr(X, "shape", ())
        has_channels = len(shape) == 3 and shape[2] <= 4 < self.image_shape_[1] / 2
        if has_channels and self.image_shape_[0] > 1:  # a batch of signals has three axes too
            raise ValueError(f"X, of shape {tuple(shape)}, is one picture; pass [X] or X[None]")
        if len(shape) == 3 and shape[0] == self.image_shape_[2] > 1 and self.image_shape_[0] > 1:
            raise ValueError(
                f"X, of shape {tuple(shape)}, could be one picture with its channels first, or "
                f"{shape[0]} grey ones; pass X[None] for the first, or X[..., None] for the second"
            )
        return self._intake.admit(self._images(X, False, self._intake.resizes))

    def _given_size(self, X: Any) -> tuple[int, int]:
        """The (H, W) of X's images. Files may differ, and have the model's."""
        shape = self.image_shape_ if are_files(X) else self._images(X, False, True).shape[1:]
        return shape[0], shape[1]

    def _images(self, X: Any, reset: bool, any_size: bool = False, size: Any = None) -> np.ndarray:
        axes, X = axes_of(self.network), without_tensors(X, "X")
        if not is_flat(X):
            return as_inputs(axes, X, self.channel_axis, any_size=any_size)
        rows = validate_data(self, X, reset=reset)
        if not reset and self.image_shape is None and self.image_shape_[0] > 1:
            raise ValueError(
                f"X has flat rows, and the model was fitted on images of shape "
                f"{self.image_shape_}; reshape X, or set image_shape"
            )
        if size is not None and self.image_shape is None:
            raise ValueError("X has flat rows, which cannot be resized without image_shape")
        if axes == VECTORS and (self._needs_pixels if reset else self.image_shape_[1] > 1):
            axes = IMAGES
        return unflatten(rows, self.image_shape, self.channel_axis, axes)

    @property
    def _needs_pixels(self) -> bool:
        """Whether an option acts along a row, which must then be pixels and not channels."""
        options = (getattr(self, n, None) for n in ("flip", "symmetry", "whitening", "features"))
        return any(option and option != "none" for option in options)

    def _expect(self, intake: Intake) -> None:
        self._intake, self.image_shape_ = intake, (shape := intake.shape)
        self.n_features_in_ = math.prod(shape if self.image_shape is None else self.image_shape)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "image_shape_")

    # A Dask client is a live connection: clones share it, and pickles leave it behind.

    def __sklearn_clone__(self) -> Self:
        clone = BaseEstimator.__sklearn_clone__(copy.copy(self))
        if "client" in vars(self):
            clone.client = self.client
        return clone

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name == "client" else x for name, x in super().__getstate__().items()}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


def is_table(X: Any) -> bool:
    """Whether X has flat rows of numbers."""
    return not are_files(X) and is_flat(without_tensors(X, "X"))


def names_of(X: Any) -> list[str] | None:
    """The paths that X lists, if it is a list of them."""
    are_paths = are_files(X) and all(isinstance(each, str | os.PathLike) for each in X)
    return list(map(os.fspath, X)) if are_paths else None


def are_files(X: Any) -> bool:
    """Whether X lists paths, open files, files' bytes or PIL images."""
    if is_source(X) and not hasattr(X, "shape"):  # some arrays on disk can `read` too
        raise TypeError(
            "X is one path, file or picture; pass a list of picture files, such as [X], or read a "
            "folder with convkernels.data.load"
        )
    is_list = isinstance(X, list | tuple) or getattr(X, "ndim", None) == 1
    return is_list and len(X) > 0 and all(map(is_source, X))
