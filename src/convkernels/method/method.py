"""What is computed: all that a result depends on, besides the data."""

from dataclasses import dataclass, fields, replace

import numpy as np

from .._checks import flag, real, whole
from ..features import ZCA, PatchFeatures, Preprocessing, Whitening
from ..gram import KernelSpec
from ..maps.feature_map import Components, Ranks

DEFAULT_ALPHA = 5e-5  # the ridge of Li et al.


@dataclass(frozen=True, eq=False)
class Method(KernelSpec):
    """Kernels, what is done to the images before them, and the ridge. See `KernelClassifier`.

    A model has one kernel. A sweep or a trial has several, which are computed in one pass.
    """

    normalize: bool = True
    size: int | tuple[int, int] | None = None
    standardize: bool = True
    rescale: float = 1.0
    whitening: Whitening | None = None
    alpha: float | str = DEFAULT_ALPHA
    rank: Ranks | None = None  # None is the exact engine
    components: Components = None
    seed: int = 0
    effort: str | None = None  # with which "auto" chose it

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.outputs:
            raise ValueError("a sweep needs at least one depth, radius, kind and flip")
        object.__setattr__(self, "standardize", flag("standardize", self.standardize))
        object.__setattr__(self, "rescale", real("rescale", self.rescale, 1e-300))
        if self.alpha != "auto":
            real("alpha, unless 'auto',", self.alpha, 0)
        whole("seed", self.seed, 0)
        if self.rank is None and self.effort is None and self.components is not None:
            raise ValueError("components apply only with a rank")
        if isinstance(self.whitening, ZCA) and {*self.symmetries} - {"none", "mirror"}:
            raise ValueError("ZCA commutes with the mirror alone; for this symmetry use LocalZCA")

    def __str__(self) -> str:
        network, kind, symmetry = self.outputs[0]
        steps = [step for step in (self.whitening, self.features, network) if step is not None]
        views = {"none": "", "mirror": " with flips"}.get(symmetry, f" with symmetry {symmetry!r}")
        engine = "" if self.rank is None else f", approximated at rank {self.rank}"
        return f"{kind.upper()}{views}{engine}: {' → '.join(map(repr, steps))}"

    def fit_preprocessing(self, images: np.ndarray) -> Preprocessing:
        steps = self.standardize, self.rescale, self.whitening, self.features
        return Preprocessing.fit(images, *steps)

    def kernels(self, features: PatchFeatures | None) -> KernelSpec:
        """The engine's part, once the features have been fitted."""
        own = {field.name: getattr(self, field.name) for field in fields(KernelSpec)}
        return replace(KernelSpec(**own), features=features)


def network_input(shape: tuple[int, ...], features: PatchFeatures | None) -> tuple[int, ...]:
    """The (H, W, C) that a network sees of such images, whether or not ``features`` is fitted."""
    if not isinstance(features, PatchFeatures):
        return shape
    if features.filters is not None:
        return features.output_shape(shape)
    return *(max(side - features.size + 1, 1) for side in shape[:2]), 4 * features.patches
