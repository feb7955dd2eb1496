"""Labelling a pool of pictures: what to ask next, what to guess, and how good the guesses are.

It knows arrays, and no file or page.
"""

from .checks import Checks, Figure, Trend
from .embedding import embed
from .learner import LEAST_CHECKS, NO_LABEL, How, Learner, Question

__all__ = [
    "LEAST_CHECKS",
    "NO_LABEL",
    "Checks",
    "Figure",
    "How",
    "Learner",
    "Question",
    "Trend",
    "embed",
]
