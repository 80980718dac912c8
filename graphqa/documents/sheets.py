"""Excel's XLSX files. Each table of each sheet is read as a CSV file is, a passage for a row."""

import datetime
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lxml import etree

from graphqa.documents.archive import RELATION, Archive, tag
from graphqa.documents.cutting import composed
from graphqa.documents.outline import MAX_NAME_CHARACTERS, Unreadable, one_line
from graphqa.documents.passage import Passage
from graphqa.documents.records import Reading, table_passages
from graphqa.documents.typography import from_runs, shown_number
from graphqa.text.tables import Row

try:
    from openpyxl import load_workbook
    from openpyxl.cell.rich_text import CellRichText
    from openpyxl.utils import range_boundaries
except ImportError:
    raise Unreadable(
        "a workbook, which needs the office extra. Run: pip install 'graphqa[office]'."
    ) from None

# It warns of the styles and extensions that it would lose if it saved the file.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")

_MAX_XML_BYTES, _MAX_PLACES = 400_000_000, 30_000_000
_NAME = re.compile(r"(?!(n/?a|tb[acd]|none|unknown|pending)$)[^\W\d]", re.IGNORECASE)
_DEFAULT_NAME = re.compile(r"(Sheet|Tabelle|Feuil|Hoja) ?\d*")


class _Cell(NamedTuple):
    text: str
    is_text: bool
    bold: bool


# The cells that show something, by their row and then their column, from 1.
Cells = dict[int, dict[int, _Cell]]


def read_sheets(path: Path, stem: str, size: int) -> Reading:
    passages: list[Passage] = []
    losses: list[str] = []
    left_out: Counter[str] = Counter()
    with Archive(path, _MAX_XML_BYTES) as archive, path.open("rb") as file:
        archive.charge(sum(m.file_size for m in archive.infolist() if "/media/" not in m.filename))
        archive.limit = _MAX_XML_BYTES
        main, workbook = archive.main("workbook")
        if workbook.get("conformance") == "strict":
            raise Unreadable("in Strict Open XML. Save it as an Excel workbook.")
        parts = {s.get("name"): s.get(f"{RELATION}id") for s in workbook.iter("{*}sheet")}
        book = load_workbook(file, read_only=True, data_only=True, keep_links=False, rich_text=True)
        left_out["charts"] += len(book.chartsheets)
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                left_out["hidden sheets"] += 1
                continue
            part = archive.target(main, parts[sheet.title])
            left_out["comments"] += len(
                archive.xml(archive.related(part, "comments")).findall("*/{*}comment")
            )
            drawing = archive.xml(archive.related(part, "drawing"))
            left_out["text boxes"] += len(drawing.findall(".//{*}txBody"))
            left_out["charts"] += len(drawing.findall(".//{*}chart"))
            name = () if _DEFAULT_NAME.fullmatch(sheet.title) else (composed(sheet.title),)
            for table in _tables(_cells(sheet, archive.content(part), left_out)):
                found, lost = table_passages(table, stem, size)
                first = passages[-1].document + 1 if passages else 0
                passages += (
                    replace(p, headings=name + p.headings, document=first + p.document)
                    for p in found
                )
                losses += (f"on sheet {sheet.title}, {loss}" for loss in lost)
    return passages, losses + [f"{what} are left out ({n:,})" for what, n in left_out.items() if n]


def _cells(sheet: Any, xml: bytes, left_out: Counter[str]) -> Cells:
    # A sheet that openpyxl streams does not say what is hidden or merged, or styled within a cell.
    hidden_columns: set[int] = set()
    hidden_rows, merged, rich, filtered = set(), [], {}, range(0)
    line = last = 1
    names = ("{*}row", "{*}col", "{*}mergeCell", "{*}autoFilter", "{*}f", "{*}is")
    for _, element in etree.iterparse(io.BytesIO(xml), tag=names, resolve_entities=False):
        name, get = tag(element), element.get
        # What is only folded away or filtered out is as true as the rest.
        is_hidden = get("hidden") in ("1", "true") and get("outlineLevel", "0") == "0"
        if name == "mergeCell":
            merged.append(range_boundaries(get("ref")))
        elif name == "autoFilter" and len(element):
            _, top, _, bottom = range_boundaries(get("ref"))
            filtered = range(top or 0, (bottom or 2**20) + 1)
        elif name == "is":
            if element.find("{*}r") is not None:
                rich[element.getparent().get("r")] = CellRichText.from_tree(element)
        elif name == "f":
            cell = element.getparent()
            is_blank = not cell.findtext("{*}v") and cell.get("t") != "str"
            left_out["formulas with no saved value"] += is_blank
        elif name == "row":
            line = int(get("r", line + 1))
            last = line if element.find("*/*") is not None else last
            hidden_rows.update([line] * is_hidden)
        elif is_hidden:
            hidden_columns.update(range(int(get("min")), min(int(get("max")), 2**14) + 1))
        element.clear()
    cells: Cells = {}
    sheet.reset_dimensions()
    for cell in _filled(sheet, last):
        if cell.column in hidden_columns or (cell.row in hidden_rows and cell.row not in filtered):
            left_out["hidden cells"] += 1
        elif text := _shown(cell, rich.get(cell.coordinate, cell.value), left_out):
            shown = _Cell(text, cell.data_type in ("s", "inlineStr"), bool(cell.font.b))
            cells.setdefault(cell.row, {})[cell.column] = shown
    # A cell that spans rows is said in each. One that spans columns is a title or a group's name.
    for left, top, _, bottom in merged:
        if left in cells.get(top, ()):
            for row in range(top + 1, min(bottom, top + len(cells)) + 1):
                if row in cells:
                    cells[row].setdefault(left, cells[top][left])
    return cells


