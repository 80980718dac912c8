"""`predict`, `evaluate` and `explain_answer`: a run applied to a data file or a store."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphqa.answering.evaluation import results_of, totals
from graphqa.answering.pipeline import Pipeline
from graphqa.answering.run import Run, open_run
from graphqa.api.opening import open_pipeline, open_questions, open_source
from graphqa.api.outputs import check_page, check_results
from graphqa.datasets.leaderboards import check_leaderboard, write_leaderboard
from graphqa.errors import GraphQAError
from graphqa.example import Prediction
from graphqa.explain.explanation import explain
from graphqa.explain.page import render
from graphqa.models.base import Model
from graphqa.storage.files import StrPath, atomic_file, write_atomically
from graphqa.training.batches import Questions, count_usable, examples_of, name_of
from graphqa.training.trained import Device


def predict(
    run: StrPath | Run,
    input: StrPath,
    out: StrPath | None = None,
    *,
    split: str | None = None,
    format: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
    corpus: StrPath | None = None,
    retriever: StrPath | None = None,
    knowledge: StrPath | None = None,
    conceptnet: StrPath | None = None,
    leaderboard: bool = False,
) -> list[Prediction]:
    """Answers the examples of a data file or a store, and writes JSON Lines to `out` if given.

    Args:
        corpus: What `index_documents` wrote, to answer from in place of the examples' documents.
            Each prediction then has the `passages` that were read, and `recall_at_2` and
            `recall_at_5` if its example names supporting passages.
        retriever: `graph`, `bm25`, `dense`, `hybrid` or a run. It searches the corpus or, for the
            reader, each example's own documents.
        knowledge: An index of triples, to search beside the corpus. With no corpus, it takes the
            place of the run's own.
        conceptnet: An index, whose paths join the graph that steers the reader. For a run that
            was trained with paths, it is where its index is now.
        leaderboard: Write the file that the data set's own scorer takes.
    """
    questions = open_questions(
        input, split=split, format=format, skip_invalid=skip_invalid, encoding=encoding
    )
    source = open_source(corpus, device, knowledge=knowledge)
    check_results(out, [input], source.index.files if source else ())
    if leaderboard:
        check_leaderboard(list(examples_of(questions)))
    pipeline = open_pipeline(
        run, settings, device, retriever, None if source else knowledge, conceptnet
    )
    if leaderboard and not pipeline.gives_answers:
        raise GraphQAError("A retriever writes no answers. Leave --leaderboard out.")
    results = results_of(pipeline, questions, source)
    predictions = [result.prediction for result in results]
    if out is not None and pipeline.workers.is_main:
        if leaderboard:
            write_leaderboard(out, predictions, [result.example for result in results])
        else:
            _write(Path(out), predictions, pipeline.gives_answers)
    return predictions


def evaluate(
    run: StrPath | Run,
    input: StrPath,
    *,
    split: str | None = None,
    format: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
    corpus: StrPath | None = None,
    retriever: StrPath | None = None,
    knowledge: StrPath | None = None,
    conceptnet: StrPath | None = None,
    aliases: StrPath | None = None,
) -> dict[str, Any]:
    """Predicts and scores: the number of `examples`, and each metric in percent.

    The arguments are those of `predict` and of `score`. Every question is answered, and `declined`
    is the share that `ask` would have withheld. A retriever, such as `graph` or `bm25`, gets only
    the scores of its ranking, which any other run gets too when it answers from a `corpus`.
    """
    reading = {"split": split, "format": format, "skip_invalid": skip_invalid, "encoding": encoding}
    questions = open_questions(input, aliases=aliases, **reading)
    source = open_source(corpus, device, knowledge=knowledge)
    pipeline = open_pipeline(
        run, settings, device, retriever, None if source else knowledge, conceptnet
    )
    check_scorable(pipeline, questions)
    return totals(results_of(pipeline, questions, source))


def check_scorable(pipeline: Pipeline, questions: Questions) -> None:
    if pipeline.gives_answers:
        count_usable(questions, lambda example: Model.objection(example, True))
    elif not any(example.supporting for example in examples_of(questions)):
        name = name_of(questions)
        raise GraphQAError(f"{name} names no supporting passages to score a retriever by.")


def explain_answer(
    run: StrPath | Run,
    input: StrPath,
    id: str,
    out: StrPath | None = None,
    *,
    split: str | None = None,
    format: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
) -> str:
    """The HTML of a page that shows how a run answers one example; written to `out` if given."""
    check_page(out, [input])
    reading = {"split": split, "format": format, "skip_invalid": skip_invalid, "encoding": encoding}
    ids = []
    for example in examples_of(open_questions(input, **reading)):
        if example.id == id:
            break
        ids.append(example.id)
    else:
        raise GraphQAError(f"{input} has no example '{id}'. Its ids begin {', '.join(ids[:3])}.")
    page = render(explain(open_run(run, settings, device), example))
    if out is not None:
        write_atomically(Path(out), page.encode())
    return page


def _write(path: Path, predictions: Sequence[Prediction], with_answers: bool) -> None:
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for prediction in predictions:
            fields = {key: value for key, value in asdict(prediction).items() if value is not None}
            if not with_answers:
                del fields["answer"]
            print(json.dumps(fields, ensure_ascii=False), file=file)
