"""The index of triples on disk: memory-mapped arrays, and a manifest that vouches for them.

It holds the graph at two levels. *Entities* are names as they were spelled, with every triple.
*Concepts* are those names in lower case, by which text is linked, with one edge for each related
pair, on which paths are searched. In ConceptNet the two are the same.
"""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from graphqa.storage.arrays import checksum, map_array
from graphqa.storage.formats import INDEX

logger = logging.getLogger(__name__)

REVERSE = "_reverse"


class Arrays(NamedTuple):
    """The concepts in CSR form, with an edge each way for every related pair.

    Concepts are numbered in code-point order, so comparing ids compares names.
    """

    names: np.ndarray  # uint8: every concept's name in UTF-8, end to end
    name_starts: np.ndarray  # int64 [concepts + 1]
    edge_starts: np.ndarray  # int64 [concepts + 1]
    neighbours: np.ndarray  # int32 [edges], ascending for each concept
    multiplicities: np.ndarray  # uint16 [edges]: m(a, b)
    edge_types: np.ndarray  # uint16 [edges]: 2 × relation, plus 1 against the triple's direction
    relations: np.ndarray  # uint8: their names in UTF-8, a line each, in code-point order
    walks: np.ndarray  # float64 [2]: 1ᵀA²1 and 1ᵀA³1


class StepArrays(NamedTuple):
    """The entities in CSR form, with a step each way for every triple, by type and then target."""

    step_starts: np.ndarray  # int64 [entities + 1]
    step_targets: np.ndarray  # int32 [2 × triples]
    step_types: np.ndarray  # uint16 [2 × triples]: as `Arrays.edge_types`
    step_weights: np.ndarray  # float32 [2 × triples]


class Spellings(NamedTuple):
    """The entities' names, numbered in the order of their concepts."""

    spellings: np.ndarray  # uint8: UTF-8, end to end
    spelling_starts: np.ndarray  # int64 [entities + 1]
    entity_starts: np.ndarray  # int64 [concepts + 1]: each concept's first entity


class Aliases(NamedTuple):
    """Entities' other names, spelled and sorted as concepts are."""

    aliases: np.ndarray  # uint8: UTF-8, end to end
    alias_starts: np.ndarray  # int64 [aliases + 1]
    aliased_starts: np.ndarray  # int64 [aliases + 1]: where each one's entities begin in the next
    aliased: np.ndarray  # int32


class IndexManifest(BaseModel):
    fingerprint: str
    concepts: int
    triples: int
    left_out: dict[str, int]
    checksums: dict[str, str]


