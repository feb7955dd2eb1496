"""The constants of `auto`, with their reasons. They were settled on training pictures alone."""

from dataclasses import dataclass
from typing import NamedTuple


class Widths(NamedTuple):
    """How many features a source of places has, at each step."""

    rank: int  # landmarks
    channels: int
    directions: int  # of a narrow filter, or the most of a wide one


class Effort(NamedTuple):
    """What one level of ``effort`` may spend."""

    narrow: Widths  # the survey's, at every resolution
    wide: Widths  # the most that the best resolution grows to
    columns: int  # the most that the wide rows have, before they are compressed
    deep: bool = False  # whether the wide features include a third layer, and plain pixels


EFFORTS = {
    "low": Effort(Widths(64, 16, 32), Widths(128, 32, 48), 24_000),
    "medium": Effort(Widths(128, 32, 48), Widths(512, 96, 96), 72_000),
    "high": Effort(Widths(256, 64, 64), Widths(512, 96, 192), 212_000, deep=True),
}


@dataclass(frozen=True)
class SampleSettings:
    """Which pictures are surveyed."""

    most: int = 600  # the survey's time grows with the cube
    least: int = 40  # however little memory there is
    bytes_per_picture: float = 1.2e6  # its grids, and its row of every candidate's matrix
    # Each class is sure of a number in this range, as there is room. With fewer than 5, leaving
    # one out says little, and so only some of the classes are taken.
    per_class: tuple[int, int] = (5, 20)
    bands: int = 10  # equal parts of a measurement's range, which stand in for classes


@dataclass(frozen=True)
class CandidateSettings:
    """Which features are tried. A side is the square root of a picture's pixels."""

    sides: tuple[int, int] = (32, 512)  # the range of the limit that pictures are shrunk to
    pixels: float = 1e8  # in all the pictures together, which sets that limit
    faint: float = 0.25  # of the strongest channel's deviation. Photographs' colours exceed it.
    fine_from: int = 72  # up to this side, the coarse places lie three pixels apart or closer
    fine_up_to: int = 256  # up to this side, fine features cost no more than the coarse ones do
    fine_prior: float = 0.7  # their starting share, over the coarse ones'. 0.4 to 1 did as well.
    fine_learning: float = 1.2e6  # pixels that they are learned from, all held at once
    # A larger side is first tried on so many pictures, and must explain this much more of their
    # targets' variance than any other candidate.
    pilot: int = 40
    pilot_gain: float = 0.15


@dataclass(frozen=True)
class SurveySettings:
    """How candidates are weighed. Ridges are in units of a typical picture's weight."""

    least_ridge: float = 1e-5
    least_trial_ridge: float = 0.005  # with less, the shares chase the rounding and the near-ties
    plain_ridge: float = 0.01  # for comparing kernels without choosing a ridge for each
    # Exponentiated gradient. More steps would fit the sample's noise.
    steps: int = 8
    rate: float = 10.0
    longest_step: float = 2.0
    most_parts: int = 6  # each costs time and room in the model
    least_share: float = 0.03
    # Factors for the sharpness that measurements try. A count is nearly linear in the features,
    # and a flat kernel is nearly linear. Flatter ones than these gained under 0.01 of R².
    flattenings: tuple[float, ...] = (1.0, 1 / 4, 1 / 16)


@dataclass(frozen=True)
class MeasurementSettings:
    """When measurements are transformed, and when one is absurd."""

    # The root of counts and areas is fitted if it lowers their error by so much. Logarithms
    # did better on some sets, but blew up the errors on those with many zeros.
    root_gain: float = 0.02
    # Values are absurd if they lie so many times as far from the median as all the others, for
    # each of them, and if that gap is `surprise` times what the others' own tail foretells.
    least_ratio: float = 5.0
    surprise: float = 5.0
    least_gaps: int = 6  # that the tail is judged from
    most_absurd: float = 0.05  # of the values, beside one; more are a kind of their own


@dataclass(frozen=True)
class SymmetrySettings:
    """What keeps a symmetry from erasing a class that is a turn or a mirror image of another."""

    # The rise in a class's mean squared error that counts, and the standard errors that it needs
    # beyond the luck of the worst class. Confusing two equal classes completely costs 0.5.
    harm: float = 0.25
    evidence: float = 2.0
    # The reserve, which has no symmetry. It must be short, since most models never use it.
    reserve_directions: int = 16
    reserve_cells: int = 2
    reserve_shares: tuple[float, ...] = (0.5, 0.25, 0.75, 0.95)  # the first is for the test


@dataclass(frozen=True)
class WideningSettings:
    """What changes with more pictures than are surveyed. It was settled on thumbnails."""

    growth: float = 0.7  # the narrow features keep the share (surveyed / pictures) ** growth
    filters: tuple[tuple[int, int, float], ...] = ((3, 1, 0.5), (3, 2, 0.25), (1, 1, 0.25))
    """The wide filters' sizes, dilations and shares."""
    ladder: tuple[tuple[int, ...], ...] = (
        *((16,), (32,), (32, 16, 16), (48, 32, 32), (48, 48, 32), (64, 48, 48)),
        *((80, 64, 48), (96, 64, 64), (112, 80, 64), (128, 96, 80), (160, 96, 80), (192, 96, 80)),
    )
    """Their directions, from the cheapest up."""
    full_width_from: int = 5000  # pictures
    # From then on the rows are compressed, but keep at least these shares of their length and of
    # their variance. On CIFAR-10 that costs about 0.1 points.
    kept: tuple[float, float] = (0.25, 0.95)
    # But only if the squared distance to the nearest surveyed picture is this share of the mean
    # one. On CIFAR-10 it is a half, and compression adds 0.1% to the squared error. On
    # Fashion-MNIST it is a quarter, and compression would add 1.2%.
    least_apart: float = 1 / 3
    # At high effort: the third layer's and the plain pixels' shares, beside those of `filters`.
    deep_shares: tuple[float, float] = (0.27, 0.23)  # each gains about 0.15 points on CIFAR-10
    deep_gamma: float = 1.5  # its inputs are long, so few are as close as patches of pixels are
    most_values: float = 4.5e9  # in all the pictures' rows together
    columns_per_value: int = 96  # of a picture; tiny ones have no more to say
    # A sample gains more from an invariance than the whole set does, which can learn what is
    # ignored. So each step towards one, or towards costlier features, must lower the error by this.
    clear_gain: float = 0.05
    tie: float = 0.01  # which the mirror wins: it halves a row, and leaves room for wider features
    least_share: float = 0.05  # for a narrow part to be worth its time beside the wide ones
    ridge_tolerance: float = 0.003  # of the error; the whole set wants less ridge than a sample
    most_unrounded: float = 16e6  # bytes of points; a smaller model gains nothing from 8 bits
    rounding: float = 0.05  # of the left-out errors: the most that 8 bits may move the predictions


SAMPLE = SampleSettings()
CANDIDATES = CandidateSettings()
SURVEY = SurveySettings()
MEASUREMENTS = MeasurementSettings()
SYMMETRY = SymmetrySettings()
WIDENING = WideningSettings()
