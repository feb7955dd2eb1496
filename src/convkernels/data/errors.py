"""What the readers raise and warn."""

import tarfile
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_MOST_LISTED = 10


class DataError(ValueError):
    """Data that can't be read. The message names the file, the cause and the remedy."""


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turn the failures of opening and unpacking a file into a `DataError` that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
        if isinstance(error, OSError) and error.strerror:
            raise DataError(
                f"{error.filename or where} can't be read ({error.strerror}); "
                "check the path and its permissions"
            ) from None
        raise damaged(where, error) from None


def damaged(where: object, cause: object) -> DataError:
    return DataError(f"{where} is truncated or damaged ({cause}); download or copy it again")


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def listing(items: Iterable[object], separator: str = ", ") -> str:
    """The first few ``items``, and a count of the rest."""
    texts = [str(item) for item in items]
    if len(texts) > _MOST_LISTED:
        texts[_MOST_LISTED:] = [f"and {len(texts) - _MOST_LISTED:,} more"]
    return separator.join(texts)
