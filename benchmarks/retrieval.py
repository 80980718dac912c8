"""Passage recall on HippoRAG's pooled benchmark: `python -m benchmarks.retrieval [TABLE...]`.

A hit counts only if it is the supporting paragraph itself: the same title and the same text.
"""

import gzip
import json
import random
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data

import graphqa
from benchmarks.common import DATA, kept, paired_interval, print_tables
from benchmarks.train_retriever import graph_of, labelled, train, training_graphs
from graphqa.corpus.index import CorpusIndex
from graphqa.training.retrievers import open_retriever

SETS = {"musique": "musique", "2wiki": "2wikimultihopqa", "hotpotqa": "hotpotqa"}
NAMES = ["MuSiQue", "2Wiki", "HotpotQA"]
RETRIEVERS = ["bm25", "dense", "hybrid", "graph"]
SEEDS = (0, 1, 2)

Questions = list[tuple[graphqa.Example, list[set[int]]]]


def indexed(name: str, records: list[dict[str, str]]) -> CorpusIndex:
    corpus = kept(name, records)
    if not corpus.exists():
        with TemporaryDirectory() as folder:
            (Path(folder) / "passages.json").write_text(json.dumps(records))
            graphqa.index_documents(Path(folder) / "passages.json", corpus)
    return CorpusIndex.load(corpus)


@cache
def pooled(name: str, titles: bool = True) -> tuple[CorpusIndex, Questions]:
    """The corpus, and each question with the passages that are each of its supporting ones."""
    records = json.loads(
        gzip.decompress((DATA / f"pooled/{SETS[name]}_corpus.json.gz").read_bytes())
    )
    if isinstance(records, dict):
        records = [{"title": title, "text": "".join(text)} for title, text in records.items()]
    numbers: dict[tuple[str, str], set[int]] = {}
    for number, record in enumerate(records):
        numbers.setdefault((record["title"], "".join(record["text"].split())), set()).add(number)
    questions = []
    for example in graphqa.read_examples(DATA / f"pooled/{SETS[name]}.json.gz"):
        gold = {example.documents[at] for at in example.supporting}
        keys = [(document.title, "".join(document.text.split())) for document in gold]
        questions.append((example, [numbers.get(key, set()) for key in keys]))
    shown = [{"title": own["title"] * titles, "text": own["text"]} for own in records]
    index = indexed(f"pooled-{name}", shown)
    assert len(index) == len(records), "a record was cut, and the numbers would be off"
    return index, questions


@cache
def stories() -> tuple[CorpusIndex, Questions]:
    examples = list(graphqa.read_examples(DATA / "narrativeqa", split="valid"))
    texts = list(dict.fromkeys(example.documents[0].text for example in examples))
    index = indexed("summaries", [{"title": "", "text": text} for text in texts])
    sample = random.Random(0).sample(examples, 1000)
    owners = [texts.index(example.documents[0].text) for example in sample]
    golds = [[set(np.flatnonzero(index.documents == owner).tolist())] for owner in owners]
    return index, list(zip(sample, golds, strict=True))


def recalls(found: Sequence[Sequence[int]], questions: Questions, k: int = 5) -> np.ndarray:
    pairs = zip(found, questions, strict=True)
    return 100 * np.array(
        [np.mean([bool(g & {*own[:k]}) for g in gold]) for own, (_, gold) in pairs]
    )


def searched(retriever: str, index: CorpusIndex, questions: Questions) -> list[list[int]]:
    search = open_retriever(retriever).search
    return [[hit.number for hit in search(index, e.question, 5)] for e, _ in questions]


def by_retriever(titles: bool) -> Iterator[list[str]]:
    scores = {}
    for retriever in RETRIEVERS:
        found = [(searched(retriever, *pooled(n, titles)), pooled(n, titles)[1]) for n in SETS]
        scores[retriever] = at_5 = [recalls(*pair) for pair in found]
        cells = [f"{recalls(*pair, 2).mean():.1f} / {recalls(*pair).mean():.1f}" for pair in found]
        yield [retriever, *cells, f"{np.mean(at_5):.1f}"]
    pairs = [*zip(scores["graph"], scores["hybrid"], strict=True)]
    pairs.append((np.concatenate(scores["graph"]), np.concatenate(scores["hybrid"])))
    yield ["graph less hybrid, at 5", *(paired_interval(*pair) for pair in pairs)]


