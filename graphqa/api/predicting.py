"""`predict`, `evaluate` and `explain_answer`: a run applied to a data file or a store."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphqa.api.retrieving import predict_retrieving, with_recall
from graphqa.corpus.index import CorpusIndex
from graphqa.datasets.examples import read_examples
from graphqa.datasets.leaderboards import check_leaderboard, write_leaderboard
from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.explain.explanation import explain
from graphqa.explain.page import render
from graphqa.graphs.dataset import GraphDataset
from graphqa.metrics.scoring import score_predictions
from graphqa.models.base import Model
from graphqa.models.retriever import PassageRetriever
from graphqa.storage.files import StrPath, atomic_file, write_atomically
from graphqa.storage.formats import STORE, check_output_file
from graphqa.training.batches import Source, count_usable, examples_of
from graphqa.training.retrievers import GraphRetriever, open_retriever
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
    corpus: StrPath | None = None,
    retriever: StrPath | None = None,
    knowledge: StrPath | None = None,
    leaderboard: bool = False,
) -> list[Prediction]:
    """Answers the examples of a data file or a store, and writes JSON Lines to `out` if given.

    Args:
        corpus: What `index_documents` wrote, to answer from in place of the examples' documents.
            Each prediction then has the `passages` that were read, and `recall_at_2` and
            `recall_at_5` if its example names supporting passages.
        retriever: `graph`, `bm25`, `dense`, `hybrid` or a run. It searches the corpus or, for the
            reader, each example's own documents.
        knowledge: Where the run's index of triples is now.
        leaderboard: Write the file that the data set's own scorer takes.
    """
    source = open_source(input, split, format, skip_invalid, encoding)
    check_output_file(out, [input])
    if leaderboard:
        check_leaderboard(list(examples_of(source)))
    loaded, answer = _answerer(run, settings, device, corpus, retriever, knowledge)
    if leaderboard and not loaded.model.gives_answers:
        raise GraphQAError("A retriever writes no answers. Leave --leaderboard out.")
    predictions = answer(source)
    if out is not None and loaded.workers.is_main:
        if leaderboard:
            write_leaderboard(out, predictions, answered(source, predictions))
        else:
            _write(Path(out), predictions, loaded.model.gives_answers)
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
    aliases: StrPath | None = None,
) -> dict[str, Any]:
    """Predicts and scores: the number of `examples`, and each metric in percent.

    The arguments are those of `predict` and of `score`. A run of the recipe `retriever` gets only
    `recall_at_2` and `recall_at_5`, which any other gets too when it answers from a `corpus`.
    """
    source = open_source(input, split, format, skip_invalid, encoding, aliases)
    loaded, answer = _answerer(run, settings, device, corpus, retriever, knowledge)
    if loaded.model.gives_answers:
        count_usable(source, lambda example: Model.objection(example, True))
    elif not any(example.supporting for example in examples_of(source)):
        raise GraphQAError(f"{input} names no supporting passages to score a retriever by.")
    predictions = answer(source)
    examples = answered(source, predictions)
    scores = score_predictions(predictions, examples) if loaded.model.gives_answers else {}
    retrieved = corpus is not None or not scores
    return with_recall(scores, predictions, examples) if retrieved else scores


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
    path: StrPath,
    split: str | None,
    format: str | None,
    skip_invalid: bool,
    encoding: str | None,
    aliases: StrPath | None = None,
) -> Source:
    if STORE.holds(Path(path)) or STORE.is_unfinished(Path(path)):
        if aliases is not None:
            raise GraphQAError(f"{path} is a store. With --aliases, name the data file itself.")
        return GraphDataset(path, edges=False)
    return read_examples(
        path,
        split=split,
        format=format,
        skip_invalid=skip_invalid,
        encoding=encoding,
        aliases=aliases,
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


def _answerer(
    run: StrPath | Run,
    settings: Mapping[str, Any] | None,
    device: Device,
    corpus: StrPath | None,
    retriever: StrPath | None,
    knowledge: StrPath | None,
) -> tuple[Run, Callable[..., list[Prediction]]]:
    """The run, and what answers with it."""
    index = None if corpus is None else CorpusIndex.load(Path(corpus))
    changes = dict(settings or {})
    if knowledge is not None:
        changes["knowledge"] = knowledge
    if index is None and retriever is not None:
        changes |= {"retriever": retriever, "selection": "retriever"}
    if index is not None and run == "pretrained":  # no graph of the passages would be read
        changes |= {"entity_graph": False, "chains": False, "selection": "given"}
    loaded = open_run(run, changes, device)

    if isinstance(loaded.model, PassageRetriever):
        if retriever is not None:
            raise GraphQAError("That run is a retriever itself. Leave --retriever out.")
        finder: Any = GraphRetriever(
            loaded.model, loaded.settings["passages"], loaded.workers.device
        )
    elif index is not None:
        name = retriever or loaded.settings.get("retriever", "graph")
        finder = open_retriever(name, loaded.workers.device)
    else:
        return loaded, loaded.predict
    return loaded, lambda source: predict_retrieving(loaded, [*examples_of(source)], finder, index)


def _write(path: Path, predictions: Sequence[Prediction], with_answers: bool) -> None:
    with atomic_file(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for prediction in predictions:
            fields = {key: value for key, value in asdict(prediction).items() if value is not None}
            if not with_answers:
                del fields["answer"]
            print(json.dumps(fields, ensure_ascii=False), file=file)
