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

    def layers(self, seeds: np.ndarray, k: int, max_degree: int | None = None) -> list[np.ndarray]:
        """The entities at each distance from the seeds, for as long as there are any."""
        layers, frontier = [seeds], seeds
        seen = np.zeros(len(self.starts) - 1, bool)
        seen[seeds] = True
        while len(layers) <= k and len(frontier):
            layers.append(frontier := np.sort(_expand(self._arrays, frontier, seen)))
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
