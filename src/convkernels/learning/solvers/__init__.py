"""The ways to solve for a kernel's weights, and the one planner that picks among them."""

from .base import Problem, Solver
from .planner import plan

__all__ = ["Problem", "Solver", "plan"]
