"""How a passage's text shows its structure, whichever format it came from.

The layout is Markdown's. An item begins with `- ` or `1. `, and what is inside it is indented. A
table's row stands between bars, and a header is the row above `|---|`. Code is fenced.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from graphqa.documents.outline import Block
from graphqa.text.sentences import blocks

_MARKER = re.compile(r"(-|\d{1,3}[.)]) ")
_RULE = re.compile(r"[ |:]*-[-|: ]*")


class BlockSpan(NamedTuple):
    """`text[start:end]` is the block. It is inside the last item that has a smaller `indent`."""

    kind: Literal["prose", "item", "header", "row", "code"]
    start: int
    end: int
    indent: int


def passage_blocks(text: str) -> list[BlockSpan]:
    """The paragraphs, items, table headers (with their rule), rows and code of a passage."""
    spans: list[BlockSpan] = []
    for block in blocks(text):
        if spans and spans[-1].kind == "row" and _RULE.fullmatch(text, block.start, block.end):
            spans[-1] = spans[-1]._replace(kind="header", end=block.end)
        else:
            spans.append(BlockSpan(block.kind, block.start, block.end, block.indent))
    return spans


def laid_out(found: Iterable[Block]) -> Iterator[Block]:
    """For blocks that are not a file's own lines."""
    items: list[int] = []
    for block in found:
        text = block.text
        items = [depth for depth in items if depth < block.depth and block.kind != "heading"]
        if block.kind == "header":
            text += "\n|---|"
        elif block.kind == "item" and not _MARKER.match(text):
            text = f"- {text}"  # before a number such as `(a)` or `2.2`
        yield replace(block, text=textwrap.indent(text, "  " * len(items)) if items else text)
        if block.kind == "item":
            items.append(block.depth)
