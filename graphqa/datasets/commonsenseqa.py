"""CommonsenseQA, OpenBookQA and ARC, as published and as on the Hugging Face hub."""

from typing import Any

from pydantic import AliasChoices, Field, model_validator

from graphqa.datasets.fields import Choices, Text, labelled, labels_of, unpacked
from graphqa.datasets.format import Format, lower_keys
from graphqa.example import Example
from graphqa.registry import register_format


@register_format("arc")
@register_format("openbookqa")
@register_format("commonsenseqa")
class CommonsenseQA(Format):
    """`question_concept` and OpenBookQA's `fact1` give the answer away, so neither is a field."""

    priority = -9

    question: str = Field(validation_alias=AliasChoices("stem", "question_stem", "question"))
    choices: Choices
    answerkey: Text = ""

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        nested = isinstance(unpacked(record.get("question")), dict)
        keyed = {"choices", "answerkey"} <= record.keys() and "context" not in record
        return nested or keyed or "question_stem" in record

    @model_validator(mode="before")
    @classmethod
    def _unnest(cls, fields: Any) -> Any:
        question = unpacked(fields.get("question"))
        return fields | lower_keys(question) if isinstance(question, dict) else fields

    def to_example(self, id: str) -> Example:
        if not self.choices:
            raise ValueError("it has no choices")
        labels, texts = labels_of(self.choices), tuple(text for _, text in self.choices)
        position = labelled(self.answerkey, labels)
        if self.answerkey and position is None:
            raise ValueError(f"its answerKey {self.answerkey!r:.60} is none of {', '.join(labels)}")
        return Example(
            id=id,
            question=self.question,
            candidates=texts,
            candidate_labels=labels,
            answers=() if position is None else (texts[position],),
            format="commonsenseqa",
        )
