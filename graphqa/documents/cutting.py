"""A file's blocks as passages: long ones are cut, and short ones packed within their section."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, zip_longest

from graphqa.documents.dates import fields_date
from graphqa.documents.layout import laid_out
from graphqa.documents.outline import MAX_NAME_CHARACTERS, Block, Link, Outline, divided
from graphqa.documents.passage import Passage
from graphqa.documents.titles import dated, document_title, same_name, stem_title
from graphqa.text.sentences import sentence_spans

# Code and table rows up to this long are not cut, whatever the length of a passage.
WHOLE_CHARACTERS = 4_000
_VERY_SHORT = 100
_FENCE = re.compile(r"[ >]*(`{3,}|~{3,})(?=.{0,80}\n)")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class _Section:
    document: int
    title: str
    headings: tuple[str, ...]
    blocks: list[Block]
    links: Sequence[Link] = ()


def to_passages(outline: Outline, stem: str, max_characters: int) -> list[Passage]:
    blocks = [
        replace(block, kind="prose", depth=0)
        if block.kind == "heading" and len(block.text) > MAX_NAME_CHARACTERS
        else block
        for block in outline.blocks
        if block.text.strip()
    ]
    blocks = blocks if outline.verbatim else list(laid_out(blocks))
    whole_title, named = document_title(replace(outline, blocks=blocks), stem), stem_title(stem)
    # Links lead to a file by its name, whatever its title is.
    also = [named] if whole_title and named and not same_name(whole_title, named) else []
    fields = tuple((composed(name), composed(value)) for name, value in outline.fields)
    stated_date, passages = fields_date(fields), []
    for section in _sections(blocks, whole_title):
        title, date = dated(section.title, stem)
        title = section.title if outline.title or section.title == named else title
        names = [*outline.aliases, *also, *[section.title] * (title != section.title)]
        first = Passage(
            text="",
            title=composed(title),
            headings=tuple(map(composed, section.headings)),
            document=section.document,
            aliases=tuple(dict.fromkeys(map(composed, names))),
            date=stated_date or date,
            fields=fields,
        )
        for block in _packed(section.blocks, outline, max_characters):
            targets = (composed(name) for _, name in (*section.links, *block.links))
            links = tuple(dict.fromkeys(n for n in targets if 0 < len(n) <= MAX_NAME_CHARACTERS))
            text = composed(block.text)
            passages.append(
                replace(first, text=text, page=block.page, line=block.line, links=links)
            )
    return passages


def encodable(text: str) -> str:
    """Half of a surrogate pair, which JSON and file names can hold, cannot be saved as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def composed(text: str) -> str:
    """With its accents composed (NFC), as those of questions are."""
    return unicodedata.normalize("NFC", encodable(text))


