"""The one road from pictures to a model. The estimators, experiments and commands all take it.

Request + pictures ─► Job ─► select ─► Method ─► embed and solve ─► Model
"""

from .growing import add
from .job import Job
from .request import DEFAULT_ALPHA, Request

__all__ = ["DEFAULT_ALPHA", "Job", "Request", "add"]
