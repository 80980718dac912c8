"""What a document is called: by its author, a heading, its metadata or its file's name."""

import re
import unicodedata

from graphqa.documents.dates import iso_date
from graphqa.documents.outline import MAX_NAME_CHARACTERS, Outline, one_line, without_hash
from graphqa.documents.plain import CHAPTER

# These name a part of any document, and so say nothing of this one.
_GENERIC_HEADINGS = frozenset(
    """about, abstract, acknowledgements, acknowledgments, action items, agenda, api, appendix,
    arguments, attendees, author, authors, background, bibliography, biography, career, changelog,
    chapter, conclusion, conclusions, configuration, contact, contents, context, contributing,
    credits, default, description, details, discussion, documentation, early life, example,
    examples, executive summary, external links, faq, features, getting started, glossary, goals,
    history, home, index, ingredients, install, installation, instructions, intro, introduction,
    licence, license, links, method, methods, motivation, name, next steps, note, notes, options,
    overview, parameters, part, personal life, preface, prerequisites, purpose, quick start,
    quickstart, readme, reference, references, related, requirements, results, returns, scope,
    section, see also, setup, status, step, steps, summary, synopsis, table of contents, tasks,
    title, to do, todo, troubleshooting, type, untitled, usage, version""".replace(
        "\n   ", ""
    ).split(", ")
)
_GENERIC_FILE_WORDS = frozenset(
    """article articles chunk copy corpus data default doc docs document documents draft export
    file files final img index input item main misc my new note notes of output page pages
    paragraph paragraphs part passage passages readme sample scan temp test text tmp
    untitled""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_VERSION = re.compile(r" [@v]?\d+(\.\d+)+$")
_FILLED_IN = re.compile(
    r"^Microsoft \w+ - |^(Word|PowerPoint) \w+$|\.(docx?|dvi|pdf|tex|indd|pptx?|xlsx?|odt|qxd)$"
    r"|^\W*(anonymous|unknown|unspecified|none|no title|title|(presentation|slide|book) ?\d*)\W*$",
    re.IGNORECASE,
)


def document_title(outline: Outline, stem: str) -> str | None:
    """The title, empty if there is none; `None` if each top heading begins its own document."""
    if outline.title:
        return outline.title
    tops = [block.text for block in outline.blocks if block.kind == "heading" and block.depth == 1]
    named = stem_title(stem)
    if tops and not _is_generic(tops[0]):
        if same_name(unversioned := _VERSION.sub("", tops[0]), outline.metadata_title):
            return unversioned
        # `# Wren` before `# Usage` is a title; `# Odo Fell` before `# Mira Holt` is not.
        if len(tops) == 1 or same_name(tops[0], named) or all(map(_is_generic, tops[1:])):
            return tops[0]
    metadata = one_line(outline.metadata_title)
    is_junk = len(metadata) > MAX_NAME_CHARACTERS or _FILLED_IN.search(metadata)
    if not is_junk and stem_title(metadata):
        return metadata
    # Notes gather unrelated subjects under names such as `people.md`, which are no titles.
    is_name = named[:1].isupper() if outline.verbatim else bool(named)
    if tops and not _is_generic(tops[0]) and not is_name:
        return tops[0] if outline.aliases or any(map(_is_generic, tops)) else None
    return named


def stem_title(stem: str) -> str:
    """A file's name says what it is about, unless it is a mere `note-17`."""
    name = without_hash(stem.replace("_", " "))
    if len(iso_date(name) or "") > len("2021"):
        return one_line(name)
    if _GENERIC_FILE_WORDS.issuperset(_WORD.findall(name.lower())):
        return ""
    return one_line(name if " " in stem else name.replace("-", " "))


def stem_date(stem: str) -> str | None:
    """The number in a mere `note-2021` is no year."""
    return iso_date(stem_title(stem))


def dated(title: str, stem: str) -> tuple[str, str | None]:
    """A heading as its document's title, with the date that only the file's name gives; that date.

    `April 5` in `2021-04-minutes.md` is `April 5 (2021-04-minutes)`, of 2021-04-05.
    """
    named = stem_title(stem)
    date = named_date = iso_date(named)
    # A longer title that holds a date is about that date.
    exact = iso_date(f"{title} {(date or '')[:4]}") if len(title) < 30 else None
    if exact and exact[8:] and exact.startswith(date or ""):
        date = exact
    if not (title and named_date and date and date[5:]) or date[:4] in title:
        return title, date
    says_more = not {*_WORD.findall(named.lower())} <= {*_WORD.findall(title.lower())}
    return f"{title} ({named if says_more else date})", date


def same_name(one: str, other: str) -> bool:
    return bool(other) and _key(one) == _key(other)


def _key(name: str) -> list[str]:
    return re.findall(r"[^\s_-]+", unicodedata.normalize("NFC", name).casefold())


def _is_generic(heading: str) -> bool:
    words = " ".join(_WORD.findall(heading.lower()))
    return words in _GENERIC_HEADINGS or bool(CHAPTER.fullmatch(heading))
