"""The recipe `kgqa` on MetaQA, trained on `dev` and scored on `test`, and on generated graphs.

`python -m benchmarks.metaqa [whole] [few] [generated] [hubs]`, with OMP_NUM_THREADS=1.
"""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.utils import k_hop_subgraph

import graphqa
from benchmarks.common import DATA, print_tables, race
from benchmarks.kinship import Triple, family_questions, family_triples
from benchmarks.nearest_question import NearestQuestion
from benchmarks.shipping import shipping_questions, shipping_triples
from graphqa import Example, Run
from graphqa.metrics.scoring import score_predictions

METAQA = DATA / "metaqa"
FEW, SAMPLE, SEEDS = 300, 1000, (0, 1, 2)

_scratch = tempfile.TemporaryDirectory()
Rows = Iterator[list[str]]


@cache
def films() -> Path:
    graphqa.index_triples(METAQA / "kb.txt.gz", Path(_scratch.name, "films"))
    return Path(_scratch.name, "films")


@cache
def questions(split: str) -> list[list[Example]]:
    """Those of one, two and three hops."""
    return [list(graphqa.read_examples(METAQA / f"qa_{split}_{n}hop.txt.gz")) for n in (1, 2, 3)]


def train(
    examples: Sequence[Example], knowledge: Path, seed: int = 0, **own: Any
) -> tuple[Path, str]:
    """The run, and the processor seconds of building its graphs and fitting it."""
    folder, start = Path(tempfile.mkdtemp(dir=_scratch.name)), time.process_time()
    records = (e.model_dump_json(include={"question", "entities", "answers"}) for e in examples)
    (folder / "train.jsonl").write_text("\n".join(records), encoding="utf-8")
    graphqa.build_graphs(
        folder / "train.jsonl", folder / "store", recipe="kgqa", knowledge=knowledge
    )
    graphqa.fit(folder / "store", folder / "run", seed=seed, settings=own)
    return folder / "run", f"{time.process_time() - start:.0f}"


def scored(folder: Path, sets: Sequence[Sequence[Example]], **settings: Any) -> list[str]:
    """Hits@1 and F1 on each set, and the questions answered in a processor second."""
    return measured(Run.load(folder, settings), sets)


def measured(run: Run | NearestQuestion, sets: Sequence[Sequence[Example]]) -> list[str]:
    start = time.process_time()
    predictions = [run.predict(examples) for examples in sets]
    speed = sum(map(len, sets)) / (time.process_time() - start)
    scores = [score_predictions(*pair) for pair in zip(predictions, sets, strict=True)]
    cells = [" / ".join(f"{own[name]:.2f}" for own in scores) for name in ("hits_at_1", "f1")]
    return [*cells, f"{speed:.0f}"]


def sampled(split: str, count: int, seed: int = 0) -> list[list[Example]]:
    return [random.Random(seed).sample(examples, count) for examples in questions(split)]


def whole() -> Rows:
    run, seconds = train([e for examples in questions("dev") for e in examples], films())
    yield ["all of dev", "all of test", seconds, *scored(run, questions("test"))]
    unmarked = [[e.model_copy(update={"entities": ()}) for e in s] for s in sampled("test", SAMPLE)]
    yield ["all of dev", f"3 × {SAMPLE:,}, entities not marked", seconds, *scored(run, unmarked)]


def few() -> Rows:
    test = sampled("test", SAMPLE)
    for seed in SEEDS:
        examples = [e for own in sampled("dev", FEW // 3, seed) for e in own]
        run, seconds = train(examples, films(), seed)
        yield [f"{FEW} of dev, seed {seed}", f"3 × {SAMPLE:,}", seconds, *scored(run, test)]
        rival = measured(NearestQuestion(films(), examples), test)
        yield [f"nearest of the same {FEW}", f"3 × {SAMPLE:,}", "", *rival]
    run, _ = train(examples[:1], films(), learned=False)
    yield ["nothing", f"3 × {SAMPLE:,}", "0", *scored(run, test)]


def generated() -> Rows:
    """The families of the test questions join their graph only after training."""
    old, grown, ships = family_triples(60), family_triples(120), shipping_triples()
    asked = family_questions(grown[len(old) :], SAMPLE, seed=2)
    asked = [q for q in asked if " and " not in str(q["question"])]  # these span all families
    yield from on_graph("families", old, family_questions(old, FEW, seed=0), grown, asked)

    taught, asked = shipping_questions(ships, FEW, seed=0), shipping_questions(ships, SAMPLE, 2)
    asked = [q for q in asked if q not in taught]
    yield from on_graph("ships", ships, taught, ships, asked)
    codes = {name: f"P{number}" for number, name in enumerate(sorted({r for _, r, _ in ships}))}
    coded = [(head, codes[relation], tail) for head, relation, tail in ships]
    yield from on_graph("ships, relations as codes", coded, taught, coded, asked)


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
    tested = f"{name}, {len(test):,}"
    run, seconds = train(examples, places[0])
    yield [str(FEW), tested, seconds, *scored(run, [test], knowledge=places[1])]
    rival = NearestQuestion(places[1], examples)
    yield [f"nearest of the same {FEW}", tested, "", *measured(rival, [test])]
    run, _ = train(examples[:1], places[1], learned=False)
    yield ["nothing", tested, "0", *scored(run, [test])]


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
    header = ["trained on", "tested on", "training s", "Hits@1", "F1", "questions a second"]
    print_tables(
        {
            "whole": ("MetaQA, 1 / 2 / 3 hops", header, whole),
            "few": ("MetaQA with few questions, 1 / 2 / 3 hops", header, few),
            "generated": ("Generated graphs", header, generated),
            "hubs": ("Subgraphs of MetaQA's graph", ["call", "ms", "PyG's ms"], hubs),
        }
    )
