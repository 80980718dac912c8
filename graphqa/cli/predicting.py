"""From a run to scores: `predict`, `evaluate` and `score`."""

from pathlib import Path
from typing import Any

import click

import graphqa
from graphqa.cli import options
from graphqa.cli.options import PATH, say, say_metrics


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@options.out("FILE.jsonl")
@options.settings
@options.reading
@options.device
def predict(run: str, input: Path, out: Path, **arguments: Any) -> None:
    """Answer each example of a data file or a store."""
    predictions = graphqa.predict(run, input, out, **arguments)
    say(f"Wrote {len(predictions):,} answers to {out}.")


@click.command()
@click.argument("run")
@click.argument("input", type=PATH)
@options.settings
@options.reading
@options.device
@options.as_json
def evaluate(run: str, input: Path, as_json: bool, **arguments: Any) -> None:
    """Answer each example, and score the answers."""
    say_metrics(graphqa.evaluate(run, input, **arguments), as_json)


@click.command()
@click.argument("predictions", type=PATH)
@click.argument("gold", type=PATH)
@options.reading
@options.as_json
def score(predictions: Path, gold: Path, as_json: bool, **arguments: Any) -> None:
    """Score anyone's predictions.

    PREDICTIONS holds JSON Lines with id and answer, or one answer a line in GOLD's order.
    """
    say_metrics(graphqa.score(predictions, gold, **arguments), as_json)
