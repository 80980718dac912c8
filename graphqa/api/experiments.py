"""`fit_seeds` and `compare`: whether a difference between runs is more than luck."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch_geometric.data import Data

from graphqa import metrics
from graphqa.api.fitting import fit
from graphqa.api.predicting import answered, open_run, open_source
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.graphs.dataset import GraphDataset
from graphqa.metrics._significance import interval, paired_test
from graphqa.models.base import Model
from graphqa.storage.files import StrPath
from graphqa.storage.formats import FOLDER_FORMATS, RUN, SEED_PREFIX
from graphqa.storage.hub import run_folder
from graphqa.training.batches import Source, as_source, count_usable, examples_of
from graphqa.training.run import Device, Run, RunManifest

logger = logging.getLogger(__name__)


def fit_seeds(
    store: StrPath | GraphDataset | Sequence[Data],
    out: StrPath,
    seeds: Sequence[int],
    *,
    valid: StrPath | GraphDataset | Sequence[Data] | None = None,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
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
            resume=resume,
            overwrite=overwrite,
            device=device,
        )
    return folders


def compare(
    runs: Sequence[StrPath | Run],
    on: StrPath | GraphDataset | Sequence[Example] | Sequence[Data],
    *,
    split: str | None = None,
    format: str | None = None,
    settings: Mapping[str, Any] | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    device: Device = None,
) -> dict[str, Any]:
    """Scores runs on the same examples, and tests each against the first.

    Args:
        runs: Whatever `Run.load` takes, loaded runs, or folders that `fit_seeds` wrote.
        on: A data file, a store, or examples. A store spares each run the building of graphs.
        settings: Changes that every run is loaded with.

    Returns:
        The `metric` (the data's main one), the number of `examples`, and `runs`, a row for each.
        A row has its `name`, its `score` in percent with a 95% `interval`, the `scores` of its
        seeds, and the mean of all its `metrics`. Each row but the first also has its `difference`
        from the first, with a `difference_interval` and a paired test's `p_value`.
    """
    runs = [runs] if isinstance(runs, str | os.PathLike | Run) else runs
    if not runs:
        raise GraphQAError("There is no run to compare.")
    members = [_members(run) for run in runs]
    source: Source = (
        open_source(on, split, format, skip_invalid, encoding)
        if isinstance(on, str | os.PathLike)
        else as_source(on)
    )
    count_usable(source, lambda example: Model._objection(example, True))
    examples = list(examples_of(source))
    answers = [
        [_answers(open_run(run, settings, device), source, examples) for run in row]
        for row in members
    ]
    shared = [e for e in examples if all(id(e) in own for row in answers for own in row)]
    if not shared:
        raise GraphQAError("There is no example that every run answered.")
    if skipped := len(examples) - len(shared):
        logger.warning("Left out %s examples that some run skipped.", f"{skipped:,}")

    rows, first = [], None
    for run, row in zip(runs, answers, strict=True):
        texts = [[own[id(example)] for example in shared] for own in row]
        scores = np.array([metrics.example_scores(own, shared) for own in texts])
        name = run.settings["name"] if isinstance(run, Run) else str(run)
        rows.append({"name": name, **_summary(scores, first), "metrics": _means(texts, shared)})
        first = scores if first is None else first
    metric = "/".join(sorted({metrics.main_metric(example) for example in shared}))
    return {"metric": metric, "examples": len(shared), "runs": rows}


def _members(run: StrPath | Run) -> Sequence[StrPath | Run]:
    """The runs of one row, checked before any of them has answered."""
    if isinstance(run, Run) or run == "pretrained":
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


def _answers(run: Run, source: Source, examples: list[Example]) -> dict[int, str]:
    """By the identity of each example, since the files of one store may repeat an id."""
    if not run.model._gives_answers:
        raise GraphQAError(
            f"The recipe {run.settings['name']} gives no answers to compare. `graphqa evaluate` "
            "scores such a run."
        )
    predictions = run.predict(source)
    pairs = zip(answered(examples, predictions), predictions, strict=True)
    return {id(example): prediction.answer for example, prediction in pairs}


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


def _means(answers: list[list[str]], examples: list[Example]) -> dict[str, float]:
    found = [metrics.score(own, examples, meteor=False) for own in answers]
    names = [name for name, value in found[0].items() if isinstance(value, float)]
    return {name: float(np.mean([own[name] for own in found])) for name in names}
