"""Whether passages bear a sentence out, judged by its names, its numbers and its words."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import accumulate, combinations, permutations
from typing import NamedTuple, Self

from graphqa.text.sentences import sentences
from graphqa.text.tokens import stems

_CALENDAR = "January February March April May June July August September October November December"
_COUNTING = (
    "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
_MONTHS, _NUMERALS = _CALENDAR.split(), _COUNTING.split()
_NUMERAL = re.compile(rf"\b(?ai:{'|'.join(_NUMERALS)})\b")  # or a Turkish ı would match an i
_SHORT_MONTH = re.compile(rf"\b(?:Sept|{'|'.join(month[:3] for month in _MONTHS)})\b")
_ISO_DATE = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])(?:-(\d\d))?(?!\d)")
_OTHER_DATE = re.compile(r"\b(\d\d?)[./](\d\d?)[./](\d{4})\b")
_NUMBER = re.compile(r"(?<![^\W_])(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d+))?")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_][^\W_]*")
_INNER_WORD = re.compile(rf"(?<=[\w,;])[ *(\"“]+({_WORD.pattern})")
_BEFORE, _AFTER = re.compile(r"([^\W\d]+|[$£€¥])[\s:=]*\Z"), re.compile(r"\s?([^\W\d]+|%)")
_ITEM_NUMBER = re.compile(r"\A\d+[.)] ")
# How a reply speaks of its sources and its sums.
_FRAMING = "according answer passage text document source state mention note based total yes"
_MOST_SUMMED = 8


class Terms(NamedTuple):
    """What a text says, in forms that its wording does not change.

    Attributes:
        names: Those of its words that have a capital, other than for opening a sentence.
    """

    words: frozenset[str]
    names: frozenset[str]
    numbers: frozenset[float]

    @classmethod
    def of(cls, text: str) -> Self:
        text = _plain(text)
        words = _WORD.findall(text)
        names = [word for word in _INNER_WORD.findall(text) if not word.islower()]
        months = {*words} & {*_MONTHS}  # one of them is also a stop word
        numbers = frozenset(map(_value, _NUMBER.finditer(text)))
        return cls(
            frozenset({*stems(words), *months}), frozenset({*stems(names), *months}), numbers
        )

    @property
    def every(self) -> frozenset[str | float]:
        return self.words | self.numbers


def says_something(sentence: str) -> bool:
    return bool(Terms.of(sentence).every - Terms.of(_FRAMING).words)


def is_supported(sentence: str, question: str, passages: Sequence[str], names: Set[str]) -> bool:
    """The passages must hold its new names, half of its new words, and each of its numbers or
    the terms from which that follows. What the question has is not new.

    Args:
        names: Those of any passage, since a capital says nothing of a sentence's first word.
    """
    said, asked = Terms.of(sentence), Terms.of(f"{question} {_FRAMING}")
    held = Terms.of("\n".join(passages))
    known = held.numbers | asked.numbers
    opening = Terms.of(sentence.partition(" ")[0]).words & names
    if not passages or (said.names | opening) - asked.words - held.words:
        return False
    for number in _NUMBER.finditer(_plain(sentence)):
        value, stated = _value(number), (said.numbers | asked.numbers) & known
        if value not in known and not _follows(number, stated, passages):
            return False
        known |= {value}
    new = said.every - asked.every or said.every - Terms.of(_FRAMING).words
    return 2 * len(new & (held.words | known)) >= len(new)


def _follows(number: re.Match[str], stated: frozenset[float], passages: Sequence[str]) -> bool:
    """By a count, by adding or subtracting numbers of one kind, or from two that are stated.

    From all of a passage's numbers together, almost any other would follow.
    """
    kinds: dict[object, list[float]] = defaultdict(list)
    for passage in passages:
        for other in _NUMBER.finditer(_plain(passage)):
            for kind in _kinds(other):
                kinds[kind].append(_value(other))
    value, unit = _value(number), _unit(number)
    items = sum(len(sentences(text)) + text.count(",") + 1 for text in passages)
    if unit not in kinds and value.is_integer() and value <= items and not _is_measure(number):
        return True
    results = [r for a, b in permutations(stated, 2) for r in (a + b, a - b, a * b, b and a / b)]
    for values in [kinds[unit]] if unit in kinds else kinds.values():
        results += accumulate(values)
        results += (abs(a - b) for a, b in combinations({*values}, 2))
        sizes = range(2, _MOST_SUMMED) if len(values) <= _MOST_SUMMED else [2]
        results += (sum(terms) for size in sizes for terms in combinations(values[:200], size))
    places = len(number[2] or "")
    return any(round(result, places) == value for result in results)


def _kinds(number: re.Match[str]) -> Iterator[object]:
    """Numbers are of a kind if they share a unit, a label or a table's column, or are years."""
    line = number.string[number.string.rfind("\n", 0, number.start()) + 1 : number.start()]
    if unit := _unit(number):
        yield unit
    if label := _BEFORE.search(line[-30:]):
        yield "after", label[1].lower()
    if column := line.count("|"):
        yield "column", column
    if re.fullmatch(r"1\d{3}|20\d\d", number[0]):
        yield "year"


def _unit(number: re.Match[str]) -> str:
    if (sign := number.string[number.start() - 1 : number.start()]) and sign in "$£€¥":
        return sign
    after = _AFTER.match(number.string, number.end())
    return "".join(stems([after[1]]) or after[1] * (after[1] == "%")) if after else ""


def _is_measure(number: re.Match[str]) -> bool:
    """What has a sign, a unit's abbreviation or a month beside it counts nothing."""
    around = number.string[max(number.start() - 10, 0) : number.end() + 10]
    return 0 < len(_unit(number)) < 3 or any(month in around for month in _MONTHS)


def _value(number: re.Match[str]) -> float:
    return float(number[0].replace(",", ""))


def _plain(text: str) -> str:
    """With numerals as digits and months by their whole names."""
    text = _NUMERAL.sub(lambda word: str(_NUMERALS.index(word[0].casefold()) + 2), text)
    text = _SHORT_MONTH.sub(lambda short: next(m for m in _MONTHS if m[:3] == short[0][:3]), text)
    text = _ISO_DATE.sub(lambda date: f"{date[3] or ''} {_month(date[2])} {date[1]} ", text)
    text = _OTHER_DATE.sub(lambda d: f"{d[1]} {_month(d[2])} {_month(d[1])} {d[2]}, {d[3]}", text)
    return _ITEM_NUMBER.sub("", text)


def _month(number: str) -> str:
    return _MONTHS[int(number) - 1] if 1 <= int(number) <= len(_MONTHS) else ""
