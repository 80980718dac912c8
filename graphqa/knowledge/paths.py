"""Selects the paths from a question into its context (Bauer, Wang and Bansal, 2018)."""

import hashlib
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphqa.errors import GraphQAError
from graphqa.knowledge.index import Arrays
from graphqa.knowledge.linking import Match, NameTable, link_concepts
from graphqa.knowledge.path_search import (
    MAX_PATH_CONCEPTS,
    MAX_PATHS_PER_ROOT,
    NumberedPath,
    build_neighbourhood,
    search,
)
from graphqa.text.tokens import Tokens

if TYPE_CHECKING:
    from torch_geometric.data import Data

Group = tuple[Sequence[Tokens], Sequence[Tokens]]  # questions, and the documents they are about
Strategy = Literal["paths", "random", "single-hop"]
_DRAWS_PER_ROOT = 4 * MAX_PATHS_PER_ROOT
_QUESTION, _CONTEXT, _OUTSIDE = _ROLES = range(3)


class ConceptPath(NamedTuple):
    """`relations[i]` labels the step from `concepts[i]` to `concepts[i + 1]`."""

    concepts: tuple[str, ...]
    relations: tuple[str, ...]
    score: float


class Occurrence(NamedTuple):
    """Tokens count over all documents end to end, characters within their own document."""

    document: int
    token_start: int
    token_end: int
    character_start: int
    character_end: int


class LinkedContext:
    def __init__(
        self, graph: Arrays, table: NameTable, documents: Sequence[Tokens], match: Match
    ) -> None:
        self.graph = graph
        self.documents = documents
        self._mentions = link_concepts(table, documents, match)
        mentioned = [mention.concept for mentions in self._mentions for mention in mentions]
        self.near = build_neighbourhood(
            graph, table.stop_concepts, np.array(mentioned, np.int64), sum(map(len, documents))
        )

    @cached_property
    def places(self) -> dict[int, list[Occurrence]]:
        """Where each of the context's concepts stands, in reading order."""
        places = defaultdict(list)
        offset = 0
        for document, tokens in enumerate(self.documents):
            for start, end, concept in self._mentions[document]:
                characters = tokens.starts[start], tokens.ends[end - 1]
                places[concept].append(
                    Occurrence(document, offset + start, offset + end, *characters)
                )
            offset += len(tokens)
        return dict(places)


class SelectedPaths(NamedTuple):
    """One question's concepts and paths."""

    roots: list[int]
    paths: list[NumberedPath]
    names: dict[int, str]  # of the paths' concepts, in order of first appearance
    context: LinkedContext

    def named_paths(self, relations: Sequence[str]) -> list[ConceptPath]:
        name, label = self.names.__getitem__, relations.__getitem__
        return [
            ConceptPath(tuple(map(name, concepts)), tuple(map(label, edge_types)), score)
            for concepts, edge_types, score in self.paths
        ]

    def to_data(self) -> "Data":
        """One node for each concept on a path."""
        import torch
        from torch_geometric.data import Data

        node_of = {concept: node for node, concept in enumerate(self.names)}
        scores = [0.0] * len(node_of)
        edges, path_nodes, path_types = set(), [], []
        for concepts, edge_types, score in self.paths:
            nodes = [node_of[concept] for concept in concepts]
            for node in nodes:
                scores[node] = max(scores[node], score)
            for (source, target), edge_type in zip(pairwise(nodes), edge_types, strict=True):
                edges |= {(source, target, edge_type), (target, source, edge_type ^ 1)}
            # PyG's batching would shift a -1 in `path_index` into another graph's node.
            padding = MAX_PATH_CONCEPTS - len(nodes)
            path_nodes.append(nodes + nodes[-1:] * padding)
            path_types.append(edge_types + [-1] * padding)

        roots, where = set(self.roots), self.context.places
        roles = [
            _QUESTION if concept in roots else _CONTEXT if concept in where else _OUTSIDE
            for concept in node_of
        ]
        features = np.column_stack([np.eye(len(_ROLES))[roles], scores])
        edge_table = _table(sorted(edges), 3)
        places = _table([(node_of[c], *place) for c in node_of for place in where.get(c, [])], 6)
        longs: dict[str, ArrayLike] = {
            "edge_index": edge_table[:, :2].T,
            "edge_type": edge_table[:, 2],
            "concept_id": list(node_of),
            "role": roles,
            "path_index": _table(path_nodes, MAX_PATH_CONCEPTS).T,
            "path_type": _table(path_types, MAX_PATH_CONCEPTS - 1),
            "path_length": [len(path.concepts) for path in self.paths],
            "place_index": places[:, 0],
            "place_document": places[:, 1],
            "place_tokens": places[:, 2:4],
            "place_characters": places[:, 4:6],
        }
        floats = {"x": features, "score": scores, "path_score": [p.score for p in self.paths]}
        arrays = {name: np.array(values, np.int64, order="C") for name, values in longs.items()}
        arrays |= {name: np.array(values, np.float32) for name, values in floats.items()}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Data(concepts=list(self.names.values()), **tensors)


