"""Measures the published figures again: `python -m benchmarks.check [WORD...]`.

A figure is a command in an `sh` block of the manual or of `benchmarks/README.md`, with a tolerance
such as `# ± 0.5` or `# ± 30%`, and then a table. Each number of that table is set beside the one
that the command prints in the same row and column. Words choose the commands that hold them.
"""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_FIGURE = re.compile(
    r"^python -m (benchmarks\.[^#\n]+?) +# ± ([\d.]+)(%?)\n```\n(?:(?!```|\|).*\n)*((?:\|.*\n)+)",
    re.MULTILINE,
)
_NUMBER = re.compile(r"[-+]?\d[\d,]*(?:\.\d+)?(?:e[-+]?\d+)?")

Cells = dict[tuple[str, str], list[float]]  # by row and column; a label may repeat


class Figure(NamedTuple):
    command: str
    tolerance: float
    is_relative: bool
    expected: Cells

    def misses(self, output: str) -> Iterator[str]:
        printed = cells_of(output)
        for (row, column), values in self.expected.items():
            found = printed.get((row, column), [])
            for value in values:
                allowed = self.tolerance * (abs(value) / 100 if self.is_relative else 1)
                if not any(abs(value - other) <= allowed + 1e-9 for other in found):
                    yield f"{row}, {column}: expected {value:g}, measured {found or 'nothing'}"


def cells_of(text: str) -> Cells:
    cells: Cells = {}
    for table in re.findall(r"(?:^\|.*\n?)+", text, re.MULTILINE):
        header, _, *rows = (
            [re.sub(r"[*`]", "", cell).strip().casefold() for cell in line.split("|")[1:-1]]
            for line in table.splitlines()
        )
        for label, *row in rows:
            for column, cell in zip(header[1:], row, strict=False):
                if number := _NUMBER.match(cell):
                    cells.setdefault((label, column), []).append(float(number[0].replace(",", "")))
    return cells


def figures() -> Iterator[Figure]:
    for page in [ROOT / "benchmarks/README.md", *sorted(ROOT.glob("docs/*.md"))]:
        for command, tolerance, percent, table in _FIGURE.findall(page.read_text("utf-8")):
            yield Figure(command, float(tolerance), bool(percent), cells_of(table))


def main(words: list[str]) -> int:
    outputs: dict[str, str] = {}
    missed = 0
    for figure in (each for each in figures() if all(word in each.command for word in words)):
        if figure.command not in outputs:
            command = [sys.executable, "-m", *shlex.split(figure.command)]
            done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
            outputs[figure.command] = done.stdout
        misses = list(figure.misses(outputs[figure.command]))
        print("MISSED" if misses else "ok", figure.command, *(f"\n  {miss}" for miss in misses))
        missed += bool(misses)
    if not outputs:
        sys.exit("No figure's command holds those words.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
