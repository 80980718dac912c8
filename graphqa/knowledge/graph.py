"""`KnowledgeGraph`: anyone's triples, linked to text and cut into PyG graphs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.example import MAX_DOCUMENT_CHARACTERS
from graphqa.knowledge.index import Index, Steps, fingerprint, write_index
from graphqa.knowledge.linking import EntityLinker, Mention
from graphqa.knowledge.triples import read_triples
from graphqa.runtime.compiling import compiled, inlined
from graphqa.storage.files import StrPath

if TYPE_CHECKING:
    from torch_geometric.data import Data

#: A name, or several entities, each as a name, a number or a `Mention`.
Entities = str | Iterable[str | int | Mention]


class KnowledgeGraph:
    """An index of triples, as `index_triples` or `index_conceptnet` wrote it.

    `k_hop` and `bridge` return a `Data` that holds every triple among its nodes:

    - `names`, `entity_id` [nodes]: names, and numbers below `num_entities`. Seeds come first.
    - `edge_index` [2, edges], `edge_type`, `edge_weight` [edges]: each triple in both directions.
      `relations[edge_type]` is an edge's label.

    It is safe to share between threads. Sent to another process, it maps the same files again.
    """

    def __init__(self, index: Index) -> None:
        self._index = index

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Opens an index, in a time that does not depend on its size."""
        return cls(Index(Path(path).absolute()))

    @property
    def fingerprint(self) -> str:
        """A hash of the graph, whatever file and order its triples came in."""
        checksums = self._index.manifest.checksums
        return fingerprint(checksums, checksums.keys())

    @property
    def num_entities(self) -> int:
        return self._index.num_entities

    @property
    def num_triples(self) -> int:
        return self._index.manifest.triples

    @property
    def relations(self) -> tuple[str, ...]:
        """The label of each edge type: `IsA` at an even one, and `IsA_reverse` at the next."""
        return self._index.edge_labels

    def link(self, text: str, *, nested: bool = False) -> list[Mention]:
        """The entities that a text names, in reading order, whatever their case or inflection.

        Args:
            nested: Keep names that overlap a longer one, such as `cream` in `ice cream`.
        """
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            limit = f"the limit is {MAX_DOCUMENT_CHARACTERS:,}"
            raise GraphQAError(f"There are {len(text):,} characters in the text, and {limit}.")
        return self._linker.link([text], nested)[0]

    def k_hop(self, seeds: Entities, k: int, *, max_degree: int | None = None) -> "Data":
        """The entities within `k` steps of the seeds, in either direction, nearest first.

        Args:
            max_degree: An entity with more triples than this is reached but not passed through,
                unless it is a seed.

        Returns:
            A `Data` that also has `hop` [nodes], the distance from the nearest seed.
        """
        _check_count("k", k)
        layers = self._layers(self._ids(seeds), k, max_degree)
        hop = np.repeat(np.arange(len(layers)), [len(layer) for layer in layers])
        return self._to_data(np.concatenate(layers), hop=hop)

    def bridge(self, a: Entities, b: Entities, *, steps: int = 2) -> "Data":
        """Both sets, and each entity whose distances from the two add up to at most `steps`.

        Returns:
            A `Data` that also has `in_a` and `in_b` [nodes], which mark the sets.
        """
        _check_count("steps", steps)
        first, second = self._ids(a), self._ids(b)
        nodes = _distinct(np.concatenate([first, second, self._between(first, second, steps)]))
        return self._to_data(nodes, in_a=np.isin(nodes, first), in_b=np.isin(nodes, second))

    def __reduce__(self) -> tuple[object, ...]:
        return self.load, (self._index.folder,)

    def __repr__(self) -> str:
        return f"KnowledgeGraph({self.num_entities:,} entities, {self.num_triples:,} triples)"

    @cached_property
    def _linker(self) -> EntityLinker:
        return EntityLinker(self._index)

    def _ids(self, entities: Entities) -> np.ndarray:
        """Distinct numbers, in the order given."""
        listed = [entities] if isinstance(entities, str | Mention) else list(entities)
        found = self._linker.find([entity for entity in listed if isinstance(entity, str)])
        ids: list[int] = []
        for entity in listed:
            if isinstance(entity, str):
                if not found[entity]:
                    raise GraphQAError(self._no_entity(entity))
                ids += found[entity]
            else:
                ids.append(entity.id if isinstance(entity, Mention) else int(entity))
                if not 0 <= ids[-1] < self.num_entities:
                    raise GraphQAError(f"{self!r} has no entity number {ids[-1]}.")
        return np.array([*dict.fromkeys(ids)], np.int64)

    def _no_entity(self, name: str) -> str:
        close = get_close_matches(name[:200], self._linker.beside(name), 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        return f"{self._index.folder} has no entity {name!r:.80}.{hint}"

    def _names(self, ids: Iterable[int]) -> list[str]:
        return self._linker.names(ids)

    def _degrees(self, ids: np.ndarray) -> np.ndarray:
        starts = self._index.steps.step_starts
        return starts[ids + 1] - starts[ids]

    def _layers(self, seeds: np.ndarray, k: int, max_degree: int | None = None) -> list[np.ndarray]:
        """The entities at each distance from the seeds, for as long as there are any."""
        steps, layers, frontier = self._index.steps, [seeds], seeds
        seen = np.zeros(self.num_entities, bool)
        seen[seeds] = True
        while len(layers) <= k and len(frontier):
            layers.append(frontier := np.sort(_expand(steps, frontier, seen)))
            if max_degree is not None:
                frontier = frontier[self._degrees(frontier) <= max_degree]
        return layers

    def _between(self, a: np.ndarray, b: np.ndarray, steps: int) -> np.ndarray:
        """Searches half the way from each side, and works back from where the two meet."""
        sides = [self._layers(side, min(steps, 2 * self.num_entities) // 2) for side in (a, b)]
        near_a, near_b = (np.sort(np.concatenate(layers)) for layers in sides)
        if steps % 2:
            middles = [self._touching(near_a, near_b), self._touching(near_b, near_a)]
        else:
            middles = [np.intersect1d(near_a, near_b, assume_unique=True)] * 2
        found = list(middles)
        for layers, reached in zip(sides, middles, strict=True):
            for distance in range(len(layers) - 1, 0, -1):
                reached = self._touching(np.concatenate(layers[:distance]), reached)
                found.append(reached)
        return np.unique(np.concatenate(found))

    def _touching(self, entities: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Those of `entities` that are among the sorted `others`, or a step from one."""
        sources, _, _ = _steps_into(self._index.steps, entities, others)
        return np.union1d(entities[sources], np.intersect1d(entities, others))

    def _edges_among(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`edge_index`, as positions in `nodes`, with each edge's type and weight."""
        steps, order = self._index.steps, np.argsort(nodes)
        sources, targets, rows = _steps_into(steps, nodes, nodes[order])
        types = steps.step_types[rows].astype(np.int64)
        return np.stack([sources, order[targets]]), types, steps.step_weights[rows]

    def _to_data(self, nodes: np.ndarray, **fields: np.ndarray) -> "Data":
        import torch
        from torch_geometric.data import Data

        edge_index, edge_type, edge_weight = self._edges_among(nodes)
        edges = {"edge_index": edge_index, "edge_type": edge_type, "edge_weight": edge_weight}
        arrays = {"entity_id": nodes, **edges, **fields}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return Data(names=self._names(nodes.tolist()), num_nodes=len(nodes), **tensors)


def index_triples(
    file: StrPath,
    out: StrPath,
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> KnowledgeGraph:
    """Indexes a table of triples or an N-Triples file, gzipped or not. Names keep their spelling.

    Args:
        columns: What each column holds, such as `head,relation,tail`: also `weight`, or `skip`.
            It is needed where neither a header nor the rows make the order certain.
        encoding: For a file that is in none of the Unicode encodings.
    """
    left_out: Counter[str] = Counter()
    triples = read_triples(Path(file), left_out, columns, encoding)
    write_index(Path(file), triples, left_out, Path(out), overwrite=overwrite, keep_spelling=True)
    return KnowledgeGraph.load(out)


def _check_count(name: str, count: int) -> None:
    if count < 0:
        raise GraphQAError(f"'{name}' is {count}: it should be at least 0.")


def _distinct(ids: np.ndarray) -> np.ndarray:
    return ids[np.sort(np.unique(ids, return_index=True)[1])]


@compiled
def _expand(steps: Steps, frontier: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The neighbours of `frontier` that are not yet `seen`, which it marks."""
    reached = []
    for source in frontier:
        for row in range(steps.step_starts[source], steps.step_starts[source + 1]):
            target = np.int64(steps.step_targets[row])
            if not seen[target]:
                seen[target] = True
                reached.append(target)
    return np.array(reached, np.int64)


@compiled
def _steps_into(
    steps: Steps, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step from `sources` to the sorted `targets`: its place in both, and its row.

    Of a source's steps of one type and the targets, each skips ahead to the other by bisection,
    so a hub costs no more than the targets do.
    """
    from_, to, rows = [], [], []
    for place, source in enumerate(sources):
        row, end = steps.step_starts[source], steps.step_starts[source + 1]
        while row < end:
            last = _bisect(steps.step_types, row, end, steps.step_types[row] + 1)
            target = 0
            while row < last:
                target = _bisect(targets, target, len(targets), steps.step_targets[row])
                if target == len(targets):
                    break
                if targets[target] == steps.step_targets[row]:
                    from_.append(place)
                    to.append(target)
                    rows.append(row)
                    row += 1
                else:
                    row = _bisect(steps.step_targets, row + 1, last, targets[target])
            row = last
    return np.array(from_, np.int64), np.array(to, np.int64), np.array(rows, np.int64)


@inlined
def _bisect(ascending: np.ndarray, low: int, high: int, value: int) -> int:
    """The first place in `ascending[low:high]` that holds at least `value`."""
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
