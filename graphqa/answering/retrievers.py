"""The first two stages: a source gives a question's graph, and a network ranks its passages."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

import torch
from torch_geometric.data import Batch, Data

from graphqa.corpus.hits import Hit
from graphqa.corpus.mentions import END, START
from graphqa.corpus.source import Source
from graphqa.corpus.terms import words_at
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.passages import PassageGraphBuilder
from graphqa.models.node_scorer import NodeScorer, Ranking
from graphqa.storage.files import StrPath
from graphqa.storage.formats import RUN
from graphqa.storage.hub import run_folder
from graphqa.training.trained import SHIPPED, RunManifest, TrainedModel

BASELINES = ("bm25", "dense", "hybrid")
_FEWEST, _MOST = 2, 5
_BASELINES_PART = 48  # the passages that triples are ranked among
_WORTH_READING = 0.15  # missing a passage costs more than reading one too many

Link = tuple[int, int, str]  # two positions among the hits, and the entity that joins them


@dataclass(frozen=True)
class Baseline:
    """Ranks passages by BM25, by their vectors, or by both."""

    method: str

    def search(self, source: Source, question: Example, top_k: int) -> list[Hit]:
        source = source.around(question.question, max(top_k, _BASELINES_PART))
        query = source.query(question.question)
        if not query.present.any():
            return []
        if self.method == "bm25":
            passages = query.by_bm25(top_k)
            scores = query.bm25[passages]
        elif not len(query.vector):
            raise GraphQAError(
                f"The corpus has no vectors, which the retriever '{self.method}' needs. Use bm25 "
                "or graph, or index it without --set encoder=none."
            )
        elif self.method == "dense":
            passages = query.by_cosine(top_k)
            scores = query.cosines(passages)
        else:
            passages = query.by_both(top_k)
            scores = query.hybrid(passages)
        return [*map(source.hit, source.numbers(passages), scores)]

    def linked(self, source: Source, question: Example) -> tuple[list[Hit], list[Link]]:
        return self.search(source, question, _MOST), []


class GraphRetriever:
    """Ranks the passages of a question's graph, with the builder and the network of a run."""

    def __init__(self, run: TrainedModel) -> None:
        assert isinstance(run.builder, PassageGraphBuilder) and isinstance(run.model, NodeScorer)
        self._run, self._builder, self._scorer = run, run.builder, run.model

    def graph(self, source: Source, question: Example) -> Data:
        builder = self._builder.over(source)
        builder.prepare([question])
        return builder.finished(builder.graph(question))

    def search(self, source: Source, question: Example, top_k: int) -> list[Hit]:
        part = self._part(source, question)
        if not part.query(question.question).present.any():
            return []
        hits = _hits(part, *self._ranked(source, question), top_k)
        if top_k > len(hits):  # past its graph it knows no better than the hybrid baseline
            shown = {hit.number for hit in hits}
            ranked = source.query(question.question).by_both(top_k).tolist()
            rest = [number for number in ranked if number not in shown][: top_k - len(hits)]
            hits += [source.hit(number, 0) for number in rest]
        return hits

    def linked(self, source: Source, question: Example) -> tuple[list[Hit], list[Link]]:
        """All of the graph's passages, best first, and its edges."""
        part, (graph, ranking) = self._part(source, question), self._ranked(source, question)
        place = {node: at for at, node in enumerate(ranking.nodes)}
        links = {
            (place[start], place[end], _entity(part, graph, edge)): None
            for edge, (start, end) in enumerate(graph.edge_index.T.tolist())
            if start in place and end in place
        }
        return _hits(part, graph, ranking, len(place)), list(links)

    def _part(self, source: Source, question: Example) -> Source:
        return source.around(question.question, self._builder.settings.passages)

    def _ranked(self, source: Source, question: Example) -> tuple[Data, Ranking]:
        graph, device = self.graph(source, question), self._run.workers.device
        batch = Batch.from_data_list(self._run.checked([graph]))
        with torch.inference_mode():
            return graph, self._scorer.rank(batch if device.type == "cpu" else batch.to(device))


Retriever = Baseline | GraphRetriever


def is_retriever(run: TrainedModel) -> bool:
    return isinstance(run.model, NodeScorer) and not run.model.gives_answers


def open_retriever(name: StrPath, device: torch.device) -> Retriever:
    """`name` is `graph`, `bm25`, `dense`, `hybrid`, or a run that scores passages."""
    if name in BASELINES:
        return Baseline(str(name))
    if name == "graph":
        return _shipped(device)
    if not RUN.holds(Path(name)) and "/" not in str(name):
        raise GraphQAError(
            f"There is no retriever '{name}'. Choose graph, {', '.join(BASELINES)}, or a run."
        )
    folder = run_folder(name)
    recipe = RUN.read_manifest(folder, RunManifest).stored_recipe(folder)
    run = (
        TrainedModel.load(folder, device=device)
        if issubclass(recipe.model_type, NodeScorer)
        else None
    )
    if run is None or not is_retriever(run):
        raise GraphQAError(f"{name} is no retriever: that is a NodeScorer on passage graphs.")
    return GraphRetriever(run)


def chain_to_read(hits: Sequence[Hit]) -> list[Hit]:
    """The hits that are likely to matter, each straight after the one that led to it.

    A retriever that gives no probabilities has its first five read.
    """
    chosen = [
        at
        for at, hit in enumerate(hits[:_MOST])
        if at < _FEWEST or hit.probability is None or hit.probability >= _WORTH_READING
    ]
    return in_chain_order(hits, chosen)


def in_chain_order(hits: Sequence[Hit], chosen: Collection[int]) -> list[Hit]:
    """Those at these positions, each straight after the one that led to it."""

    def trail(at: int | None) -> list[int]:
        return [*trail(hits[at].reached_from), at] if at is not None and at in chosen else []

    return [hits[at] for at in sorted(chosen, key=trail)]


@cache
def _shipped(device: torch.device) -> Retriever:
    return GraphRetriever(TrainedModel.load(SHIPPED["graph"], device=device))


def _hits(source: Source, graph: Data, ranking: Ranking, top_k: int) -> list[Hit]:
    passages, hits = graph.passage.tolist(), []
    scores = accumulate(ranking.probabilities[:top_k], min)
    for rank, (score, node, probability, edge) in enumerate(zip(scores, *ranking, strict=False)):
        route: dict[str, object] = {"probability": probability}
        if edge >= 0 and (start := int(graph.edge_index[0, edge])) in ranking.nodes[:rank]:
            route |= {
                "reached_from": ranking.nodes.index(start),
                "via": _entity(source, graph, edge),
            }
        hits.append(source.hit(passages[node], score, **route))
    return hits


def _entity(source: Source, graph: Data, edge: int) -> str:
    """As the edge's source spells it."""
    if (row := int(graph.edge_mention[edge])) < 0:
        return ""
    passage = source.passage(int(graph.passage[graph.edge_index[0, edge]]))
    return words_at(passage, *source.index.mentions[row, [START, END]])
