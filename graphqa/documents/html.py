"""Web pages as a reader sees them, without scripts, navigation, and hidden or struck text."""

import re
from collections.abc import Iterator
from itertools import takewhile

from lxml import etree
from lxml.html import HtmlElement, HTMLParser

from graphqa.documents.cutting import WHOLE_CHARACTERS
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
    unread_text,
)
from graphqa.documents.styles import Styles

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_BLOCKS = {
    *_HEADINGS,
    *_LISTS,
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup"),
    *("hr", "legend", "li", "main", "p", "pre", "section", "summary", "table", "td", "th", "tr"),
}
_UNSEEN_TAGS = {"script", "style", "noscript", "template", "svg", "iframe", "nav", "title"}
_UNSEEN_TAGS |= {"annotation", "annotation-xml", "datalist", "rp"}
_NAVIGATION_ROLES = {"navigation", "banner", "contentinfo", "search", "doc-toc"}
_NAVIGATION_NAME = re.compile(
    r"banner|breadcrumbs?|footer|header|menu|mw-editsection|nav(bar|footer|header|igation)?"
    r"|sidebar|skip.link|toc|_?table.of.contents",
    re.IGNORECASE,
)
_NEITHER_LINK_NOR_HEADING = ".//text()[not(ancestor::a | ancestor::h2 | ancestor::h3)]"
# A browser reads on past the end of a page, and lxml stops there.
_PAGE_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)
_FIELDS = {"author": "author", "date": "date", "dc.date": "date", "dcterms.date": "date"}
_FIELDS |= {"article:published_time": "date"}
# What follows each child of a formula's part.
_MATH = {"msup": ["^", ""], "msub": ["_", ""], "msubsup": ["_", "^", ""], "mfrac": ["/", ""]}
_TYPED = {"text", "number", "date", "time", "email", "tel", "url"}
# The pages of graphqa 0.2 name no generator, and their style sheet opens with these colours.
_OUR_STYLE = ":root { --ink: #1d2433; --faint: #667085; --rule: #e4e7ec; --entity: #5b7db1;"
_LONGEST_RICH_CELL = 500


def read_html(text: str) -> Outline:
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(_PAGE_END.sub("", text).encode(errors="replace"), parser)
    if any(error.level == etree.ErrorLevels.FATAL for error in parser.error_log):
        raise RecursionError("lxml stopped at its limit on nesting")
    if root is None:
        return Outline([])
    meta = {
        (tag.get("name") or tag.get("property", "")).lower(): one_line(tag.get("content", ""))
        for tag in root.iter("meta")
    }
    sheets = [s.text or "" for s in root.iter("style") if s.get("media", "all") != "print"]
    is_ours = meta.get("generator", "").partition(" ")[0] == "graphqa"
    if is_ours or any(sheet.lstrip().startswith(_OUR_STYLE) for sheet in sheets):
        raise Unreadable("a page that graphqa wrote.")
    outline = Outline([], metadata_title=root.xpath("string(//title[not(ancestor::svg)])"))
    outline.fields = [(name, meta[key]) for key, name in _FIELDS.items() if meta.get(key)]
    outline.losses = unread_text(*_as_shown(root, Styles(sheets)))
    outline.blocks = [block for block in _blocks(root, 0) if block.text]
    if not outline.blocks and "<script" in text:
        raise Unreadable("a page whose text only its scripts write. Save it from a browser.")
    return outline


def _as_shown(root: HtmlElement, styles: Styles) -> tuple[int, int]:
    """Leaves the text that a browser shows. Returns how often text was struck, and hidden."""
    for element in [*root.iter(*_UNSEEN_TAGS)]:
        element.clear(keep_tail=True)
    effects = {element: styles.effect(element) for element in root.iterdescendants()}
    struck, hidden, most = 0, 0, 0.9 * len(one_line(root.text_content()))
    gone: set[HtmlElement] = set()
    for element, effect in effects.items():
        if element in gone:
            continue
        # A page may hide all of itself until a script runs, and a formula beside a picture of it.
        is_hidden = effect in ("absent", "invisible") and element.find("math") is None
        is_hidden = is_hidden and len(one_line(element.text_content())) < most
        if is_hidden or effect == "struck" or _is_left_out(element):
            if element.text_content().strip():
                struck += effect == "struck"
                hidden += effect != "struck" and (is_hidden or "hidden" in element.attrib)
            gone.update(element.iterdescendants())
            element[:], element.text = [], ""
            # Any other cell or item keeps its place, so that those after it keep theirs.
            if effect == "absent" or "hidden" in element.attrib:
                element.tag = "span"
    for element in reversed([*root.iterdescendants()]):
        if (words := _shown(element, effects[element])) is not None:
            element[:], element.text = [], words
    return struck, hidden


