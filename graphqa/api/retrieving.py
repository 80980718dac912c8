"""Answers from the passages that a retriever finds, and the recall of the supporting ones."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.recall import recall
from graphqa.corpus.search import Hit, chain_to_read
from graphqa.example import Example, Prediction
from graphqa.models.reader.model import GraphReader
from graphqa.runtime.progress import progress
from graphqa.training.retrievers import Retriever
from graphqa.training.run import Run

_TOP_K = 5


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


def predict_retrieving(
    run: Run, examples: Sequence[Example], retriever: Retriever, index: CorpusIndex | None
) -> list[Prediction]:
    """Without an index, each example's own documents are searched."""
    found = _search(run, examples, retriever, index)
    read, predictions = found, [Prediction(example.id, "") for example in examples]
    if run.model.gives_answers:
        read = [chain_to_read(hits) for hits in found]
        predictions = _reading_as_given(run).predict(list(map(_with_passages, examples, read)))
    return [
        RetrievedPrediction(
            own.id,
            own.answer,
            own.scores,
            confidence=own.confidence,
            passages=tuple(passages),
            recall_at_2=100 * recall(hits, example, 2) if example.supporting else None,
            recall_at_5=100 * recall(hits, example, 5) if example.supporting else None,
        )
        for own, example, hits, passages in zip(predictions, examples, found, read, strict=True)
    ]


def with_recall(
    scores: dict[str, Any], predictions: Sequence[Prediction], examples: Sequence[Example]
) -> dict[str, Any]:
    """The scores, and the mean recall of the predictions that have one, by question type too."""

    def totals(known: dict[str, Any], own: Sequence[Prediction]) -> dict[str, Any]:
        totals = {"examples": len(own)} | {k: v for k, v in known.items() if k != "by_type"}
        for name in ("recall_at_2", "recall_at_5"):
            if values := [v for p in own if (v := getattr(p, name, None)) is not None]:
                totals[name] = fmean(values)
        return totals

    by_type = {
        kind: totals(
            scores.get("by_type", {}).get(kind, {}),
            [p for p, e in zip(predictions, examples, strict=True) if e.question_type == kind],
        )
        for kind in sorted({example.question_type for example in examples} - {""})
    }
    return totals(scores, predictions) | ({"by_type": by_type} if by_type else {})


def _search(
    run: Run, examples: Sequence[Example], retriever: Retriever, index: CorpusIndex | None
) -> list[list[Hit]]:
    workers, found = run.workers, []
    mine = range(workers.rank, len(examples), workers.count)
    with progress("Searching", len(mine)) as advance:
        for turn in mine:
            example = examples[turn]
            if index is None:
                found.append((turn, retriever.among(example.documents, example.question, _TOP_K)))
            else:
                found.append((turn, retriever.search(index, example.question, _TOP_K)))
            advance(1)
    return [hits for _, hits in sorted(workers.gather(found))]


def _with_passages(example: Example, hits: Sequence[Hit]) -> Example:
    own = {
        "documents": tuple(h.document for h in hits),
        "sentence_starts": (),
        "document_numbers": (),
    }
    return example.without_gold().model_copy(update=own)


def _reading_as_given(run: Run) -> Run:
    """A reader must not select again. The caller's run stays as it is."""
    if isinstance(run.model, GraphReader):
        run = copy(run)
        run.model = copy(run.model)
        given = {"selection": "given", "cite": False}
        run.model.settings = run.model.settings.model_copy(update=given)
    return run
