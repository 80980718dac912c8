"""`score`: anyone's predictions against the gold answers."""

from pathlib import Path
from typing import Any

from graphqa import metrics
from graphqa.datasets.examples import read_examples
from graphqa.datasets.predictions import read_answers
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
    """Scores JSON Lines with `id` and `answer`, or a text file of one answer a line, in order."""
    examples = list(
        read_examples(
            gold,
            split=split,
            format=format,
            skip_invalid=skip_invalid,
            encoding=encoding,
            aliases=aliases,
        )
    )
    return metrics.score(read_answers(Path(predictions), examples, gold), examples)
