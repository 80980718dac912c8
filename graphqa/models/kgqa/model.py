"""Passes messages from a question's entities along relations that the question weighs at each hop.

As in TransferNet (Shi et al. 2021), each hop attends to the question and the number of hops is
predicted. But only the likeliest relations are followed, and no entity has a weight of its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

from graphqa.example import Example, Prediction
from graphqa.models.base import Model, Statistics
from graphqa.models.kgqa.planner import (
    KGQASettings,
    Plan,
    Planner,
    PlanScorer,
    Taught,
    log_likelihood,
)
from graphqa.models.kgqa.wording import OTHER, TOPIC, Lexicon, NameScorer, words_of
from graphqa.registry import register_model
from graphqa.storage.layout import Layout
from graphqa.text.encoders import Encoder

if TYPE_CHECKING:
    from graphqa.knowledge.relation_paths import Match, Reached, RelationPaths, Scorer

# Paths with this share of the best F1 are taught, each weighed by a power of its share.
_TAUGHT_SHARE, _SHARPNESS, _MAX_TAUGHT = 0.5, 8, 32


@dataclass
class _Topic:
    """The entities of one name, and the question with a mark in that name's place."""

    seeds: np.ndarray
    words: list[str]
    prior: float  # the logit that the question is about it
    given: bool


class _Found(NamedTuple):
    """A topic's best path."""

    relevance: float
    score: float
    confidence: float
    reached: "Reached"


