"""Answers from a user's own files, with the sentences that they rest on, or else no answer."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from torch_geometric.data import Data

from graphqa.answering.composing import Turn
from graphqa.answering.outcome import THRESHOLD, Excerpt, Outcome, Question
from graphqa.answering.pipeline import Pipeline
from graphqa.answering.retrievers import GraphRetriever, Link
from graphqa.answering.run import Run, open_run
from graphqa.answering.triples import triple_at
from graphqa.api.opening import with_index
from graphqa.api.outputs import check_page
from graphqa.corpus.filters import Where
from graphqa.corpus.hits import Hit
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.source import Source
from graphqa.documents.files import keeps_lines
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Document, Example
from graphqa.explain.chain import render_chain
from graphqa.graphs.joined import JoinedSource, joined, open_knowledge
from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.paths import ConceptPath
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath, as_paths, write_atomically
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device

logger = logging.getLogger(__name__)

_PATHS_SHOWN = 5
_Found = TypeVar("_Found", Question, Outcome)


@dataclass(frozen=True)
class Evidence:
    """A passage.

    Attributes:
        headings: Those above it, outermost first.
        page, line: Where it begins, counted from 1, in a file that has pages or lines.
        id: As `Corpus.get` takes it.
    """

    source: str
    text: str
    title: str = ""
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None
    id: str = ""


@dataclass(frozen=True)
class Context:
    """The passages that have one id, and the next on each side in their document, if any."""

    before: list[Evidence]
    passages: list[Evidence]
    after: list[Evidence]


@dataclass(frozen=True)
class Citation:
    """A sentence that an answer rests on, or a stretch that it quotes, and where it begins.

    Attributes:
        id: That of its passage.
        number: Its passage's mark in a served model's answer, which counts `evidence` from 1.
        triple: Its head, relation and tail, if it is a triple. `source` is then the index.
    """

    source: str
    text: str
    title: str = ""
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None
    id: str = ""
    number: int | None = None
    triple: tuple[str, str, str] | None = None


@dataclass(frozen=True)
class Answer:
    """What was found for a question.

    Attributes:
        answer: `None` if the documents do not give one.
        evidence: The passages that were read, in the order of their chain. With no answer, they
            are the nearest ones.
        note: Why there is no answer, or what had to be cut.
        confidence: The probability, from 0 to 1, that the best answer found is right. With a
            served model, it is the share of the sentences that are supported.
        unsupported: The sentences of a served model that their passages do not support.
    """

    answer: str | None
    evidence: list[Evidence] = field(default_factory=list)
    paths: list[ConceptPath] = field(default_factory=list)
    note: str = ""
    confidence: float = 0.0
    citations: list[Citation] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        return self.answer is not None

    def as_dict(self) -> dict[str, Any]:
        """What `ask --json` prints."""
        return asdict(self) | {
            "answered": self.answered,
            "paths": [p._asdict() for p in self.paths],
        }


class Corpus:
    """Documents, indexed once for any number of questions. Threads may share it.

    Args:
        paths: Files, folders to read with all below them, or what `index_documents` wrote.
        texts: Documents that are in no file.
        knowledge: What `index_triples` wrote. Its triples are searched, read and cited beside the
            passages. `where` filters only the passages.
        run: A run that writes answers; by default the pretrained reader, which is loaded at the
            first question.
        conceptnet: An index. Its paths from the question to the passages join the graph that
            steers the reader, and each answer lists those that counted most.
        settings: As for `Run.load`, such as `{"model": "google/flan-t5-small"}`. There is one
            more, `reranker`: the cross-encoder that judges how well a text fits the question.
        retriever: `graph`, `bm25`, `dense`, `hybrid`, or a run of the recipe `retriever`.
        threshold: The least confidence at which an answer is given.
        encoding: That of text files, if they are not Unicode.
        exclude: Globs of files and folders to leave out.
        include_ignored: Read what git ignores, too.
    """

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath] = (),
        *,
        texts: Iterable[str | Document] = (),
        knowledge: StrPath | KnowledgeGraph | None = None,
        run: StrPath | Run = "pretrained",
        conceptnet: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        retriever: StrPath = "graph",
        threshold: float = THRESHOLD,
        encoding: str | None = None,
        exclude: str | Sequence[str] = (),
        include_ignored: bool = False,
        device: Device = None,
    ) -> None:
        self._paths, self._workers = as_paths(paths), join_workers(device)
        self._knowledge = None if knowledge is None else open_knowledge(knowledge)
        settings = dict(settings or {})
        reranker, retriever = settings.pop("reranker", None), settings.pop("retriever", retriever)
        if unused := sorted(settings.keys() & {"graph", "selection"}):
            logger.warning("The retriever chooses the passages here, and not `%s`.", unused[0])
        self._pipeline = Pipeline(
            self._workers,
            retriever,
            partial(_answering, run, with_index(run, settings, conceptnet), device),
            reranker=reranker and str(reranker),
            conceptnet=conceptnet,
            threshold=threshold,
        )
        self._has_endpoint = bool(settings.get("endpoint") or settings.get("reader.endpoint"))
        self._others: dict[StrPath, Pipeline] = {}
        # Mistakes show before the slow part, and yet a search alone loads no language model.
        if run == "pretrained":
            Recipe.load("reader").updated(settings)
        self._pipeline.load(reader=run != "pretrained")
        self._live = LiveIndex(
            self._paths,
            texts=texts,
            device=self._workers.device,
            encoding=encoding,
            exclude=exclude,
            include_ignored=include_ignored,
        )

    def __len__(self) -> int:
        """The number of passages."""
        return len(self._live.current())

    @property
    def skipped(self) -> dict[Path, str]:
        """The files that could not be read, each with the cause."""
        return self._live.skipped

    def status(self) -> dict[str, Any]:
        """The numbers of `passages` and `files`, the files `skipped`, and `reader_loaded`."""
        index = self._live.current()
        return {
            "passages": len(index),
            "files": len(index.files),
            "skipped": {str(path): cause for path, cause in self.skipped.items()},
            "reader_loaded": self._pipeline.reader_loaded,
        }

    def get(self, id: str) -> Context:
        """The passage with this `Hit.id`, between its neighbours. A long record has several."""
        if isinstance(source := self._source(), JoinedSource) and (hit := source.triples(id)):
            return Context([], [_evidence(hit)], [])
        index = source.index
        if self._live.changed(index.passage(number)[0] for number in index.numbers(id)):
            index = self._live.current()
        if not (numbers := index.numbers(id)):
            raise GraphQAError(
                f"No passage has the id {id!r:.80}. Its file may have changed, so search again."
            )
        sides = index.beside(numbers[0], -1), numbers, index.beside(numbers[-1], 1)
        return Context(*([_evidence(Hit.at(index, n, 0)) for n in side] for side in sides))

    def search(
        self,
        question: str,
        top_k: int = 5,
        retriever: StrPath | None = None,
        *,
        where: Where | None = None,
    ) -> list[Hit]:
        """The passages that the question needs, best first. No reader is loaded.

        Args:
            retriever: `graph`, `bm25`, `dense`, `hybrid` or a run, for this search alone.
            where: What a passage must have: a `path` (a glob), a date `after` or `before` one, or
                the value of any of its document's fields.
        """
        pipeline = self._pipeline
        if retriever is not None:
            pipeline = self._others.setdefault(retriever, Pipeline(self._workers, retriever))
        example = as_example(question)
        return self._fresh(lambda source: pipeline.search(source, example, top_k), where)[1].hits

    def graph(self, question: str) -> Data:
        """The question's graph, as the retriever sees it. Its `passage` is `Hit.number`."""
        if not isinstance(retriever := self._pipeline.retriever, GraphRetriever):
            raise GraphQAError(f"The retriever {retriever.method} builds no graph. Use graph.")
        return retriever.graph(self._source(), as_example(question))

    def passage_graph(self, question: str) -> tuple[list[Hit], list[Link]]:
        """The passages near a question, best first, and each edge as two positions and an entity.

        A baseline has no graph, and gives its first five passages with no edge.
        """
        return self._pipeline.retriever.linked(self._source(), as_example(question))

    def unknown_words(self, question: str) -> list[str]:
        """The question's words, other than stop words, that no passage holds in any form."""
        return self._source().unknown_words(question)

    def ask(
        self,
        question: str,
        *,
        html: StrPath | None = None,
        where: Where | None = None,
        after: tuple[str, str] | None = None,
    ) -> Answer:
        """Answers a question. Nothing is remembered from one call to the next.

        Args:
            html: A file for the page that explains the answer.
            after: An earlier question and its answer, which a served model is told too.
        """
        example = as_example(question)
        check_page(html, self._paths)
        source, outcome = self._outcome(example, where, Turn(*after) if after else None)
        found, read = outcome.prediction, outcome.read
        answer, cited = (None, ()) if found.declined else (found.answer, outcome.cited)
        sure, note = found.confidence or 0.0, found.note or ""
        if html is not None:
            page = self._page(source, example, outcome, served=False)
            write_atomically(Path(html), page.encode(errors="replace"))
        paths = [] if found.declined else list(outcome.paths[:_PATHS_SHOWN])
        citations = [_citation(excerpt, outcome) for excerpt in cited]
        doubted = [found.answer[c.start : c.end] for c in outcome.claims if not c.supported]
        return Answer(answer, [*map(_evidence, read)], paths, note, sure, citations, doubted)

    def page(self, question: str, *, where: Where | None = None, served: bool = False) -> str:
        """Answers a question with the HTML of `ask --html`.

        Args:
            served: Add the box to ask in and the links to passages, which need `serve`.
        """
        example = as_example(question)
        source, outcome = self._outcome(example, where)
        return self._page(source, example, outcome, served)

    def _outcome(
        self, example: Example, where: Where | None, after: Turn | None = None
    ) -> tuple[Source, Outcome]:
        ask, served = self._pipeline.ask, self._has_endpoint
        return self._fresh(lambda source: ask(source, example, after, served), where)

    def _page(self, source: Source, example: Example, outcome: Outcome, served: bool) -> str:
        graph = self._pipeline.retriever.linked(source, example)
        return render_chain(example.question, outcome, graph, served)

    def _source(self, where: Where | None = None) -> Source:
        source = Source(self._live.current(), self._workers.device, where=where)
        return joined(source, self._knowledge)

    def _fresh(
        self, find: Callable[[Source], _Found], where: Where | None
    ) -> tuple[Source, _Found]:
        """Among very many files, only those of the hits are looked at for every question."""
        found = find(source := self._source(where))
        if self._live.changed(hit.source for hit in found.hits):
            found = find(source := self._source(where))
        return source, found


