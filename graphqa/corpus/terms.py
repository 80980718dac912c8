"""Text as a row of numbers: a hash of each word's stem, with marks for what lies between words.

Hashes need no vocabulary, so a passage's row never changes when other passages do. Corpora store
these rows: any change here needs a new format version.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from itertools import islice

import numpy as np

from graphqa.documents.passage import Passage
from graphqa.text.tokens import snowball

# A word is `term << FLAG_BITS | flags`, and is always larger than the marks.
STOP, CAPITAL, JOINER, ARTICLE = 1, 2, 4, 8
FLAG_BITS = 4
COMMA, BRACKET, FULL_STOP, TITLE, ALIAS, HEADING, LINK, TEXT = range(8)
LAST_MARK = TEXT

_IDEOGRAPHS = "\u3040-\u9fff"  # written without spaces, so that each counts as a word
_TOKEN = re.compile(
    r"\b(?:[A-Z]|St|Dr|Mrs?|Ms|Jr|Mt)\."
    rf"|[^\W_{_IDEOGRAPHS}]+|[{_IDEOGRAPHS}]"
    r"""|[.!?](?=\s|$)|\n(?=[ \t]{0,8}[-*+|\n])|[,;:()\[\]|"“”–—]"""
)
_ARTICLES = {"a", "an", "the"}
_JOINERS = {"of", "the", "de", "du", "da", "del", "la", "van", "von", "der", "al"}
_STOP_WORDS = frozenset(
    """a about after also am an and any are as at be been before being both but by can could did
    do does during each for from had has have he her him his how i if in into is it its many me
    much my no nor not of on or our s she should so some such t than that the their them then there
    these they this those to us was we were what when where which while who whom whose why will
    with would you your""".split()  # noqa: SIM905
)


def encode(text: str) -> list[int]:
    return list(map(_code, _TOKEN.findall(text)))


def spans(text: str, count: int | None = None) -> list[tuple[int, int]]:
    """Where in the text each number of `encode` comes from, or each of the first `count`."""
    return [token.span() for token in islice(_TOKEN.finditer(text), count)]


def encode_passage(passage: Passage) -> np.ndarray:
    row: list[int] = []
    for mark, text in _fields(passage):
        row += [mark, *encode(text)]
    return np.array(row, np.int64)


def words_at(passage: Passage, start: int, end: int) -> str:
    """The text behind `encode_passage(passage)[start:end]`, which lies within one field."""
    for _, text in _fields(passage):
        places = spans(text, end)
        if start <= len(places):
            return " ".join(text[places[start - 1][0] : places[end - 2][1]].split())
        start, end = start - len(places) - 1, end - len(places) - 1
    raise IndexError(start)


def is_term(codes: np.ndarray) -> np.ndarray:
    return (codes > LAST_MARK) & (codes & STOP == 0)


def digest(text: str) -> int:
    """A positive int64."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) >> 1


def _fields(passage: Passage) -> list[tuple[int, str]]:
    return [
        *([(TITLE, passage.title)] if passage.title else []),
        *((ALIAS, alias) for alias in passage.aliases),
        *((HEADING, heading) for heading in passage.headings),
        (TEXT, passage.text),
        *((LINK, link) for link in passage.links),
    ]


@lru_cache(maxsize=500_000)
def _code(token: str) -> int:
    if not token[0].isalnum():
        return FULL_STOP if token in ".!?\n" else BRACKET if token == "(" else COMMA
    letters = unicodedata.normalize("NFKD", token.rstrip(".").casefold())
    word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    abbreviation = token.isupper() and token not in ("A", "I")  # `US`, and the `S.` of `U.S.`
    flags = (
        STOP * (word in _STOP_WORDS and not abbreviation)
        + CAPITAL * (token != token.lower())
        + JOINER * (token in _JOINERS)
        + ARTICLE * (word in _ARTICLES and not abbreviation)
    )
    return (digest(snowball([word])[0]) >> FLAG_BITS | 1) << FLAG_BITS | flags
