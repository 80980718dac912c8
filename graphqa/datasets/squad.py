"""SQuAD 1.1 and 2.0, nested as published or flat as on the Hugging Face hub."""

from collections.abc import Iterable, Iterator
from typing import Any

from graphqa.datasets.fields import Answers, Text, unpacked
from graphqa.datasets.format import Format, lower_keys
from graphqa.datasets.records import Record
from graphqa.example import Document, Example
from graphqa.registry import register_format

_WRAPPERS = ("data", "examples", "questions")


@register_format("squad")
class SQuAD(Format):
    priority = -4
    metrics = ("exact_match", "f1")

    question: str
    context: str
    title: Text = ""
    answers: Answers | None = None
    plausible_answers: Any = None  # SQuAD 2.0's wrong answers, which no scorer reads

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        answers = unpacked(record.get("answers"))
        spans = answers if isinstance(answers, list) else [answers]
        has_spans = "is_impossible" in record or any(isinstance(span, dict) for span in spans)
        return has_spans and isinstance(record.get("context"), str) and "question" in record

    def to_example(self, id: str) -> Example:
        return Example(
            id=id,
            question=self.question,
            documents=(Document(title=self.title.replace("_", " "), text=self.context),),
            # Version 2.0's scorer wants an empty answer where the paragraph holds none.
            answers=() if self.answers is None else tuple(dict.fromkeys(self.answers)) or ("",),
        )


def unnested(records: Iterable[Record]) -> Iterator[Record]:
    """A record for each question, where an object wraps them as SQuAD's files do."""
    for record in records:
        fields = lower_keys(record.value)
        inner = _inner(fields) if isinstance(fields, dict) else None
        if inner is None:
            yield record
            continue
        kind, items = inner
        shared = {name: fields[name] for name in ("title", "context") if name in fields}
        yield from unnested(
            Record(
                f"{record.place}, {kind} {number}",
                shared | lower_keys(item) if isinstance(item, dict) else item,
            )
            for number, item in enumerate(items, 1)
        )


def _inner(fields: dict[str, Any]) -> tuple[str, list[Any]] | None:
    if fields.keys() & {"question", "query", "input"}:
        return None
    kinds = {"qas": "question", "paragraphs": "paragraph"} | dict.fromkeys(_WRAPPERS, "item")
    for name, kind in kinds.items():
        items = fields.get(name)
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items[:1]):
            continue
        if name != "paragraphs" or all("qas" in lower_keys(item) for item in items[:1]):
            return kind, items
    return None
