"""From files to graphs and passages: `build-graphs`, `index-documents` and `search`."""

from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, quoted, say
from graphqa.runtime.counts import describe


@click.command("build-graphs")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@options.out("STORE")
@options.recipe
@options.settings
@options.conceptnet
@options.knowledge
@options.reading
@options.device
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Threads that select paths."
)
@options.overwrite
def build_graphs(inputs: tuple[Path, ...], out: Path, **arguments: Any) -> None:
    """Build the graphs that a recipe needs.

    INPUT is a data file or a NarrativeQA folder. Run it again to finish an interrupted build.
    """
    counts = graphqa.build_graphs(inputs, out, **arguments)
    say(*describe(counts), f"Wrote {out}. Next: graphqa fit {quoted(out)} --out RUN")
