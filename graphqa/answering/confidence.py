"""The probability that an answer is right, by a logistic model of the evidence for it."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Self

from graphqa.readers.base import NO_ANSWER
from graphqa.text.tokens import stems

#: Not every reader or retriever gives these, so a model is fitted for each choice among them.
OPTIONAL_FEATURES = ("answer_probability", "doubt", "passage_probability")

_NAME = re.compile(r"(?<=\s)[^\w\s]*([A-Z][\w'’.-]*)|(\w+(?:[_.-]\w+)+|[a-z]+[A-Z]\w*)")
_OPEN_QUESTION = re.compile(r"(?i)\W*(?:\w+ )?(?:what|which|who|whom|whose|where|when|why|how)\b")
_FULL_NAME = re.compile(r"(?<=\s)[A-Z][a-z]+ [A-Z][a-z]+\b")
_LONGEST_PHRASE = 12
_LEAST_HELD = 0.8  # of a reworded answer's words
_SMALLEST_PROBABILITY = 1e-3
_WORD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Words:
    """A text in the forms in which it is compared."""

    plain: str
    stems: frozenset[str]
    names: frozenset[str]

    @classmethod
    def of(cls, text: str) -> Self:
        words = _WORD.findall(text)
        names = (word for word in words if not word.islower())
        return cls(" ".join(words).casefold(), frozenset(stems(words)), frozenset(stems(names)))

    def holds(self, other: "Words") -> bool:
        return bool(other.plain) and f" {other.plain} " in f" {self.plain} "

    def share_of(self, other: "Words") -> float:
        """The share of the other's content words that this has."""
        return len(self.stems & other.stems) / max(len(other.stems), 1)

    @property
    def is_yes_or_no(self) -> bool:
        return self.plain in ("yes", "no")


def names_in(question: str) -> list[str]:
    """Words with a capital inside the sentence, and identifiers such as `max_depth`."""
    found = ((capitalised or code).rstrip(".") for capitalised, code in _NAME.findall(question))
    return [name for name in found if Words.of(name).stems]


def is_held(question: str, answer: str, evidence: str) -> bool:
    """Whether the evidence has the answer, word for word or reworded with the same names."""
    answered, held = Words.of(answer), Words.of(evidence)
    if answered.plain == NO_ANSWER:
        return False
    if not answered.plain:
        return bool(answer.strip()) and answer.strip() in evidence
    if answered.plain.split()[0] in ("yes", "no") and not _OPEN_QUESTION.match(question):
        return True
    if held.holds(answered):
        return True
    new = answered.stems - Words.of(question).stems
    if (answered.names & new) - held.stems or not answered.stems:
        return False
    checked = new or answered.stems
    return len(checked & held.stems) >= _LEAST_HELD * len(checked)


def features_of(
    question: str,
    answer: str,
    *,
    evidence: str,
    unknown_words: Sequence[str],
    relevance: float,
    answer_probability: float | None,
    doubt: float | None,
    passage_probabilities: Sequence[float | None],
) -> dict[str, float]:
    """
    Args:
        evidence: The passages that were read, with their titles.
        unknown_words: Those of the question that the whole corpus lacks.
        relevance: The reranker's log-odds for the sentences that the answer rests on.
        passage_probabilities: Of the cited passages, by the retriever.
    """
    asked, answered, held = map(Words.of, (question, answer, evidence))
    names = Words.of(" ".join(names_in(question))).stems
    unknown = Words.of(" ".join(unknown_words)).stems
    features = {
        "relevance": relevance,
        "long": len(answer.split()) > _LONGEST_PHRASE,
        "yes_or_no": answered.is_yes_or_no,
        "echoes_question": asked.holds(answered) and "or" not in asked.plain.split(),
        "unread_name": bool(names - held.stems),
        "scattered_name": not all(
            held.holds(Words.of(own)) for own in _FULL_NAME.findall(question)
        ),
        "unknown_name": bool(names & unknown),
    }
    optional: dict[str, Any] = {
        "answer_probability": answer_probability,
        "doubt": doubt,
        "passage_probability": min(filter(None, passage_probabilities), default=None),
    }
    odds = {name: _log_odds(own) for name, own in optional.items() if own is not None}
    return {name: float(value) for name, value in features.items()} | odds


def confidence(features: Mapping[str, float]) -> float:
    weights = _weights()[model_name(features)]
    odds = weights["bias"] + sum(weights[name] * value for name, value in features.items())
    return 1 / (1 + math.exp(-odds))


def model_name(features: Mapping[str, float] | Sequence[str]) -> str:
    return "+".join(["words", *(name for name in OPTIONAL_FEATURES if name in features)])


def _log_odds(probability: float) -> float:
    bounded = min(max(probability, _SMALLEST_PROBABILITY), 1 - _SMALLEST_PROBABILITY)
    return math.log(bounded / (1 - bounded))


@cache
def _weights() -> dict[str, dict[str, float]]:
    """`benchmarks.declining fit` writes them."""
    return json.loads((files(__package__) / "confidence.json").read_text("utf-8"))
