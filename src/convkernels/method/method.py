"""What is computed: all that a result depends on, besides the data."""

from dataclasses import dataclass, fields, replace

from .._checks import flag, real
from ..features import ZCA, PatchFeatures
from ..gram import KernelSpec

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
    whitening: ZCA | None = None
    alpha: float | str = DEFAULT_ALPHA

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.outputs:
            raise ValueError("a sweep needs at least one depth, radius, kind and flip")
        object.__setattr__(self, "standardize", flag("standardize", self.standardize))
        object.__setattr__(self, "rescale", real("rescale", self.rescale, 1e-300))
        if self.alpha != "auto":
            real("alpha, unless 'auto',", self.alpha, 0)

    def __str__(self) -> str:
        network, kind, flip = self.outputs[0]
        steps = [step for step in (self.whitening, self.features, network) if step is not None]
        return f"{kind.upper()}{' with flips' * flip}: {' → '.join(map(repr, steps))}"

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
