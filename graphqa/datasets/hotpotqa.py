"""HotpotQA, and 2WikiMultihopQA, which adds fields to its format."""

from typing import Any, ClassVar

from pydantic import field_validator

from graphqa.datasets.format import Format
from graphqa.example import Document, Example
from graphqa.registry import register_format


@register_format("hotpotqa")
class HotpotQA(Format):
    telltale_fields: ClassVar[set[str]] = {"context"}
    priority = -4
    metrics = ("exact_match", "f1")

    question: str
    context: list[tuple[str, list[str]]]
    answer: str = ""
    supporting_facts: tuple[tuple[str, int], ...] = ()
    type: str = ""

    @field_validator("context", "supporting_facts", mode="before")
    @classmethod
    def _columns_to_pairs(cls, pairs: Any) -> Any:
        """The copies on the Hugging Face hub hold two columns instead of a list of pairs."""
        if isinstance(pairs, dict) and [type(column) for column in pairs.values()] == [list, list]:
            columns = sorted(pairs, key=lambda column: column != "title")
            return list(zip(*(pairs[column] for column in columns), strict=True))
        return pairs

    def to_example(self, id: str) -> Example:
        documents = tuple(
            Document(title=title, text=" ".join(sentence.strip() for sentence in sentences))
            for title, sentences in self.context
        )
        titles = {title for title, _ in self.supporting_facts}
        return Example(
            id=id,
            question=self.question,
            documents=documents,
            answers=(self.answer,) if self.answer else (),
            supporting=tuple(i for i, document in enumerate(documents) if document.title in titles),
            question_type=self.type,
        )


@register_format("2wiki")
class TwoWiki(HotpotQA):
    telltale_fields: ClassVar[set[str]] = {"context", "evidences"}
    priority = -3
