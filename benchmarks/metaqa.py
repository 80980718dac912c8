"""The recipe `kgqa` on MetaQA, trained on `dev` and scored on `test`, and on generated graphs.

`python -m benchmarks.metaqa [trained] [generated] [hubs]`, with OMP_NUM_THREADS=1.
"""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch_geometric.utils import k_hop_subgraph

import graphqa
from benchmarks.common import DATA, built, fitted, kept, print_tables, race, written
from benchmarks.kinship import Triple, family_questions, family_triples
from benchmarks.nearest_question import NearestQuestion
from benchmarks.shipping import shipping_questions, shipping_triples
from graphqa import Example, Run
from graphqa.metrics.scoring import score_predictions

METAQA = DATA / "metaqa"
FEW, MANY, SAMPLE = 300, 3000, 1000

_scratch = tempfile.TemporaryDirectory()
Rows = Iterator[list[str]]


def films() -> Path:
    if not (index := kept("films", METAQA / "kb.txt.gz")).exists():
        graphqa.index_triples(METAQA / "kb.txt.gz", index)
    return index


@cache
def questions(split: str) -> list[list[Example]]:
    """Those of one, two and three hops."""
    return [list(graphqa.read_examples(METAQA / f"qa_{split}_{n}hop.txt.gz")) for n in (1, 2, 3)]


def train(examples: Sequence[Example], knowledge: Path, **settings: Any) -> Path:
    records = [e.model_dump_json(include={"question", "entities", "answers"}) for e in examples]
    file = written(kept("kgqa-questions", records).with_suffix(".jsonl"), "\n".join(records))
    store = built("kgqa-store", file, recipe="kgqa", knowledge=knowledge)
    return fitted("kgqa-run", store, settings=settings)


def measured(run: Run | NearestQuestion, sets: Sequence[Sequence[Example]]) -> list[str]:
    """Hits@1, F1 and the share declined on each set, and the questions in a processor second."""
    run.predict(sets[-1][:5])  # loads and compiles
    start = time.process_time()
    predictions = [run.predict(examples) for examples in sets]
    speed = sum(map(len, sets)) / (time.process_time() - start)
    scores = [
        score_predictions(own, examples) | {"declined": 100 * fmean(bool(p.declined) for p in own)}
        for own, examples in zip(predictions, sets, strict=True)
    ]
    names = ("hits_at_1", "f1", "declined")
    return [*(" / ".join(f"{own[name]:.1f}" for own in scores) for name in names), f"{speed:.0f}"]


def sampled(split: str, count: int) -> list[list[Example]]:
    return [random.Random(0).sample(examples, count) for examples in questions(split)]


def trained() -> Rows:
    test = sampled("test", SAMPLE)
    for count in (MANY, FEW):
        examples = [example for own in sampled("dev", count // 3) for example in own]
        yield [f"{count:,} questions", *measured(Run.load(train(examples, films())), test)]
    yield [f"nearest of the same {FEW}", *measured(NearestQuestion(films(), examples), test)]
    yield ["nothing", *measured(Run.load(train(examples[:1], films(), learned=False)), test)]


def generated() -> Rows:
    """The families of the test questions join their graph only after training."""
    old, grown, ships = family_triples(60), family_triples(120), shipping_triples()
    asked = family_questions(grown[len(old) :], FEW, seed=2)
    asked = [q for q in asked if " and " not in str(q["question"])]  # these span all families
    yield from on_graph("families", old, family_questions(old, FEW, seed=0), grown, asked)

    taught, asked = shipping_questions(ships, FEW, seed=0), shipping_questions(ships, FEW, 2)
    asked = [q for q in asked if q not in taught]
    codes = {name: f"P{number}" for number, name in enumerate(sorted({r for _, r, _ in ships}))}
    coded = [(head, codes[relation], tail) for head, relation, tail in ships]
    yield from on_graph("ships", coded, taught, coded, asked)


def on_graph(
    name: str, before: list[Triple], taught: list[Any], after: list[Triple], asked: list[Any]
) -> Rows:
    places = []
    for triples in (before, after):
        folder = Path(tempfile.mkdtemp(dir=_scratch.name))
        (folder / "kb.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
        graphqa.index_triples(folder / "kb.tsv", folder / "index")
        places.append(folder / "index")
    examples, test = (
        [Example(id=str(n), **q) for n, q in enumerate(own)] for own in (taught, asked)
    )
    for label, settings in [(f"{FEW} questions", {}), ("nothing", {"learned": False})]:
        run = Run.load(train(examples, places[0], **settings), {"knowledge": places[1]})
        yield [f"{name}: {label}", *measured(run, [test])[:-1]]
    rival = NearestQuestion(places[1], examples)
    yield [f"{name}: nearest question", *measured(rival, [test])[:-1]]


def hubs() -> Rows:
    graph = graphqa.KnowledgeGraph.load(films())
    everything = graph.k_hop(range(graph.num_entities), 0)
    edge_index, seeds = (
        everything.edge_index,
        random.Random(0).sample(range(graph.num_entities), 50),
    )
    largest = torch.bincount(edge_index[0]).topk(2).indices.tolist()

    def theirs(seed: int, k: int) -> Any:
        return k_hop_subgraph(seed, k, edge_index, relabel_nodes=True)

    for k in (1, 2):
        for seed in seeds:
            assert np.array_equal(graph.k_hop([seed], k).entity_id.sort()[0], theirs(seed, k)[0])
        seconds = race(
            {
                "ours": lambda k=k: [graph.k_hop([seed], k) for seed in seeds],
                "PyG": lambda k=k: [theirs(seed, k) for seed in seeds],
            },
            rounds=3,
        )
        yield [f"k_hop, k = {k}", *(f"{1000 * own / len(seeds):.2f}" for own in seconds.values())]
    seconds = race({"ours": lambda: graph.bridge(largest[:1], largest[1:])})
    yield ["bridge of the two largest hubs", f"{1000 * seconds['ours']:.2f}", ""]


if __name__ == "__main__":
    header = ["trained on", "Hits@1", "F1", "declined"]
    title = f"MetaQA, {SAMPLE:,} test questions each of 1 / 2 / 3 hops"
    print_tables(
        {
            "trained": (title, [*header, "questions a second"], trained),
            "generated": ("Generated graphs", header, generated),
            "hubs": ("Subgraphs of MetaQA's graph", ["call", "ms", "PyG's ms"], hubs),
        }
    )
