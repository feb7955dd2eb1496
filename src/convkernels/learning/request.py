"""What the caller has fixed. None means open."""

from dataclasses import dataclass, replace
from typing import Any

from .._support.checks import flag, one_of, real, whole
from .._support.symmetry import GROUPS
from ..exact.gram import KernelSpec
from ..exact.gram.spec import dtype_name
from ..exact.preprocessing import ZCA, PatchFeatures, Whitening
from ..features.maps.feature_map import Components, Ranks
from ..layers import Layer
from .kernels import precomputed

DEFAULT_ALPHA = 5e-5  # the ridge of Li et al.
EFFORTS = "low", "medium", "high"


@dataclass(frozen=True, eq=False)
class Request:
    """See `KernelClassifier`. A sweep has tuples of networks, kinds and symmetries."""

    network: Layer | tuple[Layer, ...] | str = "auto"
    kind: str | tuple[str, ...] = "nngp"
    symmetry: str | tuple[str, ...] | None = None
    normalize: bool | None = None
    alpha: float | str | None = None
    size: int | tuple[int, int] | None = None
    standardize: bool = True
    rescale: float = 1.0
    whitening: Whitening | None = None
    features: PatchFeatures | None = None
    rank: Ranks | None = None
    components: Components = None
    effort: str | None = None
    backbone: Any = None
    measured: bool = False  # start from the targets' mean, and count the noise in `std`
    find_copies: bool = True
    dtype: str = "float32"
    seed: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "standardize", flag("standardize", self.standardize))
        object.__setattr__(self, "find_copies", flag("find_copies", self.find_copies))
        object.__setattr__(self, "rescale", real("rescale", self.rescale, 1e-300))
        object.__setattr__(self, "dtype", dtype_name(self.dtype))
        whole("seed", self.seed, 0)
        if self.alpha not in (None, "auto"):
            real("alpha, unless 'auto',", self.alpha, 0)
        if isinstance(self.whitening, ZCA) and {*_several(self.symmetry)} - {
            None,
            "none",
            "mirror",
        }:
            raise ValueError("ZCA commutes with the mirror alone; for this symmetry use LocalZCA")
        if isinstance(self.network, str):
            one_of("network, unless a layer,", self.network, ["auto", precomputed.NAME])
        elif not self.spec.outputs:
            raise ValueError("a sweep needs at least one depth, radius, kind and flip")
        if self.is_auto:
            self._check_auto()
        elif given := [n for n in ("effort", "backbone") if getattr(self, n) is not None]:
            raise ValueError(f"{given[0]} applies only with the network 'auto'")
        elif self.rank is None and self.components is not None:
            raise ValueError("components apply only with a rank")

    def _check_auto(self) -> None:
        one_of("effort", self.effort or "medium", EFFORTS)
        one_of("symmetry", self.symmetry or "none", tuple(GROUPS))
        if self.kind != "nngp":
            raise ValueError("the network 'auto' is of the kind 'nngp'; for an NTK, name a network")
        if self.whitening or self.features:
            raise ValueError(
                "the network 'auto' does its own whitening, and takes no other and no patch "
                "features; leave them out, or name a network such as presets.lap_net(5) "
                "(--network lap)"
            )

    @property
    def is_auto(self) -> bool:
        return self.network == "auto"

    def parameters(self) -> dict[str, Any]:
        """Those of an estimator that would make this request."""
        own = {name: x for name, x in vars(self).items() if name != "measured"}
        return own | {"normalize": self.normalize is None or self.normalize}

    @property
    def spec(self) -> KernelSpec:
        """The kernels of a named network, whose patch features may not be fitted yet."""
        kernels = map(_several, (self.network, self.kind, self.symmetry or "none"))
        normalize = self.normalize is None or self.normalize
        spec = KernelSpec(next(kernels), next(kernels), next(kernels), normalize, self.dtype)
        return replace(spec, features=self.features)


def defaults_to_auto(
    *, kind: Any, rank: Any, effort: Any, backbone: Any, is_shaped: bool, is_flat: bool = False
) -> bool:
    """Whether the network is "auto" when none is named, in Python and in the commands.

    It is, unless an option has a meaning only for an exact kernel: the NTK, or a depth, whitening
    or patch features, which ``is_shaped`` tells of. A rank or flat rows suit either kind,
    and mean an exact one unless an effort or a backbone is given.
    """
    if is_shaped or kind != "nngp":
        return False
    return (rank is None and not is_flat) or bool(effort or backbone)


def _several(value: Any) -> tuple[Any, ...]:
    return value if type(value) is tuple else (value,)