def _filled(sheet: Any, last: int) -> Iterator[Any]:
    """openpyxl makes up every place above and to the left of a cell, so those count too."""
    places = 0
    for row in sheet.iter_rows(max_row=last):
        if (places := places + len(row) + 10) > _MAX_PLACES:
            raise Unreadable("too large, or has stray cells far from the rest. Split it.")
        yield from (cell for cell in row if cell.value is not None)


def _shown(cell: Any, value: Any, left_out: Counter[str]) -> str:
    code = cell.number_format
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return shown_number(value, code)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime.date | datetime.time):
        text = re.sub(r"(?<=\d\d:\d\d):00$", "", str(value).partition(".")[0])
        return (
            text.removesuffix(" 00:00")
            if "d" in code.lower() or "y" not in code.lower()
            else text[:7]
        )
    runs = []
    for run in value if isinstance(value, list) else [value]:
        font = getattr(run, "font", cell.font)
        left_out["runs of struck text"] += bool(font.strike)
        if not font.strike:
            runs.append(({"superscript": 1, "subscript": -1}.get(font.vertAlign, 0), str(run)))
    return from_runs(runs).strip()


def _tables(cells: Cells) -> Iterator[list[Row]]:
    """A sheet's tables, each under its title. A remark that stands apart is one of a single row."""
    for band in _bands(cells):
        for table in _side_by_side({line: cells[line] for line in band}):
            columns = sorted({column for row in table.values() for column in row})
            rows = [
                Row(
                    line, [row[c].text if c in row else "" for c in range(columns[0], max(row) + 1)]
                )
                for line, row in table.items()
            ]
            wide = [at for at, row in enumerate(table.values()) if len(row) > 1]
            start, end = (wide[0], wide[-1] + 1) if wide else (0, len(rows))
            is_form = bool(wide) and all(rows[at].cells[0].endswith(":") for at in wide)
            while (
                start > max(wide[0] - 2 if wide else 0, 0)
                and len("".join(rows[start - 1].cells)) <= MAX_NAME_CHARACTERS
            ):
                start -= 1
            while end < len(rows) and rows[end].line == rows[end - 1].line + 1:
                end += 1
            start = len(rows) if is_form else start
            yield from ([Row(row.line, [one_line(" ".join(row.cells))])] for row in rows[:start])
            yield rows[start:end]
            yield from ([row] for row in rows[max(start, end) :])


def _bands(cells: Cells) -> Iterator[list[int]]:
    """The rows of each table. Blank rows alone end none: a header must follow them."""
    band: list[int] = []
    last, since = None, 0
    for line in sorted(cells):
        if len(row := cells[line]) > 1:
            after = [last or 0, *band[since:], line]
            blank = next((at for at, (a, b) in enumerate(pairwise(after)) if b > a + 1), None)
            if last and blank is not None and _is_header(row, cells[last]):
                yield band[: since + blank]
                band = band[since + blank :]
            last, since = line, len(band) + 1
        band.append(line)
    yield from [band] * bool(band)


def _is_header(row: dict[int, _Cell], above: dict[int, _Cell]) -> bool:
    """Whether it has words only, and differs from the row above in that, in weight or in place."""
    if not all(cell.is_text or (cell.text.isdecimal() and cell.bold) for cell in row.values()):
        return False
    if all(cell.bold for cell in row.values()) and not all(cell.bold for cell in above.values()):
        return all(cell.is_text or len(cell.text) == 4 for cell in row.values())
    names = [cell.text for column, cell in row.items() if not above.get(column, cell).is_text]
    is_shifted = min(row) > min(above) and max(row) > max(above)
    return is_shifted or (bool(names) and all(map(_NAME.match, names)))


def _side_by_side(cells: Cells) -> Iterator[Cells]:
    """A blank column parts two tables whose headers are in different rows or share a name."""
    tops: dict[int, int] = {}
    for line, row in cells.items():
        for column in row if len(row) > 1 else ():
            tops.setdefault(column, line)
    groups = [
        [c for _, c in run]
        for _, run in groupby(enumerate(sorted(tops)), lambda pair: pair[1] - pair[0])
    ]
    edges = [0]
    for one, other in pairwise(groups):
        lines = [min(tops[column] for column in group) for group in (one, other)]
        names = [{cells[tops[column]][column].text for column in group} for group in (one, other)]
        if min(len(one), len(other)) > 1 and (lines[0] != lines[1] or names[0] & names[1]):
            edges.append(other[0])
    for left, right in pairwise([*edges, 2**15]):
        rows = {
            line: {c: cell for c, cell in row.items() if left <= c < right}
            for line, row in cells.items()
        }
        yield {line: row for line, row in rows.items() if row}
