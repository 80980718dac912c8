"""Answers from a user's own files, with the sentences that they rest on, or else no answer."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from graphqa.api.focus import focused
from graphqa.api.predicting import open_run
from graphqa.api.quotes import Relevance, Stretch, quote, series_around, wish_of
from graphqa.api.searching import PassageSearch
from graphqa.corpus.search import Hit, chain_to_read
from graphqa.documents.files import _KINDS, _suffix
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Document, Example
from graphqa.explain.chain import render_chain
from graphqa.knowledge.conceptnet import ConceptNet
from graphqa.knowledge.paths import ConceptPath
from graphqa.models.reader.citations import Words, cite, spans_of
from graphqa.models.reader.confidence import confidence, is_held, names_in, signs_of
from graphqa.models.reader.model import GraphReader
from graphqa.models.reader.relevance import DEFAULT_RERANKER, load_reranker
from graphqa.readers.base import Prompt, Reader, Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.storage.files import StrPath, as_paths, write_atomically
from graphqa.storage.formats import RUN, check_output_file
from graphqa.storage.hub import run_folder
from graphqa.text.sentences import blocks
from graphqa.training.recipe import Recipe
from graphqa.training.run import Device, Run, RunManifest

logger = logging.getLogger(__name__)

THRESHOLD = 0.3
_CANDIDATES = 8
_SURE = 0.7  # below this probability of its first passage, the retriever gets a second opinion
_PATHS_SHOWN = 5


@dataclass(frozen=True)
class Evidence:
    """A passage that was read.

    Attributes:
        headings: Those above it, outermost first.
        page, line: Where it begins, counted from 1, in a file that has pages or lines.
    """

    source: str
    text: str
    title: str = ""
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None


@dataclass(frozen=True)
class Citation:
    """A sentence that an answer rests on, or a stretch that it quotes, and where it begins."""

    source: str
    text: str
    title: str = ""
    headings: tuple[str, ...] = ()
    page: int | None = None
    line: int | None = None


@dataclass(frozen=True)
class Answer:
    """What was found for a question.

    Attributes:
        answer: `None` if the documents do not give one.
        evidence: The passages that were read, in the order of their chain. With no answer, they
            are the nearest ones.
        note: Why there is no answer, or what had to be cut.
        confidence: The probability, from 0 to 1, that the best answer found is right.
    """

    answer: str | None
    evidence: list[Evidence] = field(default_factory=list)
    paths: list[ConceptPath] = field(default_factory=list)
    note: str = ""
    confidence: float = 0.0
    citations: list[Citation] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        return self.answer is not None


@dataclass(frozen=True)
class _Attempt:
    """The best answer found, before its confidence is weighed. With none, `notes` says why.

    Attributes:
        prompt, probability: Those of the reader's answer. A quotation has neither.
    """

    read: list[Hit]
    notes: list[str]
    answer: str | None = None
    cited: Sequence[Stretch] = ()
    prompt: Prompt | None = None
    probability: float | None = None
    signs: Mapping[str, float] = field(default_factory=dict)


class Corpus(PassageSearch):
    """Documents, indexed once for any number of questions.

    Args:
        paths: Files, folders to read with all below them, or what `index_documents` wrote.
        texts: Documents that are in no file.
        run: A run that writes answers; by default the pretrained reader, which is loaded at the
            first question.
        conceptnet: An index. Each answer then lists the paths from its question to its evidence.
        settings: As for `Run.load`, such as `{"model": "google/flan-t5-small"}`. There is one
            more, `reranker`: the cross-encoder that judges how well a text fits the question.
        retriever: `graph`, `bm25`, `dense`, `hybrid`, or a run of the recipe `retriever`.
        threshold: The least confidence at which an answer is given.
        encoding: That of text files, if they are not Unicode.

    Attributes:
        skipped: The files that could not be read, each with the cause.
    """

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath] = (),
        *,
        texts: Iterable[str | Document] = (),
        run: StrPath | Run = "pretrained",
        conceptnet: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        retriever: StrPath = "graph",
        threshold: float = THRESHOLD,
        encoding: str | None = None,
        device: Device = None,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise GraphQAError(f"The threshold is {threshold}, and must be from 0 to 1.")
        self._paths, self._threshold = as_paths(paths), threshold
        self._conceptnet = None if conceptnet is None else ConceptNet.load(conceptnet)
        settings = dict(settings or {})
        self._reranker = str(settings.pop("reranker", DEFAULT_RERANKER))
        retriever = settings.pop("retriever", retriever)
        if unused := sorted(settings.keys() & {"graph", "selection"}):
            logger.warning("The retriever chooses the passages here, and not `%s`.", unused[0])
        self._run_arguments = (run, _with_index(run, settings, conceptnet), device)
        # Mistakes show before the slow part, and yet a search alone loads no language model.
        if run == "pretrained":
            Recipe.load("reader").updated(settings)
        else:
            self._run = self._open_run()
        super().__init__(
            self._paths, texts=texts, retriever=retriever, device=device, encoding=encoding
        )

    def ask(self, question: str, *, html: StrPath | None = None) -> Answer:
        """Answers a question, and writes the page that explains the answer to `html` if given."""
        _checked(question)
        check_output_file(html, self._paths)
        attempt = self._attempt(question)
        sure = 0.0 if attempt.answer is None else confidence(attempt.signs)
        if attempt.answer is not None and sure < self._threshold:
            cause = f"the best guess has a confidence of {sure:.0%}, below {self._threshold:.0%}"
            attempt = _Attempt(attempt.read, [f"The documents give no answer: {cause}."])
        if attempt.answer is None and (unknown := self.unknown_words(question)):
            attempt.notes.append(f"These words are in no passage: {', '.join(unknown)}.")
        note = " ".join(attempt.notes)
        if html is not None:
            cited = [(own.hit.number, own.start, own.end) for own in attempt.cited]
            graph = self.passage_graph(question)
            page = render_chain(question, attempt.answer, sure, note, attempt.read, cited, graph)
            write_atomically(Path(html), page.encode(errors="replace"))
        paths = []
        if self._conceptnet and attempt.answer is not None:
            texts = [hit.document.content for hit in attempt.read]
            paths = self._conceptnet.paths(question, texts, match="phrase")[:_PATHS_SHOWN]
        evidence = [
            Evidence(hit.source, hit.text, hit.title, hit.headings, hit.page, hit.line)
            for hit in attempt.read
        ]
        return Answer(attempt.answer, evidence, paths, note, sure, [*map(_citation, attempt.cited)])

    @cached_property
    def _run(self) -> Run:
        return self._open_run()

    def _open_run(self) -> Run:
        run, settings, device = self._run_arguments
        loaded = open_run(run, settings, None if isinstance(run, Run) else device)
        if not loaded.model.gives_answers:
            raise GraphQAError("That run only finds passages. Name it with --retriever.")
        if loaded.model.needs_candidates:
            raise GraphQAError(
                "That run chooses among candidates, and a question to files has none. "
                "Use a run of the reader or of noic, or leave --run out."
            )
        return loaded

    def _attempt(self, question: str) -> _Attempt:
        hits, unknown = self.search(question, _CANDIDATES), self.unknown_words(question)
        chain = chain_to_read(hits)
        if not chain or _is_unlinked(question, unknown):
            return _Attempt(chain, ["Nothing in the documents is linked to the question."])
        relevance = partial(load_reranker(self._reranker, self._device).log_odds, question)
        wish, quotation = wish_of(question), None
        if wish or (hits[0].probability or 0) < _SURE:
            odds = relevance([hit.document.content for hit in hits])
            best = hits[odds.index(max(odds))]
            chain = chain if best in chain else [best, *chain]
            quotation = quote(question, self._index, best, relevance) if wish else None

        # A served model can write out a list or the steps. A small one gives only a line of them.
        attempt = _Attempt(chain, [])
        endpoint = getattr(self._reader.settings, "endpoint", None) if self._reader else None
        if quotation is None or endpoint:
            attempt = self._written(question, chain)
        if attempt.answer is None and quotation:
            read = [*dict.fromkeys([*chain, *(own.hit for own in quotation.stretches)])]
            notes = ["The list may go on in its file."] * quotation.cut
            attempt = _Attempt(read, notes, quotation.text, quotation.stretches)
        if attempt.answer is None:
            return _Attempt(attempt.read, ["The nearest passages do not hold an answer."])
        return replace(attempt, signs=self._signs(question, attempt, unknown, relevance))

    def _written(self, question: str, chain: Sequence[Hit]) -> _Attempt:
        """The reader's own answer, if the passages hold it."""
        parts = focused(question, chain)
        example = _checked(question, [own.document for own in parts])
        documents: Sequence[int] = range(len(chain))
        prompt, notes = None, []
        if self._reader is None:
            [prediction] = self._run.predict([example])
            reading, documents = Reading(prediction.answer), prediction.evidence or documents
        else:
            fitted = fit_prompt(self._reader, example, documents, True)
            prompt, documents = fitted.prompt, fitted.documents
            with self._run.autocast():
                [reading] = self._reader.read([prompt])
            notes += ["The passages were shortened to fit max_tokens."] * fitted.shortened
            notes += ["The answer was cut at max_answer_tokens."] * reading.cut
        read, answer = [chain[doc] for doc in documents], reading.answer
        evidence = "\n".join(example.documents[doc].content for doc in documents)
        if not is_held(question, answer, evidence):
            return _Attempt(read, [])
        cited = [
            parts[doc].part(*spans_of(example, doc)[sentence])
            for doc, sentence in cite(example, documents, answer)
        ]
        if wish_of(question):
            series = filter(None, (series_around(answer, own) for own in cited))
            answer = next((own.text for own in series), answer)
        if [block.kind for block in blocks(answer)] == ["prose"]:
            answer = " ".join(answer.split())  # a file's lines may be wrapped
        return _Attempt(read, notes, answer, cited, prompt, reading.probability)

    def _signs(
        self, question: str, attempt: _Attempt, unknown: Sequence[str], relevance: Relevance
    ) -> dict[str, float]:
        grounds = [
            Document(title=hit.document.title, text=" ".join(own.text for own in stretches))
            for hit, stretches in groupby(attempt.cited, key=lambda own: own.hit)
        ]
        cited, doubt = "\n".join(own.content for own in grounds), None
        if self._reader is not None:
            example, every = _checked(question, grounds), range(len(grounds))
            prompt = attempt.prompt or fit_prompt(self._reader, example, every, True).prompt
            with self._run.autocast():
                [doubt] = self._reader.doubt([prompt])
        return signs_of(
            question,
            attempt.answer or "",
            evidence="\n".join(hit.document.content for hit in attempt.read),
            unknown_words=unknown,
            relevance=relevance([cited])[0],
            answer_probability=attempt.probability,
            doubt=doubt,
            passage_probabilities=[own.hit.probability for own in attempt.cited],
        )

    @property
    def _reader(self) -> Reader | None:
        """The run's language model, unless it answers only from a question's own graph."""
        model = self._run.model
        return model.lm if isinstance(model, GraphReader) and model.enrichment is None else None


