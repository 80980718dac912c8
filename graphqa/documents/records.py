"""Collections and tables, in which each record or row is a document."""

import csv
import json
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from typing import Any

from graphqa.documents.cutting import composed, parts
from graphqa.documents.outline import MAX_NAME_CHARACTERS, Unreadable, one_line, some
from graphqa.documents.passage import Passage
from graphqa.documents.titles import stem_title
from graphqa.storage.files import csv_rows

RECORD_CHARACTERS = 10_000
_TEXT_FIELDS = ("text", "contents", "content", "paragraph_text", "body", "sentences")
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(r"(?!(19|20)\d\d$)-?\d+([.,]\d+)*")
_SAMPLE_LINES = 50
_CELL_CHARACTERS = 50_000_000
# `csv_rows` lifts a limit of the whole process while it reads.
_CSV_LOCK = threading.Lock()


def read_collection(lines: Iterator[str], size: int) -> tuple[list[Passage], list[str]]:
    """The passages, and what was lost."""
    passages, textless = [], []
    records = ((line, record) for line, value in _values(lines) for record in _records(value))
    for document, (line, (title, text)) in enumerate(records):
        if not text.strip():
            textless.append(document + 1)
        for part in _record_parts(composed(text), size):
            passages.append(Passage(part, composed(title), line=line, document=document))
    if textless and not passages:
        raise Unreadable(
            'not a collection. Give records with "title" and "text", or an object from titles to '
            "lists of sentences."
        )
    return passages, [f"there is no text in record {some(textless)}"] if textless else []


def _values(lines: Iterator[str]) -> Iterator[tuple[int | None, Any]]:
    """The value on each line, or else the one value of the whole file."""
    by_line = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            try:
                value, by_line = json.loads(line, strict=False), True
            except json.JSONDecodeError:
                if by_line:
                    raise
                value = json.loads(line + "".join(lines), strict=False)
        except json.JSONDecodeError as error:
            place = number if by_line else number + error.lineno - 1
            cause = error.msg.removesuffix(" at").lower()
            raise Unreadable(
                f"not valid JSON: {cause} at line {place}, column {error.colno}. Mend it."
            ) from None
        yield number if by_line and not isinstance(value, list) else None, value


def _records(value: Any) -> Iterable[tuple[str, str]]:
    if isinstance(value, list):
        return map(_record, value)
    is_object = isinstance(value, dict) and not value.keys() <= set(_TEXT_FIELDS)
    if is_object and all(map(_is_sentences, value.values())):
        return ((title, _joined(sentences)) for title, sentences in value.items())
    return [_record(value)]


def _record(record: Any) -> tuple[str, str]:
    if not isinstance(record, dict):
        return "", record if isinstance(record, str) else ""
    fields = {name.strip().lower(): value for name, value in record.items()}
    text: Any = next(filter(None, map(fields.get, _TEXT_FIELDS)), "")
    text = _joined(text) if _is_sentences(text) else text
    title = fields.get("title")
    return "" if title is None else str(title), text if isinstance(text, str) else ""


def _is_sentences(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(sentence, str) for sentence in value)


def _joined(sentences: list[str]) -> str:
    """As HotpotQA's questions join them, so that a passage equals its gold document."""
    return " ".join(sentence.strip() for sentence in sentences)


def _record_parts(text: str, size: int) -> list[str]:
    if len(text) > max(RECORD_CHARACTERS, size):
        return [part for _, part in parts(text, size)]
    return [text] if text.strip() else []


def read_table(
    lines: Iterator[str], stem: str, separator: str, size: int
) -> tuple[list[Passage], list[str]]:
    """A passage for each row, in which every cell follows its column's name; and what was lost."""
    rows = _rows(lines, separator)
    sample = list(islice(rows, _SAMPLE_LINES))
    if not sample:
        return [], []
    filled = [sum(map(bool, cells)) for _, cells in sample]
    usual = Counter(filled).most_common(1)[0][0] if len(filled) > 3 else max(filled)
    # A title above the header fills one cell, or few.
    enough = max(min(2, max(filled[:10])), (usual + 1) // 2)
    start = next(index for index, count in enumerate(filled) if count >= enough)
    above = [one_line(" ".join(cells)) for _, cells in sample[:start]]
    headings = tuple(composed(text[:MAX_NAME_CHARACTERS]) for text in above)
    header_line, names = sample[start][0], [one_line(name) for name in sample[start][1]]
    lowered, title = [name.lower() for name in names], composed(stem_title(stem))
    is_collection = {"title", "text"} <= set(lowered) <= {"title", "text", "id", "_id", ""}
    passages, textless = [], []
    for document, (line, cells) in enumerate(chain(sample[start + 1 :], rows)):
        if is_collection and not any(cells[len(names) :]):
            title, text = map(composed, _record(dict(zip(names, cells, strict=False))))
            textless += [] if text else [line]
        else:
            named = zip_longest(names, cells, fillvalue="")
            text = "; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell)
        for part in _record_parts(composed(text), size):
            passages.append(Passage(part, title, headings, line=line, document=document))
    if not passages and not textless:
        text = composed("; ".join(filter(None, names)))
        passages = [Passage(p, title, headings, line=header_line) for _, p in parts(text, size)]
    losses = [f"there is no text on line {some(textless)}"] if textless else []
    if _looks_like_a_row(names, [cells for _, cells in sample[start + 1 :]]):
        losses.append(f"line {header_line} looks like a row, but is taken for the header")
    elif any(c and not n for _, row in sample[start:] for n, c in zip_longest(names[1:], row[1:])):
        losses.append(f"line {header_line} is taken for the header, but does not name every column")
    return passages, losses


def _looks_like_a_row(names: list[str], rows: list[list[str]]) -> bool:
    """Whether a column's name is a number other than a year, or one of the column's own cells."""
    if any(_NUMBER.fullmatch(name) for name in names):
        return True
    others = (row for row in rows if row != names)
    return any(
        name and name == cell for row in others for name, cell in zip(names, row, strict=False)
    )


def _rows(lines: Iterator[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, and the line on which it begins."""
    sample = list(islice(lines, _SAMPLE_LINES))
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?\n', sample[0], re.IGNORECASE)):
        separator, sample[0] = declared[1], "\n"
    else:
        separator = max(separator + _SEPARATORS, key=lambda mark: _agreement(sample, mark))
    taken: list[str] = []

    def remembered() -> Iterator[str]:
        for line in chain(sample, lines):
            taken.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        taken.clear()
        try:
            with _CSV_LOCK:
                rows = list(islice(csv_rows(reader, _CELL_CHARACTERS), 1))
        except csv.Error:
            if len(taken) > 1 and separator != "\t":
                raise Unreadable(
                    f"not a valid table: a quotation mark on line {line} is not closed. Close it, "
                    "or save the file from a spreadsheet."
                ) from None
            # A quotation mark that is part of the text, as it is in most tab-separated files.
            rows = [text.split(separator) for text in taken]
        if not rows:
            return
        for number, row in enumerate(rows, line):
            if any(cells := [cell.strip() for cell in row]):
                yield number, cells


def _agreement(sample: list[str], separator: str) -> tuple[int, int]:
    """How many rows this separator cuts into the same number of cells, and that number."""
    widths: Counter[int] = Counter()
    with _CSV_LOCK, suppress(csv.Error):
        reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
        widths.update(len(row) for row in csv_rows(reader, _CELL_CHARACTERS) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))
