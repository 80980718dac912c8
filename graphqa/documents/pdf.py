"""PDF files. They store only glyphs and their places, so paragraphs and headings are inferred."""

import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pypdfium2 as pdfium

from graphqa.documents.grids import grid_blocks
from graphqa.documents.outline import Block, Outline, Unreadable, one_line, some, unread_text
from graphqa.documents.pdf_tables import UNFINISHED, Table, arranged
from graphqa.documents.pdf_text import BULLET, Line, page_lines

# PDFium must not run in two threads at once, even on different files.
_LOCK = threading.Lock()
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
_ITEM = re.compile(r"\(?(\d{1,2}|[a-z])[.)] |\[(\w+| )\] ")
_SECTION_NUMBER = re.compile(r"(?:[Aa]ppendix )?(?:\d{1,2}|[A-Za-z])((?:\.\d+)*)\.? ")
_PAGE_LABEL = re.compile(r"page #( of \d+)?|[-–] # [-–]", re.IGNORECASE)
_CAPTION = re.compile(r"(fig\.|figure|table) \d+[.:]?( |$)", re.IGNORECASE)
_NO_HEADING = re.compile(r"^[-–*•◦▪●○■◆➢‣(\[]|[.,;]$|=")
_ENDED = re.compile(r"[.:!?。؟][\"'”’)\]]*(\^\S+)?$")
_SENTENCE_END = re.compile(r"(?<!\b\w)(?<!\b\w\w)(?<!\bMrs)[.!?][\"”’)]* (?=[A-Z“\"])")
_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_WORD = re.compile(r"([\w-]{0,40})\xad ?(?=(\w{0,40}))")
_COMPOUND = re.compile(
    r"(self|well|half|long|short|high|low|full|cross|non|(twen|thir|for|fif|six|seven|eigh|nine)ty)"
    r"-(\w{4,}|one|two|six)|\w{4,}-(based|known|made|owned|related|scale|specific|term|year)"
)
# In points. Most pages keep their body this far from the top and the foot.
_MARGIN = 70

Bookmarks = dict[tuple[int, str], int]


@dataclass(slots=True)
class _Paragraph:
    """`level` is its bookmark's, if it has one."""

    lines: list[Line]
    level: int
    text: str = ""


class _Style(NamedTuple):
    """Of a heading. The least is the highest. `depth` is that of its number or bookmark, or 0."""

    smallness: int
    light: bool
    depth: int


def read_pdf(path: Path) -> Outline:
    with path.open("rb") as file, _LOCK:
        try:
            document = pdfium.PdfDocument(file)
        except pdfium.PdfiumError as error:
            if getattr(error, "err_code", None) in _LOCKED or "password" in str(error):
                raise Unreadable("encrypted. Save a copy with no password.") from error
            raise
        with closing(document):
            if document.get_formtype() == pdfium.raw.FORMTYPE_ACRO_FORM:
                document.init_forms()
            read = [_page(document, index) for index in range(len(document))]
            title = one_line(document.get_metadata_value("Title"))
            bookmarks = {
                (place.get_index() + 1, _unnumbered(bookmark.get_title())): bookmark.level + 1
                for bookmark in document.get_toc()
                if (place := bookmark.get_dest())
                and place.get_index() is not None
                and _unnumbered(bookmark.get_title())
            }
    pages = [lines for lines, _ in read]
    if not any(pages):
        raise Unreadable("a scan, or a PDF with no text. Run it through OCR first.")
    losses = unread_text(sum(struck for _, struck in read))
    if empty := [number for number, lines in enumerate(pages, 1) if not lines]:
        losses.append(f"there is no text on page {some(empty)} (a scan needs OCR)")
    if unknown := sorted({line.page for line in chain(*pages) if "\ufffd" in line.text}):
        losses.append(f"the fonts do not say what some characters are, on page {some(unknown)}")
    sizes: Counter[float] = Counter()
    for line in chain(*pages):
        sizes[round(line.size, 1)] += len(line.text)
    size = sizes.most_common(1)[0][0]
    flow: list[Line | Table] = []
    for lines in _without_running_heads(pages, size):
        flow += arranged(lines, flow[-1] if flow and isinstance(flow[-1], Table) else None)
    parts = _across_breaks(_paragraphs(flow, bookmarks))
    # Metadata is often left over from another document, so the page outranks it unless they agree.
    opening = "".join(_letters(line.text) for line in chain(*pages[:2]))
    is_shown = any(
        _letters(title) == _letters(p.text) for p in parts[:20] if isinstance(p, _Paragraph)
    )
    is_shown |= len(title.split()) > 3 and _letters(title) in opening
    blocks = list(_blocks(parts, _levels(parts, size, titled=is_shown)))
    _mend_hyphens(blocks)
    return Outline(blocks, metadata_title=title, losses=losses)


