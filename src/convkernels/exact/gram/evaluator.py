"""One tile of a kernel: a back end's raw values, averaged over views, normalised and checked."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from ..._support.machine import thread_count
from ..._support.progress import Advance
from ..._support.runtime import Runtime
from ..._support.symmetry import GROUPS, MIRRORED, check_fits, view
from ..._support.threads import blas_limit
from ...layers import Elementwise, leaves
from ..backends import Engine, FeatureMap, HalfFeatures, open_engine
from ..backends.arrays import to_host
from ..backends.cuda import CudaEngine, full_precision, is_out_of_memory, rounds_products
from ..plan import make_plan
from .dense import ReferenceEngine
from .spec import KINDS, KernelSpec

# Squared, and with the drift that the planner allows, pixels within these stay in range.
_PIXEL_RANGE = {"float32": 1e12, "float64": 1e70}

Pending = Callable[[], np.ndarray]  # waits for values that may still be being computed
Result = TypeVar("Result")


class OutOfRange(ValueError):
    """The kernel's values are too large or too small for their dtype."""


def _ignore(amount: float) -> None:
    pass


def _peaks(xp: Any, values: Any) -> Any:
    """The largest size in each row. A GPU is slow to reduce a whole tile to one number."""
    return xp.maximum(values.max(axis=-1), -values.min(axis=-1))


@dataclass
class Operand:
    """A block of images, ready for the back end."""

    images: Any  # as given, in case they must be prepared again for the CPU
    engine: Engine
    batches: dict[int, Any]  # by view
    diagonal: np.ndarray | None = None  # (outputs, N), before normalising


