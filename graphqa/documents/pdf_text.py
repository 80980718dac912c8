"""A PDF page's glyphs as lines of text, in the order in which they were drawn."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_float, c_ushort, create_string_buffer
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from statistics import mode
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from graphqa.documents.outline import one_line
from graphqa.documents.typography import Run, from_runs, in_font

BULLET = re.compile(r"[•◦▪●○■◆➢‣]\s*|[-–*] ")
_MARKER = re.compile(r"[-–*•◦▪●○■◆➢‣☐☒☑]|\(?(\d{1,3}|[a-z]|[ivx]+)[.)]|\[\w+\]")
_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_BOLD = re.compile(r"bold|black|heavy|demi|-medi(ital)?$|^(cm|sf)\w*bx|cmb\d", re.IGNORECASE)
_ARABIC_AND_HEBREW = "\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_RIGHT_TO_LEFT = re.compile(f"[{_ARABIC_AND_HEBREW}]")
_LEFT_TO_RIGHT = re.compile(rf"[^\W{_ARABIC_AND_HEBREW}]")
_UNKNOWN = re.compile("[\0-\x1f\x7f-\x9f\ue000-\uf8ff]")
# PDFium marks a hyphen that ends a line, which here becomes a soft hyphen.
_TYPESETTING = {2: "\xad", 0xFFFE: "\xad"} | {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (*range(0xFB00, 0xFB07), *range(0xFB50, 0xFDFC), *range(0xFE70, 0xFEFD))
}
# TeX's bitmap fonts have no name and no map to Unicode, and so give their own codes.
_TEX = {11: "ff", 12: "fi", 13: "fl", 14: "ffi", 15: "ffl"}
_CAPITAL_HEIGHT = 0.69
# More lines than this on a page are a drawing.
_MAX_RULES = 500


@dataclass(slots=True, eq=False)
class _Font:
    """At one size and slope. `reach` is half of the page's height, as its text stands."""

    name: str
    size: float
    bold: bool
    cos: float
    sin: float
    reach: float


@dataclass(slots=True)
class _Word:
    """Glyphs of one font that touch. `spaced` is whether the file has a space before them."""

    text: str
    left: float
    right: float
    y: float
    font: _Font
    spaced: bool = True


@dataclass(slots=True, eq=False)
class Line:
    """Words with no wide gap. Places are in points from the page's centre, with `y` upwards.

    `inset` is how far it is from the top or the foot.
    """

    text: str
    left: float
    right: float
    y: float
    size: float
    bold: bool
    inset: float
    page: int


def page_lines(page: pdfium.PdfPage, number: int) -> tuple[list[Line], int]:
    """The lines, and how many pieces of text are struck out and so not in them."""
    text_page = page.get_textpage()
    text, count = text_page.get_text_range(), text_page.count_chars()
    if len(text) != count:
        text = "".join(chr(raw.FPDFText_GetUnicode(text_page, index)) for index in range(count))
    characters, struck = _with_accents(text, text_page), list(_struck(page, text_page))
    for index in chain(*struck):
        characters[index] = ""
    words = _words(characters, text_page)
    for text, box in _form_fields(page):
        _fill_in(words, text, box)
    lines, slope = [], mode([word.font.sin for word in words] or [0])
    for row in _split(words, _is_of_row):
        is_mixed = bool(_RIGHT_TO_LEFT.search("".join(word.text for word in row)))
        parts = _split(_by_place(row) if is_mixed else row, _goes_on)
        for line in (_line(part, number, is_mixed=is_mixed) for part in parts):
            # A stamp or a watermark is no heading, however large.
            is_stamp = line.size > 14 and row[0].font.sin != slope
            lines.append(replace(line, size=5, bold=False, y=0) if is_stamp else line)
    if _reads_leftwards("".join(word.text for word in words)):
        # Mirrored, so that columns and cells follow each other as they do in English.
        for line in lines:
            line.left, line.right = -line.right, -line.left
    return [line for line in lines if line.text], len(struck)


