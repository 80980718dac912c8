"""The evidence network: where among some passages the answer lies, and what supports it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Batch
from torch_geometric.utils import cumsum, scatter, softmax, to_dense_batch

from graphqa.example import Example, Prediction
from graphqa.models.base import Highlight, Model, Statistics, Trace, require
from graphqa.nn import NOIC, BiLSTM, CliqueRelation, GatedCliqueConv, GraphQueryAttention
from graphqa.registry import Settings, register_model
from graphqa.storage.layout import Layout

_EDGE_TYPES, _CLIQUES = 8, 3
_STEP_TYPES, _LONGEST_PATH, _STEP_CHANNELS = 32, 4, 6
_ANSWER_FEATURES = 7
_SPAN_EDGE = 0.3  # an answer goes on while its words have this share of the best one's prior


class EvidenceSettings(Settings):
    channels: PositiveInt = Field(default=48, multiple_of=2)
    """The width of words and nodes."""
    hops: NonNegativeInt = 3
    """The rounds of the gated R-GCN."""
    edges: bool = True
    """false passes no messages, and hides the features that follow from the edges."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Of the nodes' and words' states."""
    input_dropout: float = Field(default=0.3, ge=0, lt=1)
    """Of the channels of the words' vectors, by which questions are soon memorised."""
    vector_dropout: float = Field(default=0.4, ge=0, lt=1)
    """The share of the passages' words that are known by their features alone in training."""
    path_dropout: float = Field(default=0.5, ge=0, lt=1)
    """The share of questions that lose their paths in training, so that no index is needed."""


class Scores(NamedTuple):
    """
    Attributes:
        prior: `[words]`, the probability that a word drawn from the answer is this one.
        absent: `[graphs]`, the rest of that probability: the passages do not spell the answer.
        support: `[nodes]`, for a sentence the log-odds that the answer rests on it.
    """

    prior: Tensor
    absent: Tensor
    support: Tensor
    states: Tensor
    relations: list[Any]
    word_graph: Tensor
    word_sentence: Tensor
    gate_inputs: tuple[Tensor, ...]


