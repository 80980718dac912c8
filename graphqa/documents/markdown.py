"""Markdown and plain text. Their blocks are the file's own lines."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from graphqa.documents.cutting import parts
from graphqa.documents.outline import (
    MAX_NAME_CHARACTERS,
    Block,
    Kind,
    Link,
    Outline,
    divided,
    linked_stem,
    one_line,
)

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token

# Without one of these a text is mere paragraphs, and needs no parser.
_MARKUP = re.compile(r"^[ \t]|^(?:[-#=*+_>~<]|\d+[.)])|[`\[|]", re.MULTILINE)
_PARAGRAPH = re.compile(r"^.+(?:\n.+)*", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_WIKI_LINK = re.compile(r"\[\[([^\[\]\n]+)\]\]")
_COMMENT = re.compile(r"\s*<!--(?:(?!-->).)*-->\s*", re.DOTALL)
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
    return Outline(blocks, verbatim=True, loose=True)


def read_markdown(text: str) -> Outline:
    outline = Outline([], verbatim=True)
    if (front := _FRONT_MATTER.match(text)) and _read_front_matter(front, outline):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    outline.blocks += _blocks(text, plain=False)
    if front and not outline.blocks:
        line = front[0].count("\n", 0, front.start(1)) + 1
        outline.blocks.append(Block("fields", front[1].rstrip(), line=line))
    return outline


def _read_front_matter(front: re.Match[str], outline: Outline) -> bool:
    """Whether it is front matter at all, and not text between two rules."""
    import yaml

    lines, first = front[1].split("\n"), front[0].count("\n", 0, front.start(1)) + 1
    try:
        # Composed and not loaded, so that `title: 1984` and `title: No` stay text.
        root = yaml.compose(front[1], yaml.BaseLoader)
    except yaml.YAMLError:
        if not re.match(r"[\w-]+:", front[1]):
            return False
        outline.losses.append("its front matter is not valid YAML, and is read as text")
        outline.blocks.append(Block("fields", front[1].rstrip(), line=first))
        return True
    if not isinstance(root, yaml.MappingNode):
        return False
    starts = [front[1].count("\n", 0, key.start_mark.index) for key, _ in root.value]
    for (key, node), (start, end) in zip(root.value, pairwise([*starts, len(lines)]), strict=True):
        name = key.value.lower() if isinstance(key.value, str) else ""
        if name == "title" and isinstance(node.value, str):
            outline.title = one_line(node.value)
        elif name in ("alias", "aliases") and not isinstance(node, yaml.MappingNode):
            scalar = isinstance(node.value, str)
            names = node.value.split(",") if scalar else [item.value for item in node.value]
            outline.aliases += tuple(n.strip() for n in names if isinstance(n, str) and n.strip())
        else:
            text = "\n".join(lines[start:end]).rstrip()
            links = [(link[0], _wiki_target(link[1])) for link in _WIKI_LINK.finditer(text)]
            outline.blocks.append(Block("fields", text, line=first + start, links=links))
    return True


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
    tokens = parser.parse(text, references)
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
        if token.type == "html_block" and _COMMENT.fullmatch(source):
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