def _page(document: pdfium.PdfDocument, index: int) -> tuple[list[Line], int]:
    """Empty for a damaged page. It is closed here, or the collector would do it with no lock."""
    try:
        with closing(document[index]) as page:
            return page_lines(page, index + 1)
    except pdfium.PdfiumError:
        return [], 0


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def _unnumbered(heading: str) -> str:
    number = _SECTION_NUMBER.match(heading)
    return "" if BULLET.match(heading) else _letters(heading[number.end() if number else 0 :])


def _without_running_heads(pages: list[list[Line]], size: float) -> list[list[Line]]:
    """A row at a page's edge is one if other pages have it there too, or if it counts the pages."""
    places: dict[tuple[str, int, int | None], list[list[Line]]] = defaultdict(list)
    for row in chain(*map(_edge_rows, pages)):
        # Larger type is a heading, such as that of each invoice in a file of many.
        for line in (line for line in row if line.size < 1.25 * size):
            places[line.text, round(line.y / 5), None].append(row)
            for number in re.finditer(r"(?<!\d)\d{1,5}(?!\d)", line.text[:200]):
                around = f"{line.text[: number.start()]}#{line.text[number.end() :]}"
                if line.inset < _MARGIN or len(around) < 15:
                    places[around, line.y > 0, int(number[0]) - line.page].append(row)
    running: set[Line] = set()
    for (text, _, offset), rows in places.items():
        enough = 1 if _PAGE_LABEL.fullmatch(text) else 2 if len(pages) < 6 else 3
        if len({row[0].page for row in rows}) >= enough:
            # What is not clearly in the margin may be the body's, and is kept once.
            running.update(*rows[offset is None and rows[0][0].inset > _MARGIN :])
    return [[line for line in lines if line not in running] or lines for lines in pages]


def _edge_rows(lines: list[Line]) -> Iterator[list[Line]]:
    """The few rows at the top and at the foot that a wide space parts from the body."""
    ordered = sorted(lines, key=lambda line: line.y)
    rows = [list(row) for _, row in groupby(ordered, lambda line: round(line.y))]
    gaps = [above[0].y - below[0].y for below, above in pairwise(rows)]
    usual = median(gaps or [0])
    for edge, spaces in ((rows, gaps), (rows[::-1], gaps[::-1])):
        for count, (row, space) in enumerate(zip(edge[:3], spaces, strict=False), 1):
            is_number = count == len(row) == 1 and row[0].text.isdecimal()
            is_apart = space > max(1.25 * min(usual, 2.5 * row[0].size), 1.5 * row[0].size)
            if is_number or (is_apart and row[0].inset < 2.2 * _MARGIN):
                yield from edge[:count]
                if row[0].inset + space > _MARGIN:
                    break


def _paragraphs(flow: list[Line | Table], bookmarks: Bookmarks) -> list[_Paragraph | Table]:
    lines = [line for line in flow if isinstance(line, Line)]
    spacings = Counter(round((one.y - other.y) / one.size, 1) for one, other in pairwise(lines))
    spacing = max((s for s in spacings if 0.9 < s < 2.6), key=spacings.__getitem__, default=1.2)
    parts: list[_Paragraph | Table] = []
    for index, line in enumerate(flow):
        if isinstance(line, Table):
            parts.append(line)
            continue
        level = bookmarks.pop((line.page, _unnumbered(line.text)), 0)
        above = parts[-1] if parts else None
        near = [other for other in flow[max(index - 5, 0) : index + 4] if isinstance(other, Line)]
        if isinstance(above, _Paragraph) and not level and _goes_on(above, line, near, spacing):
            above.lines.append(line)
        else:
            parts.append(_Paragraph([line], level))
    for part in parts:
        if isinstance(part, _Paragraph):
            part.text = " ".join(line.text for line in part.lines)
            part.level = part.level or bookmarks.pop(
                (part.lines[0].page, _unnumbered(part.text)), 0
            )
    return parts


