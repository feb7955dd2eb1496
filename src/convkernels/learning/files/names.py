"""The names that the file formats give to learned values. Nothing else can be built from a file.

They are the format's own, so a class or a field is renamed by changing only the code's side here.
A stage or a step has its name in `features.plain.STORED`, which it enters by being defined.
Any other change to a stored class needs a new version, and an upgrade in `version3`'s manner.
"""

from collections import ChainMap
from typing import Any

from ...exact.gram import KernelSpec
from ...exact.preprocessing import ZCA, LocalZCA, PatchFeatures, Preprocessing
from ...features.checkpoints import Checkpoint
from ...features.novelty import MemoryBank
from ...features.plain import STORED
from ..inspection import Inspector
from ..kernels import Exact, Gaussian, Linear, Part
from ..model import Calibration, Examples, HeldOut, Intake, Method, Model
from ..relatives import Relatives
from ..tasks import Classes, Values
from .old_checkpoint import OldCheckpoint

_OTHERS: dict[str, Any] = {
    # Models
    "Model": Model,
    "Method": Method,
    "Intake": Intake,
    "Examples": Examples,
    "HeldOut": HeldOut,
    "Calibration": Calibration,
    "Classes": Classes,
    "Values": Values,
    "Relatives": Relatives,
    # Inspection and novelty
    "Inspector": Inspector,
    "Watch": MemoryBank,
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
    # Backbones
    "Checkpoint": OldCheckpoint,
    "ListedCheckpoint": Checkpoint,
}
TYPES = ChainMap(_OTHERS, STORED)

# For each type, the fields whose names differ: {name in a file: name in the code}.
FIELDS: dict[str, dict[str, str]] = {
    "Inspector": {"watches": "banks"},
    "Model": {"watch": "memory_bank"},
    "Method": {"allowance": "selection_bias"},
}
