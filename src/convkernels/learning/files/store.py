"""The head of a store of features: the method that its blocks were made with.

Every file in the store is written whole or not at all, so a killed job loses one block at most.
"""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._support import archive
from ...features.stream import STORE_FORMAT, STORE_HEAD, STORE_VERSION
from ..kernels import Kernel
from ..model import Method
from . import legacy, version3
from .header import check_numbers, checksum
from .schema import Decoder, Encoder


def kept(
    path: Path, identity: dict[str, Any], choose: Callable[[], Method], plan: Kernel | None
) -> Method:
    """Return the store's method, or begin the store with ``choose()``. Other folders are refused.

    ``identity`` is all that the features depend on. ``plan`` is a named network's kernel.
    """
    if (head := path / STORE_HEAD).is_file():
        return _read(head, identity, plan)
    if path.is_file() or any(not entry.name.startswith(".") for entry in path.glob("*")):
        raise ValueError(
            f"{path} exists and is not a store of features; give a new path or an empty folder"
        )
    method, encode = choose(), Encoder()
    # Rounding can change the landmarks, so blocks bear the token of those that made them.
    header = {"format": STORE_FORMAT, "version": STORE_VERSION, "token": uuid.uuid4().hex[:8]}
    header |= {"identity": identity, "method": encode(method)}
    header["checksum"] = checksum(header["method"])
    path.mkdir(parents=True, exist_ok=True)
    archive.write(head, header, encode.arrays)
    return method


def _read(head: Path, identity: dict[str, Any], plan: Kernel | None) -> Method:
    try:
        header, arrays = archive.read_header(head), archive.read_arrays(head)
        with archive.reading():
            theirs = header["identity"]
            if header["format"] != STORE_FORMAT or header["version"] > STORE_VERSION:
                problem = f"is not of format version {STORE_VERSION} or older; upgrade convkernels"
            elif others := [key for key, own in identity.items() if theirs.get(key, own) != own]:
                problem = f"holds features with other {' and '.join(others)}; give another path"
            elif header["version"] == 1:
                return legacy.store_method(header, arrays, plan)
            else:
                check_numbers(header["method"], header.get("checksum"))
                decode = Decoder(arrays, version3.UPGRADES if header["version"] == 2 else {})
                method, problem = decode(header["method"]), ""
    except archive.Damaged:
        problem = "is damaged; delete it"
    if not problem:
        try:
            decode.verify_backbones()  # an older store's identity has only their names
            return method
        except ValueError as error:
            problem = f"can't be used, so give another path: {error}"
    raise ValueError(f"the store {head.parent} {problem}")
