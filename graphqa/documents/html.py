"""Web pages, without their scripts, styles and navigation."""

import re
from collections.abc import Iterator
from itertools import count

from lxml import etree
from lxml.html import HtmlElement, HTMLParser

from graphqa.documents.outline import (
    Block,
    Link,
    Outline,
    Unreadable,
    fenced,
    linked_stem,
    list_item,
    one_line,
    table_row,
)

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_LISTS = {"ul", "ol", "menu"}
_BLOCKS = {
    *_HEADINGS,
    *_LISTS,
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "details"),
    *("div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hgroup"),
    *("hr", "legend", "li", "main", "p", "pre", "section", "summary", "table", "td", "th", "tr"),
}
_UNSEEN_TAGS = {"script", "style", "noscript", "template", "svg", "iframe", "nav", "select", "head"}
_NAVIGATION_ROLES = {"navigation", "banner", "contentinfo", "search", "doc-toc"}
_NAVIGATION_NAME = re.compile(
    r"banner|breadcrumbs?|footer|header|menu|mw-editsection|nav(bar|footer|header|igation)?"
    r"|sidebar|skip.link|toc|_?table.of.contents",
    re.IGNORECASE,
)
_NEITHER_LINK_NOR_HEADING = ".//text()[not(ancestor::a | ancestor::h2 | ancestor::h3)]"
_MAX_COLUMNS = 100


def read_html(text: str) -> Outline:
    parser = HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(text.encode(errors="replace"), parser)
    if any(error.level == etree.ErrorLevels.FATAL for error in parser.error_log):
        raise RecursionError("lxml stopped at its limit on nesting")
    if root is None:
        return Outline([])
    title = root.findtext("head/title", "")
    for element in [*root.iter(*_UNSEEN_TAGS)]:
        element.drop_tree()
    for element in [*filter(_is_left_out, root.iterdescendants())]:
        element.drop_tree()
    for line_break in root.iter("br"):
        line_break.text = "\n"
    blocks = [block for block in _blocks(root, 0) if block.text]
    if not blocks and "<script" in text:
        raise Unreadable("a page whose text only its scripts write. Save it from a browser.")
    return Outline(blocks, metadata_title=title)


def _is_left_out(element: HtmlElement) -> bool:
    if element.get("role") in _NAVIGATION_ROLES:
        return True
    if element.get("hidden") not in (None, "until-found"):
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
        if child.tag in _BLOCKS or any(inner.tag in _BLOCKS for inner in child.iter()):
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
        start = element.get("start", "").strip()
        numbers = count(int(start) if start.isdecimal() else 1)
        yield from _paragraphs([element.text or ""], [], depth, line)
        for child in element:
            if child.tag == "li":
                marker = f"{next(numbers)}." if element.tag == "ol" else "-"
                yield from list_item(marker, list(_blocks(child, depth + 2)), depth + 1)
            else:
                yield from _block(child, depth + 1)
            yield from _paragraphs([child.tail or ""], [], depth + 1, child.sourceline)
    elif element.tag == "table" and not element.xpath(".//table | .//pre | .//h1 | .//h2 | .//h3"):
        yield from _table(element, depth)
    else:
        yield from _blocks(element, depth + (element.tag == "dd"))


def _table(table: HtmlElement, depth: int) -> Iterator[Block]:
    rows = list(table.iter("tr"))
    if all(len(row) < 2 for row in rows):
        yield from _blocks(table, depth)
        return
    for caption in table.iter("caption"):
        yield from _blocks(caption, depth)
    # A cell that spans rows is repeated in each, since a row must make sense alone.
    spanning: dict[int, tuple[int, str]] = {}
    has_header = table.find(".//th") is None or all(cell.tag == "th" for cell in rows[0])
    has_header |= rows[0].getparent().tag == "thead"
    for index, row in enumerate(rows):
        cells: list[str] = []
        for cell in [*row, None]:
            while spanning.get(len(cells), (0, ""))[0] > index:
                cells.append(spanning[len(cells)][1])
            if cell is not None:
                text = " ".join(block.text for block in _blocks(cell, depth))
                for shown in [text, *[""] * (min(_span(cell, "colspan"), _MAX_COLUMNS) - 1)]:
                    if len(cells) < _MAX_COLUMNS:
                        spanning[len(cells)] = (index + _span(cell, "rowspan"), shown[:200])
                    cells.append(shown)
        is_header = has_header and not index
        yield Block(
            "header" if is_header else "row",
            table_row(cells),
            depth if is_header else depth + 1,
            row.sourceline,
            links=_links(row),
        )


def _span(cell: HtmlElement, name: str) -> int:
    span = cell.get(name, "").strip()
    return max(int(span), 1) if span.isdecimal() else 1


def _links(element: HtmlElement) -> list[Link]:
    links = []
    for inner in element.iter("a", "code", "tt"):
        words = one_line(inner.text_content())
        links.append((words, linked_stem(inner.get("href", "")) if inner.tag == "a" else words))
    return links
