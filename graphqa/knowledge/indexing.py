"""Turns a file of triples into the arrays of an index."""

import logging
import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.knowledge.index import (
    Aliases,
    Arrays,
    Edges,
    IndexManifest,
    Spellings,
    distinct_edges,
    fingerprint,
    run_starts,
    to_steps,
)
from graphqa.knowledge.naming import Triple, concept_of, unaccented
from graphqa.knowledge.triples import read_triples
from graphqa.storage.arrays import write_arrays
from graphqa.storage.formats import INDEX

logger = logging.getLogger(__name__)

MAX_RELATIONS = 30_000  # twice this must fit the 16 bits of an edge type


def write_index(
    file: Path,
    out: Path,
    columns: str | Sequence[str] | None,
    encoding: str | None,
    overwrite: bool,
    *,
    conceptnet: bool,
) -> None:
    """With `conceptnet`, names become concepts. Otherwise they keep their spelling."""
    left_out: Counter[str] = Counter()
    aliases: list[tuple[str, str]] = []
    keep_spelling = not conceptnet
    triples = read_triples(file, left_out, columns, encoding, conceptnet, aliases)
    with INDEX.staged(out, overwrite=overwrite) as folder:
        table = _to_table(file, triples, keep_spelling)
        if not table.names:
            cause = f"its rows are {_describe(left_out)}" if left_out.total() else "it has no rows"
            kind = "triple" if keep_spelling else "English triple"
            raise GraphQAError(f"{file} has no {kind}: {cause}. Index another file.")
        arrays = _to_arrays(table, keep_spelling)
        if keep_spelling:
            arrays |= _to_aliases(table.names, aliases)._asdict()
        distinct = len(arrays["step_targets"]) // 2
        left_out["repeats"] = len(table.heads) - distinct
        checksums = write_arrays(folder, arrays)
        manifest = IndexManifest(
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
    edges = distinct_edges(table.heads, table.relations, table.tails, table.weights, len(concepts))
    arrays = to_steps(edges, len(concepts))._asdict()
    if keep_spelling:
        folded = [concept_of(name) for name in table.names]
        concepts = list(dict.fromkeys(folded))
        ranks = _ranks(folded, concepts)
        firsts = np.searchsorted(ranks, np.arange(len(concepts) + 1)).astype(np.int64)
        arrays |= Spellings(*_joined(table.names), firsts)._asdict()
        heads, tails = ranks[table.heads], ranks[table.tails]
        apart = heads != tails
        edges = distinct_edges(
            heads[apart], table.relations[apart], tails[apart], table.weights[apart], len(concepts)
        )
    return _to_pairs(edges, concepts, table.relation_names)._asdict() | arrays


def _to_aliases(names: Sequence[str], aliases: Iterable[tuple[str, str]]) -> Aliases:
    """A name without its accents is one more alias."""
    number_of = {name: number for number, name in enumerate(names)}
    pairs = {(concept_of(alias), number_of[name]) for alias, name in aliases if name in number_of}
    accented = [(concept_of(name), id) for name, id in number_of.items() if not name.isascii()]
    pairs |= {(bare, id) for key, id in [*pairs, *accented] if (bare := unaccented(key)) != key}
    ordered = sorted(pairs)
    counts = Counter(key for key, _ in ordered)
    entities = np.array([id for _, id in ordered], np.int32)
    return Aliases(*_joined([*counts]), np.cumsum([0, *counts.values()], dtype=np.int64), entities)


def _to_pairs(edges: Edges, concepts: Sequence[str], relations: Sequence[str]) -> Arrays:
    firsts = run_starts(edges.sources, edges.targets)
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


def _joined(names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    encoded = [name.encode() for name in names]
    starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return np.frombuffer(b"".join(encoded), np.uint8), starts


def _describe(left_out: Counter[str]) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in left_out.items() if count)
