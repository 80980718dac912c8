"""Finds what a knowledge graph holds between a question and each of its choices.

Few words of a question are joined to a choice by a triple, but many resemble something that is.
A bank is for `keeping_money_safe`, which is close to a question's `security`.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphqa.knowledge.graph import KnowledgeGraph

#: The edge types that no triple stands behind. The graph's own follow them, the commonest first.
SAME, RESEMBLES = range(2)
MAX_CHOICE_TRIPLES = 5_000
_SHARPNESS = 10  # of the soft maximum of cosines


class Neighbours(NamedTuple):
    """The distinct neighbours of a choice's concepts, ascending, and a step to each."""

    entities: np.ndarray
    sources: np.ndarray
    types: np.ndarray
    is_whole: bool  # the choice is a concept, and does not merely hold some


class Links(NamedTuple):
    """Ways from one choice, over a neighbour, to a concept of the question. A row for each."""

    step: np.ndarray  # the neighbour's place in the `Neighbours`
    concept: np.ndarray  # the concept's place among the question's
    onward_type: np.ndarray  # of the edge from the neighbour to the concept
    cosine: np.ndarray  # of the two
    typical_cosine: np.ndarray  # a soft maximum of the concept's cosines with all the neighbours
    shared: np.ndarray  # the Adamic-Adar index of the choice and the concept, on a log scale


class Grounder:
    """
    Args:
        embed: Gives names their vectors, `channels` wide and of length 1. It is asked for no
            entity twice.

    Attributes:
        relations: The label of each edge type.
    """

    def __init__(
        self, graph: KnowledgeGraph, embed: Callable[[list[str]], np.ndarray], channels: int
    ) -> None:
        self._graph, self._steps, self._embed = graph, graph.steps, embed
        labels = graph.relations
        triples = np.bincount(self._steps.types, minlength=len(labels))
        commonest_first = np.argsort(-triples, kind="stable")  # a reverse stays after its relation
        self._types = RESEMBLES + 1 + np.argsort(commonest_first)
        self.relations = ("same", "resembles", *(labels[type] for type in commonest_first))
        self._rows = np.full(graph.num_entities, -1, np.int32)
        self._vectors = np.empty((0, channels), np.float32)

    def concepts(self, questions: Sequence[str]) -> list[np.ndarray]:
        """The distinct entities that each question names."""
        mentions = self._graph.linker.link(questions, nested=True)
        return [np.unique(np.array([m.id for m in found], np.int64)) for found in mentions]

    def neighbours(self, choices: Sequence[str], counts: Counter[str]) -> list[Neighbours]:
        """A choice stands for the entity of its name or, without one, for those that it holds."""
        linker, found = self._graph.linker, []
        named = linker.find(choices)
        for choice, mentions in zip(choices, linker.link(choices, nested=True), strict=True):
            whole = {*named[choice], *(m.id for m in mentions if m.end - m.start == len(choice))}
            seeds = np.array(sorted(whole or {mention.id for mention in mentions}), np.int64)
            found.append(Neighbours(*self._steps_from(seeds, counts), is_whole=bool(whole)))
        return found

    def load_vectors(self, entities: Sequence[np.ndarray]) -> None:
        """Readies `vectors` for these entities, all in one call of `embed`."""
        wanted = np.unique(np.concatenate([np.empty(0, np.int64), *entities]))
        new = wanted[self._rows[wanted] < 0]
        if len(new):
            vectors = self._embed(self.names(new))
            self._rows[new] = len(self._vectors) + np.arange(len(new))
            self._vectors = np.concatenate([self._vectors, vectors])

    def vectors(self, entities: np.ndarray) -> np.ndarray:
        return self._vectors[self._rows[entities]]

    def names(self, entities: np.ndarray) -> list[str]:
        return self._graph.names(entities)

    def degrees(self, entities: np.ndarray) -> np.ndarray:
        return self._steps.degrees(entities)

    def links(self, choice: Neighbours, concepts: np.ndarray, max_bridges: int) -> Links:
        """For each concept the neighbour most like it, and then the best bridges.

        A bridge is a neighbour of both. It says more the fewer triples it and the concept have.
        """
        neighbours = choice.entities
        if not (len(neighbours) and len(concepts)):
            return Links(*np.empty((3, 0), np.int64), *np.empty((3, 0), np.float32))
        cosines = self.vectors(neighbours) @ self.vectors(concepts).T  # [neighbours, concepts]
        types = np.full(cosines.shape, RESEMBLES)
        concept, step, rows = self._steps.into(concepts, neighbours)
        np.maximum.at(types, (step, concept), self._types[self._steps.types[rows] ^ 1])
        same = neighbours[:, None] == concepts
        types[same] = SAME

        everyone = np.arange(len(concepts))
        closest = (cosines + same).argmax(0)  # two names may have one vector
        bridges, degrees = types > RESEMBLES, self.degrees(neighbours)
        shared = np.log1p((1 / np.log1p(degrees)) @ bridges)
        bridges[closest, everyone] = False
        step, concept = bridges.nonzero()
        triples = degrees[step] * self.degrees(concepts[concept])
        best = np.argsort(triples, kind="stable")[:max_bridges]
        step, concept = np.append(closest, step[best]), np.append(everyone, concept[best])
        typical = np.log(np.exp(_SHARPNESS * cosines).mean(0)) / _SHARPNESS
        of_links = types[step, concept], cosines[step, concept]
        return Links(step, concept, *of_links, typical[concept], shared[concept])

    def _steps_from(
        self, seeds: np.ndarray, counts: Counter[str]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of several steps to one neighbour, the heaviest, and then that of the rarest relation."""
        steps, starts = self._steps, self._steps.starts
        spans = [np.arange(starts[seed], starts[seed + 1]) for seed in seeds]
        rows = np.concatenate([np.empty(0, np.int64), *spans])
        sources, types = seeds.repeat(self.degrees(seeds)), self._types[steps.types[rows]]
        order = np.lexsort((-types, -steps.weights[rows]))[:MAX_CHOICE_TRIPLES]
        if len(order) < len(rows):
            counts[f"choices kept only their {MAX_CHOICE_TRIPLES:,} heaviest triples"] += 1
        neighbours, firsts = np.unique(steps.targets[rows[order]], return_index=True)
        return neighbours.astype(np.int64), sources[order[firsts]], types[order[firsts]]
