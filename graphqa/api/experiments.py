"""`fit_seeds` and `compare`: whether a difference between runs is more than luck."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from torch_geometric.data import Data

from graphqa.answering.evaluation import Result, results_of, totals
from graphqa.answering.retrievers import BASELINES
from graphqa.answering.run import Run
from graphqa.api.fitting import fit
from graphqa.api.opening import open_pipeline, open_questions, open_source
from graphqa.api.predicting import check_scorable
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.dataset import GraphDataset
from graphqa.metrics.scoring import main_metric
from graphqa.metrics.significance import interval, paired_test
from graphqa.storage.files import StrPath
from graphqa.storage.formats import FOLDER_FORMATS, RUN, SEED_PREFIX
from graphqa.storage.hub import run_folder
from graphqa.training.batches import as_questions, examples_of
from graphqa.training.trained import SHIPPED, Device, RunManifest

logger = logging.getLogger(__name__)


def fit_seeds(
    store: StrPath | GraphDataset | Sequence[Data],
    out: StrPath,
    seeds: Sequence[int],
    *,
    valid: StrPath | GraphDataset | Sequence[Data] | None = None,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    init: StrPath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: Device = None,
) -> list[Path]:
    """Trains one run for each seed, as `out/seed-N`. The other arguments are those of `fit`.

    All hold out the same examples. `compare` takes `out` as one row.

    Returns:
        The folder of each run, in the order of `seeds`.
    """
    out = Path(out)
    if not len(seeds) or len(set(seeds)) < len(seeds):
        raise GraphQAError(f"The seeds are {list(seeds)}. Name one or more, each once: 1,2,3.")
    if out.is_file() or any(format.holds(out) for format in FOLDER_FORMATS):
        raise GraphQAError(f"{out} exists and is no folder of seeds. Choose another --out.")
    folders = [out / f"{SEED_PREFIX}{seed}" for seed in seeds]
    for folder in folders:  # now, rather than after the seeds before it
        if not (resume and RUN.holds(folder)):
            RUN.check_vacant(folder, overwrite=overwrite, hint=" To go on with it, pass --resume.")
    for seed, folder in zip(seeds, folders, strict=True):
        logger.info("Seed %d.", seed)
        fit(
            store,
            folder,
            valid=valid,
            recipe=recipe,
            settings=settings,
            seed=int(seed),
            init=init,
            resume=resume,
            overwrite=overwrite,
            device=device,
        )
    return folders


def compare(
    runs: Sequence[StrPath | Run],
    on: StrPath | GraphDataset | Sequence[Example] | Sequence[Data],
    *,
    metric: str | None = None,
    corpus: StrPath | None = None,
    split: str | None = None,
    format: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
) -> dict[str, Any]:
    """Scores runs on the same examples, and tests each against the first.

    Args:
        runs: Whatever `evaluate` takes, such as `graph` or `bm25`, or what `fit_seeds` wrote.
        on: A data file, a store, or examples. A store spares each run the building of graphs.
        metric: A score that each example has by itself, such as `exact_match` or `recall_at_2`.
            By default it is the data's main metric, or `recall_at_5` for retrievers.
        corpus: What `index_documents` wrote, to answer from as `evaluate` does.
        settings: Changes that every run is loaded with.

    Returns:
        The `metric`, the number of `examples`, and `runs`, a row for each.
        A row has its `name`, its `score` in percent with a 95% `interval`, the `scores` of its
        seeds, and the mean of all its `metrics`. Each row but the first also has its `difference`
        from the first, with a `difference_interval` and a paired test's `p_value`.
    """
    runs = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    if not runs:
        raise GraphQAError("There is no run to compare.")
    members = [_members(run) for run in runs]
    reading = {"split": split, "format": format, "skip_invalid": skip_invalid, "encoding": encoding}
    questions = (
        open_questions(on, **reading) if isinstance(on, str | os.PathLike) else as_questions(on)
    )
    source = open_source(corpus, device)

    def results(run: StrPath | Run) -> dict[tuple[str, int], Result]:
        """By id and by its turn among those of that id, since a store's files may repeat one."""
        pipeline, turns = open_pipeline(run, settings, device), Counter[str]()
        check_scorable(pipeline, questions)
        found = {}
        for result in results_of(pipeline, questions, source):
            turns[result.example.id] += 1
            found[result.example.id, turns[result.example.id]] = result
        return found

    found = [[results(run) for run in row] for row in members]
    every = [each for row in found for each in row]
    shared = [k for k, r in every[0].items() if r.example.answerable and all(k in e for e in every)]
    known = {key: set.intersection(*({*each[key].scores()} for each in every)) for key in shared}
    measures = {key: metric or _main_metric(every[0][key].example, known[key]) for key in shared}
    if not (scored := [key for key in shared if measures[key] in known[key]]):
        names = sorted(set().union(*known.values()))
        raise GraphQAError(
            f"No example has a score by {metric or 'the main metric'} from every run. "
            + (f"Choose --metric from {', '.join(names)}." if names else "")
        )
    if skipped := sum(1 for _ in examples_of(questions)) - len(scored):
        logger.warning("Left out %s examples that some run has no score for.", f"{skipped:,}")

    rows, first = [], None
    for run, row in zip(runs, found, strict=True):
        scores = np.array([[seed[key].scores()[measures[key]] for key in scored] for seed in row])
        sums = [totals([seed[key] for key in scored], meteor=False) for seed in row]
        names = [
            n for n in sums[0] if n not in ("examples", "by_type") and all(n in s for s in sums)
        ]
        means = {name: fmean(each[name] for each in sums) for name in names}
        name = run.settings["name"] if isinstance(run, Run) else str(run)
        rows.append({"name": name, **_summary(scores, first), "metrics": means})
        first = scores if first is None else first
    names = sorted({measures[key] for key in scored})
    return {"metric": "/".join(names), "examples": len(scored), "runs": rows}


