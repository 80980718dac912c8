"""Retrievers by name: the trained one that ships, a user's run, and the baselines."""

from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path

import torch
from torch_geometric.data import Data

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.mentions import END, START
from graphqa.corpus.query import Query
from graphqa.corpus.search import BASELINES, Hit, search_plainly
from graphqa.corpus.terms import words_at
from graphqa.errors import GraphQAError
from graphqa.example import MAX_QUESTION_CHARACTERS, Document
from graphqa.graphs.passages import index_of, question_graph
from graphqa.models.ranking import Ranker, Ranking
from graphqa.models.retriever import PassageRetriever
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.storage.formats import RUN

SHIPPED = Path(__file__).parent / "shipped_retriever"


class Retriever:
    """Ranks passages by BM25, by their vectors, or by both."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name, self.device = name, device

    def search(
        self, index: CorpusIndex, question: str, top_k: int, without: Collection[int] = ()
    ) -> list[Hit]:
        if top_k < 1:
            raise GraphQAError(f"top_k is {top_k}, and must be 1 or more.")
        query = self._query(index, question, without)
        return self._search(query, top_k) if len(index) > len(query.without) else []

    def among(self, documents: Sequence[Document], question: str, top_k: int) -> list[Hit]:
        """A hit's `number` is its position in `documents`."""
        if not documents:
            return []
        return self.search(index_of(tuple(documents), self.device), question, top_k)

    def _search(self, query: Query, top_k: int) -> list[Hit]:
        return search_plainly(query, self.name, top_k)

    def _query(self, index: CorpusIndex, question: str, without: Collection[int] = ()) -> Query:
        if not question.strip():
            raise GraphQAError("The question is empty.")
        if len(question) > MAX_QUESTION_CHARACTERS:
            raise GraphQAError(
                f"The question has {len(question):,} characters, and the limit is "
                f"{MAX_QUESTION_CHARACTERS:,}."
            )
        return Query(index, question.encode(errors="replace").decode(), self.device, without)


class GraphRetriever(Retriever):
    """Ranks the passages of a question's graph with a trained network."""

    def __init__(self, model: PassageRetriever, size: int, device: torch.device) -> None:
        super().__init__("graph", device)
        self._ranker, self._size = Ranker(model), size

    def passage_graph(
        self, index: CorpusIndex, question: str
    ) -> tuple[list[Hit], list[tuple[int, int, str]]]:
        """All of the graph's passages, best first, and its edges as positions among those."""
        graph, ranking = self._ranked(self._query(index, question))
        place = {node: at for at, node in enumerate(ranking.nodes)}
        edges = {
            (place[source], place[target], _entity(index, graph, edge)): None
            for edge, (source, target) in enumerate(graph.edge_index.T.tolist())
        }
        return _hits(index, graph, ranking, self._size), list(edges)

    def _search(self, query: Query, top_k: int) -> list[Hit]:
        hits = _hits(query.index, *self._ranked(query), top_k)
        if top_k > len(hits):  # past its graph it knows no better than the hybrid baseline
            shown = {hit.number for hit in hits}
            rest = [number for number in query.by_both(top_k).tolist() if number not in shown]
            hits += [Hit.at(query.index, number, 0) for number in rest[: top_k - len(hits)]]
        return hits

    def _ranked(self, query: Query) -> tuple[Data, Ranking]:
        graph = question_graph(query, self._size)
        if self.device.type != "cpu":
            graph = graph.to(self.device)
        return graph, self._ranker.rank(graph)


def open_retriever(name: StrPath = "graph", device: str | torch.device | None = None) -> Retriever:
    """`name` is `graph`, `bm25`, `dense`, `hybrid`, or a run of the recipe `retriever`."""
    chosen = join_workers(device).device
    if name in BASELINES:
        return Retriever(str(name), chosen)
    if name == "graph":
        return _shipped(chosen)
    if not RUN.holds(Path(name)) and "/" not in str(name):
        raise GraphQAError(
            f"There is no retriever '{name}'. Choose graph, {', '.join(BASELINES)}, or a run."
        )
    return _trained(name, chosen)


@cache
def _shipped(device: torch.device) -> Retriever:
    return _trained(SHIPPED, device)


def _trained(folder: StrPath, device: torch.device) -> Retriever:
    from graphqa.training.run import Run  # a run in turn loads the retriever of its reader

    run = Run.load(folder, device=device)
    if not isinstance(run.model, PassageRetriever):
        raise GraphQAError(f"{folder} is no run of the recipe retriever.")
    return GraphRetriever(run.model, run.settings["passages"], device)


def _hits(index: CorpusIndex, graph: Data, ranking: Ranking, top_k: int) -> list[Hit]:
    passages, hits = graph.passage.tolist(), []
    scores = accumulate(ranking.probabilities[:top_k], min)
    for score, node, probability, edge in zip(scores, *ranking, strict=False):
        route: dict[str, object] = {"probability": probability}
        if edge >= 0:
            route["reached_from"] = ranking.nodes.index(int(graph.edge_index[0, edge]))
            route["via"] = _entity(index, graph, edge)
        hits.append(Hit.at(index, passages[node], score, **route))
    return hits


def _entity(index: CorpusIndex, graph: Data, edge: int) -> str:
    """As the edge's source spells it."""
    if (row := int(graph.edge_mention[edge])) < 0:
        return ""
    _, passage = index.passage(int(graph.passage[graph.edge_index[0, edge]]))
    return words_at(passage, index.mentions[row, START], index.mentions[row, END])
