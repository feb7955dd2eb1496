"""The one road from pictures to a model. The estimators, experiments and commands all take it.

Request + pictures ─► Job ─► Recipe ─► Method ─► Solver ─► Model
"""

from ..request import DEFAULT_ALPHA, Request
from .growing import add
from .job import Job

__all__ = ["DEFAULT_ALPHA", "Job", "Request", "add"]
