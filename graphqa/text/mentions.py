"""Finds where names are mentioned, on token boundaries and whatever the letter case."""

import re
import unicodedata
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple

from graphqa.errors import TooLarge
from graphqa.text.tokens import Tokens

MAX_MENTIONS = 200_000

# Data sets differ in how they space punctuation ("st . louis"), so only spaces between two
# letters or digits count.
_SPACE_BY_PUNCTUATION = re.compile(r"(?<![^\W_]) | (?![^\W_])")
_POSSESSIVE_OR_HYPHEN = re.compile(r"'s\b|['\s\-‐‑–]")


class NameSpan(NamedTuple):
    """Tokens `start` to `end` of a document name an entity."""

    doc: int
    start: int
    end: int
    entity: int


def find_mentions(
    names: Sequence[str], documents: Sequence[Tokens], *, loose: bool = False
) -> list[NameSpan]:
    """Every mention of every name, nested ones too, in reading order.

    With `loose`, a name that has no exact mention may differ by a plural, a possessive or a hyphen.
    """
    mentions = NameMatcher(names).find(documents)
    missing = set(range(len(names))) - {mention.entity for mention in mentions}
    if loose and missing:
        rest = [name if entity in missing else "" for entity, name in enumerate(names)]
        mentions += NameMatcher(rest, loose=True).find(documents, MAX_MENTIONS - len(mentions))
    return sorted(mentions)


class NameMatcher:
    """Searches for all names at once, in a time that hardly depends on how many they are."""

    def __init__(self, names: Sequence[str], *, loose: bool = False) -> None:
        self._pieces = _loose_pieces if loose else _exact_pieces
        self._entities = defaultdict(list)
        for entity, name in enumerate(names):
            for key in sorted(_number_forms(_loose_key(name))) if loose else [_exact_key(name)]:
                self._entities[key].append(entity)
        self._keys = sorted(self._entities)

    def find(self, documents: Sequence[Tokens], limit: int = MAX_MENTIONS) -> list[NameSpan]:
        found = (
            NameSpan(doc, start, end, entity)
            for doc, tokens in enumerate(documents)
            for start, end, key in _occurrences(self._keys, self._pieces(tokens))
            for entity in self._entities[key]
        )
        mentions = list(islice(found, limit + 1))
        if len(mentions) > limit:
            limit = max(limit, MAX_MENTIONS)  # a second pass is given what the first left
            raise TooLarge(f"it has more than the limit of {limit:,} mentions")
        return mentions


def with_nesting(mentions: list[NameSpan]) -> Iterator[tuple[NameSpan, bool]]:
    """Each mention of one document, and whether a longer one holds it."""
    reach = 0
    for _, group in groupby(mentions, key=lambda mention: mention.start):
        same_start = list(group)
        longest = same_start[-1].end
        for mention in same_start:
            yield mention, mention.end <= reach or mention.end < longest
        reach = max(reach, longest)


def _occurrences(keys: list[str], pieces: list[str]) -> Iterator[tuple[int, int, str]]:
    """Grows a string from each token for as long as one of the sorted keys begins with it."""
    for start, piece in enumerate(pieces):
        text, end = piece.lstrip(), start + 1
        while text and (at := bisect_left(keys, text)) < len(keys) and keys[at].startswith(text):
            if keys[at] == text and pieces[end - 1]:
                yield start, end, text
            if end == len(pieces):
                break
            text, end = text + pieces[end], end + 1


@lru_cache(maxsize=1 << 16)
def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.casefold()).replace("’", "'")


def _exact_key(name: str) -> str:
    return _SPACE_BY_PUNCTUATION.sub("", " ".join(_fold(name).split()))


def _exact_pieces(tokens: Tokens) -> list[str]:
    """The words, each led by a space if `_exact_key` would keep one there."""
    pieces = [_fold(word) for word in tokens.words]
    for i in range(1, len(pieces)):
        if tokens.starts[i] > tokens.ends[i - 1] and (pieces[i - 1][-1] + pieces[i][0]).isalnum():
            pieces[i] = " " + pieces[i]
    return pieces


def _loose_key(text: str) -> str:
    return _POSSESSIVE_OR_HYPHEN.sub("", _fold(text))


def _loose_pieces(tokens: Tokens) -> list[str]:
    return [_loose_key(word) for word in tokens.words]


def _number_forms(key: str) -> set[str]:
    """The key with its likely plural or singular. Short words are left alone: `a` is not `as`."""
    forms = {key + "s", re.sub("y$", "ies", key), re.sub("(s|x|z|ch|sh|o)$", r"\1es", key)}
    forms |= {key.removesuffix("s"), re.sub("ies$", "y", key), re.sub("(?<=[sxzho])es$", "", key)}
    return {key} | {form for form in forms if min(len(form), len(key)) > 2}