def ask(
    question: str,
    paths: StrPath | Sequence[StrPath] = (),
    *,
    texts: Iterable[str | Document] = (),
    knowledge: StrPath | KnowledgeGraph | None = None,
    run: StrPath | Run = "pretrained",
    conceptnet: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    retriever: StrPath = "graph",
    threshold: float = THRESHOLD,
    html: StrPath | None = None,
    where: Where | None = None,
    encoding: str | None = None,
    exclude: str | Sequence[str] = (),
    include_ignored: bool = False,
    device: Device = None,
) -> Answer:
    """Answers one question. For several, make a `Corpus`, which explains the arguments."""
    as_example(question)  # before the slow part
    check_page(html, as_paths(paths))
    corpus = Corpus(
        paths,
        texts=texts,
        knowledge=knowledge,
        run=run,
        conceptnet=conceptnet,
        settings=settings,
        retriever=retriever,
        threshold=threshold,
        encoding=encoding,
        exclude=exclude,
        include_ignored=include_ignored,
        device=device,
    )
    return corpus.ask(question, html=html, where=where)


def _answering(run: StrPath | Run, settings: Mapping[str, Any] | None, device: Device) -> Run:
    loaded = open_run(run, settings, None if isinstance(run, Run) else device)
    if not loaded.model.gives_answers:
        raise GraphQAError("That run only finds passages. Name it with --retriever.")
    if loaded.model.needs_candidates:
        raise GraphQAError(
            "That run chooses among candidates, and a question to files has none. "
            "Use a run of the reader or of noic, or leave --run out."
        )
    return loaded


def _evidence(hit: Hit) -> Evidence:
    return Evidence(hit.source, hit.text, hit.title, hit.headings, hit.page, hit.line, hit.id)


def _citation(excerpt: Excerpt, outcome: Outcome) -> Citation:
    hit, line = excerpt.hit, excerpt.hit.line
    if line and keeps_lines(Path(hit.source)):
        line += hit.text.count("\n", 0, excerpt.start)
    number = outcome.read.index(hit) + 1 if outcome.claims else None
    place = hit.headings, hit.page, line, hit.id, number
    return Citation(hit.source, excerpt.text, hit.title, *place, triple_at(excerpt))


def as_example(question: str) -> Example:
    try:
        return Example(id="question", question=question.encode(errors="replace").decode())
    except ValidationError as error:
        raise GraphQAError(f"Cannot ask that: {first_problem(error)}.") from None
