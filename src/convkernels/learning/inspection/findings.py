"""What an inspector says of pictures, and how well it does where the defects are known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...features import Pictures
from ..review.intervals import interval
from .inspector import Inspector

_MOST_PIXELS = 5e6  # that the pixels' AUROC is taken from


@dataclass(frozen=True, eq=False)
class Inspection:
    inspector: Inspector
    pictures: Pictures
    defective: np.ndarray | None = None  # Booleans, where they are known
    masks: np.ndarray | None = None  # (N, H, W) Booleans: where the defects are

    @cached_property
    def _found(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.inspector(self.pictures, maps=self.masks is not None)

    @property
    def scores(self) -> np.ndarray:
        """Higher for a stranger picture."""
        return self._found[0]

    @property
    def suspect(self) -> np.ndarray:
        return self.scores > self.inspector.threshold

    def heat(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.inspector(self.pictures[rows], maps=True)[1]

    def columns(self) -> dict[str, list]:
        scores = self.scores.astype(float).round(3)
        verdicts = np.where(self.suspect, "suspect", "good")
        return {"score": scores.tolist(), "verdict": verdicts.tolist()}

    def summary(self) -> dict[str, object]:
        """The figures against the known defects. One that the pictures can't give is None."""
        assert self.defective is not None
        found: dict[str, object] = {
            "auroc": _auroc(self.defective, self.scores),
            "pixel_auroc": None,
        }
        if self.masks is not None and (maps := self._found[1]) is not None:
            rows = slice(None, None, int(maps.size // _MOST_PIXELS) | 1)
            found["pixel_auroc"] = _auroc(self.masks.ravel()[rows], maps.ravel()[rows])
        for name, own in (("caught", self.defective), ("false_alarms", ~self.defective)):
            flags = self.suspect[own]
            found[name] = float(flags.mean()) if own.any() else None
            found[f"{name}_interval"] = interval(flags, np.flatnonzero(own)) if own.any() else None
        counts = {"defective": int(self.defective.sum()), "good": int((~self.defective).sum())}
        return found | counts | {"threshold": self.inspector.threshold}


def _auroc(positive: np.ndarray, scores: np.ndarray) -> float | None:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(positive, scores)) if 0 < positive.sum() < len(positive) else None
