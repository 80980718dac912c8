"""A passage as HTML, with the Markdown of its layout rendered and spans of its text marked."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from pathlib import PurePath
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

_PIECE = re.compile(r"\w+|\s+|.")
_BLOCK_END = re.compile(r"</(?:p|pre|li|t[dh])>|<[uo]l>")
_RULE = re.compile(r"[ |:]*-[-|: ]*")
_CELL_END = re.compile(r"(?<!\\)\|")
_ROWS = re.compile(r"(?:^[ \t]*\|.*(?:\n|\Z))+", re.MULTILINE)
_WIKI_LINK = re.compile(r"\[\[(?:[^\[\]|\n]+\|)?([^\[\]\n]+)\]\]")
_TARGET = re.compile(r"[^\]\n]{0,4}\]\((?:[^()\n]|\([^()\n]*\))*\)")
_ONLY_MARKDOWN = ["emphasis", "link", "image", "autolink", "blockquote", "escape", "entity"]


class Mark(NamedTuple):
    """`text[start:end]` goes inside an element. `attributes` are HTML."""

    start: int
    end: int
    tag: str
    attributes: str = ""


def marked_up(
    text: str, source: str = "", marks: Sequence[Mark] = (), *, inline: bool = False
) -> Markup:
    """Earlier marks go around later ones. A link shows as its words, and HTML stays text."""
    is_markdown = PurePath(source).suffix.lower() in (".md", ".markdown", ".mdx")
    parser = _parser(is_markdown)
    tokens = parser.parseInline(text) if inline else parser.parse(_ROWS.sub(_as_table, text))
    return Markup("".join(_Writer(text, marks, is_markdown).write(tokens)))


def plain(text: str, source: str) -> str:
    """Its words alone, on one line."""
    return Markup(_BLOCK_END.sub(" ", marked_up(text, source))).striptags()


@cache
def _parser(is_markdown: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.disable(["heading", "lheading", "reference", "code"])
    return parser if is_markdown else parser.disable(_ONLY_MARKDOWN)


def _as_table(found: re.Match[str]) -> str:
    """Markdown takes only a table with a header and a rule, and cuts rows to the header's width."""
    lines = found[0].splitlines()
    indent = lines[0].partition("|")[0]
    width = max(len(_CELL_END.findall(line.rstrip().removesuffix("|"))) for line in lines) or 1
    header, rows = indent + "|", lines
    if lines[1:] and _RULE.fullmatch(lines[1]):
        header, rows = lines[0].rstrip().removesuffix("|") + "|", lines[2:]
    header += " |" * (width + 1 - len(_CELL_END.findall(header)))
    return "\n".join(["", header, indent + "|---" * width + "|", *rows, "", ""])


class _Writer:
    """The parser keeps no places within a line, so each word is looked up in the text in turn."""

    def __init__(self, text: str, marks: Sequence[Mark], is_markdown: bool) -> None:
        self._text, self._at, self._is_markdown = text, 0, is_markdown
        self._marks: list[tuple[Mark, ...]] = [()] * len(text)
        for mark in marks:
            for at in range(mark.start, min(mark.end, len(text))):
                self._marks[at] += (mark,)

    def write(self, tokens: Sequence[Token]) -> Iterator[str]:
        for token in tokens:
            if token.children is not None:
                yield from self.write(token.children)
            if token.type in ("link_close", "image"):
                target = _TARGET.match(self._text, self._at)
                self._at = target.end() if target else self._at
            elif token.type == "text":
                words = token.content
                yield self._words(_WIKI_LINK.sub(r"\1", words) if self._is_markdown else words)
            elif token.type in ("code_inline", "fence"):
                tag = "pre" if token.block else "code"
                yield f"<{tag}>{self._words(token.content)}</{tag}>"
            elif token.type in ("softbreak", "hardbreak"):
                yield self._words("\n")
            elif token.type == "list_item_open" and token.info:
                yield f'<li value="{int(token.info)}">'
            elif token.tag not in ("", "a") and not token.hidden:
                yield f"<{'/' * (token.nesting < 0)}{token.tag}>"

    def _words(self, words: str) -> str:
        characters: list[tuple[str, tuple[Mark, ...]]] = []
        for piece in _PIECE.findall(words):
            at = self._text.find(piece, self._at) if piece[0].isalnum() else -1
            if at < 0:  # an escape or an entity may be spelled otherwise, so it is only looked for
                at = self._text.find(piece, self._at, self._at + len(piece) + 4)  # close by
            self._at = self._at if at < 0 else at + len(piece)
            marks = self._marks[at : at + len(piece)] if at >= 0 else [()] * len(piece)
            characters += zip(piece, marks, strict=True)
        return _nested(characters, 0)


def _nested(characters: Sequence[tuple[str, tuple[Mark, ...]]], depth: int) -> str:
    html = ""
    for marks, run in groupby(characters, key=lambda pair: pair[1][depth : depth + 1]):
        if not marks:
            html += str(escape("".join(character for character, _ in run)))
            continue
        _, _, tag, attributes = marks[0]
        html += f"<{tag} {attributes}>{_nested([*run], depth + 1)}</{tag}>"
    return html
