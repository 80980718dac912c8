"""From the names that a user gives to the questions, the corpus and the pipeline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphqa.answering.pipeline import Pipeline
from graphqa.answering.retrievers import BASELINES
from graphqa.answering.run import Run, open_run
from graphqa.corpus.filters import Where
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.source import Source
from graphqa.datasets.examples import read_examples
from graphqa.errors import GraphQAError
from graphqa.graphs.dataset import GraphDataset
from graphqa.graphs.joined import joined
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.storage.formats import CORPUS, STORE
from graphqa.training.batches import Questions
from graphqa.training.trained import Device


def open_questions(path: StrPath, **reading: Any) -> Questions:
    """A store, or a data file with the arguments of `read_examples`."""
    if not (STORE.holds(Path(path)) or STORE.is_unfinished(Path(path))):
        return read_examples(path, **reading)
    if reading.get("aliases") is not None:
        raise GraphQAError(f"{path} is a store. With --aliases, name the data file itself.")
    return GraphDataset(path, edges=False)


def open_source(
    corpus: StrPath | None,
    device: Device,
    where: Where | None = None,
    knowledge: StrPath | None = None,
) -> Source | None:
    if corpus is None:
        return None
    CORPUS.read_fields(Path(corpus))  # a mistyped folder is not to be indexed in its place
    device = join_workers(device).device
    index = LiveIndex(corpus, device=device).current()
    return joined(Source(index, device, where=where), knowledge)


def open_pipeline(
    run: StrPath | Run,
    settings: Mapping[str, Any] | None,
    device: Device,
    retriever: StrPath | None = None,
    knowledge: StrPath | None = None,
) -> Pipeline:
    """`run` may also name a baseline, which only finds passages."""
    changes = dict(settings or {})
    if run in BASELINES:
        if retriever is not None or changes:
            raise GraphQAError(f"{run} is a retriever itself, and takes no --retriever or --set.")
        return Pipeline(join_workers(device), str(run))
    reranker = changes.pop("reranker", None)
    if knowledge is not None:
        changes["knowledge"] = knowledge
    return Pipeline.of_run(open_run(run, changes, device), retriever, reranker and str(reranker))
