"""Streams the records of a JSON array, a JSON Lines file or a Parquet file, gzipped or not."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import ijson

from graphqa.errors import GraphQAError
from graphqa.storage.files import open_text

MAX_RECORD_CHARACTERS = 32_000_000
# Up to here `json` reads an array at once. Unlike ijson, it takes the NaN that pandas writes.
_AT_ONCE = 8_000_000
_TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters"
_TOO_DEEP = "its brackets are nested too deeply"


@dataclass(frozen=True)
class Record:
    """What stands at one place of a file, or why that cannot be read though the rest can."""

    place: str
    value: Any = None
    problem: str = ""


def read_records(path: Path, encoding: str | None = None) -> Iterator[Record]:
    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path)
        return
    with open_text(path, encoding) as file:
        opening = file.read(_AT_ONCE).lstrip()
        file.seek(0)
        if opening.startswith("<"):
            raise GraphQAError(f"{path} is an HTML page, not data. Download the file itself.")
        yield from _items(path, file, opening) if opening.startswith("[") else _lines(path, file)


def _lines(path: Path, file: TextIO) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
        place = f"line {number}"
        if len(line) == MAX_RECORD_CHARACTERS:
            raise GraphQAError(f"{path}, {place}: {_TOO_LONG}. Put one example on each line.")
        if line.strip():
            yield _parse_line(place, line)


def _parse_line(place: str, line: str) -> Record:
    try:
        return Record(place, json.loads(line))
    except RecursionError:
        return Record(place, problem=_TOO_DEEP)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        return Record(place, problem=f"it is cut short, or not one whole JSON object ({cause})")


def _items(path: Path, file: TextIO, opening: str) -> Iterator[Record]:
    stream, number = _BoundedBytes(file), 1
    try:
        items = ijson.items(stream, "item", use_float=True)
        with suppress(ValueError):
            items = json.loads(opening)
        for item in items:
            yield Record(f"example {number}", item)
            stream.unparsed, number = 0, number + 1
    except RecursionError:
        raise GraphQAError(f"{path}, example {number}: {_TOO_DEEP}.") from None
    except (ijson.JSONError, OverflowError) as error:
        raise GraphQAError(
            f"{path}, example {number}: the file is cut short, or is not valid JSON "
            f"({str(error).splitlines()[0]}). Mend it, or get it again."
        ) from error


class _BoundedBytes:
    """Text as the UTF-8 that ijson takes, refused once one record has taken too much of it."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.unparsed = file, 0

    def read(self, size: int) -> bytes:
        text = self._file.read(size)
        self.unparsed += len(text)
        if self.unparsed > MAX_RECORD_CHARACTERS:
            raise OverflowError(_TOO_LONG)
        return text.encode()


def _parquet_rows(path: Path) -> Iterator[Record]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            rows = (row for batch in file.iter_batches(256) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield Record(f"row {number}", row)
    except (pyarrow.ArrowException, OSError) as error:
        raise GraphQAError(f"{path} is cut short, or is no Parquet file ({error}).") from error
