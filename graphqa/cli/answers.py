"""Answers with their reasons: `ask`, `explain` and `demo`."""

import json
from dataclasses import asdict
from pathlib import Path
from textwrap import fill
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, say


@click.command()
@click.argument("question")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("--run", default="pretrained", metavar="RUN", help="Else the pretrained reader.")
@options.conceptnet
@options.settings
@options.code
@options.as_json
def ask(question: str, paths: tuple[Path, ...], as_json: bool, **arguments: Any) -> None:
    """Answer a question from text and Markdown files and folders."""
    found = graphqa.ask(question, paths, **arguments)
    if as_json:
        say(json.dumps(asdict(found) | {"paths": [path._asdict() for path in found.paths]}))
        return
    say(found.note or click.style(found.answer, bold=True))
    for passage in found.evidence:
        say("", click.style(passage.source, fg="cyan"), _indented(passage.text))
    if found.paths:
        say("", "Common sense:", *(_indented(" › ".join(path.concepts)) for path in found.paths))


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@click.option("--id", required=True, metavar="ID", help="The example to explain.")
@options.out("FILE.html")
@options.settings
@options.reading
@options.device
def explain(run: str, input: Path, id: str, out: Path, **arguments: Any) -> None:
    """Write a page that shows how one example is answered."""
    graphqa.explain_answer(run, input, id, out, **arguments)
    say(f"Wrote {out}. Open it in a browser.")


@click.command()
@click.option("--out", type=PATH, metavar="DIR", help="Keep the data, graphs, runs and a page.")
@options.settings
@options.code
@options.device
@options.as_json
def demo(out: Path | None, as_json: bool, **arguments: Any) -> None:
    """Generate a multi-hop set, fit a model, and show an answer."""
    found = graphqa.demo(out, **arguments)
    if as_json:
        say(json.dumps(found))
        return
    say(
        f"Accuracy on {found['examples']} new questions: {found['accuracy']:.0f}%. With the graph "
        f"off: {found['accuracy_without_graph']:.0f}%. By chance: {found['chance']:.1f}%.",
        "",
        found["question"],
        *map(_indented, found["evidence"]),
        f"Answer: {found['answer']} (gold: {found['gold']})",
    )


def _indented(text: str) -> str:
    return fill(text, 96, initial_indent="  ", subsequent_indent="  ")
