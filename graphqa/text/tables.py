"""The one reader of delimited text, such as CSV and TSV. What a column means is the caller's."""

import csv
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_SAMPLE_LINES, _SAMPLE_LINE_CHARACTERS = 50, 2_000
_CELL_CHARACTERS = 50_000_000
_DECLARED = re.compile(r'\s*"?sep=(.)"?\s*', re.IGNORECASE)
# Both CSV libraries keep their limit on a cell in a global of the whole process.
_LOCK = threading.Lock()


class Row(NamedTuple):
    """The line on which it begins, counted from 1, and its cells without spaces around them."""

    line: int
    cells: list[str]


class BadTable(ValueError):
    """A quotation mark that opens a cell on `line` is not closed."""

    def __init__(self, line: int) -> None:
        super().__init__(f"a quotation mark on line {line} is not closed")
        self.line = line


class Table:
    """The rows of these lines that are not blank, to be read once.

    Args:
        lines: With their line ends, as a text file gives them.
        separator: To be used whatever the lines look like.
        usual: The separator where the lines leave it open, as a single column does.

    Raises:
        BadTable: While it is read. Tabs and bars never raise it: scripts print those with no
            quoting, so a mark that is not closed is a part of the text.
    """

    def __init__(self, lines: Iterable[str], separator: str = "", usual: str = ",") -> None:
        rest = iter(lines)
        sample = list(islice(rest, _SAMPLE_LINES))
        if sample and (declared := _DECLARED.fullmatch(sample[0])):  # Excel's own hint
            separator, sample[0] = separator or declared[1], "\n"
        self._lines = chain(sample, rest)
        sample = [line for line in sample if line.strip()]
        self.separator, self._quote, self._escaped = _dialect(sample, separator, usual)
        widths = (line.count(self.separator) + 1 for line in sample)
        self._width = next((width for width in widths if width > 1), 0)

    def __iter__(self) -> Iterator[Row]:
        separator, quote = self.separator, self._quote
        opening, spaced = separator + quote, f" {quote}" if separator != "\t" else "\0"
        returned: deque[str] = deque()
        lines = iter(lambda: returned.popleft() if returned else next(self._lines, None), None)
        number = 1
        for line in lines:
            # The csv module is several times slower, and most rows do not need it.
            if quote in line and (line[0] == quote or opening in line or spaced in line):
                cells, taken = self._quoted(chain([line], lines), number, returned)
            else:
                cells, taken = line.split(separator), 1
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(number, cells)
            number += taken

    def _quoted(
        self, lines: Iterator[str], number: int, returned: deque[str]
    ) -> tuple[list[str], int]:
        """The next row and its number of lines. Lines that were read past it are returned."""
        taken: list[str] = []

        def remembered() -> Iterator[str]:
            for line in lines:
                taken.append(line)
                yield line.replace(f"\\{self._quote}", self._quote * 2) if self._escaped else line

        reader = csv.reader(
            remembered(),
            delimiter=self.separator,
            quotechar=self._quote,
            skipinitialspace=self.separator != "\t",
            strict=True,
        )
        with _LOCK:
            limit = csv.field_size_limit(_CELL_CHARACTERS)
            try:
                cells = next(reader)
            except csv.Error:
                cells = []
            finally:
                csv.field_size_limit(limit)
        if self.separator in "\t|":
            # Two stray marks would make one cell of the whole rows between them.
            is_whole = all(taken[at].count(self.separator) + 1 == self._width for at in (0, -1))
            if is_whole and (len(taken) > 1 or len(cells) != self._width):
                cells = []
        elif not cells and len(taken) > 1:
            raise BadTable(number)
        if cells:
            return cells, len(taken)
        returned.extendleft(reversed(taken[1:]))
        return taken[0].split(self.separator), 1


def _dialect(sample: list[str], separator: str, usual: str) -> tuple[str, str, bool]:
    """The separator, the quotation mark, and whether a backslash escapes that mark."""
    # Text between tabs is full of commas, and nothing but a table is full of tabs.
    if not separator and 2 * sum("\t" in line for line in sample) > len(sample):
        separator = "\t"
    text = "".join(line for line in sample if len(line) <= _SAMPLE_LINE_CHARACTERS)
    marks = [separator] if separator else [mark for mark in SEPARATORS if mark in text]
    if separator == "\t" or (len(marks) < 2 and not re.search(r"""[,;|]'|\\\"""", text)):
        return (marks or [usual])[0], '"', False
    from clevercsv import Detector

    with _LOCK:
        found = Detector().detect(text, delimiters=marks or [usual])
    if not found or not found.delimiter:
        spread = {mark: sum(mark in line for line in sample) for mark in marks}
        return max(marks or [usual], key=lambda m: (spread.get(m), m == usual)), '"', False
    is_single = found.quotechar == "'" and found.delimiter != "|" and '"' not in text
    return found.delimiter, "'" if is_single else '"', found.escapechar == "\\"
