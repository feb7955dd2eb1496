"""The one model: a kernel, the training points and their labels, and the weights."""

from .examples import Examples
from .held_out import HeldOut
from .intake import Intake
from .model import Method, Model

__all__ = ["Examples", "HeldOut", "Intake", "Method", "Model"]
