"""Questions about two things, which a small model answers at chance when it reads both at once.

Each thing has a chain: its own passage, and those that it mentions. The model reads the two chains
apart. Nothing here knows a question's wording: the model says what is asked and finds the facts,
and only the order of two dates is left to arithmetic.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from graphqa.example import Document, Example
from graphqa.readers.base import Prompt, Reader, Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.text.names import opening_topic, title_name
from graphqa.text.tokens import stop_words, tokenize

_STAND_INS = ("Smith", "Jones")
_YES_NO = ("yes", "no")
_ORDER = (
    "{} is the earlier, older one and was first. "
    "{} is the later, younger, newer one and was more recent."
)
_ALIKE, _UNLIKE = "{} and {} have the same one.", "{} and {} have different ones."
# Log-odds, all chosen with Flan-T5-base on the training files of HotpotQA and 2WikiMultihopQA.
_DECISIVE, _CONTRARY, _LEANING_TO_YES = 4, 0.5, 1
_LONGEST_FACT = 100  # characters: it goes into a question, which a prompt must hold whole

_WORD = re.compile(r"[^\W_]+")
_BOTH = re.compile(r" ?\bboth\b", re.IGNORECASE)
_LIST_BREAK = re.compile(r",|\b(?:or|and)\b")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"\b(?:(?P<day>\d\d?)\w{0,2} )?"
    rf"(?:(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.? ?,? "
    r"(?:(?P<late_day>\d\d?)\w{0,2} ?,? )?)?"
    r"(?P<year>[12]\d{3})(?:-(?P<iso_month>[01]\d)-(?P<iso_day>[0-3]\d))?\b",
    re.IGNORECASE,
)


class Side(NamedTuple):
    name: str
    chain: tuple[Document, ...]


@dataclass(frozen=True)
class Comparison:
    """A question that names the subjects of just two of its documents.

    Attributes:
        around: The question before, between and after the two names.
    """

    sides: tuple[Side, Side]
    around: tuple[str, str, str]

    @classmethod
    def find(cls, question: str, documents: Sequence[Document]) -> Self | None:
        named: dict[tuple[int, int], list[Document]] = {}
        places = [(span, own) for own in documents for span in _places(own, question)]
        for (start, end), own in sorted(places, key=lambda place: place[0][0] - place[0][1]):
            if (start, end) in named or all(end <= a or b <= start for a, b in named):
                named.setdefault((start, end), []).append(own)
        if len(named) != 2:
            return None
        others = [own for own in documents if all(own not in its for its in named.values())]
        first, second = (
            Side(question[slice(*span)], _chain(named[span], others)) for span in sorted(named)
        )
        (a, b), (c, d) = sorted(named)
        found = cls((first, second), (question[:a], question[b:c], question[d:]))
        # A third thing may be listed whose passage was not found.
        items = _LIST_BREAK.split(found.reworded("x", "x"))[1:]
        return None if any(item.strip()[:1].isupper() for item in items) else found

    def reworded(self, first: str, second: str) -> str:
        before, between, after = self.around
        return f"{before}{first}{between}{second}{after}"

    @property
    def words(self) -> list[str]:
        return _WORD.findall(f"{self.around[0]} {self.around[2]}")

    @property
    def topic(self) -> list[str]:
        return [word for word in self.words if word.lower() not in stop_words()]

    def about(self, name: str) -> str:
        """The question, asked of one thing."""
        return name.join(_BOTH.sub("", part) for part in self.around[::2])

    def is_choice(self, answer: str) -> bool:
        said, names = set(_words(answer)), (set(_words(side.name)) for side in self.sides)
        return "or" in _words(self.around[1]) or any(said <= own or own <= said for own in names)


def compared(reader: Reader, prompt: Prompt, reading: Reading) -> Reading:
    """The reading, or a better one if the question compares two things.

    The reader must rank candidates.
    """
    if prompt.candidates or not (comparison := Comparison.find(prompt.question, prompt.documents)):
        return reading
    if reading.answer.lower() in _YES_NO:
        joined = "and" in _words(comparison.around[1])
        return _yes_or_no(reader, comparison) if joined and comparison.topic else reading
    if comparison.is_choice(reading.answer):
        return _by_dates(reader, comparison) or reading
    return reading


def _yes_or_no(reader: Reader, comparison: Comparison) -> Reading:
    """The question asks whether something holds of each side, or whether the two agree.

    The model cannot tell which. But it is undecided on the check that does not apply, so the
    odds of the two are added.
    """
    odds = _odds_of_agreement(reader, comparison)
    if _wants_a_difference(reader, comparison):
        odds = -odds
    else:
        each = [(comparison.about(name), chain) for name, chain in comparison.sides]
        odds += min(_odds(reader, each, _YES_NO)) - _LEANING_TO_YES
    return Reading("yes" if odds > 0 else "no", probability=1 / (1 + math.exp(-abs(odds))))


def _odds_of_agreement(reader: Reader, comparison: Comparison) -> float:
    """Each side's fact is put to the other's chain. One yes will do, since a fact may be too
    narrow for the other side: a state, where the question is about the country."""
    *owner, attribute = comparison.topic
    sides = [(" ".join([*owner, name]), chain) for name, chain in comparison.sides]
    facts = reader.read([_prompt(reader, f"{name}: what {attribute}?", own) for name, own in sides])
    crossed = [
        (f"Is the {attribute} of {name} {fact.answer[:_LONGEST_FACT]}?", chain)
        for (name, chain), fact in zip(sides, reversed(facts), strict=True)
    ]
    return max(_odds(reader, crossed, _YES_NO))


def _wants_a_difference(reader: Reader, comparison: Comparison) -> bool:
    question = comparison.reworded(*_STAND_INS)
    told = (Document(text=text.format(*_STAND_INS)) for text in (_ALIKE, _UNLIKE))
    alike, unlike = _odds(reader, [(question, [own]) for own in told], _YES_NO)
    return unlike > alike + _CONTRARY


def _by_dates(reader: Reader, comparison: Comparison) -> Reading | None:
    if (earlier := _wants_the_earlier(reader, comparison)) is None:
        return None
    topic = " ".join(comparison.topic)
    prompts = [_prompt(reader, f"When: {topic} of {name}?", own) for name, own in comparison.sides]
    readings = reader.read(prompts)
    first, second = (_date(own.answer, asked) for own, asked in zip(readings, prompts, strict=True))
    first, second = first[: len(second)], second[: len(first)]  # as far as both are known
    if first == second:
        return None
    side = comparison.sides[(first < second) != earlier]
    return Reading(side.name, probability=min(own.probability or 0 for own in readings))


def _wants_the_earlier(reader: Reader, comparison: Comparison) -> bool | None:
    """How the model's choice moves when it is told one order, and then the other.

    It loses its way in a relative clause, so it has a second try with the question's last words.
    """
    ending = f"Who {' '.join(comparison.words[-2:])}, {' or '.join(_STAND_INS)}?"
    for question in (comparison.reworded(*_STAND_INS), ending):
        told = (Document(text=_ORDER.format(*names)) for names in (_STAND_INS, _STAND_INS[::-1]))
        if_earlier, if_later = _odds(reader, [(question, [own]) for own in told], _STAND_INS)
        if abs(moved := if_earlier - if_later) >= _DECISIVE:
            return moved > 0
    return None


def _odds(
    reader: Reader, asked: Sequence[tuple[str, Sequence[Document]]], candidates: tuple[str, str]
) -> list[float]:
    """The log-odds of the first candidate against the second, for each question and its text."""
    readings = reader.read([_prompt(reader, *own, candidates) for own in asked])
    return [first - second for first, second in (own.scores or (0, 0) for own in readings)]


def _prompt(
    reader: Reader, question: str, documents: Sequence[Document], candidates: tuple[str, ...] = ()
) -> Prompt:
    """It keeps no documents, so it is never taken for a comparison itself."""
    example = Example.model_construct(id="comparison", question=question, documents=documents)
    prompt = fit_prompt(reader, example, range(len(documents))).prompt
    return replace(prompt, candidates=candidates, documents=())


def _date(answer: str, prompt: Prompt) -> tuple[int, ...]:
    """The year, month and day, as far as the answer gives them, if the passages hold that year."""
    date = _DATE.search(answer)
    if date is None or not any(date["year"] in passage for passage in prompt.passages):
        return ()
    month = _MONTHS.index(date["month"].lower()) + 1 if date["month"] else date["iso_month"]
    day = month and (date["day"] or date["late_day"] or date["iso_day"])
    return tuple(int(part) for part in (date["year"], month, day) if part)


def _chain(own: Sequence[Document], others: Sequence[Document]) -> tuple[Document, ...]:
    text = " ".join(document.text for document in own)
    return (*dict.fromkeys(own), *(other for other in others if _is_mentioned(other, text)))


def _is_mentioned(document: Document, text: str) -> bool:
    """A person is often named with more or fewer words than in the title of their passage."""
    for name in _subjects(document):
        first, *rest = map(re.escape, _WORD.findall(name))
        if rest and re.search(rf"\b{first[0]}\S* (?:\S+ )?{rest[-1]}\b", text):
            return True
    return any(_places(document, text))


def _places(document: Document, text: str) -> Iterator[tuple[int, int]]:
    """Where the text names the document's subject."""
    for name in _subjects(document):
        pattern = r"[\W_]+".join(_WORD.findall(name)) + r"\)" * name.endswith(")")
        found = re.search(rf"(?<!\w){pattern}(?!\w)", text, re.IGNORECASE)
        if found and (not found[0].islower() or text.islower()):
            yield found.span()


def _subjects(document: Document) -> list[str]:
    """What it may be called. A passage's title may be a trail of headings."""
    titles = document.title.split(" › ")
    if not document.title:
        titles = [opening_topic(tokenize(document.text[:200]))]
    names = dict.fromkeys(name for title in titles for name in (title, title_name(title)))
    return [name for name in names if set(_words(name)) - stop_words()]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
