"""What plain text shows by custom alone: a header of fields, and the chapters of a book."""

import re
from itertools import pairwise

from graphqa.documents.outline import MAX_NAME_CHARACTERS, Block, Outline, one_line

_HEADER_LINES = 40
_FIELD = re.compile(r":?([A-Za-z][\w -]{0,30}):(?:[ \t]+(.*(?:\n[ \t]+.*)*))?(?:\n|\Z)")
_HEADER_NAMES = {"title", "subject", "date", "author", "from", "release date", "created"}
_HEADING = re.compile(r"^(?:#+ |([=~*#-])\1{2,}$)", re.MULTILINE)

_ROMAN = r"(?-i:[IVXLC]{1,8})"
_SPELT = (
    r"(?:the )?(?:(?:twenty|thirty|forty|fifty|sixty)[- ]?)?(?:one|two|three|four|five|six|seven"
    r"|eight|nine|ten|eleven|twelve|[a-z]{3,5}teen|[a-z]{3,4}ty|first|second|third|[a-z]{3,9}th"
    r"|last)"
)
#: Such as `Chapter 7`, `PART TWO--The Sea-cook` and `Act I. A street`.
CHAPTER = re.compile(
    r"(?=(?-i:[A-Z]))(?:(?P<word>volume|book|part|act|chapter|stave|canto|letter|scene|section)"
    rf"\s+(?:\d{{1,3}}|{_ROMAN}|{_SPELT})|prologue|epilogue|preface|afterword)"
    r"\b(?P<name>\s*[-–—.:].*|\s+(?-i:[^a-z]).*)?",
    re.IGNORECASE | re.DOTALL,
)
_NUMERAL = re.compile(rf"(?:\d{{1,3}}|{_ROMAN})\.?|{_ROMAN}\.(?P<name>\s+[^a-z]+)")
# None is at depth 1, where it would be taken for the title.
_DEPTHS = {"volume": 2, "book": 3, "part": 4, "act": 4, "scene": 6, "section": 6}
_CHAPTER_DEPTH = 5
_LONGEST_HEADING, _SHORTEST_PROSE = 100, 25
_SENTENCE_END = re.compile(r"""[.!?…]["'”’_)]*(?:\s|$)""")


def read_header(text: str, outline: Outline) -> None:
    """Notes the fields of paragraphs near the top that hold nothing else, as in mail or a PEP."""
    top = "\n".join(text[:20_000].split("\n")[:_HEADER_LINES])
    fields, title = [], ""
    for paragraph in re.finditer(r"^\S.*(?:\n.*\S.*)*", top, re.MULTILINE):
        if _FIELD.match(paragraph[0]) and not _FIELD.sub("", paragraph[0]):
            found = [(n.lower(), one_line(v)) for n, v in _FIELD.findall(paragraph[0])]
            fields += [(name, value) for name, value in found if value]
            if not _HEADING.search(top, 0, paragraph.start()):
                title = title or dict(found).get("title") or dict(found).get("subject", "")
    names = [name for name, _ in fields]
    # Beside a name, a title is a person's. In a list of such records, none is the document's.
    if _HEADER_NAMES.isdisjoint(names) or any(names.count(name) > 1 for name in _HEADER_NAMES):
        return
    outline.fields += [field for field in fields if len(field[1]) <= MAX_NAME_CHARACTERS]
    if "name" not in names and len(title) <= MAX_NAME_CHARACTERS:
        outline.title = outline.title or title


def with_chapters(blocks: list[Block]) -> list[Block] | None:
    """The blocks with each chapter's number and name as a heading; `None` if there are not two."""
    marks = {at: mark for at, block in enumerate(blocks) if (mark := _mark(block))}
    numerals = [at for at, mark in marks.items() if mark.re is _NUMERAL]
    # Page numbers stand alone too, but some of them stand inside a sentence.
    if any(block.text[:1].islower() for at in numerals for block in blocks[at + 1 : at + 2]):
        marks = {at: mark for at, mark in marks.items() if mark.re is CHAPTER}
    headings: dict[int, tuple[Block, int]] = {}
    if len(marks) < 2:
        for at, (above, block) in enumerate(pairwise(blocks), 1):
            blank_lines = (block.line or 0) - (above.line or 0) - above.text.count("\n") - 1
            if blank_lines > 1 and block.text.isupper() and _is_name(block):
                headings[at] = Block("heading", one_line(block.text), 2, block.line), at + 1
    for at, mark in marks.items():
        name, end = blocks[at].text, at + 1
        is_named = any(map(str.isalpha, mark["name"] or ""))
        if not is_named and end not in marks and end + 1 < len(blocks) and _is_name(blocks[end]):
            name, end = f"{name.rstrip('.')}. {blocks[end].text}", end + 1
        depth = _DEPTHS.get((mark.groupdict().get("word") or "").lower(), _CHAPTER_DEPTH)
        headings[at] = Block("heading", one_line(name), depth, blocks[at].line), end
    # The lines of a table of contents look the same, and have no prose under them.
    following = len(blocks)
    for at in sorted(headings, reverse=True):
        heading, end = headings[at]
        leads = following in headings and headings[following][0].depth > heading.depth
        if not leads and not any(map(_is_prose, blocks[end:following])):
            del headings[at]
        following = at
    if len(headings) < 2:
        return None
    names = {end - 1 for at, (_, end) in headings.items() if end > at + 1}
    return [headings[n][0] if n in headings else b for n, b in enumerate(blocks) if n not in names]


def _mark(block: Block) -> re.Match[str] | None:
    text = block.text.strip()
    if block.kind not in ("prose", "item") or len(text) > _LONGEST_HEADING or text.count("\n") > 2:
        return None
    # A clause such as `Section 4. The tenant pays the rent.` says something itself.
    if text.endswith(".") and 2 * sum(map(str.islower, text.split())) >= len(text.split()):
        return None
    return CHAPTER.fullmatch(text) or _NUMERAL.fullmatch(text)


def _is_name(block: Block) -> bool:
    text = block.text.strip()
    if block.kind != "prose" or len(text) > _LONGEST_HEADING or re.search(r"([,:;]|[!?]\W)$", text):
        return False
    return text[-1:].isalnum() or not any(len(word) > 4 and word.islower() for word in text.split())


def _is_prose(block: Block) -> bool:
    if block.kind != "prose" or len(block.text) < _SHORTEST_PROSE or ". . " in block.text[:200]:
        return False
    return not block.text.isupper() and bool(_SENTENCE_END.search(block.text, 10))
