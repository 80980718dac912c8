"""The papers' tables, from the official files to a table beside the published figures.

Run it again to go on after an interruption. It works under `torchrun -m benchmarks.reproduce`.
"""

import logging
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import click

from benchmarks.common import WORK, print_table
from graphqa import GraphDataset, GraphQAError, build_graphs, fit
from graphqa.cli import options
from graphqa.metrics import score
from graphqa.runtime.workers import join_workers
from graphqa.storage.formats import RUN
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


def folder_for(kind, *identity):
    return WORK / "reproduce" / f"{kind}-{sha256(repr(identity).encode()).hexdigest()[:12]}"


def graphs(path, split, recipe, settings, limit):
    """Rows whose graphs are alike share a store."""
    config = Recipe.load(recipe).updated(settings).graph_config()
    out = folder_for("store", path.resolve(), split, config)
    if not out.exists():
        build_graphs(
            path, out, recipe=recipe, settings=settings, split=split if path.is_dir() else None
        )
    return GraphDataset(out, edges=False)[:limit]


def measure(row, train, dev, settings, conceptnet, limit):
    settings = {**row.settings, **settings}
    if row.recipe == "noic-paper":
        if conceptnet is None:
            raise GraphQAError("NOIC needs --conceptnet INDEX.")
        settings["conceptnet"] = str(conceptnet)
    training = graphs(train, "train", row.recipe, settings, limit)
    testing = graphs(dev, "valid", row.recipe, settings, limit)
    # The store may have been built for another row, so this row's whole recipe is spelled out.
    recipe = Recipe.load(row.recipe).updated(settings)
    own = {role: recipe.parts[role].model_dump() for role in ("model", "training")}
    out = folder_for("run", train.resolve(), recipe.full_dict(), limit)
    run = fit(training, out, recipe=row.recipe, settings=own, resume=True)
    examples = [testing.example(i) for i in range(len(testing))]
    metrics = score([p.answer for p in run.predict(testing)], examples, meteor=False)
    name = "accuracy" if "accuracy" in metrics else "rouge_l"
    return (
        row.name,
        f"{RUN.read_fields(out)['train_examples']:,} / {len(testing):,}",
        f"{name} {metrics[name]:.1f}",
        row.published,
    )


@click.command()
@click.argument("table", type=click.Choice(list(TABLES)))
@click.argument("train", type=click.Path(exists=True, path_type=Path))
@click.argument("dev", type=click.Path(exists=True, path_type=Path), required=False)
@options.settings
@options.conceptnet
@click.option("--limit", type=click.IntRange(min=2), help="Use only so many examples of each.")
def main(table, train, dev, settings, conceptnet, limit):
    """TRAIN and DEV are WikiHop files. For NarrativeQA, give its folder once."""
    if dev is None and not train.is_dir():
        raise click.UsageError("Give the DEV file too.")
    try:
        rows = [
            measure(row, train, dev or train, settings, conceptnet, limit) for row in TABLES[table]
        ]
    except GraphQAError as error:
        raise click.ClickException(str(error)) from error
    if join_workers().is_main:
        print_table(table, ["model", "train / dev examples", "here", "published, on dev"], rows)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("graphqa").setLevel(logging.INFO)
    main()
