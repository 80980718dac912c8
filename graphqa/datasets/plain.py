"""The plain format, for users' own data and for exports that are close to it."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import AliasChoices, BeforeValidator, Field, model_validator

from graphqa.datasets.fields import (
    ANSWER_FIELDS,
    Answers,
    Choices,
    GoldPassages,
    Passages,
    Text,
    as_list,
    as_text,
    labelled,
    labels_of,
    unpacked,
)
from graphqa.datasets.format import Format
from graphqa.example import Example, canonical
from graphqa.registry import register_format

QUESTION_FIELDS = ("question", "query", "question_text", "user_input")
_DOCUMENT_FIELDS = (
    *("documents", "passages", "contexts", "ctxs", "docs", "retrieved_contexts"),
    *("context", "passage", "document", "article"),
)
_RELEVANT_FIELDS = ("relevant_passages", "positive_ctxs", "positive_passages", "evidence_list")
_CHOICE_FIELDS = ("choices", "options", "answer_choices", "answer_options")
_KEY_FIELDS = ("answerkey", "answer_key", "answer_index", "answer_idx")
_CHOICE_COLUMN = re.compile(r"(?:(?:choice|option)[_ ]?)?([a-j])|(?:choice|option)[_ ]?(\d)")


@register_format("plain")
class Plain(Format):
    telltale_fields: ClassVar[set[str]] = {"documents"}
    priority = -1

    question: str = Field(validation_alias=AliasChoices(*QUESTION_FIELDS))
    documents: Passages = Field(default=(), validation_alias=AliasChoices(*_DOCUMENT_FIELDS))
    candidates: Annotated[tuple[Text, ...], BeforeValidator(unpacked)] = ()
    choices: Choices = ()
    answers: Answers = Field(default=(), validation_alias=ANSWER_FIELDS)
    answer_aliases: Answers = ()
    answer_key: Text = ""
    supporting: tuple[int, ...] = ()
    relevant: GoldPassages = Field(default=(), validation_alias=AliasChoices(*_RELEVANT_FIELDS))
    question_type: Any = ""
    entities: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()
    supporting_triples: tuple[tuple[Text, Text, Text], ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _gather(cls, fields: Any) -> Any:
        """Finds the choices and the key to the right one, under whichever names they have."""
        names = _choice_fields(fields)
        gathered = {name: fields[name] for name in fields.keys() - {"choices", "answer_key"}}
        if len(names) > 1:
            gathered["choices"] = {n[-1].upper(): fields[n] for n in names if fields[n] != ""}
        elif names:
            gathered["choices"] = fields[names[0]]
        if (key := _key_field(fields)) and as_text(fields[key]) != "-1":  # the hub's "unknown"
            gathered["answer_key"] = fields[key]
        return gathered

    @classmethod
    def unread_fields(cls, names: Collection[str]) -> set[str]:
        gathered = {*_choice_fields(names), _key_field(names)}
        return (super().unread_fields(names) | ({"choices", "answer_key"} & {*names})) - gathered

    def to_example(self, id: str) -> Example:
        choices = self.choices or [("", text) for text in self.candidates]
        texts, labels = tuple(text for _, text in choices), labels_of(choices)
        answers = self.answers
        if self.answer_key:
            answers = (_pointed_at(self.answer_key, texts, labels) or self.answer_key,)
        elif self.choices:
            answers = tuple(_meant(answer, texts, labels) for answer in answers if answer)
        elif texts and len(answers) == 1 and canonical(answers[0]) not in map(canonical, texts):
            answers = (_pointed_at(answers[0], texts, labels) or answers[0],)
        marked = [n for n, passage in enumerate(self.documents) if passage.is_supporting]
        documents = [passage.document for passage in self.documents]
        given = {(document.title, document.text): n for n, document in enumerate(documents)}
        grades = dict.fromkeys(self.supporting or marked, 1.0)
        if not all(0 <= position < len(documents) for position in grades):
            raise ValueError("'supporting' must hold positions of its documents, counted from 0")
        for gold, grade in {p.document: p.grade for p in self.relevant if p.grade > 0}.items():
            position = given.get((gold.title, gold.text), len(documents))
            documents += [gold] * (position == len(documents))
            grades[position] = grade
        return Example(
            id=id,
            question=self.question,
            documents=tuple(documents),
            candidates=texts,
            candidate_labels=labels if self.choices else (),
            answers=answers + self.answer_aliases,
            supporting=tuple(grades),
            grades=tuple(grades.values()) if self.relevant else (),
            gold_only=len(documents) - len(self.documents),
            entities=self.entities,
            supporting_triples=tuple(((h,), r, (t,)) for h, r, t in self.supporting_triples),
            question_type=str(self.question_type),
        )


def _choice_fields(names: Collection[str]) -> list[str]:
    """The one field that lists the choices, or else a field for each, such as `choice_a`."""
    if "candidates" in names:
        return []
    columns = sorted(filter(_CHOICE_COLUMN.fullmatch, names))
    is_series = [name[-1] for name in columns[:2]] in (["a", "b"], ["0", "1"], ["1", "2"])
    return [name for name in _CHOICE_FIELDS if name in names][:1] or columns * is_series


def _key_field(names: Collection[str]) -> str | None:
    """The field that points at the right choice. Beside an answer, `label` may be anything."""
    if "candidates" not in names and not _choice_fields(names):
        return None
    has_answer = any(name in names for name in ANSWER_FIELDS.choices)
    keys = _KEY_FIELDS if has_answer else (*_KEY_FIELDS, "label")
    return next((name for name in keys if name in names), None)


def _pointed_at(key: str, texts: Sequence[str], labels: Sequence[str]) -> str | None:
    """The choice that has this label, or else this position from 0."""
    position = labelled(key, labels)
    if position is None and key in map(str, range(len(texts))):
        position = int(key)
    return None if position is None else texts[position]


def _meant(answer: str, texts: Sequence[str], labels: Sequence[str]) -> str:
    pointed_at = _pointed_at(answer, texts, labels)
    if pointed_at is None:
        if answer == str(len(texts)) and answer not in texts:
            raise ValueError(f"its answer {answer} is past its choices, which are counted from 0")
        return answer
    if canonical(answer) in map(canonical, texts) and canonical(answer) != canonical(pointed_at):
        raise ValueError(
            f"its answer {answer!r} is one choice and also points at another, {pointed_at!r:.60}. "
            "Call the answer 'answer_key' if it points, or the choices 'candidates' if it does not"
        )
    return pointed_at
