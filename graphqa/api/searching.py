"""`index_documents` and `search`: from a user's files to the passages that a question needs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphqa.corpus.index import CorpusIndex, CorpusManifest, CorpusSettings
from graphqa.corpus.indexing import Files, index_in_memory, write_corpus
from graphqa.corpus.query import Query
from graphqa.corpus.search import Hit
from graphqa.datasets.examples import read_examples
from graphqa.documents.files import find_files, split_text
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Document
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath, as_paths, atomic_file, check_encoding
from graphqa.storage.formats import CORPUS, check_output_file
from graphqa.training.retrievers import GraphRetriever, Retriever, open_retriever
from graphqa.training.run import Device


def index_documents(
    paths: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
    device: Device = None,
) -> dict[str, Any]:
    """Builds a corpus at `out`, or brings the one that is there into line with `paths`.

    Args:
        paths: Files, folders to read with all below them, and collections.
        settings: `encoder`, `passage_prefix`, `question_prefix` and `max_characters`. An update
            keeps those that are not given.
        jobs: Threads that embed passages; by default one for each core.
        overwrite: Reuse nothing of the corpus that is there.

    Returns:
        Counts of what it holds and of the work done, and under `skipped` each file that could not
        be read, with the cause.
    """
    out, listed, earlier = Path(out), as_paths(paths), {}
    check_encoding(encoding)
    if CORPUS.written_files(out) and not overwrite:
        earlier = CORPUS.read_manifest(out, CorpusManifest).settings.model_dump()
    counts, skipped = write_corpus(
        listed,
        out,
        _settings(earlier | dict(settings or {})),
        join_workers(device),
        jobs=jobs,
        encoding=encoding,
        overwrite=overwrite,
    )
    return {**counts, "skipped": {str(path): cause for path, cause in skipped.items()}}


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
        listed = as_paths(paths)
        own: list[str | Document] = [texts] if isinstance(texts, str) else list(texts)
        check_encoding(encoding)
        self._device, self._default_retriever = join_workers(device).device, retriever
        self._retrievers: dict[StrPath, Retriever] = {}
        self._retriever(retriever)  # before the slow part
        self.skipped: dict[Path, str] = {}
        corpora = [
            path for path in listed if CORPUS.written_files(path) or CORPUS.is_unfinished(path)
        ]
        if not corpora:
            self._index = self._index_now(listed, own, encoding)
        elif len(listed) + len(own) == 1:
            self._index = CorpusIndex.load(corpora[0])
        else:
            raise GraphQAError(
                f"{corpora[0]} is a corpus, and is searched alone. To add to it, run `graphqa "
                "index-documents` with all of its paths and the new ones."
            )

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

    def _index_now(
        self, paths: list[Path], texts: list[str | Document], encoding: str | None
    ) -> CorpusIndex:
        files, settings = Files(), CorpusSettings()
        found, files.skipped = find_files(paths)
        files.read(found, settings, encoding)
        for number, text in enumerate(texts):
            document = Document(text=text) if isinstance(text, str) else text
            files.add(f"texts[{number}]", split_text(document.text, document.title))
        files.report(paths)
        self.skipped = files.skipped
        return index_in_memory(files, settings, self._device)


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


def _settings(given: dict[str, Any]) -> CorpusSettings:
    if unknown := sorted(given.keys() - CorpusSettings.model_fields.keys()):
        known = ", ".join(CorpusSettings.model_fields)
        raise GraphQAError(f"A corpus has no setting '{unknown[0]}'. It has {known}.")
    if (encoder := given.get("encoder")) and Path(encoder).is_dir():
        given["encoder"] = str(Path(encoder).resolve())
    try:
        return CorpusSettings(**given)
    except ValidationError as error:
        raise GraphQAError(f"Cannot index with that: {first_problem(error)}.") from None
