"""A network's kernel as an object for scikit-learn's own models."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Hyperparameter, Kernel

from .._support.images import as_array
from ..exact.gram import kernel, kernel_diag
from ..exact.shapes import axes_of
from ..exact.variances import with_variances
from ..layers import Layer
from .inputs import is_flat, unflatten

Variances = float | Sequence[float] | None
Bounds = tuple[float, float] | str

# In a variance's logarithm. A central difference is then good to about 1e-8 times depth squared.
_STEP = 1e-4


class ConvKernel(Kernel):
    """A kernel for `GaussianProcessRegressor`, or a callable for `SVC` and `KernelRidge`.

    Those pass flat rows, hence ``image_shape``: (H, W), (H, W, C) or (C, H, W); (L, C) for
    signals; None for vectors. The other parameters are as for `kernel`. ``dtype`` is float64 by
    default, because scikit-learn's Gaussian processes add only 1e-10 to the diagonal.

    Parameters
    ----------
    weight_var, bias_var : float or list of float, optional
        In place of the network's own: one value for all its `Conv` and `Dense` layers, or one for
        each. Those that are given are hyperparameters, which a Gaussian process fits by marginal
        likelihood; by default there are none. Each costs two more kernels in float64 for each step.
    weight_var_bounds, bias_var_bounds : (float, float) or "fixed"
        The range to search.
    """

    def __init__(
        self,
        network: Layer,
        image_shape: Sequence[int] | None,
        kind: str = "nngp",
        flip: bool = False,
        normalize: bool = False,
        dtype: str = "float64",
        backend: str = "auto",
        channel_axis: int | str = "auto",
        n_jobs: int | None = None,
        *,
        symmetry: str | None = None,
        weight_var: Variances = None,
        bias_var: Variances = None,
        weight_var_bounds: Bounds = (1e-2, 1e3),
        bias_var_bounds: Bounds = (1e-5, 1e2),
    ) -> None:
        self.network = network
        self.image_shape = image_shape
        self.kind = kind
        self.flip = flip
        self.symmetry = symmetry
        self.normalize = normalize
        self.dtype = dtype
        self.backend = backend
        self.channel_axis = channel_axis
        self.n_jobs = n_jobs
        self.weight_var = weight_var
        self.bias_var = bias_var
        self.weight_var_bounds = weight_var_bounds
        self.bias_var_bounds = bias_var_bounds

    @property
    def hyperparameters(self) -> list[Hyperparameter]:
        found = []
        for name, value in self._variances.items():
            each = Hyperparameter(name, "numeric", getattr(self, f"{name}_bounds"), np.size(value))
            if not each.fixed and not np.min(value) > 0:
                raise ValueError(
                    f"{name} is fitted by its logarithm, so it must start above 0, got {value}; "
                    f"or pass {name}_bounds='fixed'"
                )
            found.append(each)
        return found

    @property
    def fitted_network(self) -> Layer:
        """The network, with this kernel's variances in it."""
        return with_variances(self.network, **self._variances)

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        images, others = self._images(X), None if Y is None or Y is X else self._images(Y)
        values = kernel(self.fitted_network, images, others, **self._options).astype(float)
        if not eval_gradient:
            return values
        # scikit-learn wants every entry's derivative, where a backward pass gives only their sum.
        slopes = np.zeros((*values.shape, self.n_dims))
        options: dict[str, Any] = self._options | {"dtype": "float64"}
        for k, sign in product(range(self.n_dims), (1, -1)):
            moved = self.clone_with_theta(self.theta + sign * _STEP * np.eye(self.n_dims)[k])
            slopes[..., k] += sign * kernel(moved.fitted_network, images, others, **options)
        return values, slopes / (2 * _STEP)

    def diag(self, X: Any) -> np.ndarray:
        return kernel_diag(self.fitted_network, self._images(X), **self._options).astype(float)

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        shown = "".join(f", {name}={_short(value)}" for name, value in self._variances.items())
        return f"ConvKernel({self.network!r}, {self.image_shape!r}, kind={self.kind!r}{shown})"

    @property
    def _variances(self) -> dict[str, Any]:
        """Those that were given, each as a number or a list."""
        given = {"weight_var": self.weight_var, "bias_var": self.bias_var}
        return {name: np.squeeze(v).tolist() for name, v in given.items() if v is not None}

    @property
    def _options(self) -> dict[str, Any]:
        names = "kind", "flip", "symmetry", "normalize", "dtype", "backend", "n_jobs"
        return {name: getattr(self, name) for name in names} | {"channel_axis": -1}

    def _images(self, X: Any) -> np.ndarray:
        array = as_array(X, "X")
        shape = () if self.image_shape is None else tuple(self.image_shape)
        if not is_flat(array) and array.shape[1:] not in (shape, (*shape, 1)):
            raise ValueError(f"X's images have shape {array.shape[1:]}, not {self.image_shape}")
        rows = np.atleast_2d(array) if is_flat(array) else array.reshape(len(array), -1)
        return unflatten(rows, self.image_shape, self.channel_axis, axes_of(self.network))


def _short(value: float | list[float]) -> str:
    return f"[{', '.join(map(_short, value))}]" if isinstance(value, list) else f"{value:.3g}"
