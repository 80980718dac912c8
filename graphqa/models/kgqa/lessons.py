"""Finds the readings of a training question that give its gold answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphqa.example import Example
from graphqa.knowledge.lexicon import Lexicon
from graphqa.knowledge.subgraph import Topic
from graphqa.models.kgqa.planner import UNCOVERED, uncovered
from graphqa.models.kgqa.search import MOST, Search
from graphqa.models.kgqa.wording import Wording

_BEAM = 600
_BY_WORDS = 3  # nats for each unit of `Wording`'s score
# Readings with this share of the best F1 are taught, each weighed by a power of its share.
_TAUGHT_SHARE, _SHARPNESS, _MAX_TAUGHT = 0.5, 8, 48


class Lesson(NamedTuple):
    readings: np.ndarray
    weights: np.ndarray  # logarithms
    f1: float  # of the best


class _Simplest:
    """Short readings first, and of those the ones that use what the question names."""

    margin = slack = np.inf

    def __init__(self, topics: Sequence[Topic], selects: bool, counts: bool) -> None:
        self._topics, self.selects, self.counts = topics, selects, counts
        self.returns = np.full(len(topics), -1)

    def __call__(self, readings: np.ndarray, finished: bool) -> np.ndarray:
        selections = readings["selections"]
        size = (readings["types"] >= 0).sum((1, 2)) + (selections > 0).sum(1)
        size += (selections >= MOST).sum(1)
        named = readings["used"] @ [0.5 + topic.is_name for topic in self._topics]
        return named - size - uncovered(readings, self._topics)


def find_lesson(search: Search, lexicon: Lexicon, example: Example, hops: int) -> Lesson:
    """Selections and intersections are tried only where no plain path gives just the answers."""
    answers = example.answers
    gold = [*lexicon.graph.linker.find(answers).values()]
    is_gold = np.array([np.isin(search.entities, ids) for ids in gold], np.float32)
    count = int(answers[0]) if len(answers) == 1 and answers[0].isdecimal() else 0
    goal = None if count else np.flatnonzero(is_gold.any(0))
    sure = len({topic.span for topic in search.topics if topic.is_name})
    wording = Wording(example.question, search.topics, lexicon)
    for selects in (True,) if wording.superlatives else (False, True):
        scorer = _Simplest(search.topics, selects, bool(count))
        readings = search.run(scorer, hops, _BEAM, selects or sure > 1, goal)
        ends = search.ends(readings) > 0
        sizes = ends.sum(1)
        precision, recall = ends @ is_gold.max(0) / sizes, (ends @ is_gold.T > 0).mean(1)
        f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
        f1 = np.where(readings["counts"], sizes == count, f1)
        missed = uncovered(readings, search.topics)
        if ((f1 == 1) & (missed == 0) & ~readings["counts"]).any():
            break
    best = f1.max(initial=0)
    good = np.flatnonzero((f1 >= _TAUGHT_SHARE * best) & (f1 > 0))
    weights = _SHARPNESS * np.log(f1[good] / best) - UNCOVERED * missed[good]
    if len(good) > 1:
        # Most readings that give a few answers give them by chance, and do not fit the words.
        weights += _BY_WORDS * wording(readings[good], True)
        weights -= weights.max()
    kept = np.argsort(-weights, kind="stable")[:_MAX_TAUGHT]
    return Lesson(readings[good[kept]], weights[kept].astype(np.float32), float(best))
