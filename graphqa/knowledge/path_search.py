"""The paths of `benchmarks/plain_paths.py`, found without growing the whole tree.

A path is c1 (question), c2 and c3 (context), c4 (anywhere), c5 (context), all as nodes of a
`Neighbourhood`. Two things keep a hub from costing its degree on every path through it:

- A c4's children are stored best first with their total weight, so it is scored from a few.
- A c3 with many children gives each a small n-score, which caps its own c-score. The least
  connected are scored first, and those whose cap is below the second best are never opened.

Numba's cache does not notice edits to a callee in another file, so all callees are in this one.
"""

import math
from typing import NamedTuple

import numpy as np

from graphqa.knowledge.index import Arrays
from graphqa.runtime.compiling import compiled, inlined

MAX_PATH_CONCEPTS = 5
MAX_PATHS_PER_ROOT = 16
_FAR, _STOP_WORD = -1, -2
# Two scores further apart than this still differ once rounded to 9 decimals.
_SURE_GAP = 2e-9

_Id = np.int32


class NumberedPath(NamedTuple):
    """A `ConceptPath` with the index's concept ids and edge types in place of names."""

    concepts: list[int]
    edge_types: list[int]
    score: float


class Neighbourhood(NamedTuple):
    """A context's concepts and their neighbours, numbered afresh as *nodes*.

    The context's own come first: by falling frequency, then by name. Stop words have no node.
    """

    node_of: np.ndarray  # [concepts]; negative where there is none
    concept_of: np.ndarray  # [nodes]
    weights: np.ndarray  # [context's nodes]: exp(frequency), the numerator of their softmax
    degrees: np.ndarray  # [context's nodes]: neighbours that are no stop words
    starts: np.ndarray  # [nodes + 1]: where a node's rows begin in the next two
    by_frequency: np.ndarray  # each node's neighbours in the context, ascending
    by_degree: np.ndarray  # the same with the least connected first, for the context's nodes only
    totals: np.ndarray  # [nodes]: the weights of those neighbours, summed
    tokens: int
    max_multiplicity: int  # of the edges out of the context
    max_degree: int  # of the nodes, stop words counted


