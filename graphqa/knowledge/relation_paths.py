"""Messages passed from some entities along a sequence of relations, and searches over those.

A step moves a whole set of entities at once and reads only the triples of its own relation, so a
hub costs nothing unless the path leads through it.
"""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np
from numba import int64
from numba.typed import Dict

from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.runtime.compiling import compiled

#: Edge types, one for each hop.
Path = tuple[int, ...]

_MAX_OPEN_PATHS = 2_000
_NO_LIMIT = 2**62
_NOBODY = np.empty(0, np.int64)


class Reached(NamedTuple):
    """The entities at the end of a path."""

    path: Path
    entities: np.ndarray
    walks: np.ndarray  # how many walks arrive at each
    sources: np.ndarray  # where the first of those stands in `before`
    before: "Reached | None"


class Match(NamedTuple):
    """A path that leads to some gold answers.

    Attributes:
        returns: Whether it may come back to where it began; None if it never does.
    """

    f1: float
    reached: Reached
    returns: bool | None


class Scorer(Protocol):
    """Scores paths so that none scores more than a beginning of it."""

    def extended(self, path: Path) -> np.ndarray:
        """For each edge type, the score of `path` with that step added, as a beginning."""

    def finished(self, path: Path) -> float:
        """The score of `path` as a whole."""

    def confidence(self, path: Path) -> float:
        """From 0 to 1, how sure it is of a path that it has scored."""


class RelationPaths:
    """The searches that answering with entities needs, on one graph."""

    fingerprint = ""  # a run holds nothing of its graph, so any other may take its place

    def __init__(self, graph: KnowledgeGraph) -> None:
        self.relations = graph.relations
        self.find, self.names = graph.linker.find, graph.names
        self._graph, self._steps = graph, graph.index.steps[:3]

    def best(
        self, seeds: np.ndarray, scorer: Scorer, hops: int, returns: bool, beam: int
    ) -> tuple[float, Reached] | None:
        """The best-scored path that leads anywhere, of the `beam` that are opened, best first."""
        turn = count()
        queue: list[tuple[float, int, Reached, int | None]] = []

        def offer(reached: Reached) -> None:
            if reached.path:
                heapq.heappush(queue, (-scorer.finished(reached.path), next(turn), reached, None))
            if len(reached.path) < hops:
                types = self._types_from(reached.entities)
                scores = scorer.extended(reached.path)[types]
                for score, type in zip(scores.tolist(), types.tolist(), strict=True):
                    heapq.heappush(queue, (-score, next(turn), reached, type))

        offer(_start(seeds))
        while queue:
            cost, _, reached, type = heapq.heappop(queue)
            if type is None:
                return -cost, reached
            if beam:
                onward, _ = self._follow(reached, type, _NOBODY if returns else seeds)
                if len(onward.entities):
                    beam -= 1
                    offer(onward)
        return None

    def matches(
        self,
        seeds: np.ndarray,
        answers: np.ndarray,
        hops: int,
        share: float,
        within: np.ndarray | None = None,
    ) -> list[Match]:
        """The paths whose ends have at least `share` of the best F1 against `answers`, best first.

        Args:
            within: Only these entities count as a path's ends.
        """
        gold = np.zeros(self._graph.num_entities, bool)
        gold[answers] = True
        near = np.zeros_like(gold)
        near[np.concatenate(self._graph.steps.layers(answers, 1))] = True
        last_steps = set((self._types_from(answers) ^ 1).tolist())

        found: list[Match] = []
        best = 0.0
        opened: list[tuple[Reached, bool | None]] = [(_start(seeds), None)]
        for left in reversed(range(hops)):
            # Small sets come first: a good match among them stops the large ones early.
            parents = heapq.nsmallest(_MAX_OPEN_PATHS, opened, lambda o: len(o[0].entities))
            opened = []
            for parent, returned in parents:
                for type in self._types_from(parent.entities).tolist() if left else last_steps:
                    bounded = best and not left and within is None
                    limit = int(2 * len(answers) / (share * best)) if bounded else _NO_LIMIT
                    for reached, returns in self._variants(parent, type, seeds, returned, limit):
                        ends = reached.entities
                        if left > 1 or (left and near[ends].any()):
                            opened.append((reached, returns))
                        if type in last_steps:
                            ends = ends if within is None else ends[np.isin(ends, within)]
                            f1 = 2 * np.count_nonzero(gold[ends]) / (len(ends) + len(answers))
                            if f1 and f1 >= share * best:
                                best = max(best, f1)
                                found.append(Match(float(f1), reached, returns))
        return sorted((m for m in found if m.f1 >= share * best), key=lambda match: -match.f1)

    def triples(self, reached: Reached, places: np.ndarray) -> list[tuple[str, str, str]]:
        """The triples of one walk to each of `reached.entities[places]`, a walk at a time."""
        hops = []
        while reached.before is not None:
            type, sources = reached.path[-1], reached.sources[places]
            ends = (reached.before.entities[sources], reached.entities[places])
            heads, tails = (self.names(end.tolist()) for end in (ends[::-1] if type % 2 else ends))
            hops.append(zip(heads, [self.relations[type & ~1]] * len(heads), tails, strict=True))
            reached, places = reached.before, sources
        return [*dict.fromkeys(t for walk in zip(*reversed(hops), strict=True) for t in walk)]

    def _variants(
        self, parent: Reached, type: int, seeds: np.ndarray, returns: bool | None, limit: int
    ) -> Iterator[tuple[Reached, bool | None]]:
        """A path parts in two at the first step that could lead back to a seed."""
        reached, met = self._follow(parent, type, _NOBODY if returns else seeds, limit)
        variants = [(reached, False if met else returns)]
        if met and returns is None:
            variants.append((self._follow(parent, type, _NOBODY, limit)[0], True))
        return (variant for variant in variants if 0 < len(variant[0].entities) <= limit)

    def _follow(
        self, reached: Reached, type: int, barred: np.ndarray, limit: int = _NO_LIMIT
    ) -> tuple[Reached, bool]:
        entities, walks, sources, met = _pass_messages(
            *self._steps, reached.entities, reached.walks, type, barred, limit
        )
        return Reached((*reached.path, type), entities, walks, sources, reached), met

    def _types_from(self, entities: np.ndarray) -> np.ndarray:
        starts, _, types = self._steps
        return _types_from(starts, types, entities, len(self.relations))


