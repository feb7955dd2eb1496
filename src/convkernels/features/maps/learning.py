"""Learning a map's landmarks and mixes from a sample of images, step by step and without labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..._support.machine import thread_count
from ..._support.progress import Advance, track
from ..._support.runtime import Runtime
from ..._support.symmetry import GROUPS, view
from ..._support.threads import in_batches
from ..directions import ROUNDS, principal, principal_flops
from ..landmarks import nystrom
from ..loops import Loops
from ..steps import Embed, Join, Mix, Step, leaves, through
from .feature_map import FeatureMap, batch_size, out_of_range, patch_features

_LEAST_IMAGES = 500
_SAMPLE_BYTES = 1e9  # for the sample, at its widest
_PATCHES_PER_LANDMARK, _LEAST_PATCHES = 12, 20_000
_PIXELS_PER_CHANNEL, _LEAST_PIXELS = 4, 20_000  # for principal components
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
    sample = sample[rng.permutation(len(sample))]
    sample = patch_features(Loops(), plan.features, sample) if plan.features else sample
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
    """Takes a sample through the planned steps, and learns each from what reaches it."""

    def __init__(self, rng: np.random.Generator, dtype: str, threads: int, advance: Advance):
        self.rng, self.dtype, self.threads, self.advance = rng, dtype, threads, advance

    def steps(self, planned: Sequence[Step], sample: np.ndarray) -> tuple[Step, ...]:
        """The sample is taken through the learned steps only when a later one needs it."""
        learned: list[Step] = []
        taken = 0
        while len(learned) < len(planned):
            step, *rest = planned[len(learned) :]
            if isinstance(step, Embed | Mix | Join):
                sample, taken = self._run(learned[taken:], sample), len(learned)
            match step, rest:
                case Embed() as embed, [Mix() as mix, *_]:
                    learned += self._activation(embed, mix, sample)
                case Mix() as mix, _:
                    pixels = self._some(sample, _pixels_wanted(mix.channels))
                    learned.append(replace(mix, matrix=principal(pixels, mix.shape[2])))
                case Join() as join, _:
                    body, shortcut = (self.steps(b, sample) for b in (join.body, join.shortcut))
                    learned.append(replace(join, body=body, shortcut=shortcut))
                case _:
                    learned.append(step)
            self.advance(isinstance(learned[-1], Mix))
        return tuple(learned)

    def _run(self, steps: Sequence[Step], sample: np.ndarray, each: int = 0) -> np.ndarray:
        """The steps' output, or with ``each``, only so many random pixels of each image's."""
        if not steps:
            return sample
        last, order = steps[-1], None
        if 0 < each < last.pixels:
            order = self.rng.permuted(np.tile(np.arange(last.pixels), (len(sample), 1)), axis=1)

        def run(images: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                values = through(steps, sample[images], Loops())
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

    def _activation(self, embed: Embed, mix: Mix, sample: np.ndarray) -> tuple[Embed, Mix]:
        wanted = _patches_wanted(embed.shape[2])
        gathered = self._run(
            [embed.patches] if embed.patches else [], sample, -(-wanted // len(sample))
        )
        embed, matrix = nystrom(embed, self._some(gathered, wanted), wanted)
        matrix = matrix.astype(self.dtype)
        if not mix.is_square:
            wanted = _pixels_wanted(mix.channels)
            whole = [embed, Mix(embed.shape, mix.channels, matrix)]
            # Neighbouring pixels are alike, so only one in four of an image's is taken.
            images = sample[: math.ceil(wanted / max(embed.pixels // 4, 1))]
            pixels = self._some(self._run(whole, images, -(-wanted // len(images))), wanted)
            matrix = matrix @ principal(pixels, mix.shape[2])
        return embed, replace(mix, matrix=matrix)


def _pixels_wanted(channels: int) -> int:
    return max(_LEAST_PIXELS, _PIXELS_PER_CHANNEL * channels)