def _shown(element: HtmlElement, effect: str | None) -> str | None:
    """The words for an element whose bare text would say something else."""
    tag = element.tag
    kind = element.get("type", "text").lower() if tag == "input" else ""
    if tag == "br":
        return "\n"
    if kind in ("checkbox", "radio") and element.get("role") != "button":
        return " [x] " if "checked" in element.attrib else " [ ] "
    if tag == "input":
        return f" {element.get('value', '')} " if kind in _TYPED else ""
    if tag == "select":
        return f" {', '.join(element.xpath('.//option[@selected]/text()'))} "
    if tag == "rt":
        return f"({element.text_content()})"
    if tag == "msqrt":
        return f"√({element.text_content()})"
    if len(element) == len(_MATH.get(tag, ())) > 0:
        terms = (one_line(child.text_content()) for child in element)
        terms = (term if re.fullmatch(r"\w*|\W", term) else f"({term})" for term in terms)
        return " " * (tag == "mfrac") + "".join(map(str.__add__, terms, _MATH[tag])) + " "
    if effect not in ("raised", "lowered") or _holds_blocks(element) or not element.text_content():
        return None
    words, after = element.text_content(), element.tail or ""
    if not after and (following := element.getnext()) is not None:
        after = following.text_content()
    if element.xpath("(parent::a | .//a)[contains(@href, '#')]"):
        return f"[{words.strip().strip('[]')}]"  # a footnote's mark
    if effect == "raised":
        return raised(words, after)
    previous = element.getprevious()
    before = element.getparent().text if previous is None else previous.tail
    return lowered(words, before or ("" if previous is None else previous.text_content()), after)


def _holds_blocks(element: HtmlElement) -> bool:
    return any(inner.tag in _BLOCKS for inner in element.iter())


def _is_left_out(element: HtmlElement) -> bool:
    # KaTeX writes a formula twice: as MathML, and as glyphs placed one by one.
    if element.get("role") in _NAVIGATION_ROLES or element.get("class") == "katex-html":
        return True
    if element.get("hidden") not in (None, "until-found") and element.get("role") != "tabpanel":
        # lxml lets an unclosed paragraph run on over HTML5's sections, which are not hidden.
        return element.tag != "p" or not any(child.tag in _BLOCKS for child in element)
    if element.tag == "a" and element.get("href", "").startswith("#"):
        # The mark beside a heading that links to that heading.
        return not any(map(str.isalnum, element.text_content()))
    if element.tag == "body" or element.tag in _HEADINGS:
        return False
    names = [element.get("id", ""), *element.get("class", "").split()]
    if element.tag not in ("header", "footer") and not any(map(_NAVIGATION_NAME.fullmatch, names)):
        return False
    # A wrapper may be named for the navigation that it holds beside the page's text.
    if element.xpath(".//h1 | .//main | .//article"):
        return False
    # A section's own header holds its heading, and often links beside it.
    if element.tag == "header" and element.xpath(".//h2 | .//h3"):
        return False
    linked = one_line("".join(element.xpath(".//a//text()")))
    other = one_line("".join(element.xpath(_NEITHER_LINK_NOR_HEADING)))
    return names[0] == "banner" or len(linked) > len(other)


def _blocks(element: HtmlElement, depth: int) -> Iterator[Block]:
    """Those inside an element. Words that stand between blocks are a paragraph."""
    inline: list[HtmlElement] = []
    words, line = [element.text or ""], element.sourceline
    for child in element:
        if _holds_blocks(child) or child.tag == "head":
            yield from _paragraphs(words, inline, depth, line)
            yield from _block(child, depth)
            words, inline, line = [], [], child.sourceline
        elif child.tag == "br" and inline and inline[-1].tag == "br" and not words[-1].strip():
            yield from _paragraphs(words, inline, depth, line)
            words, inline, line = [], [], child.sourceline
        else:
            words.append(child.text_content())
            inline.append(child)
        words.append(child.tail or "")
    yield from _paragraphs(words, inline, depth, line)


def _paragraphs(words: list[str], inline: list[HtmlElement], depth: int, line: int) -> list[Block]:
    text = one_line("".join(words))
    links = [link for element in inline for link in _links(element)]
    return [Block("prose", text, depth, line, links=links)] if text else []


