"""`commonsense` on CommonsenseQA, beside itself without its graph.

It trains on the in-house training part, and scores `dev` and the in-house test.
"""

import gzip
import tempfile
import time

import numpy as np

import graphqa
from benchmarks.common import (
    DATA,
    answered,
    built,
    conceptnet_index,
    fitted,
    kept,
    paired_interval,
    print_tables,
    scores_of,
)
from graphqa.storage.formats import INDEX

FOLDER = DATA / "commonsenseqa"
FILES = [FOLDER / f"{part}_rand_split.jsonl.gz" for part in ("train", "dev")]
DEV_QUESTIONS = 1221
SEEDS = [1, 2, 3]
EPOCHS = 2  # of the recipe's 4: after them, the loss on held-out training questions rises


def rewired_index():
    """ConceptNet with the tails of each relation's triples shuffled, so that degrees stay."""
    triples = DATA / "conceptnet/english-partial.tsv.gz"
    index = kept("conceptnet-rewired", triples, INDEX.version)
    if not index.exists():
        with gzip.open(triples, "rt", encoding="utf-8") as file:
            rows = np.array([line.rstrip("\n").split("\t") for line in file], dtype=object)
        _, relations = np.unique(rows[:, 0].astype(str), return_inverse=True)
        lots = np.random.default_rng(0).random(len(rows))
        rows[np.argsort(relations, kind="stable"), 2] = rows[np.lexsort((lots, relations)), 2]
        path = index.with_suffix(".tsv")
        path.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
        graphqa.index_conceptnet(path, index)
    return index


def store(index):
    folder = built("commonsenseqa", FILES, recipe="commonsense", knowledge=index)
    return graphqa.GraphDataset(folder)


def building():
    index = conceptnet_index()
    with tempfile.TemporaryDirectory() as folder:
        out, clock, processor = f"{folder}/graphs", time.perf_counter(), time.process_time()
        graphqa.build_graphs(FILES, out, recipe="commonsense", knowledge=index)
        seconds = time.perf_counter() - clock, time.process_time() - processor
        yield len(graphqa.GraphDataset(out)), *(f"{spent:.0f} s" for spent in seconds)


def split(graphs):
    """The in-house training part, and then the in-house test followed by `dev`."""
    ids = set((FOLDER / "inhouse_split_qids.txt").read_text().split())
    trained = np.array([graphs.example(i).id in ids for i in range(len(graphs))])
    return graphs[trained], graphs[~trained]


def rows():
    real, rewired = (split(store(index)) for index in (conceptnet_index(), rewired_index()))
    examples, baseline = [real[1].example(i) for i in range(len(real[1]))], None
    for name, (train, scored), graph in [
        ("no graph", real, "none"),
        ("ConceptNet", real, "full"),
        ("ConceptNet with its edges shuffled", rewired, "full"),
        ("subgraphs dealt to the choices at random", real, "shuffled"),
    ]:
        started, settings = time.process_time(), {"graph": graph, "epochs": EPOCHS}
        runs = [fitted("commonsense", train, settings=settings, seed=seed) for seed in SEEDS]
        seconds = (time.process_time() - started) / len(SEEDS)
        answers = [answered("commonsense", run, scored) for run in runs]
        scores = np.array([scores_of(own, examples) for own in answers])  # [seeds, questions]
        parts = scores[:, -DEV_QUESTIONS:], scores[:, :-DEV_QUESTIONS], scores
        each = ", ".join(f"{score:.1f}" for score in scores.mean(1))
        gain = "" if baseline is None else paired_interval(scores, baseline)
        baseline = scores if baseline is None else baseline
        yield name, *(f"{part.mean():.1f}" for part in parts), each, gain, f"{seconds:.0f} s"


HEADER = ["graph", "dev", "in-house test", "both", "each seed", "gain (95% interval)", "a fit"]

if __name__ == "__main__":
    print_tables(
        {
            "accuracy": ("Accuracy on CommonsenseQA", HEADER, rows),
            "building": ("Its graphs", ["questions", "elapsed", "processor time"], building),
        }
    )