def ask(
    question: str,
    paths: StrPath | Sequence[StrPath] = (),
    *,
    texts: Iterable[str | Document] = (),
    run: StrPath | Run = "pretrained",
    conceptnet: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    retriever: StrPath = "graph",
    threshold: float = THRESHOLD,
    html: StrPath | None = None,
    encoding: str | None = None,
    device: Device = None,
) -> Answer:
    """Answers one question. For several, make a `Corpus`, which explains the arguments."""
    _checked(question)  # before the slow part
    check_output_file(html, as_paths(paths))
    corpus = Corpus(
        paths,
        texts=texts,
        run=run,
        conceptnet=conceptnet,
        settings=settings,
        retriever=retriever,
        threshold=threshold,
        encoding=encoding,
        device=device,
    )
    return corpus.ask(question, html=html)


def _is_unlinked(question: str, unknown: Sequence[str]) -> bool:
    """Whether the corpus lacks all of the question's names, or all of its words."""
    lacking = Words.of(" ".join(unknown)).stems
    return (Words.of(" ".join(names_in(question))).stems or Words.of(question).stems) <= lacking


def _citation(stretch: Stretch) -> Citation:
    hit = stretch.hit
    line = hit.line
    # Other formats are laid out anew, so their passages' lines are not those of the file.
    if line and _KINDS.get(_suffix(Path(hit.source).name), "text") in ("text", "markdown"):
        line += hit.text.count("\n", 0, stretch.start)
    return Citation(hit.source, stretch.text, hit.title, hit.headings, hit.page, line)


def _with_index(
    run: StrPath | Run, settings: Mapping[str, Any] | None, conceptnet: StrPath | None
) -> Mapping[str, Any] | None:
    """`conceptnet` is also the index's place, for a run that was trained with one."""
    if conceptnet is None or isinstance(run, Run) or run == "pretrained":
        return settings
    if "conceptnet" in (RUN.read_manifest(run_folder(run), RunManifest).graphs.fingerprints or ()):
        return {**(settings or {}), "conceptnet": str(conceptnet)}
    return settings


def _checked(question: str, documents: Sequence[Document] = ()) -> Example:
    try:
        return Example(id="question", question=question, documents=tuple(documents))
    except ValidationError as error:
        raise GraphQAError(f"Cannot ask that: {first_problem(error)}.") from None
