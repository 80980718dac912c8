"""Recall of supporting passages: `python -m benchmarks.retrieval [TABLE...]`."""

import json
import random
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.loader import DataLoader

import graphqa
from benchmarks import train_retriever
from benchmarks.common import (
    DATA,
    WORK,
    built,
    fitted,
    indexed,
    paired_interval,
    print_tables,
    written,
)
from benchmarks.fields import FIELDS, question_sets
from benchmarks.retriever_data import field_corpus, field_examples, store, typed
from graphqa.corpus.gold import GoldPassages
from graphqa.corpus.index import CorpusIndex
from graphqa.training.trained import SHIPPED

POOLED = {"musique": "musique", "2wiki": "2wikimultihopqa", "hotpotqa": "hotpotqa"}
RETRIEVERS = ["bm25", "dense", "hybrid", "graph"]
GROUPS = ["sentence_*", "phrase_*", "vector_*", "document_*", "name_*", "meaning_*", "walk_*"]
GROUPS += ["siblings", "similar"]

Asked = tuple[Path, list[graphqa.Example]]  # a corpus, and its questions


@cache
def pooled(name: str) -> list[Asked]:
    corpus = indexed(f"pooled-{name}", DATA / f"pooled/{POOLED[name]}_corpus.json.gz")
    return [(corpus, list(graphqa.read_examples(DATA / f"pooled/{POOLED[name]}.json.gz")))]


@cache
def field(name: str, split: str = "test") -> list[Asked]:
    return [(field_corpus(s.name, name, split), s.examples()) for s in question_sets(name, split)]