def _goes_on(paragraph: _Paragraph, line: Line, near: list[Line], spacing: float) -> bool:
    """Whether a line is of the paragraph above it. Those `near` show how wide the column is."""
    lines = paragraph.lines
    last, size = lines[-1], max(lines[-1].size, line.size)
    ended, is_lower = _ENDED.search(last.text), line.text[0].islower()
    is_below = last.page == line.page and 0 < last.y - line.y < (spacing + 0.3) * size
    if paragraph.level or not is_below or line.left > last.right or line.right < last.left:
        return False
    if BULLET.match(line.text) or (
        _ITEM.match(line.text) and (ended or _ITEM.match(lines[0].text))
    ):
        return False
    if (UNFINISHED.search(last.text) or (is_lower and not ended)) and not _differ(last, line, 0.25):
        return True
    if _differ(last, line) or (last.bold != line.bold and (ended or len(lines) < 3)):
        return False
    if last.bold or last.size > 13:
        return not last.text.endswith(".") and not re.match(r"\d+(\.\d+)*\.? ", line.text)
    is_indented = line.left > last.left + 0.8 * size and len(lines) > 1
    edge = max(other.right for other in near if abs(other.left - last.left) < 3 * size)
    filled = (last.right - last.left) / max(edge - last.left, 1)
    return is_lower or (filled > 0.9 and not is_indented if ended else filled > 0.6)


def _differ(one: Line, other: Line, share: float = 0.07) -> bool:
    return abs(one.size - other.size) > share * one.size


def _across_breaks(parts: list[_Paragraph | Table]) -> list[_Paragraph | Table]:
    """Ends each sentence that a page, a column, a footnote or a figure interrupts."""
    unended: list[_Paragraph] = []
    for part in parts:
        if isinstance(part, Table) or _CAPTION.match(part.text):
            continue
        first, last = part.lines[0], part.lines[-1]
        unended = [p for p in unended[-3:] if first.page - p.lines[-1].page < 3]
        before = next((p for p in unended[::-1] if not _differ(p.lines[-1], first)), None)
        # Only smaller type, as that of a footnote, may stand between a sentence's two parts.
        unended = [p for p in unended if p.lines[-1].size > 1.07 * first.size]
        if part.level or (first.bold and last.bold):
            continue
        if before and not BULLET.match(part.text):
            end, cut = before.lines[-1], _SENTENCE_END.search(part.text)
            has_end = cut or _ENDED.search(part.text)
            has_jumped = (first.page > end.page or first.y > end.y) and not _ITEM.match(part.text)
            if not has_end and len(part.text) < 30:
                unended.append(before)
            elif part.text[0].islower() or (has_jumped and has_end):
                # The rest of the paragraph keeps its own page.
                at = cut.end() if cut and first.page > end.page else len(part.text)
                before.text, part.text = f"{before.text} {part.text[:at]}".rstrip(), part.text[at:]
                if not part.text:
                    before.lines += part.lines
                    part = before
        if (len(last.text) > 30 or len(part.lines) > 1) and not _ENDED.search(last.text):
            unended.append(part)
    return [part for part in parts if isinstance(part, Table) or part.text]


def _style(part: _Paragraph, size: float) -> _Style | None:
    """None unless it reads and looks like a heading, where the body's type is of `size`."""
    text, scale = part.text, part.lines[0].size / size
    bold, number = all(line.bold for line in part.lines), _SECTION_NUMBER.match(text)
    name = text[number.end() if number else 0 :]
    longest = 30 if text.endswith(":") else 160 if number or scale > 1.15 else 70
    is_name = len(text) < longest and 2 * sum(map(str.isalpha, name)) > max(len(name), 3)
    is_name &= not (text[0].islower() or _NO_HEADING.search(text) or _CAPTION.match(text))
    if not part.level and not (
        is_name and scale > (1.15 if not bold else 0.75 if number else 0.95)
    ):
        return None
    is_numbered = number and not text[:2].strip().isalpha()
    depth = part.level or (number[1].count(".") + 1 if number and is_numbered else 0)
    return _Style(-round(part.lines[0].size), not bold, depth)


