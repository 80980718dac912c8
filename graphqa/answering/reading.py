"""The last two stages: the chosen passages are read, and the answer is cited or declined."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from graphqa.answering.citations import Words, cite, spans_of
from graphqa.answering.confidence import confidence, features_of, is_held, names_in
from graphqa.answering.focus import focused
from graphqa.answering.outcome import (
    UNLINKED,
    Excerpt,
    Outcome,
    Question,
    with_unknown_words,
)
from graphqa.answering.quotes import Quotation, Relevance, intent_of, quote, series_around
from graphqa.answering.retrievers import chain_to_read
from graphqa.answering.triples import with_whole_triples
from graphqa.corpus.hits import Hit, TripleHit
from graphqa.example import Document, Example, Prediction
from graphqa.models.reader import GraphReader, Read
from graphqa.readers.base import Prompt, Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker
from graphqa.text.sentences import blocks
from graphqa.training.trained import TrainedModel

_RERANKED = 8
_SURE = 0.7  # below this probability of its first passage, the retriever gets a second opinion


@dataclass
class _Draft:
    """An answer in the making.

    Attributes:
        prompt, probability: Those of the reader's answer. A quotation has neither.
        grounded: Whether the passages hold the answer.
    """

    question: Question
    read: list[Hit]
    quotation: Quotation | None = None
    answer: str = ""
    scores: dict[str, float] | None = None
    cited: Sequence[Excerpt] = ()
    prompt: Prompt | None = None
    probability: float | None = None
    grounded: bool = False
    notes: list[str] = field(default_factory=list)


class ReadingStage:
    """Answers with a run, from the passages that a retriever found."""

    def __init__(self, run: TrainedModel, reranker: str | None, threshold: float) -> None:
        self.run, self._threshold = run, threshold
        self._model = run.model if isinstance(run.model, GraphReader) else None
        self._reranker = reranker or run.settings.get("reranker", DEFAULT_RERANKER)

    def answer(self, questions: Sequence[Question]) -> list[Outcome]:
        drafts = [self._plan(question) for question in questions]
        self._write([draft for draft in drafts if draft.quotation is None])
        for draft in drafts:
            if draft.quotation:
                _take_quotation(draft, draft.quotation)
        return [*map(with_whole_triples, map(self._judge, drafts, self._doubts(drafts)))]

    def _plan(self, question: Question) -> _Draft:
        """Which passages to read, and what to quote if the question asks for a list or steps."""
        hits, intent = question.hits[:_RERANKED], intent_of(question.text)
        draft = _Draft(question, chain_to_read(hits))
        if question.example.candidates:
            draft.read = [*dict.fromkeys([*draft.read, *question.hits])]
        elif question.source and hits and (intent or (hits[0].probability or 0) < _SURE):
            relevance = self._relevance(question)
            odds = relevance([hit.document.content for hit in hits])
            best = hits[odds.index(max(odds))]
            draft.read = draft.read if best in draft.read else [best, *draft.read]
            if intent and not isinstance(best, TripleHit):
                draft.quotation = quote(question.text, question.source.index, best, relevance)
        return draft

    def _write(self, drafts: Sequence[_Draft]) -> None:
        if not drafts:
            return
        parts = [focused(draft.question.text, draft.read) for draft in drafts]
        examples = [*map(_narrowed, (draft.question.example for draft in drafts), parts)]
        batch = self.run.batch_of(examples)
        if self._model is None:
            predictions = self.run.model.predict(batch, examples)
            answers = [Read(each, None, Reading(each.answer)) for each in predictions]
        else:
            answers = self._model.read(batch, examples, [range(len(part)) for part in parts])
        for draft, excerpts, example, (prediction, fitted, reading) in zip(
            drafts, parts, examples, answers, strict=True
        ):
            documents = prediction.evidence or range(len(excerpts))
            draft.read = [draft.read[doc] for doc in documents]
            draft.answer, draft.scores = prediction.answer, prediction.scores
            draft.prompt, draft.probability = fitted.prompt if fitted else None, reading.probability
            if fitted and fitted.shortened:
                draft.notes.append("The passages were shortened to fit max_tokens.")
            if reading.cut:
                draft.notes.append("The answer was cut at max_answer_tokens.")
            evidence = "\n".join(example.documents[doc].content for doc in documents)
            draft.grounded = is_held(example.question, draft.answer, evidence)
            draft.cited = [
                excerpts[doc].part(*spans_of(example, doc)[sentence])
                for doc, sentence in cite(example, documents, draft.answer)
            ]
            if draft.grounded and not example.candidates:
                draft.answer = _whole(example.question, draft.answer, draft.cited)

    def _doubts(self, drafts: Sequence[_Draft]) -> list[float | None]:
        """The reader's own probability that the passages hold no answer."""
        weighed = [draft for draft in drafts if draft.grounded]
        if self._model is None or not weighed:
            return [None] * len(drafts)
        doubts = iter(self._model.lm.doubt([self._prompt(draft) for draft in weighed]))
        return [next(doubts) if draft.grounded else None for draft in drafts]

    def _prompt(self, draft: _Draft) -> Prompt:
        assert self._model is not None
        grounds = draft.question.example.with_documents(_grounds(draft.cited))
        every = range(len(grounds.documents))
        return draft.prompt or fit_prompt(self._model.lm, grounds, every, True).prompt

    def _judge(self, draft: _Draft, doubt: float | None) -> Outcome:
        question, sure, objection = draft.question, 0.0, ""
        if is_unlinked(question):
            objection = UNLINKED
        elif not draft.grounded:
            objection = "The nearest passages do not hold an answer."
        elif (sure := self._confidence(draft, doubt)) < self._threshold:
            cause = f"the best guess has a confidence of {sure:.0%}, below {self._threshold:.0%}"
            objection = f"The documents give no answer: {cause}."
        prediction = Prediction(
            question.example.id,
            draft.answer,
            draft.scores,
            confidence=sure,
            declined=bool(objection),
            note=with_unknown_words(objection, question)
            if objection
            else " ".join(draft.notes) or None,
        )
        return Outcome(prediction, question.hits, draft.read, draft.cited)

    def _confidence(self, draft: _Draft, doubt: float | None) -> float:
        cited = "\n".join(document.content for document in _grounds(draft.cited))
        features = features_of(
            draft.question.text,
            draft.answer,
            evidence="\n".join(hit.document.content for hit in draft.read),
            unknown_words=draft.question.unknown_words(),
            relevance=self._relevance(draft.question)([cited])[0],
            answer_probability=draft.probability,
            doubt=doubt,
            passage_probabilities=[excerpt.hit.probability for excerpt in draft.cited],
        )
        return confidence(features)

    def _relevance(self, question: Question) -> Relevance:
        weights = self.run.settings.get("weights", "auto")
        reranker = load_reranker(self._reranker, self.run.workers.device, weights)
        return partial(reranker.log_odds, question.text)


