"""LongBench, whose context is one string."""

import re
from typing import ClassVar

from graphqa.datasets.fields import Answers, Text
from graphqa.datasets.format import Format
from graphqa.example import Document, Example
from graphqa.registry import register_format

_PASSAGE = re.compile(r"^Passage\s\d+:[ \t]*\r?\n", re.MULTILINE)


@register_format("longbench")
class LongBench(Format):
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