def parts(text: str, size: int, *, by_line: bool = False) -> Iterator[tuple[int, str]]:
    """A text in parts of at most `size` characters, each with where it begins."""
    start = 0
    while start < len(text):
        end = start + size
        if end < len(text):
            # Leave enough for the last part to mean something.
            end = min(end, max(len(text) - size // 4, start + size // 2))
            end = start + max(_last_cut(text[start : end + 1], size // 3, by_line=by_line), 1)
        part = text[start:end].rstrip()
        if part:
            first = len(part) - len(part.lstrip())
            if by_line or not start:
                first = part.rfind("\n", 0, first) + 1
            yield start + first, part[first:]
        start = end


def _last_cut(text: str, earliest: int, *, by_line: bool) -> int:
    """Before the last sentence, or else the last line or word, of a text one character too long."""
    sentence = 0 if by_line else max((start for start, _ in sentence_spans(text)), default=0)
    line, word = text.rfind("\n", 0, -1) + 1, max(map(text[:-1].rfind, " \t\xa0\u3000")) + 1
    return next((cut for cut in (sentence, line, word) if cut > earliest), len(text) - 1)


def _sections(blocks: list[Block], title: str | None) -> list[_Section]:
    sections = [_Section(0, title or "", (), [])]
    trail: list[Block] = []
    for block, following in zip_longest(blocks, blocks[1:]):
        last = sections[-1]
        if block.kind != "heading":
            if last.blocks and last.blocks[-1].page != block.page:
                sections.append(replace(last, blocks=[]))
            sections[-1].blocks.append(block)
            continue
        trail = [heading for heading in trail if heading.depth < block.depth]
        above = tuple(heading.text for heading in trail)
        if title is None and block.depth == 1:
            begun = len(sections) > 1 or bool(last.blocks)
            sections.append(_Section(last.document + begun, block.text, (), [], block.links))
        elif not trail and same_name(block.text, last.title):
            if last.headings or last.links:
                sections.append(_Section(last.document, last.title, (), []))
            sections[-1].links = block.links
            if following or sections[-1].blocks or len(sections) > 1:
                continue
        else:
            trail.append(block)
            headings = (*above, block.text)
            sections.append(_Section(last.document, last.title, headings, [], block.links))
        if not following or (following.kind == "heading" and following.depth <= block.depth):
            sections[-1].headings = above
            sections[-1].blocks.append(replace(block, kind="prose", depth=0))
    return [section for section in sections if section.blocks]


def _packed(blocks: list[Block], outline: Outline, size: int) -> Iterator[Block]:
    """A section's passages. A block and all that belongs to it stay together if they fit in one."""
    if len(blocks) == 1 and len(blocks[0].text) <= size:
        yield blocks[0]
        return
    pieces = list(_pieces(blocks, size))
    gaps = ["", *(_gap(one, other, outline) for (one, _), (other, _) in pairwise(pieces))]
    ends = [0, *accumulate(len(gap + p.text) for (p, _), gap in zip(pieces, gaps, strict=True))]
    family_ends = _family_ends([piece.depth for piece, _ in pieces])
    first, repeated = 0, ""
    for index, (piece, leads) in enumerate(pieces):
        if index > first:
            used = len(repeated) - ends[first] - len(gaps[first])
            previous = pieces[index - 1][0]
            if leads and all(pieces[i][0].text in leads for i in range(first, index)):
                # A passage that ended here would say nothing that the next does not repeat.
                fits = used + ends[index + 1] <= size or piece.kind in ("code", "row")
            else:
                fits = used + ends[family_ends[index]] <= size
            if fits and not (outline.loose and _unrelated(previous, piece)):
                continue
            yield _joined(repeated, [p for p, _ in pieces[first:index]], gaps[first:index])
        first, repeated = index, "".join(f"{lead}\n" for lead in leads)
    yield _joined(repeated, [p for p, _ in pieces[first:]], gaps[first:])


def _pieces(blocks: list[Block], size: int) -> Iterator[tuple[Block, list[str]]]:
    """Blocks that fit in a passage, each with the lead-ins to repeat if it begins one."""
    introduced, placed = False, blocks[:1]
    for previous, block in pairwise(blocks):
        if block.kind != "row":
            is_shown = block.kind in ("code", "header") and previous.depth == block.depth
            introduced = is_shown and previous.text.endswith(":")
        placed.append(replace(block, depth=block.depth + 1) if introduced else block)
    ancestors: list[Block] = []
    for block, following in zip_longest(placed, placed[1:]):
        while ancestors and ancestors[-1].depth >= block.depth:
            ancestors.pop()
        ends = (0, len(ancestors) - 1)
        leads = [
            lead.text for n, lead in enumerate(ancestors) if n in ends or lead.kind == "header"
        ]
        room = max(size - sum(len(lead) + 2 for lead in leads), size // 3, 1)
        for piece in _cut(block, room):
            yield piece, leads
        if following and following.depth > block.depth and block.kind not in ("code", "fields"):
            longest = WHOLE_CHARACTERS if block.kind == "header" else size // 4
            ancestors.append(replace(block, text=_lead_in(block.text, longest)))


def _cut(block: Block, room: int) -> Iterator[Block]:
    whole = block.kind in ("code", "header", "row")
    if len(block.text) <= (max(room, WHOLE_CHARACTERS) if whole else room):
        yield block
        return
    fence = _FENCE.match(block.text) if block.kind == "code" else None
    opening = block.text.partition("\n")[0] + "\n" if fence else ""
    closing = "\n" + fence[0] if fence else ""
    size = max(room, WHOLE_CHARACTERS) if fence else room
    pieces = divided(block, list(parts(block.text, size, by_line=whole)))
    if fence:
        for piece, following in pairwise(pieces):
            piece.text += closing
            following.text = opening + following.text
            following.line = following.line and max(following.line - 1, 1)
    yield from pieces


def _lead_in(text: str, size: int) -> str:
    """The last sentences of a text, or else its last words."""
    if len(text) <= size:
        return text
    tail = text[len(text) - size :]
    sentences = sentence_spans(tail)
    return tail[sentences[1][0] :] if sentences[1:] else re.sub(r"^\S*\s+", "", tail)


def _gap(one: Block, other: Block, outline: Outline) -> str:
    if outline.verbatim and one.line and other.line:
        lines = other.line - one.line - one.text.count("\n")
        return "\n" * lines or ("\n" if {one.kind, other.kind} & {"header", "row"} else " ")
    return "\n" if other.kind in ("item", "row") else "\n\n"


def _family_ends(depths: list[int]) -> list[int]:
    """For each block, where those that belong to it end."""
    ends = [len(depths)] * len(depths)
    unended: list[int] = []
    for index, depth in enumerate(depths):
        while unended and depths[unended[-1]] >= depth:
            ends[unended.pop()] = index
        unended.append(index)
    return ends


def _unrelated(one: Block, other: Block) -> bool:
    """In plain text, a paragraph stands alone unless it is very short or a mere caption."""
    if other.kind != "prose" or other.depth:
        return False
    if len(one.text) >= _VERY_SHORT:
        return True
    return len(other.text) >= _VERY_SHORT and one.text.endswith((".", "!", "?"))


def _joined(repeated: str, blocks: list[Block], gaps: list[str]) -> Block:
    texts = [repeated, blocks[0].text]
    for block, gap in zip(blocks[1:], gaps[1:], strict=True):
        texts += [gap, block.text]
    # Counted back over what is repeated, so that the passage's own lines keep their numbers.
    line = blocks[0].line and max(blocks[0].line - repeated.count("\n"), 1)
    links = [link for block in blocks for link in block.links]
    return Block("prose", "".join(texts), line=line, page=blocks[0].page, links=links)
