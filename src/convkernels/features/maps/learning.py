"""Learning a map's landmarks and mixes from a sample of images, step by step and without labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.linalg

from ..._support.machine import thread_count
from ..._support.progress import Advance, track
from ..._support.runtime import Runtime
from ..._support.symmetry import GROUPS, view
from ...exact.backends import arrays
from .directions import ROUNDS, k_means, principal, principal_flops, unit
from .feature_map import FeatureMap
from .operations import Way, operation
from .running import batch_size, first_features, in_batches, out_of_range, through
from .steps import Embed, Join, Mix, Step, leaves

_LEAST_IMAGES = 500
_SAMPLE_BYTES = 1e9  # for the sample, at its widest
_PATCHES_PER_LANDMARK, _LEAST_PATCHES = 12, 20_000
_PIXELS_PER_CHANNEL, _LEAST_PIXELS = 4, 20_000  # for principal components
_RIDGE = 1e-4  # on the landmarks' kernel, relative to its diagonal
_VARIANCE_RANGE = {"float32": 1e24, "float64": 1e140}


def learn(
    plan: FeatureMap,
    images: np.ndarray,
    seed: int,
    runtime: Runtime,
    preprocess: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> FeatureMap:
    """``preprocess`` is applied to the sample alone. It all happens on this machine's CPU."""
    rng, views = np.random.default_rng(seed), GROUPS[plan.symmetry]
    chosen = rng.permutation(len(images) * len(views))[: sample_size(plan, len(images))]
    sample = preprocess(images[chosen // len(views)]).astype(plan.dtype)
    sample = np.concatenate(
        [view(sample[chosen % len(views) == k], v) for k, v in enumerate(views)]
    )
    sample = first_features(plan, sample[rng.permutation(len(sample))])
    with track("Landmarks", sum(isinstance(s, Mix) for s in leaves(plan.steps))) as advance:
        learner = _Learner(rng, plan.dtype, thread_count(runtime.n_jobs), advance)
        return replace(plan, steps=learner.steps(plan.steps, sample))


def sample_size(plan: FeatureMap, count: int) -> int:
    """Enough of ``count`` images' views to give every activation its patches."""
    embeds = [step for step in leaves(plan.steps) if isinstance(step, Embed)]
    needs = [(e.shape[2], e.inputs[0] * e.inputs[1]) for e in embeds]
    least = max((math.ceil(rank / pixels) for rank, pixels in needs), default=1)
    wanted = [_LEAST_IMAGES] + [_PATCHES_PER_LANDMARK * rank / pixels for rank, pixels in needs]
    mixes = [step for step in leaves(plan.steps) if isinstance(step, Mix) and not step.is_square]
    wanted += [_PIXELS_PER_CHANNEL * mix.channels / mix.pixels for mix in mixes]
    affordable = max(min(max(wanted), _SAMPLE_BYTES / _held_bytes(plan)), least)
    return min(int(affordable), count * len(GROUPS[plan.symmetry]))


def _held_bytes(plan: FeatureMap) -> int:
    """For each image of the sample. An `Embed`'s output is mixed at once, and never held."""
    values = [math.prod(s.shape) for s in leaves(plan.steps) if not isinstance(s, Embed)]
    return max(values) * np.dtype(plan.dtype).itemsize


def learning_flops(plan: FeatureMap, count: int) -> float:
    """Roughly, as operations of a float32 matrix product."""
    images, steps = sample_size(plan, count), list(leaves(plan.steps))
    total = 0.0
    for step, following in pairwise(steps):
        if isinstance(step, Embed):
            rank, length = step.shape[2], step.subspace or step.inputs[2]
            patches = min(_patches_wanted(rank), images * step.inputs[0] * step.inputs[1])
            total += 2 * ROUNDS * patches * rank * (length + 50) + 3 * rank**3
            if isinstance(following, Mix) and not following.is_square:
                total += 2 * _pixels_wanted(rank) * rank**2 + principal_flops(
                    rank, following.shape[2]
                )
                total += images * step.flops
    return total


def working_bytes(plan: FeatureMap, count: int, threads: int) -> int:
    """The most memory that learning the map, or running it, takes."""
    size, sample = np.dtype(plan.dtype).itemsize, sample_size(plan, count)
    embeds = [step for step in leaves(plan.steps) if isinstance(step, Embed)]
    patches = [min(_patches_wanted(e.shape[2]), sample * math.prod(e.inputs[:2])) for e in embeds]
    each = [
        3 * size * n * e.inputs[2] + 14 * e.shape[2] ** 2
        for n, e in zip(patches, embeds, strict=True)
    ]
    mixes = [step for step in leaves(plan.steps) if isinstance(step, Mix) and not step.is_square]
    each += [2 * size * _pixels_wanted(m.channels) * m.channels + 20 * m.channels**2 for m in mixes]
    batch = batch_size(plan.steps, plan.dtype) * plan.image_bytes
    blocks = [size * math.prod(e.inputs[:2]) * (2 * e.inputs[2] + 64) for e in embeds]
    running = threads * (4 * batch + max(blocks, default=0))
    return plan.size_bytes + running + sample * _held_bytes(plan) + max(each, default=0)


def placeholder(plan: FeatureMap) -> FeatureMap:
    """The map with arbitrary values in place of learned ones, for timing."""
    rng = np.random.default_rng(0)

    def drawn(rows: int, columns: int) -> np.ndarray:
        return rng.random((rows, columns), np.float32) / np.float32(max(rows, columns))

    def filled(step: Step) -> Step:
        match step:
            case Embed(subspace=subspace, inputs=(_, _, channels)):
                basis = drawn(channels, subspace) if subspace else None
                return replace(
                    step, basis=basis, landmarks=drawn(step.shape[2], subspace or channels)
                )
            case Mix():
                return replace(step, matrix=drawn(step.channels, step.shape[2]))
            case Join(body=body, shortcut=shortcut):
                return replace(step, body=(*map(filled, body),), shortcut=(*map(filled, shortcut),))
        return step

    return replace(plan, steps=tuple(map(filled, plan.steps)))


def _patches_wanted(rank: int) -> int:
    return max(_LEAST_PATCHES, _PATCHES_PER_LANDMARK * rank)


class _Learner:
    def __init__(self, rng: np.random.Generator, dtype: str, threads: int, advance: Advance):
        self.rng, self.dtype, self.threads, self.advance = rng, dtype, threads, advance

    def steps(self, planned: Sequence[Step], sample: np.ndarray) -> tuple[Step, ...]:
        """The sample is taken through the learned steps only when a later one needs it."""
        learned: list[Step] = []
        taken = 0
        for step in planned:
            previous = learned[-1] if learned else None
            if isinstance(step, Mix) and isinstance(previous, Embed):
                step = self._unmix(step, previous, sample)
            elif isinstance(step, Embed | Mix | Join):
                sample, taken = self._run(learned[taken:], sample), len(learned)
                if isinstance(step, Embed):
                    step = self._embed(step, sample)
                elif isinstance(step, Mix):
                    pixels = self._some(sample, _pixels_wanted(step.channels))
                    step = replace(step, matrix=principal(pixels, step.shape[2]))
                else:
                    body, shortcut = (self.steps(b, sample) for b in (step.body, step.shortcut))
                    step = replace(step, body=body, shortcut=shortcut)
            learned.append(step)
            self.advance(isinstance(step, Mix))
        return tuple(learned)

    def _run(self, steps: Sequence[Step], sample: np.ndarray, each: int = 0) -> np.ndarray:
        """The steps' output, or with ``each``, only so many random pixels of each image's."""
        if not steps:
            return sample
        way = Way(np, self.dtype, fused=True)
        operations, last = [operation(step, way) for step in steps], steps[-1]
        order = None
        if 0 < each < last.pixels:
            order = self.rng.permuted(np.tile(np.arange(last.pixels), (len(sample), 1)), axis=1)

        def run(images: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                values = through(operations, sample[images])
            if order is None:
                return values
            rows, cols = np.divmod(order[images, :each], last.shape[1])
            return values[np.arange(len(images))[:, None], rows, cols][:, :, None]

        return in_batches(run, np.arange(len(sample)), batch_size(steps, self.dtype), self.threads)

    def _some(self, values: np.ndarray, count: int) -> np.ndarray:
        """At most ``count`` of the pixels' vectors, in random order."""
        vectors = values.reshape(-1, values.shape[3])
        vectors = vectors[self.rng.permutation(len(vectors))[:count]]
        peak, limit = float(np.abs(vectors).max()), _VARIANCE_RANGE[self.dtype] ** 0.5
        if not (peak == 0 or 1 / limit < peak < limit):
            raise out_of_range(self.dtype)
        return vectors

    def _embed(self, step: Embed, sample: np.ndarray) -> Embed:
        rank, homogeneous = step.shape[2], step.factor is not None
        wanted = _patches_wanted(rank)
        gathered = self._run(
            [step.patches] if step.patches else [], sample, -(-wanted // len(sample))
        )
        patches = self._some(gathered, wanted)
        if homogeneous:  # only a landmark's direction matters, and a blank patch has none
            patches = unit(patches[np.argsort(~patches.any(axis=1), kind="stable")])
        basis = None
        if step.subspace:
            basis = principal(patches, step.subspace)
            patches = patches @ basis
        return replace(step, basis=basis, landmarks=k_means(patches, rank, homogeneous))

    def _unmix(self, step: Mix, embed: Embed, sample: np.ndarray) -> Mix:
        """With L Lᵀ the landmarks' kernel, κ(x, Z) L⁻ᵀ is x's projection on their span."""
        assert embed.landmarks is not None
        recipe = arrays.alone(embed.formula, embed.parameter, embed.coefficients)
        z = arrays.summaries(np, recipe, landmarks := embed.landmarks.astype(float))
        kernel = landmarks @ landmarks.T
        for start in range(0, len(kernel), 256):  # in place, since it can be large
            rows = slice(start, start + 256)
            kernel[rows] = arrays.activate(np, recipe, kernel[rows], z[:, rows], z)
        diagonal = np.einsum("ii->i", kernel)
        diagonal += _RIDGE * np.where(diagonal > 0, diagonal, 1)
        upper = scipy.linalg.cholesky(kernel.T, overwrite_a=True, check_finite=False)
        inverse = scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0]
        matrix = np.multiply(inverse, math.sqrt(embed.factor or 1), out=inverse).astype(self.dtype)
        if not step.is_square:
            wanted = _pixels_wanted(step.channels)
            whole = [embed, Mix(embed.shape, step.channels, matrix)]
            # Neighbouring pixels are alike, so only one in four of an image's is taken.
            images = sample[: math.ceil(wanted / max(embed.pixels // 4, 1))]
            pixels = self._some(self._run(whole, images, -(-wanted // len(images))), wanted)
            matrix = matrix @ principal(pixels, step.shape[2])
        return replace(step, matrix=matrix)


def _pixels_wanted(channels: int) -> int:
    return max(_LEAST_PIXELS, _PIXELS_PER_CHANNEL * channels)