def _levels(parts: list[_Paragraph | Table], size: float, *, titled: bool) -> dict[int, int]:
    """The level of each heading, by its place among the parts. The title's is 1."""
    styles: dict[int, _Style] = {}
    first_pages = {}
    pages: dict[tuple[int, bool], set[int]] = defaultdict(set)
    for index, part in enumerate(parts):
        if isinstance(part, _Paragraph) and (style := _style(part, size)):
            styles[index], first_pages[index] = style, part.lines[0].page
            pages[style[:2]].add(part.lines[0].page)
    numbered = Counter(style for style in styles.values() if style.depth)
    sure = {style[:2] for style in numbered}
    usual = {style.depth: style for style, _ in reversed(numbered.most_common())}
    levels = {}
    if styles and not titled:
        (largest, index), *others = sorted((style, index) for index, style in styles.items())
        is_alone = not largest.depth and (not others or others[0][0][:2] != largest[:2])
        # A title may be set as the headings are, with the first of them directly below.
        is_alone |= not largest.depth and index == min(styles) and index + 1 in styles
        if is_alone and first_pages[index] == 1 and (-largest.smallness > 1.1 * size or not index):
            levels[index] = 1
            del styles[index]
    for index, style in list(styles.items()):
        if not style.depth:
            styles[index] = style._replace(depth=1)
            # Type that no other page has is that of the authors' names, or of a figure.
            if (
                len(pages[style[:2]]) == 1 < max(map(len, pages.values())) - 1
                and style[:2] not in sure
            ):
                del styles[index]
        elif style.smallness <= 0.75 * usual[style.depth].smallness:
            styles[index] = usual[style.depth]
    ranks = sorted(set(styles.values()))
    return levels | {index: ranks.index(style) + 2 for index, style in styles.items()}


def _blocks(parts: list[_Paragraph | Table], levels: dict[int, int]) -> Iterator[Block]:
    for index, part in enumerate(parts):
        if isinstance(part, Table):
            rows = [[" ".join(line.text for line in cell) for cell in row] for row in part.grid]
            for block in grid_blocks(rows, 0 if rows[0][0].endswith(":") else None):
                block.page = part.page
                yield block
            continue
        page = part.lines[0].page
        if index in levels:
            yield Block("heading", part.text, levels[index], page=page)
        elif bullet := BULLET.match(part.text):
            yield Block("item", f"- {part.text[bullet.end() :]}", 1, page=page)
        elif _ITEM.match(part.text) and not re.match(r"\[\w\w|\[\d", part.text):
            yield Block("item", part.text, 1, page=page)
        else:
            yield Block("prose", part.text, page=page)


def _mend_hyphens(blocks: list[Block]) -> None:
    """A hyphen at a line's end stays in a compound, as the rest of the document spells it."""
    words = set(
        _WORD.findall(" ".join(block.text for block in blocks).lower().replace("\xad ", "_"))
    )

    def mend(found: re.Match[str]) -> str:
        head, tail = found[1].rpartition("-")[2].lower(), found[2].lower()
        if tail in ("", "and", "or", "to") and (not tail or head + tail not in words):
            return found[0].replace("\xad", "-")
        is_compound = (
            f"{head}-{tail}" in words
            or not (head[-1:] + tail[:1]).isalpha()
            or (found[1][-1:].islower() != found[2][:1].islower() and len(head) != 2)
            or "-" in found[1]
            or _COMPOUND.fullmatch(f"{head}-{tail}")
            or (head in words and tail in words and min(len(head), len(tail)) > 3)
        )
        return found[1] + "-" * bool(is_compound and head + tail not in words)

    for block in blocks:
        if "\xad" in block.text:
            block.text = _BROKEN_WORD.sub(mend, block.text)
