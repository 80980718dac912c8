"""The passage graph: the passages near a question, joined by the entities that they share."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor
from torch_geometric.data import Data

from graphqa.corpus.expansion import nearby
from graphqa.corpus.features import passage_graph
from graphqa.corpus.index import CorpusIndex, CorpusSettings
from graphqa.corpus.indexing import Files, index_in_memory
from graphqa.corpus.query import Query
from graphqa.corpus.recall import supports
from graphqa.corpus.search import Hit
from graphqa.documents.passage import Passage
from graphqa.example import Document, Example
from graphqa.graphs.builder import GraphBuilder
from graphqa.graphs.question_graph import QuestionGraph
from graphqa.registry import Settings, register_builder


class PassageGraphSettings(Settings):
    adjustable = frozenset({"corpus", "pool"})

    corpus: str = "none"
    """What index-documents wrote. Without one, the examples' documents are searched."""
    pool: Literal["all", "own"] = "all"
    """Without a corpus: whether a store's questions search all its documents, or each its own."""
    passages: int = Field(default=48, ge=8, le=512)
    """The most passages in a question's graph."""


@register_builder("passages")
class PassageGraphBuilder(GraphBuilder):
    settings_type = PassageGraphSettings
    half_precision = frozenset({"x", "walk_x", "term_x", "matches", "edge_attr"})

    def __init__(self, settings: PassageGraphSettings, **arguments: Any) -> None:
        super().__init__(settings, **arguments)
        self._pooled: CorpusIndex | None = None

    def graph(self, example: Example) -> Data:
        if not (index := self._index(example)):
            return Data(num_nodes=0)
        return question_graph(Query(index, example.question, self.device), self.settings.passages)

    def label(self, example: Example, graph: Data) -> Tensor:
        """For each passage, whether the answer rests on it."""
        index, gold = self._index(example), {example.documents[at] for at in example.supporting}
        if not index:
            return torch.zeros(0)
        hits = [Hit.at(index, number, 0) for number in graph.passage.tolist()]
        found = [[supports(hit, own) for own in gold] for hit in hits]
        self.counts["supporting_passages"] += len(gold)
        self.counts["supporting_passages_in_graphs"] += sum(map(any, zip(*found, strict=True)))
        return torch.tensor([any(row) for row in found], dtype=torch.float)

    def survey(self, examples: Iterable[Example]) -> str:
        if self.settings.corpus != "none":
            self._pooled = CorpusIndex.load(self.settings.corpus)
        elif self.settings.pool == "all":
            documents = tuple({own: None for example in examples for own in example.documents})
            self._pooled = index_of(documents, self.device) if documents else None
        return sha256(self._pooled.keys.tobytes()).hexdigest() if self._pooled else ""

    def _index(self, example: Example) -> CorpusIndex | None:
        """Outside a build there is no pool, and a question searches its own documents."""
        if self._pooled or not example.documents:
            return self._pooled
        return index_of(example.documents, self.device)

    def why_empty(self, example: Example, graph: Data) -> str:
        if not graph.num_nodes:
            return "there are no documents to search, and no --corpus"
        if example.supporting and not graph.y.any():
            return "no supporting passage is among the passages found"
        return ""


def question_graph(query: Query, size: int) -> Data:
    walk = nearby(query, size)
    fields = {**passage_graph(query, walk)._asdict(), "passage": walk.passages}
    return QuestionGraph(**{name: torch.from_numpy(value) for name, value in fields.items()})


@lru_cache(maxsize=2)
def index_of(documents: Sequence[Document], device: Any = "cpu") -> CorpusIndex:
    """A corpus in memory with a passage for each document, in their order."""
    files = Files()
    files.add("", [Passage(d.text, d.title, document=at) for at, d in enumerate(documents)])
    return index_in_memory(files, CorpusSettings(), device)
