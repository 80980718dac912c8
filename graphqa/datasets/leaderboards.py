"""Predictions in the file that each data set's own scorer takes."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.example import Example, Prediction, canonical
from graphqa.storage.files import StrPath, write_atomically

_FORMULA = re.compile(r"(?!-?\d+\Z)'*\s*[=+\-@＝＋－＠]")

_Pairs = list[tuple[Prediction, Example]]


def write_leaderboard(
    path: StrPath, predictions: Sequence[Prediction], examples: Sequence[Example]
) -> None:
    """Writes one prediction for each example, in the layout of the examples' data set."""
    if len(predictions) != len(examples):
        raise GraphQAError(
            f"There are {len(predictions):,} predictions for {len(examples):,} examples."
        )
    check_leaderboard(examples)
    text = _LAYOUTS[examples[0].format](list(zip(predictions, examples, strict=True)))
    write_atomically(Path(path), text.encode())


def check_leaderboard(examples: Sequence[Example]) -> None:
    """Refuses examples that have no leaderboard file, which is known before any is answered."""
    formats = sorted({example.format for example in examples})
    if len(formats) != 1 or formats[0] not in _LAYOUTS:
        raise GraphQAError(
            f"A leaderboard's file is written for examples of one of {', '.join(_LAYOUTS)}, and "
            f"these are of {' and '.join(formats) or 'none'}. Write JSON Lines instead."
        )


def write_trec_run(
    path: StrPath, rankings: Iterable[tuple[str, Iterable[tuple[str, float]]]], tag: str = "graphqa"
) -> None:
    """Writes each question's id with its passages' ids and scores, best first, for `trec_eval`.

    A passage that was cut into several is written once. Spaces in an id become `%20`.
    """
    lines = []
    for question, hits in rankings:
        written: set[str] = set()
        last = np.float32("inf")
        for id, score in hits:
            if id not in written:
                written.add(id)
                # trec_eval ignores the ranks, reads single precision and breaks ties by id.
                last = min(np.float32(score), np.nextafter(last, np.float32("-inf")))
                cells = (question, "Q0", id, str(len(written)), str(last), tag)
                lines.append(
                    " ".join(re.sub(r"\s", lambda m: quote(m[0]), c) or "-" for c in cells)
                )
    write_atomically(Path(path), "".join(f"{line}\n" for line in lines).encode())


def _answers(pairs: _Pairs) -> dict[str, str]:
    return {example.id: prediction.answer or "" for prediction, example in pairs}


def _hotpotqa(pairs: _Pairs) -> dict[str, Any]:
    facts = {
        example.id: [(example.documents[d].title, s) for d, s in prediction.sentences or ()]
        for prediction, example in pairs
    }
    return {"answer": _answers(pairs), "sp": facts}


def _two_wiki(pairs: _Pairs) -> dict[str, Any]:
    return _hotpotqa(pairs) | {"evidence": {e.id: p.triples or () for p, e in pairs}}


def _musique(pairs: _Pairs) -> str:
    lines = []
    for prediction, example in pairs:
        numbers = example.document_numbers or range(len(example.documents))
        fields = {
            "id": example.id,
            "predicted_answer": prediction.answer or "",
            "predicted_support_idxs": [numbers[d] for d in prediction.cited_documents],
            "predicted_answerable": bool(prediction.answer),
        }
        lines.append(_json(fields))
    return "".join(lines)


def _labels(pairs: _Pairs) -> str:
    text = io.StringIO()
    for prediction, example in pairs:
        choices = [*map(canonical, example.candidates)]
        label_of = dict(zip(choices[::-1], example.candidate_labels[::-1], strict=False))
        label = label_of.get(canonical(prediction.answer or ""), "")
        csv.writer(text, lineterminator="\n").writerow(map(_as_text, [example.id, label]))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell such as `=1+1`, but shows it as text after an apostrophe."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _json(value: object) -> str:
    # ASCII, since the scorers open their files in whichever encoding the machine has.
    return json.dumps(value) + "\n"


_LAYOUTS: dict[str, Callable[[_Pairs], str]] = {
    "hotpotqa": lambda pairs: _json(_hotpotqa(pairs)),
    "2wiki": lambda pairs: _json(_two_wiki(pairs)),
    "musique": _musique,
    "wikihop": lambda pairs: _json(_answers(pairs)),
    "squad": lambda pairs: _json(_answers(pairs)),
    "commonsenseqa": _labels,
}
