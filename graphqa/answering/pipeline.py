"""The one way from a question to its answer, whichever command asks.

    source ─▶ Data ─▶ a network scores its nodes ─▶ a reader ─▶ an answer, cited or declined

A model that writes or picks its own answer, such as BAG, fills the last two stages.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import Any, Self

import torch
from torch_geometric.data import Batch

from graphqa.answering.composing import Composer, Turn
from graphqa.answering.outcome import THRESHOLD, Outcome, Question
from graphqa.answering.reading import ReadingStage, is_unlinked, with_sentences
from graphqa.answering.retrievers import (
    GraphRetriever,
    Retriever,
    chain_to_read,
    is_retriever,
    open_retriever,
)
from graphqa.corpus.hits import Hit
from graphqa.corpus.source import Source
from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.models.reader import GraphReader
from graphqa.readers.server import ServerReader
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import Workers
from graphqa.storage.files import StrPath
from graphqa.training.batches import Questions, count_usable, examples_of
from graphqa.training.trained import TrainedModel

_TOP_K = 12  # more than a prompt holds, and than any score of a ranking looks at


class Pipeline:
    """
    Args:
        open_run: Gives the run that answers. It is first called when a question needs it, so a
            search loads no reader. Without it, the pipeline only finds passages.
        reranker: The cross-encoder that judges how well a text fits, if not the run's own.
        conceptnet: An index, whose paths join the evidence graph.
        threshold: The least confidence at which `ask` gives an answer.
    """

    def __init__(
        self,
        workers: Workers,
        retriever: StrPath | Retriever,
        open_run: Callable[[], TrainedModel] | None = None,
        *,
        reranker: str | None = None,
        conceptnet: StrPath | None = None,
        threshold: float = THRESHOLD,
    ) -> None:
        if not 0 <= threshold <= 1:
            raise GraphQAError(f"The threshold is {threshold}, and must be from 0 to 1.")
        self.workers, self._retriever, self._open_run = workers, retriever, open_run
        self._reranker, self._conceptnet, self._threshold = reranker, conceptnet, threshold
        self._stage: ReadingStage | None = None
        self._loading, self._loading_reader = Lock(), Lock()

    @classmethod
    def of_run(cls, run: TrainedModel, retriever: StrPath | None = None, **options: Any) -> Self:
        if not is_retriever(run):
            name = retriever or run.settings.get("retriever", "graph")
            return cls(run.workers, name, lambda: run, **options)
        if retriever is not None:
            raise GraphQAError("That run is a retriever itself. Leave --retriever out.")
        return cls(run.workers, GraphRetriever(run))

    @property
    def gives_answers(self) -> bool:
        return self._open_run is not None

    @property
    def retriever(self) -> Retriever:
        with self._loading:
            if not isinstance(self._retriever, Retriever):
                self._retriever = open_retriever(self._retriever, self.workers.device)
            return self._retriever

    @property
    def run(self) -> TrainedModel:
        return self._reading.run

    @property
    def reader_loaded(self) -> bool:
        return self._stage is not None

    def load(self, reader: bool) -> None:
        """Loads the retriever now, and the reader if asked, so that a mistake in either shows."""
        _ = self.retriever, reader and self.run

    def search(self, source: Source | None, example: Example, top_k: int = _TOP_K) -> Question:
        """Without a source, the example's own documents are searched."""
        if top_k < 1:
            raise GraphQAError(f"top_k is {top_k}, and must be 1 or more.")
        example = example.without_gold()
        if source is None:
            source = Source.of_documents(example.documents, self.workers.device)
        else:
            example = example.with_documents(())
        if source is None:
            return Question(example, source, [])
        return Question(example, source, self.retriever.search(source, example, top_k))

    def ask(
        self, source: Source, example: Example, after: Turn | None = None, served: bool = False
    ) -> Outcome:
        """One question. No local reader is loaded if nothing in the source is linked to it.

        Args:
            after: The turn that it may follow up. Only a served model is told of that.
            served: Whether the run, if it has yet to be loaded, has an endpoint.
        """
        question = self.search(source, example)
        # A served model says itself what it cannot answer: no passage need hold "Summarise".
        composer = self._composer if served or self.reader_loaded else None
        if composer and (question.hits or after):
            outcome = composer.explain(question, after)
            if self._conceptnet:
                return self._reading.with_paths(question.example, outcome)
            return outcome
        if is_unlinked(question):
            return Outcome.unlinked(question, chain_to_read(question.hits))
        with torch.no_grad(), self.run.autocast():
            return self._reading.answer([question], brief=False)[0]

    def answer_all(
        self, questions: Questions, source: Source | None = None, top_k: int = _TOP_K
    ) -> list[Outcome]:
        """The best answer to each question, declined or not. `torchrun`'s workers share them."""
        if source is None:
            count_usable(questions, _needs_corpus)
        if not self.gives_answers:
            return self._search_all(questions, source, top_k)
        run = self.run
        total = count_usable(questions, lambda example: run.model.objection(example, False))
        if source is not None:
            answer = partial(self._from_corpus, source)
            return run.map(answer, questions, total, with_graphs=False)
        if isinstance(run.model, GraphReader):
            return run.map(self._from_own_documents, questions, total)
        return run.map(self._by_the_model, questions, total)

    @property
    def _reading(self) -> ReadingStage:
        with self._loading_reader:
            if self._stage is None:
                assert self._open_run is not None
                options = self._reranker, self._conceptnet, self._threshold
                self._stage = ReadingStage(self._open_run(), *options)
            return self._stage

    @property
    def _composer(self) -> Composer | None:
        model = self.run.model
        if isinstance(model, GraphReader) and isinstance(model.lm, ServerReader):
            return Composer(model.lm, self.retriever, self._threshold)
        return None

    def _read(self, questions: Sequence[Question]) -> list[Outcome]:
        """Choices need the reader's own prompt, even with a served model."""
        if not (composer := self._composer):
            return self._reading.answer(questions)
        choices = [question for question in questions if question.example.candidates]
        chosen = iter(self._reading.answer(choices) if choices else ())
        composed = iter(composer.answer([q for q in questions if not q.example.candidates]))
        return [next(chosen if q.example.candidates else composed) for q in questions]

    def _from_corpus(self, source: Source, _: Batch, examples: Sequence[Example]) -> list[Outcome]:
        return self._read([self.search(source, example) for example in examples])

    def _from_own_documents(self, batch: Batch, examples: Sequence[Example]) -> list[Outcome]:
        """Open questions go the way of `ask`. A choice is neither quoted nor declined."""
        model = self.run.model
        assert isinstance(model, GraphReader)
        is_open = [model.retrieves and bool(e.documents) and not e.candidates for e in examples]
        opened = [at for at, yes in enumerate(is_open) if yes]
        others = [at for at, yes in enumerate(is_open) if not yes]
        outcomes: dict[int, Outcome] = {}
        if opened:
            questions = [self.search(None, examples[at]) for at in opened]
            outcomes |= zip(opened, self._read(questions), strict=True)
        if others:
            part, rest = model.subset(batch, examples, others)
            read = self._reading.read_selected(part, rest, model.select(rest, self._choose))
            outcomes |= zip(others, read, strict=True)
        cite = model.settings.cite
        return [with_sentences(outcomes[at], e, cite) for at, e in enumerate(examples)]

    def _choose(self, example: Example) -> list[int]:
        return choose_documents(self.retriever, example, self.workers.device)

    def _by_the_model(self, batch: Batch, examples: Sequence[Example]) -> list[Outcome]:
        model = self.run.model
        predictions = model.predict(batch, examples)
        if least := model.least_confidence:
            predictions = [replace(p, declined=(p.confidence or 0) < least) for p in predictions]
        return [*map(Outcome, predictions)]

    def _search_all(self, questions: Questions, source: Source | None, top_k: int) -> list[Outcome]:
        examples, workers, done = list(examples_of(questions)), self.workers, []
        mine = range(workers.rank, len(examples), workers.count)
        with progress("Searching", len(mine)) as advance:
            for turn in mine:
                hits = self.search(source, examples[turn], top_k).hits
                evidence = None if source else tuple(hit.number for hit in hits[:5])
                done.append(
                    (turn, Outcome(Prediction(examples[turn].id, "", evidence=evidence), hits))
                )
                advance(1)
        return [outcome for _, outcome in sorted(workers.gather(done), key=lambda pair: pair[0])]


def _needs_corpus(example: Example) -> str:
    return "it brings no documents to search. Pass --corpus." * example.needs_corpus


def choose_documents(retriever: Retriever, example: Example, device: torch.device) -> list[int]:
    """The positions of those to read, in order. Any passage may speak for a candidate, so with
    candidates the next best fill the prompt."""
    if len(example.documents) < 2 or not (source := Source.of_documents(example.documents, device)):
        return list(range(len(example.documents)))
    hits: list[Hit] = retriever.search(source, example, _TOP_K)
    chosen = [*chain_to_read(hits), *(hits if example.candidates else ())]
    return list(dict.fromkeys(hit.number for hit in chosen))
