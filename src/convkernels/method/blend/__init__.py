"""``network="auto"`` for up to a few thousand pictures: a mean of kernels on explicit features.

Small networks see the pictures at several `scales`. How much to pool, which symmetry to average
over and whether to normalise are then nearly free, and a `survey` tries them all by leave-one-out.
The best few are the *parts* of one Gaussian process. docs/own-images.md has the measurements.
"""

from .fitted import BlendFitted
from .job import BlendJob

__all__ = ["BlendFitted", "BlendJob"]
