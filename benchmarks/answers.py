"""The answers of the whole pipeline: `python -m benchmarks.answers pooled`.

HippoRAG 2's comparison, for anyone with a server:

    python -m benchmarks.answers pooled --questions 1000 --set endpoint=URL --set model=NAME
"""

import argparse
import gzip
import json
import random
from pathlib import Path

import numpy as np

import graphqa
from benchmarks.common import DATA, WORK, indexed, paired_interval, print_table, scores_of, written
from benchmarks.evidence_data import shuffled
from graphqa.answering.evidence import EvidenceScorer
from graphqa.cli.allocator import keep_freed_memory

POOLED = {"musique": "musique", "2wiki": "2wikimultihopqa", "hotpotqa": "hotpotqa"}
HEADER = ["set", "questions", "steering=0", "steered", "gain"]
CHOSEN = ["set", "questions", "graph=none", "the retriever", "gain"]
COMPARED = ["set", "questions", "read at once", "read apart", "gain", "gain over all questions"]


def sample(name: str, count: int, kind: str = "") -> Path:
    """A file of a pooled set's questions. A smaller sample is the beginning of a larger one."""
    records = json.loads(gzip.decompress((DATA / f"pooled/{POOLED[name]}.json.gz").read_bytes()))
    random.Random(0).shuffle(records)
    records = [record for record in records if kind in record.get("type", "")][:count]
    return written(WORK / f"samples/{name}-{count}{kind}.json", json.dumps(records))


def corpus(name: str) -> Path:
    return indexed(f"pooled-{name}", DATA / f"pooled/{POOLED[name]}_corpus.json.gz")


def runs(options, **without) -> list[graphqa.Run]:
    """The reader with those settings, and with its own."""
    return [graphqa.Run.load("pretrained", dict(options.set) | own) for own in (without, {})]


def row(name: str, scores: np.ndarray) -> tuple:
    plain, steered = scores
    means = f"{plain.mean():.1f}", f"{steered.mean():.1f}"
    return name, len(plain), *means, paired_interval(steered, plain)


def pooled_rows(options):
    both, by_set, comparing = runs(options, steering=0), [], []
    for name in POOLED:
        file = sample(name, options.questions)
        examples = list(graphqa.read_examples(file))
        place = {"corpus": corpus(name), "retriever": options.retriever}
        scores = [scores_of(graphqa.predict(run, file, **place), examples) for run in both]
        by_set.append(np.stack(scores))
        comparing.append(np.array(["comparison" in e.question_type for e in examples]))
        yield row(name, by_set[-1])
    yield row("all", np.hstack(by_set))
    yield row("all but comparisons", np.hstack(by_set)[:, ~np.hstack(comparing)])


def comparison_rows(options):
    """What reading apart adds to the F1 of all of 2Wiki's questions."""
    every = shuffled(f"pooled/{POOLED['2wiki']}.json.gz")
    share = np.mean(["comparison" in example.question_type for example in every])
    file, scores = sample("2wiki", options.questions, "comparison"), []
    for run in runs(options, compare_apart=False):
        found = graphqa.predict(run, file, corpus=corpus("2wiki"))
        scores.append(scores_of(found, list(graphqa.read_examples(file))))
    yield *row("2wiki", np.stack(scores)), paired_interval(share * scores[1], share * scores[0])


def choice_rows(options):
    """Choices are never steered, so the graph only selects their passages."""
    examples, both = shuffled("wikihop/dev.json")[: options.questions], runs(options, graph="none")
    yield row("wikihop", np.stack([scores_of(run.predict(examples), examples) for run in both]))


def fact_rows(options):
    examples, weigh = shuffled("hotpotqa/dev.json.gz"), EvidenceScorer()
    run = graphqa.Run.load("pretrained", dict(options.set))
    predictions = run.predict(examples[: options.questions])
    ways = {
        "cited": [prediction.sentences for prediction in predictions],
        "the first of each passage read": [[(doc, 0) for doc in p.evidence] for p in predictions],
        "cited, given the gold passages and answer": [
            weigh(example, example.supporting).cite(example.answers[0]) for example in examples
        ],
    }
    for name, found in ways.items():
        pairs = [({*own}, {*e.supporting_facts}) for own, e in zip(found, examples, strict=False)]
        f1 = np.array([200 * len(own & gold) / (len(own) + len(gold)) for own, gold in pairs])
        yield name, len(f1), f"{f1.mean():.1f} ± {f1.std() / len(f1) ** 0.5:.1f}"


TABLES = {
    "pooled": ("Answer F1 over the pooled corpora", HEADER, pooled_rows),
    "comparisons": ("F1 on comparisons", COMPARED, comparison_rows),
    "choices": ("Accuracy on WikiHop's dev", CHOSEN, choice_rows),
    "facts": ("HotpotQA's supporting facts", ["sentences", "questions", "F1"], fact_rows),
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    parser.add_argument("--questions", type=int, default=300, help="of each set")
    parser.add_argument("--retriever", default="graph", help="for pooled")
    parser.add_argument("--set", action="append", default=[], type=lambda s: (*s.split("=", 1),))
    options = parser.parse_args(arguments)
    keep_freed_memory()
    for name in options.tables or TABLES:
        title, header, rows = TABLES[name]
        print_table(title, header, rows(options))


if __name__ == "__main__":
    main()
