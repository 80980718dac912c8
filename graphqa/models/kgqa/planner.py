"""Reads from a question which topics it is about, and what it asks for at each hop from them."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from graphqa.knowledge.lexicon import OTHER, TOPIC, Lexicon, masked, words_of
from graphqa.knowledge.naming import spaced
from graphqa.knowledge.subgraph import Topic
from graphqa.models.kgqa.search import MOST, SELECTIONS
from graphqa.nn.lstm import BiLSTM
from graphqa.registry import Settings

_GAIN = 3  # on what starts out faint, since a few hundred questions give few steps to learn in
_MAX_CLASS_NAMES = 3
_DOUBT_GAIN = 6
_WORTH_TRYING = 0.01  # the least probability of a selection or a count
_WORD_BUCKETS = 4096
#: What a reading pays, in nats, for each class that the question names and it does not touch.
UNCOVERED = 3.0


class KGQASettings(Settings):
    adjustable = frozenset({"beam", "least_probability", "wording"})

    learned: bool = True
    """If false, nothing is trained: relations are chosen by how like the words their names are."""
    hops: int = Field(default=3, ge=1, le=5)
    """The most steps from the question's entity to an answer."""
    beam: PositiveInt = 64
    """The most readings of a question that are followed at each hop."""
    least_probability: float = Field(default=0.2, ge=0, le=1)
    """An answer that is less likely is declined."""
    wording: float = Field(default=3.0, ge=0)
    """How much a reading's fit to the words, as with no training, adds to what was learned."""
    channels: PositiveInt = 48
    """The width of each direction of the LSTM that reads the question."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """On word vectors and states."""
    word_dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of words whose vectors are hidden in training."""


class Plan(NamedTuple):
    """The log-probability of each choice that a reading makes, for each topic.

    A *slot* is one hop of a path of one length: 1 of 1, 1 of 2, 2 of 2, 1 of 3, and so on.
    """

    nothing: Tensor  # [topics, 1]: zero, for a choice that is not made
    used: Tensor  # [topics, 2]: that no topic of its name is used, and that this one is
    length: Tensor  # [topics, hops]
    relation: Tensor  # [topics, slots, 2, edge types]: as any step, and as one that turns back
    returns: Tensor  # [topics, 2]: whether a path may come back to its topic
    selection: Tensor  # [topics, slots, selections]
    key: Tensor  # [topics, slots, 2, edge types]: of a selection by value, and by triples
    counts: Tensor  # [topics, 2]
    answerable: Tensor  # [topics, 2]: whether any reading gives just what is asked

    def table(self) -> Tensor:
        """`[topics, choices]`"""
        return torch.cat([part.flatten(1) for part in self], 1)

    def offsets(self) -> dict[str, int]:
        """Where each field begins in a row of the table."""
        sizes = np.cumsum([0, *(part[0].numel() for part in self)]).tolist()
        return dict(zip([*self._fields, "end"], sizes, strict=True))