class PathSelector:
    def __init__(self, graph: Arrays) -> None:
        self._graph = graph
        self._table = NameTable(graph.names, graph.name_starts, graph.edge_starts)

    def select(
        self, groups: Iterable[Group], match: Match, strategy: Strategy, jobs: int = 1
    ) -> Iterator[list[SelectedPaths]]:
        """For each group, in order, its questions' paths. `jobs` threads share the groups."""
        if match not in ("exact", "phrase"):
            raise GraphQAError(f"'match' is {match!r}: it should be 'exact' or 'phrase'.")
        if strategy not in ("paths", "random", "single-hop"):
            raise GraphQAError(
                f"'strategy' is {strategy!r}: it should be 'paths', 'random' or 'single-hop'."
            )
        if jobs < 1:
            raise GraphQAError(f"'jobs' is {jobs}: it should be at least 1.")

        def work(group: Group) -> list[SelectedPaths]:
            return list(self._select(*group, match, strategy))

        return map(work, groups) if jobs == 1 else _map_in_threads(work, groups, jobs)

    def _select(
        self,
        questions: Sequence[Tokens],
        documents: Sequence[Tokens],
        match: Match,
        strategy: Strategy,
    ) -> Iterator[SelectedPaths]:
        context = LinkedContext(self._graph, self._table, documents, match)

        @cache  # Questions about one story share many of their concepts.
        def paths_of(root: int) -> list[NumberedPath]:
            return STRATEGIES[strategy](context, root)

        for mentions in link_concepts(self._table, questions, match):
            roots = list(dict.fromkeys(mention.concept for mention in mentions))
            ranks = zip_longest(*map(paths_of, roots))
            paths = [path for rank in ranks for path in rank if path]
            concepts = dict.fromkeys(concept for path in paths for concept in path.concepts)
            yield SelectedPaths(roots, paths, self._table.names(concepts), context)


def _map_in_threads(
    work: Callable[[Group], list[SelectedPaths]], groups: Iterable[Group], jobs: int
) -> Iterator[list[SelectedPaths]]:
    """Unlike `Executor.map`, this reads only a little ahead, so the input can be of any size."""
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[list[SelectedPaths]]] = deque()
        for group in groups:
            pending.append(pool.submit(work, group))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def nine_digits(score: float) -> float:
    """What paths are ordered by, so that rounding noise never breaks a tie.

    The digits are significant ones, since a product of four shares can be below 1e-9.
    """
    return float(f"{score:.8e}")


def _tree_paths(context: LinkedContext, root: int) -> list[NumberedPath]:
    paths = search(context.graph, context.near, root)
    return sorted(paths, key=lambda path: (-nine_digits(path.score), path.concepts))


def _single_hops(context: LinkedContext, root: int) -> list[NumberedPath]:
    """The tree's first level: the root's most frequent neighbours in the context."""
    graph, near = context.graph, context.near
    node = near.node_of[root]
    if node < 0:
        return []
    children = near.by_frequency[near.starts[node] : near.starts[node + 1]][:MAX_PATHS_PER_ROOT]
    concepts, scores = near.concept_of[children], near.weights[children] / near.totals[node]
    first, last = graph.edge_starts[root : root + 2]
    edge_types = graph.edge_types[first + graph.neighbours[first:last].searchsorted(concepts)]
    steps = zip(concepts.tolist(), edge_types.tolist(), scores.tolist(), strict=True)
    return [NumberedPath([root, concept], [type], score) for concept, type, score in steps]


def _random_steps(context: LinkedContext, root: int) -> list[NumberedPath]:
    """Steps from a random concept of the context to a random neighbour, scored by their chance.

    The root only seeds the draws, so that the steps are no answer to the question.
    """
    graph, near = context.graph, context.near
    concepts = near.concept_of[: len(near.weights)]
    if not len(concepts):
        return []
    # Of Python's generator, only `random()` is promised to stay the same between versions.
    draw = random.Random(hashlib.sha256(b"%d " % root + concepts.tobytes()).digest()).random
    steps: dict[int, NumberedPath] = {}
    for _ in range(_DRAWS_PER_ROOT):
        source = int(concepts[int(draw() * len(concepts))])
        first, last = graph.edge_starts[source : source + 2].tolist()
        if first == last:  # all its triples lead back to itself
            continue
        edge = first + int(draw() * (last - first))
        target = int(graph.neighbours[edge])
        if near.node_of[target] >= 0:
            chance = 1 / (len(concepts) * (last - first))
            steps[edge] = NumberedPath([source, target], [int(graph.edge_types[edge])], chance)
        if len(steps) == MAX_PATHS_PER_ROOT:
            break
    return list(steps.values())


STRATEGIES: dict[Strategy, Callable[[LinkedContext, int], list[NumberedPath]]] = {
    "paths": _tree_paths,
    "random": _random_steps,
    "single-hop": _single_hops,
}


def _table(rows: ArrayLike, width: int) -> np.ndarray:
    """Keeps its width even with no rows."""
    return np.array(rows, np.int64).reshape(-1, width)
