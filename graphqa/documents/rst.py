"""reStructuredText. What docutils does not know, such as Sphinx's markup, keeps its text."""

import re
import textwrap
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser

from graphqa.documents.grids import Cell, grid_blocks
from graphqa.documents.outline import (
    Block,
    Link,
    Outline,
    Unreadable,
    cell_text,
    fenced,
    linked_stem,
    list_item,
    lowered,
    numeral,
    one_line,
    raised,
    some,
)
from graphqa.documents.plain import read_header

# Docutils shares its state machines between all parsers.
_LOCK = threading.Lock()
_MAX_LINE_CHARACTERS = 20_000
_ERROR = utils.Reporter.ERROR_LEVEL
_DIRECTIVE = re.compile(r"\.\. +([\w:.+-]+?) ?::(?: +(.*))?(?:\n|$)")
_OPTIONS = re.compile(r"(?::[\w-]+:(?: .*)?(?:\n|$))*")
_ROLE = re.compile(r":([\w:.+-]+):`(.*)`", re.DOTALL)
# Given a name that docutils does not know: two would change its roles for the whole process,
# and Sphinx's `class` means something else.
_DISGUISED = re.compile(r"(\.\. +)(role|default-role|class)(?= ?::)", re.IGNORECASE)
_CODE = {"code", "code-block", "sourcecode", "doctest", "testcode", "testoutput", "math"}
_INSERTIONS = {"include", "literalinclude", "cmake-module"}
_WORDLESS = {"toctree", "index", "highlight", "raw", "currentmodule", "x-role", "x-default-role"}
_WORDS = {
    "versionadded": "New in version",
    "versionchanged": "Changed in version",
    "deprecated": "Deprecated since version",
    "seealso": "See also:",
}
_NUMERALS = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
_PLAIN_ROLES = {"abbr", "dfn", "guilabel", "kbd", "menuselection"}
_UNSEEN = (nodes.Invisible, nodes.raw, nodes.transition, nodes.decoration)


def read_rst(text: str) -> Outline:
    if max(map(len, text.split("\n"))) > _MAX_LINE_CHARACTERS:
        raise Unreadable(f"past the limit of {_MAX_LINE_CHARACTERS:,} characters a line. Wrap it.")
    reader = _Reader()
    with _LOCK:
        blocks = list(reader.read(_DISGUISED.sub(r"\1x-\2", text), 0, 0))
    inserted = list(dict.fromkeys(reader.inserted))
    losses = [f"the text of {some(inserted)} is not included"] if inserted else []
    if inserted and not blocks:
        raise Unreadable(f"only a pointer to other files: {some(inserted)}. Name those instead.")
    outline = Outline(blocks, metadata_title=reader.title, losses=losses)
    read_header(text, outline)
    return outline


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)
    settings.file_insertion_enabled = settings.raw_enabled = False
    settings.report_level = settings.halt_level = 5
    settings.syntax_highlight = "none"
    settings.line_length_limit = 8 * _MAX_LINE_CHARACTERS
    return settings


