"""Experiments: `fit` and `compare`."""

import json
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, quoted, say

_SEED = click.IntRange(0, 2**63 - 1)


def _parse_seeds(ctx: click.Context, option: click.Parameter, text: str | None) -> list[int] | None:
    return None if text is None else [_SEED(seed, option, ctx) for seed in text.split(",")]


@click.command()
@click.argument("store", type=PATH)
@options.out("RUN")
@click.option("--valid", type=PATH, metavar="STORE", help="Else a part of STORE is held out.")
@options.recipe
@options.settings
@click.option("--seed", type=_SEED, metavar="N", help="0 unless given.")
@click.option(
    "--seeds", metavar="N,N,...", callback=_parse_seeds, help="Write RUN/seed-N for each seed."
)
@click.option(
    "--init", metavar="RUN", help="Start from its weights; graph is the shipped retriever."
)
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one.")
@options.code
@options.device
@options.overwrite
def fit(
    store: Path, out: Path, seed: int | None, seeds: list[int] | None, **arguments: Any
) -> None:
    """Train a model on a store."""
    if seeds is None:
        graphqa.fit(store, out, seed=seed, **arguments)
        say(f"Wrote {out}. Next: graphqa evaluate {quoted(out)} INPUT")
    elif seed is None:
        runs = graphqa.fit_seeds(store, out, seeds, **arguments)
        say(*(f"Wrote {run}." for run in runs), f"Next: graphqa compare {quoted(out)} --on INPUT")
    else:
        raise click.UsageError("Give either --seed or --seeds.")


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--on", type=PATH, required=True, metavar="INPUT", help="A data file or a store.")
@click.option("--metric", metavar="NAME", help="Such as exact_match. Else the data's main one.")
@options.corpus
@options.settings
@options.reading
@options.device
@options.as_json
def compare(runs: tuple[str, ...], on: Path, as_json: bool, **arguments: Any) -> None:
    """Score runs side by side, and test each against the first.

    A folder that `fit --seeds` wrote is one row.
    """
    found = graphqa.compare(runs, on, **arguments)
    if as_json:
        say(json.dumps(found))
        return
    rows = [["run", "seeds", found["metric"], "95% interval", "difference", "95% interval", "p"]]
    for run in found["runs"]:
        row = [run["name"], str(len(run["scores"])), f"{run['score']:.1f}"]
        row.append("{:.1f} to {:.1f}".format(*run["interval"]))
        if "p_value" in run:
            gain = "{:+.1f} to {:+.1f}".format(*run["difference_interval"])
            row += [f"{run['difference']:+.1f}", gain, f"{run['p_value']:.4f}"]
        rows.append(row)
    name_width, *widths = (max(map(len, cells)) for cells in zip_longest(*rows, fillvalue=""))
    for name, *cells in rows:
        say("  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]))
    say(f"On {found['examples']:,} examples.")
