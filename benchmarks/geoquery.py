"""The recipe `kgqa` on GeoQuery's `test`, by exact set: `python -m benchmarks.geoquery`."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import graphqa
from benchmarks.common import DATA, kept, print_tables, race
from benchmarks.metaqa import train
from benchmarks.nearest_question import NearestQuestion
from graphqa import Example, Prediction, Run

GEOQUERY = DATA / "geoquery"
KINDS = ("path", "superlative", "count", "other")


def as_set(answers: Iterable[str]) -> set[str | float]:
    return {
        round(float(a), 2) if a.lstrip("-").replace(".", "", 1).isdigit() else a for a in answers
    }


def prepared() -> tuple[Path, list[Example], list[Example]]:
    """The index, the training questions and the test questions."""
    if not (index := kept("geobase", GEOQUERY / "geobase.ttl")).exists():
        graphqa.index_triples(GEOQUERY / "geobase.ttl", index)
    taught, asked = ([*graphqa.read_examples(GEOQUERY / f"{n}.jsonl")] for n in ("train", "test"))
    return index, taught, asked


def speed() -> Iterator[list[str]]:
    index, taught, asked = prepared()
    graph = graphqa.KnowledgeGraph.load(index)

    def ask(run: Run | None) -> None:
        for example in asked[:50]:
            graphqa.ask_knowledge(example.question, graph, run=run)

    runs = {"no training": None, "after fit": Run.load(train(taught, index))}
    seconds = race({label: partial(ask, run) for label, run in runs.items()}, rounds=3)
    yield from ([label, f"{1000 * own / 50:.0f}"] for label, own in seconds.items())


def rows() -> Iterator[list[str]]:
    index, taught, asked = prepared()
    lines = (GEOQUERY / "test.jsonl").read_text().splitlines()
    kinds = [kind if (kind := json.loads(line)["kind"]) in KINDS else "other" for line in lines]

    def row(label: str, predictions: list[Prediction]) -> list[str]:
        right, wrong = Counter[str](), Counter[str]()
        for prediction, example, kind in zip(predictions, asked, kinds, strict=True):
            if prediction.answers and not prediction.declined:
                is_right = as_set(prediction.answers) == as_set(example.answers)
                (right if is_right else wrong)[kind] += 1
        shares = (f"{100 * own.total() / len(asked):.1f}" for own in (right, wrong))
        return [label, *shares, *(f"{right[kind]} / {wrong[kind]}" for kind in KINDS)]

    yield ["questions", "", "", *(str(kinds.count(kind)) for kind in KINDS)]
    yield row("no training", Run.load(train(taught[:1], index, learned=False)).predict(asked))
    yield row("after fit", Run.load(train(taught, index)).predict(asked))
    yield row("nearest question", NearestQuestion(index, taught).predict(asked))


if __name__ == "__main__":
    header = ["GeoQuery", "right, %", "wrong, %", *KINDS]
    print_tables(
        {
            "test": ("GeoQuery's test; by kind, right / wrong", header, rows),
            "speed": ("One question to ask_knowledge", ["GeoQuery", "ms"], speed),
        }
    )
