"""Answers, choices and documents, in the many shapes in which people export them."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from graphqa.datasets.format import composed, lower_keys
from graphqa.example import Document

ANSWER_NAMES = (
    *("answers", "answer", "golden_answers", "gold_answers", "gold_answer", "gold_ans"),
    *("correct_answer", "expected_answer", "answer_text", "ground_truth", "ground_truths"),
    *("possible_answers", "reference_answer", "reference"),
)
ANSWER_FIELDS = AliasChoices(*ANSWER_NAMES)

_PASSAGE_IDS = ("id", "_id", "passage_id", "psg_id", "docid", "doc_id")
_JSON_OPENING = re.compile(r'\s*(\[\s*[\[{"\]]|\{\s*")')


def unpacked(value: Any) -> Any:
    """Tables hold a list or an object as a string of JSON."""
    if isinstance(value, str) and _JSON_OPENING.match(value):
        with suppress(json.JSONDecodeError, RecursionError):
            return composed(json.loads(value))
    return value


def as_text(value: Any) -> Any:
    """A number or a truth value as one would write it in an answer."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")  # a column with a gap turns 1931 into 1931.0
    return value


def as_list(answers: Any) -> Any:
    """One answer or several, each of which may be an object as SQuAD's and TriviaQA's are."""
    answers = lower_keys(unpacked(answers))
    if isinstance(answers, dict) and "value" in answers:
        return [answers["value"], *as_list(answers.get("aliases", []))]
    if isinstance(answers, dict):
        answers = answers.get("text", answers)
    if not isinstance(answers, list | tuple):
        return [answers]
    return [
        lower_keys(item).get("text", item) if isinstance(item, dict) else item for item in answers
    ]


def as_rows(table: Any) -> Any:
    """The Hugging Face hub turns a list of objects into an object of lists."""
    table = unpacked(table)
    if isinstance(table, dict) and table and all(isinstance(c, list) for c in table.values()):
        if len({len(column) for column in table.values()}) > 1:
            raise ValueError(f"its lists {', '.join(table):.60} differ in length")
        table = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return list(map(lower_keys, table)) if isinstance(table, list) else table


Text = Annotated[str, BeforeValidator(as_text)]
Answers = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _as_passages(documents: Any) -> Any:
    documents = as_rows(documents)
    if isinstance(documents, str) or (isinstance(documents, dict) and "text" in documents):
        documents = [documents]
    return list(map(_as_passage, documents)) if isinstance(documents, list) else documents


def _as_passage(item: Any) -> Any:
    if not isinstance(item, dict):
        return {"text": item} if isinstance(item, str) else item
    names = ("text", "paragraph_text", "contents", "content", "page_content", "fact")
    return lower_keys(item | {"text": next((item[name] for name in names if name in item), None)})


class Passage(BaseModel):
    """A document as a file has it, with its gold label."""

    text: Text
    title: Text = ""
    is_supporting: bool = False
    idx: Any = None

    @property
    def document(self) -> Document:
        return Document(title=self.title, text=self.text)


class GoldPassage(Passage):
    """A relevant passage of a collection, which its id alone may stand for."""

    text: Text = ""
    id: Text = Field(default="", validation_alias=AliasChoices(*_PASSAGE_IDS))
    grade: float = 1

    @property
    def document(self) -> Document:
        if not (self.text or self.title or self.id):
            raise ValueError("a relevant passage has no text, title or id")
        return Document(title=self.title, text=self.text, id=self.id)


Passages = Annotated[tuple[Passage, ...], BeforeValidator(_as_passages)]
GoldPassages = Annotated[tuple[GoldPassage, ...], BeforeValidator(_as_passages)]


def _as_choices(choices: Any) -> Any:
    choices = unpacked(choices)
    rows = as_rows(choices)
    if isinstance(rows, dict):
        return list(rows.items())
    if not isinstance(rows, list):
        return rows
    return [
        (row.get("label", ""), row.get("text", row)) if isinstance(row, dict) else ("", row)
        for row in rows
    ]


Choices = Annotated[tuple[tuple[Text, Text], ...], BeforeValidator(_as_choices)]
"""The label, which may be empty, and the text of each choice."""


def labels_of(choices: Sequence[tuple[str, str]]) -> tuple[str, ...]:
    """The choices' own labels, or else letters while the alphabet lasts."""
    if all(label for label, _ in choices):
        return tuple(label for label, _ in choices)
    return tuple(ascii_uppercase[: len(choices)]) if len(choices) <= 26 else ()


def labelled(answer: str, labels: Sequence[str]) -> int | None:
    """The position of the choice that `B`, `b`, `(B)` or `B.` stands for."""
    wanted = answer.strip().removeprefix("(").rstrip(").:").casefold()
    return next((n for n, label in enumerate(labels) if label.casefold() == wanted), None)
