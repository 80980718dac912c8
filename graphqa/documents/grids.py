"""A table's cells as a header and rows, each of which makes sense alone."""

import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple

from graphqa.documents.outline import Block, Link, Unreadable, one_line, table_row

_MAX_SPANNED_COLUMNS, _MAX_REPEATED_CHARACTERS = 100, 200
_MAX_CHARACTERS = 100_000_000
_MAX_HEADER_ROWS, _SAMPLE_ROWS = 4, 50
_NUMBER = re.compile(r"[^\w]{0,3}\d[\d.,'\s]*(e[-+]?\d+)?[^\w]{0,3}", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")
_MISSING = re.compile(r"[-–—?.]*|#?n/?a|nan|null|none|unknown|missing|tb[acd]", re.IGNORECASE)
_UNIT = re.compile(
    r"[\[(].+[\])]|\W{1,2}|[°µ]\w{1,2}|\w{1,4}/\w{1,4}|[kMGT]?(Wh?|B|Hz|Pa|J|V)|EUR|USD|GBP"
    r"|(?i:[kcm]?[gmls][23²³]?|h|min|lbs?|oz|ft|mph|ppm|units?|years|days|hours)"
)


class Cell(NamedTuple):
    """A cell, and the number of rows and of columns that it spans."""

    text: str
    rows: int = 1
    columns: int = 1
    links: Sequence[Link] = ()


def grid_blocks(
    rows: Sequence[Sequence[Cell | str]],
    headers: int | None = None,
    depth: int = 0,
    lines: Sequence[int | None] = (),
) -> list[Block]:
    """One header, in which a column has all its names (`Winter Fare`), and a block for each row.

    A cell that spans is repeated. One as wide as the table is a caption of the rows below it.

    Args:
        rows: Without the places that a cell to the left or above spans, as in HTML.
        headers: How many of the first rows are headers, if the file says.
        lines: The line of each row.
    """
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    grid = _filled(cells)
    width = max(map(len, grid), default=0)
    captions = {n for n, row in enumerate(cells) if len(row) == 1 and row[0].columns >= width > 1}
    shown = [n for n, row in enumerate(cells) if any(cell.text.strip() for cell in row)]
    top = [n for n in shown if n not in captions]
    if headers is None:
        sample = [[cell.text for cell in grid[n]] for n in top[:_SAMPLE_ROWS]]
        spanned = max((cell.rows for cell in cells[top[0]]), default=1) if top else 1
        is_grouped = spanned > 1 and any(cell.columns > 1 for cell in cells[top[0]])
        top = top[: min(spanned, _MAX_HEADER_ROWS) if is_grouped else count_headers(sample)]
    else:
        top = [n for n in top if n < headers]
    top = top[:1] if top and top[-1] == shown[-1] else top
    names = column_names([[cell.text for cell in grid[n]] for n in top])
    blocks: list[Block] = []
    row_depth = depth + 1
    for n in shown:
        line, links = lines[n] if lines else None, [x for cell in cells[n] for x in cell.links]
        if n in captions and (not blocks or (top and n < top[0])):
            blocks.append(Block("prose", one_line(cells[n][0].text), depth, line, links=links))
        elif n in captions:
            blocks.append(Block("row", table_row([cells[n][0].text]), depth + 2, line, links=links))
            row_depth = depth + 3
        elif n in top[:1]:
            is_captioned = bool(blocks)
            blocks.append(
                Block("header", table_row(names), depth + is_captioned, line, links=links)
            )
            row_depth = depth + 2
        elif n not in top:
            texts = _row_texts(grid[n], names)
            blocks.append(Block("row", table_row(texts), row_depth, line, links=links))
    return blocks


def count_headers(rows: Sequence[Sequence[str]]) -> int:
    """How many of a table's first rows name its columns: one, and any of groups or of units."""
    count = 1
    while count < min(len(rows) - 1, _MAX_HEADER_ROWS) and _goes_on(rows[:count], rows[count:]):
        count += 1
    return count


def column_names(headers: Sequence[Sequence[str]], *, merged: bool = False) -> list[str]:
    """Each column's names, from the top down.

    Args:
        merged: Whether a blank may be the rest of a merged cell, as in a spreadsheet's CSV.
    """
    names: list[list[str]] = []
    for column in zip_longest(*headers, fillvalue=""):
        words = [one_line(text) if text.strip("-–— ") else "" for text in column]
        if merged and names and any(words):
            first = next(level for level, word in enumerate(words) if word)
            words[:first] = names[-1][:first]
        names.append(words)
    return [" ".join(dict.fromkeys(filter(None, words))) for words in names]


def is_number(text: str) -> bool:
    """A year is none, since it often names a column."""
    return bool(_NUMBER.fullmatch(text)) and not _YEAR.fullmatch(text)


def _goes_on(header: Sequence[Sequence[str]], rest: Sequence[Sequence[str]]) -> bool:
    """Whether the first of the rest is a header too. Words above columns of numbers show it."""
    names, row, *body = column_names(header), *rest
    if any(map(is_number, row)):
        return False
    labels: list[str] = []
    others: list[str] = []
    for cell, *below in zip_longest(row, *body, fillvalue=""):
        values = [value for value in below if not _MISSING.fullmatch(value)]
        numbers = sum(map(is_number, values))
        if not _MISSING.fullmatch(cell):
            (labels if 2 * numbers > len(values) else others).append(cell)
    pairs = list(zip_longest(names, row, fillvalue=""))
    named = [name for name, cell in pairs if cell]
    is_grouped = "" in named[1:] or len(set(named)) < len(named)
    if not labels and not others:
        return True  # dashes, where no column has a unit
    if not labels:
        return is_grouped and bool(pairs[0][0]) and not pairs[0][1] and named[0] != ""
    if all(map(_YEAR.fullmatch, labels)):
        return is_grouped and len(labels) > 1
    are_names = len(set(labels)) > 1 and not any(map(str.isdecimal, "".join(labels)))
    return is_grouped or not others or are_names or all(map(_UNIT.fullmatch, labels))


def _filled(rows: list[list[Cell]]) -> list[list[Cell]]:
    """Each cell in every place that it spans, and no column that is empty throughout.

    To the right of its first place, a cell has no `columns`.
    """
    grid: list[list[Cell]] = []
    spanning: dict[int, tuple[int, Cell]] = {}
    size = 0
    for number, row in enumerate(rows):
        places: list[Cell] = []
        for cell in [*row, None]:
            while len(places) in spanning and spanning[len(places)][0] > number:
                places.append(spanning[len(places)][1])
            if cell is not None:
                short = cell.text[:_MAX_REPEATED_CHARACTERS]
                beside = [Cell(short, columns=0)] * (min(cell.columns, _MAX_SPANNED_COLUMNS) - 1)
                for place in [cell, *beside]:
                    if cell.rows > 1:
                        spanning[len(places)] = (number + cell.rows, place._replace(text=short))
                    places.append(place)
        if (size := size + sum(len(cell.text) + 10 for cell in places)) > _MAX_CHARACTERS:
            raise Unreadable("a table that is too large with its merged cells repeated. Split it.")
        grid.append(places)
    used = {column for row in grid for column, cell in enumerate(row) if cell.text.strip()}
    return [[cell for column, cell in enumerate(row) if column in used] for row in grid]


def _row_texts(row: list[Cell], names: list[str]) -> Iterable[str]:
    """A wide cell is said again only under another name, so that no number counts twice."""
    for column, cell in enumerate(row):
        is_said = cell.columns == 0 and len(set(names[max(column - 1, 0) : column + 1])) < 2
        yield "" if is_said else cell.text