@register_model("evidence")
class EvidenceNetwork(Model):
    """Words are read beside the question and pooled into nodes. BAG's gated R-GCN runs over the
    nodes, and its graph-query attention then scores the words. ConceptNet's paths enter the words
    that they reach through NOIC's gate."""

    settings_type = EvidenceSettings
    needs_edges = False

    def __init__(self, settings: EvidenceSettings, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        sizes, width = layout.channels, settings.channels
        require("link_x" in sizes, "evidence graphs", "--recipe evidence")
        features = sizes["x"] + sizes["link_x"]
        self.dropout = nn.Dropout(settings.dropout)
        self.input_dropout = nn.Dropout(settings.input_dropout)
        self.from_vector = nn.Linear(sizes["word_vector"], width, bias=False)
        self.from_features = nn.Linear(sizes["word_x"], width)
        self.question = BiLSTM(width, width // 2)
        self.from_closest = nn.Linear(width, width, bias=False)
        self.steps = nn.Embedding(_STEP_TYPES, _STEP_CHANNELS, padding_idx=0)
        self.noic = NOIC(width, width + _LONGEST_PATH * _STEP_CHANNELS)
        nn.init.constant_(self.noic.gate_from_token.bias, 2)  # the gate starts nearly shut
        self.reading = nn.ModuleList(_Window(width, reach) for reach in (1, 2))
        self.node_input = nn.Linear(features + 2 * width, width)
        self.conv = GatedCliqueConv(width, _EDGE_TYPES + _CLIQUES, mean_per_relation=True)
        self.to_words = nn.Linear(width + features, 2 * width)
        self.attention = GraphQueryAttention(width)
        self.attended = nn.Linear(self.attention.out_channels, width)
        self.rereading = _Window(width, 1)
        self.word_output = nn.Linear(width, 1)
        self.absent_output = _perceptron(2 * width, width)
        self.support_output = _perceptron(width + features + 2, width)
        self.answer_input = nn.Linear(_ANSWER_FEATURES, width)
        self.citing_output = _perceptron(width + features + _ANSWER_FEATURES, width)

    def score(self, batch: Batch) -> Scores:
        graph = torch.repeat_interleave(batch.num_words)  # [words]
        asking, size, count = batch.word_doc < 0, batch.num_nodes, batch.num_graphs
        sentence, in_mention = batch.word_sentence + batch.ptr[graph], batch.word_mention >= 0
        mention = torch.where(in_mention, batch.word_mention + batch.ptr[graph], size)
        words, question, mask, gated = self._read(batch, graph, sentence)

        pooled = scatter(words, sentence, dim_size=size + 1, reduce="max")
        pooled = pooled + scatter(words[in_mention], mention[in_mention], 0, size + 1, "mean")
        gist = scatter(words[asking], graph[asking], dim_size=count, reduce="max")
        features = self._features(batch)
        inputs = [features, self.dropout(torch.cat([pooled[:-1], gist[batch.batch]], dim=1))]
        states, relations = self.node_input(torch.cat(inputs, dim=1)), self._relations(batch)
        for _ in range(self.settings.hops):
            states = self.conv(states, relations)

        # The question's words now know which passages have met them.
        question = question.index_put((mask,), states[batch.doc < 0], accumulate=True)
        known = torch.cat([self.dropout(states), features], dim=1)
        sent, named = nn.functional.pad(self.to_words(known), (0, 0, 0, 1)).chunk(2, dim=1)
        words = words + sent.index_select(0, sentence) + named.index_select(0, mention)
        attended = self.attended(self.attention(words, words, question, graph, mask))
        logits = self.word_output(self.rereading(words + attended.relu(), sentence))[:, 0]

        whole = scatter(states, batch.batch, dim_size=count, reduce="max")
        absent = self.absent_output(torch.cat([whole, gist], dim=1))[:, 0]
        logits = torch.cat([logits.masked_fill(asking, -1e4), absent]).float()
        shares = softmax(logits, torch.cat([graph, torch.arange(count).to(graph)]))
        prior = shares[:-count]
        mass = scatter(prior.detach(), sentence, dim_size=size)[:, None]
        support = self.support_output(torch.cat([known, mass, mass.sqrt()], dim=1))[:, 0]
        return Scores(prior, shares[-count:], support, states, relations, graph, sentence, gated)

    def cite(self, batch: Batch, scores: Scores, marks: Tensor) -> Tensor:
        """`support` once the answer is known. `marks` are the builder's `answer_marks`."""
        size, passage = batch.num_nodes, batch.doc + 1 + batch.ptr[batch.batch]
        own = scatter(marks, scores.word_sentence, dim_size=size).clamp(max=1)
        holds = own[:, 0] * (batch.doc >= 0)
        earliness = holds * (batch.number >= 0) / (batch.number + 2)
        summed = torch.stack([earliness, own[:, 1]], dim=1)
        best = scatter(summed, passage, reduce="max")[passage]
        asked = scatter(own[:, 0] - holds, batch.batch, reduce="max")[batch.batch]
        is_first = holds * (earliness == best[:, 0])
        told = torch.column_stack([own, is_first, best[:, 0] > 0, best[:, 1], asked])
        states = self.conv(scores.states + self.answer_input(told), scores.relations)
        inputs = torch.cat([self.dropout(states), self._features(batch), told], dim=1)
        return scores.support + self.citing_output(inputs)[:, 0]

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        scores, count = self.score(batch), batch.num_graphs
        # Any occurrence of the answer will do, but each of its words must be found.
        inside = batch.y[:, 0] > 0
        slots, slot = (batch.y[inside, 0].long() * count + scores.word_graph[inside]).unique(
            return_inverse=True
        )
        found = scatter(scores.prior[inside], slot, dim_size=len(slots)).clamp(min=1e-9)
        losses = scatter(-found.log(), slots % count, dim_size=count, reduce="mean")
        is_absent = torch.bincount(slots % count, minlength=count) == 0
        losses = losses - is_absent * scores.absent.clamp(min=1e-9).log()

        labels = batch.y.new_full((batch.num_nodes,), -1)
        labels[scores.word_sentence] = batch.y[:, 1]
        counted = (labels >= 0) & (batch.number >= 0)
        for odds in (scores.support, self.cite(batch, scores, batch.y[:, 2:])):
            errors = binary_cross_entropy_with_logits(odds.float(), labels, reduction="none")
            losses = losses + scatter(errors * counted, batch.batch, dim_size=count) / 2
        return losses

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        """With no reader, the answer is the run of words around the likeliest."""
        scores, predictions = self.score(batch), []
        for number, example in enumerate(examples):
            own = (scores.word_graph == number) & (batch.word_doc >= 0)
            prior, sentence, answer = scores.prior[own], scores.word_sentence[own], ""
            if len(prior):
                best = prior.argmax()
                run = ((prior < _SPAN_EDGE * prior[best]) | (sentence != sentence[best])).cumsum(0)
                inside = (run == run[best]) & (prior >= _SPAN_EDGE * prior[best])
                spans = batch.word_span[own][inside & (sentence == sentence[best])]
                text = example.documents[batch.word_doc[own][best]].content
                answer = text[spans[0, 0] : spans[-1, 1]]
            predictions.append(Prediction(example.id, answer))
        return predictions

    def trace(self, batch: Batch, example: Example, answer: str) -> Trace:
        places = batch.word_doc.tolist(), *batch.word_span.T.tolist()
        words = map(Highlight, *places, self.score(batch).prior.tolist())
        return Trace(text=[word for word in words if word.doc >= 0])

    def _read(self, batch: Batch, graph: Tensor, sentence: Tensor) -> tuple[Any, ...]:
        """The states of all words, the question's as a padded batch, its mask, and NOIC's input."""
        asking, first = batch.word_doc < 0, cumsum(batch.num_words)
        vectors = self.from_vector(self.input_dropout(batch.word_vector))
        if self.training:
            kept = asking | (torch.rand_like(vectors[:, 0]) >= self.settings.vector_dropout)
            vectors = vectors * kept[:, None]
        words = self.dropout(vectors) + self.from_features(batch.word_x)
        question, mask = to_dense_batch(words[asking], graph[asking], batch_size=batch.num_graphs)
        question = self.question(question, mask)
        words = words.index_put((asking,), question[mask], accumulate=True)

        unit = nn.functional.normalize(batch.word_vector, dim=1)
        closest = batch.word_closest + first[graph]
        cosine = (unit * unit[closest]).sum(1, keepdim=True).relu()
        echoes = self.from_closest(question).flatten(0, 1)
        words = words + cosine * echoes.index_select(0, graph * mask.size(1) + batch.word_closest)

        owner = torch.repeat_interleave(batch.num_reached)  # [reached words]
        reached, slots = batch.path_word + first[owner], batch.path_steps[..., 0] > 0
        if self.training:
            draws = torch.rand(batch.num_graphs, device=graph.device)
            slots = slots & (draws >= self.settings.path_dropout)[owner, None]
        paths = [question[owner[:, None], batch.path_root], self.steps(batch.path_steps).flatten(2)]
        gated = (words[reached, None], torch.cat(paths, dim=2), slots)
        words = words.index_copy(0, reached, self.noic(*gated)[:, 0])
        for window in self.reading:
            words = window(words, sentence)
        return words, question, mask, gated

    def _features(self, batch: Batch) -> Tensor:
        return torch.cat([batch.x, batch.link_x * self.settings.edges], dim=1)

    def _relations(self, batch: Batch) -> list[Any]:
        """The graph's own edge types, then the cliques: a sentence with its mentions, and the
        mentions of one entity within a passage and across passages."""
        if not self.settings.edges:
            return [batch.edge_index[:, :0]] * (_EDGE_TYPES + _CLIQUES)
        return [
            *(batch.edge_index[:, batch.edge_type == kind] for kind in range(_EDGE_TYPES)),
            CliqueRelation(same=(batch.batch, batch.sentence)),
            CliqueRelation(same=(batch.batch, batch.entity, batch.doc)),
            CliqueRelation(same=(batch.batch, batch.entity), different=(batch.doc,)),
        ]


class _Window(nn.Module):
    """A residual convolution over words, which does not reach past their sentence."""

    def __init__(self, channels: int, reach: int) -> None:
        super().__init__()
        self.reach, self.norm = reach, nn.LayerNorm(channels)
        self.own, self.before, self.after = (nn.Linear(channels, channels) for _ in range(3))

    def forward(self, words: Tensor, sentence: Tensor) -> Tensor:
        normed, reach = self.norm(words), self.reach
        together = (sentence[reach:] == sentence[:-reach])[:, None]
        update = self.own(normed)
        update[reach:] += self.before(normed[:-reach]) * together
        update[:-reach] += self.after(normed[reach:]) * together
        return words + update.relu()


def _perceptron(in_channels: int, channels: int) -> nn.Module:
    return nn.Sequential(nn.Linear(in_channels, channels), nn.ReLU(), nn.Linear(channels, 1))
