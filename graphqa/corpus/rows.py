"""What is known of passages without the rest of their corpus, so that an update reuses it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphqa.corpus.terms import digest, encode_passage
from graphqa.documents.passage import Passage

NEW_SECTION, NEW_DOCUMENT, NEW_FILE = 1, 2, 3
#: A shorter text, such as "It is deprecated", may say another thing under another title.
_TELLING_LENGTH = 200
_COPY_OF = re.compile(r"^copy of |(?:[ _-]{1,3}\(?(?:copy|backup)(?: ?\d+)?\)?| \(\d\d?\))$")


class Rows(NamedTuple):
    """`X_sizes` says how much of X belongs to each passage.

    Attributes:
        records: Each passage with its source, as JSON.
        labels: A hash of each of its fields, by `label`.
        keys: A hash of the text behind each vector.
        copy_keys: A hash that copies share.
        ids: A hash of the id that a collection gave, or else the id that we give.
        dates: The first and the last day of each one's date, by `days`.
        breaks: What begins with each passage, such as `NEW_DOCUMENT`, or else 0.
    """

    records: np.ndarray
    record_sizes: np.ndarray
    tokens: np.ndarray
    token_sizes: np.ndarray
    labels: np.ndarray
    label_sizes: np.ndarray
    keys: np.ndarray
    copy_keys: np.ndarray
    ids: np.ndarray
    dates: np.ndarray
    breaks: np.ndarray

    @classmethod
    def of_passages(cls, source: str, passages: Sequence[Passage]) -> "Rows":
        records = [json.dumps([source, *vars(passage).values()]).encode() for passage in passages]
        keys = [digest(content(passage)) for passage in passages]
        ids, seen = [], Counter[int]()
        for passage, key in zip(passages, keys, strict=True):
            ids.append(digest(passage.id or f"{source}\0{key}\0{seen[key]}"))
            seen[key] += 1
        return cls(
            np.frombuffer(b"".join(records), np.uint8),
            np.array([*map(len, records)], np.int64),
            *_ragged([*map(encode_passage, passages)]),
            *_ragged([*map(_labels, passages)]),
            np.array(keys, np.int64),
            np.array([*map(_copy_key, passages)], np.int64),
            np.array(ids, np.int64),
            np.array([days(passage.date) for passage in passages], np.int32).reshape(-1, 2),
            np.array([*map(_break, [None, *passages], passages)], np.int8),
        )

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def read_record(records: np.ndarray, starts: np.ndarray, number: int) -> tuple[str, Passage]:
    source, *values = json.loads(records[starts[number] : starts[number + 1]].tobytes())
    return source, Passage(*map(_frozen, values))


def starts_of(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def heading(title: str, headings: Sequence[str]) -> str:
    return " › ".join(filter(None, [title, *headings]))


def content(passage: Passage) -> str:
    return f"{heading(passage.title, passage.headings)}: {passage.text}".removeprefix(": ")


def label(name: str, value: str | None = None) -> int:
    """Without a value, it says only that there is a field of this name."""
    return digest(_folded(name if value is None else f"{name}\0{value.strip()}"))


def days(date: str | None) -> tuple[int, int]:
    """`2021-04` gives 20210401 and 20210431, and no date gives zeros."""
    digits = (date or "").replace("-", "")
    given = len(digits) - 4
    return (int(digits + "0101"[given:]), int(digits + "1231"[given:])) if date else (0, 0)


def _ragged(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([np.zeros(0, np.int64), *rows]), np.array([*map(len, rows)], np.int64)


def _labels(passage: Passage) -> np.ndarray:
    fields = [*passage.fields, ("title", passage.title)]
    hashes = {label(name) for name, _ in passage.fields} | {label(*field) for field in fields}
    return np.array(sorted(hashes), np.int64)


def _copy_key(passage: Passage) -> int:
    text = " ".join(passage.text.split())
    title = heading(_COPY_OF.sub("", _folded(passage.title)), passage.headings)
    return digest(text if len(text) >= _TELLING_LENGTH else f"{title}\0{text}")


def _break(previous: Passage | None, passage: Passage) -> int:
    if previous is None:
        return NEW_FILE
    if previous.document != passage.document:
        return NEW_DOCUMENT
    return NEW_SECTION * (previous.headings != passage.headings)


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
