"""Which metrics an example gets, and their totals over a set."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from graphqa.errors import GraphQAError
from graphqa.example import Example, canonical
from graphqa.metrics import _coco, _meteor, _overlap
from graphqa.metrics._words import answer_words, rejoin_clitics, tokenized_words
from graphqa.registry import FORMATS

logger = logging.getLogger(__name__)

Pair = tuple[str, Example]

# The formats whose own scorers compare answers as they are written.
_OFFICIAL_F1 = {
    "hotpotqa": _overlap.hotpot_f1,
    "2wiki": _overlap.hotpot_f1,
    "musique": _overlap.f1,
}


def score(
    predictions: Sequence[str], examples: Sequence[Example], *, meteor: bool | None = None
) -> dict[str, Any]:
    """Scores one predicted answer for each example.

    Examples with candidates get `accuracy`. HotpotQA, 2Wiki and MuSiQue get `exact_match` and
    `f1`. The rest get those two, `rouge_l`, `bleu_1`, `bleu_4`, `cider` and `meteor`. In a mixed
    set each metric covers the examples that get it.

    Args:
        meteor: `True` demands METEOR, `False` skips it, and `None` computes it if it can be run.

    Returns:
        The number of `examples`, and each metric in percent. If examples have a `question_type`,
        `by_type` holds the same, less METEOR, for each type.

    Raises:
        GraphQAError: If the counts differ or are zero, an example has no gold answer, or METEOR
            is demanded and cannot be run.
    """
    pairs = _paired(predictions, examples)
    if not pairs:
        raise GraphQAError("There are no examples to score.")
    scores = _totals(pairs, meteor)
    _say_which_metrics(examples)
    by_type = defaultdict(list)
    for prediction, example in pairs:
        if example.question_type:
            by_type[example.question_type].append((prediction, example))
    if by_type:
        scores["by_type"] = {name: _totals(by_type[name], meteor=False) for name in sorted(by_type)}
    return scores


def main_metric(example: Example) -> str:
    """The metric by which to compare models: `accuracy`, `rouge_l` (NarrativeQA) or `f1`."""
    if example.candidates:
        return "accuracy"
    return str(_format_of(example.format).main_metric)


def example_scores(predictions: Sequence[str], examples: Sequence[Example]) -> list[float]:
    """Each example's `main_metric` in percent. Their mean is what `score` gives for it."""
    return [
        100 * _FOR_ONE_EXAMPLE[main_metric(example)](prediction, example)
        for prediction, example in _paired(predictions, examples)
    ]


def _paired(predictions: Sequence[str], examples: Sequence[Example]) -> list[Pair]:
    if len(predictions) != len(examples):
        raise GraphQAError(
            f"There are {len(predictions):,} predictions for {len(examples):,} examples. "
            "Give one for each example, in order."
        )
    unanswered = [example.id for example in examples if not example.answers]
    if unanswered:
        raise GraphQAError(
            f"{len(unanswered):,} of {len(examples):,} examples have no gold answer, the first "
            f"being '{unanswered[0]}'. Score a split that has answers, or use `graphqa predict`."
        )
    return list(zip(predictions, examples, strict=True))


def _totals(pairs: Sequence[Pair], meteor: bool | None) -> dict[str, Any]:
    fractions = {}
    for name, measure in _FOR_ONE_EXAMPLE.items():
        if values := [measure(*pair) for pair in pairs if name in _metrics_of(pair[1])]:
            fractions[name] = fmean(values)
    if attempts := [_attempt(*pair) for pair in pairs if "rouge_l" in _metrics_of(pair[1])]:
        fractions["bleu_1"], _, _, fractions["bleu_4"] = _coco.bleu(attempts)
        fractions["cider"] = _coco.cider(attempts)
        if meteor is not False:
            try:
                fractions["meteor"] = _meteor.meteor(attempts)
            except GraphQAError as error:
                if meteor:
                    raise
                logger.info("One metric is left out. %s", error)
    return {"examples": len(pairs)} | {name: 100 * value for name, value in fractions.items()}


def _metrics_of(example: Example) -> tuple[str, ...]:
    """The corpus-level metrics go with `rouge_l`."""
    return ("accuracy",) if example.candidates else _format_of(example.format).metrics


def _format_of(name: str) -> Any:
    return FORMATS.all().get(name) or FORMATS["plain"]


def _say_which_metrics(examples: Sequence[Example]) -> None:
    for name in sorted({example.format for example in examples} - FORMATS.all().keys()):
        logger.warning("The format '%s' is not registered, so it gets the plain metrics.", name)
    counts = Counter(name for example in examples for name in _metrics_of(example))
    if min(counts.values()) < len(examples):
        coverage = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        logger.info("The examples are of several kinds. Each metric covers its own: %s.", coverage)


def _attempt(prediction: str, example: Example) -> _coco.Attempt:
    if example.format == "narrativeqa":
        # Clitics stay loose: published figures count a predicted `'s` against the gold `s`.
        return _coco.Attempt(answer_words(prediction), list(map(tokenized_words, example.answers)))
    words, *references = (
        answer_words(rejoin_clitics(text)) for text in (prediction, *example.answers)
    )
    return _coco.Attempt(words, references)


def _comparable(prediction: str, example: Example) -> tuple[str, Sequence[str]]:
    """The prediction and the answers, so spelled that being tokenised makes no difference."""
    if example.format in _OFFICIAL_F1:
        return prediction, example.answers
    if example.format == "narrativeqa":
        words, references = _attempt(prediction, example)
        return " ".join(words), [" ".join(reference) for reference in references]
    return rejoin_clitics(prediction), list(map(rejoin_clitics, example.answers))


def _accuracy(prediction: str, example: Example) -> float:
    return float(canonical(prediction) in map(canonical, example.answers))


def _exact_match(prediction: str, example: Example) -> float:
    return _overlap.exact_match(*_comparable(prediction, example))


def _f1(prediction: str, example: Example) -> float:
    return _OFFICIAL_F1.get(example.format, _overlap.f1)(*_comparable(prediction, example))


def _rouge_l(prediction: str, example: Example) -> float:
    return _coco.rouge_l(_attempt(prediction, example))


_FOR_ONE_EXAMPLE: dict[str, Callable[[str, Example], float]] = {
    "accuracy": _accuracy,
    "exact_match": _exact_match,
    "f1": _f1,
    "rouge_l": _rouge_l,
}
