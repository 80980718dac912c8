"""Path selection against tuned Python and its plain definition: the same paths, and how soon."""

import gc
import json
import math
import tempfile
import time
from collections import Counter
from itertools import groupby, islice
from pathlib import Path

from benchmarks.common import DATA, conceptnet_index, print_table, race
from benchmarks.paths_tuned import TunedTrees
from benchmarks.plain_paths import PlainGraph, select_paths
from graphqa import ConceptNet, write_paths
from graphqa.datasets import read_examples
from graphqa.knowledge.triples import read_triples
from graphqa.text.tokens import tokenize

TRIPLES = DATA / "conceptnet" / "english-partial.tsv.gz"
STORIES = DATA / "narrativeqa"
QUESTIONS = 200


def write_plainly(graph: PlainGraph, questions: Path, out: Path, tuned: bool) -> None:
    """What `write_paths` does. It too tokenises a story only once."""
    with out.open("w", encoding="utf-8") as file:
        for [story], examples in groupby(read_examples(questions), lambda e: e.documents):
            context = tokenize(story.content).words
            trees = TunedTrees(graph, context).tree_of if tuned else None
            for example in examples:
                paths = select_paths(graph, tokenize(example.question).words, context, trees)
                record = {"id": example.id, "paths": [path._asdict() for path in paths]}
                file.write(json.dumps(record) + "\n")


def same_paths(line: str, other_line: str) -> bool:
    paths, others = json.loads(line)["paths"], json.loads(other_line)["paths"]
    return len(paths) == len(others) and all(
        math.isclose(path.pop("score"), other.pop("score"), rel_tol=1e-9) and path == other
        for path, other in zip(paths, others, strict=True)
    )


def against_plain(index: Path, scratch: Path) -> None:
    questions, fast_out = scratch / "in.jsonl", scratch / "compiled"
    with questions.open("w", encoding="utf-8") as file:
        for example in islice(read_examples(STORIES, split="valid"), QUESTIONS):
            file.write(example.model_dump_json(include={"id", "question", "documents"}) + "\n")

    def fast() -> None:
        # The index is opened and checked afresh each time; the plain graph is built beforehand.
        write_paths(ConceptNet.load(index), read_examples(questions), fast_out, overwrite=True)

    seconds = race({"compiled": fast})
    graph = PlainGraph(read_triples(TRIPLES, Counter(), conceptnet=True))
    gc.freeze()  # or the collector's walks over that graph would count against Python
    for name in ("tuned", "plain"):
        start = time.process_time()
        write_plainly(graph, questions, scratch / name, tuned=name == "tuned")
        seconds[name] = time.process_time() - start

    def same(name: str) -> int:
        lines = ((scratch / own).read_text("utf-8").splitlines() for own in (name, "plain"))
        return sum(same_paths(*pair) for pair in zip(*lines, strict=True))

    best = seconds["compiled"]
    print_table(
        f"The first {QUESTIONS} questions of NarrativeQA valid",
        ["implementation", "ms a question", "time against compiled", "with the plain one's paths"],
        [
            [name, f"{1000 * spent / QUESTIONS:.2f}", f"{spent / best:.0f}×", same(name)]
            for name, spent in seconds.items()
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        against_plain(conceptnet_index(), Path(folder))
