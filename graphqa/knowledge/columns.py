"""Which column of a file of triples holds what."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas"}
_HEADINGS = {
    "relation": "relation relations rel relationship relationtype predicate pred edge label type",
    "head": "head start subject subj source src from arg1 concept1 entity1 node1 word1 term1",
    "tail": "tail end object obj target dst to arg2 concept2 entity2 node2 word2 term2",
    "weight": "weight score confidence",
    "details": "json info data metadata details",
}
_ROLE_OF_HEADING = {word: role for role, words in _HEADINGS.items() for word in words.split()}
_HEADING_NOISE = re.compile(r"[\W_]|(?<=\w)[\W_]?(concept|entity|node|name|uri)$")


@dataclass(frozen=True)
class Columns:
    """Positions in a row of `count` cells. `details` is the dump's JSON, which holds a weight."""

    separator: str
    count: int
    relation: int = 0
    head: int = 1
    tail: int = 2
    weight: int | None = None
    details: int | None = None

    def cells(self, line: str) -> list[str]:
        """The cells of a row, or none for an empty one. Raises `ValueError` for a malformed one."""
        cells = _split(line, self.separator)
        if len(cells) == self.count and cells[self.head].strip():
            return cells
        filled = _count_filled(cells)
        if not filled:
            return []
        if len(cells) < self.count or filled > self.count:
            raise ValueError(
                f"expected {self.count} columns parted by {_SEPARATORS[self.separator]} and found "
                f"{filled} in {line!r:.80}"
            )
        return cells


def columns_of_header(line: str) -> Columns | None:
    """The columns that a line names, if it is a header."""
    for separator in _SEPARATORS:
        cells = line.lower().split(separator)
        positions: dict[str, int] = {}
        for position, cell in enumerate(cells):
            if role := _ROLE_OF_HEADING.get(_HEADING_NOISE.sub("", cell.strip('" '))):
                positions.setdefault(role, position)
        if len(cells) >= 3 and cells[0].strip('" ') in ("relation", "predicate"):
            positions = {"head": 1, "tail": 2} | positions  # whatever those two are called
        if positions.keys() >= {"relation", "head", "tail"}:
            if len(set(positions.values())) < len(positions):
                raise ValueError(f"the header {line!r:.80} lacks a head or a tail")
            return Columns(separator, _count_filled(cells), **positions)
    return None


def columns_of_row(line: str) -> Columns:
    """The columns of a file without a header, told from its first row."""
    separator = next((separator for separator in _SEPARATORS if separator in line), "\t")
    cells = _split(line, separator)
    count = _count_filled(cells)
    if count == 5 and cells[0].strip().lower().startswith("/a/"):
        return Columns(separator, count, relation=1, head=2, tail=3, details=4)
    if count in (3, 4):
        return Columns(separator, count, weight=3 if count == 4 else None)
    raise ValueError(
        "expected 3 columns (relation, head, tail) parted by tabs, or the 5 of the official dump, "
        f"and found {count} in {line!r:.80}"
    )


def is_empty_row(line: str) -> bool:
    """Spreadsheets save an empty row as its separators."""
    return not line.strip(' "' + "".join(_SEPARATORS))


def _split(line: str, separator: str) -> list[str]:
    # The csv module is several times slower, and none of the dump's 34 million rows needs it.
    if not line.startswith('"') and separator + '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error as error:
        raise ValueError(f"a quoted cell is malformed ({error}) in {line!r:.80}") from None


def _count_filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)
