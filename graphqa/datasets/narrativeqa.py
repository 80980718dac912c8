"""NarrativeQA's summaries task, in the layout of its official repository."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from graphqa.datasets.fields import ANSWER_FIELDS, Answers
from graphqa.datasets.format import Format
from graphqa.datasets.records import Record, column_name, opening_of, table_rows, under_header
from graphqa.errors import GraphQAError
from graphqa.example import Document, Example
from graphqa.registry import register_format

logger = logging.getLogger(__name__)

_SUMMARIES = ("third_party/wikipedia/summaries.csv", "summaries.csv")
_HEADER = re.compile(r"(^|[,;\t|])\W*document[_ ]id\W*([,;\t|]|$)", re.IGNORECASE)


@register_format("narrativeqa")
class NarrativeQA(Format):
    telltale_fields: ClassVar[set[str]] = {"question", "summary"}
    priority = -7
    main_metric = "rouge_l"

    question: str
    summary: str
    answers: Answers = Field(default=(), validation_alias=ANSWER_FIELDS)

    def to_example(self, id: str) -> Example:
        return Example(
            id=id,
            question=self.question,
            documents=(Document(text=self.summary),),
            answers=self.answers,
        )


def is_narrativeqa(path: Path, encoding: str | None) -> bool:
    """Whether it is a folder with `qaps.csv`, or a table of such questions under any name."""
    if path.is_dir():
        return (path / "qaps.csv").is_file()
    if path.suffix.lower() != ".csv":
        return False
    headers = filter(_HEADER.search, opening_of(path, encoding).lower().splitlines())
    columns = set(re.findall(r"\w+", next(headers, "")))
    return "set" in columns and bool(columns & {"question", "question_tokenized"})


def read_narrativeqa(path: Path, split: str | None, encoding: str | None) -> Iterator[Record]:
    """Joins `qaps.csv`, or the folder that holds it, with the summaries."""
    questions = path / "qaps.csv" if path.is_dir() else path
    found = [file for name in _SUMMARIES if (file := questions.parent / name).is_file()]
    if not found:
        raise GraphQAError(
            f"{questions} holds NarrativeQA's questions, but {_SUMMARIES[0]} is not beside it. "
            "Run `graphqa download narrativeqa`."
        )
    summaries = {}
    for row in _rows(found[0], "summary", encoding):
        if row.problem:
            raise GraphQAError(f"{found[0]}, {row.place}: {row.problem}.")
        summaries[row.value["document_id"]] = _column(row.value, "summary")

    rows = list(_rows(questions, "question", encoding))
    sizes = Counter(row.value["set"].lower() for row in rows if not row.problem)
    splits = sorted(sizes)
    split = split.lower() if split else splits[0] if len(splits) == 1 else None
    if splits and split not in splits:
        raise GraphQAError(f"{questions} holds {', '.join(splits)}. Choose one with --split.")
    if others := [f"{sizes[name]:,} of {name!r}" for name in splits if name != split]:
        logger.info("%s: questions of other splits are left: %s.", questions, ", ".join(others))
    asked: Counter[str] = Counter()
    for row in rows:
        if row.problem:
            yield row
        elif row.value["set"].lower() == split:
            story = row.value["document_id"]
            asked[story] += 1
            answers = [_column(row.value, "answer1"), _column(row.value, "answer2")]
            fields = {
                "id": f"{story}-{asked[story]}",
                "question": _column(row.value, "question"),
                "summary": summaries.get(story),
                "answers": [answer for answer in answers if answer],
            }
            missing = f"its story {story} has no summary in {found[0]}"
            yield Record(row.place, fields, "" if fields["summary"] else missing)


def _column(row: dict[str, str], name: str) -> str:
    """The tokenised columns come first: published scores are computed on them."""
    return row.get(f"{name}_tokenized") or row.get(name, "")


def _rows(path: Path, text_column: str, encoding: str | None) -> Iterator[Record]:
    rows = table_rows(path, encoding)
    headers = (list(map(column_name, cells)) for _, cells in rows)
    columns = next((names for names in headers if "document_id" in names), [])
    if "set" not in columns or not {text_column, f"{text_column}_tokenized"} & {*columns}:
        raise GraphQAError(
            f"{path} has no header row with document_id, set and {text_column}: it is empty, an "
            "HTML page or another file. Run `graphqa download narrativeqa`."
        )
    return under_header(columns, rows)
