"""What every estimator shares: it takes images, as they are or as flat rows, and a cluster."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data

from .._images import as_inputs
from .._shapes import IMAGES, VECTORS, axes_of
from .inputs import is_flat, unflatten


class ImageEstimator(BaseEstimator):
    network: Any
    image_shape: Sequence[int] | None
    channel_axis: int | str
    client: Any

    def _images(self, X: Any, reset: bool, resized: bool = False) -> np.ndarray:
        axes = axes_of(self.network)
        if not is_flat(X):
            return as_inputs(axes, X, self.channel_axis, stacklevel=6)
        rows = validate_data(self, X, reset=reset)
        if not reset and self.image_shape is None and self.image_shape_[0] > 1:
            raise ValueError(
                f"X has flat rows, and the model was fitted on images of shape "
                f"{self.image_shape_}; reshape X, or set image_shape"
            )
        if resized and self.image_shape is None:
            raise ValueError("X has flat rows, which cannot be resized without image_shape")
        if axes == VECTORS and (self._needs_pixels if reset else self.image_shape_[1] > 1):
            axes = IMAGES
        return unflatten(rows, self.image_shape, self.channel_axis, axes)

    @property
    def _needs_pixels(self) -> bool:
        """Whether an option acts along a row, which must then be pixels and not channels."""
        options = (getattr(self, n, None) for n in ("flip", "symmetry", "whitening", "features"))
        return any(option and option != "none" for option in options)

    def _set_shape(self, shape: tuple[int, ...]) -> None:
        self.image_shape_ = shape
        self.n_features_in_ = math.prod(shape if self.image_shape is None else self.image_shape)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "image_shape_")

    # A Dask client is a live connection: clones share it, and pickles leave it behind.

    def __sklearn_clone__(self) -> Self:
        parameters = self.get_params(deep=False) | {"client": None}
        return type(self)(**clone(parameters, safe=False) | {"client": self.client})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
