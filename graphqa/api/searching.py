"""`search`: from a user's files to the passages that a question needs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.query import Query
from graphqa.corpus.search import Hit
from graphqa.datasets.examples import read_examples
from graphqa.example import Document
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath, atomic_file
from graphqa.storage.formats import check_output_file
from graphqa.training.retrievers import GraphRetriever, Retriever, open_retriever
from graphqa.training.run import Device


class PassageSearch:
    """The half of `Corpus` that finds passages."""

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath] = (),
        *,
        texts: Iterable[str | Document] = (),
        retriever: StrPath = "graph",
        device: Device = None,
        encoding: str | None = None,
    ) -> None:
        self._device, self._default_retriever = join_workers(device).device, retriever
        self._retrievers: dict[StrPath, Retriever] = {}
        self._retriever(retriever)  # before the slow part
        self._live = LiveIndex(paths, texts, device=self._device, encoding=encoding)
        self.skipped = self._live.skipped

    @property
    def _index(self) -> CorpusIndex:
        return self._live.current()

    def __len__(self) -> int:
        """The number of passages."""
        return len(self._index)

    def search(self, question: str, top_k: int = 5, retriever: StrPath | None = None) -> list[Hit]:
        """The passages that the question needs, best first. No reader is loaded.

        Args:
            retriever: `graph`, `bm25`, `dense`, `hybrid` or a run, for this search alone.
        """
        return self._retriever(retriever).search(self._index, question, top_k)

    def unknown_words(self, question: str) -> list[str]:
        """The question's words, other than stop words, that no passage holds in any form."""
        return Query(self._index, question).unknown_words()

    def passage_graph(self, question: str) -> tuple[list[Hit], list[tuple[int, int, str]]]:
        """The passages near a question, best first, and each edge as two positions and an entity.

        A baseline has no graph, and gives its first five passages with no edge.
        """
        retriever = self._retriever(None)
        if isinstance(retriever, GraphRetriever):
            return retriever.passage_graph(self._index, question)
        return self.search(question), []

    def _retriever(self, name: StrPath | None) -> Retriever:
        name = name or self._default_retriever
        if name not in self._retrievers:
            self._retrievers[name] = open_retriever(name, self._device)
        return self._retrievers[name]


def search(
    corpus: StrPath,
    input: StrPath,
    out: StrPath | None = None,
    *,
    top_k: int = 5,
    retriever: StrPath = "graph",
    split: str | None = None,
    format: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
) -> list[tuple[str, list[Hit]]]:
    """Searches a corpus for each question of a data file, and writes JSON Lines to `out` if given.

    For a single question there is `Corpus.search`.

    Returns:
        Each example's id with its hits. The examples' own documents play no part.
    """
    examples = read_examples(
        input, split=split, format=format, skip_invalid=skip_invalid, encoding=encoding
    )
    check_output_file(out, [input])
    questions = list(enumerate((example.id, example.question) for example in examples))
    passages, workers = (
        PassageSearch(corpus, retriever=retriever, device=device),
        join_workers(device),
    )
    mine, found = questions[workers.rank :: workers.count], []
    with progress("Searching", len(mine)) as advance:
        for turn, (id, question) in mine:
            found.append((turn, id, passages.search(question, top_k)))
            advance(1)
    results = [(id, hits) for _, id, hits in sorted(workers.gather(found))]
    if out is not None and workers.is_main:
        with atomic_file(Path(out)) as scratch, scratch.open("w", encoding="utf-8") as file:
            for id, hits in results:
                line = {"id": id, "passages": [asdict(hit) for hit in hits]}
                print(json.dumps(line, ensure_ascii=False), file=file)
    return results
