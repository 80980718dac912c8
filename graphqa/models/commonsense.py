"""Chooses an answer from the question, the choice, and the knowledge graph between the two."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import batch_norm, normalize
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphqa.example import Example, Prediction, canonical
from graphqa.models.base import Model, Statistics, require
from graphqa.models.pair_encoder import PairEncoder
from graphqa.models.tensors import choose, padded
from graphqa.nn import GatedRGCNConv, GraphQueryAttention
from graphqa.registry import Settings, register_model
from graphqa.storage.layout import Layout
from graphqa.text.encoders import Encoder

_CHOICE, _CONCEPT, _NEIGHBOUR = _ROLES = range(3)
_TRIPLES_SHOWN = 3


class CommonsenseSettings(Settings):
    graph: Literal["full", "none", "shuffled"] = "full"
    """Ablations: none keeps the choices alone; shuffled deals their subgraphs out at random."""
    channels: PositiveInt = 32
    """The width of nodes and of the question's words."""
    hops: NonNegativeInt = 2
    """Rounds of the gated R-GCN; 0 takes it away."""
    max_relations: NonNegativeInt = 12
    """So many of the commonest relations get weights of their own. The rest share theirs."""
    vector_scale: PositiveFloat = 1.0
    """Below 1, the many weights on the encoder's vectors learn more slowly than the rest."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On the states of nodes."""
    fine_tune: bool = False
    """Also train the encoder, on each question joined with each choice. Far slower."""
    fine_tune_rate: PositiveFloat = 0.005
    """Its learning rate, as a share of learning_rate."""


class _Graph(NamedTuple):
    """What an ablation leaves of a batch."""

    nodes: Tensor | slice
    edge_index: Tensor
    edge_type: Tensor
    owner: Tensor  # [nodes], the node of the choice that each speaks for; any for a concept


