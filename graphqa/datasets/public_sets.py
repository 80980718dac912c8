"""The public sets whose records need no more than their fields named."""

import re
from typing import Any, ClassVar

from pydantic import AliasChoices, Field, model_validator

from graphqa.datasets.fields import (
    ANSWER_FIELDS,
    Answers,
    Choices,
    Passages,
    Text,
    labelled,
    labels_of,
    unpacked,
)
from graphqa.datasets.format import Format, lower_keys
from graphqa.example import Document, Example
from graphqa.registry import register_format

_PASSAGE = re.compile(r"^Passage\s\d+:[ \t]*\r?\n", re.MULTILINE)


@register_format("medhop")
@register_format("wikihop")
class WikiHop(Format):
    """QAngaroo's format: WikiHop, masked WikiHop and MedHop."""

    telltale_fields: ClassVar[set[str]] = {"supports"}
    priority = -2

    query: str
    supports: list[str]
    candidates: tuple[Text, ...]
    answer: Text | None = None

    def to_example(self, id: str) -> Example:
        if not self.candidates:
            raise ValueError("it has no candidates")
        relation, _, subject = " ".join(self.query.split()).partition(" ")
        return Example(
            id=id,
            question=f"{relation.replace('_', ' ')} {subject}".strip(),
            documents=tuple(Document(text=text) for text in self.supports),
            candidates=self.candidates,
            answers=(self.answer,) if self.answer else (),
            relation=relation,
            subject=subject.removesuffix("?"),  # MedHop ends its queries with one
            format="wikihop",
        )


@register_format("musique")
class MuSiQue(Format):
    """MuSiQue, and the layout that HippoRAG derives from it."""

    telltale_fields: ClassVar[set[str]] = {"paragraphs"}
    priority = -6
    metrics = ("exact_match", "f1")

    question: str
    paragraphs: Passages
    answer: Answers = Field(default=(), validation_alias=ANSWER_FIELDS)
    answer_aliases: Answers = ()
    answerable: bool = True

    def to_example(self, id: str) -> Example:
        hops, separator, _ = id.partition("__")  # such as 2hop__393218_68117
        numbers = [p.idx if isinstance(p.idx, int) else n for n, p in enumerate(self.paragraphs)]
        return Example(
            id=id,
            question=self.question,
            documents=tuple(paragraph.document for paragraph in self.paragraphs),
            document_numbers=tuple(numbers),
            answers=self.answer + self.answer_aliases if any(self.answer) else (),
            answerable=self.answerable,
            supporting=tuple(n for n, p in enumerate(self.paragraphs) if p.is_supporting),
            question_type=hops if separator else "",
        )


@register_format("squad")
class SQuAD(Format):
    """SQuAD 1.1 and 2.0, nested as published or flat as on the Hugging Face hub."""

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


@register_format("arc")
@register_format("openbookqa")
@register_format("commonsenseqa")
class CommonsenseQA(Format):
    """CommonsenseQA, OpenBookQA and ARC, as published and as on the Hugging Face hub.

    `question_concept` and OpenBookQA's `fact1` give the answer away, so neither is a field.
    """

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


@register_format("longbench")
class LongBench(Format):
    """LongBench, whose context is one string."""

    telltale_fields: ClassVar[set[str]] = {"input", "context", "answers"}
    priority = -8
    metrics = ("exact_match", "f1")

    input: str
    context: str
    answers: Answers = ()
    all_classes: tuple[Text, ...] = ()
    dataset: str = ""

    def to_example(self, id: str) -> Example:
        before, *passages = _PASSAGE.split(self.context)
        documents = [Document(text=before.strip())] if before.strip() else []
        for passage in passages:
            title, _, text = (part.strip() for part in passage.strip().partition("\n"))
            documents.append(Document(title=title, text=text) if text else Document(text=title))
        return Example(
            id=id,
            question=self.input,
            documents=tuple(documents),
            candidates=self.all_classes,
            answers=self.answers,
            question_type=self.dataset,
        )
