"""Sentences and blocks of prose or Markdown, by their places in the text."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

Span = tuple[int, int]

_LINE = re.compile(r"^([^\S\n]*)(\S.*)", re.MULTILINE)
_FENCE = re.compile(r"`{3,}(?!.*`)|~{3,}")
_ITEM = re.compile(r"(?:> ?)*(?:[-*+•▪◦]|\(?\d{1,3}[.)]|#\.)\s+")
_END = re.compile(r"""(?<![.!?])(?:[.!?]+["'”’)\]*_`]*\s+(?=[^\sa-z])|[。！？]\s*(?=\S))""")
_ABBREVIATION = re.compile(
    r"(?<![\w/-])(?:[A-Z]|(?:[A-Za-z]{1,2}\.)+[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Mt|Ft|Jr|Sr|Gen|Col|Lt"
    r"|Sgt|Capt|Gov|Sen|Rev|Hon|Bros|Co|Inc|Ltd|Nos?|no|[Vv]ol|[Ff]ig|Op|pp?|vs?|ca?|cf|approx|[bd]"
    r"|lit|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\Z"
)
_LONGEST_ABBREVIATION = 12


class BlockSpan(NamedTuple):
    """A paragraph, an item of a list, a row of a table, or fenced code.

    It is inside the last item that has a smaller `indent`. To `blocks`, a header is a row.
    """

    kind: Literal["prose", "item", "header", "row", "code"]
    start: int
    end: int
    indent: int


def blocks(text: str) -> list[BlockSpan]:
    found: list[BlockSpan] = []
    fence = ""
    for line in _LINE.finditer(text):
        start, words = line.start(2), line[2].rstrip()
        block = BlockSpan("prose", start, start + len(words), len(line[1].expandtabs(4)))
        if fence:
            found[-1] = found[-1]._replace(end=block.end)
            if words.startswith(fence) and not words.strip(fence[0]):
                fence = ""
        elif opening := _FENCE.match(words):
            fence = opening[0]
            found.append(block._replace(kind="code"))
        elif _ITEM.match(words):
            found.append(block._replace(kind="item"))
        elif words.startswith("|") or " | " in words:
            found.append(block._replace(kind="row"))
        elif _continues(text, found, start):
            found[-1] = found[-1]._replace(end=block.end)
        else:
            found.append(block)
    return found


def sentence_spans(text: str, starts: Sequence[int] | None = None) -> list[Span]:
    """Where each sentence begins and ends. Fenced code, and a table's row, is one sentence.

    Args:
        starts: A data set's own numbering, to be kept even where a sentence is empty.
    """
    if starts is None:
        starts = [start for block in blocks(text) for start in _starts(text, block)]
    ends = [*starts[1:], len(text)]
    return [(a, a + len(text[a:b].rstrip())) for a, b in zip(starts, ends, strict=False)]


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def _continues(text: str, found: list[BlockSpan], start: int) -> bool:
    if not found or found[-1].kind not in ("prose", "item"):
        return False
    return text.count("\n", found[-1].end, start) == 1


def _starts(text: str, block: BlockSpan) -> Iterator[int]:
    yield block.start
    if block.kind in ("prose", "item"):
        marker = _ITEM.match(text, block.start, block.end)
        for end in _END.finditer(text, marker.end() if marker else block.start, block.end):
            before = (max(end.start() - _LONGEST_ABBREVIATION, 0), end.start())
            if end[0][0] != "." or not _ABBREVIATION.search(text, *before):
                yield end.end()
