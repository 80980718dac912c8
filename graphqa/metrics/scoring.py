"""Which metrics an example gets, and their totals over a set."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any
from unicodedata import normalize

from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction, canonical
from graphqa.metrics import coco, overlap, support
from graphqa.metrics.meteor import meteor as meteor_score
from graphqa.metrics.words import answer_words, rejoin_clitics, tokenized_words
from graphqa.registry import FORMATS

logger = logging.getLogger(__name__)

Pair = tuple[Prediction, Example]

# The formats whose own scorers compare answers as they are written.
_OFFICIAL_F1 = {
    "hotpotqa": overlap.hotpot_f1,
    "2wiki": overlap.hotpot_f1,
    "flashrag": overlap.hotpot_f1,
    "longbench": overlap.f1,
    "musique": overlap.f1,
    "squad": overlap.f1,
}


def score(
    predictions: Sequence[str], examples: Sequence[Example], *, meteor: bool | None = None
) -> dict[str, Any]:
    """Scores one predicted answer for each example.

    Examples with candidates get `accuracy`. HotpotQA, 2Wiki, MuSiQue and SQuAD get `exact_match`
    and `f1`, and MetaQA gets `hits_at_1`. The rest get `exact_match`, `f1`, `rouge_l`, `bleu_1`,
    `bleu_4`, `cider` and `meteor`. In a mixed set each metric covers the examples that get it.
    Questions that are not `answerable` are left out.

    Args:
        meteor: `True` demands METEOR, `False` skips it, and `None` computes it if it can be run.

    Returns:
        The number of `examples`, and each metric in percent. If examples have a `question_type`,
        `by_type` holds the same, less METEOR, for each type.

    Raises:
        GraphQAError: If the counts differ or are zero, an example has no gold answer, or METEOR
            is demanded and cannot be run.
    """
    return score_predictions(_as_predictions(predictions), examples, meteor=meteor)


def score_predictions(
    predictions: Sequence[Prediction], examples: Sequence[Example], *, meteor: bool | None = None
) -> dict[str, Any]:
    """What `score` gives, and the scores of whatever else the predictions hold.

    With `sentences`, HotpotQA and 2Wiki get `sp_em` and `sp_f1`, and HotpotQA `joint_em` and
    `joint_f1`. 2Wiki's joint scores also need `triples`, which get `evi_em` and `evi_f1`. With
    `sentences` or `evidence`, MuSiQue gets `support_f1`. A prediction that lacks what others have
    earns nothing for it. One with `answers` gets `hits_at_1` and the `f1` of that set.
    """
    pairs = _paired(predictions, examples)
    if not pairs:
        raise GraphQAError("There are no examples to score.")
    given = {
        field
        for field in ("sentences", "evidence", "triples")
        if any(getattr(prediction, field) is not None for prediction, _ in pairs)
    }
    scores = _totals(pairs, given, meteor)
    _say_which_metrics(pairs)
    _say_which_2wiki_scorer([example for _, example in pairs if example.format == "2wiki"], given)
    by_type = defaultdict(list)
    for prediction, example in pairs:
        if example.question_type:
            by_type[example.question_type].append((prediction, example))
    if by_type:
        scores["by_type"] = {name: _totals(by_type[name], given, False) for name in sorted(by_type)}
    return scores


def main_metric(example: Example) -> str:
    """The metric by which to compare models: `accuracy`, `rouge_l`, `hits_at_1` or `f1`."""
    if example.candidates:
        return "accuracy"
    return str(_format_of(example.format).main_metric)


def example_scores(predictions: Sequence[str], examples: Sequence[Example]) -> list[float]:
    """Each answerable example's `main_metric` in percent. Their mean is what `score` gives."""
    return [
        100 * _FOR_ONE_EXAMPLE[main_metric(example)](prediction.answer, example)
        for prediction, example in _paired(_as_predictions(predictions), examples)
    ]


def _as_predictions(answers: Sequence[str]) -> list[Prediction]:
    return [Prediction("", answer) for answer in answers]


def _paired(predictions: Sequence[Prediction], examples: Sequence[Example]) -> list[Pair]:
    if len(predictions) != len(examples):
        raise GraphQAError(
            f"There are {len(predictions):,} predictions for {len(examples):,} examples. "
            "Give one for each example, in order."
        )
    unanswered = [example.id for example in examples if example.answerable and not example.answers]
    if unanswered:
        raise GraphQAError(
            f"{len(unanswered):,} of {len(examples):,} examples have no gold answer, the first "
            f"being '{unanswered[0]}'. Score a split that has answers, or use `graphqa predict`."
        )
    return [pair for pair in zip(predictions, examples, strict=True) if pair[1].answerable]


def _totals(pairs: Sequence[Pair], given: set[str], meteor: bool | None) -> dict[str, Any]:
    values = defaultdict(list)
    for pair in pairs:
        for name, value in (answer_scores(*pair) | _support_scores(*pair, given)).items():
            values[name].append(value)
    fractions = {name: fmean(values[name]) for name in values}
    if attempts := [_attempt(p.answer, e) for p, e in pairs if "rouge_l" in _metrics_of(p, e)]:
        fractions["bleu_1"], _, _, fractions["bleu_4"] = coco.bleu(attempts)
        fractions["cider"] = coco.cider(attempts)
        if meteor is not False:
            try:
                fractions["meteor"] = meteor_score(attempts)
            except GraphQAError as error:
                if meteor:
                    raise
                logger.info("One metric is left out. %s", error)
    return {"examples": len(pairs)} | {name: 100 * value for name, value in fractions.items()}


