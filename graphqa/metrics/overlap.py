"""Exact match and token F1 after SQuAD's normalising (Rajpurkar et al. 2016), from 0 to 1."""

import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self
from unicodedata import normalize

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_VERDICTS = (["yes"], ["no"], ["noanswer"])


class Overlap(NamedTuple):
    exact: float
    precision: float
    recall: float

    @classmethod
    def of(cls, right: int, predicted: int, gold: int) -> Self:
        exact = float(right == predicted == gold)
        return cls(exact, right / max(predicted, 1), right / max(gold, 1))

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def exact_match(prediction: str, answers: Sequence[str]) -> float:
    return float(_normalized(prediction) in map(_normalized, answers))


def f1(prediction: str, answers: Sequence[str]) -> float:
    """The best over the answers. Two texts with no word left agree, as in MuSiQue's scorer."""
    predicted = _normalized(prediction)
    return max(
        1.0 if predicted == gold else _shared(predicted, gold).f1
        for gold in map(_normalized, answers)
    )


def hotpot_f1(prediction: str, answers: Sequence[str]) -> float:
    """HotpotQA's and 2Wiki's F1: a yes or no on either side earns no partial credit."""
    return max(overlap.f1 for overlap in _hotpot_overlaps(prediction, answers))


def hotpot_overlap(prediction: str, answers: Sequence[str]) -> Overlap:
    """What joint scores take from the answer: each figure's own best over the answers."""
    return Overlap(*map(max, zip(*_hotpot_overlaps(prediction, answers), strict=True)))


def unpunctuated(text: str) -> str:
    return " ".join(normalize("NFC", text).lower().translate(_NO_PUNCTUATION).split())


def _hotpot_overlaps(prediction: str, answers: Sequence[str]) -> Iterator[Overlap]:
    predicted = _normalized(prediction)
    for gold in map(_normalized, answers):
        is_wrong_verdict = predicted != gold and (predicted in _VERDICTS or gold in _VERDICTS)
        yield Overlap(0, 0, 0) if is_wrong_verdict else _shared(predicted, gold)


def _normalized(text: str) -> list[str]:
    return _ARTICLE.sub(" ", unpunctuated(text)).split()


def _shared(predicted: list[str], gold: list[str]) -> Overlap:
    shared = (Counter(predicted) & Counter(gold)).total()
    return Overlap.of(shared, len(predicted), len(gold))._replace(exact=float(predicted == gold))
