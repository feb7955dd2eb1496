"""What a recipe settles, and a model is solved with."""

from dataclasses import dataclass, replace

import numpy as np

from ..kernels import Kernel
from .examples import Examples
from .warp import Warp


@dataclass(frozen=True, eq=False)
class Method:
    """All that a result depends on, besides the data."""

    kernel: Kernel
    alpha: float | str  # "auto" leaves the ridge to the solver
    centred: bool = False  # whether the prior mean is that of the targets, and not 0
    noisy: bool = False  # whether error bars are a new measurement's, and not the function's
    # What each picture's left-out scores gain if it has no say in choosing the method either. On
    # the whole that makes them worse, by as much as the choosing flatters them.
    selection_bias: np.ndarray | None = None
    # The weights, the prior mean and the selection bias are on its scale, and scores are not.
    # With one, error bars also follow the size of the prediction.
    warp: Warp | None = None

    def as_fitted(self, examples: Examples) -> Examples:
        """Return the examples with the targets that the weights are fitted to."""
        if self.warp is None:
            return examples
        return replace(examples, targets=self.warp.encode(examples.targets))
