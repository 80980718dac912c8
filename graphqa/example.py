"""What every format is read into, and what every model answers with."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import not_
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_QUESTION_CHARACTERS = 10_000
MAX_DOCUMENT_CHARACTERS = 1_000_000
MAX_DOCUMENTS = 10_000
MAX_CANDIDATES = 10_000

_NO_SUPPORT = {"supporting": (), "grades": (), "gold_only": 0, "supporting_facts": ()}
_NO_GOLD = _NO_SUPPORT | {
    "answers": (),
    "answerable": True,
    "question_type": "",
    "supporting_triples": (),
    "unplaced_facts": (),
}


def canonical(name: str) -> str:
    """The form in which candidates are compared: letter case and spacing ignored."""
    return " ".join(name.casefold().split())


class Document(BaseModel):
    """A passage. One that is known only by the `id` that its collection gave it has no text."""

    model_config = ConfigDict(frozen=True)

    text: str
    title: str = ""
    # A store's checksums cover its examples' JSON, so a field that is added is written only if set.
    id: str = Field(default="", exclude_if=not_)

    @property
    def content(self) -> str:
        """The title and the text as one string: what models read, and offsets point into."""
        return f"{self.title}: {self.text}" if self.title else self.text


class Example(BaseModel):
    """A question about some documents.

    Attributes:
        candidates: The answers to choose from, if it is a choice.
        answers: The gold answers, if they are known.
        supporting: Positions of the documents that the gold answer rests on, if they are known.
        grades: How relevant each of those is, above 0, where the data set grades them.
        gold_only: How many documents, at the end, are there only because they are gold, as those
            of qrels are. `without_gold` drops them.
        relation, subject: The two parts of a query such as WikiHop's `country kepahiang`.
        format: The format it was read from, which decides how it is scored.
        question_type: The data set's own name for this kind of question, such as `bridge`.
        entities: The entities of a knowledge graph that the question is about, if they are known.
        sentence_starts: For each document, where each sentence begins in its `text`, if the data
            set numbers its sentences.
        supporting_facts: The document and the sentence of each fact behind the gold answer.
        unplaced_facts: The title and the sentence of such facts as none of its documents holds.
        supporting_triples: The names of the head, the relation and the names of the tail of each
            triple behind the gold answer, as 2WikiMultihopQA gives them.
        answerable: False where the data set has taken away a document that the answer needs.
        document_numbers, candidate_labels: What the data set's own scorer calls each document
            and each candidate.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    question: str
    documents: tuple[Document, ...] = ()
    candidates: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    supporting: tuple[int, ...] = ()
    relation: str = ""
    subject: str = ""
    format: str = "plain"
    question_type: str = ""
    entities: tuple[str, ...] = ()
    sentence_starts: tuple[tuple[int, ...], ...] = ()
    supporting_facts: tuple[tuple[int, int], ...] = ()
    unplaced_facts: tuple[tuple[str, int], ...] = ()
    supporting_triples: tuple[tuple[tuple[str, ...], str, tuple[str, ...]], ...] = ()
    answerable: bool = True
    document_numbers: tuple[int, ...] = ()
    candidate_labels: tuple[str, ...] = ()
    grades: tuple[float, ...] = Field(default=(), exclude_if=not_)
    gold_only: int = Field(default=0, ge=0, exclude_if=not_)

    @property
    def relevant(self) -> dict[Document, float]:
        """Each supporting document with its grade, which is 1 where none is given."""
        grades = self.grades or [1.0] * len(self.supporting)
        return {self.documents[n]: grade for n, grade in zip(self.supporting, grades, strict=True)}

    @property
    def needs_corpus(self) -> bool:
        """Whether it names gold passages, and brings nothing among which to find them."""
        return 0 < self.gold_only == len(self.documents)

    @property
    def choices(self) -> list[str]:
        """The distinct candidates, canonical and sorted, so that their order cannot matter."""
        return sorted({canonical(candidate) for candidate in self.candidates})

    @property
    def spelled_choices(self) -> list[str]:
        """`choices` as they were written, for a model to which capitals matter."""
        spelling = {canonical(name): name for name in sorted(self.candidates, reverse=True)}
        return [spelling[choice] for choice in sorted(spelling)]

    def without_gold(self) -> Self:
        """The example as a graph or a prompt may see it."""
        given = self.documents[: len(self.documents) - self.gold_only]
        return self.model_copy(update=_NO_GOLD | {"documents": given})

    def with_documents(self, documents: Iterable[Document], positions: Iterable[int] = ()) -> Self:
        """A copy that has these documents, and nothing that points into the old ones.

        Args:
            positions: Where they stood, if they are its own. They then keep their sentences.
        """
        starts = tuple(self.sentence_starts[doc] for doc in positions if self.sentence_starts)
        fields = {"documents": tuple(documents), "sentence_starts": starts, "document_numbers": ()}
        return self.model_copy(update=_NO_SUPPORT | fields)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.question.strip():
            raise ValueError("the question is empty")
        longest_document = max((len(document.content) for document in self.documents), default=0)
        longest_name = max(map(len, self.candidates + self.answers), default=0)
        for size, limit, what in [
            (len(self.question), MAX_QUESTION_CHARACTERS, "characters in the question"),
            (longest_name, MAX_QUESTION_CHARACTERS, "characters in a candidate or answer"),
            (longest_document, MAX_DOCUMENT_CHARACTERS, "characters in a document"),
            (len(self.documents), MAX_DOCUMENTS, "documents"),
            (len(self.candidates), MAX_CANDIDATES, "candidates"),
        ]:
            if size > limit:
                raise ValueError(f"it has {size:,} {what}, and the limit is {limit:,}")
        if not all(0 <= position < len(self.documents) for position in self.supporting):
            raise ValueError("'supporting' must hold positions of its documents, counted from 0")
        if len(self.grades) not in (0, len(self.supporting)) or min(self.grades, default=1) <= 0:
            raise ValueError("'grades' must hold a number above 0 for each supporting document")
        if self.gold_only > len(self.documents):
            raise ValueError("'gold_only' counts more documents than it has")
        choices = self.choices
        if choices and self.answers and not any(canonical(a) in choices for a in self.answers):
            raise ValueError(f"the answer {self.answers[0]!r:.60} is not one of its candidates")
        return self