class Planner(nn.Module):
    """Reads a question with an LSTM, once for each topic, and weighs every choice of `Plan`."""

    def __init__(self, settings: KGQASettings, lexicon: Lexicon) -> None:
        super().__init__()
        self._lexicon, self._word_dropout = lexicon, settings.word_dropout
        hops, width = settings.hops, 2 * settings.channels
        self.relations: Tensor
        self.register_buffer("relations", torch.from_numpy(lexicon.relations), persistent=False)
        self.dropout = nn.Dropout(settings.dropout)
        self.embed = nn.Linear(lexicon.channels, width)
        self.marks = nn.Linear(3, width, bias=False)
        self.lstm = BiLSTM(width, settings.channels)
        # A slot is known by its distance from each end, so paths of all lengths learn together.
        slots = [(hop, hops + last - hop) for last in range(hops) for hop in range(last + 1)]
        self.slots: Tensor
        self.register_buffer("slots", F.one_hot(torch.tensor(slots)).sum(1).float(), False)
        self.attend = nn.Linear(width, 2 * hops)
        self.keys = nn.Linear(self.relations.size(1), 2 * width)
        self.trust = nn.Parameter(torch.tensor(4.0))  # in the similarity of words and names
        self.direction = nn.Linear(width, 2 * hops)
        self.turn = nn.Linear(width, len(slots))
        self.whole = nn.Linear(width, hops + 2)
        self.topic_class = nn.Linear(lexicon.channels + 1, width, bias=False)
        self.attend_selection = nn.Linear(width, 2 * hops, bias=False)
        self.selection = nn.Linear(width, len(SELECTIONS) - 1)
        self.selection_keys = nn.Linear(self.relations.size(1), 4 * width, bias=False)
        self.outcome = nn.Linear(width, 2)
        self.word_doubt = nn.EmbeddingBag(_WORD_BUCKETS, 1, mode="sum")
        nn.init.zeros_(self.word_doubt.weight)
        for layer in (self.whole, self.outcome):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        nn.init.constant_(self.selection.bias, -2)

    def forward(self, questions: Sequence[str], topics: Sequence[Sequence[Topic]]) -> Plan:
        """A row for each topic of each question in turn."""
        device, pairs = self.relations.device, [*zip(questions, topics, strict=True)]
        texts = [masked(question, every, topic) for question, every in pairs for topic in every]
        vectors, similarity = (
            pad_sequence([*map(torch.from_numpy, part)], batch_first=True).to(device)
            for part in zip(*self._lexicon.look_up(texts), strict=True)
        )  # [topics, words, channels], [topics, words, relations]
        lengths, size = torch.tensor([len(text) for text in texts]), vectors.size(1)
        padding = (torch.arange(size) >= lengths[:, None]).to(device)[..., None]
        flags = [[(w == TOPIC, w == OTHER) for w in [*text, *[""] * size][:size]] for text in texts]
        marks = torch.cat([vectors.new_tensor(flags), similarity.amax(2, keepdim=True)], 2)
        vectors = F.dropout1d(vectors * vectors.size(2) ** 0.5, self._word_dropout, self.training)
        classes = np.array([self._class_vector(topic) for every in topics for topic in every], "f4")
        words = self.dropout(self.embed(vectors).tanh()) + _GAIN * self.marks(marks)
        words = (
            words + marks[..., :1] * self.topic_class(vectors.new_tensor(classes)).tanh()[:, None]
        )
        states = self.lstm(words, ~padding[..., 0]) * _GAIN
        pooled = self.dropout(states.masked_fill(padding, -torch.inf).amax(1))

        def attended(layer: nn.Linear) -> tuple[Tensor, Tensor, Tensor]:
            """For each slot: the states, the words with them, and each relation's similarity."""
            logits = (layer(states) @ self.slots.T).masked_fill(padding, -torch.inf)
            attention = logits.softmax(1).mT  # [topics, slots, words]
            read = attention @ states
            return read, attention @ words + read, self.trust * attention @ similarity

        read, both, similar = attended(self.attend)
        shared, signed = self.keys(self.relations).chunk(2, 1)  # [relations, width]
        named = both @ shared.T + similar
        lean = read @ signed.T + (self.direction(pooled) @ self.slots.T)[..., None]
        relation = torch.stack([named + lean, named - lean], 3).flatten(2).float().log_softmax(2)
        turn = self.turn(pooled).float()[..., None]
        is_first = self.slots[:, :1] > 0  # such a step has none to turn back along
        onward = torch.where(is_first, relation, relation + F.logsigmoid(-turn))

        _, both, similar = attended(self.attend_selection)
        keys = self.selection_keys(self.relations).view(len(self.relations), 2, 2, -1)
        key = torch.einsum("tsw,rkdw->tskrd", both, keys) + similar[:, :, None, :, None]
        whole, outcome = self.whole(pooled).float(), self.outcome(pooled).float()
        # One word, such as `total`, may put a question beyond all readings.
        buckets = [crc32(word.encode()) % _WORD_BUCKETS for text in texts for word in text]
        starts = (lengths.cumsum(0) - lengths).to(device)
        doubt = self.word_doubt(starts.new_tensor(buckets), starts)[:, 0].float()
        return Plan(
            nothing=whole.new_zeros(len(whole), 1),
            used=_topic_choices(whole[:, 1], topics),
            length=whole[:, 2:].log_softmax(1),
            relation=torch.stack([onward, torch.logaddexp(onward, F.logsigmoid(turn))], 2),
            returns=_no_or_yes(whole[:, 0] - 1),
            selection=F.pad(self.selection(self.dropout(both)).float(), (1, 0)).log_softmax(2),
            key=key.flatten(3).float().log_softmax(3),
            counts=_no_or_yes(outcome[:, 0] - 2),
            answerable=_no_or_yes(outcome[:, 1] + 2 - _DOUBT_GAIN * doubt),
        )

    def _class_vector(self, topic: Topic) -> np.ndarray:
        """What the topic's classes are called, and whether it is a class itself."""
        lexicon, first = self._lexicon, topic.entities[:1]
        classes = first if topic.is_class else lexicon.schema.classes_of(first[0])
        names = lexicon.graph.names(classes[:_MAX_CLASS_NAMES])
        [(vectors, _)] = lexicon.look_up([words_of(" ".join(map(spaced, names)))])
        return np.append(vectors.mean(0), topic.is_class) * lexicon.channels**0.5


def _no_or_yes(logits: Tensor) -> Tensor:
    return F.logsigmoid(torch.stack([-logits, logits], 1))


