"""Ways to choose a candidate that any model should beat (Welbl, Stenetorp and Riedel, 2018)."""

import random
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch_geometric.data import Batch

from graphqa.example import Example, Prediction, canonical
from graphqa.models.base import Model, Statistics, require
from graphqa.registry import Settings, register_model
from graphqa.storage.layout import Layout
from graphqa.text.tfidf import tfidf_similarity


class _Baseline(Model):
    needs_candidates = True
    needs_edges = needs_encoders = False

    @classmethod
    def reads_paths(cls, settings: Settings) -> bool:
        return False

    def predict(self, batch: Batch, examples: Sequence[Example]) -> list[Prediction]:
        predictions = []
        for graph, example in enumerate(examples):
            merits = self.merits(example, batch.entity[batch.batch == graph])
            total = sum(merits)
            shares = [merit / total if total else 1 / len(merits) for merit in merits]
            predictions.append(Prediction.from_choices(example, shares))
        return predictions

    @abstractmethod
    def merits(self, example: Example, mentioned: Tensor) -> list[float]:
        """A number of 0 or more for each choice, given the choice that each node mentions."""


@register_model("random")
class RandomChoice(_Baseline):
    """Guesses, by the run's seed and the question alone."""

    @classmethod
    def gather_statistics(cls, settings: Settings, examples: Iterable[Example]) -> Statistics:
        return {"seed": torch.initial_seed()}

    def merits(self, example: Example, mentioned: Tensor) -> list[float]:
        seed = self.statistics["seed"]
        generator = random.Random(f"{seed} {example.question} {example.choices}")
        return [generator.random() for _ in example.choices]


@register_model("majority")
class Majority(_Baseline):
    """The most frequent answer to this relation in training; in a tie, the most mentioned."""

    def __init__(self, settings: Settings, layout: Layout, statistics: Statistics) -> None:
        super().__init__(settings, layout, statistics)
        require(layout.entity_graph, "entity graphs", "--set entity_graph=true")

    @classmethod
    def gather_statistics(cls, settings: Settings, examples: Iterable[Example]) -> Statistics:
        answers: dict[str, Counter[str]] = defaultdict(Counter)
        for example in examples:
            answers[example.relation].update({canonical(answer) for answer in example.answers})
        return {"answers": answers}

    def merits(self, example: Example, mentioned: Tensor) -> list[float]:
        wins = self.statistics["answers"].get(example.relation, {})
        mentions = Counter(mentioned.tolist())
        return [
            wins.get(choice, 0) + mentions[entity] / (len(mentioned) + 1)
            for entity, choice in enumerate(example.choices)
        ]


@register_model("tfidf")
class TfIdf(_Baseline):
    """The candidate that, joined to the question, is closest to any one document."""

    def merits(self, example: Example, mentioned: Tensor) -> list[float]:
        queries = [f"{example.question} {choice}" for choice in example.choices]
        documents = [document.content for document in example.documents]
        return tfidf_similarity(queries, documents).max(axis=1, initial=0).tolist()