@dataclass(frozen=True)
class Prediction:
    """An answer, with the probability of each candidate where there are candidates.

    Attributes:
        evidence: Positions of the documents that were read, from a model that selects them.
        sentences: The document and the sentence of each fact that the answer rests on.
        confidence: The probability that the answer is right, from a model that estimates it.
        answers: The whole set, best first, from a model whose answers are entities.
        triples: The head, relation and tail of each fact that leads to those.
        declined: Whether `ask` would have withheld the answer.
        note: Why it would have, or what was cut from the text that was read.
    """

    id: str
    answer: str
    scores: dict[str, float] | None = None
    evidence: tuple[int, ...] | None = None
    sentences: tuple[tuple[int, int], ...] | None = None
    confidence: float | None = None
    answers: tuple[str, ...] | None = None
    triples: tuple[tuple[str, str, str], ...] | None = None
    declined: bool | None = None
    note: str | None = None

    @property
    def cited_documents(self) -> list[int]:
        """Those of its sentences if it gives sentences, and else those that were read."""
        if self.sentences is None:
            return sorted(set(self.evidence or ()))
        return sorted({document for document, _ in self.sentences})

    @classmethod
    def from_choices(cls, example: Example, probabilities: Sequence[float]) -> Self:
        """Answers with the likeliest of `example.choices`; a tie goes to the first by name."""
        by_choice = dict(zip(example.choices, probabilities, strict=True))
        choice_of = {candidate: canonical(candidate) for candidate in example.candidates}
        spellings = Counter(choice_of.values())
        answer = min(choice_of, key=lambda name: (-by_choice[choice_of[name]], name))
        scores = {name: by_choice[choice] / spellings[choice] for name, choice in choice_of.items()}
        return cls(example.id, answer, scores)
