"""The retriever: a network that chooses passages from a question's graph, one after another."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_dense_batch

from graphqa.example import Example, Prediction
from graphqa.models.base import Model, Statistics, require
from graphqa.models.ranking import Ranker
from graphqa.nn import GatedRGCNConv
from graphqa.registry import Settings, register_model
from graphqa.storage.layout import Layout

_EDGE_TYPES = 4
_MATCHES = 5  # ways in which a passage matches a term; by all but the last it covers the term
_HEADS = 6
_NEVER = -1e4


class RetrieverSettings(Settings):
    graph: Literal["edges", "none"] = "edges"
    """With none it sees the same passages but no edge, which shows what the edges are worth."""
    channels: PositiveInt = 48
    """The width of the network."""
    steps: int = Field(default=5, ge=1, le=32)
    """How many passages are chosen in turn. The others are ranked as at the last step."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """On the states of the passages."""


@register_model("retriever")
class PassageRetriever(Model):
    """A passage is scored by what it has of the question, by what it adds to the passages chosen
    so far, and by the strongest messages that those send it. One round of message passing comes
    first, so that a passage knows where it leads.

    It learns on its own choices, wrong ones too, since those are what it will meet.
    """

    settings_type = RetrieverSettings
    needs_edges = False
    gives_answers = False

    def __init__(self, settings: RetrieverSettings, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        require("matches" in layout.channels, "passage graphs", "--recipe retriever")
        width, sizes = settings.channels, layout.channels
        self.terms = sizes["matches"] // _MATCHES
        self.node_input = _mlp(sizes["x"], width, width)
        self.term_weights = _mlp(sizes["term_x"] + 3 * (_MATCHES - 1), 16, _HEADS)
        self.own = nn.Linear(width, width)
        self.added = nn.Linear(_MATCHES * _HEADS, width, bias=False)
        self.progress = _mlp(_HEADS + 3, width, width)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = nn.Sequential(nn.ReLU(), _mlp(width, width, 1))
        if settings.graph == "edges":
            self.walk_input = nn.Linear(sizes["walk_x"], width, bias=False)
            self.edge_input = nn.Linear(sizes["edge_attr"], width)
            self.ahead = nn.Linear(width, width)
            self.edge_gate = nn.Linear(sizes["edge_attr"], 1)
            self.conv = GatedRGCNConv(width, _EDGE_TYPES)
            self.message = _mlp(sizes["edge_attr"] + 2 * width + 2, 2 * width, width)
            self.received = nn.Linear(2 * width, width, bias=False)

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        gold = to_dense_batch(batch.y, batch.batch, batch_size=batch.num_graphs)[0]
        losses = gold.new_zeros(len(gold))
        for logits in self.steps(batch):
            is_open = logits > _NEVER
            wanted = (gold > 0) & is_open
            # Any supporting passage is a right choice; the second term makes the logits odds.
            missed = logits.logsumexp(1) - logits.masked_fill(~wanted, _NEVER).logsumexp(1)
            each = binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
            losses = losses + missed * wanted.any(1) + 0.5 * (each * is_open).sum(1)
        return losses

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        """It writes no answer. The evidence is the chosen passages' positions in their corpus."""
        ranker, predictions = Ranker(self), []
        for graph, example in zip(batch.to_data_list(), examples, strict=True):
            chosen = graph.passage[ranker.rank(graph).nodes[: self.settings.steps]]
            predictions.append(Prediction(example.id, "", evidence=tuple(chosen.tolist())))
        return predictions

    def encode(self, graph: Data) -> Tensor:
        """What is known of each passage before any is chosen."""
        states = self.node_input(graph.x)  # [nodes, channels]
        if self.settings.graph == "edges":
            source, target = graph.edge_index
            states = states + self.walk_input(graph.walk_x)
            links = self.edge_input(graph.edge_attr)  # [edges, channels]
            ahead = links + self.ahead(states).index_select(0, target)
            states = states + _strongest(ahead, source, torch.zeros_like(states))
            gates = self.edge_gate(graph.edge_attr)[:, 0].sigmoid()
            states = self.conv(states, graph.edge_index.flip(0), graph.edge_type, gates)
        return self.own(self.dropout(states))

    def steps(self, graph: Batch) -> list[Tensor]:
        """Each step's logits `[graphs, passages]`; `_NEVER` for padding and for those chosen."""
        own, owner, count = self.encode(graph), graph.batch, graph.num_graphs
        has_edges, (source, target) = self.settings.graph == "edges", graph.edge_index
        matches, is_open = to_dense_batch(graph.matches, owner, batch_size=count)
        is_node = is_open.clone()
        matches = matches.unflatten(2, (self.terms, _MATCHES))  # [graphs, passages, terms, 5]
        by_kind = matches.transpose(2, 3).flatten(1, 2)
        term_x = graph.term_x.view(count, self.terms, -1)
        shares, graphs = term_x[..., :1], torch.arange(count, device=owner.device)
        first_node = is_node.sum(1).cumsum(0) - is_node.sum(1)

        covered = matches.new_zeros(count, self.terms, _MATCHES - 1)
        confidence = matches.new_zeros(count, 3)  # the sum of the choices' chances, the last, step
        strongest = latest = torch.zeros_like(own)
        steps = []
        for number in range(min(self.settings.steps, is_node.size(1))):
            # The terms beside those that are covered are the likeliest to name the next hop.
            around = pad(covered, (0, 0, 1, 1))
            seen = torch.cat([term_x, covered, around[:, :-2], around[:, 2:]], dim=2)
            weights = 2 * shares.sqrt() * self.term_weights(seen).sigmoid()  # [.., terms, heads]
            weights = weights * (1 - covered[..., :1] * (torch.arange(_HEADS) % 2).to(covered))
            added = (by_kind @ weights).view(count, is_node.size(1), -1)[is_node]
            progress = self.progress(torch.cat([weights.sum(1) / 3, confidence], dim=1))
            hidden = own + self.added(added) + progress.index_select(0, owner)
            whole = hidden
            if has_edges and number:
                whole = hidden + self.received(torch.cat([strongest, latest], dim=1))
            logits = matches.new_full(is_node.shape, _NEVER)
            logits = logits.masked_scatter(is_node, self.output(whole).to(logits.dtype))
            logits = logits.masked_fill(~is_open, _NEVER)
            odds, chosen = logits.detach().max(1)
            steps.append(logits)
            if number + 1 == self.settings.steps:
                break

            chance = odds.sigmoid()
            is_open = is_open.scatter(1, chosen[:, None], False)
            gained = chance[:, None, None] * matches[graphs, chosen, :, :-1]
            covered = covered + (1 - covered) * gained
            so_far = confidence[:, 0] + chance / 2
            confidence = torch.stack([so_far, chance, torch.full_like(chance, number / 2)], dim=1)
            if has_edges:
                taken = torch.where(odds > _NEVER, first_node + chosen, -1)
                leaving = (source == taken[owner[source]]).nonzero()[:, 0]
                here, there = source[leaving], target[leaving]
                ends = [graph.edge_attr[leaving], whole[here].relu(), hidden[there].relu()]
                sent = self.message(torch.cat([*ends, confidence[owner[here], 1:]], dim=1)).relu()
                sent = sent * (0.2 + chance[owner[here], None])
                latest = _strongest(sent, there, torch.zeros_like(own))
                strongest = torch.maximum(strongest, latest)
        return steps

    @classmethod
    def reads_paths(cls, settings: Any) -> bool:
        return False

    @classmethod
    def objection(cls, example: Example, training: bool) -> str:
        if training and not example.supporting:
            return "it names no supporting passages, and a retriever learns from those."
        return ""


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _strongest(messages: Tensor, nodes: Tensor, floor: Tensor) -> Tensor:
    """In each channel, the largest of a node's messages and its `floor`."""
    return floor.scatter_reduce(0, nodes[:, None].expand_as(messages), messages.to(floor), "amax")
