"""How Garriga-Alonso et al. 2019 prepare their data."""

from typing import Any

import numpy as np

from ..data import Split, holdout


def poster_protocol(images: np.ndarray) -> dict[str, Any]:
    """Estimator settings: pixels in [0, 1], the kernel as it is, and no ridge."""
    rescale = 1 / 255 if images.max() > 1 else 1.0
    return {"rescale": rescale, "standardize": False, "normalize": False, "alpha": 0.0}


def training_and_validation(split: Split) -> tuple[Split, Split]:
    """The poster's division of MNIST's 60,000 images. Other data gives up a stratified sixth."""
    if len(split) != 60_000:
        return holdout(split, 1 / 6)
    return split[5000:55_000], split[np.r_[:5000, 55_000:60_000]]