def single_hop() -> Iterator[list[str]]:
    for retriever in RETRIEVERS:
        found = searched(retriever, *stories())
        yield [retriever, *(f"{recalls(found, stories()[1], k).mean():.1f}" for k in (1, 2, 5))]


@cache
def pooled_graphs(name: str) -> list[Data]:
    index, questions = pooled(name)
    return [graph_of(index, example, (), "") for example, _ in questions]


def trained_recall(name: str, run: graphqa.Run) -> float:
    """In batches over graphs that are built once, since many runs are scored."""
    graphs, found = pooled_graphs(name), []
    for part in (graphs[start : start + 50] for start in range(0, len(graphs), 50)):
        batch = Batch.from_data_list(part)
        with torch.no_grad():
            steps = run.model.steps(batch)
        chosen = torch.stack([logits.argmax(1) for logits in steps], dim=1)
        found += [graph.passage[own].tolist() for graph, own in zip(part, chosen, strict=True)]
    return float(recalls(found, pooled(name)[1]).mean())


def ablations() -> Iterator[list[str]]:
    graphs = training_graphs()

    def fitted(own: list[Data], seed: int, **settings: Any) -> graphqa.Run:
        with TemporaryDirectory() as folder:
            return train(own, Path(folder) / "run", seed, **settings)

    def row(label: str, scores: Any) -> list[str]:
        table = np.atleast_2d(scores)
        table = np.column_stack([table, table.mean(1)])
        spread = [f" ± {own:.1f}" * (len(table) > 1) for own in table.std(0)]
        return [label, *(f"{m:.1f}{s}" for m, s in zip(table.mean(0), spread, strict=True))]

    ceilings = [[graph.passage.tolist() for graph in pooled_graphs(name)] for name in SETS]
    for label, k in [("anywhere in the graph", 512), ("the walk alone, untrained", 5)]:
        pairs = zip(ceilings, SETS, strict=True)
        yield row(label, [recalls(own, pooled(name)[1], k).mean() for own, name in pairs])
    for label, graph in [("with edges", "edges"), ("without edges", "none")]:
        runs = [fitted(graphs, seed, graph=graph) for seed in SEEDS]
        yield row(label, [[trained_recall(name, run) for name in SETS] for run in runs])
    others = {name: [other for other in SETS if other != name] for name in SETS}
    left_out = [trained_recall(name, fitted(training_graphs(others[name]), 0)) for name in SETS]
    yield row("that set left out", left_out)


def overlap() -> Iterator[list[str]]:
    trained = {e.documents[at].text for n in SETS for e in labelled(n) for at in e.supporting}
    for name, shown in zip(SETS, NAMES, strict=True):
        index, questions = pooled(name)
        unseen = [
            (example, gold)
            for example, gold in questions
            if trained.isdisjoint(example.documents[at].text for at in example.supporting)
        ]
        yield [
            shown,
            f"{len(unseen)}",
            f"{recalls(searched('graph', index, unseen), unseen).mean():.1f}",
        ]


HEADER = ["", *NAMES, "mean at 5"]
TABLES = {
    "pooled": ("Recall at 2 / at 5 on pooled", HEADER, lambda: by_retriever(True)),
    "untitled": ("The same with no titles", HEADER, lambda: by_retriever(False)),
    "stories": ("NarrativeQA valid, 1,000 questions", ["", "at 1", "at 2", "at 5"], single_hop),
    "overlap": ("No supporting paragraph is one in training", ["", "questions", "at 5"], overlap),
    "ablations": ("Recall at 5 on pooled, retrained", HEADER, ablations),
}

if __name__ == "__main__":
    print_tables(TABLES)
