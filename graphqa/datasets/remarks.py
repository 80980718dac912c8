"""What a file holds that stops nothing, but that its user should hear of."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphqa.datasets.format import Format
from graphqa.example import Example

_FIELDS_NAMED = 10
_ANSWERS_OR_CHOICES = re.compile(
    r"answer|choice|option(?!al)|candidate|distractor|ending|alternative|alias|truth|solution"
    r"|gold|correct|expected|(^|_)(label|target|reference|output|response|ans|op[a-e])s?($|_)"
)
_ABOUT_ANSWERS = re.compile(r"answerable|_(type|id|start|end|source|count)s?$")
_DOCUMENTS = re.compile(r"doc|passage|paragraph|context|article|story|evidence|^text$")


class Remarks:
    """Notes each example of one pass, and then yields a sentence for each thing amiss."""

    def __init__(self, alias_file: Path | None) -> None:
        self._unused_aliases = alias_file
        self._ids: set[tuple[str, bool]] = set()
        self._repeated: list[str] = []
        self._unread: Counter[str] = Counter()
        self._unanswerable = self._unsupported = 0

    def note(self, fields: Mapping[str, Any], parsed: Format, example: Example) -> None:
        key = example.id, example.answerable  # MuSiQue-Full asks each question in both ways
        if key in self._ids:
            self._repeated.append(example.id)
        self._ids.add(key)
        self._unanswerable += not example.answerable
        self._unsupported += any(
            all(document.title != title for document in example.documents)
            for title, _ in example.unplaced_facts
        )
        if getattr(parsed, "answer_id", None):
            self._unused_aliases = None
        for name in _suspects(type(parsed), tuple(fields), not example.documents):
            if fields[name] not in ("", [], {}):
                self._unread[name] += 1

    def __iter__(self) -> Iterator[str]:
        if self._repeated:
            yield (
                f"{len(self._repeated):,} examples have the id of an earlier one, the first being "
                f"'{self._repeated[0]:.60}'. Each counts as an example of its own."
            )
        if self._unread:
            named = self._unread.most_common(_FIELDS_NAMED)
            yield (
                "fields that may hold answers, choices or documents were not read: "
                + ", ".join(f"'{name:.40}' in {count:,}" for name, count in named)
                + " of its examples. If they do, call them 'answers', 'candidates' or 'documents' "
                "in the plain format."
            )
        if self._unanswerable:
            yield f"{self._unanswerable:,} questions are marked unanswerable, and get no score."
        if self._unsupported:
            yield f"{self._unsupported:,} examples lack a title that their supporting facts name."
        if self._unused_aliases:
            yield f"no example has an 'answer_id', so {self._unused_aliases} adds no answer."


@lru_cache
def _suspects(format: type[Format], names: tuple[str, ...], bare: bool) -> list[str]:
    """Documents are missed only by an example that has none."""
    return [
        name
        for name in sorted(format.unread_fields(names))
        if _ANSWERS_OR_CHOICES.search(name) or (bare and _DOCUMENTS.search(name))
        if not _ABOUT_ANSWERS.search(name)
    ]
