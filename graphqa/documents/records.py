"""Collections and tables, in which each record or row is a document."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, zip_longest
from statistics import median
from typing import Any

from graphqa.documents.cutting import composed, parts
from graphqa.documents.dates import fields_date
from graphqa.documents.grids import column_names, count_headers, is_number
from graphqa.documents.outline import MAX_NAME_CHARACTERS, Unreadable, one_line, some
from graphqa.documents.passage import Passage
from graphqa.documents.titles import stem_date, stem_title
from graphqa.text.tables import BadTable, Row, Table

RECORD_CHARACTERS = 10_000
_TEXT_FIELDS = ["text", "contents", "content", "paragraph_text", "body", "sentences"]
_TEXT_FIELDS += ["passage", "passage_text", "page_content", "abstract"]
_ID_FIELDS = ["_id", "id", "doc_id", "docid", "docno", "document_id", "passage_id", "pid"]
_COLLECTION_COLUMNS = {*_TEXT_FIELDS, *_ID_FIELDS, "title", "url", ""}
_PACKED_TITLE = re.compile(r'(?:"(.{1,200})"|(.{1,200}))\n\s*(?=\S)')
_ID = re.compile(r"\S*\d\S*|\w+[_:/-]\S+")
_SAMPLE_ROWS, _SENTENCE_WORDS = 50, 5

# A file's passages, and what it holds and they do not.
Reading = tuple[list[Passage], list[str]]


def read_collection(lines: Iterator[str], stem: str, size: int) -> Reading:
    records = ((line, record) for line, value in _values(lines) for record in _records(value))
    passages, losses = _collected(records, stem, size)
    if losses and not passages:
        raise Unreadable(
            'not a collection. Give records with "title" and "text", or an object from titles to '
            "lists of sentences."
        )
    return passages, losses


def read_table(lines: Iterator[str], stem: str, size: int, usual: str = ",") -> Reading:
    try:
        return table_passages(Table(lines, usual=usual), stem, size)
    except BadTable as error:
        raise Unreadable(
            f"not a valid table: {error}. Close it, or save the file from a spreadsheet."
        ) from None


def table_passages(table: Iterable[Row], stem: str, size: int) -> Reading:
    """A passage for each row that is given, in which every cell follows its column's name."""
    rows = iter(table)
    if not (sample := list(islice(rows, _SAMPLE_ROWS))):
        return [], []
    start = 0 if _collection_columns([row.cells for row in sample]) else _header_start(sample)
    above = (one_line(" ".join(row.cells))[:MAX_NAME_CHARACTERS] for row in sample[:start])
    first = Passage("", composed(stem_title(stem)), tuple(map(composed, above)))
    cells, header_line = [row.cells for row in sample[start:]], sample[start].line
    names, count = _collection_columns(cells), 0
    if not names:
        count = count_headers(cells)
        names = column_names(cells[:count], merged=True) if count > 1 else cells[0]
        names = [composed(one_line(name)) for name in names]
    body, lowered = chain(sample[start + count :], rows), [name.lower() for name in names]
    texts = sum(name in _TEXT_FIELDS for name in lowered)
    if texts == 1 < len({*lowered} - {""}) and {*lowered} <= _COLLECTION_COLUMNS:
        records = ((line, _row_record(lowered, cells)) for line, cells in body)
        passages, losses = _collected(records, stem, size)
        return [replace(p, headings=first.headings) if start else p for p in passages], losses
    passages, losses, named_date = [], [], stem_date(stem)
    for document, (line, row) in enumerate(body if sample[start + count :] else sample[start:]):
        shown = names if sample[start + count :] else []
        pairs = [(n, composed(cell)) for n, cell in zip_longest(shown, row, fillvalue="") if cell]
        text = "; ".join(f"{name}: {cell}" if name else cell for name, cell in pairs)
        fields = tuple(
            (n.lower(), cell) for n, cell in pairs if n and len(cell) <= MAX_NAME_CHARACTERS
        )
        date = fields_date(fields) or named_date
        whole = replace(first, text=text, line=line, document=document, date=date, fields=fields)
        passages += _parts(whole, size)
    if _looks_like_a_row(cells[0], cells[count:]):
        losses.append(f"line {header_line} looks like a row, but is taken for the header")
    elif count > 1 and all(cells[0]) and len(set(cells[0])) == len(cells[0]):
        losses.append(f"line {sample[start + 1].line} is taken for a part of the header")
    elif any(c and not n for row in cells for n, c in zip_longest(names[1:], row[1:])):
        losses.append(f"line {header_line} is taken for the header, but does not name every column")
    return passages, losses


def _collected(records: Iterable[tuple[int | None, Any]], stem: str, size: int) -> Reading:
    passages, textless, named_date = [], [], stem_date(stem)
    for document, (line, record) in enumerate(records):
        title, text, id, fields = _record(record)
        if text.strip():
            date = fields_date(fields) or named_date
            whole = Passage(text, title, (), None, line, document, id=id, date=date, fields=fields)
            passages += _parts(whole, size)
        else:
            textless.append(document + 1)
    return passages, [f"there is no text in record {some(textless)}"] if textless else []


