"""Streams the records of a JSON, JSON Lines or Parquet file, or a table's rows, gzipped or not."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO
from unicodedata import normalize

from graphqa.datasets.fields import as_text
from graphqa.datasets.format import ID_FIELDS, composed, lower_keys
from graphqa.errors import GraphQAError
from graphqa.storage.files import check_encoding, open_text
from graphqa.text.tables import BadTable, Row, Table

MAX_RECORD_CHARACTERS = 32_000_000
_OPENING = 1_000_000
_CHUNK = 1_000_000
_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"\s*")
_AFTER_ITEM = re.compile(r"\s*[,\]]")
_OPEN_ENDED = re.compile(r"\{(.*[\[{])?[ \t]*\n")
_WRAPPER = re.compile(r'\s*\{[^\[{]*"data"\s*:\s*\[')
_JSON = re.compile(r"\s*(\{|\[\s*(\{|\]|$))")
_TOO_LONG = f"it is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters"
_TOO_DEEP = "its brackets are nested too deeply"


@dataclass(frozen=True)
class Record:
    """What stands at one place of a file, or why that cannot be read though the rest can."""

    place: str
    value: Any = None
    problem: str = ""

    @cached_property
    def fields(self) -> dict[str, Any]:
        return lower_keys(self.value) if isinstance(self.value, dict) else {}

    @property
    def id(self) -> str:
        ids = (as_text(self.fields[name]) for name in ID_FIELDS if name in self.fields)
        return normalize("NFC", str(next(ids, "")).strip())

    def checked(self) -> Any:
        """Its value with all accents composed (NFC), as keyboards type them, or a `ValueError`."""
        if self.problem:
            raise ValueError(self.problem)
        try:
            return composed(self.value)
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None


def read_records(
    path: Path, encoding: str | None = None, decoder: json.JSONDecoder = _DECODER
) -> Iterator[Record]:
    """The items of an array, or else each of the file's values, on one line or on several."""
    if path.suffix.lower() == ".parquet":
        yield from _parquet_rows(path)
        return
    with _open(path, encoding) as file:
        opening = file.read(_OPENING)
        file.seek(0)
        text = opening.lstrip()
        if text.startswith("<"):
            raise GraphQAError(f"{path} is an HTML page, not data. Download the file itself.")
        try:
            first = text[: _DECODER.raw_decode(text)[1]] if text.startswith("{") else ""
        except (ValueError, RecursionError):
            first = ""
        if text.startswith("["):
            file.read(opening.index("[") + 1)
            yield from _values(path, file, decoder, closing="]")
        elif not first and len(opening) == _OPENING and (wrapper := _WRAPPER.match(opening)):
            file.read(wrapper.end())  # SQuAD's training set is one object, too long for a record
            yield from _values(path, file, decoder, closing="]}")
        elif "\n" in first or (not first and _OPEN_ENDED.match(text)):
            yield from _values(path, file, decoder, closing="")
        else:
            for number, line in enumerate(read_lines(path, encoding), 1):
                if line := line.strip():
                    yield _parse_line(f"line {number}", line, decoder)


def unnested(records: Iterable[Record]) -> Iterator[Record]:
    """A record for each question, where an object wraps them as SQuAD's files do."""
    for record in records:
        if not (inner := _inner(fields := record.fields)):
            yield record
            continue
        kind, items = inner
        shared = {name: fields[name] for name in ("title", "context") if name in fields}
        yield from unnested(
            Record(
                f"{record.place}, {kind} {number}",
                shared | lower_keys(item) if isinstance(item, dict) else item,
            )
            for number, item in enumerate(items, 1)
        )


def _inner(fields: dict[str, Any]) -> tuple[str, list[Any]] | None:
    if fields.keys() & {"question", "query", "input"}:
        return None
    kinds = {"qas": "question", "paragraphs": "paragraph"} | dict.fromkeys(
        ("data", "examples", "questions"), "item"
    )
    for name, kind in kinds.items():
        items = fields.get(name)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items[:1]):
            continue
        if name != "paragraphs" or all("qas" in lower_keys(item) for item in items[:1]):
            return kind, items
    return None


