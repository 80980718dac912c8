"""BAG (Cao, Fang and Tao, 2019): chooses a candidate by reasoning over its mentions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric.data import Batch
from torch_geometric.utils import scatter, softmax

from graphqa.example import Example, Prediction, canonical
from graphqa.models.base import Highlight, Model, Statistics, Trace, recorded_calls, require
from graphqa.models.tensors import WordVectors, choice_mask, choose, padded
from graphqa.nn import BiLSTM, CliqueEdges, CliqueRelation, GatedCliqueConv, GraphQueryAttention
from graphqa.registry import Names, Settings, register_model
from graphqa.storage.layout import ENTITY_EDGES, Layout
from graphqa.text.tags import NER_TAGS, POS_TAGS

NUM_PRIORS = 12
_TAG_CHANNELS = 8
_OPENING_WORDS = 3  # of a question that names no relation
_UNMENTIONED = 1e-9  # the probability of a candidate that has no node


class BagSettings(Settings):
    channels: PositiveInt = Field(default=512, multiple_of=2)
    """The width of nodes and of the query's tokens, before tags."""
    hidden_channels: PositiveInt = 256
    """The width between the two output layers."""
    hops: NonNegativeInt = 5
    """Rounds of the gated R-GCN; 0 takes it away."""
    edge_types: int = Field(default=2, ge=1, le=3)
    """2: within and cross. 1: those two as one. 3: the complement too."""
    edge_groups: Names = ()
    """Fields of the nodes, such as sentence. Each adds an edge type between those that agree."""
    node_features: Names = ()
    """Fields that your own builder or transform gives the nodes, to be read as features."""
    mean_per_relation: bool = False
    """Average neighbours for each edge type rather than over all."""
    attention: Literal["both", "one-way", "none"] = "both"
    """Graph-query attention; one-way drops the summary of the nodes."""
    output_states: bool = False
    """Give the output layers the last hop's states too, not only the attention's result."""
    pooling: Literal["sum", "max"] = "sum"
    """How a candidate's probability follows from its mentions'."""
    use_contextual: bool = True
    """Read the contextual vectors."""
    use_tags: bool = True
    """Read the NER and POS tags, if the graphs have them."""
    use_place: bool = False
    """Tell each node its place relative to the question's subject."""
    use_document_hops: bool = True
    """Let that place say how many documents lie between the two."""
    use_prior: bool = False
    """Tell each node how often its candidate was the answer in training."""
    use_likeness: bool = False
    """Tell each node how close its vector is to the question's relation, and to the rest."""
    vector_scale: PositiveFloat = 1.0
    """Below 1, the many weights on word vectors learn more slowly than the rest."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """On the states of nodes."""
    vector_dropout: float = Field(default=0.2, ge=0, lt=1)
    """On the word vectors."""


@register_model("bag")
class Bag(Model):
    settings_type = BagSettings
    needs_candidates = needs_nodes = True
    needs_edges = False

    def __init__(self, settings: BagSettings, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        require(layout.entity_graph, "entity graphs", "--set entity_graph=true")
        for name in (*settings.edge_groups, *settings.node_features):
            require(name in layout.channels, f"a field '{name}'", "a builder that adds it")
        tagged = settings.use_tags and layout.tags
        width = settings.channels + 2 * _TAG_CHANNELS * tagged

        self.vectors = WordVectors(layout, settings.use_contextual)
        self.node_input = nn.Linear(self.vectors.out_channels, settings.channels)
        self.tags = _TagEmbedding() if tagged else None
        self.place_columns = [
            column
            for column, name in enumerate(layout.place_features)
            if settings.use_document_hops or not name.startswith("hop_")
        ]
        self.place_input = None
        if settings.use_place:
            self.place_input = nn.Linear(len(self.place_columns), settings.channels, bias=False)
        self.prior_input = None
        if settings.use_prior:
            self.prior_input = nn.Linear(NUM_PRIORS, settings.channels, bias=False)
        self.likeness_input = None
        if settings.use_likeness and settings.use_contextual and layout.contextual_layers:
            self.likeness_input = nn.Linear(4, settings.channels, bias=False)
        self.own_input = None  # stored runs know this layer and the last by these names
        if custom_channels := sum(layout.channels[name] for name in settings.node_features):
            self.own_input = nn.Linear(custom_channels, settings.channels, bias=False)
        self.conv = None
        if settings.hops:
            edge_types = settings.edge_types + len(settings.edge_groups)
            self.conv = GatedCliqueConv(width, edge_types, settings.mean_per_relation)
        self.attention, readout_width = None, width
        if settings.attention != "none":
            self.query_input = BiLSTM(self.vectors.out_channels, settings.channels // 2)
            self.attention = GraphQueryAttention(width, settings.attention == "both")
            readout_width = self.attention.out_channels + width * settings.output_states
        self.output = nn.Sequential(
            nn.Linear(readout_width, settings.hidden_channels),
            nn.Tanh(),
            nn.Linear(settings.hidden_channels, 1, bias=False),  # a softmax would cancel a bias
        )
        self.dropout = nn.Dropout(settings.dropout)

    @classmethod
    def gather_statistics(cls, settings: Any, examples: Iterable[Example]) -> Statistics:
        return count_answers(examples) if settings.use_prior else {}

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        return -self.choice_log_probabilities(batch, examples).gather(1, batch.y[:, None])[:, 0]

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        return choose(self.choice_log_probabilities(batch, examples).exp(), examples)

    def trace(self, batch: Batch, example: Example, answer: str) -> Trace:
        with recorded_calls(self, GraphQueryAttention) as calls:
            weights = self.mention_probabilities(batch, [example])
        places = zip(batch.doc.tolist(), batch.span.tolist(), weights.tolist(), strict=True)
        found = Trace(text=[Highlight(doc, start, end, w) for doc, (start, end), w in places])
        for attention, (states, _, query, _, mask) in calls:
            shares = attention.similarity(states[None], query, mask).softmax(2)[0]  # [nodes, words]
            found.question = (weights @ shares.float()).tolist()
        return found

    def choice_log_probabilities(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        mask = choice_mask(batch)  # [graphs, choices]
        choice = batch.batch * mask.size(1) + batch.entity
        mentions = self.mention_probabilities(batch, examples)
        pooled = scatter(mentions, choice, dim_size=mask.numel(), reduce=self.settings.pooling)
        scores = (pooled.view_as(mask) + _UNMENTIONED).log()
        return scores.masked_fill(~mask, -torch.inf).log_softmax(1)

    def mention_probabilities(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        features = self.node_features(batch, examples)  # [nodes, width]
        readout = states = self.reason(features, batch)  # [nodes, width]
        if self.attention is not None:
            query, query_mask = self.query_features(batch)  # [graphs, length, width]
            readout = self.attention(states, features, query, batch.batch, query_mask)
            if self.settings.output_states:
                readout = torch.cat([readout, states], dim=1)
        logits = self.output(self.dropout(readout))[:, 0].float()  # [nodes]
        return softmax(logits, batch.batch, num_nodes=batch.num_graphs)

    def node_features(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        features = self.node_input(self.read_vectors(batch.x))
        if self.place_input is not None:
            features = features + self.place_input(batch.place[:, self.place_columns])
        if self.prior_input is not None:
            rows = answer_priors(self.statistics, examples, counted=self.training)
            first_choice = batch.num_choices.cumsum(0) - batch.num_choices
            priors = self.prior_input(rows.to(batch.x))
            features = features + priors[first_choice[batch.batch] + batch.entity]
        if self.likeness_input is not None:
            features = features + self.likeness_input(_similarities(batch, examples))
        if self.own_input is not None:
            custom = torch.column_stack([batch[name] for name in self.settings.node_features])
            features = features + self.own_input(custom.float())
        if self.tags is not None:
            features = torch.cat([features, self.tags(batch.tags)], dim=1)
        return features

    def query_features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        words, mask = padded(self.read_vectors(batch.query_x), batch.query_length)
        query = self.query_input(words, mask)
        if self.tags is not None:
            tags, _ = padded(self.tags(batch.query_tags), batch.query_length)
            query = torch.cat([query, tags], dim=2)
        return query, mask

    def read_vectors(self, stored: Tensor) -> Tensor:
        vectors, scale = self.vectors(stored), self.settings.vector_scale
        if not (self.training and (rate := self.settings.vector_dropout)):
            return scale * vectors
        # On a CPU, `Dropout` and then a product would be a fifth of a step.
        return vectors * torch.rand_like(vectors).ge_(rate).mul_(scale / (1 - rate))

    def reason(self, states: Tensor, batch: Batch) -> Tensor:
        if self.conv is not None:
            relations = self.relations(batch)
            for _ in range(self.settings.hops):
                states = self.conv(states, relations)
        return states

    def relations(self, batch: Batch) -> list[CliqueRelation]:
        custom = [{"same": [name]} for name in self.settings.edge_groups]
        edges = CliqueEdges([*ENTITY_EDGES[: max(self.settings.edge_types, 2)], *custom])
        within, cross, *rest = edges.relations(batch)
        return [within | cross, *rest] if self.settings.edge_types == 1 else [within, cross, *rest]

    @classmethod
    def reads_paths(cls, settings: Any) -> bool:
        return False


def _similarities(batch: Batch, examples: Sequence[Example]) -> Tensor:
    """Cosines with the question's opening and with its rest; as they are, and less their mean."""
    query, mask = padded(normalize(batch.query_x), batch.query_length)
    words = [e.relation.count("_") + 1 if e.relation else _OPENING_WORDS for e in examples]
    opening = mask.cumsum(1) <= batch.query_length.new_tensor(words)[:, None]
    parts = normalize(torch.stack([opening, ~opening], 1).to(query.dtype) @ query, dim=2)
    graphs = zip(batch.x.split(batch.ptr.diff().tolist()), parts, strict=True)
    cosines = torch.cat([x @ part.T for x, part in graphs])  # [nodes, 2]
    cosines = cosines / batch.x.norm(dim=1, keepdim=True).clamp(min=1e-12)
    means = scatter(cosines, batch.batch, dim_size=batch.num_graphs, reduce="mean")
    return 4 * torch.cat([cosines, cosines - means[batch.batch]], dim=1)  # cosines vary little


