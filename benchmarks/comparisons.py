"""F1 on the comparison questions of two dev files, each with its supporting paragraphs."""

import os
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.common import DATA, paired_interval, print_tables, scores_of
from graphqa import Example, Run, read_examples

_PER_SET = int(os.environ.get("GRAPHQA_QUESTIONS", "30"))


def sample(name: str) -> list[Example]:
    examples = read_examples(DATA / name / "dev.json.gz")
    examples = [example for example in examples if "comparison" in example.question_type]
    random.Random(0).shuffle(examples)
    return [e.with_documents([e.documents[at] for at in e.supporting]) for e in examples[:_PER_SET]]


def rows() -> Iterator[list[Any]]:
    settings = {"selection": "given", "graph": "none", "cite": False}
    runs = [Run.load("pretrained", settings | {"compare_apart": on}) for on in (False, True)]
    for name in ("HotpotQA", "2Wiki"):
        examples = sample(name.lower())
        at_once, apart = (scores_of(run.predict(examples), examples) for run in runs)
        means = (f"{np.mean(scores):.1f}" for scores in (at_once, apart))
        yield [name, len(examples), *means, paired_interval(apart, at_once)]


if __name__ == "__main__":
    header = ["F1", "Questions", "Read at once", "Read apart", "Gain"]
    print_tables({"dev": ("Comparison questions", header, rows)})
