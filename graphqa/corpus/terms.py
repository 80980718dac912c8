"""Text as a row of numbers: a hash of each word's stem, with marks for what lies between words.

Hashes need no vocabulary, so a passage's row never changes when other passages do. Corpora store
these rows: with any change here raise `TOKENIZER_VERSION`, and they derive them again.
"""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b

import numpy as np

from graphqa.documents.passage import Passage
from graphqa.text.tokens import snowball

TOKENIZER_VERSION = 2

# A word is `term << FLAG_BITS | flags`, and is always larger than the marks.
STOP, CAPITAL, JOINER, ARTICLE = 1, 2, 4, 8
FLAG_BITS = 4
COMMA, BRACKET, FULL_STOP, TITLE, ALIAS, HEADING, LINK, TEXT = range(8)
LAST_MARK = TEXT

_IDEOGRAPHS = "\u3040-\u9fff"  # written without spaces, so that each counts as a word
_RAISED = "²³¹\u2070\u2074-\u2079¼-¾\u2150-\u215e"  # 450² is not 4502
_INVISIBLE = "\xad\u200c\u200d\u2060"
_MARKS = _INVISIBLE + "".join(  # accents and vowel signs that are written as characters apart
    mark
    for mark in map(chr, [*range(0x300, 0xE00), *range(0x1AB0, 0x1E00)])
    if unicodedata.category(mark).startswith("M")
)
_LETTER, _ALNUM = rf"[^\W\d_{_IDEOGRAPHS}{_RAISED}]", rf"[^\W_{_IDEOGRAPHS}{_RAISED}]"
_SIGN = r"(?:\+\+(?![^\W\d])|[+#♯](?!\w))"
_TOKEN = re.compile(
    r"\b(?:[A-Z]|St|Dr|Mrs?|Ms|Jr|Mt)\."
    rf"|{_LETTER}{{1,2}}(?:{_SIGN}|[²³]|\^[23]\b)"  # C++, F#, km²
    r"|\d{1,3}(?:,\d{3}){1,9}+(?!\d)(?:\.\d+)?|\d++(?:\.\d+)+"  # 1,000 and 4.2.1
    rf"|{_LETTER}++(?=\d+\.\d)"  # the v of v4.2.1
    rf"|{_ALNUM}+(?:[{_MARKS}]+{_ALNUM}*)*|[{_IDEOGRAPHS}]|[{_RAISED}]+"
    r"""|[.!?](?=\s|$)|\n(?=[ \t]{0,8}[-*+|\n])|[,;:()\[\]|"“”–—]"""
)
# What means more than its words, and is a term besides them.
_COMPOUND = re.compile(
    rf"(?<![^\W_])(?:{_ALNUM}++(?:[-–/:^_]{_ALNUM}++)++"  # 2021-04-05, max_size
    rf"|{_LETTER}{_ALNUM}{{2,}}+{_SIGN})"  # Notepad++
    rf"|(?<![^\s(`])(?:\.{_LETTER}{_ALNUM}++|[-−]\d++(?:\.\d+)?)"  # .NET, -18
)
_TWO_NUMBERS = re.compile(r"\d[^\W\d]*+[-–/:^]\D*+\d")
_LATIN = re.compile(r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?([A-Z]{1,2})(?: WITH|$)")
_SPELLED = dict.fromkeys(",ʻʼʾʿ" + _INVISIBLE, "") | dict(
    zip("ðþŋə♯−–/:", ["d", "th", "n", "e", "#", *"----"], strict=True)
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
    """The words and marks, and after them the compounds."""
    return [_code(token[0]) for token in [*_TOKEN.finditer(text), *_compounds(text)]]


def spans(text: str) -> list[tuple[int, int]]:
    """Where in the text each number of `encode` comes from."""
    return [token.span() for token in [*_TOKEN.finditer(text), *_compounds(text)]]


def encode_passage(passage: Passage) -> np.ndarray:
    row: list[int] = []
    for mark, text in _fields(passage):
        row += [mark, *map(_code, _TOKEN.findall(text))]
        if mark == TEXT:
            row += [_code(compound[0]) for compound in _passage_compounds(passage)]
    return np.array(row, np.int64)


def words_at(passage: Passage, start: int, end: int) -> str:
    """The text behind `encode_passage(passage)[start:end]`, which lies within one field."""
    for mark, text in _fields(passage):
        tokens = [*_TOKEN.finditer(text)]
        if mark == TEXT and end > len(tokens) + 1:
            tokens += _passage_compounds(passage)
        if start <= len(tokens):
            first, last = tokens[start - 1], tokens[end - 2]
            return " ".join(first.string[first.start() : last.end()].split())
        start, end = start - len(tokens) - 1, end - len(tokens) - 1
    raise IndexError(start)


def is_compound(token: str) -> bool:
    return not _TOKEN.fullmatch(token)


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


def _compounds(text: str) -> list[re.Match[str]]:
    """Not `well-known` or `B-52`, which their words tell from others in any order."""
    return [
        match
        for match in _COMPOUND.finditer(text)
        if not (match[0][0].isalnum() and match[0][-1].isalnum())
        or "_" in match[0]
        or _TWO_NUMBERS.search(match[0])
    ]


def _passage_compounds(passage: Passage) -> list[re.Match[str]]:
    """Those of a title follow the text's too, or they would be a part of the title's name."""
    return _compounds("\n".join([passage.title, *passage.headings, passage.text]))


def _plain(letter: str) -> str:
    """As it is typed on an English keyboard: `ø` is `o`, `æ` is `ae`, and `٣` is `3`."""
    if latin := _LATIN.match(unicodedata.name(letter, "")):
        return latin[1].lower()
    if letter.isdecimal():
        return str(int(letter))
    return "" if unicodedata.combining(letter) else _SPELLED.get(letter, letter)


@lru_cache(maxsize=500_000)
def _code(token: str) -> int:
    if len(token) == 1 and not token.isalnum():
        return FULL_STOP if token in ".!?\n" else BRACKET if token == "(" else COMMA
    word = token.rstrip(".").lower()
    if not (word.isascii() and word.isalnum()):
        word = "".join(map(_plain, unicodedata.normalize("NFKD", word).casefold()))
        if is_compound(token):
            return _term(word)
        word = word.replace("^", "")
    abbreviation = token.isupper() and token not in ("A", "I")  # `US`, and the `S.` of `U.S.`
    flags = (
        STOP * (word in _STOP_WORDS and not abbreviation)
        + CAPITAL * (token != token.lower())
        + JOINER * (token in _JOINERS)
        + ARTICLE * (word in _ARTICLES and not abbreviation)
    )
    return _term(snowball([word])[0]) | flags


def _term(stem: str) -> int:
    return (digest(stem) >> FLAG_BITS | 1) << FLAG_BITS
