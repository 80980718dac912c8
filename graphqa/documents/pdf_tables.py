"""Lines that stand side by side on a PDF page: tables, and columns drawn across the page."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise, takewhile
from statistics import fmean

from graphqa.documents.grids import is_number
from graphqa.documents.pdf_text import Line

UNFINISHED = re.compile(r"( [a-z]{2,3}| a|[,\xad])$")
# A cell is its lines, and a row its cells from left to right.
Row = list[list[Line]]
Span = tuple[float, float]
# More lines than this beside a later line are a column of the page, and not a cell.
_CELL_LINES = 8
# The lines of one cell are at most this many ems apart.
_LEADING = 1.45


@dataclass(slots=True)
class Table:
    """`grid` has the same number of cells in each row, and `header` is its first row as drawn."""

    grid: list[Row]
    header: Row
    page: int


def arranged(lines: list[Line], before: Table | None) -> list[Line | Table]:
    """A page's lines in reading order, and its tables. A first table may go on from `before`."""
    found: list[Line | Table] = []
    for rows in _regions(_rows(_by_rows(lines))):
        last = max((index for index, row in enumerate(rows) if len(row) > 1), default=0)
        body = rows[: last + 1]
        if (grid := _grid(rows)) and _is_running_text(grid):
            found += (line for column in zip(*grid, strict=True) for line in chain(*column))
            continue
        grid = []
        if before and not found and len(body[0]) > 1 and _is_headless(body[0], before):
            grid = _grid([before.header, *body])
        if before and grid and len(grid[0]) == len(before.grid[0]):
            found.append(Table(grid, before.header, lines[0].page))
        elif grid := _grid(body):
            found.append(Table(grid, body[0], lines[0].page))
        found += _rejoined(rows[len(body) :] if grid else rows)
    return found


def _span(cell: list[Line]) -> Span:
    return min(line.left for line in cell), max(line.right for line in cell)


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _by_rows(lines: list[Line]) -> list[Line]:
    """The same, but for a table of figures that was drawn column by column."""
    stacks: list[list[Line]] = []
    for line in lines:
        last = stacks[-1][-1] if stacks else line
        if not (line.y < last.y and _overlap(_span([line]), _span([last]))):
            stacks.append([])
        stacks[-1].append(line)
    groups: list[list[list[Line]]] = []
    for stack in stacks:
        first = groups[-1][0] if groups else []
        is_beside = len(first) > 2 and len(stack) > 1 and stack[0].left > groups[-1][-1][-1].right
        if not (
            is_beside and {round(line.y) for line in stack} <= {round(line.y) for line in first}
        ):
            groups.append([])
        groups[-1].append(stack)
    ordered: list[Line] = []
    for group in groups:
        has_figures = any(2 * sum(is_number(x.text) for x in s) >= len(s) for s in group[1:])
        ordered += sorted(chain(*group), key=lambda line: -round(line.y) * has_figures)
    return ordered


def _rows(lines: list[Line]) -> list[Row]:
    """Programs draw a table cell by cell, so a cell's first line may be above the last one's."""
    rows: list[Row] = []
    for line in lines:
        row = rows[-1] if rows else [[line]]
        last, slack = row[-1][-1], 0.6 * line.size
        is_beside = line.left >= _span(row[-1])[1] and line.y > _bottom(row) - slack
        if is_beside and (count := _first_cell(rows, line)):
            if count > 1:
                rows[-count:] = [[[cells[0][0] for cells in rows[-count:]]]]
            rows[-1].append([line])
        elif (
            len(row) > 1
            and slack < last.y - line.y < _LEADING * line.size
            and line.left > _span(row[-2])[1]
            and (round(line.size), line.bold) == (round(last.size), last.bold)
            and any(map(str.isalpha, last.text + line.text))
        ):
            row[-1].append(line)
        else:
            rows.append([[line]])
    return rows


def _first_cell(rows: list[Row], line: Line) -> int:
    """How many of the last rows are one cell, to the left of a line. 0 if it begins a column."""
    recent = rows[: -_CELL_LINES - 2 : -1]
    singles = [row[0][0].y for row in takewhile(lambda row: len(row) == 1, recent)] or [
        recent[0][0][0].y
    ]
    above = next((row for row in recent[1:] if len(row) > 1), None)
    if above and 0 < _bottom(above) - max(singles[-1], line.y) < 2.2 * line.size:
        # Within a table, the lines of a cell are closer than the rows.
        apart = min(_LEADING * line.size, (_bottom(above) - max(singles[-1], line.y)) / 1.15)
        if all(0 < higher - lower < apart for lower, higher in pairwise(singles)):
            return len(singles)
    beside = takewhile(lambda pair: pair[0] < pair[1] < line.y + 0.9 * line.size, pairwise(singles))
    count = 1 + sum(lower < line.y - 0.3 * line.size for lower, _ in beside)
    return count if count <= _CELL_LINES and line.y < singles[count - 1] + 2.5 * line.size else 0


