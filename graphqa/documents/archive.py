"""The zip files of XML that Office documents and EPUB books are, and the drawings in them."""

import posixpath
import re
from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree

from graphqa.documents.grids import grid_blocks
from graphqa.documents.outline import Block, Unreadable, one_line
from graphqa.documents.typography import from_runs, in_font, shown_number

RELATION = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}"
# Office wraps an encrypted file, and wrote its older ones, in this container.
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/(?=[\w/]+[\"'])")
# Real documents pack at about 10 to 1. One that packs far better is refused from a lower size.
_MAX_PACKING, _MAX_PACKED_WELL_BYTES = 100, 30_000_000

Element = Any


class Archive(ZipFile):
    """Refuses to unpack more than `limit` bytes in all."""

    def __init__(self, file: Path | BinaryIO, limit: int = 100_000_000) -> None:
        if isinstance(file, Path):
            with file.open("rb") as start:
                if start.read(4) == _COMPOUND_FILE:
                    raise Unreadable(
                        "encrypted, or in Office's old format. Save it anew with no password."
                    )
        super().__init__(file)
        self._members = {member.filename.lower(): member for member in self.infolist()}
        packed = sum(member.compress_size for member in self.infolist())
        self.limit = min(limit, max(_MAX_PACKED_WELL_BYTES, _MAX_PACKING * packed))
        self.relations = cache(self._relations)

    def charge(self, size: int) -> None:
        self.limit -= size
        if self.limit < 0:
            raise Unreadable("too large when it is unpacked. Split it.")

    def content(self, name: str) -> bytes:
        """Empty if there is no such part, since files often point at one that is gone."""
        if (member := self._members.get(name.lower())) is None:
            return b""
        self.charge(member.file_size)
        return self.read(member)

    def xml(self, name: str) -> Element:
        """With the names of Strict Open XML turned into the usual ones."""
        content = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", self.content(name))
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        return etree.fromstring(content or b"<missing/>", parser)

    def related(self, part: str, kind: str) -> str:
        """The name of a part's first part of a kind, such as `styles`, or else nothing."""
        return next((name for of, name in self.relations(part).values() if of == kind), "")

    def target(self, part: str, id: str) -> str:
        return self.relations(part).get(id, ("", ""))[1]

    def main(self, root: str) -> tuple[str, Element]:
        """The main part's name and its XML, which must have this root."""
        xml = self.xml(part := self.related("", "officeDocument"))
        if tag(xml) != root:
            raise ValueError(f"it holds no {root}")
        return part, xml

    def title(self) -> str:
        return self.xml(self.related("", "core-properties")).findtext("{*}title", "")

    def _relations(self, part: str) -> dict[str, tuple[str, str]]:
        folder, name = posixpath.split(part)
        return {
            link.get("Id"): (
                link.get("Type").rpartition("/")[2],
                resolved(part, link.get("Target")),
            )
            for link in self.xml(posixpath.join(folder, "_rels", f"{name}.rels"))
            if link.get("TargetMode") != "External"
        }


def resolved(part: str, address: str) -> str:
    """The name of the part that an address in another leads to."""
    path = posixpath.join("/", posixpath.dirname(part), unquote(address.replace("\\", "/")))
    return posixpath.normpath(path).lstrip("/")


def tag(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def outermost(element: Element, *tags: str) -> Iterator[Element]:
    """Without what is deleted, and the copy of a drawing that is kept for older programs."""
    for child in element:
        if (name := tag(child)) in tags:
            yield child
        elif name == "AlternateContent":
            yield from outermost(preferred(child), *tags)
        elif name not in ("del", "moveFrom"):
            yield from outermost(child, *tags)


def preferred(alternatives: Element) -> Element:
    """The first of a drawing's forms that has text, or else the first."""
    return max(alternatives, key=lambda form: form.find(".//{*}t") is not None, default=[])


def drawn_text(paragraph: Element) -> str:
    """That of a paragraph on a slide, a chart or a diagram, without what is struck out."""
    runs = []
    for run in outermost(paragraph, "r", "br", "fld", "oMath"):
        text = equation(run) if tag(run) == "oMath" else run.findtext("{*}t", "\n")
        style = next(iter(run.findall("{*}rPr")), run)
        fonts = {tag(font): font.get("typeface", "") for font in style}
        text = re.sub(
            "[\uf020-\uf0ff]+",
            lambda sign, fonts=fonts: in_font(sign[0], fonts.get("sym", "")),
            text,
        )
        if style.get("strike", "noStrike") == "noStrike" and run.get("type") != "slidenum":
            rise = float(style.get("baseline", "0").rstrip("%"))
            runs.append(((rise > 0) - (rise < 0), in_font(text, fonts.get("latin", ""))))
    return one_line(from_runs(runs))


def equation(element: Element) -> str:
    """Office's mathematics on one line, as in `(a+b)/c^2`."""
    name = tag(element)
    if name == "t":
        return element.text or ""
    settings = {tag(e): "".join(e.values()) for e in element.iterfind(f"{{*}}{name}Pr/*")}
    texts = []
    for child in element:
        if tag(child) != "del" and (text := equation(child)):
            is_term = tag(child) in ("num", "den", "sup", "sub", "lim", "deg") or name == "rad"
            text = f"({text})" if is_term and not re.fullmatch(r"\d+|\w|\(.*\)", text) else text
            marks = {"den": "/", "sup": "^", "sub": "_", "lim": "_", "e": "√" * (name == "rad")}
            texts.append(
                marks.get(tag(child), "")
                + text
                + " " * (tag(child) in ("fName", "sup", "sub", "den"))
            )
    if name == "d":
        return settings.get("begChr", "(") + ", ".join(texts).strip() + settings.get("endChr", ")")
    text = {"eqArr": "; ", "m": "; ", "mr": ", "}.get(name, "").join(texts)
    return settings.get("chr", "∫") + text if name == "nary" else " " * (name == "f") + text


def graphic_blocks(archive: Archive, part: str, graphic: Element) -> list[Block]:
    """A diagram's text, or a chart's title and the table of its values."""
    id = graphic.get(f"{RELATION}dm") or graphic.get(f"{RELATION}id")
    root = archive.xml(archive.target(part, id))
    texts = map(drawn_text, outermost(root, "p"))
    blocks = [Block("prose", text) for text in texts if text]
    columns: list[dict[str, str]] = [{}]
    for series in root.iter("{*}ser"):
        columns.append({"": series.findtext("{*}tx//{*}v", "")})
        for at, names in ((0, ("cat", "xVal")), (-1, ("val", "yVal"))):
            for values in (child for child in series if tag(child) in names):
                code = values.findtext(".//{*}formatCode", "")
                for point in values.iter("{*}pt"):
                    columns[at].setdefault(
                        point.get("idx"), _charted(point.findtext("{*}v", ""), code)
                    )
    places = dict.fromkeys(["", *(place for column in columns for place in column)])
    return blocks + grid_blocks([[column.get(at, "") for column in columns] for at in places], 1)


def _charted(value: str, code: str) -> str:
    if not code or not re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d+)?", value):
        return value
    if "yy" in code:
        return str(date(1899, 12, 30) + timedelta(int(float(value))))
    return shown_number(float(value), code)
