"""One tile of a kernel: a back end's raw values, averaged over flips, normalised and checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from .._machine import thread_count
from .._progress import Advance
from ..backends import Engine, open_engine
from ..plan import make_plan
from ..runtime import Runtime
from .dense import ReferenceEngine
from .spec import KINDS, KernelSpec

# Squared, and with the drift that the planner allows, pixels within these stay in range.
_PIXEL_RANGE = {"float32": 1e12, "float64": 1e70}
_MOST_WHOLE_CHANNELS = 128


class OutOfRange(ValueError):
    """The kernel's values are too large or too small for their dtype."""


def _ignore(amount: float) -> None:
    pass


@dataclass
class Operand:
    """A block of images, ready for the back end."""

    batch: Any
    flipped: Any = None
    diagonal: np.ndarray | None = None  # (outputs, N), before normalising


class Evaluator:
    """Computes a spec's tiles for images of one shape. A tile depends on its two blocks alone."""

    def __init__(self, spec: KernelSpec, image_shape: tuple[int, ...], runtime: Runtime) -> None:
        self.spec = spec
        height, width, channels = (
            spec.features.output_shape(image_shape) if spec.features else image_shape
        )
        self.plan = make_plan(spec.networks, (height, width, channels))
        # A few channels are quicker made whole than multiplied in chunks by BLAS.
        self._whole_features = spec.features if channels <= _MOST_WHOLE_CHANNELS else None
        chunked = None if self._whole_features else spec.features
        self.values_per_image = math.prod(image_shape if chunked else self.plan.image_shape)
        self.engine: Engine
        threads = thread_count(runtime.n_jobs)
        if runtime.backend == "reference":
            self.dtype = "float64"
            self.engine = ReferenceEngine(spec.networks, self.plan.image_shape, chunked)
        else:
            self.dtype = spec.dtype if self.plan.fits_float32 else "float64"
            ntk = "ntk" in spec.kinds
            self.engine = open_engine(runtime.backend, self.plan, ntk, self.dtype, threads, chunked)
        # K(x, Fz) = K(Fx, z) and K(Fx, Fz) = K(x, z) only if the network is equivariant.
        self.flip_terms = 1 if not any(spec.flips) else 2 if self.plan.flip_equivariant else 4

    def check_pixels(self, images: np.ndarray, name: str) -> None:
        """Refuse images whose products would silently overflow or vanish."""
        if images.dtype.kind != "f" and images.dtype.itemsize <= 4:
            return
        axes, limit = (1, 2, 3), _PIXEL_RANGE[self.dtype]
        peaks = np.maximum(images.max(axes).astype(float), -images.min(axes).astype(float))
        for index in np.flatnonzero((peaks > limit) | ((peaks > 0) & (peaks < 1 / limit)))[:1]:
            raise ValueError(
                f"the pixels of {name}[{index}] reach {peaks[index]:.1e}, which is out of range "
                f"for a {self.dtype} kernel; rescale them{self._or_wider}"
            )

    def prepare(self, images: np.ndarray, diagonal: np.ndarray | None = None) -> Operand:
        """``diagonal`` spares finding it again, for a block that was prepared before."""
        images = np.asarray(images, self.dtype)
        flipped = self._batch(images[:, :, ::-1]) if self.flip_terms > 1 else None
        operand = Operand(self._batch(images), flipped, diagonal)
        if self.spec.normalize and diagonal is None:
            operand.diagonal = self._raw_diagonal(operand, _ignore)
        return operand

    def _batch(self, images: np.ndarray) -> Any:
        if self._whole_features:
            with threadpool_limits(1, "blas"):  # so that rounding is the same on any number
                images = np.concatenate([self._whole_features.chunk(x[None], 0) for x in images])
        return self.engine.prepare(images)

    def diagonal(self, x: Operand, advance: Advance = _ignore) -> np.ndarray:
        """K(x, x), of shape (outputs, N)."""
        if x.diagonal is None:
            return self._cast(self._raw_diagonal(x, advance))
        advance(x.diagonal.shape[1])
        return self._cast(x.diagonal > 0)

    def tile(self, x: Operand, z: Operand | None, advance: Advance = _ignore) -> np.ndarray:
        """K(x, z), of shape (outputs, M, N). Without ``z``, K(x, x) from one triangle."""
        symmetric, z = z is None, z or x
        values = self._augment(
            lambda a, b, step: self.engine.cross(a, b, symmetric, step), x, z, advance
        )
        if x.diagonal is not None and z.diagonal is not None:
            # An image whose kernel is 0, such as a black one without biases, stays at 0.
            for axis, diagonal in ((2, x.diagonal), (1, z.diagonal)):
                root = np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
                values /= np.expand_dims(root, axis)
            if symmetric:
                np.einsum("kii->ki", values)[...] = x.diagonal > 0
        result = self._cast(values)
        if symmetric:
            np.copyto(result, result.transpose(0, 2, 1), where=~np.tri(result.shape[1], dtype=bool))
        return result

    def _raw_diagonal(self, x: Operand, advance: Advance) -> np.ndarray:
        return self._finite(self._augment(self.engine.paired, x, x, advance))

    def _augment(
        self,
        run: Callable[[Any, Any, Advance], np.ndarray],
        x: Operand,
        z: Operand,
        advance: Advance,
    ) -> np.ndarray:
        """The spec's outputs. With a flip, the augmented kernel of Li et al., section 4."""
        planes = [KINDS.index(kind) for kind in self.spec.kinds]
        terms = [
            (x.batch, z.batch),
            (x.flipped, z.batch),
            (x.batch, z.flipped),
            (x.flipped, z.flipped),
        ]
        plain, *others = (
            run(a, b, lambda pairs: advance(pairs / self.flip_terms))[:, planes]
            for a, b in terms[: self.flip_terms]
        )
        if others:
            mean = sum(others, plain) / self.flip_terms
            plain = np.stack([mean if flip else plain for flip in self.spec.flips], axis=2)
        return plain.reshape(len(self.spec.outputs), *plain.shape[3 if others else 2 :])

    def _finite(self, values: np.ndarray) -> np.ndarray:
        if not np.isfinite(values).all():
            raise OutOfRange(
                f"the kernel overflowed {self.dtype}; scale down the images or the network's "
                f"variances{self._or_wider}"
            )
        return values

    def _cast(self, values: np.ndarray) -> np.ndarray:
        axes, info = tuple(range(1, values.ndim)), np.finfo(self.spec.dtype)
        for peak in self._finite(np.maximum(values.max(axes) * 1.0, values.min(axes) * -1.0)):
            if peak > float(info.max) or 0 < peak < float(info.tiny):
                raise OutOfRange(
                    f"the kernel's values, about {peak:.0e}, are out of {info.dtype}'s range; "
                    "pass normalize=True or dtype='float64'"
                )
        return values.astype(self.spec.dtype, order="C")

    @property
    def _or_wider(self) -> str:
        return ", or pass dtype='float64'" if self.dtype == "float32" else ""
