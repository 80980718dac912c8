"""The index of triples on disk: memory-mapped arrays, and a manifest that vouches for them.

It holds the graph at two levels. *Entities* are names as they were spelled, with every triple.
*Concepts* are those names in lower case, by which text is linked, with one edge for each related
pair, on which paths are searched. In ConceptNet the two are the same.
"""

import hashlib
import logging
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from graphqa.errors import GraphQAError
from graphqa.knowledge.triples import Triple, concept_of
from graphqa.storage.arrays import checksum, map_array, write_arrays
from graphqa.storage.formats import INDEX

logger = logging.getLogger(__name__)

MAX_RELATIONS = 30_000  # twice this must fit the 16 bits of an edge type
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


class Steps(NamedTuple):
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


class Manifest(BaseModel):
    fingerprint: str
    concepts: int
    triples: int
    left_out: dict[str, int]
    checksums: dict[str, str]


class Index:
    """An open index. Opening reads no array; each group is checked when it is first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = manifest = INDEX.read_manifest(folder, Manifest)
        self.keeps_spelling = not manifest.checksums.keys().isdisjoint(Spellings._fields)
        self._has_steps = manifest.checksums.keys() != set(Arrays._fields)
        names = (
            Arrays._fields
            + Steps._fields * self._has_steps
            + Spellings._fields * self.keeps_spelling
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
    def steps(self) -> Steps:
        if self._has_steps:
            return self._checked(Steps)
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
        edges = _distinct_edges(heads, types // 2, tails, np.ones(len(heads)), self.num_entities)
        return _to_steps(edges, self.num_entities)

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


def write_index(
    file: Path,
    triples: Iterable[Triple],
    left_out: Counter[str],
    out: Path,
    *,
    overwrite: bool,
    keep_spelling: bool,
) -> None:
    """`left_out` counts the rows of `file` that gave no triple, once `triples` is read."""
    with INDEX.staged(out, overwrite=overwrite) as folder:
        table = _to_table(file, triples, keep_spelling)
        if not table.names:
            cause = f"its rows are {_describe(left_out)}" if left_out else "it has no rows"
            kind = "triple" if keep_spelling else "English triple"
            raise GraphQAError(f"{file} has no {kind}: {cause}. Index another file.")
        arrays = _to_arrays(table, keep_spelling)
        distinct = len(arrays["step_targets"]) // 2
        left_out["repeats"] = len(table.heads) - distinct
        checksums = write_arrays(folder, arrays)
        manifest = Manifest(
            fingerprint=fingerprint(checksums, Arrays._fields),
            concepts=len(arrays["name_starts"]) - 1,
            triples=distinct,
            left_out=+left_out,
            checksums=checksums,
        )
        INDEX.write_manifest(folder, manifest)
    if left_out.total():
        logger.info("Rows left out: %s.", _describe(left_out))
    if twins := len(table.names) - manifest.concepts:
        logger.info(
            "%s names differ from another only in letter case, spacing or IRI. Each is an entity "
            "of its own.",
            f"{twins:,}",
        )


class _Table(NamedTuple):
    """Triples as numbers, which count through the sorted names."""

    names: list[str]
    relation_names: list[str]
    heads: np.ndarray
    relations: np.ndarray
    tails: np.ndarray
    weights: np.ndarray


class _Edges(NamedTuple):
    """Each distinct triple in both directions, by source, then target, then type."""

    sources: np.ndarray
    targets: np.ndarray
    types: np.ndarray
    weights: np.ndarray


def _to_table(file: Path, triples: Iterable[Triple], keep_spelling: bool) -> _Table:
    entity_ids: dict[str, int] = {}
    relation_ids: dict[str, int] = {}
    relations, heads, tails, weights = array("i"), array("i"), array("i"), array("d")
    for head, relation, tail, weight in triples:
        relations.append(relation_ids.setdefault(relation, len(relation_ids)))
        heads.append(entity_ids.setdefault(head, len(entity_ids)))
        tails.append(entity_ids.setdefault(tail, len(entity_ids)))
        weights.append(weight)
        if len(relation_ids) > MAX_RELATIONS:
            raise GraphQAError(
                f"{file} is over the limit of {MAX_RELATIONS:,} relations. If its columns are in "
                "another order, name it, such as --columns head,relation,tail."
            )

    # A relation written in several letter cases takes its commonest spelling.
    rarest_first = sorted(zip(np.bincount(relations), relation_ids, strict=True))
    spelling = {name.lower(): name for _, name in rarest_first}
    relation_names = sorted(spelling.values())
    relation_ranks = _ranks([spelling[name.lower()] for name in relation_ids], relation_names)
    names = sorted(entity_ids)
    if keep_spelling:
        names.sort(key=concept_of)
    ranks = _ranks(list(entity_ids), names)
    return _Table(
        names,
        relation_names,
        ranks[np.asarray(heads)],
        relation_ranks[np.asarray(relations)],
        ranks[np.asarray(tails)],
        np.asarray(weights),
    )


def _ranks(names: Sequence[str], ordered: Sequence[str]) -> np.ndarray:
    rank_of = {name: rank for rank, name in enumerate(ordered)}
    return np.fromiter(map(rank_of.__getitem__, names), np.int32, len(names))


def _to_arrays(table: _Table, keep_spelling: bool) -> dict[str, np.ndarray]:
    concepts = table.names
    edges = _distinct_edges(table.heads, table.relations, table.tails, table.weights, len(concepts))
    arrays = _to_steps(edges, len(concepts))._asdict()
    if keep_spelling:
        folded = [concept_of(name) for name in table.names]
        concepts = list(dict.fromkeys(folded))
        ranks = _ranks(folded, concepts)
        firsts = np.searchsorted(ranks, np.arange(len(concepts) + 1)).astype(np.int64)
        arrays |= Spellings(*_joined(table.names), firsts)._asdict()
        heads, tails = ranks[table.heads], ranks[table.tails]
        apart = heads != tails
        edges = _distinct_edges(
            heads[apart], table.relations[apart], tails[apart], table.weights[apart], len(concepts)
        )
    return _to_pairs(edges, concepts, table.relation_names)._asdict() | arrays


def _distinct_edges(
    heads: np.ndarray, relations: np.ndarray, tails: np.ndarray, weights: np.ndarray, size: int
) -> _Edges:
    """A repeated triple keeps its largest weight."""
    heads, tails = heads.astype(np.int64), tails.astype(np.int64)
    pairs = np.concatenate([heads * size + tails, tails * size + heads])
    types = np.concatenate([2 * relations, 2 * relations + 1]).astype(np.uint16)
    order = np.lexsort((types, pairs))
    pairs, types = pairs[order], types[order]
    firsts = _run_starts(pairs, types)
    heaviest = np.maximum.reduceat(np.tile(weights, 2)[order], firsts)
    sources, targets = np.divmod(pairs[firsts], size)
    return _Edges(sources, targets.astype(np.int32), types[firsts], heaviest)


def _to_steps(edges: _Edges, size: int) -> Steps:
    order = np.argsort(edges.sources << 16 | edges.types, kind="stable")
    starts = np.searchsorted(edges.sources, np.arange(size + 1)).astype(np.int64)
    largest = np.finfo(np.float32).max
    weights = edges.weights[order].clip(-largest, largest).astype(np.float32)
    return Steps(starts, edges.targets[order], edges.types[order], weights)


def _to_pairs(edges: _Edges, concepts: Sequence[str], relations: Sequence[str]) -> Arrays:
    firsts = _run_starts(edges.sources, edges.targets)
    multiplicities = np.diff(firsts, append=len(edges.types))
    # The heaviest triple labels a step; among equals, the lowest type is the first by name.
    heaviest = edges.weights == np.maximum.reduceat(edges.weights, firsts).repeat(multiplicities)
    types = np.minimum.reduceat(np.where(heaviest, edges.types, np.iinfo(np.uint16).max), firsts)

    size, sources, neighbours = len(concepts), edges.sources[firsts], edges.targets[firsts]
    row_sums = np.bincount(sources, multiplicities, size)  # A1
    two_steps = np.bincount(sources, multiplicities * row_sums[neighbours], size)  # A²1
    return Arrays(
        *_joined(concepts),
        edge_starts=np.searchsorted(sources, np.arange(size + 1)).astype(np.int64),
        neighbours=neighbours,
        multiplicities=multiplicities.astype(np.uint16),
        edge_types=types.astype(np.uint16),
        relations=np.frombuffer("\n".join(relations).encode(), np.uint8),
        walks=np.array([math.fsum(two_steps), math.fsum(row_sums * two_steps)]),
    )


def _run_starts(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Where a row of two sorted columns differs from the row before."""
    differs = np.ones(len(first), bool)
    differs[1:] = (first[1:] != first[:-1]) | (second[1:] != second[:-1])
    return np.flatnonzero(differs)


def _joined(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    encoded = [name.encode() for name in names]
    starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return np.frombuffer(b"".join(encoded), np.uint8), starts


def _describe(left_out: Counter[str]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in left_out.items() if count)