def answer_scores(prediction: Prediction, example: Example) -> dict[str, float]:
    if _names_entities(prediction, example):
        predicted, gold = _names(prediction.answers or ()), _names(example.answers)
        shared = overlap.Overlap.of(len(predicted & gold), len(predicted), len(gold))
        return {"hits_at_1": _accuracy(prediction.answer, example), "f1": shared.f1}
    names = _metrics_of(prediction, example)
    return {n: f(prediction.answer, example) for n, f in _FOR_ONE_EXAMPLE.items() if n in names}


def _support_scores(prediction: Prediction, example: Example, given: set[str]) -> dict[str, float]:
    if example.format == "musique" and given & {"sentences", "evidence"}:
        return {"support_f1": support.paragraphs_f1(prediction, example)}
    parts = {}
    if "sentences" in given and (example.supporting_facts or example.unplaced_facts):
        parts["sp"] = support.facts(prediction, example)
    if "triples" in given and example.format == "2wiki":
        parts["evi"] = support.triples(prediction, example)
    if "sp" in parts and ("evi" in parts or example.format != "2wiki"):
        answer = overlap.hotpot_overlap(prediction.answer, example.answers)
        parts["joint"] = support.joint([answer, *parts.values()])
    return {
        f"{name}_{kind}": value
        for name, part in parts.items()
        for kind, value in [("em", part.exact), ("f1", part.f1)]
    }


def _names_entities(prediction: Prediction, example: Example) -> bool:
    return prediction.answers is not None and not example.candidates


def _metrics_of(prediction: Prediction, example: Example) -> tuple[str, ...]:
    """The corpus-level metrics go with `rouge_l`."""
    if _names_entities(prediction, example):
        return "hits_at_1", "f1"
    return ("accuracy",) if example.candidates else _format_of(example.format).metrics


def _format_of(name: str) -> Any:
    return FORMATS.all().get(name) or FORMATS["plain"]


def _say_which_metrics(pairs: Sequence[Pair]) -> None:
    for name in sorted({example.format for _, example in pairs} - FORMATS.all().keys()):
        logger.warning("The format '%s' is not registered, so it gets the plain metrics.", name)
    counts = Counter(name for pair in pairs for name in _metrics_of(*pair))
    if min(counts.values()) < len(pairs):
        coverage = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        logger.info("The examples are of several kinds. Each metric covers its own: %s.", coverage)


def _say_which_2wiki_scorer(examples: Sequence[Example], given: set[str]) -> None:
    if any(len(example.answers) > 1 for example in examples):
        logger.info("2Wiki's answers are scored with aliases, as by its scorer's version 1.1.")
    elif examples:
        logger.info(
            "2Wiki's answers are scored without aliases, as by its first scorer. For the figures "
            "of version 1.1, pass its id_aliases.json as --aliases."
        )
    if examples and "sentences" in given and "triples" not in given:
        logger.info("2Wiki's joint scores are left out: they need predicted evidence triples.")


def _attempt(prediction: str, example: Example) -> coco.Attempt:
    if example.format == "narrativeqa":
        # Clitics stay loose: published figures count a predicted `'s` against the gold `s`.
        return coco.Attempt(answer_words(prediction), list(map(tokenized_words, example.answers)))
    words, *references = (
        answer_words(rejoin_clitics(text)) for text in (prediction, *example.answers)
    )
    return coco.Attempt(words, references)


def _comparable(prediction: str, example: Example) -> tuple[str, Sequence[str]]:
    """The prediction and the answers, so spelled that being tokenised makes no difference."""
    if example.format in _OFFICIAL_F1:
        return prediction, example.answers
    if example.format == "narrativeqa":
        words, references = _attempt(prediction, example)
        return " ".join(words), [" ".join(reference) for reference in references]
    return rejoin_clitics(prediction), list(map(rejoin_clitics, example.answers))


def _accuracy(prediction: str, example: Example) -> float:
    return float(_names([prediction]) <= _names(example.answers))


def _names(names: Sequence[str]) -> set[str]:
    return {canonical(normalize("NFC", name)) for name in names}


def _exact_match(prediction: str, example: Example) -> float:
    return overlap.exact_match(*_comparable(prediction, example))


def _f1(prediction: str, example: Example) -> float:
    return _OFFICIAL_F1.get(example.format, overlap.f1)(*_comparable(prediction, example))


def _rouge_l(prediction: str, example: Example) -> float:
    return coco.rouge_l(_attempt(prediction, example))


_FOR_ONE_EXAMPLE: dict[str, Callable[[str, Example], float]] = {
    "accuracy": _accuracy,
    "hits_at_1": _accuracy,
    "exact_match": _exact_match,
    "f1": _f1,
    "rouge_l": _rouge_l,
}