def _main_metric(example: Example, known: set[str]) -> str:
    """The format's own, unless all runs name entities or one only retrieves."""
    return next((n for n in ("hits_at_1", main_metric(example)) if n in known), "recall_at_5")


def _members(run: StrPath | Run) -> Sequence[StrPath | Run]:
    """The runs of one row, checked before any of them has answered."""
    if isinstance(run, Run) or run in ("pretrained", *SHIPPED, *BASELINES):
        return [run]
    folder = run_folder(run)
    seeds = [] if RUN.holds(folder) else [*folder.glob(f"{SEED_PREFIX}*/")]
    if not seeds:
        RUN.read_manifest(folder, RunManifest)
        return [run]
    manifests = {seed: RUN.read_manifest(seed, RunManifest) for seed in seeds}
    seeds.sort(key=lambda seed: manifests[seed].seed)
    for seed, manifest in manifests.items():
        if not manifest.finished:
            raise GraphQAError(f"{seed} is unfinished. Run `graphqa fit --seeds` with --resume.")
        if _experiment(manifest) != _experiment(manifests[seeds[0]]):
            raise GraphQAError(
                f"{seeds[0]} and {seed} differ in their recipe or their graphs, so they make no "
                "one row. Move one of them, or name each by itself."
            )
    return seeds


def _experiment(manifest: RunManifest) -> object:
    return manifest.recipe, manifest.data_fingerprint


def _summary(scores: np.ndarray, first: np.ndarray | None) -> dict[str, Any]:
    row = {
        "score": float(scores.mean()),
        "interval": list(interval(scores)),
        "scores": scores.mean(1).tolist(),
    }
    if first is not None:
        gain, p_value = paired_test(scores, first)
        difference = float(scores.mean() - first.mean())
        row |= {"difference": difference, "difference_interval": list(gain), "p_value": p_value}
    return row