class _TagEmbedding(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ner = nn.Embedding(len(NER_TAGS), _TAG_CHANNELS)
        self.pos = nn.Embedding(len(POS_TAGS), _TAG_CHANNELS)

    def forward(self, tags: Tensor) -> Tensor:
        return torch.cat([self.ner(tags[:, 0]), self.pos(tags[:, 1])], dim=1)


def count_answers(examples: Iterable[Example]) -> dict[str, dict[str, int]]:
    """How often each candidate was offered in training, and how often it was the answer."""
    offers: Counter[str] = Counter()
    wins: Counter[str] = Counter()
    for example in examples:
        offers.update(_all_keys(example, example.choices))
        wins.update(_all_keys(example, map(canonical, example.answers)))
    return {"offers": offers, "wins": wins}


def answer_priors(
    counts: dict[str, dict[str, int]], examples: Sequence[Example], *, counted: bool
) -> Tensor:
    """`[choices, NUM_PRIORS]`, for the choices of one example after another.

    Args:
        counted: The examples are among those counted. Each one's own part is then taken out again,
            or the features would give its answer away in training and be trusted too much.
    """
    all_wins, all_offers = counts["wins"], counts["offers"]
    won, offered = [], []
    for example in examples:
        counted_wins = _all_keys(example, map(canonical, example.answers)) if counted else set()
        keys = [key for choice in example.choices for key in _keys(example, choice)]
        won += [all_wins.get(key, 0) - (key in counted_wins) for key in keys]
        offered += [all_offers.get(key, 0) for key in keys]
    wins, offers = torch.from_numpy(np.array([won, offered], dtype=float))
    losses = (offers - int(counted) - wins).clamp(min=0)
    features = [wins.log1p() / 2, losses.log1p() / 2, wins / (wins + losses + 1)]
    return torch.stack(features, dim=1).view(-1, NUM_PRIORS)


def _keys(example: Example, choice: str) -> list[str]:
    """The name and its last word (`punk rock` is a `rock`), for this relation and for any."""
    relation, last_word = example.relation, choice.rpartition(" ")[2]
    return [f"{relation}|{choice}", f"{relation}|* {last_word}", f"*|{choice}", f"*|* {last_word}"]


def _all_keys(example: Example, choices: Iterable[str]) -> set[str]:
    return {key for choice in choices for key in _keys(example, choice)}
