"""The ensemble of infinitely wide networks, at any time in their training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from .._support.checks import flag, one_of, real
from .._support.machine import available_memory, size_text
from .._support.progress import showing
from .._support.runtime import Runtime
from .._support.symmetry import group_name
from ..data.pictures import Frame
from ..exact.gram import Gram, KernelSpec
from ..exact.gram.spec import KINDS
from ..exact.preprocessing import Preprocessing
from ..gp.flow import Flow
from ..layers import Layer
from ..learning.model import Intake
from ..learning.tasks import Values
from ..presets import lap_net
from .images import ImageEstimator
from .regressor import checked_targets

_SQUARES_HELD = 6  # n × n arrays of float64: two kernels, the eigenvectors and LAPACK's workspace


class GradientFlow(MultiOutputMixin, RegressorMixin, ImageEstimator):
    """Infinitely wide networks, trained by gradient flow on half the mean squared error.

    The error is summed over the outputs and averaged over the n images, so the residuals decay as
    exp(−Θt/n). Gradient descent with a small rate η reaches t = η × steps.

    Parameters
    ----------
    network : Layer, optional
        By default ``presets.lap_net(5)``.
    kind : "ntk" or "nngp"
        Train all the layers, or only the last one's weights and bias.
    alpha : float
        A ridge, added to the diagonal of that kernel as it stands.
    standardize, normalize, flip, symmetry
        As for `KernelRegressor`, but nothing is scaled unless you ask.
    image_shape, channel_axis, dtype, backend, n_jobs, client, progress
        As for `KernelRegressor`.

    Attributes
    ----------
    eigenvalues_ : ndarray
        Those of Θ + alpha·I that are above rounding, ascending. The part of the targets along each
        is learnt in a time of about n / eigenvalue.
    """

    def __init__(
        self,
        network: Layer | None = None,
        kind: str = "ntk",
        alpha: float = 0.0,
        *,
        standardize: bool = False,
        normalize: bool = False,
        flip: bool = False,
        symmetry: str | None = None,
        image_shape: Sequence[int] | None = None,
        channel_axis: int | str = "auto",
        dtype: str = "float64",
        backend: str = "auto",
        n_jobs: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.network = network
        self.kind = kind
        self.alpha = alpha
        self.standardize = standardize
        self.normalize = normalize
        self.flip = flip
        self.symmetry = symmetry
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.dtype = dtype
        self.backend = backend
        self.n_jobs = n_jobs
        self.client = client
        self.progress = progress

    def fit(self, X: Any, y: Any) -> Self:
        """Compute and decompose the kernel of ``X``, for ``y`` of shape (N,) or (N, k)."""
        kinds = ("ntk", "nngp") if one_of("kind", self.kind, KINDS) == "ntk" else ("nngp",)
        network = lap_net(5) if self.network is None else self.network
        group = group_name(self.flip, self.symmetry)
        spec = KernelSpec((network,), kinds, (group,), self.normalize, self.dtype)
        (images, sizes), y = self._training_images(X, Frame()), checked_targets(y)
        alpha = real("alpha", self.alpha, 0)
        Values.encode(y).check_count(images)
        if (size := _SQUARES_HELD * 8 * len(y) ** 2) > (room := available_memory()):
            raise ValueError(
                f"decomposing the kernel of {len(y):,} images takes {size_text(size)}, and "
                f"{size_text(room)} is available; use fewer, or KernelRegressor for the final mean"
            )
        steps = Preprocessing.fit(images, flag("standardize", self.standardize))
        inputs = steps.apply(images, spec.dtype)
        with showing(self.progress):
            tangent, *initial = Gram(spec, inputs, None, self._runtime).to_array("Training kernel")
        self._flow = Flow(tangent, initial[0] if initial else None, y.reshape(len(y), -1), alpha)
        self._steps, self._spec, self._inputs, self._outputs = steps, spec, inputs, y.shape[1:]
        self.eigenvalues_ = self._flow.values
        self._expect(Intake.of(images, sizes is not None, sizes))
        return self

    def predict(
        self, X: Any, t: Any = None, return_std: bool = False, return_cov: bool = False
    ) -> Any:
        """The ensemble's mean at the time ``t``, shaped like y, and on request its spread.

        ``t`` is a number, or an array whose shape then leads that of the results. None is infinity.
        The standard deviation (M,) or covariance (M, M) is over initialisations, and is the same
        for every output.
        """
        check_is_fitted(self)
        if return_std and return_cov:
            raise ValueError("ask for return_std or return_cov, not both")
        times, images, flow = _times(t), self._test_images(X), self._flow
        spec, runtime = self._spec, self._runtime
        inputs = self._steps.apply(images, spec.dtype)
        with showing(self.progress):
            crosses = flow.rotate(Gram(spec, inputs, self._inputs, runtime).to_array("Test kernel"))
            means = np.array([flow.mean(crosses[0], time) for time in times.flat])
            means = means.reshape(*times.shape, len(images), *self._outputs)
            if not (return_std or return_cov):
                return means
            own = Gram(replace(spec, kinds=("nngp",)), inputs, None, runtime)
            (prior,) = own.diagonal() if return_std else own.to_array("Prior")
        spreads = [flow.covariance(crosses[0], crosses[-1], prior, time) for time in times.flat]
        spread = np.reshape(spreads, times.shape + prior.shape)
        return means, np.sqrt(spread) if return_std else spread

    @property
    def _runtime(self) -> Runtime:
        return Runtime(self.backend, self.n_jobs, self.client)


def _times(t: Any) -> np.ndarray:
    times = np.asarray(np.inf if t is None else t)
    if times.dtype.kind not in "iuf" or not (times >= 0).all():
        raise ValueError(f"t must be None, or numbers that are not negative, got {t!r}")
    return times.astype(float)
