"""The passage graph: the passages near a question, joined by the entities that they share."""

from collections.abc import Iterable
from copy import copy
from hashlib import sha256
from itertools import product
from typing import Any, Literal, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.data import Data

from graphqa.corpus.expansion import nearby
from graphqa.corpus.gold import GoldPassages
from graphqa.corpus.hits import Hit, TripleHit
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.source import Source
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.example import Example, canonical
from graphqa.graphs.builder import GraphBuilder
from graphqa.graphs.joined import JoinedSource, joined
from graphqa.graphs.passage_features import passage_features
from graphqa.graphs.question_graph import QuestionGraph
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.registry import Settings, register_builder


class PassageGraphSettings(Settings):
    """The settings of `PassageGraphBuilder`."""

    adjustable = frozenset({"corpus", "pool", "knowledge"})

    corpus: str = "none"
    """What index-documents wrote. Without one, the examples' documents are searched."""
    knowledge: str = "none"
    """What index-triples wrote. Its triples are then nodes too, and a run learns to weigh them."""
    pool: Literal["all", "own"] = "all"
    """Without a corpus: whether a store's questions search all its documents, or each its own."""
    passages: int = Field(default=48, ge=8, le=512)
    """The most passages in a question's graph."""


@register_builder("passages")
class PassageGraphBuilder(GraphBuilder):
    """Builds the graphs of a retriever, for training and for every search with its run.

    Override `graph` to add to them, with `add_feature` and `add_edges`.
    """

    settings_type = PassageGraphSettings
    half_precision = frozenset({"x", "walk_x", "term_x", "matches", "edge_attr"})

    def __init__(self, settings: PassageGraphSettings, **arguments: Any) -> None:
        super().__init__(settings, **arguments)
        self._source: Source | None = None

    def graph(self, example: Example) -> Data:
        if not (source := self.source(example)):
            return Data(num_nodes=0)
        part = source.around(example.question, self.settings.passages)
        query = part.query(example.question)
        walk = nearby(query, self.settings.passages)
        fields = passage_features(query, walk)._asdict() | {"passage": part.numbers(walk.passages)}
        names = fields.pop("feature_names")
        graph = QuestionGraph(
            **{name: torch.from_numpy(value) for name, value in fields.items()}, feature_names=names
        )
        if isinstance(source, JoinedSource) or self.settings.knowledge != "none":
            graph.is_triples = graph.passage >= len(source.index)
        if self.settings.knowledge != "none":
            self.add_feature(graph, "triples", graph.is_triples)
            for end, nodes in zip(("source", "target"), graph.edge_index, strict=True):
                self.add_feature(graph, f"triples_{end}", graph.is_triples[nodes], "edge_attr")
        return graph

    def passages(self, example: Example, graph: Data) -> list[Passage]:
        """The passage behind each node, with its `text`, `title` and `headings`."""
        if not (source := self.source(example)):
            return []
        part = source.around(example.question, self.settings.passages)
        return [*map(part.passage, graph.passage.tolist())]

    def add_feature(self, graph: Data, name: str, values: Any, field: str = "x") -> None:
        """Gives `x`, or `edge_attr`, one more column."""
        self._name(graph, field, name)
        column = torch.as_tensor(values, dtype=torch.float).view(-1, 1)
        graph[field] = torch.cat([graph[field], column], dim=1)

    def add_edges(self, graph: Data, name: str, edge_index: Tensor) -> None:
        """Adds edges `[2, edges]` of a new type. Their `edge_attr` is zero."""
        edge_type = graph.edge_type.new_full(
            [edge_index.size(1)], self._name(graph, "edge_type", name)
        )
        graph.edge_index = torch.cat([graph.edge_index, edge_index], dim=1)
        graph.edge_type = torch.cat([graph.edge_type, edge_type])
        self._pad_edges(graph)

    def finished(self, graph: Data) -> Data:
        """Columns and edge types that were added by hand are named for their places."""
        if "feature_names" in graph:
            self._pad_edges(graph)
            sizes = {field: graph[field].size(1) for field in ("x", "walk_x", "edge_attr")}
            sizes["edge_type"] = int(graph.edge_type.max()) + 1 if len(graph.edge_type) else 0
            for field, size in sizes.items():
                names = graph.feature_names[field]
                names += [f"{field}_{place}" for place in range(len(names), size)]
        return graph

    def label(self, example: Example, graph: Data) -> Tensor:
        """For each passage, whether the answer rests on it."""
        if not (source := self.source(example)):
            return torch.zeros(0)
        gold = GoldPassages(source.index, example)
        found = [gold.held_by(number) for number in graph.passage.tolist()]
        self.counts["supporting_passages"] += len(gold)
        self.counts["supporting_passages_in_graphs"] += len(set().union(*found))
        self.counts["supporting passages are not in the corpus"] += gold.absent
        y = torch.tensor([bool(held) for held in found], dtype=torch.float)
        if isinstance(source, JoinedSource):
            part = source.around(example.question, self.settings.passages)
            for node in graph.is_triples.nonzero()[:, 0].tolist():
                y[node] = _supports(part.hit(int(graph.passage[node]), 0), example)
        return y

    def survey(self, examples: Iterable[Example]) -> str:
        if self.settings.corpus != "none":
            self._source = Source(CorpusIndex.load(self.settings.corpus), self.device)
        elif self.settings.pool == "all":
            documents = tuple({own: None for example in examples for own in example.documents})
            self._source = Source.of_documents(documents, self.device)
        keys = self._source.index.keys.tobytes() if self._source else b""
        if self.settings.knowledge != "none":
            if not self._source:
                raise GraphQAError("Triples join a corpus. Pass --corpus beside --knowledge.")
            knowledge = KnowledgeGraph.load(self.settings.knowledge)
            self._source = joined(self._source, knowledge)
            keys += knowledge.index.entity_fingerprint.encode()
        return sha256(keys).hexdigest() if keys else ""

    def over(self, source: Source) -> Self:
        """This builder, searching that source. Threads can each have their own."""
        builder = copy(self)
        builder._source = source
        return builder

    def source(self, example: Example) -> Source | None:
        """What the question searches: a corpus, a store's pool, or else its own documents."""
        return self._source or Source.of_documents(example.documents, self.device)

    def why_empty(self, example: Example, graph: Data) -> str:
        if not graph.num_nodes:
            return "there are no documents to search, and no --corpus"
        if example.supporting and not graph.y.any():
            return "no supporting passage is among the passages found"
        return ""

    def _name(self, graph: Data, field: str, name: str) -> int:
        names = self.finished(graph).feature_names[field]
        if name in names:
            raise GraphQAError(f"The graph's {field} has a '{name}' already. Choose another name.")
        names.append(name)
        return len(names) - 1

    def _pad_edges(self, graph: Data) -> None:
        count = graph.edge_index.size(1)
        if (lacking := count - len(graph.edge_attr)) > 0:
            graph.edge_attr = pad(graph.edge_attr, (0, 0, 0, lacking))
        if (lacking := count - len(graph.edge_mention)) > 0:
            graph.edge_mention = pad(graph.edge_mention, (0, lacking), value=-1)


def _supports(hit: Hit, example: Example) -> bool:
    """Whether it holds a supporting triple or, if the example lists none, an answer."""
    assert isinstance(hit, TripleHit)
    pairs = [(canonical(head), canonical(tail)) for head, _, tail in hit.triples]
    if not example.supporting_triples:
        others = {name for pair in pairs for name in pair} - {canonical(hit.title)}
        return not others.isdisjoint(map(canonical, example.answers))
    return any(
        pair in pairs
        for heads, _, tails in example.supporting_triples
        for pair in product(map(canonical, heads), map(canonical, tails))
    )
