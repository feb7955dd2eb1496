"""All that a model says of new pictures, as the columns of a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features import Pictures
from ..model import Model, Predicted
from . import advice


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model and some pictures. Each part is computed when it is first wanted."""

    model: Model
    pictures: Pictures

    @cached_property
    def predicted(self) -> Predicted:
        return self.model.predict(self.pictures, self.model.task.has_deviations)

    @cached_property
    def chances(self) -> np.ndarray:
        return self.model.probabilities(*self.predicted[:2])

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        return advice.unfamiliar(self.model, self.pictures)

    @property
    def outputs(self) -> np.ndarray:
        """Each picture's likeliest class, or its first measurement."""
        return self.model.task.strata(self.predicted.scores)

    def columns(self, top: int = 1) -> dict[str, list]:
        return self.model.task.decode(self.model, self.predicted, top)


def numbered(title: str, index: int) -> str:
    """Return the title of a table's column for a second or later answer."""
    return f"{title}_{index + 1}" if index else title
