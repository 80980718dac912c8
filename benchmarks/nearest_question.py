"""The plain rival of `kgqa`: follow the path that answered the most similar training question."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from graphqa import Example, KnowledgeGraph, Prediction
from graphqa.knowledge.naming import without_iri

RelationPath = tuple[int, ...]


class NearestQuestion:
    """Compares by TF-IDF of words and pairs of words, and passes over paths that lead nowhere."""

    def __init__(self, knowledge: Path, examples: Sequence[Example]) -> None:
        self._graph = KnowledgeGraph.load(knowledge)
        texts, self._paths = [], []
        for example in examples:
            seeds, text = self._topic(example)
            gold = [id for ids in self._graph.linker.find(example.answers).values() for id in ids]
            f1 = {
                path: np.isin(gold, ends).sum() / (len(ends) + len(gold))
                for path, ends in self._paths_from(seeds)
            }
            if any(f1.values()):
                texts.append(text)
                self._paths.append(max(f1, key=f1.__getitem__))
        self._words = TfidfVectorizer(ngram_range=(1, 2))
        self._vectors = self._words.fit_transform(texts)

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        seeds, texts = zip(*map(self._topic, examples), strict=True)
        similarity = (self._words.transform(texts) @ self._vectors.T).toarray()
        found = map(self._answers, seeds, np.argsort(-similarity, 1))
        return [
            Prediction(example.id, answers[0] if answers else "", answers=answers)
            for example, answers in zip(examples, found, strict=True)
        ]

    def _topic(self, example: Example) -> tuple[np.ndarray, str]:
        """The entities of the longest name, preferring one that is no class."""
        question, types = example.question, self._graph.relations
        if example.entities:
            return self._graph.ids(example.entities), question.replace(example.entities[0], "it")
        typing = np.array([n for n, name in enumerate(types) if name == "type_reverse"], np.int64)
        mentions = self._graph.link(question)
        mentions = [m for m in mentions if not self._graph.steps.has(m.id, typing)] or mentions
        if not mentions:
            return np.zeros(0, np.int64), question
        _, _, start, end = max(mentions, key=lambda mention: mention.end - mention.start)
        seeds = np.array([mention.id for mention in mentions if mention.start == start])
        return seeds, f"{question[:start]}it{question[end:]}"

    def _followed(self, entities: np.ndarray, type: int, seeds: np.ndarray) -> np.ndarray:
        return np.setdiff1d(self._graph.steps.neighbours(entities, np.array([type])), seeds)

    def _paths_from(self, seeds: np.ndarray) -> Iterator[tuple[RelationPath, np.ndarray]]:
        """Every one of up to three hops with its ends, shortest first."""
        reached: dict[RelationPath, np.ndarray] = {(): seeds}
        for _ in range(3):
            reached = {
                (*path, type): ends
                for path, entities in reached.items()
                for type in range(len(self._graph.relations))
                if len(ends := self._followed(entities, type, seeds))
            }
            yield from reached.items()

    def _answers(self, seeds: np.ndarray, nearest: np.ndarray) -> tuple[str, ...]:
        for path in dict.fromkeys(map(self._paths.__getitem__, nearest)):
            ends = seeds
            for type in path:
                ends = self._followed(ends, type, seeds)
            if len(ends):
                return tuple(map(without_iri, self._graph.names(ends)))
        return ()
