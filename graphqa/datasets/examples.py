"""From files of any known format to examples."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path

from pydantic import ValidationError

from graphqa.datasets.format import lower_keys
from graphqa.datasets.narrativeqa import is_narrativeqa, read_narrativeqa
from graphqa.datasets.records import Record, read_records
from graphqa.errors import GraphQAError, first_problem
from graphqa.example import Example
from graphqa.registry import FORMATS
from graphqa.storage.files import StrPath, as_paths

logger = logging.getLogger(__name__)

_SKIPS_NAMED = 10


class Examples:
    """The examples of some files, streamed anew each time they are iterated.

    Attributes:
        skipped: How many invalid examples the last whole pass left out.
    """

    def __init__(
        self,
        paths: list[Path],
        split: str | None,
        format: str | None,
        skip_invalid: bool,
        encoding: str | None,
    ) -> None:
        self.skipped, self._encoding = 0, encoding
        self._paths, self._split, self._format = paths, split, format
        self.skip_invalid = skip_invalid
        self._read_before = False

    def __iter__(self) -> Iterator[Example]:
        position = skipped = 0
        for path in self._paths:
            kept_before = position - skipped
            for record in self._records(path):
                position += 1
                try:
                    yield self._example(record, default_id=str(position))
                except ValueError as error:
                    skipped += 1
                    self._refuse(path, record, error, skipped)
            if position - skipped == kept_before:
                cause = "it is empty, or none is valid" if skipped else "it is empty"
                raise GraphQAError(f"{path} holds no example: {cause}.")
        if skipped and not self._read_before:
            logger.warning("Skipped %d invalid of %d examples.", skipped, position)
        self.skipped, self._read_before = skipped, True

    def first(self) -> Example:
        """Reads no further, and warns of nothing that a whole pass will."""
        quiet = copy(self)
        quiet._read_before = True
        return next(iter(quiet))

    def __str__(self) -> str:
        return ", ".join(map(str, self._paths))

    def _records(self, path: Path) -> Iterator[Record]:
        if is_narrativeqa(path, self._encoding):
            return read_narrativeqa(path, self._split, self._encoding)
        if path.is_dir() or path.suffix.lower() in (".csv", ".tsv"):
            kind = "a folder without NarrativeQA's qaps.csv" if path.is_dir() else "a table"
            raise GraphQAError(
                f"{path} is {kind}. Questions are read from JSON, JSON Lines or Parquet files."
            )
        if self._split and not self._read_before:
            logger.warning("%s has no splits, so all of it is read.", path)
        return read_records(path, self._encoding)

    def _example(self, record: Record, default_id: str) -> Example:
        if record.problem:
            raise ValueError(record.problem)
        fields = lower_keys(record.value)
        if not isinstance(fields, dict):
            raise ValueError(f"it is {fields!r:.40}, not a JSON object")
        name = self._format or _tell_format(fields)
        parsed = FORMATS[name].model_validate(fields)
        example = parsed.to_example(default_id if parsed.id is None else str(parsed.id))
        named = "format" in example.model_fields_set
        return example if named else example.model_copy(update={"format": name})

    def _refuse(self, path: Path, record: Record, error: ValueError, count: int) -> None:
        fields = lower_keys(record.value) if isinstance(record.value, dict) else {}
        id = fields.get("id", fields.get("_id"))
        place = record.place if id is None else f"{record.place} (id {id!s:.60})"
        cause = first_problem(error) if isinstance(error, ValidationError) else str(error)
        message = f"{path}, {place}: {cause}."
        if not self.skip_invalid:
            raise GraphQAError(f"{message} Mend it, or pass --skip-invalid.") from error
        if count <= _SKIPS_NAMED and not self._read_before:
            logger.warning("Skipping %s", message)


def _tell_format(fields: dict[str, object]) -> str:
    if fitting := {name: f.priority for name, f in FORMATS.all().items() if f.fits(fields)}:
        return max(fitting, key=fitting.__getitem__)
    raise ValueError(
        f"its fields ({', '.join(fields):.100}) are of no known format. The plain one needs "
        "'question' and 'documents', and WikiHop's 'query', 'supports' and 'candidates'"
    )


def read_examples(
    paths: StrPath | Sequence[StrPath],
    *,
    split: str | None = None,
    format: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
) -> Examples:
    """Reads data files, or NarrativeQA folders, one after the other.

    Args:
        split: The part of NarrativeQA to read.
        format: Names the format, which is otherwise told from each record's fields.
        skip_invalid: Count and skip invalid examples instead of raising `GraphQAError`.
        encoding: That of files which are not in UTF-8 or UTF-16, such as `cp1252`.
    """
    if format is not None:
        FORMATS[format]
    return Examples(as_paths(paths), split, format, skip_invalid, encoding)
