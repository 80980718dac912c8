"""PDF files, page by page. Their bookmarks are their headings."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pypdfium2 as pdfium

from graphqa.documents.outline import Block, Outline, Unreadable, one_line, some

# PDFium must not run in two threads at once, even on different files.
_LOCK = threading.Lock()
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
# PDFium joins a word that is hyphenated at the end of a line, and leaves a mark in it.
_TYPESETTING = str.maketrans(
    {"\x02": "", "\ufffe": "", "\xad": "", "\0": ""}
    | {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"}
)
_BULLET = re.compile(r"[•◦▪●○■‣\uf0b7]\s*|[-–*] ")
_NUMBER = re.compile(r"\d{1,2}[.)] ")
_PAGE_NUMBER = re.compile(r"(?:page |[-–] )?(\d{1,5})(?: ?(?:of|/) ?\d+| [-–])?", re.IGNORECASE)
_SECTION_NUMBER = re.compile(r"^(?:appendix )?(?:\d+|[a-z])(?:\.\d+)*\.? ")


def read_pdf(path: Path) -> Outline:
    with path.open("rb") as file, _LOCK:
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError as error:
            if getattr(error, "err_code", None) in _LOCKED or "password" in str(error):
                raise Unreadable("encrypted. Save a copy with no password.") from error
            raise
        with closing(document):
            pages = [_page_text(document, index) for index in range(len(document))]
            title, bookmarks = document.get_metadata_value("Title"), _bookmarks(document)
    empty = [number for number, text in enumerate(pages, 1) if not text.strip()]
    if len(empty) == len(pages):
        raise Unreadable("a scan, or a PDF with no text. Run it through OCR first.")
    blocks: list[Block] = []
    tops: set[str] = set()
    for index, lines in enumerate(_without_page_numbers(pages)):
        found = list(_blocks(lines, index + 1, bookmarks[index]))
        top = lines[0].strip("0123456789 ") if lines else ""
        # A running header would otherwise be a passage of its own before each new section.
        is_alone = [block.kind for block in found[:2]] == ["prose", "heading"]
        blocks += found[1:] if is_alone and top in tops and found[0].text == lines[0] else found
        tops.add(top)
    losses = [f"there is no text on page {some(empty)} (a scan needs OCR)"] if empty else []
    return Outline(blocks, metadata_title=title, losses=losses)


def _page_text(document: pdfium.PdfDocument, index: int) -> str:
    """Empty for a damaged page. All is closed here, or the collector would do it with no lock."""
    try:
        with closing(document[index]) as page, closing(page.get_textpage()) as text:
            return text.get_text_range().translate(_TYPESETTING)
    except pdfium.PdfiumError:
        return ""


def _bookmarks(document: pdfium.PdfDocument) -> dict[int, dict[str, int]]:
    """For each page, the level of each heading. No bookmark is taken for the title."""
    levels: dict[int, dict[str, int]] = defaultdict(dict)
    for bookmark in document.get_toc():
        if destination := bookmark.get_dest():
            levels[destination.get_index()][_unnumbered(bookmark.get_title())] = bookmark.level + 2
    return levels


def _unnumbered(heading: str) -> str:
    return _SECTION_NUMBER.sub("", one_line(heading).lower())


def _without_page_numbers(texts: list[str]) -> list[list[str]]:
    """Each page's lines. A first or last line is a page's number if such lines count the pages."""
    pages = [[line for line in map(one_line, text.splitlines()) if line] for text in texts]
    numbers = [
        (int(number[1]) - page, lines, edge)
        for page, lines in enumerate(pages)
        for edge in (0, -1)
        if len(lines) > 2 and (number := _PAGE_NUMBER.fullmatch(lines[edge]))
    ]
    offsets = Counter(offset for offset, _, _ in numbers)
    for offset, lines, edge in numbers:
        if offsets[offset] >= 3:
            del lines[edge]
    return pages


def _blocks(lines: list[str], page: int, headings: dict[str, int]) -> Iterator[Block]:
    """A PDF has lines and no paragraphs, so a line that stops short is taken to end one."""
    full = sorted(map(len, lines))[len(lines) * 3 // 4] if lines else 0
    paragraph: list[str] = []
    for line in lines:
        level = headings.pop(_unnumbered(line), 0) if headings else 0
        if paragraph and (level or _begins_paragraph(paragraph[-1], line, full)):
            yield _paragraph(paragraph, page)
            paragraph = []
        if level:
            yield Block("heading", line, level, page=page)
        else:
            paragraph.append(line)
    if paragraph:
        yield _paragraph(paragraph, page)


def _begins_paragraph(before: str, line: str, full: int) -> bool:
    ended = before.endswith((".", ":", "!", "?"))
    if _BULLET.match(line) or (_NUMBER.match(line) and (ended or _NUMBER.match(before))):
        return True
    return len(before) < full * (0.9 if ended else 0.6) and not line[0].islower()


def _paragraph(lines: list[str], page: int) -> Block:
    text = " ".join(lines)
    if bullet := _BULLET.match(text):
        return Block("item", f"- {text[bullet.end() :]}", 1, page=page)
    if _NUMBER.match(text):
        return Block("item", text, 1, page=page)
    return Block("prose", text, page=page)
