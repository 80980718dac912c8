"""A piece of a user's file, and where in the file it stands."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Passage:
    """
    Attributes:
        title: That of its document; empty if the document has none.
        headings: Those above it, outermost first, without the title.
        page: Counted from 1, in a PDF.
        line: The one on which it begins, counted from 1, in a file that has lines.
        document: Which of its file's documents it belongs to. A collection has many.
        aliases: Other names of its document.
        links: The names or files that it links to, and what it marks as code.
        id: The one that a collection gave its record. The parts of a long record share it.
        date: That of its document, as exact as it is known: `2021`, `2021-04` or `2021-04-05`.
        fields: Its document's own, from front matter, a header or a record. Names are in lower
            case, and a list gives its name once for each entry.
    """

    text: str
    title: str = ""
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None
    document: int = 0
    aliases: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    id: str | None = None
    date: str | None = None
    fields: tuple[tuple[str, str], ...] = ()