def _parts(whole: Passage, size: int) -> list[Passage]:
    if len(whole.text) <= max(RECORD_CHARACTERS, size):
        return [whole]
    return [replace(whole, text=part) for _, part in parts(whole.text, size)]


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


def _records(value: Any) -> Iterable[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and not {name.lower() for name in value} <= {*_TEXT_FIELDS}:
        if all(map(_is_sentences, value.values())):
            return ({"title": title, "text": text or None} for title, text in value.items())
        if all(isinstance(record, dict) for record in value.values()):
            return ({"id": id, **record} for id, record in value.items())
    return [value]


def _record(record: Any) -> tuple[str, str, str | None, tuple[tuple[str, str], ...]]:
    """Its title, text, id and other fields."""
    if not isinstance(record, dict):
        return "", composed(record) if isinstance(record, str) else "", None, ()
    values = {name.strip().lower(): value for name, value in record.items()}
    if isinstance(inner := values.pop("metadata", None), dict):
        values = {name.lower(): value for name, value in inner.items()} | values
    source = next((name for name in _TEXT_FIELDS if values.get(name)), "")
    has_place_for_text = not values.keys().isdisjoint(_TEXT_FIELDS)
    text = values.pop(source, "")
    # As HotpotQA's questions join them, so that a passage equals its gold document.
    text = " ".join(map(str.strip, text)) if _is_sentences(text) else text
    text, title = text if isinstance(text, str) else "", _scalar(values.pop("title", None))
    if source == "contents" and not title:
        title, text = _unpacked(text)
    id = next(filter(None, (_scalar(values.pop(name, None)) for name in _ID_FIELDS)), None)
    fields = tuple(
        (composed(name), shown)
        for name, value in values.items()
        for entry in (value if isinstance(value, list) else [value])
        if 0 < len(shown := _scalar(entry)) <= MAX_NAME_CHARACTERS and name not in _TEXT_FIELDS
    )
    if not text.strip():
        # A title may be all there is, but must not stand in for a text under an unknown name.
        has_prose = any(_scalar(value).count(" ") >= _SENTENCE_WORDS for value in values.values())
        text = title if has_place_for_text or (id and not has_prose) else ""
    return title, composed(text), id, fields


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        return composed(value)
    return json.dumps(value) if isinstance(value, int | float) else ""


def _is_sentences(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(sentence, str) for sentence in value)


def _unpacked(contents: str) -> tuple[str, str]:
    """Pyserini's collections put a title on the first line, which may be in quotation marks."""
    if not (packed := _PACKED_TITLE.match(contents)):
        return "", contents
    title, text = packed[1] or packed[2].strip(), contents[packed.end() :]
    is_sentence = title.endswith(".") and len(title.split()) >= _SENTENCE_WORDS
    is_wrapped = text[0].islower() and packed[0].count("\n") == 1
    return ("", contents) if packed[2] and (is_sentence or is_wrapped) else (composed(title), text)


def _row_record(names: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """Cells past the last column are the rest of a text in which a separator was not quoted."""
    record, rest = dict(zip(names, cells, strict=False)), filter(None, cells[len(names) :])
    source = next(name for name in _TEXT_FIELDS if name in names)
    return record | {source: ", ".join([record.get(source, ""), *rest])}


def _header_start(sample: list[Row]) -> int:
    """A title above the header fills one cell, or few."""
    filled = [sum(map(bool, row.cells)) for row in sample]
    usual = Counter(filled).most_common(1)[0][0] if len(filled) > 3 else max(filled)
    enough = max(min(2, max(filled[:10])), (usual + 1) // 2)
    start = next(index for index, count in enumerate(filled) if count >= enough)
    # So does a row of merged cells that name groups of columns.
    is_grouped = start and not sample[start - 1].cells[0]
    return start - bool(is_grouped and count_headers([r.cells for r in sample[start - 1 :]]) > 1)


def _collection_columns(rows: list[list[str]]) -> list[str]:
    """The roles of the columns, if ids and texts stand under no header, as in MS MARCO."""
    ids, width = [row[0] for row in rows], len(rows[0])
    if not 1 < width < 5 or 4 * len({*filter(_ID.fullmatch, ids)}) < 3 * len(ids):
        return []
    if not _ID.fullmatch(ids[0]) and not rows[0][-1].endswith("."):
        return []
    columns = list(zip_longest(*rows, fillvalue=""))[1:width]
    lengths = [median(len(cell.split()) for cell in column) for column in columns]
    text = 1 + lengths.index(max(lengths))
    is_numbered = width == 2 and all(map(str.isdecimal, ids)) and not is_number(rows[0][1])
    if not is_numbered and min(max(lengths), len(rows[0][text].split()) + 2) < _SENTENCE_WORDS:
        return []
    names = ["url" if "://" in cell else "title" for cell in rows[0]]
    names[0], names[text] = "id", "text"
    return names if len(set(names)) == width else []


def _looks_like_a_row(names: list[str], rows: list[list[str]]) -> bool:
    """Whether a column's name is a number other than a year, or one of the column's own cells."""
    others = (row for row in rows if row != names)
    return any(map(is_number, names)) or any(
        name and name == cell for row in others for name, cell in zip(names, row, strict=False)
    )
