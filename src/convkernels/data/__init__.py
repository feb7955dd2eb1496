"""Reading images and labels in the forms that people have them, one reader per format."""

from .dataset import Dataset, Split, holdout, subset
from .errors import DataError
from .loading import load, sample
from .resizing import resize

__all__ = ["DataError", "Dataset", "Split", "holdout", "load", "resize", "sample", "subset"]
