"""A reader run of version 0.1, with its own passage scorer and with today's retriever.

`python -m benchmarks.migrated`. That version trains the run and answers with it. Today's then opens
the same folder, which has no use for the scorer.
"""

import json
import subprocess
import sys
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np

import graphqa
from benchmarks.common import DATA, WORK, paired_interval, print_tables, scores_of

RELEASE = "2077165"
FOLDER = WORK / f"release-{RELEASE}"
SETS = {"HotpotQA": "hotpotqa", "2Wiki": "2wiki"}
SETTINGS = ["model=google/flan-t5-small", "names=capitals", "graph=select"]


@cache
def released_source() -> Path:
    archive = subprocess.check_output(["git", "archive", RELEASE, "graphqa"])
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(FOLDER / "source", filter="data")
    return FOLDER / "source"


def made_by_the_release(name: str, *arguments: object) -> Path:
    if not (out := FOLDER / name).exists():
        command = [sys.executable, "-m", "graphqa", *map(str, arguments), "--out", out]
        subprocess.run(command, cwd=released_source(), stdout=sys.stderr, check=True)
    return out


def rows():
    files = [DATA / name / "train.json.gz" for name in SETS.values()]
    options = ["--recipe=reader", *(f"--set={setting}" for setting in SETTINGS)]
    run = made_by_the_release(
        "run", "fit", made_by_the_release("store", "build-graphs", *files, *options)
    )
    assert "scorer" in json.loads((run / "run.json").read_text())["facts"]["parts"]
    for label, name in SETS.items():
        dev = DATA / name / "dev.json.gz"
        lines = made_by_the_release(f"{name}.jsonl", "predict", run, dev).read_text().splitlines()
        records, examples = [*map(json.loads, lines)], [*graphqa.read_examples(dev)]
        before = [graphqa.Prediction(record["id"], record["answer"]) for record in records]
        old, new = (scores_of(own, examples) for own in (before, graphqa.predict(run, dev)))
        means = (f"{np.mean(scores):.1f}" for scores in (old, new))
        yield label, len(examples), *means, paired_interval(new, old)


if __name__ == "__main__":
    header = ["set", "questions", "its scorer", "the retriever", "gain"]
    print_tables({"reader": ("F1 of a run of 0.1", header, rows)})
