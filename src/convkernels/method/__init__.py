"""The one road from pictures to predictions.

    images ─► choose ─► Method ─► prepare ─► Job ─► solve ─► Fitted ─► scores, assessment, file

The estimators, the experiments and the commands all take it.
"""

from .fitted import Fitted
from .job import Job, KernelJob
from .method import DEFAULT_ALPHA, Method
from .preparation import prepare

__all__ = ["DEFAULT_ALPHA", "Fitted", "Job", "KernelJob", "Method", "prepare"]
