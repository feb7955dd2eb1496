"""Comparing an exported file, in ONNX Runtime, with the model that it came from."""

import warnings

import numpy as np

from ..._support.runtime import Runtime
from ...data import sample
from ...features import Pictures
from ...features.pictures import resized
from ..model import Intake
from . import scan
from .outputs import Outputs

TOLERANCE = 0.01  # of an output's range

_PROBES = 3  # pictures of each size
_OF_HEAT = 0.99  # the share of a map that is judged, since a place may have two nearest good ones


def largest_difference(contents: bytes, outputs: Outputs) -> float:
    """Return it as a share of the output's range, or raise ValueError if it is too large."""
    intake, session, worst = outputs.model.intake, scan.session(contents), 0.0
    height, width, _ = intake.shape
    sizes = [(height, width)]
    if intake.resizes:
        sizes.append((height + height // 4 + 1, max(width - width // 4, 1)))
    for size in sizes:
        images = _probes(intake, size)
        with warnings.catch_warnings(action="ignore"):  # that they are unlike the training ones
            pictures = Pictures(intake.admit(images), Runtime("cpu", progress=False))
        for name, (expected, scale) in outputs.expected(pictures, size).items():
            (found,) = session.run([name], {scan.INPUT: images})
            differences = np.abs(found - expected) / np.maximum(scale, 1e-30)
            difference = float(np.quantile(differences, _OF_HEAT if name == scan.HEAT else 1))
            if not difference <= TOLERANCE:
                raise ValueError(
                    f"in ONNX Runtime, the output {name} differs from the model's by "
                    f"{difference:.2g} of its range, so nothing was written. A tiny ridge "
                    "magnifies rounding: fit with a larger alpha, or else upgrade onnxruntime"
                )
            worst = max(worst, difference)
    return worst


def _probes(intake: Intake, size: tuple[int, int]) -> np.ndarray:
    """A model may hold no picture, so these are bundled ones with noise, on the model's scale."""
    rng, channels = np.random.default_rng(0), intake.shape[2]
    bundled = sample().train.images[..., 0]
    planes = bundled[rng.integers(len(bundled), size=(_PROBES, channels))] / 255
    shades = resized(np.moveaxis(planes, 1, 3), size).clip(0, 1)
    shades = 0.1 + 0.7 * shades + rng.uniform(0, 0.2, shades.shape)
    pixels, dtype = intake.least + shades * (intake.peak - intake.least), intake.pixel_type
    return (pixels if dtype.kind == "f" else np.rint(pixels)).astype(dtype)
