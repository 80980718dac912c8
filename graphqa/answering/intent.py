"""What kind of answer a question asks for, by logistic models of its words and their shapes."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from graphqa.text.tokens import stop_words

_WORD = re.compile(r"[^\W_]+")
_ENDING = re.compile(r"(?<=..)(?:ing|ed|est|er|ly|(?<![siu])s)$")


class Intent(NamedTuple):
    """
    Attributes:
        whole: The probability that it asks for a list, steps or an explanation, and not a phrase.
        operators: Each word's probability of calling for a comparison or for arithmetic.
    """

    whole: float
    operators: dict[str, float]


def intent_of(question: str) -> Intent:
    words = words_of(question)
    chances = (_probability("operator", cues) for cues in word_cues(words))
    operators = {word: chance for chance, word in sorted(zip(chances, words, strict=True))}
    return Intent(_probability("whole", question_cues(words)), operators)


def words_of(question: str) -> list[str]:
    """Capitals and marks change nothing."""
    return _WORD.findall(question.lower())


def question_cues(words: Sequence[str]) -> set[str]:
    spelled, shapes = (["^", *each, "$"] for each in (words, map(_shape, words)))
    runs = ((spelled, 1), (spelled, 2), (shapes, 2), (shapes, 3), (shapes[:5], 4))
    return {
        " ".join(row[at : at + size]) for row, size in runs for at in range(len(row) - size + 1)
    }


def word_cues(words: Sequence[str]) -> list[set[str]]:
    """Each word and its shape: alone, beside its neighbours, and with the question's frame."""
    shapes = ["^", *map(_shape, words), "$"]
    frame = {f"^{word}" for word in words[:1]} | (stop_words() & {*words})
    return [
        {
            cue
            for form in (word, shapes[at + 1])
            for cue in (form, f"{shapes[at]} {form}", f"{form} {shapes[at + 2]}")
        }
        | {f"{form}+{part}" for form in (word, shapes[at + 1]) for part in frame}
        for at, word in enumerate(words)
    ]


def _shape(word: str) -> str:
    """A stop word stands for itself, and any other for all that end as it does."""
    ending = _ENDING.search(word)
    return word if word in stop_words() else f"-{ending[0] if ending else ''}"


def _probability(model: str, cues: Iterable[str]) -> float:
    weights = _weights()[model]
    odds = math.fsum(weights.get(cue, 0) for cue in ("", *cues))
    return (1 + math.tanh(odds / 2)) / 2


@cache
def _weights() -> dict[str, dict[str, float]]:
    """`benchmarks.intents` writes them. The empty cue has the bias."""
    return json.loads((files(__package__) / "intent.json").read_text("utf-8"))