@register_model("commonsense")
class Commonsense(Model):
    """A choice's score is its own node's and the sum of its neighbours'."""

    settings_type = CommonsenseSettings
    needs_candidates = True
    needs_edges = False
    needs_parts = ("word_encoder",)

    def __init__(
        self,
        settings: CommonsenseSettings,
        layout: Layout,
        statistics: Statistics,
        word_encoder: Encoder,
    ) -> None:
        super().__init__(settings, layout, statistics)
        built = {"role", "choice", "features"} <= layout.channels.keys()
        require(built, "the subgraphs of choices", "--recipe commonsense --knowledge INDEX")
        channels, vectors = settings.channels, layout.channels["x"]
        roles = _ROLES[: 1 if settings.graph == "none" else None]
        self.features = nn.ModuleList(
            _Features(layout.channels["features"], channels) for _ in roles
        )
        self.vectors = nn.Linear(vectors, channels, bias=False)
        self.words = nn.Linear(vectors, channels)
        self.products = nn.Linear(vectors, channels, bias=False)
        self.pairs = None
        if settings.fine_tune:
            self.pairs = PairEncoder(word_encoder, settings.fine_tune_rate, channels)
        # Types come in pairs: `same` and `resembles`, then each relation and its reverse.
        edge_types = min(len(layout.concept_relations), 2 * settings.max_relations + 4)
        self.conv = None
        if settings.hops and settings.graph != "none":
            self.conv = GatedRGCNConv(channels, edge_types)
        self.attention = GraphQueryAttention(channels)
        self.output = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(self.attention.out_channels + channels, channels),
            nn.GELU(),
            nn.Linear(channels, 1, bias=False),
        )

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        log_probabilities, _ = self.score(batch, examples)
        return -log_probabilities.gather(1, batch.y[:, None])[:, 0]

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        log_probabilities, votes = self.score(batch, examples)
        predictions = choose(log_probabilities.exp(), examples)
        if self.settings.graph != "full":
            return predictions
        is_neighbour, sizes = batch.role == _NEIGHBOUR, [len(triples) for triples in batch.triples]
        columns = (column[is_neighbour].split(sizes) for column in (votes, batch.choice))
        return [
            replace(prediction, triples=_best_triples(example, prediction.answer, *row))
            for example, prediction, *row in zip(
                examples, predictions, batch.triples, *columns, strict=True
            )
        ]

    def score(self, batch: Batch, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Log-probabilities `[graphs, choices]`, and what each node adds to its choice's score."""
        graph, scale = self._ablated(batch, examples), self.settings.vector_scale
        x, role, graph_of = (batch[name][graph.nodes] for name in ("x", "role", "batch"))
        words, word_mask = padded(batch.query_x, batch.query_length)
        is_choice = role == _CHOICE

        inputs = scale * self.vectors(x).float()  # [nodes, channels]
        for kind, layer in enumerate(self.features):
            inputs[role == kind] += layer(batch.features[graph.nodes][role == kind])
        # Products of unit vectors' channels are smaller than the channels by this root.
        products = x[is_choice] * normalize(words.sum(1))[graph_of[is_choice]] * x.size(1) ** 0.5
        inputs[is_choice] += scale * self.products(products)
        if self.pairs is not None:
            inputs[is_choice] += self.pairs(examples, self.counts)

        states = inputs
        if self.conv is not None:
            shared = self.conv.num_relations - 2 + graph.edge_type % 2
            for _ in range(self.settings.hops):
                states = self.conv(states, graph.edge_index, graph.edge_type.minimum(shared))
        attended = self.attention(states, inputs, scale * self.words(words), graph_of, word_mask)
        votes = self.output(torch.cat([attended, states], dim=1))[:, 0].float()  # [nodes]

        is_concept = role == _CONCEPT
        concepts = graph_of[is_concept].bincount(minlength=batch.num_graphs).clamp(min=1)
        votes = votes * torch.where(is_choice, 1, concepts[graph_of] ** -0.5 * ~is_concept)
        sums = scatter(votes, graph.owner, dim_size=len(votes))[is_choice]
        scores, mask = padded(sums, batch.num_choices)
        return scores.masked_fill(~mask, -torch.inf).log_softmax(1), votes

    def _ablated(self, batch: Batch, examples: Sequence[Example]) -> _Graph:
        is_choice = batch.role == _CHOICE
        place = torch.arange(batch.num_nodes, device=is_choice.device)
        if self.settings.graph == "none":
            no_edges = batch.edge_index[:, :0], batch.edge_type[:0]
            return _Graph(is_choice, *no_edges, place[: int(is_choice.sum())])
        if self.settings.graph == "shuffled":
            # Any order is as likely, the true one too. If a choice never kept its own subgraph,
            # a good one would tell against it.
            orders = [
                random.Random(example.question).sample(range(size), size)
                for example, size in zip(examples, batch.num_choices.tolist(), strict=True)
            ]
            dealt = place.new_tensor([choice for order in orders for choice in order])
            place[is_choice] = batch.ptr[batch.batch[is_choice]] + dealt
        owner = batch.ptr[batch.batch] + batch.choice.clamp(min=0)
        owner = torch.where(is_choice, owner, place[owner])
        return _Graph(slice(None), place[batch.edge_index], batch.edge_type, owner)

    def saved_state(self) -> dict[str, Tensor]:
        """Without the pretrained weights that fine-tuning starts from, which stay outside."""
        frozen = {name for name, weight in self.named_parameters() if not weight.requires_grad}
        return {name: value for name, value in self.state_dict().items() if name not in frozen}


class _Features(nn.Module):
    """Standardises first, since one encoder's cosines spread ten times as far as another's."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(in_channels, affine=False)
        self.linear = nn.Linear(in_channels, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        learns = self.training and len(features) > 1  # one row has no variance
        mean, variance = self.norm.running_mean, self.norm.running_var
        return self.linear(batch_norm(features, mean, variance, training=learns, eps=1e-4))


def _best_triples(
    example: Example, answer: str, triples: list[list[str]], votes: Tensor, choices: Tensor
) -> tuple[tuple[str, str, str], ...]:
    """The triples that spoke for the answer the most."""
    order = votes.argsort(descending=True, stable=True)
    best = order[choices[order] == example.choices.index(canonical(answer))].tolist()
    distinct = dict.fromkeys(
        (head, relation, tail) for head, relation, tail in map(triples.__getitem__, best)
    )
    return tuple(distinct)[:_TRIPLES_SHOWN]
