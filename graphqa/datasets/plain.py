"""The plain format, for users' own data."""

from typing import Any, ClassVar

from pydantic import AliasChoices, Field, field_validator

from graphqa.datasets.format import Format, lower_keys
from graphqa.example import Document, Example
from graphqa.registry import register_format


@register_format("plain")
class Plain(Format):
    telltale_fields: ClassVar[set[str]] = {"documents"}
    priority = -1

    question: str
    documents: tuple[Document, ...]
    candidates: tuple[str, ...] = ()
    answers: tuple[str, ...] = Field(default=(), validation_alias=AliasChoices("answers", "answer"))
    supporting: tuple[int, ...] = ()

    @field_validator("documents", mode="before")
    @classmethod
    def _untitled_documents(cls, documents: Any) -> Any:
        if not isinstance(documents, list):
            return documents
        return [{"text": item} if isinstance(item, str) else lower_keys(item) for item in documents]

    @field_validator("answers", mode="before")
    @classmethod
    def _one_answer(cls, answers: Any) -> Any:
        return [answers] if isinstance(answers, str) else answers

    def to_example(self, id: str) -> Example:
        return Example(
            id=id,
            question=self.question,
            documents=self.documents,
            candidates=self.candidates,
            answers=self.answers,
            supporting=self.supporting,
        )
