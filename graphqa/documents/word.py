"""Word's DOCX files, as they read with their tracked changes accepted."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from w3lib.encoding import html_to_unicode

from graphqa.documents.archive import (
    RELATION,
    Archive,
    Element,
    equation,
    graphic_blocks,
    outermost,
    preferred,
    tag,
)
from graphqa.documents.grids import Cell, grid_blocks
from graphqa.documents.html import read_html
from graphqa.documents.mail import saved_page
from graphqa.documents.outline import (
    Block,
    Outline,
    Unreadable,
    cell_text,
    fenced,
    numeral,
    one_line,
    unread_text,
)
from graphqa.documents.typography import Run, from_runs, in_font

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {"br": "\n", "cr": "\n", "tab": "\t", "ptab": "\t", "noBreakHyphen": "-"}
_UNSEEN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "rt", "instrText"}
_CODE_STYLE = re.compile(r"\bcode\b|preformatted|^macro")
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}

# The value of each property of a paragraph, a run or a level of a list.
Properties = dict[str, str]


def read_word(path: Path) -> Outline:
    with Archive(path) as archive:
        document = _Document(archive)
        blocks, title = document.read(), document.title
        if not blocks and not title and archive.related(document.part, "image"):
            raise Unreadable("a scan, or pictures with no text. Run it through OCR first.")
        losses = unread_text(document.left_out.pop("struck", 0))
        losses += [f"{what} are left out ({count:,})" for what, count in document.left_out.items()]
        return Outline(blocks or [Block("prose", title)], title, archive.title(), losses=losses)


class _Document:
    def __init__(self, archive: Archive) -> None:
        self.title = ""
        self.left_out: Counter[str] = Counter()
        self.part, self._root = archive.main("document")
        self._archive = archive
        styles, numbering, *notes = (
            archive.xml(archive.related(self.part, kind))
            for kind in ("styles", "numbering", "footnotes", "endnotes")
        )
        self._styles = {style.get(f"{_W}styleId"): style for style in styles}
        self._style = cache(self._inherited)
        self._numbering = _Numbering(numbering)
        self._notes = {(tag(note), note.get(f"{_W}id")): note for root in notes for note in root}

    def read(self) -> list[Block]:
        blocks: list[Block] = []
        for is_code, run in groupby(self._blocks(self._root), lambda block: block.kind == "code"):
            if not is_code:
                blocks += (block for block in run if block.text)
            elif (code := "\n".join(block.text for block in run)).strip():
                blocks.append(Block("code", fenced(code)))
        return blocks

    def _inherited(self, id: str, kind: str) -> Properties:
        lineage: list[Element] = []
        while (style := self._styles.get(id)) is not None and style not in lineage:
            lineage.append(style)
            id = _properties(style).get("basedOn", "")
        found = {k: v for s in lineage[::-1] for k, v in _properties(s.find(_W + kind)).items()}
        return found | {"name": _properties(lineage[0]).get("name", "").lower() if lineage else ""}

    def _blocks(self, container: Element) -> Iterator[Block]:
        runs: list[Run] = []
        beside: list[Block] = []
        for element in outermost(container, "p", "tbl", "altChunk"):
            if tag(element) != "p":
                yield from self._table(element) if tag(element) == "tbl" else self._chunk(element)
                continue
            own = _properties(element.find(f"{_W}pPr"))
            style = own.get("pStyle", "")
            if not any(map(_is_unfilled, element.iterancestors(f"{_W}sdt"))):
                runs += self._runs(element, self._style(style, "rPr"), beside)
            # A dropped capital is stored as a paragraph, and a deleted end joins two.
            if own.get("dropCap", "none") == "none" and "del" not in own:
                yield from self._paragraph(from_runs(runs), self._style(style, "pPr") | own)
                yield from beside
                runs, beside = [], []
        if runs:
            yield Block("prose", from_runs(runs).strip())

    def _paragraph(self, text: str, properties: Properties) -> Iterator[Block]:
        name = properties["name"]
        heading = re.fullmatch(r"heading (\d)", name)
        level = int(heading[1]) if heading else int(properties.get("outlineLvl", 9)) + 1
        marker, indent = self._numbering.advance(properties)
        if name.startswith("toc "):
            return
        if _CODE_STYLE.search(name):
            yield Block("code", text.strip("\n"))
        elif not text.strip():
            return
        elif name == "title" and not self.title:
            self.title = one_line(text)
        elif level < 10:
            yield Block("heading", one_line(f"{marker.removeprefix('-')} {text}"), level)
        elif marker or re.match(r"\s*\[[ x]\] ", text):
            # Word's own styles, such as List Bullet 2, give their level only in their names.
            depth = int(name[-1]) if re.fullmatch(r"list \w+ [2-9]", name) else indent + 1
            yield Block("item", one_line(f"{marker or '-'} {text}"), depth)
        else:
            yield Block("prose", text.strip())

    def _runs(self, element: Element, look: Properties, beside: list[Block]) -> Iterator[Run]:
        """The text inside an element. Its notes, text boxes and charts are added to `beside`."""
        for child in element:
            name = tag(child)
            if name == "r":
                own = _properties(child.find(f"{_W}rPr"))
                own = look | self._style(own.get("rStyle", ""), "rPr") | own if own else look
                if _is_on(own, "vanish"):
                    self.left_out["runs of hidden text"] += 1
                elif _is_on(own, "strike") or _is_on(own, "dstrike"):
                    self.left_out["struck"] += 1
                else:
                    yield from self._runs(child, own, beside)
            elif name in ("t", "sym"):
                text = chr(int(child.get(f"{_W}char"), 16)) if name == "sym" else child.text or ""
                shift = {"superscript": 1, "subscript": -1}.get(look.get("vertAlign", ""), 0)
                if "position" in look and text.strip().isdecimal():
                    rise = float(look["position"].rstrip("pt"))
                    shift = shift or (rise > 3) - (rise < -3)
                yield (
                    shift,
                    in_font(
                        text, child.get(f"{_W}font") or look.get("ascii", look.get("hAnsi", ""))
                    ),
                )
            elif name in _CHARACTERS or name in ("oMath", "checkBox", "ddList"):
                yield 0, _CHARACTERS.get(name) or (equation if name == "oMath" else _choice)(child)
            elif name in ("footnoteReference", "endnoteReference"):
                note = self._notes.pop((name.removesuffix("Reference"), child.get(f"{_W}id")), [])
                if text := cell_text(self._blocks(note)):
                    beside.append(Block("prose", f"Note: {text}", 10))
            elif name == "txbxContent":
                beside += self._blocks(child)
            elif name in ("chart", "relIds"):
                beside += graphic_blocks(self._archive, self.part, child)
            elif name in ("OLEObject", "commentReference"):
                self.left_out["embedded objects" if name == "OLEObject" else "comments"] += 1
            elif name == "AlternateContent":
                yield from self._runs(preferred(child), look, beside)
            elif name not in _UNSEEN and not (name == "sdt" and _is_unfilled(child)):
                yield from self._runs(child, look, beside)

    def _table(self, table: Element) -> list[Block]:
        rows: list[list[Cell]] = []
        contents: list[Block] = []
        above: dict[int, tuple[list[Cell], int]] = {}
        headers = 0
        for row in outermost(table, "tr"):
            if "del" in (properties := _properties(row.find(f"{_W}trPr"))):
                continue
            headers += _is_on(properties, "tblHeader") and headers == len(rows)
            column = min(int(properties.get("gridBefore", 0)), 63)
            rows.append(cells := [Cell("")] * column)
            for cell in outermost(row, "tc"):
                properties = _properties(cell.find(f"{_W}tcPr"))
                span = int(properties.get("gridSpan", 1))
                if properties.get("vMerge", "restart") != "restart" and column in above:
                    first, at = above[column]
                    first[at] = first[at]._replace(rows=first[at].rows + 1)
                elif properties.get("hMerge", "restart") != "restart" and cells:
                    cells[-1] = cells[-1]._replace(columns=cells[-1].columns + span)
                else:
                    contents += (blocks := list(self._blocks(cell)))
                    above[column] = cells, len(cells)
                    cells.append(Cell(cell_text(b for b in blocks if b.text), columns=span))
                column += span
        # Tables also frame a page's text.
        is_frame = len(rows) < 2 and any(block.kind in ("heading", "row") for block in contents)
        if is_frame or all(len(cells) < 2 for cells in rows):
            return contents
        return grid_blocks(rows, headers or None)

    def _chunk(self, chunk: Element) -> list[Block]:
        """A file that a program embedded, for Word to convert when it opens the document."""
        name = self._archive.target(self.part, chunk.get(f"{RELATION}id"))
        content = self._archive.content(name)
        if content.startswith(b"PK") and self._archive.filename:
            with Archive(io.BytesIO(content), self._archive.limit) as archive:
                limit, inner = archive.limit, _Document(archive)
                blocks = inner.read()
                self._archive.charge(limit - archive.limit)
                self.left_out += inner.left_out
                return [Block("prose", inner.title), *blocks]
        if name.lower().endswith((".mht", ".mhtml")):
            blocks = saved_page(content)
        elif content and not content.startswith((b"{\\rtf", b"PK")):
            text = html_to_unicode(None, content)[1]
            is_text = name.lower().endswith(".txt")
            blocks = [Block("prose", text.strip())] if is_text else read_html(text).blocks
        else:
            self.left_out["embedded files"] += 1
            return []
        return [replace(block, line=None) for block in blocks]


class _Numbering:
    """Counts the paragraphs of lists. Lists of one design share a count, until one restarts it."""

    def __init__(self, root: Element) -> None:
        designs = {d.get(f"{_W}abstractNumId"): d for d in root.iter(f"{_W}abstractNum")}
        defining = {_properties(design).get("styleLink"): design for design in designs.values()}
        self._lists: dict[str, tuple[dict[int, int], dict[int, Properties]]] = {}
        counts: dict[Element, dict[int, int]] = {}
        for listed in root.iter(f"{_W}num"):
            design = designs.get(_properties(listed).get("abstractNumId"), listed)
            design = defining.get(_properties(design).get("numStyleLink", ""), design)
            levels: dict[int, Properties] = {}
            for level in (*design.iter(f"{_W}lvl"), *listed.iter(f"{_W}lvlOverride")):
                levels.setdefault(int(level.get(f"{_W}ilvl")), {}).update(_properties(level))
            self._lists[listed.get(f"{_W}numId")] = counts.setdefault(design, {}), levels

    def advance(self, paragraph: Properties) -> tuple[str, int]:
        """The paragraph's marker, which is empty outside a list, and its level from 0."""
        counts, levels = self._lists.get(paragraph.get("numId", ""), ({}, {}))
        linked = (at for at in levels if levels[at].get("pStyle", "?") == paragraph.get("pStyle"))
        at = min(int(paragraph.get("ilvl") or next(linked, 0)), 8)
        if (level := levels.get(at)) is None:
            return "-" * (paragraph.get("numId", "0") != "0"), at
        for above in range(at):
            counts.setdefault(above, int(levels.get(above, {}).get("start", 1)))
        if "startOverride" in level:
            counts[at] = int(level.pop("startOverride"))
        else:
            counts[at] = counts[at] + 1 if at in counts else int(level.get("start", 1))
        for below in [n for n in counts if at < int(levels.get(n, {}).get("lvlRestart", n)) <= n]:
            del counts[below]
        if level.get("numFmt") == "bullet":
            bullet = from_runs([(0, in_font(level.get("lvlText", ""), level.get("ascii", "")))])
            return "- " + bullet.strip() if bullet.startswith("[") else "-", at

        def number(found: re.Match[str]) -> str:
            style = levels.get(n := int(found[1]) - 1, {}).get("numFmt", "")
            letters = "1" if _is_on(level, "isLgl") else _NUMERALS.get(style, "1")
            count = counts.get(n, 1)
            # After z comes aa, and then bb.
            if letters in "aA" and 26 < count < 800:
                return numeral((count - 1) % 26 + 1, letters) * ((count + 25) // 26)
            return "" if style == "none" else numeral(count, letters).zfill(2 * ("Zero" in style))

        return re.sub(r"%(\d)", number, level.get("lvlText", f"%{at + 1}.")).strip(), at


def _properties(element: Element) -> Properties:
    found: Properties = {}
    for child in () if element is None else element:
        name = tag(child)
        if name in ("numPr", "rPr", "lvl", "sdtPr"):
            found |= _properties(child)
        elif name in ("rFonts", "framePr"):
            found |= {key.rpartition("}")[2]: value for key, value in child.items()}
        else:
            found[name] = child.get(f"{_W}val", "")
    return found


def _is_on(properties: Properties, name: str) -> bool:
    return properties.get(name, "0") not in ("0", "false", "off")


def _is_unfilled(control: Element) -> bool:
    """Whether it shows only a prompt, such as "Click here to enter a date"."""
    return _is_on(_properties(control), "showingPlcHdr")


def _choice(field: Element) -> str:
    """What a form's check box or drop-down list shows."""
    state = _properties(field)
    if tag(field) == "checkBox":
        return "☒" if _is_on(state, "checked" if "checked" in state else "default") else "☐"
    entries = [entry.get(f"{_W}val", "") for entry in field.iter(f"{_W}listEntry")]
    return "".join(entries[int(state.get("result", state.get("default", 0))) :][:1])
