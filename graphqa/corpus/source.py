"""The passages that a question may draw on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from graphqa.corpus.filters import Where
from graphqa.corpus.hits import Hit
from graphqa.corpus.index import CorpusIndex, CorpusSettings
from graphqa.corpus.indexing import Files, index_in_memory
from graphqa.corpus.query import Query
from graphqa.documents.passage import Passage
from graphqa.example import Document


@dataclass(frozen=True, eq=False)
class Source:
    """A corpus, less the passages `without` and those that fail the filter `where`."""

    index: CorpusIndex
    device: Any = "cpu"
    without: Collection[int] = ()
    where: Where | None = None
    _latest: list[Query] = field(default_factory=list, init=False, repr=False)

    @staticmethod
    def of_documents(
        documents: Sequence[Document], device: Any = "cpu", embed: bool = True
    ) -> "Source | None":
        """A passage for each document, in their order."""
        return Source(_index_of(tuple(documents), device, embed), device) if documents else None

    def query(self, question: str) -> Query:
        """The builder, the baselines and the reader all ask, so the latest is kept."""
        question = question.encode(errors="replace").decode()
        for query in self._latest[:1]:
            if query.question == question:
                return query
        query = Query(self.index, question, self.device, self.without, self.where)
        self._latest[:] = [query]
        return query

    def unknown_words(self, question: str) -> list[str]:
        return self.query(question).unknown_words()

    def around(self, question: str, size: int) -> "Source":
        """What a question's graph of so many nodes is cut from. Triples join a corpus here."""
        return self

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """The `Hit.number` of the passages at these places of `index`."""
        return places

    def hit(self, number: int, score: float, **route: Any) -> Hit:
        return Hit.at(self.index, number, score, **route)

    def passage(self, number: int) -> Passage:
        return self.index.passage(number)[1]


@lru_cache(maxsize=2)
def _index_of(documents: Sequence[Document], device: Any, embed: bool) -> CorpusIndex:
    files = Files()
    files.add("", [Passage(d.text, d.title, document=at) for at, d in enumerate(documents)])
    settings = CorpusSettings() if embed else CorpusSettings(encoder="none")
    return index_in_memory(files, settings, device)
