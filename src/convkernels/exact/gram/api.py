"""The public functions `kernel` and `kernel_diag`."""

import math
import sys
import warnings
from typing import Any, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike

from ..._support.images import as_inputs
from ..._support.machine import available_memory, size_text
from ..._support.progress import showing
from ..._support.runtime import Runtime
from ..._support.symmetry import group_name
from ...layers import Layer
from ..preprocessing import PatchFeatures
from ..shapes import axes_of
from .spec import KernelSpec, dtype_name
from .tiles import Gram

Kinds = tuple[str, ...] | list[str]
Arrays = tuple[np.ndarray, ...]


class _Options(TypedDict, total=False):
    """For the overloads, which say that the result's type follows ``kind``."""

    flip: bool
    symmetry: str | None
    normalize: bool
    dtype: DTypeLike
    backend: str
    channel_axis: int | str
    features: PatchFeatures | None
    n_jobs: int | None
    progress: bool | None


@overload
def kernel(
    net: Layer,
    X: Any,
    Z: Any = None,
    *,
    kind: str = ...,
    client: Any = None,
    **options: Unpack[_Options],
) -> np.ndarray: ...
@overload
def kernel(
    net: Layer,
    X: Any,
    Z: Any = None,
    *,
    kind: Kinds,
    client: Any = None,
    **options: Unpack[_Options],
) -> Arrays: ...
def kernel(
    net: Layer,
    X: Any,
    Z: Any = None,
    *,
    kind: str | Kinds = "nngp",
    flip: bool = False,
    symmetry: str | None = None,
    normalize: bool = False,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    channel_axis: int | str = "auto",
    features: PatchFeatures | None = None,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> np.ndarray | Arrays:
    """The exact kernel of an infinitely wide network.

    Parameters
    ----------
    net : Layer
        A network that ends with a single pixel, usually by `Dense` or `GlobalAvgPool`.
    X, Z : array or tensor of shape (N, H, W), (N, H, W, C) or (N, C, H, W)
        Images of any real dtype, taken as they are. Without ``Z``, one triangle is computed and
        mirrored. A network with no convolution or pool takes (N, F) vectors too, and one with a
        size such as ``(5,)`` takes (N, L, C) or (N, L) signals.
    kind : "nngp", "ntk", or a tuple of them
        The Gaussian process's covariance, or the neural tangent kernel. Both together take about
        as long as the NTK alone.
    flip : bool
        Average over horizontal flips, which equals adding the mirrored images to the data.
    symmetry : "none", "mirror", "mirrors", "turns" or "all", optional
        The same for a larger group: both mirrors, quarter turns, or all eight views.
    normalize : bool
        Divide by √(K(x, x)·K(z, z)). Where that is 0, as for a black image, the result is 0.
    dtype : "float32" or "float64"
    backend : "auto", "cpu", "cuda" or "reference"
        "auto" uses a GPU if one works. "reference" is the slow, dense float64 recursion.
    channel_axis : "auto", 1 or -1
        "auto" raises an error unless one reading alone is plausible.
    features : PatchFeatures, optional
        Fitted patch features, applied before the network.
    n_jobs : int, optional
        The most threads to use. By default, all the cores that the process may use.
    client : dask.distributed.Client, optional
        Spread the tiles over this cluster.
    progress : bool, optional
        Whether long work shows its progress. By default it does in terminals and notebooks.

    Returns
    -------
    ndarray of shape (len(X), len(Z)), or a tuple with one for each of several kinds
    """
    group = group_name(flip, symmetry)
    spec = KernelSpec((net,), _kinds(kind), (group,), normalize, dtype_name(dtype), features)
    _warn_of_gradients(X, Z)
    x = as_inputs(axes_of(net), X, channel_axis, "X", gpu=True)
    z = None if Z is None or Z is X else as_inputs(axes_of(net), Z, channel_axis, "Z", gpu=True)
    gram = Gram(spec, x, z, Runtime(backend, n_jobs, client))
    if (size := math.prod(gram.shape) * np.dtype(dtype).itemsize) > available_memory():
        raise ValueError(
            f"a {gram.shape[1]:,} × {gram.shape[2]:,} matrix takes {size_text(size)}, more than "
            f"the {size_text(available_memory())} available; keep it on disk, with an estimator's "
            "store= or `convkernels gram`"
        )
    with showing(progress):
        matrices = gram.to_array()
    return matrices[0] if isinstance(kind, str) else tuple(matrices)


@overload
def kernel_diag(
    net: Layer, X: Any, *, kind: str = ..., **options: Unpack[_Options]
) -> np.ndarray: ...
@overload
def kernel_diag(net: Layer, X: Any, *, kind: Kinds, **options: Unpack[_Options]) -> Arrays: ...
def kernel_diag(
    net: Layer,
    X: Any,
    *,
    kind: str | Kinds = "nngp",
    flip: bool = False,
    symmetry: str | None = None,
    normalize: bool = False,
    dtype: DTypeLike = "float32",
    backend: str = "auto",
    channel_axis: int | str = "auto",
    features: PatchFeatures | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> np.ndarray | Arrays:
    """K(x, x) for each image, of shape (len(X),), at linear cost. See `kernel` for the options."""
    group = group_name(flip, symmetry)
    spec = KernelSpec((net,), _kinds(kind), (group,), normalize, dtype_name(dtype), features)
    _warn_of_gradients(X)
    x = as_inputs(axes_of(net), X, channel_axis, gpu=True)
    with showing(progress):
        diagonals = Gram(spec, x, None, Runtime(backend, n_jobs)).diagonal()
    return diagonals[0] if isinstance(kind, str) else tuple(diagonals)


def _kinds(kind: str | Kinds) -> tuple[Any, ...]:
    """Anything but a kind, or some kinds, is left for the spec to refuse."""
    return tuple(kind) if isinstance(kind, tuple | list) and kind else (kind,)


def _warn_of_gradients(*inputs: Any) -> None:
    torch: Any = sys.modules.get("torch")  # without it there are no tensors
    if not hasattr(torch, "Tensor") or not torch.is_grad_enabled():
        return
    if any(isinstance(each, torch.Tensor) and each.requires_grad for each in inputs):
        warnings.warn(
            "these images require a gradient, and none passes through this function; use "
            "convkernels.nn.kernel for one, or pass images.detach()",
            stacklevel=3,
        )
