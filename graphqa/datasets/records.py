"""Streams the records of a JSON, JSON Lines or Parquet file, gzipped or not."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import ijson

from graphqa.errors import GraphQAError
from graphqa.storage.files import check_encoding, open_text

MAX_RECORD_CHARACTERS = 32_000_000
# Up to here `json` reads an array at once. Unlike ijson, it takes the NaN that pandas writes.
_AT_ONCE = 8_000_000
_DECODER = json.JSONDecoder()
_FILLED = re.compile(r"\S")
_OPEN_ENDED = re.compile(r"\{(.*[\[{])?[ \t]*\n")
_WRAPPED = re.compile(r'\{[^\[{]*"data"\s*:\s*\[')
_TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters"
_TOO_DEEP = "its brackets are nested too deeply"


@dataclass(frozen=True)
class Record:
    """What stands at one place of a file, or why that cannot be read though the rest can."""

    place: str
    value: Any = None
    problem: str = ""


def read_records(
    path: Path, encoding: str | None = None, decoder: json.JSONDecoder = _DECODER
) -> Iterator[Record]:
    """The items of an array, or else each of the file's values, on one line or on several."""
    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path)
        return
    with open_text(path, encoding) as file:
        opening = file.read(_AT_ONCE)
        is_large, opening = len(opening) == _AT_ONCE, opening.lstrip()
        file.seek(0)
        if opening.startswith("<"):
            raise GraphQAError(f"{path} is an HTML page, not data. Download the file itself.")
        if opening.startswith("["):
            yield from _items(path, file, opening, "item")
            return
        try:
            first = opening[: _DECODER.raw_decode(opening)[1]]
        except (ValueError, RecursionError):
            first = ""
        if not first and is_large and _WRAPPED.match(opening):  # SQuAD's training set is one object
            yield from _items(path, file, "", "data.item")
        elif "\n" in first or (not first and _OPEN_ENDED.match(opening)):
            yield from _indented(path, file.read(MAX_RECORD_CHARACTERS), decoder)
        else:
            yield from _lines(path, file, decoder)


def own_encoding(path: Path, encoding: str | None) -> str | None:
    """One `--encoding` serves all of a command's files, and must not garble those in UTF-8."""
    check_encoding(encoding)
    if encoding is None or path.is_dir():
        return encoding
    with suppress(GraphQAError), open_text(path) as file:
        while file.read(_AT_ONCE):
            pass
        return None
    return encoding


def _lines(path: Path, file: TextIO, decoder: json.JSONDecoder) -> Iterator[Record]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
        place = f"line {number}"
        if len(line) == MAX_RECORD_CHARACTERS:
            raise GraphQAError(f"{path}, {place}: {_TOO_LONG}. Put one example on each line.")
        if line := line.lstrip("\ufeff").strip():  # files that were joined keep their BOMs
            yield _parse_line(place, line, decoder)


def _parse_line(place: str, line: str, decoder: json.JSONDecoder) -> Record:
    try:
        return Record(place, decoder.decode(line))
    except RecursionError:
        return Record(place, problem=_TOO_DEEP)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        return Record(place, problem=f"it is cut short, or not one whole JSON object ({cause})")


def _indented(path: Path, text: str, decoder: json.JSONDecoder) -> Iterator[Record]:
    if len(text) == MAX_RECORD_CHARACTERS:
        raise GraphQAError(f"{path}: {_TOO_LONG}. Put one example on each line.")
    line, start, end = 1, 0, 0
    while found := _FILLED.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise GraphQAError(f"{path}, line {line}: {_TOO_DEEP}.") from None
        except ValueError as error:
            raise GraphQAError(
                f"{path} is cut short, or is not valid JSON ({error}). Mend it, or get it again."
            ) from error
        yield Record(f"line {line}", value)


def _items(path: Path, file: TextIO, opening: str, prefix: str) -> Iterator[Record]:
    stream, number = _BoundedBytes(file), 1
    try:
        items = ijson.items(stream, prefix, use_float=True)
        with suppress(ValueError):
            items = json.loads(opening)
        for item in items:
            yield Record(f"example {number}", item)
            stream.unparsed, number = 0, number + 1
    except RecursionError:
        raise GraphQAError(f"{path}, example {number}: {_TOO_DEEP}.") from None
    except (ijson.JSONError, OverflowError, UnicodeEncodeError) as error:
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