def _words(characters: list[str], text_page: pdfium.PdfTextPage) -> list[_Word]:
    handle = text_page.raw
    west, south, east, north = text_page.page.get_bbox()
    fonts: dict[tuple[Any, ...], _Font] = {}
    box, origin_x, origin_y = raw.FS_RECTF(), c_double(), c_double()
    matrix, name = raw.FS_MATRIX(), create_string_buffer(128)
    centre_x, centre_y = (west + east) / 2, (south + north) / 2

    def font_at(index: int) -> _Font:
        raw.FPDFText_GetMatrix(handle, index, matrix)
        name.value = b""
        raw.FPDFText_GetFontInfo(handle, index, name, len(name), None)
        scale = raw.FPDFText_GetFontSize(handle, index)
        identity = name.value or bytes(
            raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(handle, index))
        )
        key = identity, scale * matrix.a, scale * matrix.b, scale * matrix.c, scale * matrix.d
        if key not in fonts:
            angle = round(math.atan2(key[2], key[1]) / math.pi * 4) * math.pi / 4
            cos, sin = math.cos(angle), math.sin(angle)
            called = name.value.decode("latin-1").rpartition("+")[2]
            size = max(abs(key[4] * cos - key[3] * sin), 0.1) if called else 1
            reach = (abs(cos) * (north - south) + abs(sin) * (east - west)) / 2
            fonts[key] = _Font(called, size, bool(_BOLD.search(called)), cos, sin, reach)
        return fonts[key]

    words: list[_Word] = []
    word, spaced = _Word("", 0, 0, math.inf, _Font("", 1, False, 1, 0, 0)), True
    one_by_one = bool(_RIGHT_TO_LEFT.search("".join(characters)))
    for index, character in enumerate(characters):
        if character in ("", " ", "\xa0", "\r", "\n"):
            # In a bitmap font, a return is a ligature, and PDFium sees a space before any j.
            is_glyph = (character == "\r" and not word.font.name) or (
                character == " " and one_by_one
            )
            if not is_glyph or raw.FPDFText_IsGenerated(handle, index):
                is_false = not word.font.name and characters[index + 1 : index + 2] == ["j"]
                spaced = spaced or (character in (" ", "\xa0") and not is_false)
                continue
        raw.FPDFText_GetCharOrigin(handle, index, origin_x, origin_y)
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        x, y, font = origin_x.value - centre_x, origin_y.value - centre_y, word.font
        touches = abs(y * font.cos - x * font.sin - word.y) < 0.3 and (
            -2 < x * font.cos + y * font.sin - word.right < 0.7
        )
        if spaced or one_by_one or not touches:
            font = font_at(index)
            left = x * font.cos + y * font.sin
            words.append(word := _Word("", left, left, y * font.cos - x * font.sin, font, spaced))
        word.text += character
        word.right = ((box.right if font.cos > 0 else box.left) - centre_x) * font.cos + (
            (box.top if font.sin > 0 else box.bottom) - centre_y
        ) * font.sin
        spaced = False
        if not font.name and (character in "bdhkl" or character.isupper() or character.isdigit()):
            height = box.top - box.bottom if abs(font.cos) > 0.5 else box.right - box.left
            font.size = max(font.size, height / _CAPITAL_HEIGHT if character not in "JQ" else 0)
    _guess_bitmap_fonts([word for word in words if not word.font.name])
    for initial, rest in pairwise(words):
        is_large = len(initial.text) == 1 and initial.font.size > 1.8 * rest.font.size
        if is_large and initial.text.isupper() and 0 < rest.y - initial.y < initial.font.size:
            initial.font, initial.y, initial.right = rest.font, rest.y, rest.left
            rest.spaced = False
    return words


def _guess_bitmap_fonts(words: list[_Word]) -> None:
    """They state neither size nor weight. Any but the page's usual one may be a heading's."""
    counts = Counter(word.font for word in words)
    for font in counts:
        usual = counts.most_common(1)[0][0]
        font.size = usual.size if font.size == 1 else font.size
        font.bold = font is not usual and font.size > 0.97 * usual.size


def _with_accents(text: str, text_page: pdfium.PdfTextPage) -> list[str]:
    """The characters, with each accent that is drawn over or under a letter joined to it."""
    characters = list(text)
    for accent in re.finditer(f"[{''.join(_ACCENTS)}]", text):
        left, bottom, right, top = text_page.get_charbox(at := accent.start())
        for near in sorted(
            range(max(at - 20, 0), min(at + 3, len(text))), key=lambda i: abs(i - at)
        ):
            if not text[near].isalpha() or text[near] in _ACCENTS:
                continue
            start, low, end, high = text_page.get_charbox(near, loose=True)
            if (
                start < (left + right) / 2 < end
                and max(bottom - high, low - top) < (high - low) / 2
            ):
                characters[near] = characters[near].replace("ı", "i") + _ACCENTS[accent[0]]
                for beside in range(max(at - 1, 0), min(at + 2, len(text))):
                    if beside == at or raw.FPDFText_IsGenerated(text_page, beside):
                        characters[beside] = ""
                break
    return characters


