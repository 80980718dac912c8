"""The last two stages: the chosen passages are read, and the answer is cited or declined."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from torch_geometric.data import Batch

from graphqa.answering.confidence import Words, confidence, features_of, is_held, names_in
from graphqa.answering.evidence import EvidenceScorer, EvidenceScores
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
from graphqa.graphs.evidence import spans_of
from graphqa.models.reader import GraphReader, Read
from graphqa.readers.base import Prompt, Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker
from graphqa.storage.files import StrPath
from graphqa.text.sentences import blocks
from graphqa.training.trained import TrainedModel

_RERANKED = 8
_SURE = 0.7  # below this probability of its first passage, the retriever gets a second opinion


@dataclass
class _Draft:
    """An answer in the making.

    Attributes:
        prompt, probability: Those of the reader's answer. A quotation has neither.
        evidence: The evidence network's scores, for the passages in `weighed`.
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
    evidence: EvidenceScores | None = None
    weighed: Sequence[Hit] = ()
    grounded: bool = False
    notes: list[str] = field(default_factory=list)


class ReadingStage:
    """Answers with a run, from the passages that a retriever found."""

    def __init__(
        self, run: TrainedModel, reranker: str | None, conceptnet: StrPath | None, threshold: float
    ) -> None:
        self.run, self._threshold = run, threshold
        self.weigh = EvidenceScorer.of_recipe(run.recipe, run.workers.device, conceptnet)
        self._model = run.model if isinstance(run.model, GraphReader) else None
        self._reranker = reranker or run.settings.get("reranker", DEFAULT_RERANKER)

    def answer(self, questions: Sequence[Question]) -> list[Outcome]:
        drafts = [self._plan(question) for question in questions]
        self._write([draft for draft in drafts if draft.quotation is None])
        for draft in drafts:
            if draft.quotation:
                _take_quotation(draft, draft.quotation)
        return [*map(with_whole_triples, map(self._judge, drafts, self._doubts(drafts)))]

    def read_selected(
        self, batch: Batch, examples: Sequence[Example], selected: Sequence[Sequence[int]]
    ) -> Iterator[Outcome]:
        """The reader's own answers from those documents, neither quoted nor declined."""
        assert self._model is not None
        answers = self._model.read(batch, examples, selected, self.weigh)
        for example, (prediction, fitted, _, scores) in zip(examples, answers, strict=True):
            cited = None
            if fitted and self._model.settings.cite and not example.candidates:
                evidence = scores or self.weigh(example, fitted.documents)
                cited = evidence.cite(prediction.answer, fitted.parts.values())
            yield Outcome(replace(prediction, sentences=cited))

    def with_paths(self, example: Example, outcome: Outcome) -> Outcome:
        """For an answer that was written elsewhere, the paths into the passages that it cites."""
        hits = [*dict.fromkeys(excerpt.hit for excerpt in outcome.cited)]
        return replace(outcome, paths=self.weigh(_with_hits(example, hits)).paths)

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
        examples = [_with_hits(draft.question.example, draft.read) for draft in drafts]
        batch = self.run.batch_of(examples)
        if self._model is None:
            predictions = self.run.model.predict(batch, examples)
            answers = [Read(each, None, Reading(each.answer)) for each in predictions]
        else:
            answers = self._model.read(
                batch, examples, [range(len(draft.read)) for draft in drafts], self.weigh
            )
        for draft, example, (prediction, fitted, reading, scores) in zip(
            drafts, examples, answers, strict=True
        ):
            documents = prediction.evidence or range(len(draft.read))
            draft.evidence = scores or self.weigh(example, documents)
            draft.weighed, draft.read = draft.read, [draft.read[doc] for doc in documents]
            draft.answer, draft.scores = prediction.answer, prediction.scores
            draft.prompt, draft.probability = fitted.prompt if fitted else None, reading.probability
            if fitted and fitted.shortened:
                draft.notes.append("The passages were shortened to fit max_tokens.")
            if reading.cut:
                draft.notes.append("The answer was cut at max_answer_tokens.")
            evidence = "\n".join(example.documents[doc].content for doc in documents)
            draft.grounded = is_held(example.question, draft.answer, evidence)
            draft.cited = [
                Excerpt(draft.weighed[doc], *spans_of(example, doc)[sentence])
                for doc, sentence in draft.evidence.cite(
                    draft.answer, fitted.parts.values() if fitted else ()
                )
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
        return draft.prompt or fit_prompt(self._model.lm, grounds, every).prompt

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
        outcome = Outcome(prediction, question.hits, draft.read, draft.cited)
        if not (scores := draft.evidence):
            return outcome
        return replace(outcome, prior=_in_texts(draft.weighed, scores.prior), paths=scores.paths)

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
    sentences = prediction.sentences
    if cites and outcome.hits:
        sentences = tuple(
            (excerpt.hit.number, number)
            for excerpt in outcome.cited
            for number, (start, end) in enumerate(spans_of(example, excerpt.hit.number))
            if start < excerpt.end and excerpt.start < end
        )
    return replace(outcome, prediction=replace(prediction, evidence=read, sentences=sentences))


def _with_hits(example: Example, hits: Sequence[Hit]) -> Example:
    """The example with these for its documents. A data set's own sentences stay as they are."""
    starts = tuple(example.sentence_starts[hit.number] for hit in hits if example.sentence_starts)
    chain = example.with_documents([hit.document for hit in hits])
    return chain.model_copy(update={"sentence_starts": starts})


def _in_texts(
    hits: Sequence[Hit], scored: Iterable[tuple[int, int, int, float]]
) -> list[tuple[Excerpt, float]]:
    """From places in the passages' `content` to places in their texts. Titles are left out."""
    firsts = [len(hit.document.content) - len(hit.text) for hit in hits]
    return [
        (Excerpt(hits[doc], start - firsts[doc], end - firsts[doc]), score)
        for doc, start, end, score in scored
        if start >= firsts[doc]
    ]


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
