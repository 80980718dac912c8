"""The pipeline's outcomes beside their gold: the scores of answers, rankings and declining."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from graphqa.answering.outcome import Outcome
from graphqa.answering.pipeline import Pipeline
from graphqa.corpus.gold import GoldPassages
from graphqa.corpus.hits import Hit
from graphqa.corpus.source import Source
from graphqa.example import Document, Example, Prediction
from graphqa.metrics.ranking import DEPTH, ranking_scores
from graphqa.metrics.scoring import answer_scores, main_metric, score_predictions
from graphqa.training.batches import Questions, examples_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RetrievedPrediction(Prediction):
    """It has no `evidence` and no `sentences`, which are places in an example's own documents.

    Attributes:
        passages: Those that were read or, from a run that only retrieves, the first five.
        recall_at_2, recall_at_5: In percent, if the example names its supporting passages.
    """

    passages: tuple[Hit, ...] = ()
    recall_at_2: float | None = None
    recall_at_5: float | None = None


@dataclass(frozen=True)
class Result:
    """An example, its prediction, and the scores of its passages' ranking in percent."""

    example: Example
    prediction: Prediction
    answered: bool
    ranking: dict[str, float] = field(default_factory=dict)

    def scores(self) -> dict[str, float]:
        scored = self.answered and self.example.answerable and self.example.answers
        fractions = answer_scores(self.prediction, self.example) if scored else {}
        return {name: 100 * score for name, score in fractions.items()} | self.ranking


def results_of(pipeline: Pipeline, questions: Questions, source: Source | None) -> list[Result]:
    """Examples that were skipped have none."""
    examples, results, absent, supporting = iter(examples_of(questions)), [], 0, 0
    for outcome in pipeline.answer_all(questions, source):
        example = next(each for each in examples if each.id == outcome.prediction.id)
        prediction, ranking = outcome.prediction, {}
        if source or not pipeline.gives_answers:
            searched = source or Source.of_documents(example.documents, embed=False)
            if searched and example.supporting:
                gold = GoldPassages(searched.index, example)
                absent, supporting = absent + gold.absent, supporting + len(gold)
                ranking = _ranking(outcome.hits, gold)
            prediction = _with_passages(outcome, ranking)
        results.append(Result(example, prediction, pipeline.gives_answers, ranking))
    if absent:
        logger.warning(
            "%s of %s supporting passages are not in the corpus, and count as missed.",
            *(f"{count:,}" for count in (absent, supporting)),
        )
    return results


def totals(results: Sequence[Result], meteor: bool = True) -> dict[str, Any]:
    """The number of `examples` and each metric, over all and `by_type` of question."""
    scores: dict[str, Any] = {}
    if results and results[0].answered:
        examples = [result.example for result in results]
        scores = score_predictions(
            [result.prediction for result in results], examples, meteor=meteor
        )
    by_type = {
        kind: _with_means(
            scores.get("by_type", {}).get(kind, {}),
            [result for result in results if result.example.question_type == kind],
        )
        for kind in sorted({result.example.question_type for result in results} - {""})
    }
    scores.pop("by_type", None)
    return _with_means(scores, results) | ({"by_type": by_type} if by_type else {})


def _with_means(scores: dict[str, Any], results: Sequence[Result]) -> dict[str, Any]:
    ranked = [result.ranking for result in results if result.ranking]
    means = {name: fmean(each[name] for each in ranked) for name in (ranked[0] if ranked else ())}
    return {"examples": len(results)} | scores | means | _declining(results)


def _declining(results: Sequence[Result]) -> dict[str, float]:
    """The share that `ask` would have declined, and the main metric on those that it would give."""
    judged = [result for result in results if result.prediction.declined is not None]
    if not judged:
        return {}
    found = {"declined": 100 * fmean(bool(result.prediction.declined) for result in judged)}
    given = [result for result in judged if not result.prediction.declined]
    name = "hits_at_1" if given and given[0].prediction.answers else main_metric(judged[0].example)
    if given:
        found[f"{name}_when_given"] = fmean(result.scores().get(name, 0) for result in given)
    return found


def _ranking(hits: Sequence[Hit], gold: GoldPassages) -> dict[str, float]:
    # The parts of a long record share its id, and take one place as in a TREC run.
    held: dict[str, set[Document]] = {}
    for hit in hits:
        held.setdefault(hit.id, set()).update(gold.held_by(hit.number))
    return ranking_scores([*held.values()][:DEPTH], gold.grades)


def _with_passages(outcome: Outcome, ranking: dict[str, float]) -> RetrievedPrediction:
    return RetrievedPrediction(
        **vars(replace(outcome.prediction, evidence=None, sentences=None)),
        passages=tuple(outcome.read or outcome.hits[:5]),
        recall_at_2=ranking.get("recall_at_2"),
        recall_at_5=ranking.get("recall_at_5"),
    )
