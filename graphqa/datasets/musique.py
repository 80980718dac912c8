"""MuSiQue, and the layout that HippoRAG derives from it."""

from typing import ClassVar

from pydantic import Field

from graphqa.datasets.fields import ANSWER_FIELDS, Answers, Passages
from graphqa.datasets.format import Format
from graphqa.example import Example
from graphqa.registry import register_format


@register_format("musique")
class MuSiQue(Format):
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
