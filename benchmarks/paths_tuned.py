"""The trees of `plain_paths.py` as one would tune them in Python, without a compiler.

All that depends on the story alone is kept, and only a node's two best children are built.
"""

import heapq
import math
from collections.abc import Sequence
from functools import cache
from itertools import islice

from benchmarks.plain_paths import Node, PlainGraph, frequencies
from graphqa.text.tokens import stop_words


class TunedTrees:
    def __init__(self, graph: PlainGraph, context: Sequence[str]) -> None:
        self._graph = graph
        self._weights = {c: math.exp(f) for c, f in frequencies(graph, context).items()}
        self.tree_of = cache(lambda root: self._grow((root,), 1.0))
        self._inside, self._outside = cache(self._inside), cache(self._outside)

    def _inside(self, concept: str) -> tuple[dict[str, float], float]:
        """Its neighbours in the context with their weights, the best first, and their total."""
        names = self._graph.m[concept].keys() & self._weights.keys()
        weights = {c: self._weights[c] for c in sorted(names, key=lambda c: (-self._weights[c], c))}
        return weights, math.fsum(weights.values())

    def _outside(self, concept: str) -> list[tuple[str, float, float]]:
        """Each neighbour, with the logarithms of its multiplicity and of its share of concepts."""
        m = self._graph.m
        return [
            (c, math.log(count), math.log(len(m[c]) / len(m)))
            for c, count in m[concept].items()
            if c not in stop_words()
        ]

    def _grow(self, path: tuple[str, ...], n_score: float) -> Node:
        if len(path) == 3:
            children = self._best_free_steps(path)
        else:
            inside = self._inside(path[-1])[0].items() if len(path) < 5 else ()
            weights = [(c, weight) for c, weight in inside if c not in path]
            total = math.fsum(weight for _, weight in weights)
            weights = weights[:2] if len(path) == 4 else weights
            children = [self._grow((*path, c), weight / total) for c, weight in weights]
        best = heapq.nsmallest(2, children, lambda child: (-round(child.c_score, 9), child.path))
        return Node(path, n_score, best, n_score + sum(c.c_score for c in best) / (len(best) or 1))

    def _best_free_steps(self, path: tuple[str, ...]) -> list[Node]:
        graph, (c1, c2, c3) = self._graph, path
        walks = math.log(graph.m[c1][c2] * graph.m[c2][c3] / graph.walks_3)
        ratio = math.log(graph.walks_2 / graph.walks_3)
        weights = {
            c: math.exp((ratio + count - share) / -(walks + count))
            for c, count, share in self._outside(c3)
            if c not in path
        }
        total, scored = math.fsum(weights.values()), []
        for c4, weight in weights.items():
            inside, rest = self._inside(c4)
            score = weight / total
            if len(inside) > 1:  # c3 is always there
                best = [w for c, w in islice(inside.items(), 5) if c not in path][:2]
                if best:
                    rest -= inside[c3] + inside.get(c2, 0) + inside.get(c1, 0)
                    score += sum(best) / len(best) / rest
            scored.append((-round(score, 9), c4))
        return [self._grow((*path, c), weights[c] / total) for _, c in heapq.nsmallest(2, scored)]
