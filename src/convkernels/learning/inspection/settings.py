"""What a user can set for an inspector, and the constants of its rule."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._support.checks import one_of, real, whole
from ...data.pictures import FULL_SIZE, Frame
from ...data.resizing import as_size

BANK_SIZES = {"low": 2000, "medium": 6000, "high": 20_000}  # places in each memory bank


class Settings(NamedTuple):
    """The parameters of a `KernelInspector` that shape its model."""

    false_alarms: float = 0.05
    backbone: Any = None
    effort: str | None = None
    size: int | tuple[int, int] | None = None
    seed: int = 0
    find_copies: bool = True

    @property
    def frame(self) -> Frame:
        """How to decode pictures."""
        return FULL_SIZE if self.size is None else Frame(as_size(self.size), own_shape=True)

    def check(self) -> None:
        checked_rate(self.false_alarms)
        one_of("effort", self.effort or "medium", tuple(BANK_SIZES))
        whole("seed", self.seed, 0)


def checked_rate(false_alarms: float) -> float:
    if not 0 < real("false_alarms", false_alarms) < 1:
        raise ValueError(f"false_alarms must lie between 0 and 1, got {false_alarms:g}")
    return float(false_alarms)


@dataclass(frozen=True)
class Tuning:
    """The constants that were chosen by trial, on the sets of benchmarks/inspection.py."""

    # Ranking.
    # Strong edges vary most among good pictures, so a distance is relative to the good place's
    # strength, plus this share of the mean strength.
    floor: float = 0.4
    # The usual spread of a place's shade, relative to the mean strength of its texture. Without
    # the shade, the flat centre of a stain looks ordinary.
    shade: float = 0.2
    backbone_share: float = 0.6
    # The score is the mean heat of this share of the places, within these numbers of them.
    hottest: float = 1 / 200
    hottest_places: tuple[int, int] = (4, 16)
    odd_exposure: float = 3  # deviations

    # The threshold.
    standing_out: float = 1.75  # the gap, as a ratio of scores, between the odd ones and the rest
    most_standing_out: float = 0.2  # of the pictures; more are a kind of part
    least_scenes: int = 10  # fewer, each seen more often than that, are kinds of part on a rig
    kind: float = 0.25  # of the pictures; so many that look alike are a kind of part, not one part
    caution: float = 1.35  # the most that leaving out look-alikes may raise the high scores by
    scenes_apart: float = 0.5  # deviations, between the bulk of known scenes' heat and new ones'
    # Added pictures are no fair sample if their share of suspects passes twice the expected share
    # by this much.
    handpicked: float = 0.25
    least_sample: int = 5  # groups

    # Known defects.
    probe_weight: float = 0.75  # the spread of its output among good pictures, beside the score's
    least_gain: float = 0.5  # standard errors; a probe that is of no use costs little
    least_defects: int = 4  # groups


TUNING = Tuning()
