"""What every format of question files has in common."""

from abc import abstractmethod
from typing import Any, ClassVar

from pydantic import AliasChoices, BaseModel, Field

from graphqa.example import Example


class Format(BaseModel):
    """The fields of one format's records, as a pydantic model, and how they make an `Example`.

    Field names are in lower case, whatever the file has.

    Attributes:
        telltale_fields: A record that has all of these is taken to be of this format. With none,
            only `--format` chooses it.
        priority: Of two formats that fit a record, the higher is taken. graphqa's are below 0.
        metrics: Those of `exact_match`, `f1` and `rouge_l` that fit its written answers; BLEU,
            CIDEr and METEOR come with `rouge_l`. Questions with candidates get `accuracy`.
        main_metric: The one by which models are compared, and the best epoch is chosen.
    """

    telltale_fields: ClassVar[set[str]] = set()
    priority: ClassVar[int] = 0
    metrics: ClassVar[tuple[str, ...]] = ("exact_match", "f1", "rouge_l")
    main_metric: ClassVar[str] = "f1"

    id: str | int | None = Field(default=None, validation_alias=AliasChoices("id", "_id"))

    @classmethod
    def fits(cls, record: dict[str, Any]) -> bool:
        """Whether a record of a file is of this format."""
        return bool(cls.telltale_fields) and cls.telltale_fields <= record.keys()

    @abstractmethod
    def to_example(self, id: str) -> Example:
        """The record as an example with this id. A `ValueError` says why it is none."""


def lower_keys(record: Any) -> Any:
    """Field names in any letter case; a null is a field left out."""
    if not isinstance(record, dict):
        return record
    return {key.strip().lower(): value for key, value in record.items() if value is not None}
