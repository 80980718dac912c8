"""Word's DOCX files: headings, paragraphs, lists and tables, in their order."""

import re
import zipfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import docx
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml
from lxml import etree

from graphqa.documents.outline import Block, Outline, Unreadable, fenced, one_line, table_row

_MAX_XML_BYTES = 200_000_000
_MAX_UNPACKED_BYTES = 1_000_000_000
# Word wraps an encrypted file, and wrote its older ones, in this container.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_PARAGRAPH, _TABLE, _ROW, _CELL, _TEXT, _VALUE = (
    qn(f"w:{name}") for name in ("p", "tbl", "tr", "tc", "t", "val")
)
_CHARACTERS = {qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:tab"): "\t", qn("w:noBreakHyphen"): "-"}
# A text box is stored twice, and moved text stays where it was until the change is accepted.
_DUPLICATES = ("{*}Fallback", qn("w:moveFrom"), qn("w:del"), qn("w:tabs"))
_CODE_STYLE = re.compile(r"\bcode\b|preformatted|^macro")


def read_word(path: Path) -> Outline:
    with path.open("rb") as file:
        if file.read(4) == _COMPOUND_FILE:
            raise Unreadable(
                "encrypted, or in Word's old format. Save it as DOCX with no password."
            )
        with zipfile.ZipFile(file) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
        xml = sum(size for name, size in sizes.items() if name.endswith((".xml", ".rels")))
        if xml > _MAX_XML_BYTES or sum(sizes.values()) > _MAX_UNPACKED_BYTES:
            raise Unreadable("too large when it is unpacked. Split it.")
        document = docx.Document(file)
    related = {
        relation.reltype.rpartition("/")[2]: relation.target_part
        for relation in document.part.rels.values()
        if not relation.is_external
    }
    numbering = related["numbering"].element if "numbering" in related else None
    reader = _Reader(document.styles.element, numbering)
    notes = [parse_xml(related[n].blob) for n in ("footnotes", "endnotes") if n in related]
    blocks: list[Block] = []
    for root in (document.element.body, *notes):
        etree.strip_elements(root, *_DUPLICATES)
        found = [
            block for block in reader.blocks(root) if block.text.strip() or block.kind == "code"
        ]
        if found and root in notes:
            blocks.append(Block("heading", "Notes", 1))
        for is_code, run in groupby(found, lambda block: block.kind == "code"):
            if not is_code:
                blocks += run
            elif (code := "\n".join(block.text for block in run)).strip():
                blocks.append(Block("code", fenced(code)))
    if not blocks and not reader.title and "image" in related:
        raise Unreadable("a scan, or pictures with no text. Run it through OCR first.")
    blocks = blocks or [Block("prose", reader.title)]
    return Outline(blocks, title=reader.title, metadata_title=document.core_properties.title)


class _Reader:
    """Walks the XML: python-docx's paragraphs omit tracked insertions and content controls."""

    def __init__(self, styles: Any, numbering: Any) -> None:
        self.title = ""
        self._styles = {style.get(qn("w:styleId")): style for style in styles.iter(qn("w:style"))}
        self._levels = {} if numbering is None else _list_levels(numbering)
        self._counts: dict[str, dict[int, int]] = {}

    def blocks(self, container: Any) -> Iterator[Block]:
        for element in _outermost(container, _PARAGRAPH, _TABLE):
            yield from _table(element) if element.tag == _TABLE else self._paragraph(element)

    def _paragraph(self, paragraph: Any) -> Iterator[Block]:
        text = _text(paragraph).strip("\n")
        lineage = [paragraph]
        style = self._styles.get(_value([paragraph], "w:pPr/w:pStyle"))
        while style is not None and style not in lineage:
            lineage.append(style)
            style = self._styles.get(_value([style], "w:basedOn"))
        name = _value(lineage[1:], "w:name").lower()
        heading = re.fullmatch(r"heading (\d)", name)
        level = int(heading[1]) if heading else int(_value(lineage, "w:pPr/w:outlineLvl") or 9) + 1
        listed = _value(lineage, "w:pPr/w:numPr/w:numId")
        if name.startswith("toc "):
            return
        if name == "title" and not self.title:
            self.title = one_line(text)
        elif level < 10:
            yield Block("heading", one_line(text), level)
        elif _CODE_STYLE.search(name):
            yield Block("code", text)
        elif listed not in ("", "0") and text.strip():
            indent = int(_value(lineage, "w:pPr/w:numPr/w:ilvl") or 0)
            # Word's own styles, such as List Bullet 2, give their level only in their names.
            depth = int(name[-1]) if re.fullmatch(r"list \w+ [2-9]", name) else indent + 1
            yield Block("item", f"{self._marker(listed, indent)} {one_line(text)}", depth)
        else:
            yield Block("prose", text.strip())

    def _marker(self, listed: str, indent: int) -> str:
        start = self._levels.get((listed, indent))
        counts = {i: n for i, n in self._counts.get(listed, {}).items() if i <= indent}
        counts[indent] = counts.get(indent, -1) + 1
        self._counts[listed] = counts
        return "-" if start is None else f"{start + counts[indent]}."


def _list_levels(numbering: Any) -> dict[tuple[str, int], int]:
    """The first number of each level of each list that is numbered."""
    designs = {d.get(qn("w:abstractNumId")): d for d in numbering.iter(qn("w:abstractNum"))}
    return {
        (listed.get(qn("w:numId")), int(level.get(qn("w:ilvl")))): int(
            _value([level], "w:start") or 1
        )
        for listed in numbering.iter(qn("w:num"))
        for level in designs.get(_value([listed], "w:abstractNumId"), listed).iter(qn("w:lvl"))
        if _value([level], "w:numFmt") not in ("bullet", "none")
    }


def _table(table: Any) -> Iterator[Block]:
    above: list[str] = []
    for row in _outermost(table, _ROW):
        cells: list[str] = []
        for cell in _outermost(row, _CELL):
            merge = cell.find(f"{qn('w:tcPr')}/{qn('w:vMerge')}")
            continues = merge is not None and merge.get(_VALUE) != "restart"
            cells.append(above[len(cells)] if continues and above[len(cells) :] else _text(cell))
            cells += [""] * (min(int(_value([cell], "w:tcPr/w:gridSpan") or 1), 64) - 1)
        yield Block("row", table_row(cells), 1) if above else Block("header", table_row(cells))
        above = cells


def _outermost(element: Any, *tags: str) -> Iterator[Any]:
    for child in element:
        if child.tag in tags:
            yield child
        else:
            yield from _outermost(child, *tags)


def _text(element: Any) -> str:
    found = element.iter(_TEXT, _PARAGRAPH, *_CHARACTERS)
    return "".join(e.text or "" if e.tag == _TEXT else _CHARACTERS.get(e.tag, "\n") for e in found)


def _value(lineage: list[Any], path: str) -> str:
    """A property of the first element that has it: a paragraph, its style, that style's base."""
    for element in lineage:
        found = element.find("/".join(map(qn, path.split("/"))))
        if found is not None:
            return found.get(_VALUE, "")
    return ""