def is_unlinked(question: Question) -> bool:
    """Whether the source lacks all of the question's names, or all of its words."""
    lacking = Words.of(" ".join(question.unknown_words())).stems
    asked = Words.of(" ".join(names_in(question.text))).stems or Words.of(question.text).stems
    return not question.hits or asked <= lacking


def with_sentences(outcome: Outcome, example: Example, cites: bool) -> Outcome:
    """Says which of the example's own documents were read, and which sentences are cited."""
    prediction = outcome.prediction
    read = prediction.evidence or tuple(hit.number for hit in outcome.read)
    sentences = None
    if cites and outcome.hits:
        sentences = tuple(
            (excerpt.hit.number, number)
            for excerpt in outcome.cited
            for number, (start, end) in enumerate(spans_of(example, excerpt.hit.number))
            if start < excerpt.end and excerpt.start < end
        )
    elif cites and not example.candidates:
        sentences = cite(example, read, prediction.answer)
    return replace(outcome, prediction=replace(prediction, evidence=read, sentences=sentences))


def _narrowed(example: Example, excerpts: Sequence[Excerpt]) -> Example:
    """The example with these for its documents. A data set's own sentences stay as they are."""
    narrowed = example.with_documents([excerpt.document for excerpt in excerpts])
    if not example.sentence_starts:
        return narrowed
    starts = tuple(
        (0, *(at - start for at in example.sentence_starts[hit.number] if start < at < end))
        for hit, start, end in excerpts
    )
    return narrowed.model_copy(update={"sentence_starts": starts})


def _whole(question: str, answer: str, cited: Sequence[Excerpt]) -> str:
    if intent_of(question):
        series = filter(None, (series_around(answer, excerpt) for excerpt in cited))
        answer = next((excerpt.text for excerpt in series), answer)
    is_prose = [block.kind for block in blocks(answer)] == ["prose"]
    return " ".join(answer.split()) if is_prose else answer  # a file's lines may be wrapped


def _take_quotation(draft: _Draft, quotation: Quotation) -> None:
    draft.read = [*dict.fromkeys([*draft.read, *(excerpt.hit for excerpt in quotation.excerpts)])]
    draft.answer, draft.cited, draft.grounded = quotation.text, quotation.excerpts, True
    draft.prompt = draft.probability = None
    draft.notes = ["The list may go on in its file."] * quotation.cut


def _grounds(cited: Sequence[Excerpt]) -> list[Document]:
    return [
        Document(title=hit.document.title, text=" ".join(excerpt.text for excerpt in excerpts))
        for hit, excerpts in groupby(cited, key=lambda excerpt: excerpt.hit)
    ]
