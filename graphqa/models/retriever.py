"""The retriever: a network that chooses passages from a question's graph, one after another."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, pad
from torch_geometric.data import Batch
from torch_geometric.utils import to_dense_batch

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.models.base import Model, Statistics, require
from graphqa.models.node_scorer import NodeScorer, Ranking
from graphqa.nn import GatedRGCNConv
from graphqa.registry import Names, Settings, register_model
from graphqa.storage.layout import Layout

_MATCHES = 5  # ways in which a passage matches a term; by all but the last it covers the term
_HEADS = 6
_NEVER = -1e4
_FOUND_DIRECTLY = 0.5  # of `walk_direct`
_LEAST_LIFT = 0.5  # the log-odds that an edge must add to count as the way to a passage
# The layers whose first inputs are the columns of a field.
_INPUTS = {
    "x": ["node_input.0.weight"],
    "walk_x": ["walk_input.weight"],
    "edge_attr": ["edge_input.weight", "edge_gate.weight", "message.0.weight"],
    "edge_type": ["conv.weight"],
}


class RetrieverSettings(Settings):
    graph: Literal["edges", "none"] = "edges"
    """With none it sees the same passages but no edge, which shows what the edges are worth."""
    channels: PositiveInt = 48
    """The width of the network."""
    steps: int = Field(default=5, ge=1, le=32)
    """How many passages are chosen in turn. The others are ranked as at the last step."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """On the states of the passages."""
    ignore: Names = ()
    """Features and edge types that it does not read, by name or by a pattern such as walk_*."""


class _Edges(NamedTuple):
    """Those of the types that the network reads. `places` are their positions in the graph."""

    source: Tensor
    target: Tensor
    types: Tensor
    attr: Tensor
    places: Tensor


class _Step(NamedTuple):
    """One choice of a passage from each graph.

    Attributes:
        logits: `[graphs, passages]`; `_NEVER` for padding and for those chosen before.
        alone: `[nodes, channels]`, each passage's state without the messages of those chosen.
        edges, messages: The places of the edges that leave the choice, and what they carry.
    """

    logits: Tensor
    alone: Tensor
    edges: Tensor | None = None
    messages: Tensor | None = None


@register_model("retriever")
class PassageRetriever(NodeScorer):
    """A passage is scored by what it has of the question, by what it adds to the passages chosen
    so far, and by the strongest messages that those send it. One round of message passing comes
    first, so that a passage knows where it leads.

    It learns on its own choices, wrong ones too, since those are what it will meet.
    """

    settings_type = RetrieverSettings
    needs_edges = False
    reads_by_name = True

    def __init__(self, settings: RetrieverSettings, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        require("matches" in layout.channels, "passage graphs", "--recipe retriever")
        self.reads = _without(layout.feature_names, settings.ignore)
        width, sizes = (
            settings.channels,
            layout.channels | {f: len(n) for f, n in self.reads.items()},
        )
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
            self.conv = GatedRGCNConv(width, sizes["edge_type"])
            self.message = _mlp(sizes["edge_attr"] + 2 * width + 2, 2 * width, width)
            self.received = nn.Linear(2 * width, width, bias=False)

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        gold = to_dense_batch(batch.y, batch.batch, batch_size=batch.num_graphs)[0]
        losses = gold.new_zeros(len(gold))
        for logits, *_ in self._steps(batch):
            is_open = logits > _NEVER
            wanted = (gold > 0) & is_open
            # Any supporting passage is a right choice; the second term makes the logits odds.
            missed = logits.logsumexp(1) - logits.masked_fill(~wanted, _NEVER).logsumexp(1)
            each = binary_cross_entropy_with_logits(logits, wanted.float(), reduction="none")
            losses = losses + missed * wanted.any(1) + 0.5 * (each * is_open).sum(1)
        return losses

    def score(self, batch: Batch) -> Tensor:
        """A passage has the logit of the step that chose it, or else that of the last step."""
        logits = torch.stack([step.logits for step in self._steps(batch)])
        last = ((logits > _NEVER).sum(0, keepdim=True) - 1).clamp(min=0)
        return logits.gather(0, last)[0][logits[0] > _NEVER]

    def rank(self, batch: Batch) -> Ranking:
        steps = self._steps(batch)
        chosen = [int(step.logits.argmax()) for step in steps]
        logits, alone = steps[-1].logits[0].clone(), steps[-1].alone.clone()
        for node, step in zip(chosen, steps, strict=True):
            logits[node], alone[node] = step.logits[0, node], step.alone[node]
        rest = logits.argsort(descending=True, stable=True).tolist()
        # Of passages that all matter, a chain begins with one that the question itself found.
        likely = [*takewhile(lambda node: logits[node] > 0, chosen)]
        first = [node for node in likely if batch.walk_x[node, 0] >= _FOUND_DIRECTLY][:1]
        nodes = list(dict.fromkeys(first + chosen + rest))
        ways = self._ways(batch, steps, alone, nodes)
        return Ranking(nodes, logits[nodes].sigmoid().tolist(), [ways.get(n, -1) for n in nodes])

    def start_from(self, other: Model) -> None:
        """Weights go with the names of their features. A new feature starts at no weight."""
        assert isinstance(other, PassageRetriever)
        weights, ours = other.state_dict(), self.state_dict()
        for field, layers in _INPUTS.items():
            old, axis = other.reads[field], int(field != "edge_type")
            for layer in {*layers} & weights.keys() & ours.keys():
                columns = weights[layer].unbind(axis)
                known, nothing = dict(zip(old, columns, strict=False)), torch.zeros_like(columns[0])
                named = [known.get(name, nothing) for name in self.reads[field]]
                named += columns[len(old) :]
                weights[layer] = torch.stack(named, axis) if named else ours[layer]
        self.load_state_dict(weights, strict=False)

    def _ways(
        self, batch: Batch, steps: list[_Step], alone: Tensor, nodes: list[int]
    ) -> dict[int, int]:
        """The way to a passage is the edge from an earlier one that alone lifts it the most.

        One that the question itself found has none, unless the lift is clear.
        """
        sent = [(s.edges, s.messages) for s in steps if s.edges is not None and len(s.edges)]
        if not sent:
            return {}
        edges, messages = (torch.cat(parts) for parts in zip(*sent, strict=True))
        source, target = batch.edge_index[:, edges]
        with_edge = alone[target] + self.received(messages.tile(2))
        lifts = (self.output(with_edge) - self.output(alone[target]))[:, 0]
        rank = edges.new_tensor(nodes).argsort()
        is_a_way = (lifts > _LEAST_LIFT) | (batch.walk_x[target, 0] < _FOUND_DIRECTLY)
        order = lifts.argsort()
        order = order[(is_a_way & (rank[source] < rank[target]))[order]]
        return dict(zip(target[order].tolist(), edges[order].tolist(), strict=True))

    def _columns(self, batch: Batch, field: str) -> Tensor:
        names, wanted = batch.feature_names[field][0], self.reads[field]
        if lacking := [name for name in wanted if name not in names]:
            raise GraphQAError(
                f"The run reads the feature '{lacking[0]}', which these graphs lack. Build them "
                "anew, with the builder that it was trained with."
            )
        return batch[field] if names == wanted else batch[field][:, [*map(names.index, wanted)]]

    def _edges(self, batch: Batch) -> _Edges:
        """Each graph numbers its own edge types."""
        ours, theirs = self.reads["edge_type"], batch.feature_names["edge_type"]
        numbers = [[ours.index(name) if name in ours else -1 for name in names] for names in theirs]
        longest = max(map(len, numbers))
        table = batch.batch.new_tensor([row + [-1] * (longest - len(row)) for row in numbers])
        types = table[batch.batch[batch.edge_index[0]], batch.edge_type]
        places = (types >= 0).nonzero()[:, 0]
        source, target = batch.edge_index.index_select(1, places)
        attr = self._columns(batch, "edge_attr").index_select(0, places)
        return _Edges(source, target, types[places], attr, places)

    def _encode(self, batch: Batch, edges: _Edges | None) -> Tensor:
        """What is known of each passage before any is chosen."""
        states = self.node_input(self._columns(batch, "x"))  # [nodes, channels]
        if edges:
            states = states + self.walk_input(self._columns(batch, "walk_x"))
            links = self.edge_input(edges.attr)  # [edges, channels]
            ahead = links + self.ahead(states).index_select(0, edges.target)
            states = states + _strongest(ahead, edges.source, torch.zeros_like(states))
            gates = self.edge_gate(edges.attr)[:, 0].sigmoid()
            states = self.conv(
                states, torch.stack([edges.target, edges.source]), edges.types, gates
            )
        return self.own(self.dropout(states))

    def _steps(self, graph: Batch) -> list[_Step]:
        edges = self._edges(graph) if self.settings.graph == "edges" else None
        own, owner, count = self._encode(graph, edges), graph.batch, graph.num_graphs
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
            if edges and number:
                whole = hidden + self.received(torch.cat([strongest, latest], dim=1))
            logits = matches.new_full(is_node.shape, _NEVER)
            logits = logits.masked_scatter(is_node, self.output(whole).to(logits.dtype))
            logits = logits.masked_fill(~is_open, _NEVER)
            odds, chosen = logits.detach().max(1)
            steps.append(_Step(logits, hidden))
            if number + 1 == self.settings.steps:
                break

            chance = odds.sigmoid()
            is_open = is_open.scatter(1, chosen[:, None], False)
            gained = chance[:, None, None] * matches[graphs, chosen, :, :-1]
            covered = covered + (1 - covered) * gained
            so_far = confidence[:, 0] + chance / 2
            confidence = torch.stack([so_far, chance, torch.full_like(chance, number / 2)], dim=1)
            if edges:
                taken = torch.where(odds > _NEVER, first_node + chosen, -1)
                leaving = (edges.source == taken[owner[edges.source]]).nonzero()[:, 0]
                here, there = edges.source[leaving], edges.target[leaving]
                ends = [edges.attr[leaving], whole[here].relu(), hidden[there].relu()]
                sent = self.message(torch.cat([*ends, confidence[owner[here], 1:]], dim=1)).relu()
                sent = sent * (0.2 + chance[owner[here], None])
                latest = _strongest(sent, there, torch.zeros_like(own))
                strongest = torch.maximum(strongest, latest)
                steps[-1] = _Step(logits, hidden, edges.places[leaving], sent)
        return steps

    @classmethod
    def objection(cls, example: Example, training: bool) -> str:
        if training and not (example.supporting or example.supporting_triples):
            return "it names no supporting passages, and a retriever learns from those."
        return ""


def _without(names: dict[str, list[str]], patterns: Sequence[str]) -> dict[str, list[str]]:
    kept = {field: names[field] for field in _INPUTS}
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for field in _INPUTS for name in names[field]):
            raise GraphQAError(
                f"The setting ignore has '{pattern}', which names nothing in {', '.join(_INPUTS)}. "
                "A graph's `feature_names` lists them."
            )
        kept = {f: [name for name in kept[f] if not fnmatchcase(name, pattern)] for f in kept}
    return kept


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def _strongest(messages: Tensor, nodes: Tensor, floor: Tensor) -> Tensor:
    """In each channel, the largest of a node's messages and its `floor`."""
    return floor.scatter_reduce(0, nodes[:, None].expand_as(messages), messages.to(floor), "amax")
