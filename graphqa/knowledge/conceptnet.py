"""`ConceptNet`, through which an index is searched for commonsense paths.

Numba and torch are imported by the methods that need them, so that opening an index is instant.
"""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import groupby, islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from graphqa.errors import GraphQAError
from graphqa.example import (
    MAX_DOCUMENT_CHARACTERS,
    MAX_DOCUMENTS,
    MAX_QUESTION_CHARACTERS,
    Example,
)
from graphqa.knowledge.index import Index, write_index
from graphqa.knowledge.triples import read_triples
from graphqa.runtime.progress import progress
from graphqa.storage.files import StrPath, atomic_file, sole_writer
from graphqa.storage.formats import check_output_file
from graphqa.text.tokens import Tokens, tokenize

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from graphqa.knowledge.linking import Match
    from graphqa.knowledge.paths import ConceptPath, PathSelector, SelectedPaths, Strategy

Group = tuple[Sequence[Tokens], Sequence[Tokens]]  # questions, and the documents they are about
Result = TypeVar("Result")

# Bounds the memory taken by a file whose questions are all about one text.
_MAX_GROUP_QUESTIONS = 1000


class ConceptNet:
    """An index of triples, from which paths between a question and its context are selected.

    It is safe to share between threads. Sent to another process, it maps the same files again.
    """

    def __init__(self, index: Index) -> None:
        self._index = index

    @classmethod
    def load(cls, path: StrPath) -> Self:
        """Opens what `index_conceptnet` wrote, in a time that does not depend on its size."""
        return cls(Index(Path(path).absolute()))

    @property
    def fingerprint(self) -> str:
        """A hash of the graph, whatever file and order its triples came in."""
        return self._index.manifest.fingerprint

    @property
    def num_concepts(self) -> int:
        return self._index.manifest.concepts

    @property
    def num_triples(self) -> int:
        return self._index.manifest.triples

    @property
    def relations(self) -> tuple[str, ...]:
        """The label of each edge type: `IsA` at an even one, and `IsA_reverse` at the next."""
        return self._index.edge_labels

    def paths(
        self,
        question: str,
        context: str | Sequence[str],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
    ) -> list["ConceptPath"]:
        """Each question concept's best path, then each one's second best, and so on."""
        [[paths]] = self._paths([_tokenized(question, context)], match, strategy, jobs=1)
        return paths

    def subgraph(
        self,
        question: str,
        context: str | Sequence[str],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
    ) -> "Data":
        """The same paths as a graph with one node for each concept on them.

        Returns:
            `x` [nodes, 4]: the role one-hot, then the score.
            `concepts`, `concept_id` [nodes]: names, and numbers below `num_concepts`.
            `role` [nodes]: 0 in the question, 1 in the context only, 2 in neither.
            `score` [nodes]: that of the best path through the node.
            `edge_index` [2, edges], `edge_type` [edges]: every step, both ways.
            `path_index` [5, paths]: nodes, a short path repeating its last.
            `path_type` [paths, 4]: edge types, padded with -1.
            `path_length`, `path_score` [paths]: the length counts concepts.
            `place_index`, `place_document` [places]: the node that stands in a document.
            `place_tokens` [places, 2]: its start and end over all documents, end to end.
            `place_characters` [places, 2]: its start and end within its document.
        """
        [[data]] = self.subgraphs([_tokenized(question, context)], match=match, strategy=strategy)
        return data

    def subgraphs(
        self,
        groups: Iterable[Group],
        *,
        match: "Match" = "exact",
        strategy: "Strategy" = "paths",
        jobs: int = 1,
    ) -> Iterator[list["Data"]]:
        """For each `(questions, documents)` of tokenised text, in order, its questions' subgraphs.

        What depends only on the documents is done once for a group. `jobs` threads share groups.
        """
        from graphqa.knowledge.paths import to_data

        return self._select(groups, match, strategy, to_data, jobs)

    def __reduce__(self) -> tuple[object, ...]:
        return self.load, (self._index.folder,)

    def __repr__(self) -> str:
        return f"ConceptNet({self.num_concepts:,} concepts, {self.num_triples:,} triples)"

    @cached_property
    def _selector(self) -> "PathSelector":
        from graphqa.knowledge.paths import PathSelector

        return PathSelector(self._index.arrays)

    def _paths(
        self, groups: Iterable[Group], match: "Match", strategy: "Strategy", jobs: int
    ) -> Iterator[list[list["ConceptPath"]]]:
        return self._select(
            groups, match, strategy, lambda found: found.named_paths(self.relations), jobs
        )

    def _select(
        self,
        groups: Iterable[Group],
        match: "Match",
        strategy: "Strategy",
        finish: Callable[["SelectedPaths"], Result],
        jobs: int,
    ) -> Iterator[list[Result]]:
        if match not in ("exact", "phrase"):
            raise GraphQAError(f"'match' is {match!r}: it should be 'exact' or 'phrase'.")
        if strategy not in ("paths", "random", "single-hop"):
            raise GraphQAError(
                f"'strategy' is {strategy!r}: it should be 'paths', 'random' or 'single-hop'."
            )
        if jobs < 1:
            raise GraphQAError(f"'jobs' is {jobs}: it should be at least 1.")
        selector = self._selector

        def work(group: Group) -> list[Result]:
            return [finish(selection) for selection in selector.select(*group, match, strategy)]

        return map(work, groups) if jobs == 1 else _map_in_threads(work, groups, jobs)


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
    left_out: Counter[str] = Counter()
    triples = read_triples(Path(file), left_out, columns, encoding, conceptnet=True)
    write_index(Path(file), triples, left_out, Path(out), overwrite=overwrite, keep_spelling=False)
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
    selected = conceptnet._paths(map(_as_group, copies), match, strategy, jobs)
    written = 0
    with (
        sole_writer(out),
        atomic_file(out) as scratch,
        scratch.open("w", encoding="utf-8") as file,
        progress("Selecting paths") as advance,
    ):
        for batch, paths_of_batch in zip(batches, selected, strict=True):
            for example, paths in zip(batch, paths_of_batch, strict=True):
                record = {"id": example.id, "paths": [path._asdict() for path in paths]}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
            written += len(batch)
            advance(len(batch))
    return written


def _by_context(examples: Iterable[Example]) -> Iterator[list[Example]]:
    for _, run in groupby(examples, key=lambda example: example.documents):
        while batch := list(islice(run, _MAX_GROUP_QUESTIONS)):
            yield batch


def _as_group(batch: Sequence[Example]) -> Group:
    questions = [tokenize(example.question) for example in batch]
    return questions, [tokenize(document.content) for document in batch[0].documents]


def _tokenized(question: str, context: str | Sequence[str]) -> Group:
    documents = [context] if isinstance(context, str) else context
    for size, limit, what in [
        (len(question), MAX_QUESTION_CHARACTERS, "characters in the question"),
        (max(map(len, documents), default=0), MAX_DOCUMENT_CHARACTERS, "characters in a document"),
        (len(documents), MAX_DOCUMENTS, "documents"),
    ]:
        if size > limit:
            raise GraphQAError(f"There are {size:,} {what}, and the limit is {limit:,}.")
    return [tokenize(question)], [tokenize(document) for document in documents]


def _map_in_threads(
    work: Callable[[Group], Result], groups: Iterable[Group], jobs: int
) -> Iterator[Result]:
    """Unlike `Executor.map`, this reads only a little ahead, so the input can be of any size."""
    with ThreadPoolExecutor(jobs) as pool:
        pending: deque[Future[Result]] = deque()
        for group in groups:
            pending.append(pool.submit(work, group))
            if len(pending) > 2 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
