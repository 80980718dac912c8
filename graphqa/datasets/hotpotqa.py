"""HotpotQA, 2WikiMultihopQA, which adds fields to its format, and FlashRAG's copies of both."""

from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from graphqa.datasets.fields import ANSWER_FIELDS, Answers, Text, as_rows, unpacked
from graphqa.datasets.format import Format, lower_keys
from graphqa.datasets.records import read_records
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Document, Example
from graphqa.registry import register_format


def _as_pairs(pairs: Any) -> Any:
    """Exports hold two columns, or objects of two fields, instead of a list of pairs."""
    rows = as_rows(pairs)
    if not isinstance(rows, list):
        return rows
    return [
        [unpacked(row[name]) for name in sorted(row, key=lambda name: name != "title")]
        if isinstance(row, dict)
        else row
        for row in rows
    ]


def _as_triples(triples: Any) -> Any:
    """The hub's first copy of 2Wiki names the three parts."""
    rows = as_rows(triples)
    if not isinstance(rows, list):
        return rows
    parts = ("fact", "relation", "entity")
    return [list(map(row.get, parts)) if isinstance(row, dict) else unpacked(row) for row in rows]


Facts = Annotated[tuple[tuple[Text, int], ...], BeforeValidator(_as_pairs)]
Triples = Annotated[tuple[tuple[Text, Text, Text], ...], BeforeValidator(_as_triples)]


@register_format("hotpotqa")
class HotpotQA(Format):
    telltale_fields: ClassVar[set[str]] = {"context"}
    priority = -5
    metrics = ("exact_match", "f1")

    question: str
    context: Annotated[list[tuple[Text, list[str]]], BeforeValidator(_as_pairs)]
    answer: Answers = Field(default=(), validation_alias=ANSWER_FIELDS)
    supporting_facts: Facts = ()
    type: str = ""

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        """A context that is a text, or a list of texts, belongs to other formats."""
        if not super().fits(record) or "supporting_facts" in record:
            return super().fits(record)
        context = unpacked(record["context"])
        first = context[0] if isinstance(context, list) and context else context
        return isinstance(first, list) or (isinstance(first, dict) and "text" not in first)

    def to_example(self, id: str) -> Example:
        return Example(id=id, **self._fields())

    def _fields(self) -> dict[str, Any]:
        documents, starts = [], []
        for title, sentences in self.context:
            stripped = [sentence.strip() for sentence in sentences]
            documents.append(Document(title=title, text=" ".join(stripped)))
            starts.append(tuple(accumulate((len(s) + 1 for s in stripped), initial=0))[:-1])
        positions = {document.title: n for n, document in reversed([*enumerate(documents)])}
        placed, unplaced = [], []
        for title, sentence in dict.fromkeys(self.supporting_facts):
            if title in positions and 0 <= sentence < len(starts[positions[title]]):
                placed.append((positions[title], sentence))
            else:
                unplaced.append((title, sentence))
        titles = {title for title, _ in self.supporting_facts}
        return {
            "question": self.question,
            "documents": documents,
            "answers": [answer for answer in self.answer if answer],
            "supporting": [n for n, document in enumerate(documents) if document.title in titles],
            "question_type": self.type,
            "sentence_starts": starts,
            "supporting_facts": placed,
            "unplaced_facts": unplaced,
        }


@register_format("2wiki")
class TwoWiki(HotpotQA):
    telltale_fields: ClassVar[set[str]] = {"context", "evidences"}
    priority = -3

    answer_id: Text = ""
    evidences: Triples = ()
    evidences_id: Triples = ()
    _aliases: dict[str, list[str]]

    @model_validator(mode="after")
    def _take_aliases(self, info: ValidationInfo) -> Self:
        self._aliases = (info.context or {}).get("aliases", {})
        return self

    def to_example(self, id: str) -> Example:
        fields = self._fields()
        if fields["answers"]:
            fields["answers"] += self._aliases.get(self.answer_id, [])
        has_ids = len(self.evidences_id) == len(self.evidences)
        ids = self.evidences_id if has_ids else (("", "", ""),) * len(self.evidences)
        triples = [
            (self._names(head, head_id), relation, self._names(tail, tail_id))
            for (head, relation, tail), (head_id, _, tail_id) in zip(
                self.evidences, ids, strict=True
            )
        ]
        return Example(id=id, **fields, supporting_triples=tuple(triples))

    def _names(self, name: str, id: str) -> tuple[str, ...]:
        return name, *self._aliases.get(id, [])


@register_format("flashrag")
class FlashRAG(HotpotQA):
    """FlashRAG's other sets have no documents, and are in the plain format."""

    priority = -10

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        metadata = lower_keys(unpacked(record.get("metadata")))
        return isinstance(metadata, dict) and HotpotQA.fits(metadata)

    @model_validator(mode="before")
    @classmethod
    def _unnest(cls, fields: Any) -> Any:
        metadata = lower_keys(unpacked(fields.get("metadata")))
        return {"context": []} | (metadata if isinstance(metadata, dict) else {}) | fields


class _Entity(BaseModel):
    q_id: str
    aliases: list[Text] = []
    demonyms: list[Text] = []


def read_aliases(path: Path) -> dict[str, list[str]]:
    """The other names of each Wikidata entity, from 2Wiki's `id_aliases.json`."""
    if not path.is_file():
        raise GraphQAError(f"{path} is no file.")
    names = {}
    for record in read_records(path):
        try:
            entity = _Entity.model_validate(lower_keys(record.checked()))
        except ValueError as error:
            cause = first_problem(error) if isinstance(error, ValidationError) else error
            raise GraphQAError(
                f"{path}, {record.place}: {cause}. Give 2WikiMultihopQA's id_aliases.json."
            ) from error
        names[entity.q_id] = entity.aliases + entity.demonyms
    if not names:
        raise GraphQAError(f"{path} is empty. Give 2WikiMultihopQA's id_aliases.json.")
    return names
