"""The network "auto", which chooses its features, their shares, its symmetry and its ridge."""

from .recipe import AutoRecipe

__all__ = ["AutoRecipe"]
