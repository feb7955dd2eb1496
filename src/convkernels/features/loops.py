"""The renderer for the CPU: compiled loops, in place of the array code that would miss the cache.

They are imported when they are first needed, since LLVM is slow to load.
"""

from functools import partial
from typing import Any

import numpy as np

from ..exact.backends import arrays
from ..gp.matrix import spans
from .plain import remembered
from .renderer import Multiplier, Renderer
from .roots import Windows, schedule
from .steps import Embed

# A block of products is 4 MB in float32. BLAS copies both factors for each call, which a thinner
# block would not repay, and a larger one would leave the cache before the activation reads it.
_POSITIONS, _LANDMARKS = 2048, 512


class Loops(Renderer):
    """Overrides 8-bit products, an activation with its pool, windows' moments and their roots."""

    def multiplier(self, rows: np.ndarray) -> Multiplier:
        from ..exact.backends.cpu import eight_bit

        if rows.dtype != np.int8 or not eight_bit.is_quick():
            return super().multiplier(rows)
        return partial(eight_bit.multiply, right=eight_bit.Panels(rows))

    def embed(self, step: Embed, x: np.ndarray) -> np.ndarray:
        from ..exact.backends.cpu.embedding import LANDMARKS_AT_ONCE, activate_and_pool

        (height, width, _), (landmarks, z, pools) = step.inputs, _tables(step, x.dtype)
        # Few landmarks leave room for more positions, and threads then wait less for Python.
        positions = _POSITIONS * min(max(_LANDMARKS // len(landmarks), 1), 4)
        count = min(max(positions // (height * width), 1), len(x))
        chunk = _LANDMARKS * _POSITIONS // max(height * width, _POSITIONS)
        chunk = max(chunk // LANDMARKS_AT_ONCE, 1) * LANDMARKS_AT_ONCE
        out = np.empty((len(x), *step.shape[:2], len(landmarks)), x.dtype)
        room = np.empty(count * height * width * chunk, x.dtype)
        for images in spans(len(x), count):
            vectors, summaries = step.vectors(x[images], self)
            for part in spans(len(landmarks), chunk):
                rank = part.stop - part.start
                products = room[: len(vectors) * rank].reshape(-1, rank)
                np.matmul(vectors, landmarks[part].T, products)
                block, own = products.reshape(-1, height, width, rank), out[images, ..., part]
                activate_and_pool(step.recipe, block, summaries, z[:, part], pools, own)
        return out[..., : step.shape[2]]

    def window_moments(self, windows: Windows, vectors: np.ndarray) -> np.ndarray:
        from ..exact.backends.cpu import symmetric

        return symmetric.window_moments(vectors, windows.places, windows.weights)

    def newton_schulz(self, matrices: np.ndarray) -> np.ndarray:
        from ..exact.backends.cpu import symmetric

        return symmetric.newton_schulz(matrices, schedule())


@remembered
def _tables(step: Embed, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, Any]:
    """The landmarks padded to fill the loop's lanes, their summaries, and the pool's terms."""
    from ..exact.backends.cpu.embedding import LANDMARKS_AT_ONCE, SparsePool

    landmarks = np.asarray(step.landmarks, dtype)
    landmarks = np.pad(landmarks, ((0, -len(landmarks) % LANDMARKS_AT_ONCE), (0, 0)))
    pools = step.pool and [SparsePool(m.astype(dtype)) for m in (step.pool.rows, step.pool.cols)]
    return landmarks, arrays.summaries(np, step.recipe, landmarks), pools
