"""`fit_seeds` and `compare`: whether a difference between runs is more than luck."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from torch_geometric.data import Data

from graphqa.api.fitting import fit
from graphqa.api.predicting import _answerer, answered, open_source
from graphqa.api.retrieving import with_recall
from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction
from graphqa.graphs.dataset import GraphDataset
from graphqa.metrics._significance import interval, paired_test
from graphqa.metrics.scoring import answer_scores, main_metric, score_predictions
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
        runs: Whatever `Run.load` takes, loaded runs, or folders that `fit_seeds` wrote.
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
    source: Source = (
        open_source(on, split, format, skip_invalid, encoding)
        if isinstance(on, str | os.PathLike)
        else as_source(on)
    )
    examples = list(examples_of(source))

    def predict(run: StrPath | Run) -> _Predicted:
        loaded, answer = _answerer(run, settings, device, corpus, None, None)
        if loaded.model.gives_answers:
            named = source if isinstance(on, str | os.PathLike) else examples
            count_usable(named, lambda example: Model.objection(example, True))
        return _Predicted(answer(source), examples, loaded.model.gives_answers)

    found = [[predict(run) for run in row] for row in members]
    every = [own for row in found for own in row]
    shared = [example for example in examples if all(own.has(example) for own in every)]
    measures = {id(e): metric or _main_metric(e, every) for e in shared}
    scored = [e for e in shared if all(measures[id(e)] in own.scores(e) for own in every)]
    if not scored:
        known = set.intersection(*({n for e in shared for n in own.scores(e)} for own in every))
        raise GraphQAError(
            f"No example has a score by {metric or 'the main metric'} from every run. "
            + (f"Choose --metric from {', '.join(sorted(known))}." if known else "")
        )
    if skipped := len(examples) - len(scored):
        logger.warning("Left out %s examples that some run has no score for.", f"{skipped:,}")

    rows, first = [], None
    for run, row in zip(runs, found, strict=True):
        scores = np.array([[own.scores(e)[measures[id(e)]] for e in scored] for own in row])
        totals = [own.totals(scored) for own in row]
        means = {name: fmean(own[name] for own in totals) for name in totals[0]}
        name = run.settings["name"] if isinstance(run, Run) else str(run)
        rows.append({"name": name, **_summary(scores, first), "metrics": means})
        first = scores if first is None else first
    names = sorted({measures[id(example)] for example in scored})
    return {"metric": "/".join(names), "examples": len(scored), "runs": rows}


class _Predicted:
    """One run's predictions, by the identity of each example: a store's files may repeat an id."""

    def __init__(
        self, predictions: list[Prediction], examples: list[Example], gives_answers: bool
    ) -> None:
        self.gives_answers = gives_answers
        pairs = list(zip(predictions, answered(examples, predictions), strict=True))
        self._predictions = {id(example): prediction for prediction, example in pairs}
        self._scores = {id(example): self._measure(own, example) for own, example in pairs}

    def has(self, example: Example) -> bool:
        return example.answerable and id(example) in self._scores

    def scores(self, example: Example) -> dict[str, float]:
        return self._scores[id(example)]

    def totals(self, examples: list[Example]) -> dict[str, float]:
        own = [self._predictions[id(example)] for example in examples]
        scores = score_predictions(own, examples, meteor=False) if self.gives_answers else {}
        found = with_recall(scores, own, examples)
        return {name: found[name] for name in found if name not in ("examples", "by_type")}

    def _measure(self, prediction: Prediction, example: Example) -> dict[str, float]:
        scored = self.gives_answers and example.answerable
        fractions = answer_scores(prediction, example) if scored else {}
        recalls = {n: x for n, x in vars(prediction).items() if n.startswith("recall_at_")}
        return {name: 100 * x for name, x in fractions.items()} | {
            name: x for name, x in recalls.items() if x is not None
        }


def _main_metric(example: Example, runs: list[_Predicted]) -> str:
    """The format's own, unless all runs name entities or one only retrieves."""
    shared = set.intersection(*(set(run.scores(example)) for run in runs))
    return next((n for n in ("hits_at_1", main_metric(example)) if n in shared), "recall_at_5")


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
