"""The papers' tables, from the official files to a table beside the published figures.

Run it again to go on after an interruption. It works under `torchrun -m benchmarks.reproduce`.
"""

import logging
import time
from dataclasses import dataclass, field
from datetime import timedelta
from hashlib import sha256
from itertools import islice
from pathlib import Path
from statistics import fmean, stdev

import click

from benchmarks.common import WORK, print_table
from graphqa import GraphDataset, GraphQAError, Run, fit_seeds, info, read_examples
from graphqa.cli import options
from graphqa.graphs.builder import build
from graphqa.graphs.store import write_store
from graphqa.metrics import score
from graphqa.runtime.workers import join_workers
from graphqa.training.recipe import Recipe


@dataclass
class Row:
    name: str
    recipe: str
    published: str = ""  # blank where we have no source for the figure
    settings: dict = field(default_factory=dict)


ON_WIKIHOP = {"max_context_tokens": 1300, "batch_size": 16}
TABLES = {
    "bag": [Row("BAG", "bag-paper", "66.5")],
    "bag-masked": [Row("BAG", "bag-paper")],
    "bag-ablations": [
        Row("BAG", "bag-paper", "66.5"),
        Row("no attention", "bag-paper", settings={"attention": "none"}),
        Row("one-way attention", "bag-paper", settings={"attention": "one-way"}),
        Row("no R-GCN", "bag-paper", settings={"hops": 0}),
        Row("one edge type", "bag-paper", settings={"edge_types": 1}),
        Row("no tags", "bag-paper", settings={"use_tags": False}),
        Row("no contextual vectors", "bag-paper", settings={"use_contextual": False}),
    ],
    "noic-narrativeqa": [
        Row("MHPGM", "mhpgm-paper", "48.10 (the authors' later release)"),
        Row("MHPGM + NOIC", "noic-paper", "51.70 (that release; the paper has 44.16 on test)"),
    ],
    "noic-ablations": [
        Row("MHPGM", "mhpgm-paper", "48.10 (the authors' later release)"),
        Row("one cell", "mhpgm-paper", settings={"cells": 1}),
        Row("no contextual vectors", "mhpgm-paper", settings={"use_contextual": False}),
        Row("no self-attention", "mhpgm-paper", settings={"self_attention": False}),
        Row("NOIC, random relations", "noic-paper", settings={"strategy": "random"}),
        Row("NOIC, single hops", "noic-paper", settings={"strategy": "single-hop"}),
    ],
    "noic-wikihop": [
        Row("MHPGM", "mhpgm-paper", "56.2", ON_WIKIHOP),
        Row("MHPGM + NOIC", "noic-paper", "58.5", ON_WIKIHOP),
    ],
}


class Trial(list):
    """A few examples, which `write_store` takes as it does those of a file."""

    skipped, skip_invalid = 0, False

    def __str__(self):
        return "the trial"


def folder_for(kind, *identity):
    return WORK / "reproduce" / f"{kind}-{sha256(repr(identity).encode()).hexdigest()[:12]}"


def graphs(path, split, recipe, limit):
    """The store of the first `limit` examples, and how many times larger the whole one would be.

    Rows whose graphs are alike share a store.
    """
    config = recipe.graph_config()
    out = folder_for("store", path.resolve(), split, config, limit)
    examples = read_examples(path, split=split if path.is_dir() else None)
    if not out.exists():
        chosen = Trial(islice(examples, limit)) if limit else examples
        workers = join_workers()
        write_store(chosen, out, config, recipe.full_dict(), workers, jobs=1, overwrite=False)
    store = GraphDataset(out, edges=False)
    return store, sum(1 for _ in examples) / len(store) if limit else 1


def examples_in(store):
    return [store.example(i) for i in range(len(store))]


def timed(job, *arguments):
    started = time.monotonic()
    return job(*arguments), time.monotonic() - started


def store_cost(store, scale, builder):
    """Its graphs are built again, to leave out the time that encoders take to load."""
    _, seconds = timed(lambda: list(build(builder, examples_in(store), storing=True)))
    return seconds * scale, info(store.folder)["bytes"] * scale


def measure(row, train, dev, settings, conceptnet, limit, seeds, costs):
    """The row's cells. In a trial, `costs` gets each folder's seconds and bytes at full size."""
    settings = {**row.settings, **settings}
    if row.recipe == "noic-paper":
        if conceptnet is None:
            raise GraphQAError("NOIC needs --conceptnet INDEX.")
        settings["conceptnet"] = str(conceptnet)
    recipe = Recipe.load(row.recipe).updated(settings)
    stores = graphs(train, "train", recipe, limit), graphs(dev, "valid", recipe, limit)
    (training, train_scale), (testing, test_scale) = stores
    # The store may have been built for another row, so this row's whole recipe is spelled out.
    own = {role: recipe.parts[role].model_dump() for role in ("model", "training")}
    out = folder_for("runs", train.resolve(), recipe.full_dict(), limit)
    examples, scores = examples_in(testing), []
    name = "accuracy" if examples[0].candidates else "rouge_l"
    for folder in fit_seeds(training, out, seeds, recipe=row.recipe, settings=own, resume=True):
        run, facts = Run.load(folder), info(folder)
        predictions, seconds = timed(run.predict, testing)
        scores.append(score([p.answer for p in predictions], examples, meteor=False)[name])
        seconds = seconds * test_scale + facts["training_seconds"] * train_scale
        costs[folder] = seconds, facts["bytes"]
    for store, scale in stores:
        if limit and store.folder not in costs:
            costs[store.folder] = store_cost(store, scale, run.builder)
    spread = f" ± {stdev(scores):.1f}" if len(scores) > 1 else ""
    sizes = f"{facts['train_examples']:,} / {len(testing):,}"
    return row.name, sizes, f"{name} {fmean(scores):.1f}{spread}", row.published


@click.command()
@click.argument("table", type=click.Choice(list(TABLES)))
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("dev", type=click.Path(exists=True, path_type=Path), required=False)
@options.settings
@options.conceptnet
@click.option(
    "--limit",
    type=click.IntRange(min=2),
    help="A trial on so many examples of each, which estimates the whole run's time and disk.",
)
@click.option(
    "--seeds",
    metavar="N,N,...",
    default="0",
    callback=lambda _, __, text: [click.IntRange(min=0)(seed) for seed in text.split(",")],
    help="Train each row once for each, and give their mean and standard deviation.",
)
def main(table, train, dev, **arguments):
    """TRAIN and DEV are WikiHop files. For NarrativeQA, give its folder once."""
    if dev is None and not train.is_dir():
        raise click.UsageError("Give the DEV file too.")
    costs = {}
    try:
        rows = [
            measure(row, train, dev or train, **arguments, costs=costs) for row in TABLES[table]
        ]
    except GraphQAError as error:
        raise click.ClickException(str(error)) from error
    if join_workers().is_main:
        print_table(table, ["model", "train / dev examples", "here", "published, on dev"], rows)
        if arguments["limit"]:
            seconds, size = map(sum, zip(*costs.values(), strict=True))
            print(
                f"\nWithout --limit, this command would take about "
                f"{timedelta(seconds=round(seconds))} here, and {size / 1e6:,.1f} MB of disk."
            )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("graphqa").setLevel(logging.INFO)
    main()