def _topic_choices(relevance: Tensor, topics: Sequence[Sequence[Topic]]) -> Tensor:
    """Topics of one name are rivals: a reading uses one of them, or none."""
    places = [(number, *topic.span) for number, every in enumerate(topics) for topic in every]
    rivals = torch.tensor([[a == b for b in places] for a in places], device=relevance.device)
    logits = relevance + relevance.new_tensor([t.prior for every in topics for t in every])
    total = F.pad(torch.where(rivals, logits, -torch.inf), (1, 0)).logsumexp(1)
    return torch.stack([-total / rivals.sum(1), logits - total], 1)


def choices(
    readings: np.ndarray, topics: Sequence[Topic], at: dict[str, int], length: np.ndarray | None
) -> np.ndarray:
    """`[readings, lengths, choices]`: the places of each reading's choices in its topics' table.

    Args:
        at: The plan's `offsets`.
        length: Each length that the main path may come to have, or None if it is whole.
    """
    types, used = readings["types"][:, None], readings["used"][:, None, :, None]
    hop, is_step = np.arange(types.shape[3]), types >= 0  # [readings, 1, topics, hops]
    is_main = (readings["main"][:, None] == np.arange(len(topics)))[:, None, :, None]
    lengths = is_step.sum(3, keepdims=True)
    if length is not None:
        lengths = np.where(is_main, length[:, None, None], lengths)
    slots = lengths * (lengths - 1) // 2 + hop
    size = (at["returns"] - at["relation"]) // (len(hop) * (len(hop) + 1))  # edge types
    turns = (types == types[..., hop - 1] ^ 1) & (hop > 0)
    selections = readings["selections"][:, None, None] * is_main
    keys = (2 * slots + (selections >= MOST)) * size + readings["keys"][:, None, None]
    # The last hop of a beginning may yet get a selection.
    is_open = is_main & (hop == is_step.sum(3, keepdims=True) - 1) & (length is not None)
    parts = [
        used * (at["used"] + 1),
        used * (at["length"] + lengths - 1),
        is_step * (at["relation"] + (2 * slots + turns) * size + types),
        (is_step & ((selections > 0) | ~is_open))
        * (at["selection"] + slots * len(SELECTIONS) + selections),
        (selections > 0) * (at["key"] + keys),
    ]
    if length is None:
        rivals = np.array([[a.span == b.span for b in topics] for a in topics])
        parts.append(~(readings["used"] @ rivals)[:, None, :, None] * at["used"])
        parts.append(used * (at["counts"] + is_main * readings["counts"][:, None, None, None]))
    wide = np.zeros_like(lengths)
    places = np.concatenate([part + wide for part in parts], 3)
    places += at["end"] * np.arange(len(topics))[:, None]
    return places.reshape(*places.shape[:2], places.shape[2] * places.shape[3])


def uncovered(readings: np.ndarray, topics: Sequence[Topic]) -> np.ndarray:
    """How many of the classes that the question names play no part in each reading."""
    missed = np.zeros(len(readings))
    for number, topic in enumerate(topics):
        if topic.is_class:
            named = readings["used"][:, [other.span == topic.span for other in topics]].any(1)
            missed += ~named & (readings["covered"] >> number & 1 == 0)
    return missed


class PlanScorer:
    """Scores a reading by its log-probability, given the rows of one question's topics."""

    margin = slack = 5.0

    def __init__(self, table: np.ndarray, at: dict[str, int], topics: Sequence[Topic]) -> None:
        self._table, self._at, self._topics = table, at, topics
        self.returns = (table[:, at["returns"]] < table[:, at["returns"] + 1]).astype(np.int64)
        plain = table[:, at["selection"] : at["key"] : len(SELECTIONS)]
        self.selects = bool(plain.min() < -_WORTH_TRYING)
        self.counts = bool(table[:, at["counts"] + 1].max() > np.log(_WORTH_TRYING))

    def __call__(self, readings: np.ndarray, finished: bool) -> np.ndarray:
        if finished:
            scores = self._table.take(choices(readings, self._topics, self._at, None)).sum(2)
            return scores[:, 0] - UNCOVERED * uncovered(readings, self._topics)
        hops = (readings["types"][np.arange(len(readings)), readings["main"]] >= 0).sum(1)
        lengths = np.arange(hops.max(initial=1), readings["types"].shape[2] + 1)
        scores = self._table.take(choices(readings, self._topics, self._at, lengths)).sum(2)
        return np.logaddexp.reduce(scores, 1)

    def confidence(self, readings: np.ndarray) -> float:
        """That one of these whole readings is meant, given that some topic is."""
        some_topic = -np.expm1(self._table[:, self._at["used"]].sum())
        answerable = self._table[readings["main"], self._at["answerable"] + 1]
        # A kind of question that training could answer only half the time was answered by chance.
        chances = np.exp(readings["score"]) * (2 * np.exp(answerable) - 1).clip(0)
        return min(float(chances.sum() / max(some_topic, 1e-30)), 1.0)
