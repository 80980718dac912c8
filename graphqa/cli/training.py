"""Experiments: `fit` and `compare`."""

from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, quoted, say


@click.command()
@click.argument("store", type=PATH)
@options.out("RUN")
@click.option("--valid", type=PATH, metavar="STORE", help="Else a part of STORE is held out.")
@options.recipe
@options.settings
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="0 unless given.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint, if there is one.")
@options.code
@options.device
@options.overwrite
def fit(store: Path, out: Path, **arguments: Any) -> None:
    """Train a model on a store."""
    graphqa.fit(store, out, **arguments)
    say(f"Wrote {out}. Next: graphqa evaluate {quoted(out)} INPUT")
