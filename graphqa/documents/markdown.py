"""Markdown and plain text. Their blocks are the file's own lines."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from graphqa.documents.cutting import parts
from graphqa.documents.front_matter import read_front_matter
from graphqa.documents.layout import laid_out
from graphqa.documents.outline import (
    MAX_NAME_CHARACTERS,
    Block,
    Kind,
    Link,
    Outline,
    divided,
    linked_stem,
    lowered,
    one_line,
    raised,
    unread_text,
)
from graphqa.documents.plain import read_header, with_chapters

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# Without one of these a text is mere paragraphs, and needs no parser.
_MARKUP = re.compile(r"^[ \t]|^(?:[-#=*+_>~<]|\d+[.)])|[`\[|]", re.MULTILINE)
_PARAGRAPH = re.compile(r"^.+(?:\n.+)*", re.MULTILINE)
_WIKI_LINK = re.compile(r"\[\[([^\[\]\n]+)\]\]")
# What a reader of the rendered page does not see as it is written. No part scans past the next
# of its kind, so that marks which are never closed take linear time.
_DISGUISED = (
    r"<!--(?:(?!<!--).)*?-->|\{\s?/\*(?:(?!\{\s?/\*).)*?\*/\s?\}|(?<!\S)%%(?:(?!%%).)*+%%(?!\w)"
    r"|^\[(?://|comment)\]: *(?:#|<>)[^\n]*"
    r"|^import (?:[\w\s{},*]{1,500} from )?['\"][^\n]*"
    r"|(?P<tildes>(?<!~)~~(?![\s~])(?:(?!~~|\n\n).)++(?<!\s)~~(?!~))"
    r"|<(?P<tag>su[bp]|del|s|strike|script|style)(?:\s[^<>]*)?>"
    r"(?P<words>(?:(?!</?(?P=tag)\b).)*+)</(?P=tag)>"
    r"|(?P<checkbox><input\s(?=[^<>]*checkbox)[^<>]*>)"
    r"|<(?P<hider>div|span|p)(?=[^<>]*(?:display: ?none|\shidden[\s>]))\s[^<>]*>"
    r"(?:(?!</?(?P=hider)\b).)*+</(?P=hider)>"
)
_MDX = (
    r"|^export (?:const|let|var|function|default|\{)(?:(?!\n\n).)*+"
    r"|(?P<component></?[A-Z][\w.]*+(?:\s(?:=>|[^<>])*+)?/?>)"
)
_INLINE_CODE = r"|(?P<code>(?<!`)(?P<ticks>`++)(?:(?!\n\n).){1,1000}?(?<!`)(?P=ticks)(?!`)|\\.)"
_LABEL = re.compile(r"""\b(?:label|title|description)=(?:"([^"\n]*)"|'([^'\n]*)')""")
_UNWRAPPED = re.compile(r"""^.{200,}[.!?]["'”)]{0,2} {0,2}\n""", re.MULTILINE)
# Some inline rules take time by the square of a paragraph's length.
_INLINE_CHARACTERS = 10_000
_KINDS: dict[str, Kind] = {
    "paragraph_open": "prose",
    "html_block": "prose",
    "definition": "fields",
    "fence": "code",
    "code_block": "code",
    "tr_open": "row",
}


def read_text(text: str) -> Outline:
    """People write headings, lists and fences in plain text as they do in Markdown."""
    blocks = [line for block in _blocks(text, plain=True) for line in _long_lines(block)]
    is_marked = sum(block.kind == "heading" for block in blocks) > 1
    book = None if is_marked or len(blocks) < 4 else with_chapters(blocks)
    outline = Outline(book or blocks, verbatim=True, loose=not book)
    read_header(text, outline)
    return outline


def read_markdown(text: str, *, mdx: bool = False) -> Outline:
    outline = Outline([], verbatim=True)
    body = read_front_matter(text, outline)
    for block in outline.blocks:
        block.links = [(link[0], _wiki_target(link[1])) for link in _WIKI_LINK.finditer(block.text)]
    shown = _as_shown(body, outline, mdx=mdx)
    if body is text:
        read_header(shown, outline)
    outline.blocks += _blocks(shown, plain=False)
    return outline


def read_mdx(text: str) -> Outline:
    return read_markdown(text, mdx=True)


def _as_shown(text: str, outline: Outline, *, mdx: bool) -> str:
    """Without comments, imports and struck text, and with every line in its place."""
    disguised, flags = _DISGUISED + _MDX * mdx, re.DOTALL | re.MULTILINE
    if not re.search(disguised, text, flags):
        return text
    pattern = re.compile(disguised + _INLINE_CODE, flags)
    starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    # MDX has no indented code: what is inside a component is indented.
    kinds = ("fence",) if mdx else ("fence", "code_block")
    code = [token.map for token in _parser(False).parse(text) if token.type in kinds and token.map]
    pieces, position, struck, hidden = [], 0, 0, 0
    code.reverse()
    while match := pattern.search(text, position):
        while code and starts[code[-1][1]] <= match.start():
            code.pop()
        if code and starts[code[-1][0]] <= match.start():
            end = starts[code.pop()[1]]
            pieces.append(text[position:end])
        else:
            words, end = _words(match), match.end()
            end += (
                not words and text[match.start() - 1 : match.start()] == text[end : end + 1] == " "
            )
            struck += bool(match["tildes"]) or match["tag"] in ("del", "s", "strike")
            hidden += bool(match["hider"])
            lines = "\n" * (match[0].count("\n") - words.count("\n"))
            pieces += [text[position : match.start()], words, lines]
        position = end
    outline.losses += unread_text(struck, hidden)
    return "".join(pieces) + text[position:]


