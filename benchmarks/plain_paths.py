"""Path selection as Bauer, Wang and Bansal (2018) define it: slow, and meant to be read.

Tests hold `graphqa/knowledge/path_search.py` equal to this.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from graphqa.knowledge.index import REVERSE
from graphqa.knowledge.naming import Triple, concept_spelling
from graphqa.knowledge.paths import ConceptPath, nine_digits
from graphqa.text.tokens import stop_words


class PlainGraph:
    """Triples, walked both ways. `m[a][b]` counts the distinct ones between `a` and `b`."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self._triples: dict[tuple[str, str], list[Triple]] = defaultdict(list)
        for triple in triples:
            if triple.head != triple.tail:
                self._triples[triple.head, triple.tail].append(triple)
        self.m: dict[str, dict[str, int]] = {}
        for (head, tail), parallel in self._triples.items():
            for a, b in [(head, tail), (tail, head)]:
                row = self.m.setdefault(a, {})
                row[b] = row.get(b, 0) + len({triple.relation for triple in parallel})
        row_sum = {a: sum(row.values()) for a, row in self.m.items()}
        self.walks_2 = sum(total**2 for total in row_sum.values())  # 1ᵀA²1
        self.walks_3 = sum(  # 1ᵀA³1
            row_sum[a] * m * row_sum[b] for a, row in self.m.items() for b, m in row.items()
        )

    def label(self, a: str, b: str) -> str:
        """The heaviest relation between two concepts, then the first by name."""
        forward = [(-t.weight, t.relation, "") for t in self._triples.get((a, b), [])]
        backward = [(-t.weight, t.relation, REVERSE) for t in self._triples.get((b, a), [])]
        _, relation, direction = min(forward + backward)
        return relation + direction

    def npmi(self, c1: str, c2: str, c3: str, c4: str) -> float:
        prefix = self.m[c1][c2] * self.m[c2][c3] / self.walks_2
        whole = self.m[c1][c2] * self.m[c2][c3] * self.m[c3][c4] / self.walks_3
        last = len(self.m[c4]) / len(self.m)
        return math.log(whole / (last * prefix)) / -math.log(whole)


@dataclass
class Node:
    path: tuple[str, ...]
    n_score: float
    children: list["Node"]  # the best first
    c_score: float


def select_paths(
    graph: PlainGraph,
    question: Sequence[str],
    context: Sequence[str],
    tree_of: Callable[[str], Node] | None = None,
) -> list[ConceptPath]:
    """The paths for a question's tokens: each root's best, then each root's second best..."""
    frequency = frequencies(graph, context)
    rankings = []
    for root in dict.fromkeys(_concepts(graph, question)):
        tree = tree_of(root) if tree_of else grow(graph, frequency, (root,))
        paths = [
            ConceptPath(path, tuple(graph.label(a, b) for a, b in pairwise(path)), score)
            for path, score in _select(tree)
            if len(path) > 1
        ]
        rankings.append(sorted(paths, key=lambda path: (-nine_digits(path.score), path.concepts)))
    return [path for rank in zip_longest(*rankings) for path in rank if path]


def frequencies(graph: PlainGraph, context: Sequence[str]) -> dict[str, float]:
    counts = Counter(_concepts(graph, context))
    return {concept: count / len(context) for concept, count in counts.items()}


def grow(
    graph: PlainGraph, frequency: dict[str, float], path: tuple[str, ...], n_score: float = 1.0
) -> Node:
    """The whole scored tree below `path`. `frequency` holds the context's concepts."""
    neighbours = graph.m[path[-1]].keys()
    if len(path) == 3:
        raw = {c: graph.npmi(*path, c) for c in neighbours - set(path) - stop_words()}
    elif len(path) < 5:
        raw = {c: frequency[c] for c in (neighbours & frequency.keys()) - set(path)}
    else:
        raw = {}
    if not raw:
        return Node(path, n_score, [], c_score=n_score)
    total = math.fsum(map(math.exp, raw.values()))
    children = [grow(graph, frequency, (*path, c), math.exp(raw[c]) / total) for c in raw]
    children.sort(key=lambda child: (-round(child.c_score, 9), child.path))
    best = [child.c_score for child in children[:2]]
    return Node(path, n_score, children, c_score=n_score + sum(best) / len(best))


def _select(node: Node, score: float = 1.0) -> Iterator[tuple[tuple[str, ...], float]]:
    if not node.children:
        yield node.path, score
    for child in node.children[:2]:
        yield from _select(child, score * child.n_score)


def _concepts(graph: PlainGraph, tokens: Sequence[str]) -> list[str]:
    words = map(concept_spelling, tokens)
    return [word for word in words if word in graph.m and word not in stop_words()]
