"""Recipes choose: each takes a request, which may leave things open, to a method, which doesn't."""

from ..kernels import Gaussian, Kernel, precomputed
from ..request import Request
from .auto import AutoRecipe
from .base import Recipe
from .exact import ExactRecipe
from .named import PrecomputedRecipe
from .ranked import RankedRecipe

__all__ = ["ExactRecipe", "Recipe", "recipe_for", "recipe_of"]


def recipe_for(request: Request) -> type[Recipe]:
    if request.is_auto:
        return AutoRecipe
    if request.network == precomputed.NAME:
        return PrecomputedRecipe
    return ExactRecipe if request.rank is None else RankedRecipe


def recipe_of(kernel: Kernel) -> type[Recipe]:
    """Return the recipe that has a say when a model of this kernel gains examples."""
    return AutoRecipe if isinstance(kernel, Gaussian) else Recipe
