"""`search`: the passages that each question of a file needs."""

import json
from dataclasses import asdict
from pathlib import Path

from graphqa.answering.pipeline import Pipeline
from graphqa.api.opening import open_source
from graphqa.api.outputs import check_results
from graphqa.corpus.filters import Where
from graphqa.corpus.hits import Hit
from graphqa.datasets.examples import read_examples
from graphqa.datasets.leaderboards import write_trec_run
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath, atomic_file
from graphqa.training.trained import Device


def search(
    corpus: StrPath,
    input: StrPath,
    out: StrPath | None = None,
    *,
    top_k: int = 5,
    retriever: StrPath = "graph",
    where: Where | None = None,
    knowledge: StrPath | None = None,
    split: str | None = None,
    format: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
) -> list[tuple[str, list[Hit]]]:
    """Searches a corpus for each question of a data file, and writes the hits to `out` if given.

    They are JSON Lines, or a TREC run if its name ends in `.trec`. For a single question there is
    `Corpus.search`, which explains `where`, and `Corpus` explains `knowledge`.

    Returns:
        Each example's id with its hits. The examples' own documents play no part.
    """
    examples = read_examples(
        input, split=split, format=format, skip_invalid=skip_invalid, encoding=encoding
    )
    source = open_source(corpus, device, where, knowledge)
    check_results(out, [input], source.index.files if source else ())
    pipeline = Pipeline(join_workers(device), retriever)
    outcomes = pipeline.answer_all(examples, source, top_k)
    results = [(outcome.prediction.id, list(outcome.hits)) for outcome in outcomes]
    if out is None or not pipeline.workers.is_main:
        return results
    if Path(out).suffix.lower() == ".trec":
        write_trec_run(out, ((id, [(hit.id, hit.score) for hit in hits]) for id, hits in results))
    else:
        with atomic_file(Path(out)) as scratch, scratch.open("w", encoding="utf-8") as file:
            for id, hits in results:
                line = {"id": id, "passages": [asdict(hit) for hit in hits]}
                print(json.dumps(line, ensure_ascii=False), file=file)
    return results
