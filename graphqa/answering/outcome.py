"""What passes between the stages of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from graphqa.corpus.hits import Hit
from graphqa.corpus.source import Source
from graphqa.example import Document, Example, Prediction
from graphqa.knowledge.paths import ConceptPath

THRESHOLD = 0.5
UNLINKED = "Nothing in the documents is linked to the question."


class Question(NamedTuple):
    """An example without its gold, with the passages that were found for it, best first."""

    example: Example
    source: Source | None
    hits: list[Hit]

    @property
    def text(self) -> str:
        return self.example.question

    def unknown_words(self) -> list[str]:
        """Its words, other than stop words, that no passage holds in any form."""
        return self.source.unknown_words(self.text) if self.source else []


class Excerpt(NamedTuple):
    """A part of a passage's text."""

    hit: Hit
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.hit.text[self.start : self.end]

    @property
    def document(self) -> Document:
        return Document(title=self.hit.document.title, text=self.text)

    def part(self, start: int, end: int) -> "Excerpt":
        return Excerpt(self.hit, self.start + start, self.start + end)


class Claim(NamedTuple):
    """A sentence of a served model's answer, by its place there.

    Attributes:
        marks: Each passage that it cites, counted from 1, with the place of that number.
    """

    start: int
    end: int
    supported: bool
    marks: tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class Outcome:
    """All that the pipeline found for one question.

    Attributes:
        prediction: The best answer, even if it is `declined`.
        hits: The passages that were found, best first.
        read: Those that were read, in the order of their chain.
        cited: What the answer rests on.
        prior: Each word of the passages, with the probability that a word of the answer is it.
        claims: The sentences of an answer that a served model composed.
        paths: ConceptNet's paths into the passages, those that counted most first.
    """

    prediction: Prediction
    hits: Sequence[Hit] = ()
    read: Sequence[Hit] = ()
    cited: Sequence[Excerpt] = ()
    prior: Sequence[tuple[Excerpt, float]] = ()
    claims: Sequence[Claim] = ()
    paths: Sequence[ConceptPath] = ()

    @classmethod
    def unlinked(cls, question: Question, nearest: Sequence[Hit]) -> Self:
        note = with_unknown_words(UNLINKED, question)
        prediction = Prediction(question.example.id, "", confidence=0.0, declined=True, note=note)
        return cls(prediction, question.hits, nearest)


def with_unknown_words(note: str, question: Question) -> str:
    unknown = question.unknown_words()
    return f"{note} These words are in no passage: {', '.join(unknown)}." if unknown else note
