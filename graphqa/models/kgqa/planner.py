"""Reads from a question how many hops it asks for, and which relation at each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from graphqa.models.kgqa.wording import OTHER, TOPIC, Lexicon
from graphqa.nn.lstm import BiLSTM
from graphqa.registry import Settings

_NEVER = -1e9
_GAIN = 3  # on what starts out faint, since a few hundred questions give few steps to learn in


class KGQASettings(Settings):
    adjustable = frozenset({"beam"})

    learned: bool = True
    """If false, nothing is trained: relations are chosen by their names' likeness to the words."""
    hops: int = Field(default=3, ge=1, le=5)
    """The most steps from the question's entity to an answer."""
    beam: PositiveInt = 64
    """The most paths that are opened from an entity, best first."""
    channels: PositiveInt = 48
    """The width of each direction of the LSTM that reads the question."""
    dropout: float = Field(default=0.3, ge=0, lt=1)
    """On word vectors and states."""
    word_dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of words whose vectors are hidden in training."""


class Taught(NamedTuple):
    """Paths from one topic to the gold answers: a row for each."""

    types: np.ndarray  # [paths, hops], padded with -1
    returns: np.ndarray  # 1, 0, or -1 for either
    weights: np.ndarray  # logarithms


class Plan(NamedTuple):
    """What the question asks for, as log-probabilities, for each topic.

    A *slot* is one hop of a path of one length: 1 of 1, 1 of 2, 2 of 2, 1 of 3, and so on.
    """

    length: Tensor  # [topics, hops]
    relation: Tensor  # [topics, slots, edge types]
    turn: Tensor  # [topics, slots]: the logit of going back along the last relation
    returns: Tensor  # [topics]: the logit that a path may come back to its topic
    relevance: Tensor  # [topics]: what to add to its prior


class Planner(nn.Module):
    """Reads a question with an LSTM, and weighs every relation for each slot of `Plan`."""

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
        self.trust = nn.Parameter(torch.tensor(4.0))  # in the likeness of words and names
        self.direction = nn.Linear(width, 2 * hops)
        self.turn = nn.Linear(width, len(slots))
        self.whole = nn.Linear(width, hops + 2)
        nn.init.zeros_(self.whole.weight)
        nn.init.zeros_(self.whole.bias)

    def forward(self, texts: Sequence[Sequence[str]]) -> Plan:
        device = self.relations.device
        vectors, likeness = (
            pad_sequence([*map(torch.from_numpy, part)], batch_first=True).to(device)
            for part in zip(*self._lexicon.look_up(texts), strict=True)
        )  # [topics, words, channels], [topics, words, relations]
        lengths, size = torch.tensor([len(text) for text in texts]), vectors.size(1)
        padding = (torch.arange(size) >= lengths[:, None]).to(device)[..., None]
        flags = [[(w == TOPIC, w == OTHER) for w in [*text, *[""] * size][:size]] for text in texts]
        marks = torch.cat([vectors.new_tensor(flags), likeness.amax(2, keepdim=True)], 2)
        vectors = F.dropout1d(vectors * vectors.size(2) ** 0.5, self._word_dropout, self.training)
        words = self.dropout(self.embed(vectors).tanh()) + _GAIN * self.marks(marks)
        states = self.lstm(words, ~padding[..., 0]) * _GAIN

        logits = (self.attend(states) @ self.slots.T).masked_fill(padding, -torch.inf)
        attention = logits.softmax(1).mT  # [topics, slots, words]
        pooled = self.dropout(states.masked_fill(padding, -torch.inf).amax(1))
        read = attention @ states
        shared, signed = self.keys(self.relations).chunk(2, 1)  # [relations, width]
        named = (attention @ words + read) @ shared.T + self.trust * attention @ likeness
        lean = read @ signed.T + (self.direction(pooled) @ self.slots.T)[..., None]
        relation = torch.stack([named + lean, named - lean], 3).flatten(2).float()
        whole = self.whole(pooled).float()
        return Plan(
            length=whole[:, 2:].log_softmax(1),
            relation=relation.log_softmax(2),
            turn=self.turn(pooled).float(),
            returns=whole[:, 0] - 1,
            relevance=whole[:, 1],
        )


def log_likelihood(plan: Plan, taught: Sequence[Taught]) -> Tensor:
    """The log of the weighed sum of each topic's paths' probabilities."""
    types, returns, weights = (
        pad_sequence([*map(torch.from_numpy, part)], True, padding).to(plan.length.device)
        for part, padding in zip(zip(*taught, strict=True), (0, -1, _NEVER), strict=True)
    )  # [topics, paths, hops], [topics, paths], [topics, paths]
    lengths, hops = (types >= 0).sum(2), torch.arange(types.size(2), device=types.device)
    slots = (lengths * (lengths - 1) // 2)[..., None] + hops
    rows = torch.arange(len(types), device=types.device)[:, None, None]
    steps, turn = plan.relation[rows, slots, types], plan.turn[rows, slots]
    turning = F.logsigmoid(turn).masked_fill(types != types.roll(1, 2) ^ 1, _NEVER)
    steps = steps.where(hops == 0, torch.logaddexp(steps + F.logsigmoid(-turn), turning))
    returning = F.logsigmoid(plan.returns[:, None] * (2 * returns - 1)) * (returns >= 0)
    paths = plan.length.gather(1, lengths - 1) + (steps * (types >= 0)).sum(2) + returning
    return (paths + weights).logsumexp(1)


class PlanScorer:
    """One topic's log-probability of a path, as `log_likelihood` has it."""

    def __init__(self, length: np.ndarray, relation: np.ndarray, turn: np.ndarray) -> None:
        self._length, self._relation = length, relation
        self._turning, self._onward = -np.logaddexp(0, -turn), -np.logaddexp(0, turn)
        self._extended: dict[tuple[int, ...], np.ndarray] = {}

    def extended(self, path: tuple[int, ...]) -> np.ndarray:
        hop = len(path)
        so_far = self._lengths(path)[bool(hop) :]
        lengths = np.arange(hop, hop + len(so_far))
        slots = lengths * (lengths + 1) // 2 + hop
        steps = self._relation[slots]
        if hop:
            steps, back = steps + self._onward[slots, None], path[-1] ^ 1
            steps[:, back] = np.logaddexp(steps[:, back], self._turning[slots])
        self._extended[path] = so_far[:, None] + steps
        return np.logaddexp.reduce(self._extended[path])

    def finished(self, path: tuple[int, ...]) -> float:
        return float(self._lengths(path)[0])

    def confidence(self, path: tuple[int, ...]) -> float:
        return min(float(np.exp(self.finished(path))), 1.0)

    def _lengths(self, path: tuple[int, ...]) -> np.ndarray:
        """Its log-probability as the beginning of a path of each length that it can still have."""
        return self._extended[path[:-1]][:, path[-1]] if path else self._length
