"""The finder's constants. benchmarks/relatives.py shows what they find and what they confuse."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Lengths are shares of a picture's side, unless they say otherwise."""

    # These define a signature, so the saved ones depend on them.
    least_side: int = (
        8  # pixels; narrower inputs have too little detail to tell a match from chance
    )
    grid: int = 32  # pixels a side, at which the detail is taken
    blurs: tuple[float, float] = (0.7, 1.6)  # in those pixels; the detail is their difference
    order: int = 14  # of the polynomials. At 20 the poses must be denser, and no more is found.
    radius: float = 0.45  # of the disc that is compared

    # A step between two poses loses about a tenth of the correlation, which aligning wins back.
    # Each zoom is tried with so many steps either way: a pan moves further than a crop's centre.
    step: float = 0.06
    zooms: tuple[tuple[float, int], ...] = ((1, 4), (0.75, 2), (0.87, 2), (1.15, 2), (1.33, 2))
    angles: int = 48
    cell: int = 1000  # pictures that one view is compared with, so that time is linear
    aligned: int = 8  # of each picture's best matches

    # Pictures are a family if they stay apart from the others at a gap times their own mismatch.
    # Shirts and handwritten ones match closely too, and by chance some reach the smaller gap. So
    # it counts only once the larger has shown that relatives are common.
    gaps: tuple[float, float] = (3.4, 2.0)
    common: float = 1 / 3  # of the pictures
    stragglers: int = 3  # pictures that may lie within the gap, or a quarter of a larger family
    unrelated: float = 0.45  # the mismatch of a photograph with the nearest of some hundred others

    most: float = 2 / 3  # of a class. Two scenes of one class are seldom more unequal.
    few: int = 4  # pictures, as many as an augmenter usually makes of one
    large: float = 0.05  # of the pictures; under 20 such families are too few to judge by

    @property
    def numbers(self) -> int:
        """In the signature of a picture that is not tiny."""
        return self.order * (self.order + 2) // 2


SETTINGS = Settings()
