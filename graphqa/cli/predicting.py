"""From a run to scores: `predict`, `evaluate` and `score`."""

from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, say, say_metrics

_retriever = click.option(
    "--retriever", metavar="R", help="graph (the default), bm25, dense, hybrid, or a RUN."
)
_aliases = click.option(
    "--aliases", type=PATH, metavar="FILE", help="2WikiMultihopQA's id_aliases.json."
)


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@options.out("FILE.jsonl")
@click.option(
    "--leaderboard", is_flag=True, help="Write the file that the data set's scorer takes."
)
@options.corpus
@_retriever
@options.knowledge
@options.conceptnet
@options.settings
@options.reading
@options.device
def predict(run: str, input: Path, out: Path, **arguments: Any) -> None:
    """Answer each example of a data file or a store.

    RUN is what fit wrote, or the word pretrained. With --corpus, the answers come from its passages
    and not from each example's own documents.
    """
    predictions = graphqa.predict(run, input, out, **arguments)
    say(f"Wrote {len(predictions):,} answers to {out}.")


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@options.corpus
@_retriever
@options.knowledge
@options.conceptnet
@_aliases
@options.settings
@options.reading
@options.device
@options.as_json
def evaluate(run: str, input: Path, as_json: bool, **arguments: Any) -> None:
    """Answer each example, and score the answers.

    With --corpus, or if RUN is a retriever, it gives the recall of the supporting passages.
    """
    say_metrics(graphqa.evaluate(run, input, **arguments), as_json)


@click.command()
@click.argument("predictions", type=PATH)
@click.argument("gold", type=PATH)
@_aliases
@options.reading
@options.as_json
def score(predictions: Path, gold: Path, as_json: bool, **arguments: Any) -> None:
    """Score anyone's predictions.

    PREDICTIONS holds ids with answers, a leaderboard's own file, or one answer a line in GOLD's
    order.
    """
    say_metrics(graphqa.score(predictions, gold, **arguments), as_json)
