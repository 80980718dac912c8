"""Files of predictions."""

from collections.abc import Sequence
from pathlib import Path

from graphqa.datasets.format import lower_keys
from graphqa.datasets.records import MAX_RECORD_CHARACTERS, read_records
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.storage.files import StrPath, open_text


def read_answers(path: Path, examples: Sequence[Example], gold: StrPath) -> list[str]:
    if not path.is_file():
        raise GraphQAError(f"{path} is no file.")
    with open_text(path) as file:
        lines = [line.strip() for line in iter(lambda: file.readline(MAX_RECORD_CHARACTERS), "")]
    opening = "".join("".join(lines[:100])[:100].split())
    if opening.startswith(('{"', '[{"')):
        answers = _by_id(path, examples, gold)
    else:
        answers = _by_line(lines, len(examples))
    if len(answers) != len(examples):
        raise GraphQAError(
            f"{path} has {len(answers):,} predictions, and {gold} has {len(examples):,} examples. "
            "Give one for each, and check --split."
        )
    return answers


def _by_line(lines: list[str], expected: int) -> list[str]:
    """A blank line is an empty answer, unless the count shows that it is only a blank line."""
    filled = [line for line in lines if line]
    if len(filled) == expected:
        return filled
    return lines if any(lines[expected:]) else lines[:expected]


def _by_id(path: Path, examples: Sequence[Example], gold: StrPath) -> list[str]:
    pairs = []
    for record in read_records(path):
        fields = lower_keys(record.value)
        if not isinstance(fields, dict) or not isinstance(fields.get("answer"), str):
            cause = record.problem or "it needs an 'id', and an 'answer' that is text"
            raise GraphQAError(f"{path}, {record.place}: {cause}.")
        pairs.append((str(fields["id"]) if "id" in fields else None, fields["answer"]))
    ids, wanted = [id for id, _ in pairs], [example.id for example in examples]
    if ids in (wanted, [None] * len(ids)):
        return [answer for _, answer in pairs]
    answer_of, known = dict(pairs), set(wanted)
    missing = [id for id in wanted if id not in answer_of]
    unknown = [id for id in ids if id not in known]
    repeated = len(ids) - len(answer_of)
    if missing or unknown or repeated or len(ids) != len(wanted):
        first = "".join(f" The first is '{id}'." for id in (missing + unknown)[:1])
        raise GraphQAError(
            f"{path} has {len(ids):,} predictions for the {len(wanted):,} examples of {gold}: "
            f"{len(missing):,} ids are missing, {len(unknown):,} unknown and {repeated:,} "
            f"repeated.{first}"
        )
    return [answer_of[id] for id in wanted]
