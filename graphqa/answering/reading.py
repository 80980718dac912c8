"""The last two stages: the chosen passages are read, and the answer is cited or declined.

There are two candidates, each with its confidence: the reader's own phrase, and a quotation.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from torch_geometric.data import Batch

from graphqa.answering.confidence import (
    Candidate,
    better,
    coverage,
    is_sure,
    linked,
    log_odds,
    probability,
    unstated_operator,
)
from graphqa.answering.evidence import EvidenceScorer, EvidenceScores
from graphqa.answering.intent import Intent, intent_of
from graphqa.answering.outcome import UNLINKED, Excerpt, Outcome, Question, with_unknown_words
from graphqa.answering.quotes import Quoter, Relevance
from graphqa.answering.retrievers import chain_to_read
from graphqa.answering.triples import with_whole_triples
from graphqa.answering.wording import Words, is_held, plain, plain_answer, respelled, said_once
from graphqa.corpus.hits import Hit, TripleHit
from graphqa.example import Document, Example, Prediction
from graphqa.graphs.evidence import spans_of
from graphqa.models.reader import GraphReader, Read
from graphqa.readers.base import Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker
from graphqa.storage.files import StrPath
from graphqa.training.trained import TrainedModel

_RERANKED = 8
_SURE = 0.7  # below this probability of its first passage, the reranker's best is read first
_LIKELY_HOP, _NEARLY_AS_RELEVANT, _MOST_ADDED = 0.3, 1.5, 3
_LONGEST_QUESTION = 256  # tokens, or half of the reader's prompt if that is more
_SHORT_WORDS = 40
_UNLIKELY, _UNREACHED, _ASKS_FOR_MORE = 0.15, 0.02, 0.5


@dataclass
class Plan:
    """
    Attributes:
        wording: The question as the models are given it.
        hits: The passages to read, in order.
        relevance: The reranker's log-odds for the first passages that were found.
    """

    question: Question
    wording: str
    intent: Intent
    hits: list[Hit]
    relevance: dict[Hit, float]

    @property
    def example(self) -> Example:
        chain = _with_hits(self.question.example, self.hits)
        return chain.model_copy(update={"question": self.wording})


@dataclass
class Draft:
    """A plan that was carried out.

    Attributes:
        read: Those of its passages that the prompt had room for.
        evidence: The evidence network's scores for them.
        probability: The reader's own, for its phrase.
        wants_quotation: Whether the phrase would be only a part of the answer.
    """

    plan: Plan
    read: list[Hit]
    scores: dict[str, float] | None
    evidence: EvidenceScores
    phrase: Candidate
    probability: float
    quoter: Quoter | None = None
    wants_quotation: bool = False


class ReadingStage:
    """Answers with a run, from the passages that a retriever found."""

    def __init__(
        self, run: TrainedModel, reranker: str | None, conceptnet: StrPath | None, threshold: float
    ) -> None:
        self.run, self._threshold = run, threshold
        self.weigh = EvidenceScorer.of_recipe(run.recipe, run.workers.device, conceptnet)
        self._model = run.model if isinstance(run.model, GraphReader) else None
        self._reranker = reranker or run.settings.get("reranker", DEFAULT_RERANKER)

    def answer(self, questions: Sequence[Question], brief: bool = True) -> list[Outcome]:
        """If `brief`, as for scores by overlap, only a question that asks for one is quoted."""
        refusals = [*map(self._refusal, questions)]
        asked = [q for q, refusal in zip(questions, refusals, strict=True) if refusal is None]
        outcomes = (self._outcome(each, self._choose(each, brief)) for each in self.drafts(asked))
        return [refusal or with_whole_triples(next(outcomes)) for refusal in refusals]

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

    def drafts(self, questions: Sequence[Question]) -> list[Draft]:
        """Each question with the reader's phrase, and the evidence for that."""
        if not (plans := [*map(self._plan, questions)]):
            return []
        examples = [plan.example for plan in plans]
        batch = self.run.batch_of(examples)
        if self._model is None:
            predictions = self.run.model.predict(batch, examples)
            answers = [Read(each, None, Reading(each.answer)) for each in predictions]
        else:
            every = [range(len(plan.hits)) for plan in plans]
            # The network learned from chains, and would take a baseline's ranking for one.
            chained = all(hit.probability is not None for plan in plans for hit in plan.hits)
            answers = self._model.read(batch, examples, every, self.weigh, steer=chained)
        return [*map(self._draft, plans, examples, answers)]

    def quotation(self, draft: Draft) -> Candidate | None:
        plan, source = draft.plan, draft.plan.question.source
        if not (source and draft.quoter):
            return None
        found = {
            hit: odds for hit, odds in plan.relevance.items() if not isinstance(hit, TripleHit)
        }
        if not (quoted := draft.quoter.quote(source.index, found)):
            return None
        candidate = Candidate("quotation", quoted.text, quoted.excerpts)
        candidate.notes += ["The list may go on in its file."] * quoted.cut
        hits = [*dict.fromkeys(excerpt.hit for excerpt in quoted.excerpts)]
        self._weigh_grounds(draft, candidate, hits, quoted.excerpts)
        agrees = draft.phrase.trust and Words.of(quoted.text).holds(Words.of(draft.phrase.text))
        candidate.features["agreement"] = draft.probability if agrees else 0.0
        return candidate

    def _refusal(self, question: Question) -> Outcome | None:
        if self._model is None:
            return None
        most = max(_LONGEST_QUESTION, self._model.lm.max_tokens // 2)
        if (count := self._model.lm.count_tokens(said_once(question.text))) <= most:
            return None
        note = f"The question has {count:,} tokens, and the limit is {most:,}. Ask a shorter one."
        prediction = Prediction(question.example.id, "", confidence=0.0, declined=True, note=note)
        return Outcome(prediction, question.hits)

    def _plan(self, question: Question) -> Plan:
        """The chain is read, and so is any passage that the reranker finds as relevant.

        The reranker knows of no hops, so it adds nothing to a chain that has a likely one.
        """
        hits, chain = question.hits[:_RERANKED], chain_to_read(question.hits)
        texts = [plain(hit.document.content) for hit in hits]
        wording = respelled(said_once(question.text), texts)
        odds = dict(zip(hits, self._relevance(wording)(texts), strict=True))
        ranked = sorted(odds, key=lambda hit: -odds[hit])[:_MOST_ADDED]
        close = [hit for hit in ranked if odds[hit] > odds[ranked[0]] - _NEARLY_AS_RELEVANT]
        if question.example.candidates:
            wording, read = question.text, [*chain, *question.hits]
        elif any(hit.via and (hit.probability or 0) >= _LIKELY_HOP for hit in chain):
            read = chain
        elif hits and (hits[0].probability or 0) < _SURE:
            read = [*(hit for hit in ranked[:1] if hit not in chain), *chain, *close]
        else:
            read = [*chain, *(hit for hit in close if all(odds[hit] > odds[h] for h in chain))]
        return Plan(question, wording, intent_of(wording), [*dict.fromkeys(read)], odds)

    def _draft(self, plan: Plan, example: Example, answer: Read) -> Draft:
        prediction, fitted, reading, scores = answer
        documents = prediction.evidence or range(len(plan.hits))
        evidence, text = scores or self.weigh(example, documents), prediction.answer
        cited = [
            Excerpt(plan.hits[doc], *spans_of(example, doc)[sentence])
            for doc, sentence in evidence.cite(text, fitted.parts.values() if fitted else ())
        ]
        read, contents = [plan.hits[doc] for doc in documents], example.documents
        texts = [contents[doc].content for doc in documents]
        text = text if example.candidates else plain_answer(text, texts)
        phrase = Candidate("phrase" if reading.compared is None else "comparison", text, cited)
        if fitted and fitted.shortened:
            phrase.notes.append("The passages were shortened to fit max_tokens.")
        if reading.cut:
            phrase.notes.append("The answer was cut at max_answer_tokens.")
        if not cited or not is_held(plan.wording, text, "\n".join(map(plain, texts))):
            phrase.distrust(1, "the reader gave an answer that its passages do not hold")
        if reading.compared is False:
            phrase.distrust(1, "no two facts were found that can be compared")
        draft = Draft(plan, read, prediction.scores, evidence, phrase, reading.probability or 0.5)
        if cited:
            self._weigh_phrase(draft, reading)
        return draft

    def _weigh_phrase(self, draft: Draft, reading: Reading) -> None:
        plan, phrase = draft.plan, draft.phrase
        answered, asked = Words.of(phrase.text), Words.of(plan.wording)
        is_choice = asked.holds(answered) and "or" in asked.plain.split()
        holding = [
            excerpt
            for excerpt in phrase.cited
            if Words.of(plain(excerpt.document.content)).holds(answered)
            if not (is_choice or answered.is_yes_or_no or phrase.model == "comparison")
        ]
        # A cited passage that no name links to the answer's may only seem to be a hop before it.
        sources = [*dict.fromkeys(excerpt.hit for excerpt in holding or phrase.cited)]
        chain = linked(plan.wording, draft.read, sources)
        self._weigh_grounds(draft, phrase, chain, [*_in_context(draft, chain)])
        is_span = not (is_choice or answered.is_yes_or_no)
        phrase.features |= {
            "best_relevance": max(plan.relevance.values()),
            "yes_or_no": float(answered.is_yes_or_no),
            "choice": float(is_choice),
            "echo": float(is_span and {*answered.plain.split()} <= {*asked.plain.split()}),
            "prior": draft.evidence.probability_of(phrase.text) ** 0.5 * is_span,
            **log_odds(answer_probability=reading.probability),
        }
        if holding and all(_is_beside_the_point(hit, plan) for hit in sources):
            phrase.distrust(1, "the best guess comes from a passage that nothing leads to")
        is_of_triples = any(isinstance(hit, TripleHit) for hit in sources)
        if phrase.model == "phrase" and not (plan.question.example.candidates or is_of_triples):
            relevance = self._relevance(plan.wording)
            draft.quoter = Quoter(plan.wording, plan.intent.whole, relevance, phrase.text, holding)
            draft.wants_quotation = draft.quoter.is_wanted
            phrase.distrust(draft.wants_quotation / 2, "the reader gave only a part of an answer")

    def _weigh_grounds(
        self, draft: Draft, candidate: Candidate, hits: Sequence[Hit], excerpts: Sequence[Excerpt]
    ) -> None:
        """The excerpts alone are put to the reranker, and to the reader with leave to decline."""
        plan, grounds = draft.plan, _grounds(excerpts)
        text = "\n".join(document.content for document in grounds)
        candidate.features |= coverage(plan.question, draft.read, hits, text)
        candidate.features["whole"] = plan.intent.whole
        [candidate.features["relevance"]] = self._relevance(plan.wording)([text])
        if self._model is not None:
            example = Example(id="grounds", question=plan.wording, documents=grounds)
            prompt = fit_prompt(self._model.lm, example, range(len(grounds))).prompt
            candidate.features |= log_odds(doubt=self._model.lm.doubt([prompt])[0])
        if candidate.model != "comparison" and not plan.question.example.candidates:
            word, chance = unstated_operator(plan.intent, text)
            candidate.distrust(chance, f"'{word}' calls for a result that no passage states")

    def _choose(self, draft: Draft, brief: bool) -> Candidate:
        """The threshold has no say, so a lower one never changes an answer."""
        if brief and draft.plan.intent.whole < _ASKS_FOR_MORE:
            return draft.phrase
        if not draft.wants_quotation and (brief or is_sure(draft.phrase)):
            return draft.phrase
        return better(draft.phrase, self.quotation(draft), draft.wants_quotation)

    def _outcome(self, draft: Draft, answer: Candidate) -> Outcome:
        plan, question = draft.plan, draft.plan.question
        read = [*draft.read, *(excerpt.hit for excerpt in answer.cited)]
        sure, note = answer.confidence, " ".join(answer.notes)
        declined = sure < self._threshold or not answer.trust
        if is_unlinked(question):
            sure, declined, note = 0.0, True, UNLINKED
        elif declined:
            note = self._why_not(draft, answer)
        prediction = Prediction(
            question.example.id,
            answer.text,
            draft.scores,
            confidence=sure,
            declined=declined,
            note=with_unknown_words(note, question) if declined else note or None,
        )
        outcome = Outcome(prediction, question.hits, [*dict.fromkeys(read)], answer.cited)
        prior = _in_texts(plan.hits, draft.evidence.prior)
        return replace(outcome, prior=prior, paths=draft.evidence.paths)

    def _why_not(self, draft: Draft, answer: Candidate) -> str:
        if (
            not draft.phrase.features
            or probability("answerable", draft.phrase.features) < _UNLIKELY
        ):
            return "The documents seem to have no answer."
        sure, least = answer.confidence, self._threshold
        cause = f"the best guess has a confidence of {sure:.0%}, below {least:.0%}"
        return f"Not sure: {answer.objection or cause}."

    def _relevance(self, question: str) -> Relevance:
        weights = self.run.settings.get("weights", "auto")
        reranker = load_reranker(self._reranker, self.run.workers.device, weights)
        return partial(reranker.log_odds, question)


def is_unlinked(question: Question) -> bool:
    """Whether the source lacks all of the question's words."""
    lacking = Words.of(" ".join(question.unknown_words())).stems
    return not question.hits or Words.of(question.text).stems <= lacking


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


def _is_beside_the_point(hit: Hit, plan: Plan) -> bool:
    """By both retriever and reranker. With a hop missing, a reader takes any such passage."""
    is_unreached = hit.probability is not None and hit.probability < _UNREACHED
    return is_unreached and plan.relevance.get(hit, 0) < 0 and not plan.question.example.candidates


def _with_hits(example: Example, hits: Sequence[Hit]) -> Example:
    return example.with_documents([hit.document for hit in hits], [hit.number for hit in hits])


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


def _in_context(draft: Draft, chain: Sequence[Hit]) -> Iterator[Excerpt]:
    """The phrase's citations in the chain. A short passage counts whole, if it is cited or has
    words of the question that those which are cited lack."""
    cited = [excerpt for excerpt in draft.phrase.cited if excerpt.hit in chain]
    met = Words.of(" ".join(excerpt.hit.document.content for excerpt in cited))
    lacking = Words.of(draft.plan.wording).stems - met.stems
    for hit in (hit for hit in draft.read if hit in chain):
        own = [excerpt for excerpt in cited if excerpt.hit == hit]
        adds = own or lacking & Words.of(hit.document.content).stems
        is_short = len(hit.text.split()) <= _SHORT_WORDS
        yield from [Excerpt(hit, 0, len(hit.text))] if adds and is_short else own


def _grounds(cited: Sequence[Excerpt]) -> tuple[Document, ...]:
    return tuple(
        Document(
            title=hit.document.title,
            text=" ".join(plain(hit.text, start, end) for _, start, end in excerpts),
        )
        for hit, excerpts in groupby(cited, key=lambda excerpt: excerpt.hit)
    )