def build_neighbourhood(
    graph: Arrays, stop_concepts: np.ndarray, mentioned: np.ndarray, tokens: int
) -> Neighbourhood:
    """`mentioned` holds a concept for each of its occurrences in a context of `tokens` tokens."""
    concepts, counts = np.unique(mentioned, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    concepts, weights = concepts[order], np.exp(counts[order] / max(tokens, 1))
    all_degrees = graph.edge_starts[concepts + 1] - graph.edge_starts[concepts]

    node_of = np.full(len(graph.edge_starts) - 1, _FAR, np.int32)
    node_of[stop_concepts] = _STOP_WORD
    node_of[concepts] = np.arange(len(concepts))
    concept_of = np.zeros(len(concepts) + all_degrees.sum(), np.int32)
    concept_of[: len(concepts)] = concepts
    links, totals = np.zeros_like(concept_of), np.zeros(len(concept_of))
    degrees = np.zeros(len(concepts), np.int64)
    nodes, max_multiplicity = _number(graph, weights, node_of, concept_of, links, totals, degrees)
    concept_of = concept_of[:nodes]

    starts = np.zeros(nodes + 1, np.int64)
    np.cumsum(links[:nodes], out=starts[1:])

    def inverted(order: np.ndarray, rows: int) -> np.ndarray:
        entries = np.empty(starts[rows], np.int32)
        _invert(graph, node_of, concept_of, order, starts[:rows].copy(), entries)
        return entries

    return Neighbourhood(
        node_of=node_of,
        concept_of=concept_of,
        weights=weights,
        degrees=degrees,
        starts=starts,
        by_frequency=inverted(np.arange(len(concepts)), nodes),
        by_degree=inverted(np.argsort(degrees), len(concepts)),
        totals=totals[:nodes],
        tokens=tokens,
        max_multiplicity=max_multiplicity,
        max_degree=int(
            (graph.edge_starts[concept_of + 1] - graph.edge_starts[concept_of]).max(initial=1)
        ),
    )


@compiled
def _number(
    graph: Arrays,
    weights: np.ndarray,
    node_of: np.ndarray,
    concept_of: np.ndarray,
    links: np.ndarray,
    totals: np.ndarray,
    degrees: np.ndarray,
) -> tuple[int, int]:
    """Gives every neighbour of the context a node, and tallies its `links` to the context."""
    nodes, max_multiplicity = len(weights), 1
    for source in range(len(weights)):
        concept = concept_of[source]
        for edge in range(graph.edge_starts[concept], graph.edge_starts[concept + 1]):
            neighbour = graph.neighbours[edge]
            if node_of[neighbour] == _STOP_WORD:
                continue
            if node_of[neighbour] == _FAR:
                node_of[neighbour], concept_of[nodes] = nodes, neighbour
                nodes += 1
            links[node_of[neighbour]] += 1
            totals[node_of[neighbour]] += weights[source]
            degrees[source] += 1
            max_multiplicity = max(max_multiplicity, graph.multiplicities[edge])
    return nodes, max_multiplicity


@compiled
def _invert(
    graph: Arrays,
    node_of: np.ndarray,
    concept_of: np.ndarray,
    order: np.ndarray,
    cursors: np.ndarray,
    entries: np.ndarray,
) -> None:
    """Enters the context's nodes, in `order`, in the row of each neighbour that has a cursor."""
    for source in order:
        concept = concept_of[source]
        for edge in range(graph.edge_starts[concept], graph.edge_starts[concept + 1]):
            node = node_of[graph.neighbours[edge]]
            if 0 <= node < len(cursors):
                entries[cursors[node]] = source
                cursors[node] += 1


class _Child(NamedTuple):
    node: _Id
    concept: _Id
    n_score: float
    c_score: float


_Pair = tuple[_Child, _Child]  # the best two siblings, the better first
_NOBODY = _Child(_Id(-1), _Id(-1), 1.0, -1.0)


def search(graph: Arrays, near: Neighbourhood, root: int) -> list[NumberedPath]:
    """The selected paths from one concept, in no particular order."""
    if near.node_of[root] < 0:
        return []
    concepts = np.empty((MAX_PATHS_PER_ROOT, MAX_PATH_CONCEPTS), _Id)
    edge_types = np.empty_like(concepts)
    lengths, scores = np.empty(MAX_PATHS_PER_ROOT, np.int64), np.empty(MAX_PATHS_PER_ROOT)
    count = _select(graph, near, near.node_of[root], concepts, edge_types, lengths, scores)
    columns = (column[:count].tolist() for column in (concepts, edge_types, lengths, scores))
    return [
        NumberedPath(path[:length], types[: length - 1], score)
        for path, types, length, score in zip(*columns, strict=True)
    ]


@compiled
def _select(
    graph: Arrays,
    near: Neighbourhood,
    c1: _Id,
    concepts: np.ndarray,
    edge_types: np.ndarray,
    lengths: np.ndarray,
    scores: np.ndarray,
) -> int:
    """Fills a row of the last four for each path, and returns the number of rows."""
    count = 0
    for c2 in _branches(_best_c2(graph, near, c1)):
        if c2.node < 0:
            continue
        for c3 in _branches(_best_c3(graph, near, c1, c2.node)):
            for c4 in _branches(_best_c4(graph, near, c1, c2.node, c3.node)):
                for c5 in _branches(_best_c5(near, c1, c2.node, c3.node, c4.node)):
                    concepts[count, 0], length = near.concept_of[c1], 1
                    for child in (c2, c3, c4, c5):
                        if child.node >= 0:
                            edge = _edge(graph, concepts[count, length - 1], child.concept)
                            edge_types[count, length - 1] = graph.edge_types[edge]
                            concepts[count, length] = child.concept
                            length += 1
                    lengths[count] = length
                    # Totals are found by subtraction, so an only child's share can be 1 + 1e-16.
                    scores[count] = min(c2.n_score * c3.n_score * c4.n_score * c5.n_score, 1.0)
                    count += 1
    return count


@compiled
def _best_c2(graph: Arrays, near: Neighbourhood, c1: _Id) -> _Pair:
    best = (_NOBODY, _NOBODY)
    for entry in range(near.starts[c1], near.starts[c1 + 1]):
        c2 = near.by_frequency[entry]
        n_score = near.weights[c2] / near.totals[c1]
        c_score = n_score + _mean(_best_c3(graph, near, c1, c2))
        best = _admit(best, _Child(c2, near.concept_of[c2], n_score, c_score))
    return best


@compiled
def _best_c3(graph: Arrays, near: Neighbourhood, c1: _Id, c2: _Id) -> _Pair:
    best = (_NOBODY, _NOBODY)
    total = near.totals[c2] - (near.weights[c1] if c1 < len(near.weights) else 0.0)
    advantage = _largest_advantage(graph, near)
    for entry in range(near.starts[c2], near.starts[c2 + 1]):
        c3 = near.by_degree[entry]
        if c3 == c1:
            continue
        n_score = near.weights[c3] / total
        # c1 and c2 may be among its neighbours, and what c5 adds to a c4 is at most 1.
        cap = n_score + advantage / max(near.degrees[c3] - 2, 1) + 1
        if cap > best[1].c_score - _SURE_GAP:
            c_score = n_score + _mean(_best_c4(graph, near, c1, c2, c3))
            best = _admit(best, _Child(c3, near.concept_of[c3], n_score, c_score))
    return best


@compiled
def _best_c4(graph: Arrays, near: Neighbourhood, c1: _Id, c2: _Id, c3: _Id) -> _Pair:
    best = (_NOBODY, _NOBODY)
    if c3 < 0:
        return best
    a, b, c = near.concept_of[c1], near.concept_of[c2], near.concept_of[c3]
    prefix = float(graph.multiplicities[_edge(graph, a, b)])
    prefix *= graph.multiplicities[_edge(graph, b, c)]
    first, last = graph.edge_starts[c], graph.edge_starts[c + 1]

    weights, total = np.empty(last - first), 0.0
    for edge in range(first, last):
        concept = graph.neighbours[edge]
        c4 = near.node_of[concept]
        weights[edge - first] = 0.0
        if c4 >= 0 and c4 != c1 and c4 != c2:
            degree = graph.edge_starts[concept + 1] - graph.edge_starts[concept]
            whole = prefix * graph.multiplicities[edge] / graph.walks[1]
            apart = degree / len(near.node_of) * prefix / graph.walks[0]
            weights[edge - first] = math.exp(math.log(whole / apart) / -math.log(whole))
            total += weights[edge - first]

    for edge in range(first, last):
        n_score = weights[edge - first] / total
        if n_score > 0 and n_score + 1 > best[1].c_score - _SURE_GAP:
            concept = graph.neighbours[edge]
            node = near.node_of[concept]
            c_score = n_score
            if near.starts[node + 1] - near.starts[node] > 1:  # most touch the context at c3 only
                c_score += _mean(_best_c5(near, c1, c2, c3, node))
            best = _admit(best, _Child(node, concept, n_score, c_score))
    return best


@inlined
def _best_c5(near: Neighbourhood, c1: _Id, c2: _Id, c3: _Id, c4: _Id) -> _Pair:
    best = (_NOBODY, _NOBODY)
    if c4 < 0:
        return best
    first, last = near.starts[c4], near.starts[c4 + 1]
    total = near.totals[c4]
    for visited in (c1, c2, c3):
        if _position(near.by_frequency, first, last, visited) >= 0:
            total -= near.weights[visited]
    # In a context of millions of tokens, rounding can tie concepts of different frequency.
    order_holds = 1 / (near.tokens * total) > _SURE_GAP
    for entry in range(first, last):
        c5 = near.by_frequency[entry]
        if c5 != c1 and c5 != c2 and c5 != c3:
            n_score = near.weights[c5] / total
            best = _admit(best, _Child(c5, near.concept_of[c5], n_score, n_score))
            if order_holds and best[1].node >= 0:
                break
    return best


@compiled
def _largest_advantage(graph: Arrays, near: Neighbourhood) -> float:
    """A bound on the ratio of two sibling c4's n-scores.

    NPMI = (log(m(c3, c4) / degree(c4)) + offset) / -log P(c1..c4). P is at most 1/2, since
    1ᵀA³1 counts every walk in both directions.
    """
    offset = math.log(len(near.node_of) * graph.walks[0] / graph.walks[1])
    highest = max(offset + math.log(near.max_multiplicity), 0.0)
    lowest = min(offset - math.log(near.max_degree), 0.0)
    likeliest = min(near.max_multiplicity**3 / graph.walks[1], 0.5)
    return math.exp((highest - lowest) / -math.log(likeliest))


@inlined
def _admit(best: _Pair, child: _Child) -> _Pair:
    if not _beats(child, best[1]):
        return best
    return (child, best[0]) if _beats(child, best[0]) else (best[0], child)


@inlined
def _beats(child: _Child, rival: _Child) -> bool:
    mine, theirs = np.rint(child.c_score * 1e9), np.rint(rival.c_score * 1e9)
    return bool(mine > theirs or (mine == theirs and child.concept < rival.concept))


@inlined
def _mean(best: _Pair) -> float:
    """What its children add to a node's c-score."""
    if best[1].node >= 0:
        return (best[0].c_score + best[1].c_score) / 2
    return best[0].c_score if best[0].node >= 0 else 0.0


@compiled
def _branches(best: _Pair) -> list[_Child]:
    """The children to follow. Below a leaf that is `_NOBODY`, once, so its path is written."""
    return [best[0], best[1]] if best[1].node >= 0 else [best[0]]


@inlined
def _edge(graph: Arrays, source: _Id, target: _Id) -> int:
    first, last = graph.edge_starts[source], graph.edge_starts[source + 1]
    return _position(graph.neighbours, first, last, target)


@inlined
def _position(ascending: np.ndarray, low: int, high: int, value: _Id) -> int:
    """Where `value` is in `ascending[low:high]`, or -1."""
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] == value:
            return middle
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return -1
