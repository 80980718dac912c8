"""From the names that a user gives to the questions, the corpus and the pipeline."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphqa.answering.pipeline import Pipeline
from graphqa.answering.retrievers import BASELINES, is_retriever
from graphqa.answering.run import Run, open_run
from graphqa.corpus.filters import Where
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.source import Source
from graphqa.datasets.examples import read_examples
from graphqa.errors import GraphQAError
from graphqa.graphs.dataset import GraphDataset
from graphqa.graphs.joined import joined
from graphqa.knowledge.conceptnet import ConceptNet
from graphqa.models.reader import GraphReader
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.storage.formats import CORPUS, RUN, STORE
from graphqa.storage.hub import run_folder
from graphqa.training.batches import Questions
from graphqa.training.trained import SHIPPED, Device, RunManifest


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
    conceptnet: StrPath | None = None,
) -> Pipeline:
    """`run` may also name a baseline, which only finds passages."""
    changes = dict(settings or {})
    needs_corpus = "That run reads triples only beside a corpus. Pass --corpus too."
    if knowledge is not None and run in (*BASELINES, "pretrained"):
        raise GraphQAError(needs_corpus)
    if run in BASELINES:
        if retriever is not None or changes or conceptnet:
            raise GraphQAError(
                f"{run} is a retriever itself, and takes no --retriever, --conceptnet or --set."
            )
        return Pipeline(join_workers(device), str(run))
    reranker = changes.pop("reranker", None)
    if knowledge is not None:
        changes["knowledge"] = knowledge
    opened = open_run(run, with_index(run, changes, conceptnet), device)
    if knowledge is not None and is_retriever(opened):
        raise GraphQAError(needs_corpus)
    reads_paths = isinstance(opened.model, GraphReader) or "conceptnet" in (
        opened.graphs.fingerprints or ()
    )
    if conceptnet and not reads_paths:
        raise GraphQAError("That run reads no paths. Leave --conceptnet out.")
    options = {"reranker": reranker and str(reranker), "conceptnet": conceptnet}
    return Pipeline.of_run(opened, retriever, **options)


def with_index(
    run: StrPath | Run, settings: Mapping[str, Any] | None, conceptnet: StrPath | None
) -> Mapping[str, Any] | None:
    """`conceptnet` is also the index's place, for a run that was trained with one."""
    if conceptnet is not None:
        ConceptNet.load(conceptnet)  # a mistake shows before the slow part
    if conceptnet is None or isinstance(run, Run) or run in ("pretrained", *SHIPPED):
        return settings
    if "conceptnet" in (RUN.read_manifest(run_folder(run), RunManifest).graphs.fingerprints or ()):
        return {**(settings or {}), "conceptnet": str(conceptnet)}
    return settings