def _words(match: re.Match[str]) -> str:
    before, after = match.string[match.start() - 1], match.string[match.end() : match.end() + 1]
    if match["tag"] == "sup":
        return raised(match["words"], after)
    if match["tag"] == "sub":
        # People also use it for small print.
        return match["words"] if before.isspace() else lowered(match["words"], before, after)
    if match.lastgroup == "component":
        return "".join(f"{''.join(label)} " for label in _LABEL.findall(match[0]))
    if match["checkbox"]:
        return "[x]" if "checked" in match[0] else "[ ]"
    return match["code"] or ""


def _blocks(text: str, *, plain: bool) -> list[Block]:
    return list(_parsed(text, plain=plain) if _MARKUP.search(text) else _paragraphs(text))


def _paragraphs(text: str) -> Iterator[Block]:
    line, start = 1, 0
    for paragraph in _PARAGRAPH.finditer(text):
        line, start = line + text.count("\n", start, paragraph.start()), paragraph.start()
        yield Block("prose", paragraph[0].rstrip(), line=line)


def _parsed(text: str, *, plain: bool) -> Iterator[Block]:
    parser, lines = _parser(plain), text.split("\n")
    references: dict[str, Any] = {}
    # On some keyboards the space after `#` easily comes out as a no-break space.
    tokens = parser.parse(text.replace("#\xa0", "# "), references)
    lists, opens_item, read_to = 0, False, 0
    for index, token in enumerate(tokens):
        if token.type in ("list_item_open", "list_item_close"):
            lists, opens_item = lists + token.nesting, token.nesting > 0
        if not token.map or (token.type not in _KINDS and token.type != "heading_open"):
            continue
        start, end = token.map
        yield from _passed_over(lines, read_to, start)
        kind, depth = _KINDS.get(token.type, "prose"), lists + bool(lists)
        if kind == "row" and tokens[index - 1].type == "thead_open":
            kind, end = "header", end + 1
        elif kind == "row":
            depth += 1
        elif opens_item:
            kind, depth = "item" if kind == "prose" else kind, lists
        source = "\n".join(lines[start:end]).rstrip()
        opens_item, read_to = False, end
        if token.type == "html_block" and "<table" in source and "</table>" in source:
            yield from _html(source, depth, start)
            continue
        # Inline parsing is most of the parser's time, and only headings and links need it.
        inline: list[Token] = []
        if token.type == "heading_open" and not lists and end - start <= 2:
            words = tokens[index + 1].content
            if len(words) <= 5 * MAX_NAME_CHARACTERS:
                parser.inline.parse(words, parser, references, inline)
                name = one_line("".join(map(_shown, inline)))
                if len(name) <= MAX_NAME_CHARACTERS:
                    kind, depth, source = "heading", int(token.tag[1]), name
        elif kind != "code" and token.type != "definition" and ("[" in source or "`" in source):
            words = tokens[index + 1].content if token.type == "paragraph_open" else source
            for _, part in parts(words, _INLINE_CHARACTERS):
                inline += parser.inline.parse(part, parser, references, [])
        yield Block(kind, source, depth, start + 1, links=list(_links(inline)))
    yield from _passed_over(lines, read_to, len(lines))


def _html(source: str, depth: int, lines_before: int) -> Iterator[Block]:
    """A table written in HTML, as rows."""
    from graphqa.documents.html import read_html

    for block in laid_out(read_html(source).blocks):
        block.depth += depth * (block.kind != "heading")
        block.line = lines_before + (block.line or 1)
        yield block


def _passed_over(lines: list[str], start: int, end: int) -> Iterator[Block]:
    """Words that the parser gave no block for, as it does not past its limit on nesting."""
    for index in range(start, end):
        if any(map(str.isalnum, lines[index])):
            yield Block("prose", lines[index].rstrip(), line=index + 1)


def _long_lines(block: Block) -> list[Block]:
    """A line that is too long to have been wrapped, and ends a sentence, ends a paragraph."""
    ends = [line.end() for line in _UNWRAPPED.finditer(block.text) if block.kind == "prose"]
    if not ends:
        return [block]
    spans = pairwise([0, *ends, len(block.text)])
    return divided(block, [(start, block.text[start:end].rstrip()) for start, end in spans])


@cache
def _parser(plain: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"inline_definitions": True}).enable("table")
    parser.disable(["inline", "text_join"])
    if plain:
        parser.disable(["code", "html_block", "html_inline", "reference"])
    parser.inline.ruler.before("link", "wiki_link", _wiki_link)
    # The rules are compiled on first use, which must not happen in two threads at once.
    parser.inline.parse("a", parser, {}, parser.parse("a"))
    return parser


def _wiki_link(state: "StateInline", silent: bool) -> bool:
    link = _WIKI_LINK.match(state.src, state.pos, state.posMax)
    if not link or state.src.startswith("(", link.end()):
        return False
    if not silent:
        state.push("wiki_link", "", 0).content = link[1]
    state.pos = link.end()
    return True


def _wiki_target(link: str) -> str:
    name = one_line(re.split(r"\\?\||#", link)[0].rpartition("/")[2])
    return re.sub(r"\.(md|markdown|txt|pdf|docx|html?|rst|csv)$", "", name, flags=re.IGNORECASE)


def _shown(token: "Token") -> str:
    if token.type == "wiki_link":
        return token.content.rpartition("|")[2]
    return token.content if token.type in ("text", "text_special", "code_inline") else ""


def _links(inline: list["Token"]) -> Iterator[Link]:
    for index, token in enumerate(inline):
        if token.type == "wiki_link":
            yield f"[[{token.content}", _wiki_target(token.content)
        elif token.type == "code_inline":
            yield f"`{token.content}", token.content.strip()
        elif token.type == "link_open":
            yield f"[{inline[index + 1].content}", linked_stem(str(token.attrs["href"]))
