"""`commonsense` on CommonsenseQA, beside itself without its graph. About 15 minutes on one core.

It trains on the in-house training part, and scores `dev` and the in-house test.
"""

import time

import numpy as np

import graphqa
from benchmarks.common import (
    DATA,
    answered,
    built,
    conceptnet_index,
    fitted,
    paired_interval,
    print_tables,
    scores_of,
)

FOLDER = DATA / "commonsenseqa"
FILES = [FOLDER / f"{part}_rand_split.jsonl.gz" for part in ("train", "dev")]
DEV_QUESTIONS = 1221
SEEDS = [1, 2, 3]
ROWS = {
    "no graph": {"graph": "none"},
    "shuffled graph": {"graph": "shuffled"},
    "the graph": {},
}


def store():
    index, settings = conceptnet_index(), {"encoder_precision": "bf16"}
    started = time.process_time()
    folder = built("commonsenseqa", FILES, recipe="commonsense", knowledge=index, settings=settings)
    print(f"Building or finding the graphs took {time.process_time() - started:.0f} s.")
    return graphqa.GraphDataset(folder)


def split(graphs):
    """The in-house training part, and then the in-house test followed by `dev`."""
    ids = set((FOLDER / "inhouse_split_qids.txt").read_text().split())
    trained = np.array([graphs.example(i).id in ids for i in range(len(graphs))])
    return graphs[trained], graphs[~trained]


def rows():
    train, scored = split(store())
    examples, baseline = [scored.example(i) for i in range(len(scored))], None
    for name, settings in ROWS.items():
        started = time.process_time()
        runs = [fitted("commonsense", train, settings=settings, seed=seed) for seed in SEEDS]
        seconds = (time.process_time() - started) / len(SEEDS)
        answers = [answered("commonsense", run, scored) for run in runs]
        scores = np.array([scores_of(own, examples) for own in answers])  # [seeds, questions]
        parts = scores[:, -DEV_QUESTIONS:], scores[:, :-DEV_QUESTIONS], scores
        each = ", ".join(f"{score:.1f}" for score in scores.mean(1))
        gain = "" if baseline is None else paired_interval(scores, baseline)
        baseline = scores if baseline is None else baseline
        yield name, *(f"{part.mean():.1f}" for part in parts), each, gain, f"{seconds:.0f} s"


HEADER = ["model", "dev", "in-house test", "both", "each seed", "gain (95% interval)", "a fit"]

if __name__ == "__main__":
    print_tables({"accuracy": ("Accuracy on CommonsenseQA", HEADER, rows)})
