"""PowerPoint's PPTX files. A slide is a page, and its title a heading."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from graphqa.documents.archive import (
    RELATION,
    Archive,
    Element,
    drawn_text,
    graphic_blocks,
    outermost,
    tag,
)
from graphqa.documents.grids import Cell, grid_blocks
from graphqa.documents.outline import (
    Block,
    Outline,
    Unreadable,
    cell_text,
    numeral,
    some,
    unread_text,
)

_RUNNING = ("dt", "ftr", "hdr", "sldNum", "sldImg")
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def read_slides(path: Path) -> Outline:
    outline, struck, unseen = Outline([]), 0, 0
    hidden, empty, embedding, commented = [], [], [], []
    with Archive(path) as archive:
        main, presentation = archive.main("presentation")
        outline.metadata_title = archive.title()
        for page, listed in enumerate(presentation.iterfind("{*}sldIdLst/*"), 1):
            slide = archive.xml(part := archive.target(main, listed.get(f"{RELATION}id")))
            if slide.get("show") in ("0", "false"):
                hidden.append(page)
                continue
            shapes = _shapes(slide)
            title: Element = next(
                (shape for shape in shapes if _role(shape) in ("title", "ctrTitle")), []
            )
            heading = " ".join(block.text for block in _paragraphs(title))
            blocks = [
                b for shape in shapes if shape is not title for b in _blocks(archive, part, shape)
            ]
            notes = _shapes(archive.xml(archive.related(part, "notesSlide")))
            if text := cell_text(block for shape in notes for block in _paragraphs(shape)):
                blocks.append(Block("prose", f"Notes: {text}"))
            if page == 1 and heading and _role(title) == "ctrTitle":
                outline.title, blocks = heading, blocks or [Block("prose", heading)]
            elif heading or blocks:
                # Even a slide with no title ends the section of the one before.
                blocks.insert(0, Block("heading", heading or f"Slide {page}", 2))
            for block in blocks:
                block.page = page
            outline.blocks += blocks
            empty += [page] * (not blocks)
            embedding += [page] * (slide.find(".//{*}oleObj") is not None)
            commented += [page] * bool(archive.related(part, "comments"))
            struck += sum(e.get("strike", "noStrike") != "noStrike" for e in slide.iter("{*}rPr"))
            unseen += sum(map(_is_hidden, outermost(slide, "sp", "graphicFrame")))
    if empty and not outline.blocks:
        raise Unreadable("a scan, or pictures with no text. Run it through OCR first.")
    outline.losses = unread_text(struck, unseen) + [
        loss.format(some(pages))
        for loss, pages in {
            "slide {} is hidden, and left out": hidden,
            "there is no text on slide {} (a picture needs OCR)": empty,
            "the embedded object on slide {} is left out": embedding,
            "the comments on slide {} are left out": commented,
        }.items()
        if pages
    ]
    return outline


def _shapes(slide: Element) -> list[Element]:
    return [
        shape
        for shape in outermost(slide, "sp", "graphicFrame")
        if _role(shape) not in _RUNNING and not _is_hidden(shape)
    ]


def _is_hidden(shape: Element) -> bool:
    return any(own.get("hidden") in ("1", "true") for own in shape.iterfind("*/{*}cNvPr"))


def _role(shape: Element) -> str:
    """What its placeholder is for, if it fills one."""
    return next((place.get("type", "body") for place in shape.iter("{*}ph")), "")


def _blocks(archive: Archive, part: str, shape: Element) -> Iterator[Block]:
    for element in outermost(shape, "txBody", "tbl", "chart", "relIds"):
        if tag(element) == "txBody":
            yield from _paragraphs(element, bulleted=_role(shape) == "body")
        elif tag(element) == "tbl":
            rows = [
                [
                    Cell(
                        cell_text(_paragraphs(c)),
                        int(c.get("rowSpan", 1)),
                        int(c.get("gridSpan", 1)),
                    )
                    for c in outermost(row, "tc")
                    if not {c.get("hMerge"), c.get("vMerge")} & {"1", "true"}
                ]
                for row in outermost(element, "tr")
            ]
            yield from grid_blocks(rows)
        else:
            yield from graphic_blocks(archive, part, element)


def _paragraphs(body: Element, *, bulleted: bool = False) -> Iterator[Block]:
    counts: Counter[int] = Counter()
    for paragraph in outermost(body, "p"):
        if not (text := drawn_text(paragraph)):
            continue
        bullets = {tag(setting): setting for setting in paragraph.iterfind("{*}pPr/*")}
        level = next((min(int(own.get("lvl", 0)), 8) for own in paragraph.iterfind("{*}pPr")), 0)
        numbered = bullets.get("buAutoNum")
        counts = Counter({at: n for at, n in counts.items() if at < level + (numbered is not None)})
        if numbered is not None:
            style = _NUMERALS.get(numbered.get("type", "")[:7], "1")
            text = f"{numeral(int(numbered.get('startAt', 1)) + counts[level], style)}. {text}"
            counts[level] += 1
            yield Block("item", text, level + 1)
        elif "buChar" in bullets or (bulleted and "buNone" not in bullets):
            yield Block("item", f"- {text}", level + 1)
        else:
            yield Block("prose", text)
