"""From files of any known format to examples."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from graphqa.datasets.format import Format, lower_keys
from graphqa.datasets.hotpotqa import read_aliases
from graphqa.datasets.metaqa import is_metaqa, read_metaqa
from graphqa.datasets.narrativeqa import is_narrativeqa, read_narrativeqa
from graphqa.datasets.plain import QUESTION_FIELDS
from graphqa.datasets.qrels import is_retrieval_set, read_retrieval_set
from graphqa.datasets.records import Record, read_records, unnested
from graphqa.datasets.remarks import Remarks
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
        encoding: str | None = None,
        aliases: Path | None = None,
    ) -> None:
        self.skipped, self._encoding, self._alias_file = 0, encoding, aliases
        self._paths, self._split, self._format = paths, split, format
        self.skip_invalid = skip_invalid
        self._read_before = False
        self._joined: dict[Path, list[Record]] = {}  # a collection may take minutes to go through

    def __iter__(self) -> Iterator[Example]:
        position = skipped = 0
        remarks = Remarks(self._alias_file)
        for path in self._paths:
            kept_before = position - skipped
            for record in self._records(path):
                position += 1
                try:
                    fields, parsed, example = self._parse(record, default_id=str(position))
                except ValueError as error:
                    skipped += 1
                    self._refuse(path, record, error, skipped)
                    continue
                if not self._read_before:
                    remarks.note(fields, parsed, example)
                yield example
            if position - skipped == kept_before:
                cause = "it is empty, or none is valid" if skipped else "it is empty"
                raise GraphQAError(f"{path} holds no example: {cause}.")
        if not self._read_before:
            if skipped:
                logger.warning("Skipped %d invalid of %d examples.", skipped, position)
            for remark in remarks:
                logger.warning("%s: %s", self, remark)
        self.skipped, self._read_before = skipped, True

    def first(self) -> Example:
        """Reads no further, and warns of nothing that a whole pass will."""
        quiet = copy(self)
        quiet._read_before = True
        return next(iter(quiet))

    def __str__(self) -> str:
        return ", ".join(map(str, self._paths))

    @cached_property
    def _aliases(self) -> dict[str, list[str]]:
        return read_aliases(self._alias_file) if self._alias_file else {}

    def _records(self, path: Path) -> Iterable[Record]:
        encoding = self._encoding
        if is_narrativeqa(path, encoding):
            return read_narrativeqa(path, self._split, encoding)
        if path.is_file() and is_metaqa(path, encoding, named=self._format == "metaqa"):
            records = read_metaqa(path, encoding)
        elif is_retrieval_set(path, encoding, named=self._format in ("beir", "trec")):
            if path not in self._joined:
                self._joined[path] = read_retrieval_set(path, self._split, encoding)
            return self._joined[path]
        elif path.is_dir() or path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            kind = "a folder without queries, topics or NarrativeQA's qaps.csv"
            raise GraphQAError(
                f"{path} is {kind if path.is_dir() else 'a table'}. Questions are read from JSON, "
                "JSON Lines or Parquet files, and ids with queries by --format trec."
            )
        else:
            records = unnested(read_records(path, encoding))
        if self._split and not self._read_before:
            logger.warning("%s has no splits, so all of it is read.", path)
        return records

    def _parse(self, record: Record, default_id: str) -> tuple[dict[str, object], Format, Example]:
        fields = lower_keys(record.checked())
        if not isinstance(fields, dict):
            raise ValueError(f"it is {fields!r:.40}, not a JSON object")
        name = self._format or _tell_format(fields)
        parsed = FORMATS[name].model_validate(fields, context={"aliases": self._aliases})
        example = parsed.to_example(default_id if parsed.id is None else str(parsed.id))
        if "format" not in example.model_fields_set:
            example = example.model_copy(update={"format": name})
        return fields, parsed, example

    def _refuse(self, path: Path, record: Record, error: ValueError, count: int) -> None:
        id = record.id.encode(errors="replace").decode()
        place = f"{record.place} (id {id:.60})" if id else record.place
        cause = first_problem(error) if isinstance(error, ValidationError) else str(error)
        message = f"{path}, {place}: {cause}."
        if not self.skip_invalid:
            raise GraphQAError(f"{message} Mend it, or pass --skip-invalid.") from error
        if count <= _SKIPS_NAMED and not self._read_before:
            logger.warning("Skipping %s", message)


def _tell_format(fields: dict[str, object]) -> str:
    if fitting := {name: f.priority for name, f in FORMATS.all().items() if f.fits(fields)}:
        return max(fitting, key=fitting.__getitem__)
    if fields.keys() & QUESTION_FIELDS:
        return "plain"
    raise ValueError(
        f"its fields ({', '.join(fields):.100}) are of no known format. The plain one needs "
        "'question', and takes 'documents', 'candidates' and 'answers'"
    )


def read_examples(
    paths: StrPath | Sequence[StrPath],
    *,
    split: str | None = None,
    format: str | None = None,
    skip_invalid: bool = False,
    encoding: str | None = None,
    aliases: StrPath | None = None,
) -> Examples:
    """Reads data files, or the folders of NarrativeQA, BEIR and TREC, one after the other.

    Args:
        split: The part of a folder to read, such as `test`.
        format: Names the format, which is otherwise told from each record's fields.
        skip_invalid: Count and skip invalid examples instead of raising `GraphQAError`.
        encoding: That of files which are not in UTF-8 or UTF-16, such as `cp1252`.
        aliases: 2WikiMultihopQA's `id_aliases.json`, whose names then count as answers too.
    """
    if format is not None:
        FORMATS[format]
    alias_file = None if aliases is None else as_paths(aliases)[0]
    return Examples(as_paths(paths), split, format, skip_invalid, encoding, alias_file)
