"""Scientific TIFFs, through tifffile: deep, signed, floating-point, planar, or of many channels."""

import math
from importlib.util import find_spec
from typing import IO, Any, NamedTuple

import numpy as np

from .shades import Picture, check_size, opaque, scaled, upright

FIRST_ONLY = (
    "only the first of several pages or frames is read, thumbnails apart; if those are channels, "
    "save them as an ImageJ or OME TIFF that says so"
)

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE = 0, 1, 2, 3  # the tag PhotometricInterpretation
_PREMULTIPLIED, _ALPHA = 1, 2  # the tag ExtraSamples
_BUILT_IN = (1, 8, 32773, 32946, 34925)  # the tag Compression: none, Deflate, PackBits, LZMA
_PILLOWS = (2, 3, 4, 6)  # fax and old JPEG, which not every release of imagecodecs has
_THUMBNAIL_OR_MASK = 0b101  # the tag NewSubfileType
_NO_DATA = 42113  # GDAL's tag
_USUAL_MARKS = -9999, -32767, -32768  # of no data
_MOST_UNNAMED = 16  # channels, along an axis that the file doesn't name
_INSTALL = "install the extra `codecs` (pip install imagecodecs)"
_BAND_AS_ALPHA = (
    "a channel that the file marks as transparency is used so, but looks like a band of its own; "
    "if it is one, save it as an unspecified extra sample"
)


class Page(NamedTuple):
    """A picture that is better left to Pillow."""

    number: int
    remark: str


