"""`predict`, `evaluate` and `explain_answer`: a run applied to a data file or a store."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphqa import metrics
from graphqa.datasets.examples import read_examples
from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.explain.explanation import explain
from graphqa.explain.page import render
from graphqa.graphs.dataset import GraphDataset
from graphqa.models.base import Model
from graphqa.storage.files import StrPath, atomic_file, write_atomically
from graphqa.storage.formats import STORE, check_output_file
from graphqa.training.batches import Source, count_usable, examples_of
from graphqa.training.run import Device, Run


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
) -> list[Prediction]:
    """Answers the examples of a data file or a store, and writes JSON Lines to `out` if given."""
    source = open_source(input, split, format, skip_invalid, encoding)
    check_output_file(out, [input])
    loaded = open_run(run, settings, device)
    predictions = loaded.predict(source)
    if out is not None and loaded._workers.is_main:
        _write(Path(out), predictions)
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
) -> dict[str, Any]:
    """Predicts and scores: the number of `examples`, and each metric in percent."""
    source = open_source(input, split, format, skip_invalid, encoding)
    count_usable(source, lambda example: Model._objection(example, True))
    predictions = open_run(run, settings, device).predict(source)
    return metrics.score([p.answer for p in predictions], answered(source, predictions))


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
    check_output_file(out, [input])
    ids = []
    for example in examples_of(open_source(input, split, format, skip_invalid, encoding)):
        if example.id == id:
            break
        ids.append(example.id)
    else:
        raise GraphQAError(f"{input} has no example '{id}'. Its ids begin {', '.join(ids[:3])}.")
    page = render(explain(open_run(run, settings, device), example))
    if out is not None:
        write_atomically(Path(out), page.encode())
    return page


def open_source(
    path: StrPath, split: str | None, format: str | None, skip_invalid: bool, encoding: str | None
) -> Source:
    if STORE.holds(Path(path)) or STORE.is_unfinished(Path(path)):
        return GraphDataset(path, edges=False)
    return read_examples(
        path, split=split, format=format, skip_invalid=skip_invalid, encoding=encoding
    )


def open_run(run: StrPath | Run, settings: Mapping[str, Any] | None, device: Device) -> Run:
    if not isinstance(run, Run):
        return Run.load(run, settings, device=device)
    if settings or device:
        raise GraphQAError("A run that is loaded takes no settings. Give them to `Run.load`.")
    return run


def answered(source: Source, predictions: Sequence[Prediction]) -> list[Example]:
    """The example of each prediction. Those that were skipped have none."""
    examples = iter(examples_of(source))
    return [next(e for e in examples if e.id == prediction.id) for prediction in predictions]


def _write(path: Path, predictions: Sequence[Prediction]) -> None:
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for prediction in predictions:
            fields = {key: value for key, value in asdict(prediction).items() if value is not None}
            print(json.dumps(fields, ensure_ascii=False), file=file)
