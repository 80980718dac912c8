"""The index of triples on disk: memory-mapped arrays, and a manifest that vouches for them."""

import hashlib
import logging
import math
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from graphqa.errors import GraphQAError
from graphqa.knowledge.triples import read_triples
from graphqa.storage.arrays import checksum, map_array, write_arrays
from graphqa.storage.formats import INDEX

logger = logging.getLogger(__name__)

MAX_RELATIONS = 10_000
REVERSE = "_reverse"
_COLUMN_ORDER = "The columns are relation, head, tail, unless a header row names another order."


class Arrays(NamedTuple):
    """The graph in CSR form, with an edge each way for every pair of related concepts.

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


class Manifest(BaseModel):
    fingerprint: str
    concepts: int
    triples: int
    left_out: dict[str, int]
    checksums: dict[str, str]


class Index:
    """An open index. Opening reads no array; the first use of `arrays` checks them all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = INDEX.read_manifest(folder, Manifest)
        if self.manifest.fingerprint != _fingerprint(self.manifest.checksums):
            raise INDEX.damaged(folder, "its manifest does not match its fingerprint")
        self._unchecked = {n: map_array(INDEX, folder / f"{n}.npy") for n in Arrays._fields}

    @cached_property
    def arrays(self) -> Arrays:
        # Compiled code follows these offsets without checking them.
        for name, mapped in self._unchecked.items():
            if checksum(mapped) != self.manifest.checksums.get(name):
                raise INDEX.damaged(self.folder / f"{name}.npy", "its checksum differs")
        return Arrays(**self._unchecked)


def write_index(file: Path, out: Path, overwrite: bool) -> None:
    left_out: Counter[str] = Counter()
    with INDEX.staged(out, overwrite=overwrite) as folder:
        table = _read_table(file, left_out)
        arrays = _to_arrays(table)
        distinct = int(arrays.multiplicities.sum()) // 2
        left_out["repeats"] = len(table.heads) - distinct
        checksums = write_arrays(folder, arrays._asdict())
        manifest = Manifest(
            fingerprint=_fingerprint(checksums),
            concepts=len(table.concept_names),
            triples=distinct,
            left_out=+left_out,
            checksums=checksums,
        )
        INDEX.write_manifest(folder, manifest)
    if left_out.total():
        logger.info("Rows left out: %s.", _describe(left_out))


class _Table(NamedTuple):
    """Triples as numbers, which count through the sorted names."""

    concept_names: list[str]
    relation_names: list[str]
    relations: np.ndarray
    heads: np.ndarray
    tails: np.ndarray
    weights: np.ndarray


def _read_table(path: Path, left_out: Counter[str]) -> _Table:
    concept_ids: dict[str, int] = {}
    relation_ids: dict[str, int] = {}
    relations, heads, tails, weights = array("i"), array("i"), array("i"), array("d")
    for relation, head, tail, weight in read_triples(path, left_out):
        relations.append(relation_ids.setdefault(relation, len(relation_ids)))
        heads.append(concept_ids.setdefault(head, len(concept_ids)))
        tails.append(concept_ids.setdefault(tail, len(concept_ids)))
        weights.append(weight)
        if len(relation_ids) > MAX_RELATIONS:
            limit = f"is over the limit of {MAX_RELATIONS:,} relations"
            raise GraphQAError(f"{path} {limit}. {_COLUMN_ORDER}")
    if not heads:
        cause = f"its rows are {_describe(left_out)}" if left_out else "it has no rows"
        raise GraphQAError(f"{path} has no English triple: {cause}. Index another file.")
    if len(relation_ids) > np.count_nonzero(np.bincount(heads)):
        logger.warning("%s has more relations than heads. %s", path, _COLUMN_ORDER)

    # A relation written in several letter cases takes its commonest spelling.
    rarest_first = sorted(zip(np.bincount(relations), relation_ids, strict=True))
    spelling = {name.lower(): name for _, name in rarest_first}
    relation_names, relation_ranks = _rank([spelling[name.lower()] for name in relation_ids])
    concept_names, concept_ranks = _rank(list(concept_ids))
    return _Table(
        concept_names,
        relation_names,
        relation_ranks[np.asarray(relations)],
        concept_ranks[np.asarray(heads)],
        concept_ranks[np.asarray(tails)],
        np.asarray(weights),
    )


def _rank(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct names in code-point order, and the place of each of `names` among them."""
    rank_of = {name: rank for rank, name in enumerate(sorted(dict.fromkeys(names)))}
    return list(rank_of), np.fromiter(map(rank_of.__getitem__, names), np.int32, len(names))


def _to_arrays(table: _Table) -> Arrays:
    size = len(table.concept_names)
    heads, tails = table.heads.astype(np.int64), table.tails.astype(np.int64)
    pairs = np.concatenate([heads * size + tails, tails * size + heads])
    types = np.concatenate([2 * table.relations, 2 * table.relations + 1]).astype(np.uint16)
    order = np.lexsort((types, pairs))
    pairs, types, weights = pairs[order], types[order], np.tile(table.weights, 2)[order]

    opens_pair = np.concatenate([[True], pairs[1:] != pairs[:-1]])
    opens_triple = opens_pair | np.concatenate([[True], types[1:] != types[:-1]])
    firsts = np.flatnonzero(opens_pair)
    multiplicities = np.add.reduceat(opens_triple, firsts, dtype=np.uint16)
    # The heaviest triple labels a step; among equals, the lowest type is the first by name.
    heaviest = weights == np.maximum.reduceat(weights, firsts)[np.cumsum(opens_pair) - 1]
    edge_types = np.minimum.reduceat(np.where(heaviest, types, np.iinfo(np.uint16).max), firsts)

    sources, neighbours = np.divmod(pairs[firsts], size)
    row_sums = np.bincount(sources, multiplicities)  # A1
    two_steps = np.bincount(sources, multiplicities * row_sums[neighbours])  # A²1
    names = [name.encode() for name in table.concept_names]
    return Arrays(
        names=np.frombuffer(b"".join(names), np.uint8),
        name_starts=np.cumsum([0, *map(len, names)], dtype=np.int64),
        edge_starts=np.searchsorted(sources, np.arange(size + 1)).astype(np.int64),
        neighbours=neighbours.astype(np.int32),
        multiplicities=multiplicities,
        edge_types=edge_types.astype(np.uint16),
        relations=np.frombuffer("\n".join(table.relation_names).encode(), np.uint8),
        walks=np.array([math.fsum(two_steps), math.fsum(row_sums * two_steps)]),
    )


def _describe(left_out: Counter[str]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in left_out.items() if count)


def _fingerprint(checksums: Mapping[str, str]) -> str:
    return hashlib.sha256("".join(sorted(checksums.values())).encode()).hexdigest()
