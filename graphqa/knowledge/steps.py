"""Walks over the entities of an index: hops, bridges, and the triples among a set."""

import numpy as np

from graphqa.knowledge.index import StepArrays
from graphqa.runtime.compiling import compiled, inlined


class Steps:
    """A step each way for every triple. An entity's steps are rows, by type and then by target."""

    def __init__(self, arrays: StepArrays) -> None:
        self._arrays = arrays
        self.starts, self.targets, self.types, self.weights = arrays

    def degrees(self, entities: np.ndarray) -> np.ndarray:
        return self.starts[entities + 1] - self.starts[entities]

    def has(self, entity: int, types: np.ndarray) -> bool:
        listed = self.types[self.starts[entity] : self.starts[entity + 1]]
        return bool((listed.searchsorted(types) < listed.searchsorted(types + 1)).any())

    def rows(self, entities: np.ndarray, types: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step of these types: its source's place among the entities, and its row."""
        return _rows(self._arrays, entities, types)

    def neighbours(self, entities: np.ndarray, types: np.ndarray) -> np.ndarray:
        return self.targets[self.rows(entities, types)[1]].astype(np.int64)

    def expand(self, frontier: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """The neighbours of `frontier` that are not yet `seen`, which it marks."""
        return _expand(self._arrays, frontier, seen)

    def leaving(self, first: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, ...]:
        """The nodes, which of them are sources, `edge_index` and `edge_type` of sources' steps."""
        return _leaving(self._arrays, first, sources)

    def types_from(self, entities: np.ndarray, sets: np.ndarray, size: int) -> np.ndarray:
        """`[sets, size]`: the edge types that leave each set, given as a mask of the entities."""
        return _types_from(self._arrays, entities, sets, size)

    def layers(self, seeds: np.ndarray, k: int, max_degree: int | None = None) -> list[np.ndarray]:
        """The entities at each distance from the seeds, for as long as there are any."""
        layers, frontier = [seeds], seeds
        seen = np.zeros(len(self.starts) - 1, bool)
        seen[seeds] = True
        while len(layers) <= k and len(frontier):
            layers.append(frontier := np.sort(self.expand(frontier, seen)))
            if max_degree is not None:
                frontier = frontier[self.degrees(frontier) <= max_degree]
        return layers

    def between(self, a: np.ndarray, b: np.ndarray, steps: int) -> np.ndarray:
        """Searches half the way from each side, and works back from where the two meet."""
        sides = [self.layers(side, steps // 2) for side in (a, b)]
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

    def into(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each step from `sources` to the sorted `targets`: its place in both, and its row."""
        return _steps_into(self._arrays, sources, targets)

    def _touching(self, entities: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Those of `entities` that are among the sorted `others`, or a step from one."""
        sources, _, _ = self.into(entities, others)
        return np.union1d(entities[sources], np.intersect1d(entities, others))


@compiled
def _expand(steps: StepArrays, frontier: np.ndarray, seen: np.ndarray) -> np.ndarray:
    reached = []
    for source in frontier:
        for row in range(steps.step_starts[source], steps.step_starts[source + 1]):
            target = np.int64(steps.step_targets[row])
            if not seen[target]:
                seen[target] = True
                reached.append(target)
    return np.array(reached, np.int64)


@compiled
def _rows(
    steps: StepArrays, entities: np.ndarray, types: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    places, rows = [], []
    for place, entity in enumerate(entities):
        end = steps.step_starts[entity + 1]
        for type in types:
            row = _bisect(steps.step_types, steps.step_starts[entity], end, type)
            while row < end and steps.step_types[row] == type:
                places.append(place)
                rows.append(row)
                row += 1
    return np.array(places, np.int64), np.array(rows, np.int64)


@compiled
def _leaving(
    steps: StepArrays, first: np.ndarray, sources: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    starts, sources = steps.step_starts, np.unique(sources)
    size = (starts[sources + 1] - starts[sources]).sum()
    node_of = np.zeros(len(starts) - 1, np.int32)  # counted from 1
    nodes = np.empty(len(first) + len(sources) + size, np.int64)
    count = 0
    for entity in np.concatenate((first, sources)):
        if not node_of[entity]:
            nodes[count], node_of[entity] = entity, count + 1
            count += 1
    edge_index, edge_type = np.empty((2, size), np.int64), np.empty(size, np.int64)
    edge = 0
    for source in sources:
        for row in range(starts[source], starts[source + 1]):
            target = steps.step_targets[row]
            if not node_of[target]:
                nodes[count], node_of[target] = target, count + 1
                count += 1
            edge_index[0, edge], edge_index[1, edge] = node_of[source] - 1, node_of[target] - 1
            edge_type[edge] = steps.step_types[row]
            edge += 1
    is_source = np.zeros(count, np.bool_)
    is_source[node_of[sources] - 1] = True
    return nodes[:count].copy(), is_source, edge_index, edge_type


@compiled
def _types_from(steps: StepArrays, entities: np.ndarray, sets: np.ndarray, size: int) -> np.ndarray:
    present = np.zeros((len(sets), size), np.bool_)
    for number in range(len(sets)):
        for place, entity in enumerate(entities):
            if sets[number, place]:
                row, end = steps.step_starts[entity], steps.step_starts[entity + 1]
                while row < end:
                    present[number, steps.step_types[row]] = True
                    row = _bisect(steps.step_types, row, end, steps.step_types[row] + 1)
    return present


@compiled
def _steps_into(
    steps: StepArrays, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Steps and targets skip ahead to each other, so a hub costs no more than the targets do."""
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
