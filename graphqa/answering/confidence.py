"""The probability that an answer is right, by logistic models of the evidence for it.

No feature depends on the question's capitals or marks, or on the retriever's own probabilities.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np

from graphqa.answering.intent import Intent
from graphqa.answering.outcome import Excerpt, Question
from graphqa.answering.wording import Words
from graphqa.corpus.hits import Hit
from graphqa.corpus.terms import spans
from graphqa.text.names import title_name
from graphqa.text.tokens import snowball

Features = dict[str, float]

_SMALLEST_PROBABILITY = 1e-3
_NAMED_SHARE = 0.6  # of a title's words, since a person is often named with fewer
_LIKELY, _POSSIBLE = 0.5, 0.35


@dataclass
class Candidate:
    """A possible answer.

    Attributes:
        model: The model for its kind: `phrase`, `comparison` or `quotation`.
        trust: Scales the confidence, for the reason in `objection`.
    """

    model: str
    text: str
    cited: Sequence[Excerpt] = ()
    features: Features = field(default_factory=dict)
    trust: float = 1.0
    objection: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def confidence(self) -> float:
        return self.trust and self.trust * probability(self.model, self.features)

    def distrust(self, chance: float, objection: str) -> None:
        if chance:
            self.trust, self.objection = self.trust * (1 - chance), self.objection or objection


def is_sure(phrase: Candidate) -> bool:
    return phrase.confidence >= _LIKELY


def better(phrase: Candidate, quotation: Candidate | None, wants_quotation: bool) -> Candidate:
    """A quotation must be likely to be right, since an unlikely phrase is at least short."""
    if quotation is None or (is_sure(phrase) and not wants_quotation):
        return phrase
    if not wants_quotation and quotation.features["agreement"] and phrase.confidence < _POSSIBLE:
        return phrase  # a poor guess is no better for being quoted
    is_likely = wants_quotation or quotation.confidence >= _LIKELY
    return quotation if is_likely and quotation.confidence > phrase.confidence else phrase


def probability(model: str, features: Mapping[str, float]) -> float:
    """Each model is fitted several times, for readers that give no probability or no doubt."""
    fits = models()[model]
    weights = next(fit for fit in fits if fit.keys() - {"bias"} <= features.keys())
    odds = sum(weight * features.get(name, 1.0) for name, weight in weights.items())
    return 1 / (1 + math.exp(-odds))


def log_odds(**probabilities: float | None) -> Features:
    """Of those that are known."""
    least, known = _SMALLEST_PROBABILITY, probabilities.items()
    bounded = {name: min(max(p, least), 1 - least) for name, p in known if p is not None}
    return {name: math.log(p / (1 - p)) for name, p in bounded.items()}


def coverage(
    question: Question, read: Sequence[Hit], sources: Sequence[Hit], grounds: str
) -> Features:
    """How much of the question, by the rarity of its words, is met where the answer comes from.

    `stated` is the share in the grounds, and `covered` that in their passages. `stranded` is the
    share that only the other passages have, as when a hop between them is missing.
    """
    assert question.source is not None
    query, places = question.source.query(question.text), spans(question.text)
    terms = [Words.of(question.text[slice(*places[at - 1])]).stems for at in query.places]
    weights = np.where(query.weights, query.weights, query.weights.max(initial=1))

    def share(words: Words) -> float:
        return float(weights @ [term <= words.stems for term in terms] / (weights.sum() or 1))

    asked = Words.of(question.text)
    held, everything = (
        Words.of("\n".join(hit.document.content for hit in hits))
        for hits in (sources, [*sources, *read])
    )
    return {
        "stated": share(Words.of(grounds)),
        "covered": share(held),
        "stranded": share(everything) - share(held),
        "unknown": len(question.unknown_words()) / max(len(asked.stems), 1),
        "other_name": float(_is_about_a_namesake(question, asked, held, everything)),
    }


def unstated_operator(intent: Intent, grounds: str) -> tuple[str, float]:
    """The question's word that calls for working out and that the grounds lack, such as `total`,
    with the probability of that call. A reader would give one of the terms."""
    stated = set(snowball(Words.of(grounds).plain.split()))
    likely = [(word, chance) for word, chance in intent.operators.items() if chance > _LIKELY]
    calls = [(word, chance) for word, chance in likely if stated.isdisjoint(snowball([word]))]
    return max(calls, key=lambda call: call[1], default=("", 0.0))


def linked(question: str, read: Sequence[Hit], sources: Sequence[Hit]) -> list[Hit]:
    """The sources, and the passages that are joined to them by names or by being next to them."""
    asked, hits = Words.of(question), [*dict.fromkeys([*sources, *read])]
    texts = {hit: Words.of(hit.text) for hit in hits}
    subjects = {hit: Words.of(title_name((hit.title, *hit.headings)[-1])) for hit in hits}

    def leads(first: Hit, second: Hit) -> bool:
        shared = texts[first].full_names & texts[second].full_names
        is_named = texts[first].share_of(subjects[second]) >= _NAMED_SHARE
        is_near = first.source == second.source != "" and abs(first.number - second.number) == 1
        is_next = is_near and first.document.title == second.document.title
        return is_named or is_next or any(" ".join(name) not in asked.plain for name in shared)

    chain = [*sources]
    for hit in chain:  # it grows
        chain += [h for h in hits if h not in chain and (leads(hit, h) or leads(h, hit))]
    return chain


def _is_about_a_namesake(question: Question, asked: Words, held: Words, read: Words) -> bool:
    """Whether the question joins half of a full name in the passages to some other name."""
    names = {word for name in read.full_names for word in name}
    names |= {word.casefold() for word in question.unknown_words()}
    firsts, lasts = ({name[side] for name in held.full_names} for side in (0, 1))
    return any(
        (first in firsts and last in names) or (last in lasts and first in names)
        for first, last in pairwise(asked.plain.split())
        if f" {first} " not in f" {held.plain} " or f" {last} " not in f" {held.plain} "
    )


@cache
def models() -> dict[str, list[dict[str, float]]]:
    """`benchmarks.declining fit` writes them."""
    return json.loads((files(__package__) / "confidence.json").read_text("utf-8"))
