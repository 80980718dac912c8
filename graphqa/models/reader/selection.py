"""Which passages the reader reads: a retriever's, the rule's, or those of a scorer that learns."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphqa.example import Example, canonical
from graphqa.nn import CliqueEdges, GatedCliqueConv
from graphqa.storage.layout import ENTITY_EDGES, Layout
from graphqa.text.tfidf import tfidf_order

#: Gives the positions of the documents to read, in order, and then of the best, best first.
Selector = Callable[[Example], tuple[list[int], list[int]]]

_FEWEST, _MOST = 2, 5
_EVEN_ODDS = -0.5  # missing a passage costs more than reading one too many


def by_tfidf(example: Example) -> list[int]:
    return tfidf_order(example.question, [document.content for document in example.documents])


def by_retriever(example: Example, selector: Selector) -> list[int]:
    if len(example.documents) < 2:
        return list(range(len(example.documents)))
    return _filled(example, *selector(example))


def by_rule(
    batch: Batch, examples: Sequence[Example], scorer: "PassageScorer | None"
) -> list[list[int]]:
    """For each example, the documents to read, in order."""
    odds = batch.passage_odds if scorer is None else scorer(batch)
    columns = (batch.passage_parent, batch.passage_rank, batch.passage_odds, odds)
    selections = []
    for example, parents, rank, rule_odds, own_odds in zip(
        examples, *(column.split(batch.num_passages.tolist()) for column in columns), strict=True
    ):
        ranked, parent = reranked(rank, rule_odds, own_odds), parents.tolist()
        chain = in_chain_order(worth_reading(ranked, own_odds.tolist(), parent), parent)
        selections.append(_filled(example, chain, ranked))
    return selections


def _filled(example: Example, chain: list[int], ranked: list[int]) -> list[int]:
    """Any passage may speak for a candidate, so with candidates the next best fill the prompt."""
    return chain + [doc for doc in ranked if doc not in chain] if example.candidates else chain


def reranked(rank: Tensor, rule_odds: Tensor, odds: Tensor) -> list[int]:
    """The rule's order, changed only as far as `odds` differ from the rule's own."""
    order = rank.argsort(stable=True)
    # A passage may be likelier than the one that led to it, but the rule still took it later.
    merit = rule_odds[order].cummin(0).values + (odds - rule_odds)[order]
    return order[merit.argsort(descending=True, stable=True)].tolist()


def worth_reading(ranked: Sequence[int], odds: Sequence[float], parent: Sequence[int]) -> list[int]:
    """The first two of the ranked passages, and those of the next that are likely to matter.

    One that owes its odds to a passage which is not read would be a link of another chain.
    """
    read = list(ranked[:_FEWEST])
    for doc in ranked[_FEWEST:_MOST]:
        if odds[doc] > _EVEN_ODDS and parent[doc] in (-1, *read):
            read.append(doc)
    return read


def in_chain_order(passages: Sequence[int], parent: Sequence[int]) -> list[int]:
    """Each passage straight after the one that led to it, and else in the order given."""

    def trail(doc: int) -> list[int]:
        return [*trail(parent[doc]), passages.index(doc)] if doc in passages else []

    return sorted(passages, key=trail)


class PassageScorer(nn.Module):
    """Corrects the rule's log-odds by a gated R-GCN over the entity graph, at first by nothing."""

    def __init__(self, layout: Layout, channels: int, hops: int) -> None:
        super().__init__()
        self.hops, self.places = hops, len(layout.place_features)
        self.passage_input = nn.Linear(len(layout.passage_features) + 2, channels)
        self.node_input = nn.Linear(self.places + 1, channels, bias=False)
        self.conv = GatedCliqueConv(channels, 2, mean_per_relation=True)
        last = nn.Linear(channels, 1)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        self.output = nn.Sequential(nn.Linear(2 * channels, channels), nn.Tanh(), last)

    def forward(self, batch: Batch) -> Tensor:
        of_rule = torch.stack([batch.passage_odds.sigmoid(), 1 / (1 + batch.passage_rank)], dim=1)
        passages = self.passage_input(torch.cat([batch.passage_x, of_rule], dim=1))
        passage = (batch.num_passages.cumsum(0) - batch.num_passages)[batch.batch] + batch.doc
        place = torch.cat([batch.place[:, : self.places], batch.anchor[:, None]], dim=1)
        states = self.node_input(place) + passages[passage]  # [nodes, channels]
        relations = CliqueEdges(ENTITY_EDGES[:2]).relations(batch)
        for _ in range(self.hops):
            states = self.conv(states, relations)
        pooled = scatter(states.relu(), passage, dim_size=len(passages), reduce="max")
        return batch.passage_odds + self.output(torch.cat([passages, pooled], dim=1))[:, 0]

    def loss(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        sizes = batch.num_passages.tolist()
        own = zip(
            self(batch).split(sizes), batch.passage_parent.split(sizes), examples, strict=True
        )
        return torch.stack([selection_loss(odds, parent.tolist(), e) for odds, parent, e in own])


def selection_loss(odds: Tensor, parent: Sequence[int], example: Example) -> Tensor:
    """Without supporting facts, the likeliest passage that holds the answer stands in for them,
    with the chain that led to it."""
    wanted = list(example.supporting)
    if not wanted:
        answers = [canonical(answer) for answer in example.answers if answer.strip()]
        texts = [canonical(document.content) for document in example.documents]
        holders = [doc for doc, text in enumerate(texts) if any(a in text for a in answers)]
        if not holders:
            return 0 * odds.sum()
        wanted = [max(holders, key=odds.tolist().__getitem__)]
        while parent[wanted[-1]] >= 0:
            wanted.append(parent[wanted[-1]])
    labels = torch.zeros_like(odds)
    labels[wanted] = 1
    return binary_cross_entropy_with_logits(odds, labels, reduction="sum")
