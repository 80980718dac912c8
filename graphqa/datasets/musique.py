"""MuSiQue."""

from typing import ClassVar

from pydantic import BaseModel

from graphqa.datasets.format import Format
from graphqa.example import Document, Example
from graphqa.registry import register_format


class _Paragraph(BaseModel):
    title: str
    paragraph_text: str
    is_supporting: bool = False


@register_format("musique")
class MuSiQue(Format):
    telltale_fields: ClassVar[set[str]] = {"paragraphs"}
    priority = -5
    metrics = ("exact_match", "f1")

    question: str
    paragraphs: list[_Paragraph]
    answer: str = ""
    answer_aliases: tuple[str, ...] = ()
    answerable: bool = True

    def to_example(self, id: str) -> Example:
        if not self.answerable:
            raise ValueError("it is unanswerable, and only MuSiQue-Ans questions can be scored")
        hops, separator, _ = id.partition("__")  # such as 2hop__393218_68117
        return Example(
            id=id,
            question=self.question,
            documents=tuple(
                Document(title=p.title, text=p.paragraph_text) for p in self.paragraphs
            ),
            answers=(self.answer, *self.answer_aliases) if self.answer else (),
            supporting=tuple(i for i, p in enumerate(self.paragraphs) if p.is_supporting),
            question_type=hops if separator else "",
        )
