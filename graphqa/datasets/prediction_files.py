"""The rows of a file of predictions, whether it is JSON, a table or an answer a line."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from graphqa.datasets.format import ID_FIELDS
from graphqa.datasets.records import Record, column_name, read_lines, read_records, under_header
from graphqa.errors import GraphQAError
from graphqa.text import tables

PREDICTED = re.compile(
    r"(model_)?pred(s|icted|ictions?)?(_?(answers?|ans|text|label|choice))?|answer_pred(icted)?"
)
WRITTEN = re.compile(
    r"(model|generated|llm|system|final|our|my)_?(answer|output|response|text)"
    r"|output|response|generation|completion|hypothesis|guess|reply|result"
)
ANSWERS = ("answer", "answers", "answerkey", "label")

_TOP_LINES = 20
_WRAPPERS = ("predictions", "answers", "results", "data")
_JSON = re.compile(r"""\A\s*(\[\s*[\[{"']|\{\s*["'}]|\[\s*\]\s*\Z)|^\s*\{\s*".*\}\s*$""", re.M)
_ID_AND_REST = re.compile(r"\s*(\S+?)(?:[:.)]?\s+|$)(.*)")
_SOME_ID = re.compile(r"[\w/-]*\d[\w/-]*[,;|](?!\s|\d{3}\b)")  # but not "1931, Tarn" or "1,000"


class Row(NamedTuple):
    place: str
    fields: dict[str, Any]


def read_rows(
    path: Path, ids: Set[str], counts: Sequence[int], encoding: str | None
) -> Iterator[Row]:
    """A row for each prediction, with its field names in lower case.

    Args:
        ids: The examples' ids, by which a column or a key is known to hold ids.
        counts: How many predictions there may be, by which a blank line is known to be one.
    """
    if not path.is_file():
        raise GraphQAError(f"{path} is no file.")
    for record in _records(path, ids, counts, encoding):
        try:
            yield Row(record.place, _fields(record.checked(), ids))
        except (ValueError, RecursionError) as error:
            raise GraphQAError(f"{path}, {record.place}: {error}.") from error


def is_answer_field(name: str) -> bool:
    return name in ANSWERS or bool(PREDICTED.fullmatch(name) or WRITTEN.fullmatch(name))


def _records(
    path: Path, ids: Set[str], counts: Sequence[int], encoding: str | None
) -> list[Record]:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if ".xlsx" in suffixes:
        raise GraphQAError(f"{path} is a workbook. Save it as CSV.")
    if ".parquet" in suffixes:
        return list(read_records(path))
    lines = list(read_lines(path, encoding))
    opening = "".join(line[:1_000] for line in lines[:_TOP_LINES]).lstrip()
    if _JSON.search(opening) or (suffixes & {".json", ".jsonl"} and opening[:1] in [*'[{"<']):
        records = list(read_records(path, encoding, json.JSONDecoder(object_pairs_hook=_object)))
        return _unwrapped(path, records[0], ids) if len(records) == 1 else records
    is_table = bool(suffixes & {".csv", ".tsv"})
    try:
        return _table(path, lines, ids, is_table) or _lines(lines, ids, counts, is_table)
    except tables.BadTable as error:
        raise GraphQAError(f"{path} is cut short or badly quoted: {error}.") from error


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` alone would keep the last answer of a repeated id, and say nothing."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] is not value and fields[key] != value:
                raise ValueError(f"the key {key!a:.60} is repeated, with another value")
    return fields


def _fields(value: Any, ids: Set[str]) -> dict[str, Any]:
    if isinstance(value, list) and len(value) == 2 and str(value[0]) in ids:
        return {"id": value[0], "answer": value[1]}
    if not isinstance(value, dict):
        return {"answer": value}
    if len(value) == 1 and value.keys() <= ids:
        return _keyed(*value.popitem())
    fields = {column_name(name): item for name, item in value.items()}
    if isinstance(fields.get("output"), dict):  # FlashRAG's
        return _fields(fields.pop("output"), ids) | fields
    return fields


def _keyed(id: str, value: Any) -> dict[str, Any]:
    return {**_fields(value, set()), "id": id}


def _unwrapped(path: Path, record: Record, ids: Set[str]) -> list[Record]:
    """The predictions of a file that is one JSON object."""
    whole = record.value
    if not isinstance(whole, dict):
        return [record]
    fields = {column_name(name): value for name, value in whole.items()}
    if not whole.keys() & ids and not fields.keys() & set(ID_FIELDS):
        if isinstance(fields.get("answer"), dict):  # HotpotQA's and 2Wiki's
            rows = {id: {"id": id, "answer": answer} for id, answer in fields["answer"].items()}
            for name in fields.keys() & {"sp", "evidence"}:
                if not isinstance(fields[name], dict):
                    raise GraphQAError(f"{path}: '{name}' should be an object, keyed by id.")
                for id in rows.keys() & fields[name].keys():
                    rows[id][name] = fields[name][id]
            return [Record(f"id {id!a:.60}", row) for id, row in rows.items()]
        inner = next((fields[name] for name in _WRAPPERS if name in fields), None)
        if isinstance(inner, list) and (len(ids) > 1 or "answers" not in fields):
            return [Record(f"item {number}", item) for number, item in enumerate(inner, 1)]
        if isinstance(inner, dict):
            return _unwrapped(path, Record(record.place, inner), ids)
    if any(name in ID_FIELDS or is_answer_field(name) for name in fields):
        return [record]
    return [Record(f"id {id!a:.60}", _keyed(id, value)) for id, value in whole.items()]


def _table(path: Path, lines: list[str], ids: Set[str], is_table: bool) -> list[Record]:
    """The rows of a text that has a header or a column of ids, and otherwise none.

    Answers are full of commas and bars, so the separator is the one that sets those apart.
    """
    for separator in "\t,;|":
        for above, line in enumerate(lines[:_TOP_LINES]):
            cells = [cell.strip().strip('"') for cell in line.split(separator)]
            names = (
                [] if cells[0] in ids else list(map(column_name, cells))
            )  # "result" may be an answer
            known = [n for n in names if n in (*ID_FIELDS, "question") or is_answer_field(n)]
            if len(names) > 1 and len(known) > (not is_table):
                return _under_header(path, tables.Table(["\n"] * above + lines[above:], separator))
    filled = [line for line in lines if line.strip()]
    for separator, column in product("\t,;|", (0, -1)):
        split = [line.split(separator) for line in filled if separator in line]
        cells = [_id(cells[column].strip().strip('"'), ids) for cells in split]
        # A number at a line's end is more likely the answer's own than an id.
        cells = [cell for cell in cells if column == 0 or not cell.isdigit()]
        if _are_ids(cells, ids, len(filled)) or any(_is_surely_id(cell, ids) for cell in cells):
            return _id_and_answer(path, lines, separator, column, ids)
    if filled and all(_is_surely_id(line.strip(), ids) for line in filled):
        raise GraphQAError(f"{path} holds ids and no answers.")
    if len(filled) > 1 and all("\t" in s.strip() or _SOME_ID.match(s[:200]) for s in filled):
        raise GraphQAError(
            f"{path} has several columns, and the first, such as {filled[0].strip()!r:.60}, does "
            f"not hold the examples' ids, such as '{min(ids)}'. Check the gold file, or name the "
            "columns in a header."
        )
    return []


def _are_ids(cells: list[str], ids: Set[str], rows: int) -> bool:
    """Whether most rows have an id. MuSiQue-Full has each twice, but answers repeat more often."""
    found = [cell for cell in cells if cell in ids]
    return 2 * len(found) > rows and 2 * len(set(found)) >= len(found)


def _is_surely_id(cell: str, ids: Set[str]) -> bool:
    """An id that is a word or a number may be an answer too."""
    return cell in ids and not (cell.isdigit() or cell.isalpha())


def _id(cell: str, ids: Set[str]) -> str:
    """An apostrophe keeps a spreadsheet from running an id such as `=1`."""
    return cell[1:] if cell.startswith("'") and cell not in ids and cell[1:] in ids else cell


def _under_header(path: Path, table: tables.Table) -> list[Record]:
    header, *rows = table
    names = [column_name(cell) for cell in header.cells]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise GraphQAError(f"{path}, line {header.line}: two columns are called '{repeated[0]}'.")
    if not (records := list(under_header(names, rows, header.cells, optional=1))):
        raise GraphQAError(f"{path} has a header and no predictions.")
    return records


def _id_and_answer(
    path: Path, lines: list[str], separator: str, column: int, ids: Set[str]
) -> list[Record]:
    """What is not the id is the answer, with any separator that was left unquoted in it."""
    rows = list(tables.Table(lines, separator))
    if all(sum(map(bool, cells)) > 2 for _, cells in rows):
        raise GraphQAError(
            f"{path} has more columns than an id and an answer. Name them in a header."
        )
    records = []
    for line, cells in rows:
        id = _id(cells.pop(column), ids)
        if sum(map(bool, cells)) > 1:  # the spaces after its separators are a part of it
            raw = lines[line - 1]
            cells = [raw.partition(separator)[2] if column == 0 else raw.rpartition(separator)[0]]
            cells = [cells[0].strip().strip(separator)]
        records.append(Record(f"line {line}", {"id": id, "answer": "".join(cells)}))
    return records


def _unquoted(cell: str) -> str:
    """A spreadsheet quotes a cell that has a comma or a quotation mark, in one column too."""
    quoted = re.fullmatch(r'"((?:[^"]++|"")*+)"', cell)
    return quoted[1].replace('""', '"') if quoted else cell


def _lines(lines: list[str], ids: Set[str], counts: Sequence[int], is_table: bool) -> list[Record]:
    """A blank line is an empty answer, unless the count shows that it is only a blank line."""
    rows = [Record(f"line {number}", line.strip()) for number, line in enumerate(lines, 1)]
    filled = [row for row in rows if row.value]
    parts = [(row.place, _ID_AND_REST.fullmatch(row.value)) for row in filled]
    keyed = [Record(place, {"id": part[1], "answer": part[2]}) for place, part in parts if part]
    if _are_ids([row.value["id"] for row in keyed if row.value["answer"]], ids, len(filled)):
        return keyed
    has_one_more = len(filled) - 1 in counts or len(rows) - 1 in counts
    if rows and has_one_more and is_answer_field(column_name(_unquoted(rows[0].value))):
        rows, filled = rows[1:], filled[1:]
    if len(filled) in counts:
        rows = filled
    elif not any(row.value for row in rows[counts[0] :]):
        rows = rows[: counts[0]]
    return [Record(row.place, _unquoted(row.value)) for row in rows] if is_table else rows
