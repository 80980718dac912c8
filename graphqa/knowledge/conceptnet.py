"""Indexes ConceptNet, and writes the commonsense paths of a whole data set."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.indexing import write_index
from graphqa.runtime.progress import progress
from graphqa.storage.files import StrPath, atomic_file, sole_writer
from graphqa.storage.formats import check_output_file
from graphqa.text.tokens import tokenize

if TYPE_CHECKING:
    from graphqa.knowledge.linking import Match
    from graphqa.knowledge.paths import Group, Strategy

#: ConceptNet is a knowledge graph like any other.
ConceptNet = KnowledgeGraph

# Bounds the memory taken by a file whose questions are all about one text.
_MAX_GROUP_QUESTIONS = 1000


def index_conceptnet(
    file: StrPath,
    out: StrPath,
    *,
    overwrite: bool = False,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
) -> ConceptNet:
    """Indexes the English part of the official dump or of a table of triples, gzipped or not.

    Names become concepts such as `ice_cream`. The arguments are those of `index_triples`.
    """
    write_index(Path(file), Path(out), columns, encoding, overwrite, conceptnet=True)
    return ConceptNet.load(out)


def write_paths(
    conceptnet: ConceptNet,
    examples: Iterable[Example],
    out: StrPath,
    *,
    match: "Match" = "exact",
    strategy: "Strategy" = "paths",
    jobs: int = 1,
    overwrite: bool = False,
) -> int:
    """Writes JSON Lines, `id` and `paths` for each example in order, and returns their number."""
    out = Path(out)
    check_output_file(out)
    if out.exists() and not overwrite:
        raise GraphQAError(f"{out} exists. Choose another --out, or pass --overwrite.")
    batches, copies = tee(_by_context(examples))
    selected = conceptnet.path_selector.select(map(_as_group, copies), match, strategy, jobs)
    written = 0
    with (
        sole_writer(out),
        atomic_file(out) as scratch,
        scratch.open("w", encoding="utf-8") as file,
        progress("Selecting paths") as advance,
    ):
        for batch, group in zip(batches, selected, strict=True):
            for example, found in zip(batch, group, strict=True):
                paths = found.named_paths(conceptnet.relations)
                record = {"id": example.id, "paths": [path._asdict() for path in paths]}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
            written += len(batch)
            advance(len(batch))
    return written


def _by_context(examples: Iterable[Example]) -> Iterator[list[Example]]:
    for _, run in groupby(examples, key=lambda example: example.documents):
        while batch := list(islice(run, _MAX_GROUP_QUESTIONS)):
            yield batch


def _as_group(batch: Sequence[Example]) -> "Group":
    questions = [tokenize(example.question) for example in batch]
    return questions, [tokenize(document.content) for document in batch[0].documents]