def _start(seeds: np.ndarray) -> Reached:
    return Reached((), seeds, np.ones(len(seeds)), _NOBODY, None)


@compiled
def _pass_messages(
    starts: np.ndarray,
    targets: np.ndarray,
    types: np.ndarray,
    entities: np.ndarray,
    walks: np.ndarray,
    type: int,
    barred: np.ndarray,
    limit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """The fields of `Reached`, and whether a step to `barred` was met. It stops past `limit`."""
    places = Dict.empty(int64, int64)
    sums = [0.0][:0]  # so that numba knows its type before the first use
    reached, sources, met = [], [], False
    for source, entity in enumerate(entities):
        row, end = starts[entity], starts[entity + 1]
        row += np.searchsorted(types[row:end], type)
        while row < end and types[row] == type and len(places) <= limit:
            target = np.int64(targets[row])
            row += 1
            if target in barred:
                met = True
            elif target in places:
                sums[places[target]] += walks[source]
            else:
                places[target] = len(places)
                reached.append(target)
                sums.append(walks[source])
                sources.append(source)
        if len(places) > limit:
            break
    return np.array(reached, np.int64), np.array(sums), np.array(sources, np.int64), met


@compiled
def _types_from(
    starts: np.ndarray, types: np.ndarray, entities: np.ndarray, num_types: int
) -> np.ndarray:
    present = np.zeros(num_types, np.bool_)
    for entity in entities:
        row, end = starts[entity], starts[entity + 1]
        while row < end:
            present[types[row]] = True
            row += np.searchsorted(types[row:end], types[row], side="right")
    return np.flatnonzero(present)
