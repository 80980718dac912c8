"""Indexes and searches a generated dump of the official one's size and shape."""

import gzip
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common import peak_megabytes, print_table
from benchmarks.paths import STORIES, TRIPLES
from graphqa import ConceptNet, index_conceptnet
from graphqa.datasets import read_examples
from graphqa.knowledge.triples import read_triples
from graphqa.text.tokens import stop_words

ENGLISH_ROWS, OTHER_ROWS, CONCEPTS = 3_400_000, 30_600_000, 1_500_000
BLOCK = 100_000
QUESTIONS = 1000

Rows = list[list[str]]


def dump_block(language: str, names: list[str], triples: np.ndarray) -> bytes:
    source = {"contributor": "/s/resource/wiktionary/en", "process": "/s/process/wikiparsec/2"}
    details = json.dumps(
        {"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [source], "weight": 1}
    )
    rows = []
    for relation, head, tail in triples.tolist():
        ends = [f"/c/{language}/{names[head]}/n", f"/c/{language}/{names[tail]}"]
        cells = [f"/r/Relation{relation}", *ends]
        rows.append("\t".join([f"/a/[{'/,'.join(cells)}/]", *cells, details]) + "\n")
    return gzip.compress("".join(rows).encode(), compresslevel=1)


def generate(folder: Path) -> Rows:
    """Degrees fall as a power of rank. Real words take the top ranks, so stories meet the hubs."""
    real = read_triples(TRIPLES, Counter(), conceptnet=True)
    degrees = Counter(name for triple in real for name in (triple.head, triple.tail))
    names = [name for name, _ in degrees.most_common()]
    names += [f"concept_{rank}" for rank in range(len(names), CONCEPTS)]
    chances = np.cumsum((np.arange(CONCEPTS) + 5.0) ** -0.75)
    generator = np.random.default_rng(0)

    def block(language: str) -> bytes:
        ends = chances.searchsorted(generator.random((BLOCK, 2)) * chances[-1])
        return dump_block(
            language, names, np.column_stack([generator.integers(40, size=BLOCK), ends])
        )

    french = block("fr")
    with (folder / "dump.csv.gz").open("wb") as file:
        for _ in range(ENGLISH_ROWS // BLOCK):
            file.write(block("en") + french * (OTHER_ROWS // ENGLISH_ROWS))
    hubs = [name for name in names if name.isalpha() and name not in stop_words()]
    (folder / "hubs.json").write_text(json.dumps(hubs[:10_000]))
    return [["rows of the dump", f"{ENGLISH_ROWS + OTHER_ROWS:,}"]]


def index(folder: Path) -> Rows:
    start = time.process_time()
    graph = index_conceptnet(folder / "dump.csv.gz", folder / "index")
    spent = time.process_time() - start
    degrees = np.diff(np.load(folder / "index" / "edge_starts.npy"))
    size = sum(file.stat().st_size for file in (folder / "index").iterdir())
    return [
        ["triples, concepts", f"{graph.num_triples:,}, {graph.num_concepts:,}"],
        ["hubs of 10,000 or more, the largest", f"{(degrees >= 10_000).sum()}, {degrees.max():,}"],
        ["indexing", f"{spent:.0f} s, {peak_megabytes():,.0f} MB at most"],
        ["the index on disk", f"{size / 2**20:.0f} MB"],
    ]


def search(folder: Path) -> Rows:
    def milliseconds(function: Callable[..., object], *arguments: object) -> float:
        start = time.process_time()
        function(*arguments)
        return 1000 * (time.process_time() - start)

    hubs = json.loads((folder / "hubs.json").read_text())
    rows = [["opening", f"{milliseconds(ConceptNet.load, folder / 'index'):.1f} ms"]]
    ConceptNet.load(folder / "index").paths(hubs[0], hubs[1])  # loads spaCy and the compiled code
    graph = ConceptNet.load(folder / "index")
    rows.append(["checking it, on first use", f"{milliseconds(graph.paths, 'Why?', ''):.0f} ms"])

    examples = islice(read_examples(STORIES, split="valid"), QUESTIONS)
    times = [milliseconds(graph.paths, e.question, e.documents[0].content) for e in examples]
    spread = f"median {np.median(times):.1f} ms, slowest {max(times):.0f} ms"
    rows.append([f"each of {QUESTIONS:,} questions alone, its story read afresh", spread])
    for size in (1000, 10_000):
        spent = milliseconds(graph.paths, " ".join(hubs[:5]), " ".join(hubs[:size]))
        rows.append(
            [f"the 5 largest hubs asked of a text of the {size:,} largest", f"{spent:.0f} ms"]
        )
    return [
        *rows,
        ["searching, with spaCy and torch loaded", f"{peak_megabytes():,.0f} MB at most"],
    ]


if __name__ == "__main__":
    # A process for each stage, so that each has its own peak of memory.
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        stages = (pool.submit(stage, Path(scratch)).result() for stage in (generate, index, search))
        print_table("A generated dump", ["what", "measured"], (r for rows in stages for r in rows))
