"""Streams the English triples of the official dump, or of a table of relation, head and tail."""

import json
import logging
import math
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from graphqa.errors import GraphQAError
from graphqa.knowledge.columns import Columns, columns_of_header, columns_of_row, is_empty_row
from graphqa.runtime.progress import progress
from graphqa.storage.files import open_text

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_LINES_PER_REPORT = 100_000
_MAX_TITLE_LINES = 10


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str
    weight: float = 1.0


def concept_spelling(word: str) -> str:
    """Lower case, with an accent and its letter as one character, however they were typed."""
    return normalize("NFC", word.lower())


def concept_of(name: str) -> str:
    return concept_spelling("_".join(name.split()))


def read_triples(path: Path, left_out: Counter[str], *_: object) -> Iterator[Triple]:
    """Yields triples with their repeats, and counts in `left_out` the rows that give none."""
    lines = _lines(path)
    opening = list(islice((row for row in lines if not is_empty_row(row[1])), _MAX_TITLE_LINES + 1))
    if not opening:
        return
    columns, header, first_row = _find_columns(path, opening)
    for number, line in chain(opening[first_row:], lines):
        try:
            # The header comes again where several files were joined.
            if line == header or not (cells := columns.cells(line)):
                continue
            triple = _english_triple(cells, columns)
        except ValueError as error:
            raise _bad_line(path, number, f"{error}. Mend or remove the line") from None
        if triple is None:
            left_out["not between English concepts"] += 1
        elif triple.head == triple.tail:
            left_out["self-loops"] += 1
        else:
            yield triple


def _find_columns(path: Path, opening: list[tuple[int, str]]) -> tuple[Columns, str | None, int]:
    """The columns, the header if there is one, and where in `opening` the triples begin."""
    objections = []
    for position, (number, line) in enumerate(opening):
        try:
            if columns := columns_of_header(line):
                title = ", and what is above it as a title" if position else ""
                logger.info("%s: took line %d as a header%s.", path, number, title)
                return columns, line, position + 1
            columns = columns_of_row(line)
        except ValueError as error:
            objections.append(_bad_line(path, number, f"{error}. Mend or remove the line"))
        else:
            if objections:
                break
            return columns, None, 0
    raise objections[0]


def _english_triple(cells: list[str], columns: Columns) -> Triple | None:
    # Checked before the language, since a dump that was cut short may end in any language.
    if columns.details is not None and not cells[columns.details].rstrip().endswith("}"):
        raise ValueError(f"the JSON in column {columns.details + 1} is cut short")
    if (head := _concept(cells[columns.head], "head")) is None:
        return None
    if (tail := _concept(cells[columns.tail], "tail")) is None:
        return None
    relation = cells[columns.relation].strip()
    if relation.startswith(("/r/", "/R/")):
        relation = relation[len("/r/") :].rstrip("/")
    if not relation:
        raise ValueError("the relation is empty")
    return Triple(head, normalize("NFC", relation), tail, _weight(cells, columns))


def _concept(cell: str, column: str) -> str | None:
    """`ice_cream` for `Ice cream` or `/c/en/ice_cream/n`; None for another language or a link."""
    name = cell.strip().lower()
    if name.startswith("/c/en/"):
        name = name.split("/")[3]
    elif name.startswith(("/c/", "http://", "https://")):
        return None
    if not name:
        raise ValueError(f"the {column} is empty")
    return concept_spelling("_".join(name.split()))


def _weight(cells: list[str], columns: Columns) -> float:
    written: object = 1.0
    if columns.weight is not None:
        written = cells[columns.weight].strip() or written
    elif columns.details is not None:
        try:
            written = json.loads(cells[columns.details]).get("weight", written)
        except (ValueError, RecursionError):
            raise ValueError(f"column {columns.details + 1} is not valid JSON") from None
    try:
        weight = float(str(written))
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise ValueError(f"the weight {written!r:.40} is not a number such as 1.5")
    return weight


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number and without its line end."""
    with open_text(path) as file, progress("Reading rows") as advance:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise _bad_line(path, number, f"{limit}. Put one triple on each line")
            if number % _LINES_PER_REPORT == 0:
                advance(_LINES_PER_REPORT)
            if line and not line.isspace():
                yield number, line


def _bad_line(path: Path, number: int, cause: str) -> GraphQAError:
    return GraphQAError(f"{path}, line {number}: {cause}.")
