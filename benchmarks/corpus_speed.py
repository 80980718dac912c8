"""What a corpus costs to build, update, open and search: `python -m benchmarks.corpus_speed`.

Times are processor seconds on one thread.
"""

import gzip
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import graphqa
from benchmarks.common import DATA, WORK, measured, print_tables, race
from graphqa.corpus import indexing, vectors
from graphqa.corpus.index import CorpusIndex, CorpusSettings
from graphqa.corpus.listing import Listing, Sources
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.query import Query
from graphqa.corpus.rows import Rows, content
from graphqa.documents.passage import Passage

FILES, SIZES, QUESTIONS = 1500, (100_000, 1_000_000), 100


def seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def building() -> Iterator[list[str]]:
    from sentence_transformers import SentenceTransformer

    records = json.loads(gzip.decompress((DATA / "pooled/musique_corpus.json.gz").read_bytes()))
    records, peer = records[:FILES], SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    with TemporaryDirectory() as name:
        notes, corpus = Path(name) / "notes", Path(name) / "corpus"
        notes.mkdir()
        for number, record in enumerate(records):
            (notes / f"{number}.md").write_text("# {title}\n\n{text}\n".format(**record))
        os.environ["GRAPHQA_CACHE"] = name
        graphqa.index_documents(notes / "0.md", Path(name) / "warm-up")
        build = seconds(lambda: graphqa.index_documents(notes, corpus, jobs=1))
        index = CorpusIndex.load(corpus)
        texts = [content(index.passage(number)[1]) for number in range(len(index))]
        embed = seconds(lambda: peer.encode(texts, show_progress_bar=False))
        yield _row(f"index {len(index):,} passages", build, embed)
        live, question = LiveIndex(corpus), "Who founded the company?"
        times = race(
            {"check": live.current, "search": lambda: Query(index, question).by_both(5)}, 50
        )
        yield _row("check the files, beside a hybrid search", times["check"], times["search"])
        for number in range(0, FILES, 100):
            with (notes / f"{number}.md").open("a") as file:
                file.write("It was revised.\n")
        yield _row("follow 1% in memory, beside the build", seconds(live.current), build)
        update = seconds(lambda: graphqa.index_documents(notes, corpus, jobs=1))
        yield _row("update 1%, beside the build", update, build)


def _row(label: str, ours: float, beside: float) -> list[str]:
    return [label, f"{ours:.3g}", f"{beside:.3g}", f"{ours / beside:.2g}"]


def musique() -> tuple[Path, list[str]]:
    """Its pooled corpus, built unless WORK has it, and the first of its questions."""
    if not (corpus := WORK / "pooled-musique").exists():
        graphqa.index_documents(DATA / "pooled/musique_corpus.json.gz", corpus)
    examples = [*graphqa.read_examples(DATA / "pooled/musique.json.gz")]
    return corpus, [example.question for example in examples[:QUESTIONS]]


def searching() -> Iterator[list[str]]:
    folder, questions = musique()
    search = graphqa.Corpus(folder).search

    def job(name: str) -> Callable[[], object]:
        return lambda: [search(question, 5, name) for question in questions]

    times = race({name: job(name) for name in ("bm25", "dense", "hybrid", "graph")}, rounds=3)
    for name, own in times.items():
        yield [name, f"{1000 * own / QUESTIONS:.1f}", f"{own / times['hybrid']:.2f}"]


def generate(size: int, out: Path) -> list[str]:
    """Passages of Zipfian words and names, a tenth of which name one hub. The stand-in vectors are
    mixtures of real ones, so that they cluster as real ones do."""
    random, real = np.random.default_rng(0), CorpusIndex.load(musique()[0]).codes
    words = [f"w{number}" for number in range(50_000)]
    drawn = (len(words) ** random.random((size, 24))).astype(int).tolist()
    named = (size ** random.random((size, 3))).astype(int).tolist()

    def passage(number: int) -> Passage:
        own, names = [words[at] for at in drawn[number]], [f"N{at}" for at in named[number]]
        own[4], own[11], own[18] = names
        return Passage(
            " ".join(own) + " in Hubland" * (number % 10 == 0), f"N{number}", document=number
        )

    parts = (range(start, start + 10_000) for start in range(0, size, 10_000))
    rows = Rows.joined(Rows.of_passages("generated", [*map(passage, part)]) for part in parts)
    halves = real >> 1
    codes = halves[random.integers(len(real), size=size)]
    codes += halves[random.integers(len(real), size=size)]
    settings, listing = CorpusSettings(), Listing({}, {}, [], [], set())
    index = CorpusIndex.assemble(rows, codes, settings, settings.embedder().fingerprint)
    out.mkdir()
    indexing.write_index(out, index, Sources(paths=[], base=""), indexing.Files(), listing)
    about = [10 * number for number in random.integers(size // 10, size=QUESTIONS).tolist()]
    return [f"Who {' '.join(words[at] for at in drawn[n][:6])} of N{n} in Hubland?" for n in about]


def probe(corpus: str, questions: list[str]) -> None:
    """Runs in a process of its own, so that its memory is that of searching alone."""
    index, search = CorpusIndex.load(corpus), graphqa.Corpus(corpus).search
    jobs = {
        "open": lambda: [CorpusIndex.load(corpus) for _ in questions],
        "search": lambda: [search(question) for question in questions],
    }
    times = race(jobs, rounds=2)
    shares = []
    for question in musique()[1][:20]:
        vector = Query(index, question).vector
        exact = vectors.best(index.vectors.cosines(vector, np.arange(len(index))), 10)
        shares.append(np.isin(exact, index.vectors.nearest(vector, 10)).mean())
    print(json.dumps([times["open"], times["search"], np.mean(shares)]))


def scale() -> Iterator[list[str]]:
    for size in SIZES:
        with TemporaryDirectory() as folder:
            corpus = Path(folder) / "corpus"
            questions = json.dumps(generate(size, corpus))
            _, megabytes, output = measured("-m", __spec__.name, "probe", corpus, questions)
        opening, search, share = json.loads(output)
        times = [f"{1000 * own / QUESTIONS:.1f}" for own in (opening, search)]
        yield [f"{size:,}", *times, f"{megabytes:.0f}", f"{100 * share:.1f}"]


TABLES = {
    "building": ("Building", ["", "seconds", "peer's seconds", "ratio"], building),
    "searching": ("A search of pooled MuSiQue", ["", "ms", "times hybrid"], searching),
    "scale": (
        "Generated passages",
        ["passages", "ms to open", "ms a search", "private MB", "% of the 10 nearest vectors"],
        scale,
    ),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    if sys.argv[1:2] == ["probe"]:
        probe(sys.argv[2], json.loads(sys.argv[3]))
    else:
        print_tables(TABLES)
