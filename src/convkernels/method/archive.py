"""A zip of one JSON header and some .npy arrays, and the learned values that go into one.

It holds no pickle, and its checksums are verified on reading.
"""

import json
import zipfile
import zlib
from dataclasses import fields, replace
from typing import IO, Any

import numpy as np

from .._files import StrPath, replacing
from ..features import ZCA, LocalZCA, PatchFeatures, Preprocessing

Arrays = dict[str, np.ndarray]

# What reading a damaged archive, or making sense of it, can raise.
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError, OSError),
)

_HEADER = "header.json"


def write(path: StrPath, header: dict[str, Any], arrays: dict[str, Any], compress: bool) -> None:
    """Arrays that are None are left out."""
    compression = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", compression, compresslevel=1) as archive,
    ):
        archive.writestr(_HEADER, json.dumps(header, default=lambda value: value.tolist()))
        for name, array in arrays.items():
            if array is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def read_header(file: StrPath | IO[bytes]) -> dict[str, Any]:
    """Empty for any other zip."""
    with zipfile.ZipFile(file) as archive:
        header = json.loads(archive.read(_HEADER)) if _HEADER in archive.namelist() else None
    return header if isinstance(header, dict) else {}


def read_arrays(file: StrPath | IO[bytes]) -> Arrays:
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        for name in set(archive.namelist()) - {_HEADER}:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # the checksum is verified on reaching the end
            arrays[name.removesuffix(".npy")] = array
    return arrays


def encode_preprocessing(steps: Preprocessing) -> tuple[dict[str, Any], dict[str, Any]]:
    """Entries for a header, and arrays."""
    whitening, features = steps.whitening, steps.features
    key = "local_whitening" if isinstance(whitening, LocalZCA) else "whitening"
    header = {"whitening": None, key: _arguments(whitening), "features": _arguments(features)}
    return header, {
        "mean": steps.mean,
        "deviation": steps.deviation,
        "whitening": whitening.matrix if whitening else None,
        "filters": features.filters if features else None,
    }


def decode_preprocessing(header: dict[str, Any], arrays: Arrays) -> Preprocessing:
    whitening = header["whitening"] and ZCA(*header["whitening"])
    if "local_whitening" in header:
        whitening = LocalZCA(*header["local_whitening"])
    features = header["features"] and PatchFeatures(*header["features"])
    return Preprocessing(
        arrays["mean"],
        arrays["deviation"],
        whitening and replace(whitening, matrix=arrays["whitening"]),
        features and replace(features, filters=arrays["filters"]),
    )


def _arguments(step: Any) -> list[Any] | None:
    return step and [getattr(step, field.name) for field in fields(step) if not field.kw_only]
