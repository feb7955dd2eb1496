"""The road for a blend. Unlike the others' its method is settled only as it is solved."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...data import resize
from ...data.resizing import shrunk
from ...maps import learning_flops, placeholder
from ...runtime import Runtime
from ...solve import flops
from ...symmetry import check_fits
from .. import linear_cost
from ..cost import Cost, product_rate, solver_rate, timed
from ..fitted import Fitted, lookout_sample
from ..job import Job
from ..lookout import Lookout
from ..method import Method
from ..scales import Design, Scale
from . import survey
from .fitted import BlendFitted, solved, thumbnails
from .parts import Part

_SURVEYED = 600  # pictures
_RANKS = {"low": (32, 128), "medium": (64, 256), "high": (128, 1024)}


def designs(shape: tuple[int, ...], effort: str) -> list[Design]:
    """Each is left out if the pictures are too small for it to see anything new."""
    side, rank = math.sqrt(shape[0] * shape[1]), _RANKS[effort]
    return [
        Design(48, 9, 2, rank),
        Design(24, 0, 2, rank),
        *[Design(24, 7, 2, rank)] * (side > 26),
        *[Design(96, 9, 3, rank)] * (side > 72),
        *[Design(side, 5, 0, rank[:1])] * (side > 48),
    ]


@dataclass(frozen=True, eq=False)
class BlendJob(Job):
    """``method`` has the symmetries to try, and the alpha "auto" if that is open too."""

    designs: list[Design]

    @classmethod
    def of(
        cls, method: Method, runtime: Runtime, images: np.ndarray, test: np.ndarray | None
    ) -> Self:
        assert method.effort is not None
        job = cls(method, runtime, images, test, designs(images.shape[1:], method.effort))
        for group in method.symmetries:
            check_fits(group, images.shape[1:])
        for design in job.designs:
            linear_cost.check_fits(design.plan(job._widest, images.shape), len(images), runtime)
        return job

    def cost(self) -> Cost:
        """As if the dearest symmetry, and half of each scale's time, were chosen."""
        count, base, sample = len(self.images), self._widest, self.images[:16]
        tested = 0 if self.test_images is None else len(self.test_images)
        seen = min(count, _SURVEYED) + (count + tested) / 2
        seconds, width, rate = 0.0, 0, product_rate(base.dtype)
        for design in self.designs:
            plan = design.plan(base, self.images.shape)
            method = design.method(base, sample.shape[1:])
            steps = method.fit_preprocessing(resize(sample, shrunk(sample.shape[1:], design.side)))
            scale = Scale.of(steps, placeholder(plan))
            each = min(timed(partial(scale.grids, sample, self.runtime)) for _ in range(2))
            seconds += seen * each / len(sample) + learning_flops(plan, count) / rate
            width = max(width, plan.width)
        surveyed, tried = min(count, _SURVEYED), 8 * len(self.designs) * len(self.method.symmetries)
        solving = 2 * flops(count) + tried * surveyed**2 * (4 * surveyed + width / 3)
        values = tried * surveyed**2 + 12 * surveyed * width + 5 * count * width + 8 * count**2
        return Cost(count * width, seconds, solving / solver_rate(), 4 * values, 0)

    def check(self) -> float:
        return 0.0

    def scores_on_test(self, fitted: Fitted) -> np.ndarray:
        assert self.test_images is not None
        return fitted.scores(self.test_images, self.runtime)

    def _solve(self, targets: np.ndarray, **known: Any) -> Fitted:
        images, method, runtime = self.images, self.method, self.runtime
        sampling = known["sampling"]
        if runtime.store is not None:
            warnings.warn("on so few pictures, auto keeps nothing in the store", stacklevel=2)
        chosen = np.sort(np.random.default_rng(method.seed).permutation(len(images))[:_SURVEYED])
        scales = [design.learn(self._widest, images, runtime) for design in self.designs]
        normalizing = (False, True) if method.normalize else (False,)
        kernels = survey.candidates(scales, method.symmetries, normalizing, images[chosen], runtime)
        # Each measurement counts alike, whatever its unit.
        units = np.ones(1) if "classes" in known else np.maximum(targets.std(axis=0), 1e-300)
        alpha = None if isinstance(method.alpha, str) else method.alpha
        verdict = survey.judge(kernels, targets[chosen] / units, sampling[chosen], alpha)
        del kernels

        symmetry, used = verdict.choices[0].symmetry, sorted({c.scale for c in verdict.choices})
        scales, parts = [scales[k].with_map(symmetry=symmetry) for k in used], []
        for index, scale in enumerate(scales):
            grids = scale.grids(images, runtime)
            for choice in (each for each in verdict.choices if each.scale == used[index]):
                rows = scale.rows(grids, choice.cells)
                parts.append(Part.fit(choice._replace(scale=index), rows))
        allowance = np.zeros(targets.shape)
        allowance[chosen] = verdict.allowance * units
        network = self.designs[used[0]].method(method, images.shape[1:]).networks[0]
        settled = replace(method, networks=(network,), symmetries=(symmetry,))
        known |= {"method": settled, "scales": scales, "parts": parts, "allowance": allowance}
        known |= solved(parts, targets, verdict.alpha, sampling, runtime)
        sample, its_sampling = lookout_sample(images, sampling)
        watching = Lookout.fit(sample, symmetry, its_sampling, runtime)
        return BlendFitted(
            targets=targets, thumbnails=thumbnails(images), watching=watching, **known
        )

    @property
    def _widest(self) -> Method:
        """Landmarks are learned from every view that may be chosen."""
        return replace(self.method, symmetries=self.method.symmetries[-1:])
