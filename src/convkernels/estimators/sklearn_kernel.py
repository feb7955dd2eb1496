"""A network's kernel as an object for scikit-learn's own models."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from .._images import as_array
from ..gram import kernel, kernel_diag
from ..layers import Layer
from .inputs import is_flat, unflatten


class ConvKernel(Kernel):
    """A kernel for `GaussianProcessRegressor`, or a callable for `SVC` and `KernelRidge`.

    Those pass flat rows, hence ``image_shape``: (H, W), (H, W, C) or (C, H, W). The other
    parameters are as for `kernel`. ``dtype`` is float64 by default, because scikit-learn's Gaussian
    processes add only 1e-10 to the diagonal. There are no hyperparameters to optimise, but sums and
    products with kernels that have some work as usual.
    """

    def __init__(
        self,
        network: Layer,
        image_shape: Sequence[int],
        kind: str = "nngp",
        flip: bool = False,
        normalize: bool = False,
        dtype: str = "float64",
        backend: str = "auto",
        channel_axis: int | str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.network = network
        self.image_shape = image_shape
        self.kind = kind
        self.flip = flip
        self.normalize = normalize
        self.dtype = dtype
        self.backend = backend
        self.channel_axis = channel_axis
        self.n_jobs = n_jobs

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        others = None if Y is None or Y is X else self._images(Y)
        values = kernel(self.network, self._images(X), others, **self._options).astype(float)
        return (values, np.empty((*values.shape, 0))) if eval_gradient else values

    def diag(self, X: Any) -> np.ndarray:
        return kernel_diag(self.network, self._images(X), **self._options).astype(float)

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"ConvKernel({self.network!r}, {self.image_shape!r}, kind={self.kind!r})"

    @property
    def _options(self) -> dict[str, Any]:
        names = "kind", "flip", "normalize", "dtype", "backend", "n_jobs"
        return {name: getattr(self, name) for name in names} | {"channel_axis": -1}

    def _images(self, X: Any) -> np.ndarray:
        array = as_array(X, "X")
        if not is_flat(array) and array.shape[1:] not in (
            (*self.image_shape,),
            (*self.image_shape, 1),
        ):
            raise ValueError(f"X's images have shape {array.shape[1:]}, not {self.image_shape}")
        rows = np.atleast_2d(array) if is_flat(array) else array.reshape(len(array), -1)
        return unflatten(rows, self.image_shape, self.channel_axis)
