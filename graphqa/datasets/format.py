"""What every format of question files has in common."""

import unicodedata
from abc import abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

from pydantic import AliasChoices, BaseModel, Field

from graphqa.example import Example

ID_FIELDS = ("id", "_id", "qid", "question_id", "query_id", "example_id", "q_id")


class Format(BaseModel):
    """The fields of one format's records, as a pydantic model, and how they make an `Example`.

    Field names are in lower case, whatever the file has.

    Attributes:
        telltale_fields: A record that has all of these is taken to be of this format. With none,
            only `--format` chooses it.
        priority: Of two formats that fit a record, the higher is taken. graphqa's are below 0.
        metrics: Those of `exact_match`, `f1`, `rouge_l` and `hits_at_1` that fit its answers;
            BLEU, CIDEr and METEOR come with `rouge_l`. Questions with candidates get `accuracy`.
        main_metric: The one by which models are compared, and the best epoch is chosen.
    """

    telltale_fields: ClassVar[set[str]] = set()
    priority: ClassVar[int] = 0
    metrics: ClassVar[tuple[str, ...]] = ("exact_match", "f1", "rouge_l")
    main_metric: ClassVar[str] = "f1"

    id: str | int | None = Field(default=None, validation_alias=AliasChoices(*ID_FIELDS))

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        """Whether a record of a file is of this format."""
        return bool(cls.telltale_fields) and cls.telltale_fields <= record.keys()

    @classmethod
    def unread_fields(cls, names: Collection[str]) -> set[str]:
        """Those of a record's fields that no field of the format takes."""
        unread = set(names)
        for name, field in cls.model_fields.items():
            alias = field.validation_alias or name
            spellings = alias.choices if isinstance(alias, AliasChoices) else [alias]
            unread -= {
                next((str(spelling) for spelling in spellings if str(spelling) in names), "")
            }
        return unread

    @abstractmethod
    def to_example(self, id: str) -> Example:
        """The record as an example with this id. A `ValueError` says why it is none."""


def lower_keys(record: Any) -> Any:
    """Field names in any letter case; a null is a field left out."""
    if not isinstance(record, dict):
        return record
    return {
        key.strip().lower(): value
        for key, value in record.items()
        if value is not None and value == value  # pandas writes NaN for a null
    }


def composed(value: Any) -> Any:
    """The value with the accents of all its text composed (NFC), as keyboards type them."""
    if isinstance(value, str):
        return value if value.isascii() else _composed_text(value)
    if isinstance(value, list):
        return [composed(item) for item in value]
    if isinstance(value, dict):
        return {composed(key): composed(item) for key, item in value.items()}
    return value


def _composed_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        around = text[max(error.start - 20, 0) : error.end]
        raise ValueError(f"{around!a} ends in half a character (a lone surrogate)") from None
    return unicodedata.normalize("NFC", text)
