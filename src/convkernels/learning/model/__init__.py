"""The one model: a kernel, the training points and their labels, and the weights."""

from .examples import Examples
from .held_out import Calibration, HeldOut
from .intake import Intake
from .method import Method
from .model import Model, Predicted
from .task import Task
from .warp import Warp

__all__ = [
    "Calibration",
    "Examples",
    "HeldOut",
    "Intake",
    "Method",
    "Model",
    "Predicted",
    "Task",
    "Warp",
]
