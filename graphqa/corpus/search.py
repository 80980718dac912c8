"""What a search finds, and the searches that use no graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.query import Query
from graphqa.corpus.rows import heading
from graphqa.errors import GraphQAError
from graphqa.example import Document

BASELINES = ("bm25", "dense", "hybrid")
_FEWEST, _MOST = 2, 5
_WORTH_READING = 0.15  # missing a passage costs more than reading one too many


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
        via: The entity that both name; empty if they are only neighbours in one document.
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

    @property
    def document(self) -> Document:
        """The passage as a reader is given it, under its title and headings."""
        return Document(title=heading(self.title, self.headings), text=self.text)

    @classmethod
    def at(cls, index: CorpusIndex, number: int, score: float, **route: Any) -> Self:
        source, own = index.passage(number)
        place = (own.headings, own.page, own.line, int(number))
        return cls(source, own.title, own.text, float(score), *place, **route)


def search_plainly(query: Query, method: str, top_k: int) -> list[Hit]:
    passages: np.ndarray
    if method == "bm25":
        passages = query.by_bm25(top_k)
        scores = query.bm25[passages]
    elif not len(query.vector):
        raise GraphQAError(
            f"The corpus has no vectors, which the retriever '{method}' needs. Use bm25 or graph, "
            "or index it without --set encoder=none."
        )
    elif method == "dense":
        passages = query.by_cosine(top_k)
        scores = query.cosines(passages)
    else:
        passages = query.by_both(top_k)
        scores = query.hybrid(passages)
    return [Hit.at(query.index, *pair) for pair in zip(passages, scores, strict=True)]


def chain_to_read(hits: Sequence[Hit]) -> list[Hit]:
    """The hits that are likely to matter, each straight after the one that led to it.

    A retriever that gives no probabilities has its first five read.
    """
    chosen = [
        at
        for at, hit in enumerate(hits[:_MOST])
        if at < _FEWEST or hit.probability is None or hit.probability >= _WORTH_READING
    ]

    def trail(at: int | None) -> list[int]:
        return [*trail(hits[at].reached_from), at] if at is not None and at in chosen else []

    return [hits[at] for at in sorted(chosen, key=trail)]