def _struck(page: pdfium.PdfPage, text_page: pdfium.PdfTextPage) -> Iterator[list[int]]:
    """The characters under each thin line that begins and ends with them, at half their height."""
    edges, rules = [c_float() for _ in range(4)], []
    for index in range(raw.FPDFPage_CountObjects(page)):
        drawn = raw.FPDFPage_GetObject(page, index)
        is_path = raw.FPDFPageObj_GetType(drawn) == raw.FPDF_PAGEOBJ_PATH
        if is_path and raw.FPDFPageObj_GetBounds(drawn, *edges):
            left, bottom, right, top = (edge.value for edge in edges)
            rules += [(left, bottom, right, top)] * (top - bottom < 3 < right - left)
    for left, bottom, right, top in rules[:_MAX_RULES]:
        y = (bottom + top) / 2
        first, last = (text_page.get_index(x, y, 10, 0) for x in (left + 3, right - 3))
        if first is not None and last is not None and 0 <= last - first < 200:
            under = {at: text_page.get_charbox(at, loose=True) for at in range(first, last + 1)}
            under = {
                at: box
                for at, box in under.items()
                if left < (box[0] + box[2]) / 2 < right and box[3] > box[1]
            }
            ends = [*under.values()][:1] + [*under.values()][-1:]
            if (
                ends
                and ends[0][0] - left < 4 > right - ends[1][2]
                and all(0.33 < (y - box[1]) / (box[3] - box[1]) < 0.67 for box in under.values())
            ):
                yield list(under)


def _form_fields(page: pdfium.PdfPage) -> Iterator[tuple[str, Any]]:
    """What was typed or ticked on the page, each with its box."""
    west, south, east, north = page.get_bbox()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        field, box, text = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF(), ""
        kind = raw.FPDFAnnot_GetFormFieldType(page.formenv, field) if page.formenv else -1
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
            text = "☒" if raw.FPDFAnnot_IsChecked(page.formenv, field) else "☐"
        elif kind >= raw.FPDF_FORMFIELD_COMBOBOX:
            text = _string(raw.FPDFAnnot_GetFormFieldValue, page.formenv, field)
            # A choice is stored as a code, and shown by its label.
            text = (
                ", ".join(
                    _string(raw.FPDFAnnot_GetOptionLabel, page.formenv, field, option)
                    for option in range(raw.FPDFAnnot_GetOptionCount(page.formenv, field))
                    if raw.FPDFAnnot_IsOptionSelected(page.formenv, field, option)
                )
                or text
            )
        elif raw.FPDFAnnot_GetSubtype(field) == raw.FPDF_ANNOT_FREETEXT:
            text = _string(raw.FPDFAnnot_GetStringValue, field, b"Contents")
        is_hidden = raw.FPDFAnnot_GetFlags(field) & raw.FPDF_ANNOT_FLAG_HIDDEN
        raw.FPDFAnnot_GetRect(field, byref(box))
        raw.FPDFPage_CloseAnnot(field)
        if text.strip() and not is_hidden:
            x, y = (west + east) / 2, (south + north) / 2
            yield one_line(text), (box.left - x, box.bottom - y, box.right - x, box.top - y)