class _Reader:
    def __init__(self) -> None:
        self.title = ""
        self.inserted: list[str] = []
        self._substitutions: dict[str, Any] = {}

    def read(self, text: str, depth: int, lines_before: int) -> Iterator[Block]:
        document = utils.new_document("", _settings())
        Parser().parse(text, document)
        self._substitutions |= document.substitution_defs
        self.title = self.title or document.get("title", "")
        for block in list(self._blocks(document, depth)):
            block.line = block.line and block.line + lines_before
            if block.text:
                yield block

    def _blocks(self, node: Any, depth: int) -> Iterator[Block]:
        if isinstance(node, _UNSEEN) or "contents" in node["classes"]:
            return
        if isinstance(node, nodes.system_message):
            # Markup that docutils rejects is quoted in its message.
            for source in node.findall(nodes.literal_block):
                if node["level"] >= _ERROR or _DIRECTIVE.match(source.astext()):
                    yield from self._rejected(source.astext(), depth, node.get("line") or 1)
        elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
            yield self._prose(node, _level(node.parent), heading=True)
        elif isinstance(node, nodes.FixedTextElement):
            yield Block("code", fenced(node.astext()), depth, _line(node))
        elif isinstance(node, nodes.TextElement):
            yield self._prose(node, depth)
        elif isinstance(node, nodes.bullet_list | nodes.enumerated_list):
            for number, item in enumerate(node.children, node.get("start", 1)):
                style = _NUMERALS.get(node.get("enumtype"), "1")
                marker = (
                    "-" if isinstance(node, nodes.bullet_list) else f"{numeral(number, style)}."
                )
                yield from list_item(marker, list(self._blocks(item, depth + 2)), depth + 1)
        elif isinstance(node, nodes.definition_list_item | nodes.option_list_item | nodes.field):
            yield from self._definition(node, depth)
        elif isinstance(node, nodes.table):
            yield from self._table(node, depth)
        else:
            blocks = [block for child in node.children for block in self._blocks(child, depth)]
            is_labelled = isinstance(node, nodes.Admonition) and node.tagname != "admonition"
            if is_labelled and blocks and blocks[0].kind == "prose":
                blocks[0].text = f"{node.tagname.capitalize()}: {blocks[0].text}"
            yield from blocks

    def _table(self, table: Any, depth: int) -> Iterator[Block]:
        *captions, group = table.children
        yield from (block for caption in captions for block in self._blocks(caption, depth))
        rows = [row for part in group.children for row in part.children]
        headers = sum(isinstance(row.parent, nodes.thead) for row in rows)
        grid = [[self._cell(entry) for entry in row.children] for row in rows]
        # The cells of a `csv-table` count their lines from 1.
        lines = [max(_line(row) or 1, table.line or 1) for row in rows]
        yield from grid_blocks(grid, headers or None, depth + bool(captions), lines)

    def _cell(self, entry: Any) -> Cell:
        blocks = list(self._blocks(entry, 0))
        rows, columns = entry.get("morerows", 0) + 1, entry.get("morecols", 0) + 1
        return Cell(cell_text(blocks), rows, columns, [x for block in blocks for x in block.links])

    def _definition(self, node: Any, depth: int) -> Iterator[Block]:
        """A term and the first paragraph that defines it are one item."""
        *terms, definition = node.children
        names = [self._prose(term, depth) for term in terms]
        links = [link for name in names for link in name.links]
        text = "- " + ", ".join(name.text for name in names) + ":"
        blocks = list(self._blocks(definition, depth + 2))
        if blocks and blocks[0].kind == "prose":
            first = blocks.pop(0)
            text, links = f"{text} {first.text}", [*links, *first.links]
        yield Block("item", text, depth + 1, _line(node), links=links)
        yield from blocks

    def _rejected(self, source: str, depth: int, line: int) -> Iterator[Block]:
        directive = _DIRECTIVE.match(source)
        if not directive:
            yield Block("prose", source.strip("\n"), depth, line)
            return
        name, argument = directive[1].lower(), directive[2] or ""
        body = textwrap.dedent(source[directive.end() :])
        options = _OPTIONS.match(body)
        assert options
        body = body[options.end() :]
        if name in _INSERTIONS:
            self.inserted.append(argument)
        elif name == "csv-table" and (named := re.search(r":(?:file|url): +(.+)", options[0])):
            self.inserted.append(named[1])
        elif name in _CODE and body.strip():
            yield Block("code", fenced(body), depth, line)
        elif name not in _WORDLESS:
            label = f"{_WORDS.get(name, '')} {argument}".strip()
            label += "." if name in _WORDS and argument[-1:].isalnum() else ""
            if "`" in label:
                yield from self.read(label, depth, line - 1)
            elif label:
                yield Block("prose", label, depth, line)
            yield from self.read(body, depth + bool(label), line + options[0].count("\n"))

    def _prose(self, node: Any, depth: int, *, heading: bool = False) -> Block:
        links: list[Link] = []
        text = one_line(self._words(node, links))
        line = _line(node)
        if heading:
            # Docutils gives a heading the line of its underline.
            return Block("heading", text, depth, line and max(line - 1, 1), links=links)
        return Block("prose", text, depth, line, links=links)

    def _words(self, node: Any, links: list[Link]) -> str:
        if isinstance(node, nodes.substitution_reference):
            known = self._substitutions.get(node["refname"])
            return node.astext() if known is None else known.astext()
        if isinstance(node, nodes.problematic) and (role := _ROLE.fullmatch(node.rawsource)):
            target = words = one_line(role[2]).lstrip("~!")
            if role[1] == "doc" and not words.endswith(">"):
                words = linked_stem(words)
            elif titled := re.fullmatch(r"(.+) <([^<>]+)>", words):
                words, target = titled.groups()
            if role[1] not in _PLAIN_ROLES:
                links.append((words, linked_stem(target) if role[1] == "doc" else target))
            return words
        if isinstance(node, nodes.literal):
            links.append((one_line(node.astext()),) * 2)
        elif isinstance(node, nodes.reference) and "refuri" in node:
            links.append((one_line(node.astext()), linked_stem(node["refuri"])))
        elif isinstance(node, nodes.footnote_reference | nodes.citation_reference):
            return f"[{node.astext()}]"
        if not isinstance(node, nodes.TextElement):
            return node.astext()
        texts = [self._words(child, links) for child in node.children]
        for at, child in enumerate(node.children):
            after = "".join(texts[at + 1 : at + 2])
            if isinstance(child, nodes.superscript):
                texts[at] = raised(texts[at], after)
            elif isinstance(child, nodes.subscript):
                texts[at] = lowered(texts[at], "".join(texts[at - 1 : at]), after)
        return "".join(texts)


def _level(section: Any) -> int:
    return 1 + _level(section.parent) if isinstance(section, nodes.section) else 0


def _line(node: Any) -> int | None:
    return next((inner.line for inner in node.findall(nodes.Element) if inner.line), None)
