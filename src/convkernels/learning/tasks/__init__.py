"""The tasks: classes and measurements. Each encodes, calibrates, assesses and decodes."""

from .classes import Classes
from .values import Values

__all__ = ["Classes", "Values"]