def _block(element: HtmlElement, depth: int) -> Iterator[Block]:
    line = element.sourceline
    if element.tag in _HEADINGS:
        text = one_line(element.text_content())
        yield Block("heading", text, _HEADINGS[element.tag], line, links=_links(element))
    elif element.tag == "pre":
        if element.text_content().strip():
            yield Block("code", fenced(element.text_content()), depth, line)
    elif element.tag in _LISTS:
        yield from _list(element, depth)
    elif element.tag == "table":
        yield from _table(element, depth)
    elif element.tag == "dd":
        yield from list_item("-", list(_blocks(element, depth + 2)), depth + 1)
    else:
        yield from _blocks(element, depth)


def _list(element: HtmlElement, depth: int) -> Iterator[Block]:
    step = -1 if "reversed" in element.attrib else 1
    number = _number(element, "start", len(element.findall("li")) if step < 0 else 1)
    yield from _paragraphs([element.text or ""], [], depth, element.sourceline)
    for child in element:
        if child.tag == "li":
            number = _number(child, "value", number)
            style = child.get("type") or element.get("type", "1")
            marker = f"{numeral(number, style)}." if element.tag == "ol" else "-"
            yield from list_item(marker, list(_blocks(child, depth + 2)), depth + 1)
            number += step
        else:
            yield from _block(child, depth + 1)
        yield from _paragraphs([child.tail or ""], [], depth + 1, child.sourceline)


def _table(table: HtmlElement, depth: int) -> Iterator[Block]:
    rows = sorted(_parts(table, "tr"), key=lambda row: row.getparent().tag == "tfoot")
    cells = [list(_parts(row, "td", "th")) for row in rows]
    has_names = any(cell.tag == "th" for row in cells for cell in row)
    if _is_layout(table, cells, has_names):
        yield from _blocks(table, depth)
        return
    grid = [[_cell(cell, len(rows)) for cell in row] for row in cells]
    is_header = (
        row.getparent().tag == "thead"
        or all(tag.tag == "th" or not cell.text for tag, cell in zip(tags, texts, strict=True))
        for row, tags, texts in zip(rows, cells, grid, strict=True)
    )
    headers = sum(takewhile(bool, is_header))
    # Headers that only reach down name the rows beside them, not the columns.
    while headers > 1 and all(cell.rows > 1 for cell in grid[headers - 1]):
        headers -= 1
    is_said = headers or any(row and row[0].tag == "th" and len(row) < 3 for row in cells[:3])
    lines = [row.sourceline for row in rows]
    # What is left is the caption, and any text astray between the cells.
    for cell in (cell for row in cells for cell in row):
        cell.clear(keep_tail=True)
    captions = list(_blocks(table, depth))
    yield from captions
    yield from grid_blocks(grid, headers if is_said else None, depth + bool(captions), lines)


def _parts(element: HtmlElement, *tags: str) -> Iterator[HtmlElement]:
    """Its own, and not those of a table inside it."""
    for child in element:
        if child.tag in tags:
            yield child
        elif child.tag != "table":
            yield from _parts(child, *tags)


def _is_layout(table: HtmlElement, cells: list[list[HtmlElement]], has_names: bool) -> bool:
    """Whether a table only places the parts of a page, as those of old sites and of mail do."""
    if table.get("role") in ("presentation", "none") or all(len(row) < 2 for row in cells):
        return True
    lengths = [[len(one_line(cell.text_content())) for cell in row] for row in cells]
    full_rows = sum(sum(map(bool, row)) > 1 for row in lengths)
    if next(table.iterdescendants("table", "pre", *_HEADINGS), None) is None:
        return not (full_rows or has_names)
    longest = max(length for row in lengths for length in row)
    return (
        longest > WHOLE_CHARACTERS if has_names else full_rows < 2 or longest > _LONGEST_RICH_CELL
    )


def _cell(cell: HtmlElement, most_rows: int) -> Cell:
    blocks = list(_blocks(cell, 0))
    # A tick or a flag is often a picture.
    text = cell_text(blocks) or one_line(" ".join(cell.xpath(".//img/@alt")))
    rows, columns = _number(cell, "rowspan", 1) or most_rows, _number(cell, "colspan", 1)
    return Cell(text, rows, max(columns, 1), [link for block in blocks for link in block.links])


def _number(element: HtmlElement, name: str, default: int) -> int:
    number = re.match(r"\s*[-+]?\d{1,9}", element.get(name, ""))
    return int(number[0]) if number else default


def _links(element: HtmlElement) -> list[Link]:
    links = []
    for inner in element.iter("a", "code", "tt"):
        words = one_line(inner.text_content())
        links.append((words, linked_stem(inner.get("href", "")) if inner.tag == "a" else words))
    return links
