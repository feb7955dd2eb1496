"""The names that the file formats give to learned values. Nothing else can be built from a file.

They are the format's own, so a class or a field is renamed by changing only the code's side here.
Any other change to a stored class needs a new version, and an upgrade in `version3`'s manner.
"""

from typing import Any

from ...exact.gram import KernelSpec
from ...exact.preprocessing import ZCA, LocalZCA, PatchFeatures, Preprocessing
from ...features.checkpoints import Checkpoint
from ...features.descriptions import Exposure, LocalRoots, Overview
from ...features.equivariance import Action
from ...features.explicit import NetworkFeatures
from ...features.landmarks import Landmarks
from ...features.maps import FeatureMap, steps
from ...features.moments import Filter, Moments
from ...features.novelty import MemoryBank
from ...features.pretrained import Backbone, Means
from ..inspection import Inspector
from ..kernels import Exact, Gaussian, Linear, Part
from ..model import Examples, HeldOut, Intake, Method, Model
from .legacy import PooledRoots, RootsOverview
from .old_checkpoint import OldCheckpoint

TYPES: dict[str, Any] = {
    # Models
    "Model": Model,
    "Method": Method,
    "Intake": Intake,
    "Examples": Examples,
    "HeldOut": HeldOut,
    # Inspection and novelty
    "Inspector": Inspector,
    "Watch": MemoryBank,
    "Overview": Overview,
    "LocalRoots": LocalRoots,
    "Exposure": Exposure,
    # Kernels
    "Exact": Exact,
    "Linear": Linear,
    "Gaussian": Gaussian,
    "Part": Part,
    "KernelSpec": KernelSpec,
    # Preprocessing
    "Preprocessing": Preprocessing,
    "ZCA": ZCA,
    "LocalZCA": LocalZCA,
    "PatchFeatures": PatchFeatures,
    # Features
    "NetworkFeatures": NetworkFeatures,
    "FeatureMap": FeatureMap,
    "Scale": steps.Scale,
    "Patches": steps.Patches,
    "Flatten": steps.Flatten,
    "Normalize": steps.Normalize,
    "Pool": steps.Pool,
    "Embed": steps.Embed,
    "Mix": steps.Mix,
    "Join": steps.Join,
    "Landmarks": Landmarks,
    "Action": Action,
    "Filter": Filter,
    "Moments": Moments,
    "PooledRoots": PooledRoots,
    "RootsOverview": RootsOverview,
    # Backbones
    "Checkpoint": OldCheckpoint,
    "ListedCheckpoint": Checkpoint,
    "Backbone": Backbone,
    "Means": Means,
}

# For each type, the fields whose names differ: {name in a file: name in the code}.
FIELDS: dict[str, dict[str, str]] = {
    "Model": {"watch": "memory_bank"},
    "Method": {"allowance": "selection_bias"},
}
