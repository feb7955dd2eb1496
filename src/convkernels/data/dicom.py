"""Single-frame DICOM, through pydicom."""

from importlib.util import find_spec
from typing import IO, Any

import numpy as np

from .shades import Picture, check_size, scaled

_CALIBRATED = "CT", "PT"  # modalities whose values mean the same at any depth, as Hounsfield's do


def has_magic(start: bytes) -> bool:
    return start[128:132] == b"DICM"


def decode(file: IO[bytes]) -> Picture:
    """The values after the file's rescaling. Its window is a viewer's choice, and is not used."""
    if not find_spec("pydicom"):
        raise ValueError('DICOM needs an extra: pip install "convkernels[dicom]"')
    from pydicom import dcmread, pixels

    record = dcmread(file)
    if "Rows" not in record:
        raise ValueError("it is a DICOM file with no picture, or is truncated")
    if (frames := int(record.get("NumberOfFrames") or 1)) > 1:
        raise ValueError(f"it has {frames:,} frames; save each slice as a file of its own")
    check_size(record.Rows, record.Columns)
    samples = record.pixel_array  # any YCbCr has become RGB
    if samples.shape[:2] != (record.Rows, record.Columns):
        raise ValueError("it is damaged: it holds more pixels than its header says")
    if record.PhotometricInterpretation == "PALETTE COLOR":
        colours = pixels.apply_color_lut(samples, record)[..., :3]
        return Picture(scaled(colours, 8 * colours.itemsize), 3)
    if samples.dtype.kind == "f":
        return Picture(scaled(samples[..., None], 32), 1)
    if samples.ndim == 3:
        return Picture(_shades(samples, record.BitsStored), 3)
    values = pixels.apply_modality_lut(_without_padding(samples, record), _rescaling(record))
    shades = _shades(values, 16 if record.get("Modality") in _CALIBRATED else record.BitsStored)
    if record.PhotometricInterpretation == "MONOCHROME1":  # the least value is white
        shades = 255 - shades
    return Picture(shades[..., None], 1)


def _shades(values: np.ndarray, bits: int) -> np.ndarray:
    if values.dtype == np.uint8 and bits <= 8:
        return scaled(values, bits)
    return scaled(values / (2**bits - 1), 32)


def _without_padding(samples: np.ndarray, record: Any) -> np.ndarray:
    """A scanner may mark what lies outside its field by a value far below the rest."""
    mark = record.get("PixelPaddingValue")
    if mark is None or mark >= 0 or not (inside := samples != mark).any():
        return samples
    return np.where(inside, samples, samples[inside].min())


def _rescaling(record: Any) -> Any:
    """The part of the file that holds its slope and intercept. Enhanced files nest it."""
    for name in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in record.get(name) or ():
            if nested := group.get("PixelValueTransformationSequence"):
                return nested[0]
    return record
