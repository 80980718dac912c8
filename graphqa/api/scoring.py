"""`score`: anyone's predictions against the gold answers."""

from pathlib import Path
from typing import Any

from graphqa.datasets.examples import read_examples
from graphqa.datasets.predictions import read_predictions
from graphqa.metrics import score_predictions
from graphqa.storage.files import StrPath


def score(
    predictions: StrPath,
    gold: StrPath,
    *,
    split: str | None = None,
    format: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    aliases: StrPath | None = None,
) -> dict[str, Any]:
    """Scores a file of predictions: ids with answers, a leaderboard's own, or an answer a line.

    Args:
        encoding: That of whichever of the two files is not in UTF-8 or UTF-16.
        aliases: 2WikiMultihopQA's `id_aliases.json`, for the figures of its scorer's version 1.1.
    """
    examples = read_examples(
        gold,
        split=split,
        format=format,
        skip_invalid=skip_invalid,
        encoding=encoding,
        aliases=aliases,
    )
    return score_predictions(*read_predictions(Path(predictions), list(examples), gold, encoding))