def recalls(retriever: Any, sets: Sequence[Asked]) -> np.ndarray:
    """Each question's recall at 5."""
    found = []
    for corpus, examples in sets:
        lines = (
            {
                "id": e.id,
                "question": e.question,
                "relevant_passages": [d.model_dump() for d in e.relevant],
            }
            for e in examples
        )
        file = written(WORK / "asked.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        found += graphqa.predict(retriever, file, corpus=corpus)
    return np.array([prediction.recall_at_5 for prediction in found])


def by_retriever(sets: Sequence[Sequence[Asked]], retrievers: Sequence[str]) -> Iterator[list[str]]:
    scores = {}
    for retriever in retrievers:
        scores[retriever] = [recalls(retriever, each) for each in sets]
        yield _row(retriever, [each.mean() for each in scores[retriever]])
    pairs = zip(scores["graph"], scores["hybrid"], strict=True)
    yield ["graph less hybrid", *(paired_interval(*pair) for pair in pairs), ""]


def as_typed(sets: Sequence[Asked], count: int = 500) -> list[Asked]:
    draw = random.Random(0)
    return [
        (
            corpus,
            [e.model_copy(update={"question": typed(e.question, draw)}) for e in examples[:count]],
        )
        for corpus, examples in sets
    ]


def stored_recall(run: Any, stores: Sequence[Path]) -> float:
    """On graphs that are built once, since many runs are scored. Without a run, the walk's own."""
    found = []
    for folder in stores:
        graphs = graphqa.GraphDataset(folder)
        chosen = [p.evidence for p in graphqa.Run.load(run).predict(graphs)] if run else None
        chosen = chosen or [graph.passage[:5].tolist() for graph in graphs]
        for numbers, gold in zip(chosen, _gold(folder), strict=True):
            found.append(len(set().union(*map(gold.held_by, numbers))) / len(gold))
    return 100 * float(np.mean(found))


def stores_of(label: str, sets: Sequence[Asked], count: int | None = None) -> list[Path]:
    return [
        store(f"{label}-{corpus.name}", examples[:count], corpus, 0) for corpus, examples in sets
    ]


def held_out_stores() -> list[list[Path]]:
    """Training questions that `ablations` does not train on."""
    held = [[(field_corpus(name, name), field_examples(name)[1])] for name in FIELDS[:3]]
    return [stores_of("held", sets) for sets in held] + [
        stores_of("held", field(FIELDS[3], "train"), 80)
    ]


def ablations() -> Iterator[list[str]]:
    """The network trains on for an epoch without each group, so that the others can make up."""
    start, stores = train_retriever.mixed(train_retriever.general()), held_out_stores()
    changes = {f"nothing, seed {seed}": {"seed": seed} for seed in (0, 1)}
    for label, change in (changes | {group: {"ignore": group} for group in GROUPS}).items():
        run = train_retriever.mixed(start, share=0.2, epochs=1, learning_rate=1e-3, **change)
        recall = _row(label, [stored_recall(run, each) for each in stores])
        yield [*recall, f"{np.mean([_loss(run, each) for each in stores]):.2f}"]


def left_out() -> Iterator[list[str]]:
    """The shipped network has itself seen no conversation."""
    start, tests = train_retriever.general(), [stores_of("test", field(name)) for name in FIELDS]
    others = [[other for other in FIELDS[:3] if other != name] for name in FIELDS[:3]]
    runs = [*(train_retriever.mixed(start, rest, share=0.5) for rest in others), SHIPPED["graph"]]
    yield _row("graph, with that field left out", [*map(stored_recall, runs, tests)])


def edges() -> Iterator[list[str]]:
    stores = [stores_of("test", pooled(name)) for name in POOLED]
    stores += [stores_of("test", field(name)) for name in FIELDS]
    plain = train_retriever.mixed(
        train_retriever.general(graph="none"), held_out=True, graph="none"
    )
    for label, run in [("no edges", plain), ("the walk, untrained", None)]:
        yield [label, *(f"{stored_recall(run, each):.1f}" for each in stores)]


def own_set() -> Iterator[list[str]]:
    folder, corpus = DATA / "fields/scifact", field_corpus("science", "science")
    graphs = built("scifact", folder, split="train", recipe="retriever", corpus=corpus)
    runs = {
        "hybrid": "hybrid",
        "graph": "graph",
        "--init graph": fitted("scifact", graphs, init="graph"),
    }
    for label, run in runs.items():
        scores = graphqa.evaluate(run, folder, split="test", corpus=corpus)
        yield [label, *(f"{scores[name]:.1f}" for name in ("ndcg_at_10", "mrr", "recall_at_5"))]


def _loss(run: Path, stores: Sequence[Path]) -> float:
    """It is less noisy than recall."""
    model = graphqa.Run.load(run).model.eval()
    graphs = [graph for folder in stores for graph in graphqa.GraphDataset(folder)]
    with torch.inference_mode():
        return float(torch.cat([model(batch, []) for batch in DataLoader(graphs, 64)]).mean())


@cache
def _gold(folder: Path) -> list[GoldPassages]:
    graphs = graphqa.GraphDataset(folder)
    index = CorpusIndex.load(graphqa.info(folder)["settings"]["corpus"])
    return [GoldPassages(index, graphs.example(at)) for at in range(len(graphs))]


def _row(label: str, scores: Sequence[float]) -> list[str]:
    return [label, *(f"{score:.1f}" for score in [*scores, np.mean(scores)])]


TABLES = {
    "pooled": (
        "Recall at 5 on the pooled sets",
        ["", *POOLED, "mean"],
        lambda: by_retriever([*map(pooled, POOLED)], RETRIEVERS),
    ),
    "fields": (
        "Recall at 5 on the fields' test questions",
        ["", *FIELDS, "mean"],
        lambda: by_retriever([*map(field, FIELDS)], RETRIEVERS),
    ),
    "typed": (
        "The same for up to 500 questions of each, in lower case, and some terse or misspelt",
        ["", *FIELDS, "mean"],
        lambda: by_retriever([as_typed(field(name)) for name in FIELDS], RETRIEVERS[2:]),
    ),
    "left-out": ("Recall at 5 on the fields' test questions", ["", *FIELDS, "mean"], left_out),
    "edges": ("Recall at 5 without what the network makes of edges", ["", *POOLED, *FIELDS], edges),
    "ablations": (
        "Recall at 5 on held-out training questions",
        ["without", *FIELDS, "mean", "loss"],
        ablations,
    ),
    "own-set": ("SciFact's test claims", ["", "nDCG at 10", "MRR", "recall at 5"], own_set),
}

if __name__ == "__main__":
    print_tables(TABLES)