def _bottom(row: Row) -> float:
    return min(cell[-1].y for cell in row)


def _regions(rows: list[Row]) -> Iterator[list[Row]]:
    """Each row of several cells, with those that follow closely and keep to its columns."""
    region: list[Row] = []
    widest: Row = []
    for row in rows:
        if region:
            first = row[0][0]
            drop = _bottom(region[-1]) - max(cell[0].y for cell in row)
            crossed = sum(_overlap(_span(row[0]), _span(cell)) for cell in widest)
            is_larger = first.size > 1.07 * max(cell[0].size for cell in widest)
            if (
                len(widest) < 2
                or not -0.6 < drop / first.size < 3.2
                or crossed > len(row)
                or is_larger
            ):
                yield region
                region, widest = [], []
        region.append(row)
        widest = max(widest, row, key=len)
    if region:
        yield region


def _grid(rows: list[Row]) -> list[Row]:
    """Each cell in its column. Empty if the rows do not line up, or are only numbered lines."""
    several = [row for row in rows if len(row) > 1]
    if len(several) < 2 or all(len(row) == 2 and _is_label(row) for row in several):
        return []
    columns: list[Span] = []
    for cell in chain(*sorted(several, key=len, reverse=True)):
        span = _span(cell)
        met = [index for index, column in enumerate(columns) if _overlap(span, column)]
        if not met:
            columns.append(span)
        elif len(met) == 1:
            columns[met[0]] = min(span[0], columns[met[0]][0]), max(span[1], columns[met[0]][1])
    columns.sort()
    grid: list[Row] = [[[] for _ in columns] for _ in rows]
    misfits = set()
    for index, row in enumerate(rows):
        for cell in row:
            span = _span(cell)
            met = [at for at, column in enumerate(columns) if _overlap(span, column)]
            at = met[0] if met else max(sum(column[0] < span[0] for column in columns) - 1, 0)
            if len(met) > 1 or grid[index][at]:
                misfits.add(index)
            grid[index][at] += cell
    if len(misfits) > len(several) // 3:
        return []
    # A name that is set left, over figures that are set right, is in their column.
    for at in reversed(range(len(columns) - 1)):
        if grid[0][at] and not grid[0][at + 1] and not any(row[at] for row in grid[1:]):
            for row in grid:
                row[at : at + 2] = [row[at] + row[at + 1]]
    return grid


def _is_label(row: Row) -> bool:
    """A section's number before its name, or an equation before its number."""
    first, second = row[0][0], row[1][0]
    is_number = len(first.text) < 8 and first.text.lstrip("ABCDEFGH").replace(".", "").isdigit()
    return (is_number and second.left - first.right < 2 * first.size) or (
        second.text[0] == "(" and second.text[1:].removesuffix(")").isdigit()
    )


def _is_headless(first: Row, before: Table) -> bool:
    """Whether a page's first row is more of a table's data, and not a header."""
    names, last, texts = (
        {cell[0].text for cell in row if cell} for row in (before.header, before.grid[-1], first)
    )
    is_alike = any(map(is_number, texts)) or not any(map(is_number, last))
    return is_alike and not texts & names and not all(cell[0].bold for cell in first)


def _is_running_text(grid: list[Row]) -> bool:
    """Whether each column is a text of its own, whose sentences go on from row to row."""
    columns = [[cell for cell in column if cell] for column in zip(*grid, strict=True)]
    texts = [line.text for column in columns for cell in column for line in cell]
    goes_on = [
        bool(UNFINISHED.search(cell[-1].text))
        or (below[0].text[0].islower() and not cell[-1].text.endswith((".", "!", "?")))
        for column in columns
        for cell, below in pairwise(column)
    ]
    return (
        all(
            sum(len(cell[0].text.split()) for cell in column) >= 3 * len(column)
            for column in columns
        )
        and any(text.endswith((".", "!", "?")) or ". " in text for text in texts)
        and fmean(goes_on or [0]) > 0.3
    )


def _rejoined(rows: list[Row]) -> Iterator[Line]:
    """Rows that are no table. The parts of a line that only a wide space parted are one again."""
    for row in rows:
        line, *others = chain(*row)
        for other in others:
            if abs(other.y - line.y) < 0.6 * line.size:
                text, bold = f"{line.text} {other.text}", line.bold and other.bold
                line = replace(line, text=text, right=other.right, bold=bold)
            else:
                yield line
                line = other
        yield line