class Evaluator:
    """Computes a spec's tiles for images of one shape. A tile depends on its two blocks alone."""

    def __init__(self, spec: KernelSpec, image_shape: tuple[int, ...], runtime: Runtime) -> None:
        self.spec = spec
        height, width, channels = (
            spec.features.output_shape(image_shape) if spec.features else image_shape
        )
        self.plan = make_plan(spec.networks, (height, width, channels))
        self._whole_features = None if spec.features_in_chunks else spec.features
        chunked: FeatureMap | None = None if self._whole_features else spec.features
        self._chunked = HalfFeatures(chunked) if chunked and spec.products == "float16" else chunked
        self.values_per_image = math.prod(image_shape if chunked else self.plan.image_shape)
        wide = runtime.backend == "reference" or not self.plan.fits_float32
        self.dtype = "float64" if wide else spec.dtype
        self._backend, self._threads = runtime.backend, thread_count(runtime.n_jobs)
        self._falling_back(self._open)
        self._terms = [self._terms_of(name, image_shape) for name in spec.symmetries]
        self.terms = list(dict.fromkeys(chain(*self._terms)))
        self.views = sorted({which for which, _ in self.terms})

    def _open(self) -> None:
        spec, shape = self.spec, self.plan.image_shape
        self.engine: Engine
        if self._backend == "reference":
            self.engine = ReferenceEngine(spec.networks, shape, self._chunked)
        else:
            settings = "ntk" in spec.kinds, self.dtype, self._threads, self._chunked
            self.engine = open_engine(self._backend, self.plan, *settings)
        self.device = self.engine.device if isinstance(self.engine, CudaEngine) else None
        self._xp = self.device.xp if self.device else np
        if self._backend == "auto" and not self.device:
            self._backend = "cpu"
        on_trial = self._backend == "auto"
        if on_trial and spec.features and self.dtype == "float32" and rounds_products(self._xp):
            self._use_cpu("rounds its float32 matrix products to TF32")

    def _use_cpu(self, problem: str) -> None:
        warnings.warn(
            f"the GPU {problem}, so the CPU is used; pass backend='cpu' to start there",
            RuntimeWarning,
            stacklevel=1,
        )
        self._backend = "cpu"
        self._open()

    def _falling_back(self, work: Callable[[], Result]) -> Result:
        """Do the work. If the GPU runs out of memory, "auto" moves to the CPU for good."""
        try:
            return work()
        except (MemoryError, RuntimeError) as error:
            if self._backend not in ("auto", "cuda") or not is_out_of_memory(error):
                raise
            if self._backend == "cuda":
                if "backend='cpu'" in str(error):  # the back end has explained it already
                    raise
                raise MemoryError(
                    f"the GPU ran out of memory ({error}); see with `nvidia-smi` what else is "
                    "using it, or pass backend='cpu'"
                ) from None
        self._use_cpu("ran out of memory")
        return work()

    def _terms_of(self, group: str, image_shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """The views (g, h) over which K(gx, hz) is averaged.

        One h is enough if the network is equivariant, since then K(gx, gz) = K(x, z).
        """
        check_fits(group, image_shape)
        views = GROUPS[group]
        # Patch features have each filter's mirror image, but no other view of it.
        both_axes = self.plan.upside_down_equivariant and self.spec.features is None
        equivariant = self.plan.flip_equivariant and (max(views) <= MIRRORED or both_axes)
        return [(g, h) for h in (views[:1] if equivariant else views) for g in views]

    def check_pixels(self, images: np.ndarray, name: str) -> None:
        """Refuse images whose products would silently overflow or vanish."""
        if images.dtype.kind != "f" and images.dtype.itemsize <= 4:
            return
        axes, limit = (1, 2, 3), _PIXEL_RANGE[self.dtype]
        most, least = (to_host(each).astype(float) for each in (images.max(axes), images.min(axes)))
        peaks = np.maximum(most, -least)
        for index in np.flatnonzero((peaks > limit) | ((peaks > 0) & (peaks < 1 / limit)))[:1]:
            raise ValueError(
                f"the pixels of {name}[{index}] reach {peaks[index]:.1e}, which is out of range "
                f"for a {self.dtype} kernel; rescale them{self._or_wider}"
            )

    def prepare(self, images: np.ndarray, diagonal: np.ndarray | None = None) -> Operand:
        """``diagonal`` spares finding it again, for a block that was prepared before."""
        batches = self._falling_back(lambda: self._batches(images))
        operand = Operand(images, self.engine, batches, diagonal)
        if self.spec.normalize and diagonal is None:
            operand.diagonal = self._raw_diagonal(operand, _ignore)
        return operand

    def _batches(self, images: Any) -> dict[int, Any]:
        images = self._xp.asarray(images if self.device else to_host(images), self.dtype)
        with full_precision(self._xp):
            return {which: self._batch(view(images, which)) for which in self.views}

    def _batch(self, images: np.ndarray) -> Any:
        if self._whole_features and self.device:
            images = self._whole_features.chunk(images, 0, self._xp)
        elif self._whole_features:
            with blas_limit(1):  # so that rounding is the same on any number
                images = np.concatenate([self._whole_features.chunk(x[None], 0) for x in images])
        return self.engine.prepare(images)

    def diagonal(self, x: Operand, advance: Advance = _ignore) -> np.ndarray:
        """K(x, x), of shape (outputs, N)."""
        if x.diagonal is None:
            values = self._raw_diagonal(x, advance)
            self._check_range(_peaks(np, values))
            return values.astype(self.spec.dtype, order="C")
        advance(x.diagonal.shape[1])
        return (x.diagonal > 0).astype(self.spec.dtype, order="C")

    def tile(self, x: Operand, z: Operand | None, advance: Advance = _ignore) -> np.ndarray:
        """K(x, z), of shape (outputs, M, N). Without ``z``, K(x, x) from one triangle."""
        return self.start(x, z, advance)()

    def start(self, x: Operand, z: Operand | None, advance: Advance = _ignore) -> Pending:
        """Begin a `tile`. A GPU goes on with it, and copies it to the host, in the background."""
        return self._falling_back(lambda: self._start(x, z, advance))

    def _start(self, x: Operand, z: Operand | None, advance: Advance) -> Pending:
        xp, symmetric, z = self._xp, z is None, z or x
        values = self._augment(
            lambda a, b, step: self.engine.cross(a, b, symmetric, step), x, z, advance
        )
        if x.diagonal is not None and z.diagonal is not None:
            # An image whose kernel is 0, such as a black one without biases, stays at 0.
            for axis, diagonal in ((2, x.diagonal), (1, z.diagonal)):
                root = np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
                values /= xp.asarray(np.expand_dims(root, axis))
            if symmetric:
                own = xp.arange(values.shape[1])
                values[:, own, own] = xp.asarray(x.diagonal > 0, float)
        with np.errstate(over="ignore"):  # the peaks report it
            result = values.astype(self.spec.dtype, order="C")
        if symmetric:
            result = xp.where(xp.tri(result.shape[1], dtype=bool), result, result.swapaxes(1, 2))
        peaks, matrices = self._download(_peaks(xp, values)), self._download(result)

        def checked() -> np.ndarray:
            self._check_range(peaks())
            return matrices()

        return checked

    def _download(self, array: Any) -> Pending:
        return self.device.download(array) if self.device else lambda: np.ascontiguousarray(array)

    def _raw_diagonal(self, x: Operand, advance: Advance) -> np.ndarray:
        return self._finite(
            self._falling_back(lambda: to_host(self._augment(self.engine.paired, x, x, advance)))
        )

    def _augment(
        self,
        run: Callable[[Any, Any, Advance], np.ndarray],
        x: Operand,
        z: Operand,
        advance: Advance,
    ) -> np.ndarray:
        """The spec's outputs. With a symmetry, the augmented kernel of Li et al., section 4."""
        for operand in (x, z):
            if operand.engine is not self.engine:  # it was prepared before the CPU took over
                operand.engine, operand.batches = self.engine, self._batches(operand.images)
        planes = [KINDS.index(kind) for kind in self.spec.kinds]
        totals: dict[int, np.ndarray] = {}
        for g, h in self.terms:
            values = run(x.batches[g], z.batches[h], lambda pairs: advance(pairs / len(self.terms)))
            for index, terms in enumerate(self._terms):
                if (g, h) == terms[0]:
                    totals[index] = values[:, planes]
                elif (g, h) in terms:
                    totals[index] += values[:, planes]
        means = totals[0][:, :, None]
        if len(self.terms) * len(totals) > 1:
            each = [totals[k] / len(terms) for k, terms in enumerate(self._terms)]
            means = self._xp.stack(each, 2)
        return means.reshape(len(self.spec.outputs), *means.shape[3:])

    def _finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            for layer in chain(*map(leaves, self.spec.networks)):
                if isinstance(layer, Elementwise):
                    raise OutOfRange(
                        "a variance has passed an Elementwise layer's max_variance, which is "
                        f"{layer.max_variance:g} for {layer.function}, or has overflowed; raise "
                        "that limit, or scale down the images or the network's variances"
                    )
            raise OutOfRange(
                f"the kernel overflowed {self.dtype}; scale down the images or the network's "
                f"variances{self._or_wider}"
            )
        return values

    def _check_range(self, peaks: np.ndarray) -> None:
        info = np.finfo(self.spec.dtype)
        for peak in self._finite(peaks).reshape(len(peaks), -1).max(axis=1):
            if peak > float(info.max) or 0 < peak < float(info.tiny):
                raise OutOfRange(
                    f"the kernel's values, about {peak:.0e}, are out of {info.dtype}'s range; "
                    "pass normalize=True or dtype='float64'"
                )

    @property
    def _or_wider(self) -> str:
        return ", or pass dtype='float64'" if self.dtype == "float32" else ""
