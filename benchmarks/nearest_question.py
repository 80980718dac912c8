"""The plain rival of `kgqa`: follow the path that answered the most similar training question."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from graphqa import Example, KnowledgeGraph, Prediction
from graphqa.knowledge.relation_paths import RelationPaths, _start


class NearestQuestion:
    """Compares by TF-IDF of words and pairs of words, and passes over paths that lead nowhere."""

    def __init__(self, knowledge: Path, examples: Sequence[Example]) -> None:
        self._graph = KnowledgeGraph.load(knowledge)
        self._search = RelationPaths(self._graph)
        texts, self._paths = [], []
        for example in examples:
            seeds, text = self._topic(example)
            if matches := self._search.matches(seeds, self._graph.ids(example.answers), 3, 1):
                texts.append(text)
                self._paths.append(min(matches, key=lambda match: len(match.reached.path)))
        self._words = TfidfVectorizer(ngram_range=(1, 2))
        self._vectors = self._words.fit_transform(texts)

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        seeds, texts = zip(*map(self._topic, examples), strict=True)
        likeness = (self._words.transform(texts) @ self._vectors.T).toarray()
        found = map(self._answers, seeds, np.argsort(-likeness, 1))
        return [
            Prediction(example.id, answers[0] if answers else "", answers=answers)
            for example, answers in zip(examples, found, strict=True)
        ]

    def _topic(self, example: Example) -> tuple[np.ndarray, str]:
        question = example.question
        if example.entities:
            return self._graph.ids(example.entities), question.replace(example.entities[0], "it")
        own = max(self._graph.link(question), key=lambda mention: mention.end - mention.start)
        return np.array([own.id]), f"{question[: own.start]}it{question[own.end :]}"

    def _answers(self, seeds: np.ndarray, nearest: np.ndarray) -> tuple[str, ...]:
        for match in map(self._paths.__getitem__, nearest):
            reached, barred = _start(seeds), seeds[:0] if match.returns else seeds
            for type in match.reached.path:
                reached, _ = self._search._follow(reached, type, barred)
            if len(reached.entities):
                best_first = reached.entities[np.argsort(-reached.walks, kind="stable")]
                return tuple(self._search.names(best_first.tolist()))
        return ()