class Index:
    """An open index. Opening reads no array; each group is checked when it is first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = manifest = INDEX.read_manifest(folder, IndexManifest)
        self.keeps_spelling = not manifest.checksums.keys().isdisjoint(Spellings._fields)
        self._has_steps = manifest.checksums.keys() != set(Arrays._fields)
        self._has_aliases = not manifest.checksums.keys().isdisjoint(Aliases._fields)
        names = (
            Arrays._fields
            + StepArrays._fields * self._has_steps
            + Spellings._fields * self.keeps_spelling
            + Aliases._fields * self._has_aliases
        )
        if missing := [name for name in names if name not in manifest.checksums]:
            raise INDEX.damaged(folder, f"its manifest has no checksum of '{missing[0]}'")
        if manifest.fingerprint != fingerprint(manifest.checksums, Arrays._fields):
            raise INDEX.damaged(folder, "its manifest does not match its fingerprint")
        self._unchecked = {name: map_array(INDEX, folder / f"{name}.npy") for name in names}
        self._check_counts()

    @property
    def num_entities(self) -> int:
        return len(self._unchecked["step_starts" if self._has_steps else "edge_starts"]) - 1

    @property
    def entity_fingerprint(self) -> str:
        """A hash of every triple with its spelling and weight."""
        checksums = self.manifest.checksums
        return fingerprint(checksums, checksums.keys() - Aliases._fields)

    @cached_property
    def aliases(self) -> Aliases | None:
        return self._checked(Aliases) if self._has_aliases else None

    @cached_property
    def arrays(self) -> Arrays:
        return self._checked(Arrays)

    @cached_property
    def edge_labels(self) -> tuple[str, ...]:
        names = self.arrays.relations.tobytes().decode().split("\n")
        return tuple(label for name in names for label in (name, name + REVERSE))

    @cached_property
    def spellings(self) -> Spellings:
        if self.keeps_spelling:
            return self._checked(Spellings)
        names, starts = self.arrays.names, self.arrays.name_starts
        return Spellings(names, starts, np.arange(len(starts)))

    @cached_property
    def steps(self) -> StepArrays:
        if self._has_steps:
            return self._checked(StepArrays)
        graph = self.arrays
        if hidden := self.manifest.triples - len(graph.neighbours) // 2:
            message = "%s is of format version 1, which holds one relation for a pair of concepts, "
            logger.warning(
                message + "so %d triples are missing. Index their file again to have them.",
                self.folder,
                hidden,
            )
        sources = np.repeat(np.arange(self.num_entities), np.diff(graph.edge_starts))
        # The two directions of a pair may have kept different triples, so one speaks for both.
        once = sources < graph.neighbours
        ends, types = (sources[once], graph.neighbours[once]), graph.edge_types[once]
        heads, tails = np.where(types % 2, ends[::-1], ends)
        edges = distinct_edges(heads, types // 2, tails, np.ones(len(heads)), self.num_entities)
        return to_steps(edges, self.num_entities)

    def _checked(self, group: Any) -> Any:
        # Compiled code follows these offsets without checking them.
        for name in group._fields:
            if checksum(self._unchecked[name]) != self.manifest.checksums[name]:
                raise INDEX.damaged(self.folder / f"{name}.npy", "its checksum differs")
        return group(*(self._unchecked[name] for name in group._fields))

    def _check_counts(self) -> None:
        arrays = self._unchecked
        steps = arrays["step_targets"].size if self._has_steps else arrays["multiplicities"].sum()
        for what, found in [("concepts", arrays["name_starts"].size - 1), ("triples", steps // 2)]:
            if (stated := getattr(self.manifest, what)) != found:
                self._checked(Arrays)  # which names the array, if the fault is there
                cause = f"its manifest counts {stated:,} {what}, and it holds {found:,}"
                raise INDEX.damaged(self.folder, cause)


def fingerprint(checksums: Mapping[str, str], names: Iterable[str]) -> str:
    return hashlib.sha256("".join(sorted(checksums[name] for name in names)).encode()).hexdigest()


class Edges(NamedTuple):
    """Each distinct triple in both directions, by source, then target, then type."""

    sources: np.ndarray
    targets: np.ndarray
    types: np.ndarray
    weights: np.ndarray


def distinct_edges(
    heads: np.ndarray, relations: np.ndarray, tails: np.ndarray, weights: np.ndarray, size: int
) -> Edges:
    """A repeated triple keeps its largest weight."""
    heads, tails = heads.astype(np.int64), tails.astype(np.int64)
    pairs = np.concatenate([heads * size + tails, tails * size + heads])
    types = np.concatenate([2 * relations, 2 * relations + 1]).astype(np.uint16)
    order = np.lexsort((types, pairs))
    pairs, types = pairs[order], types[order]
    firsts = run_starts(pairs, types)
    heaviest = np.maximum.reduceat(np.tile(weights, 2)[order], firsts)
    sources, targets = np.divmod(pairs[firsts], size)
    return Edges(sources, targets.astype(np.int32), types[firsts], heaviest)


def to_steps(edges: Edges, size: int) -> StepArrays:
    order = np.argsort(edges.sources << 16 | edges.types, kind="stable")
    starts = np.searchsorted(edges.sources, np.arange(size + 1)).astype(np.int64)
    largest = np.finfo(np.float32).max
    weights = edges.weights[order].clip(-largest, largest).astype(np.float32)
    return StepArrays(starts, edges.targets[order], edges.types[order], weights)


def run_starts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where a row of two sorted columns differs from the row before."""
    differs = np.ones(len(first), bool)
    differs[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    return np.flatnonzero(differs)