@register_model("kgqa")
class KGQA(Model):
    """Answers with all entities at the end of the likeliest path of relations that leads anywhere.

    Training raises the summed probability of the paths whose ends best match the gold answers.
    """

    settings_type = KGQASettings
    needs_edges = False
    needs_parts = ("relation_paths", "word_encoder")

    def __init__(
        self,
        settings: KGQASettings,
        layout: Layout,
        statistics: Statistics,
        relation_paths: "RelationPaths",
        word_encoder: Encoder,
    ) -> None:
        super().__init__(settings, layout, statistics)
        self._paths = relation_paths
        self._lexicon = Lexicon(word_encoder, relation_paths.relations[::2])
        self._taught: dict[tuple[object, ...], list[Taught | None]] = {}
        self.planner = Planner(settings, self._lexicon) if settings.learned else None

    def forward(self, batch: Batch, examples: Sequence[Example]) -> Tensor:
        assert self.planner is not None
        grouped = self._topics(batch, examples)
        owners, topics, taught = [], [], []
        for number, (example, own) in enumerate(zip(examples, grouped, strict=True)):
            if any(lessons := self._lessons(example, own)):
                owners += [number] * len(own)
                topics += own
                taught += lessons
        if not topics:  # every weight must still get a gradient
            zero = 0 * torch.stack([weight.sum() for weight in self.parameters()]).sum()
            return zero.expand(len(examples))
        plan = self.planner([topic.words for topic in topics])
        device = plan.length.device
        is_topic = torch.tensor([own is not None for own in taught], device=device)
        priors = torch.tensor([topic.prior for topic in topics], device=device)
        linked = torch.tensor([not topic.given for topic in topics], device=device)
        losses = linked * F.binary_cross_entropy_with_logits(
            plan.relevance + priors, is_topic.float(), reduction="none"
        )
        chosen = Plan(*(part[is_topic] for part in plan))
        likelihood = log_likelihood(chosen, [own for own in taught if own is not None])
        losses = losses.index_add(0, is_topic.nonzero()[:, 0], -likelihood)
        return scatter(losses, torch.tensor(owners, device=device), dim_size=len(examples))

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        grouped = self._topics(batch, examples)
        readings = iter(self._readings([topic for own in grouped for topic in own]))
        predictions = []
        for example, topics in zip(examples, grouped, strict=True):
            found = []
            for topic, (scorer, returns, relevance) in zip(topics, readings, strict=False):
                hops, beam = self.settings.hops, self.settings.beam
                if best := self._paths.best(topic.seeds, scorer, hops, returns, beam):
                    score, reached = best
                    relevance = math.inf if topic.given else relevance
                    found.append(_Found(relevance, score, scorer.confidence(reached.path), reached))
            predictions.append(self._prediction(example, found))
        return predictions

    def unmatched_words(self, question: str, triples: Sequence[tuple[str, str, str]]) -> list[str]:
        """The words of a question that neither the names nor the relations of `triples` match."""
        named = {word for head, _, tail in triples for word in words_of(f"{head} {tail}")}
        used = [self._paths.relations.index(name) // 2 for name in {name for _, name, _ in triples}]
        return self._lexicon.unmatched([w for w in words_of(question) if w not in named], used)

    def _topics(self, batch: Batch, examples: Sequence[Example]) -> list[list[_Topic]]:
        found = self._paths.find({name for names in batch.names for name in names})
        nodes = zip(batch.topic.tolist(), batch.span.tolist(), strict=True)
        grouped = []
        for example, names in zip(examples, batch.names, strict=True):
            seeds: dict[tuple[int, int, int], list[int]] = {}
            for name, (topic, (start, end)) in zip(names, nodes, strict=False):
                if found[name]:
                    seeds.setdefault((start, end, topic), []).extend(found[name])
            given, question = bool(example.entities), example.question
            priors = {place: _prior(question, *place[:2]) for place in sorted(seeds)}
            marked = [place for place in priors if given or priors[place] > 0]
            grouped.append(
                [
                    _Topic(np.unique(seeds[place]), _masked(question, place, marked), prior, given)
                    for place, prior in priors.items()
                ]
            )
        return grouped

    def _readings(self, topics: Sequence[_Topic]) -> list[tuple["Scorer", bool, float]]:
        """For each topic: what scores its paths, whether they may return, and its relevance."""
        texts = [topic.words for topic in topics]
        if self.planner is None or not topics:
            return [
                (NameScorer(topic.words, likeness, self._lexicon), False, topic.prior)
                for topic, (_, likeness) in zip(topics, self._lexicon.look_up(texts), strict=True)
            ]
        plan = (part.cpu().numpy() for part in self.planner(texts))
        rows = zip(topics, *plan, strict=True)
        return [
            (PlanScorer(length, relation, turn), returns > 0, topic.prior + relevance)
            for topic, length, relation, turn, returns, relevance in rows
        ]

    def _prediction(self, example: Example, found: list[_Found]) -> Prediction:
        """Answers from the likeliest topic, narrowed by each other that the question is about."""
        if not found:
            self.counts["questions got no answer, for want of an entity to start from"] += 1
            return Prediction(example.id, "", confidence=0.0, answers=(), triples=())
        found.sort(key=lambda own: np.logaddexp(0, -own.relevance) - own.score)
        (_, _, confidence, first), *others = found
        answers, paths = first.entities[np.lexsort((first.entities, -first.walks))], [first]
        for other in (other for other in others if other.relevance > 0):
            if (shared := np.isin(answers, other.reached.entities)).any():
                answers, confidence = answers[shared], min(confidence, other.confidence)
                paths.append(other.reached)
            else:
                confidence = 0.0  # no answer meets all that is asked
        triples = []
        for reached in paths:
            order = reached.entities.argsort()
            places = order[reached.entities.searchsorted(answers, sorter=order)]
            triples += self._paths.triples(reached, places)
        names = self._paths.names(answers.tolist())
        return Prediction(
            example.id,
            names[0],
            confidence=confidence,
            answers=tuple(names),
            triples=tuple(dict.fromkeys(triples)),
        )

    def _lessons(self, example: Example, topics: Sequence[_Topic]) -> list[Taught | None]:
        """For each topic, its paths to the gold answers, or None if it does not help find them."""
        key = (example.answers, *((topic.seeds.tobytes(), topic.given) for topic in topics))
        if key not in self._taught:
            ids = [id for own in self._paths.find(example.answers).values() for id in own]
            matches = self._matches(topics, np.unique(np.array(ids, np.int64)))
            self._taught[key] = [_to_taught(own, self.settings.hops) for own in matches]
        if not any(self._taught[key]):
            self.counts["questions teach nothing, since no path leads to their answers"] += 1
        return self._taught[key]

    def _matches(self, topics: Sequence[_Topic], answers: np.ndarray) -> list[list["Match"]]:
        def search(topic: _Topic, within: np.ndarray | None = None) -> list["Match"]:
            hops = self.settings.hops
            return self._paths.matches(topic.seeds, answers, hops, _TAUGHT_SHARE, within)

        alone = [search(topic) for topic in topics]
        ranks = [(own[0].f1 if own else 0, t.prior) for own, t in zip(alone, topics, strict=True)]
        matches: list[list[Match]] = [[] for _ in topics]
        ends, f1 = None, 0.0
        for number in sorted(range(len(topics)), key=ranks.__getitem__, reverse=True):
            topic = topics[number]
            own = alone[number] if ends is None or not alone[number] else search(topic, ends)
            if own and (own[0].f1 > f1 or (topic.given and own[0].f1 == f1)):
                matches[number], f1, reached = own, own[0].f1, own[0].reached.entities
                ends = reached if ends is None else np.intersect1d(ends, reached)
        return matches


def _to_taught(matches: Sequence["Match"], hops: int) -> Taught | None:
    if not (kept := matches[:_MAX_TAUGHT]):
        return None
    return Taught(
        np.array([(*match.reached.path, *[-1] * hops)[:hops] for match in kept]),
        np.array([-1 if match.returns is None else int(match.returns) for match in kept]),
        _SHARPNESS * np.log([match.f1 / kept[0].f1 for match in kept], dtype=np.float32),
    )


def _prior(question: str, start: int, end: int) -> float:
    """A name with capitals, digits or several words is seldom in a question by chance."""
    name = question[start:end]
    marked = any(letter.isupper() or letter.isdigit() for letter in name[start == 0 :])
    return 3 * marked + min(len(words_of(name)) - 1, 2) + min(len(name), 20) / 20 - 2


def _masked(
    question: str, topic: tuple[int, int, int], others: Sequence[tuple[int, int, int]]
) -> list[str]:
    words, at = [], 0
    for place in sorted({topic, *others}):
        words += [*words_of(question[at : place[0]]), TOPIC if place == topic else OTHER]
        at = max(at, place[1])
    return words + words_of(question[at:])
