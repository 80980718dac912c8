"""What a search finds."""

from dataclasses import dataclass
from typing import Any, Self

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.rows import heading
from graphqa.example import Document


@dataclass(frozen=True)
class Hit:
    """A passage that was found.

    Attributes:
        source: Its file.
        title: That of its document.
        score: Never rises down the list. Only the scores of one search can be compared.
        headings: Those above it, outermost first.
        page, line: Where it begins, counted from 1, in a file that has pages or lines.
        number: Its position in the corpus.
        probability: That the answer rests on it, from a trained retriever.
        reached_from: The position in the results of the passage that led to it, or `None` if the
            question itself did.
        via: The entity that both name; empty if they are only near in place or in meaning.
        id: The one that its collection gave it, or else one that lasts while its text does.
    """

    source: str
    title: str
    text: str
    score: float
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None
    number: int = 0
    probability: float | None = None
    reached_from: int | None = None
    via: str = ""
    id: str = ""

    @property
    def document(self) -> Document:
        """The passage as a reader is given it, under its title and headings."""
        return Document(title=heading(self.title, self.headings), text=self.text)

    @classmethod
    def at(cls, index: CorpusIndex, number: int, score: float, **route: Any) -> Self:
        source, passage = index.passage(number)
        place = (passage.headings, passage.page, passage.line, int(number))
        return cls(
            source, passage.title, passage.text, float(score), *place, id=index.id(number), **route
        )


@dataclass(frozen=True)
class TripleHit(Hit):
    """The triples of the entity `title`, from the index `source`. Each is a paragraph of `text`.

    Attributes:
        partial: The relations by which the entity has more triples than these.
    """

    triples: tuple[tuple[str, str, str], ...] = ()
    partial: tuple[str, ...] = ()