def _string(getter: Any, *arguments: Any) -> str:
    buffer = (c_ushort * (getter(*arguments, None, 0) // 2))()
    getter(*arguments, buffer, 2 * len(buffer))
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def _fill_in(words: list[_Word], text: str, box: tuple[float, float, float, float]) -> None:
    """Puts a field's value beside its label: on its row if there is one, or else the nearest."""
    left, bottom, right, top = box
    is_box = text in "☐☒"

    def distance(word: _Word) -> float:
        if not bottom - 3 <= word.y <= top:
            return 100 + max(word.y - top, 2 * (bottom - word.y)) * 4 + abs(word.left - left)
        if word.left > left:
            return word.left - right if is_box else 1000
        return min(max(left - word.right, 0) + 10 * is_box, 99 + (left - word.right) / 1000)

    if not words:
        words.append(_Word(text, left, right, bottom, _Font("", 10, False, 1, 0, math.inf)))
        return
    at = min(range(len(words)), key=lambda index: distance(words[index]))
    if is_box and words[at].left > left and distance(words[at]) < 100:
        words[at].text = f"{text} {words[at].text}"
        return
    if distance(words[at]) >= 100:
        while (
            at + 1 < len(words) and _is_level(*words[at : at + 2]) and _gap(*words[at : at + 2]) < 1
        ):
            at += 1
    words[at].text += f" {text}"


def _split(words: list[_Word], joins: Callable[[list[_Word], _Word], bool]) -> list[list[_Word]]:
    groups: list[list[_Word]] = []
    for word in words:
        if not groups or not joins(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return groups


def _is_level(one: _Word, other: _Word) -> bool:
    size = max(one.font.size, other.font.size)
    return one.font.sin == other.font.sin and abs(one.y - other.y) < 0.65 * size


def _is_of_row(row: list[_Word], word: _Word) -> bool:
    """A subscript may follow a superscript, so the last few words count."""
    return row[-1].y == word.y or any(_is_level(other, word) for other in row[:-4:-1])


def _gap(one: _Word, other: _Word) -> float:
    """In ems."""
    size = max(one.font.size, other.font.size)
    return max(other.left - one.right, one.left - other.right) / size


def _goes_on(line: list[_Word], word: _Word) -> bool:
    last = line[-1]
    if len(line) == 1 and _MARKER.fullmatch(_decoded(last)):
        return _gap(last, word) < 3
    if word.text[0].isdigit() and not last.text[-1].isalpha():
        return _gap(last, word) < 0.7
    return _gap(last, word) < (1.3 if last.text.endswith((".", ",", ":", ";")) else 0.95)


def _reads_leftwards(text: str) -> bool:
    leftwards = len(_RIGHT_TO_LEFT.findall(text))
    return leftwards > 0 and 2 * leftwards > len(_LEFT_TO_RIGHT.findall(text))


def _by_place(glyphs: list[_Word]) -> list[_Word]:
    """In the row's main direction. Files store Arabic and Hebrew forwards or backwards."""
    joined = []
    for _, (first, *rest) in groupby(glyphs, lambda glyph: (glyph.left, glyph.right)):
        text = "".join(glyph.text for glyph in (first, *rest))
        # PDFium turns a ligature's letters round, unless it took them apart itself.
        is_turned = _RIGHT_TO_LEFT.match(text) and not re.fullmatch("ل[اأإآ]|الله", text)
        joined.append(replace(first, text=text[::-1] if is_turned else text, spaced=False))
    leftwards = _reads_leftwards("".join(glyph.text for glyph in joined))
    return sorted(joined, key=lambda glyph: glyph.left + glyph.right, reverse=leftwards)


def _line(words: list[_Word], page: int, *, is_mixed: bool) -> Line:
    main = max(words, key=lambda word: (word.font.size * min(len(word.text), 3), len(word.text)))
    size = main.font.size
    parts: list[Run] = []
    for last, word in pairwise([words[0], *words]):
        if word.spaced and word.y == main.y:
            parts += (0, " "), (0, _decoded(word))
            continue
        least = (0.08 if word.font.size < 0.9 * size else 0.15) * size
        shift = (word.y - main.y > 2 * least) - (main.y - word.y > least and last is not word)
        if word.spaced or _gap(last, word) > (0.15 if len(last.text + word.text) > 2 else 0.21):
            parts.append((shift if parts and parts[-1][0] == shift else 0, " "))
        parts.append((shift if not _RIGHT_TO_LEFT.match(word.text) else 0, _decoded(word)))
    leftwards = words[0].left > words[-1].left
    if is_mixed:
        against = _LEFT_TO_RIGHT if leftwards else _RIGHT_TO_LEFT
        kinds = "".join("a" if against.match(p) else "w" if p.isalpha() else "." for _, p in parts)
        for run in re.finditer("a([a.]*a)?", kinds):
            parts[run.start() : run.end()] = parts[run.start() : run.end()][::-1]
    text = one_line(from_runs(parts).encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    # An unknown sign before a line is a bullet, but one of a picture font may be a check box.
    if text.startswith("\ufffd ") and "dings" not in words[0].font.name:
        text = "•" + text[1:]
    return Line(
        text=re.sub(r"(?<=\w)[-‐]$", "\xad", text),
        left=min(word.left for word in words),
        right=max(word.right for word in words),
        y=main.y,
        size=size,
        bold=all(word.font.bold for word in words if len(word.text) > 1 or word is main),
        inset=main.font.reach - abs(main.y),
        page=page,
    )


def _decoded(word: _Word) -> str:
    text = word.text
    if "dings" in word.font.name:
        text = in_font(text, word.font.name)
    if text.isascii() and text.isprintable():
        return text
    if not word.font.name and any(map(str.isalpha, text)):
        text = text.translate(_TEX)
    text = re.sub("[\uf020-\uf0ff]", lambda found: in_font(found[0], word.font.name), text)
    return _UNKNOWN.sub("\ufffd", text.replace("\t", " ").translate(_TYPESETTING))
