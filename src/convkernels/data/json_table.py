"""JSON records as the rows of a table: one object a line, or one list of objects."""

import json
from collections.abc import Iterator
from pathlib import Path

from .errors import DataError
from .streams import opened
from .table import Row

SUFFIXES = (".jsonl", ".ndjson", ".json")


def rows(path: Path) -> Iterator[Row]:
    """A header of all the keys, and then each record. In a list, a record's line is its number."""
    with opened(path) as stream:
        content = stream.read()
    line = 1
    try:
        text = content.decode(json.detect_encoding(content))
        if text.lstrip().startswith("["):
            records = dict(enumerate(json.loads(text), 1))
        else:
            records = {}
            for line, record in enumerate(text.split("\n"), 1):
                if record.strip():
                    records[line] = json.loads(record)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path}, line {line}, is not a JSON record ({error}); give one object for each "
            "picture, or a CSV file"
        ) from None
    if not all(isinstance(record, dict) for record in records.values()):
        raise DataError(f"{path} must have one JSON object for each picture; or give a CSV file")
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    yield Row(0, keys)
    for line, record in records.items():
        yield Row(line, [_cell(record.get(key)) for key in keys])


def _cell(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
