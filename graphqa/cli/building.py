"""From files to graphs and passages: `build-graphs` and `search`."""

import json
from dataclasses import asdict
from pathlib import Path
from textwrap import indent
from typing import Any

import click

import graphqa
from graphqa.cli import indexing, options
from graphqa.cli.options import PATH, printable, quoted, say
from graphqa.runtime.counts import describe


@click.command("build-graphs")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
@options.out("STORE")
@options.recipe
@options.settings
@options.conceptnet
@options.knowledge
@options.corpus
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


@click.command()
@click.option("--corpus", type=PATH, required=True, metavar="CORPUS", help="What to search.")
@click.option("--question", metavar="TEXT", help="One question.")
@click.option("--input", type=PATH, metavar="INPUT", help="A file of questions.")
@click.option("--out", type=PATH, metavar="FILE", help="For INPUT's results: .jsonl or .trec.")
@click.option("--top-k", type=click.IntRange(min=1), default=5, metavar="N", help="5 unless given.")
@click.option(
    "--retriever", default="graph", metavar="R", help="graph, bm25, dense, hybrid, or a RUN."
)
@options.knowledge
@options.where
@indexing.include_ignored
@options.reading
@options.device
@options.as_json
def search(
    corpus: Path,
    question: str | None,
    input: Path | None,
    out: Path | None,
    include_ignored: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find the passages that a question needs, and how each was reached."""
    if (question is None) == (input is None) or (input is None) != (out is None):
        raise click.UsageError("Give either --question, or --input with --out.")
    if input is not None:
        if include_ignored:
            raise click.UsageError("--input needs a CORPUS. Index it with --include-ignored.")
        count = len(graphqa.search(corpus, input, out, **arguments))
        done = f"Wrote the passages of {count:,} questions to {out}."
        say(json.dumps({"questions": count, "out": str(out)}) if as_json else done)
        return
    given = {key: arguments[key] for key in ("retriever", "knowledge", "device", "encoding")}
    hits = graphqa.Corpus(corpus, include_ignored=include_ignored, **given).search(
        question or "", arguments["top_k"], where=arguments["where"]
    )
    if as_json:
        say(json.dumps({"passages": [asdict(hit) for hit in hits]}))
        return
    for rank, hit in enumerate(hits, 1):
        place = f", page {hit.page}" if hit.page else f":{hit.line}" if hit.line else ""
        source = click.style(printable(hit.source + place), fg="cyan")
        say(f"{rank}. {printable(hit.document.title)}  {source}")
        if hit.reached_from is not None:
            way = (
                f"over {printable(hit.via)}" if hit.via else "as its neighbour in place or meaning"
            )
            say(click.style(f"   reached from {hit.reached_from + 1}, {way}", dim=True))
        say(indent(printable(hit.text), "   "), "")
    if not hits:
        among = " that passes --where" * bool(arguments["where"])
        say(f"No passage{among} holds a word of the question.")
