"""QAngaroo's format: WikiHop, masked WikiHop and MedHop."""

from typing import ClassVar

from graphqa.datasets.fields import Text
from graphqa.datasets.format import Format
from graphqa.example import Document, Example
from graphqa.registry import register_format


@register_format("medhop")
@register_format("wikihop")
class WikiHop(Format):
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
