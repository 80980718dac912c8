"""What a reader finds in a file: headings, paragraphs, list items, code and table rows."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import unquote

# The words that show a link in the text, and the name that it leads to.
Link = tuple[str, str]
Kind = Literal["heading", "prose", "item", "fields", "code", "header", "row"]

MAX_NAME_CHARACTERS = 200
_HASH = re.compile(
    r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}\b"
)
# Ordinals, marks and references, which cannot be taken for a part of a number.
_PLAIN_SCRIPT = re.compile(r"\W*|st|nd|rd|th|er|TM|\[.*\]")
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_ELSEWHERE = re.compile(r"[a-zA-Z][\w+.-]*:|//")


class Unreadable(Exception):
    """Why a file cannot be read, worded to follow "<file> is": "cause: detail. What to do."."""


@dataclass(slots=True)
class Block:
    """
    Attributes:
        depth: A heading's level, from 1. Any other block belongs to the last one of smaller
            depth: an item to its lead-in or to the item around it, a row to its header.
    """

    kind: Kind
    text: str
    depth: int = 0
    line: int | None = None
    page: int | None = None
    links: Sequence[Link] = ()


@dataclass(slots=True)
class Outline:
    """
    Attributes:
        title: One that the author gave as such, which outranks the headings.
        metadata_title: One that a program may have filled in, which they outrank.
        verbatim: Whether the blocks are the file's own lines.
        loose: Whether neighbouring paragraphs may have nothing to do with each other.
        fields: What a header or front matter says of the document. A `date` dates it.
        losses: What the file holds and the blocks do not.
    """

    blocks: list[Block]
    title: str = ""
    metadata_title: str = ""
    aliases: tuple[str, ...] = ()
    verbatim: bool = False
    loose: bool = False
    fields: list[tuple[str, str]] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)


def divided(block: Block, parts: Sequence[tuple[int, str]]) -> list[Block]:
    """A block for each part of one, given where each begins, with its own line and links."""
    starts = [start for start, _ in parts]
    links: list[list[Link]] = [[] for _ in parts]
    position = 0
    for link in block.links:
        found = block.text.find(link[0], position)
        links[max(bisect_right(starts, max(found, position)) - 1, 0)].append(link)
        position = max(found + 1, position)
    blocks, line, counted = [], block.line, 0
    for (start, text), held in zip(parts, links, strict=True):
        line, counted = line and line + block.text.count("\n", counted, start), start
        blocks.append(replace(block, text=text, line=line, links=held))
    return blocks


def one_line(text: str) -> str:
    return " ".join(text.split())


def fenced(code: str, language: str = "") -> str:
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence = "`" * max(3, longest + 1)
    return "\n".join([fence + language, code.rstrip().lstrip("\n"), fence])


def table_row(cells: Iterable[str]) -> str:
    """Empty if every cell is."""
    texts = [one_line(cell).replace("|", "\\|") for cell in cells]
    return f"| {' | '.join(texts)} |" if any(texts) else ""


def cell_text(blocks: Iterable[Block]) -> str:
    """The blocks inside a cell on one line, parted so that no two numbers run together."""
    texts: list[str] = []
    for block in blocks:
        text = block.text
        if block.kind in ("header", "row"):
            text = ", ".join(filter(None, map(str.strip, text[1:-1].split(" | "))))
        elif block.kind == "code":
            text = text.strip("`")
        is_parted = not texts or texts[-1].endswith((".", ",", ":", ";", "!", "?"))
        texts += [" " if is_parted else "; ", one_line(text.removeprefix("- "))]
    return "".join(texts).strip()


def raised(text: str, after: str = "") -> str:
    """A superscript as `^2`. Unicode's own will not do: tokenisers fold `450²` to `4502`."""
    words = text.strip()
    if _PLAIN_SCRIPT.fullmatch(words):
        return text
    if words.isdecimal() and after.startswith(("/", "⁄")):
        return f" {words}"  # the top of a fraction
    is_one = re.fullmatch(r"[-−+]?\w+|\(.*\)", words) and not after[:1].isdecimal()
    return text.replace(words, f"^{words}" if is_one else f"^({words})").lstrip()


def lowered(text: str, before: str = "", after: str = "") -> str:
    """A subscript as people type it: `H2O`, `x_i` and `101_2`."""
    words = text.strip()
    if not words or before.endswith(("/", "⁄")):
        return text
    mark = "" if words.isdecimal() and not before[-1:].isdecimal() else "_"
    return mark + text.lstrip() + " " * after[:1].isdecimal()


def linked_stem(address: str) -> str:
    """The stem of the file that a relative address leads to; empty for any other address."""
    if _ELSEWHERE.match(address):
        return ""
    name = unquote(re.split("[#?]", address)[0].rstrip("/").rpartition("/")[2])
    return without_hash(re.sub(r"\.[a-zA-Z][a-zA-Z0-9]{0,7}$", "", name)).strip(". ")


def without_hash(stem: str) -> str:
    """Programs such as Notion add one to the name of each file that they export."""
    return _HASH.sub("", stem)


def some(things: Sequence[object], shown: int = 3) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(things) - shown:,} more" if len(things) > shown else ""
    return ", ".join(map(str, things[:shown])) + more


def numeral(number: int, style: str = "1") -> str:
    """In one of HTML's styles: `1`, `a`, `A`, `i` or `I`."""
    text = ""
    if style in ("a", "A"):
        while number > 0:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    elif style in ("i", "I") and 0 < number < 4000:
        for value, letters in _ROMAN.items():
            text, number = text + letters * (number // value), number % value
    return (text.upper() if style.isupper() else text) or str(number)


def unread_text(struck: int, hidden: int = 0) -> list[str]:
    counts = {"struck out": struck, "hidden": hidden}
    return [f"text that is {how} is not read ({n:,} in all)" for how, n in counts.items() if n]


def list_item(marker: str, blocks: list[Block], depth: int) -> list[Block]:
    """The blocks inside an item, of which the first gets the item's marker."""
    if blocks and blocks[0].kind == "prose":
        first = replace(blocks[0], kind="item", text=f"{marker} {blocks[0].text}", depth=depth)
        return [first, *blocks[1:]]
    return blocks
