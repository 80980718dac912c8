"""BAG beside the baselines on WikiHop's dev file, and what BAG's parts are worth."""

import random

import numpy as np

from benchmarks.common import (
    DATA,
    WORK,
    built,
    fitted,
    fitted_seeds,
    paired_interval,
    print_tables,
    scores_of,
)
from graphqa import GraphDataset, compare, fit

TRAIN, DEV = DATA / "wikihop/train.json", DATA / "wikihop/dev.json"
SEEDS = (0, 1, 2)
FOLDS = 4
ABLATIONS = {
    "`bag`": {},
    "no R-GCN": {"hops": 0},
    "no place features": {"use_place": False},
}


def compared(runs, dev):
    """`graphqa.compare` as rows. Each change is from the first."""
    for name, row in zip(runs, compare(list(runs.values()), dev)["runs"], strict=True):
        cells = [name, f"{row['score']:.1f}", ", ".join(f"{x:.1f}" for x in row["scores"]), "", ""]
        if "p_value" in row:
            change = "{:+.1f} ({:+.1f} to {:+.1f})"
            cells[3] = change.format(row["difference"], *row["difference_interval"])
            cells[4] = f"{row['p_value']:.4f}"
        yield cells


def dev_rows():
    train, dev = built("wikihop-train", TRAIN), built("wikihop-dev", DEV)
    runs = {
        "`bag`": fitted_seeds("bag", train, SEEDS),
        "`bag` with no R-GCN": fitted_seeds("bag", train, SEEDS, settings={"hops": 0}),
        "`tfidf`": fitted("tfidf", train, recipe="tfidf"),
        "`majority`": fitted("majority", train, recipe="majority"),
        "`random`": fitted_seeds("random", train, SEEDS, recipe="random"),
    }
    return compared(runs, dev)


def ablation_rows():
    """Every example that is a fair sample is held out once. The skewed ones are only trained on."""
    graphs = GraphDataset(built("wikihop-all", [TRAIN, DEV]), edges=False)
    skewed = set((DATA / "wikihop/skewed-ids.txt").read_text().split())
    fair = [i for i in range(len(graphs)) if graphs.example(i).id not in skewed]
    random.Random(0).shuffle(fair)
    baseline = None
    for name, changes in ABLATIONS.items():
        folds = []
        for fold in range(FOLDS):
            held = fair[fold::FOLDS]
            rest = sorted(set(range(len(graphs))) - set(held))
            settings = {"holdout": 0, "epochs": 6, **changes}
            run = fit(graphs[rest], WORK / "fold", settings=settings, seed=fold, overwrite=True)
            folds.append(scores_of(run.predict(graphs[held]), [graphs.example(i) for i in held]))
        scores = np.concatenate(folds)
        change = "" if baseline is None else paired_interval(scores, baseline)
        baseline = scores if baseline is None else baseline
        spread = np.std([fold.mean() for fold in folds], ddof=1)
        yield name, len(scores), f"{scores.mean():.1f} ± {spread:.1f}", change


COMPARED = ["accuracy", "by seed", "change (95% interval)", "p"]
TABLES = {
    "dev": ("Accuracy on dev", ["model", *COMPARED], dev_rows),
    "ablations": (
        f"{FOLDS}-fold cross-validation",
        ["model", "examples", "accuracy", "change (95% interval)"],
        ablation_rows,
    ),
}

if __name__ == "__main__":
    print_tables(TABLES)