def under_header(
    names: list[str], rows: Iterable[Row], header: list[str] | None = None, optional: int = 0
) -> Iterator[Record]:
    """The rows as objects. Each may lack its last `optional` cells, and none may have more.

    Args:
        header: As it was written. Files that were joined repeat it.
    """
    blank = dict.fromkeys(filter(None, names), "")
    for line, cells in rows:
        fields = {name: cell for name, cell in zip(names, cells, strict=False) if name or cell}
        fits = not any(cells[len(names) :]) and not any(names[len(cells) + optional :])
        cause = f"it has {len(cells)} fields, not {len(names)}: it is cut short or badly quoted"
        if cells != header:
            yield Record(f"line {line}", blank | fields, "" if fits else cause)


def column_name(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def table_rows(path: Path, encoding: str | None, separator: str = "") -> Iterator[Row]:
    try:
        yield from Table(read_lines(path, encoding), separator, usual="\t")
    except BadTable as error:
        raise GraphQAError(f"{path} is cut short or badly quoted: {error}.") from error


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    with _open(path, encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARACTERS), ""), 1):
            if len(line) == MAX_RECORD_CHARACTERS:
                raise GraphQAError(
                    f"{path}, line {number}: {_TOO_LONG}. Put one example on each line."
                )
            yield line.lstrip("\ufeff")  # files that were joined keep their BOMs


def opening_of(path: Path, encoding: str | None) -> str:
    """Enough of a file's text to tell what it holds."""
    if path.suffix.lower() in (".parquet", ".xlsx"):
        return ""
    with _open(path, encoding) as file:
        return file.read(10_000)


def holds_records(path: Path, encoding: str | None) -> bool:
    return path.suffix.lower() == ".parquet" or bool(_JSON.match(opening_of(path, encoding)))


def _open(path: Path, encoding: str | None) -> AbstractContextManager[TextIO]:
    """One `--encoding` serves all of a command's files, and must not garble those in UTF-8."""
    check_encoding(encoding)
    if encoding:
        with suppress(GraphQAError), open_text(path) as file:
            while file.read(_CHUNK):
                pass
            encoding = None
    return open_text(path, encoding)


def _parse_line(place: str, line: str, decoder: json.JSONDecoder) -> Record:
    try:
        return Record(place, decoder.decode(line))
    except RecursionError:
        return Record(place, problem=_TOO_DEEP)
    except json.JSONDecodeError as error:
        if not line.startswith("{"):
            return Record(place, problem=f"it is no JSON object, but the text {line[:40]!r}")
        return Record(place, problem=f"it is cut short, or not one whole JSON object ({error.msg})")
    except ValueError as error:
        return Record(place, problem=str(error))


def _values(path: Path, file: TextIO, decoder: json.JSONDecoder, closing: str) -> Iterator[Record]:
    """The items of an array that `closing` ends or, without it, values one after another.

    `json` parses each, since streaming parsers refuse the NaN that Python writes, and long numbers.
    """
    text, start, number = "", 0, 1
    while True:
        place = f"example {number}"
        space = _SPACE.match(text, start)
        try:
            value, end = decoder.raw_decode(text, space.end() if space else start)
            if not (after := (_AFTER_ITEM if closing else _SPACE).match(text, end)):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, end)
        except RecursionError:
            raise GraphQAError(f"{path}, {place}: {_TOO_DEEP}.") from None
        except ValueError as error:
            text, start = text[start:], 0
            is_too_long = len(text) >= MAX_RECORD_CHARACTERS
            if not is_too_long and (more := file.read(max(_CHUNK, len(text)))):
                text += more
                continue
            if "".join(text.split()) == closing and (number == 1 or not closing):
                return
            cause = _TOO_LONG + ", or" if is_too_long else "the file is cut short, or"
            raise GraphQAError(
                f"{path}, {place}: {cause} is not valid JSON ({getattr(error, 'msg', error)}). "
                "Mend it, or get it again."
            ) from error
        yield Record(place, value)
        start, number = after.end(), number + 1
        if after[0].endswith("]"):
            rest = (text[start:] + file.read(_CHUNK)).strip()
            if rest and closing == "]":
                raise GraphQAError(
                    f"{path}, after {place}: its array ends, and {rest!r:.40} follows. Make it "
                    "one array, or put one example on each line."
                )
            return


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