def decode(file: IO[bytes], eight_bits: bool) -> Picture | Page:
    """The file's first picture that is no thumbnail, or the page on which Pillow will find it."""
    import tifffile

    with tifffile.TiffFile(file) as tiff:
        if len(tiff.pages) == 0:  # counting also cuts a chain of pages that loops
            raise ValueError("it is truncated or damaged")
        pictures = [x for x in tiff.series if not x.keyframe.subfiletype & _THUMBNAIL_OR_MASK]
        series = _first_large(pictures or tiff.series)
        page = series.keyframe
        stained = "C" in _axes(series) and not series.is_multifile
        whole, axes = (series, _axes(series)) if stained else (page, page.axes)
        sizes = dict(zip(axes, whole.shape, strict=True))
        kept = [axis for axis in "YXCS" if axis in sizes]
        values = math.prod(sizes[axis] for axis in kept)
        remark = FIRST_ONLY if pictures[1:] or series.size > values else ""
        check_size(sizes["Y"], sizes["X"], math.prod(whole.shape) // (sizes["Y"] * sizes["X"]))
        if min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
            raise ValueError("it is damaged: its size needs more strips or tiles than it has")

        if page.photometric == _PALETTE and page.bitspersample > 8 and not stained:
            if not _has_codec(page):
                raise ValueError(f"to read its palette and compression, {_INSTALL}")
            colours = scaled(page.colormap.T[page.asarray()], 16)
            return Picture(upright(colours, page.tags.valueof("Orientation")), 3, remark)
        if page.photometric > _RGB and not stained:  # palettes, CMYK, JPEG's YCbCr
            cut = page.bitspersample > 8
            return _page(page, "only the top 8 bits are read; save them as RGB" if cut else remark)
        if not _has_codec(page):
            if stained or not _pillow_can(page) or _no_data_mark(page) is not None:
                raise ValueError(f"to read its compression, {_INSTALL}")
            cut = page.photometric == _RGB and page.bitspersample > 8 and not eight_bits
            lost = f"only the top 8 bits are read; for all of them, {_INSTALL}"
            return _page(page, lost if cut else remark)
        samples = whole.asarray().reshape(whole.shape)
        samples = samples[tuple(slice(None) if axis in kept else 0 for axis in axes)]
        order = [axis for axis in axes if axis in kept]
        samples = samples.transpose([order.index(axis) for axis in kept])
        picture = _interpret(samples.reshape(sizes["Y"], sizes["X"], -1), page, eight_bits)
        pixels = upright(picture.pixels, page.tags.valueof("Orientation"))
    return Picture(pixels, picture.colours, remark or picture.remark)


def _first_large(series: list[Any]) -> Any:
    """Not all thumbnails are marked as such. One has at most a quarter of the largest's pixels."""
    areas = [each.keyframe.imagelength * each.keyframe.imagewidth for each in series]
    return series[int(np.argmax(4 * np.array(areas) > max(areas)))]


def _page(page: Any, remark: str) -> Page:
    if page.is_subifd:
        raise ValueError("its picture is nested in another page; save it as a plain TIFF")
    return Page(page.index, remark)


def _axes(series: Any) -> str:
    """`tifffile.imwrite` stores an array of (H, W, C) as H narrow pages, unless C is 3 or 4."""
    if series.kind == "shaped" and series.axes == "QYX":
        height, width, channels = series.shape
        if channels <= _MOST_UNNAMED and 2 * channels <= min(height, width):
            return "YXC"
    return series.axes


def _interpret(samples: np.ndarray, page: Any, eight_bits: bool) -> Picture:
    colours, bits = 3 if page.photometric == _RGB else 1, page.bitspersample
    if samples.dtype.kind == "c":
        raise ValueError("its values are complex; save their magnitudes")
    samples, remark = _filled(samples, _no_data_mark(page))
    if eight_bits and colours == 3 and samples.dtype == np.uint16:
        samples, bits = samples >> 8, 8  # as Pillow cuts colour
    pixels = scaled(samples, bits)
    roles = _extra_samples(page) if samples.shape[2] == page.samplesperpixel else ()
    alphas = [colours + index for index, role in enumerate(roles) if role]
    alpha, pixels = pixels[..., alphas[:1]], np.delete(pixels, alphas[:1], axis=2)
    if page.photometric == _WHITE_IS_ZERO:
        pixels = 255 - pixels
    if not alphas:
        return Picture(pixels, colours, remark)
    laid = opaque(np.dstack([pixels, alpha]), roles[alphas[0] - colours] == _PREMULTIPLIED)
    is_band = ((alpha != 0) & (alpha != 255)).mean() > 0.5 and alpha.min() < alpha.max()
    return Picture(laid.pixels, colours, _BAND_AS_ALPHA if is_band else laid.remark or remark)


def _no_data_mark(page: Any) -> float | None:
    """The value that a GeoTIFF gives to unmeasured pixels, unless it is just black or a byte."""
    if (text := page.tags.valueof(_NO_DATA)) is None or page.bitspersample <= 8:
        return None
    try:
        return float(str(text).replace(",", ".")) or None
    except ValueError:
        return None


def _filled(samples: np.ndarray, mark: float | None) -> tuple[np.ndarray, str]:
    """Give the pixels that have no data their band's mean. Also return what to say of it."""
    if mark is None:
        if samples.dtype.kind in "if" and (least := float(samples.min())) in _USUAL_MARKS:
            return samples, f"some pixels are {least:.0f}; if that means no data, tag or fill them"
        return samples, ""
    if samples.dtype.kind == "f":  # the tag is text, and may be rounded
        missing = np.isnan(samples) | np.isclose(samples.astype(float), mark, rtol=1e-5, atol=0)
    else:
        missing = samples == mark
    if not missing.any():
        return samples, ""
    if missing.all(axis=(0, 1)).any():
        raise ValueError("a whole band has the no-data value")
    means = samples.mean(axis=(0, 1), dtype=float, where=~missing)
    filled = np.where(missing, means.astype(samples.dtype), samples)
    return filled, "pixels with the no-data value are filled with the mean of the others"


def _extra_samples(page: Any) -> tuple[int, ...]:
    """Old programs wrote RGBA without saying so."""
    is_rgba = page.photometric == _RGB and page.samplesperpixel == 4
    return tuple(page.extrasamples) or ((_ALPHA,) if is_rgba else ())


def _has_codec(page: Any) -> bool:
    is_simple = page.predictor in (1, 2) and page.bitspersample in (1, 8, 16, 32, 64)
    if page.compression in _BUILT_IN and is_simple:
        return True
    return page.compression not in _PILLOWS and find_spec("imagecodecs") is not None


def _pillow_can(page: Any) -> bool:
    """Whether Pillow gives the true shades of all channels, if perhaps at 8 bits."""
    colours = 3 if page.photometric == _RGB else 1
    if page.samplesperpixel != colours + any(_extra_samples(page)):
        return False
    if page.parent.is_bigtiff and page.parent.byteorder == ">":
        return False
    if page.bitspersample <= 8:
        return page.sampleformat == 1
    if page.samplesperpixel > 1:
        return page.dtype == np.uint16 and colours == 3 and page.planarconfig == 1
    # It swaps the bytes of compressed signed and floating-point samples twice.
    native = page.parent.byteorder == "<" and page.dtype in (np.int16, np.int32, np.float32)
    return page.photometric == _GREY and (native or page.dtype == np.uint16)
