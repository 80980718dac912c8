"""Questions about two things, which a small model answers at chance when it reads both at once.

Each thing has a chain: its own passage, and those that it mentions. The model reads the two chains
apart. It says what is asked and finds the facts, and arithmetic puts two dates or amounts in order.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, Self

from graphqa.example import Document, Example
from graphqa.readers.base import Prompt, Reader, Reading
from graphqa.readers.prompts import fit_prompt
from graphqa.readers.quantities import amount_in, date_in
from graphqa.text.names import opening_topic, title_name
from graphqa.text.sentences import Span, sentences
from graphqa.text.tokens import stems, stop_words, tokenize

_STAND_INS = ("Smith", "Jones")
_YES_NO = ("yes", "no")
_IN_TIME = (
    "{} is the earlier, older one and was first, before the other. "
    "{} is the later, younger, newer one and was more recent, after the other."
)
_IN_SIZE = (
    "{} is the smaller, lower, lighter, cheaper, shorter, slower one, with fewer and less. "
    "{} is the larger, higher, heavier, pricier, more expensive, longer, taller, faster one, "
    "with more."
)
_ALIKE, _UNLIKE = "{} and {} have the same one.", "{} and {} have different ones."
_NEEDED = "{} To answer this question, what do we need to know about each? Options:{}"
_DIMENSIONS = ("weight", "price", "length", "height", "duration", "speed", "capacity", "number")
_UNMEASURED = ("noise", "temperature", "strength", "quality")  # or one of those would be taken
# Log-odds, all chosen with Flan-T5-base on the training files of HotpotQA and 2WikiMultihopQA.
_DECISIVE, _CONTRARY, _LEANING_TO_YES = 4, 0.5, 1
_TIME_OVER_SIZE = 1.5  # to the model, what comes first is also the lesser
_PLAUSIBLE = 3  # how far a dimension's log-likelihood may be below the best
_LONGEST_FACT = 100  # characters: it goes into a question, which a prompt must hold whole

_WORD = re.compile(r"[^\W_]+")
_OPENS_WITH_NUMBER = re.compile(r"\W?\d")
_BOTH = re.compile(r" ?\bboth\b", re.IGNORECASE)
_LIST_BREAK = re.compile(r",|\b(?:or|and)\b")
_LABEL = re.compile(r"(?:^|; )[^:;]{1,40}: (?=[^;]*;)|; [^:;]{1,40}: ")  # of a record's fields
_RELATION = re.compile(r"(.*\b(?:than|before|after))\b", re.IGNORECASE)


class Side(NamedTuple):
    """`chain` is the documents about the thing, `direct` of them, and then those they mention."""

    name: str
    chain: tuple[Document, ...]
    direct: int


@dataclass(frozen=True)
class Comparison:
    """A question that names just two things of which its documents tell.

    Attributes:
        around: The question before, between and after the two names.
    """

    sides: tuple[Side, Side]
    around: tuple[str, str, str]

    @classmethod
    def find(cls, question: str, documents: Sequence[Document]) -> Self | None:
        """The things are the subjects of whole documents."""
        places = [(span, each) for each in documents for span in _places(each, question)]
        return cls._of(question, places, documents)

    @classmethod
    def find_within(cls, question: str, documents: Sequence[Document]) -> Self | None:
        """The things have only some sentences, or a row of a table."""
        return cls._of(question, [part for each in documents for part in _parts(each, question)])

    @classmethod
    def _of(
        cls, question: str, places: list[tuple[Span, Document]], documents: Sequence[Document] = ()
    ) -> Self | None:
        named: dict[Span, list[Document]] = {}
        for (start, end), document in sorted(places, key=lambda place: place[0][0] - place[0][1]):
            if (start, end) in named or all(end <= a or b <= start for a, b in named):
                named.setdefault((start, end), []).append(document)
        if len(named) != 2:
            return None
        others = [each for each in documents if all(each not in its for its in named.values())]
        first, second = (_side(question[a:b], named[a, b], others) for a, b in sorted(named))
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
        words = _WORD.findall(" ".join(self.around))
        return [word for word in words if word.lower() not in stop_words()]

    def about(self, name: str) -> str:
        """The question, asked of one thing."""
        return name.join(_BOTH.sub("", part) for part in self.around[::2])

    @property
    def offers_a_choice(self) -> bool:
        return "or" in _words(self.around[1])

    @property
    def is_closed(self) -> bool:
        """Whether it opens as a question for yes or no does."""
        first = "".join(_words(self.around[0])[:1])
        return first in stop_words() and not re.search(r"(?i)\b(?:wh|how)", self.around[0])

    def names(self, answer: str) -> bool:
        said, names = set(_words(answer)), (set(_words(side.name)) for side in self.sides)
        return any(said <= name or name <= said for name in names)

    def as_choices(self) -> list[str]:
        """Wordings that ask which of two stand-ins it is. The model loses its way in a relative
        clause, so the second has only the question's last words."""
        either = " or ".join(_STAND_INS)
        return [self.reworded(*_STAND_INS), f"Who {' '.join(self.words[-2:])}, {either}?"]

    def relation_as_choices(self) -> list[str]:
        """`Was A born before B?` is true if A is the one who was born before the other."""
        before, between, after = self.around
        relation = _RELATION.match(between)
        if not relation or set(stems(_words(after))) - set(stems(_words(between))):
            return []
        words, either = _words(relation[1]), " or ".join(_STAND_INS)
        text = " ".join(_words(" ".join(each.text for side in self.sides for each in side.chain)))
        if " ".join([*words[-2:], *_words(between[relation.end() :] + self.sides[1].name)]) in text:
            return []  # it is stated, as `named after` may be
        verb = _words(before)[:1]
        return [
            f"Who {' '.join(each)}, {either}?"
            for each in ([*verb, *words, "the other"], [*verb, *words[:-1]])
        ]


def compared(reader: Reader, prompt: Prompt, reading: Reading) -> Reading:
    """The reading, or a better one if the question compares two things.

    The reader must rank candidates.
    """
    if prompt.candidates:
        return reading
    of_subjects = Comparison.find(prompt.question, prompt.documents)
    comparison = of_subjects or Comparison.find_within(prompt.question, prompt.documents)
    if comparison is None:
        return reading
    is_number = _OPENS_WITH_NUMBER.match(reading.answer) and not comparison.names(reading.answer)
    if is_number and of_subjects and set(_words(comparison.around[1])) - {"the"} == {"and"}:
        # The amount of one side is no answer for both.
        shared = all(any(reading.answer in d.text for d in side.chain) for side in comparison.sides)
        return reading if shared else replace(reading, compared=False)
    if comparison.is_closed and (choices := comparison.relation_as_choices()):
        return _in_order(reader, comparison, choices, reading, _YES_NO)
    if reading.answer.lower() in _YES_NO:
        is_joint = of_subjects and "and" in _words(comparison.around[1]) and comparison.topic
        return _yes_or_no(reader, comparison) if is_joint else reading
    if comparison.offers_a_choice or (of_subjects and comparison.names(reading.answer)):
        names = [side.name for side in comparison.sides]
        return _in_order(reader, comparison, comparison.as_choices(), reading, names)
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
        each = [(comparison.about(side.name), side.chain) for side in comparison.sides]
        odds += min(_odds(reader, each, _YES_NO)) - _LEANING_TO_YES
    first, second = (len(side.chain) > side.direct for side in comparison.sides)
    probability = 1 / (1 + math.exp(-abs(odds)))
    return Reading(_YES_NO[odds <= 0], probability=probability, compared=first == second)


def _odds_of_agreement(reader: Reader, comparison: Comparison) -> float:
    """Each side's fact is put to the other's chain. One yes will do, since a fact may be too
    narrow for the other side: a state, where the question is about the country."""
    topic, attribute = comparison.topic, comparison.topic[0]
    if len(topic) > 1:
        likelihoods = _what_is_needed(reader, comparison.reworded(*_STAND_INS), topic)
        attribute = max(topic, key=lambda word: likelihoods[word])
    rest = [word for word in topic if word != attribute]
    sides = [(" ".join([*rest, side.name]), side.chain) for side in comparison.sides]
    facts = reader.read([_prompt(reader, f"{name}: what {attribute}?", its) for name, its in sides])
    crossed = [
        (f"Is the {attribute} of {name} {fact.answer[:_LONGEST_FACT]}?", chain)
        for (name, chain), fact in zip(sides, reversed(facts), strict=True)
    ]
    return max(_odds(reader, crossed, _YES_NO))


def _wants_a_difference(reader: Reader, comparison: Comparison) -> bool:
    question = comparison.reworded(*_STAND_INS)
    told = (Document(text=text.format(*_STAND_INS)) for text in (_ALIKE, _UNLIKE))
    alike, unlike = _odds(reader, [(question, [each]) for each in told], _YES_NO)
    return unlike > alike + _CONTRARY


def _in_order(
    reader: Reader,
    comparison: Comparison,
    wordings: list[str],
    reading: Reading,
    answers: Sequence[str],
) -> Reading:
    """Of the two `answers`, that of the side which is wanted, if the question is about an order."""
    for wording in wordings:
        in_time, in_size = _pull(reader, wording, _IN_TIME), 0.0
        if abs(in_time) < 2 * _DECISIVE:
            in_size = _pull(reader, wording, _IN_SIZE) / _TIME_OVER_SIZE
        if abs(pull := max(in_time, in_size, key=abs)) >= _DECISIVE:
            break
    else:
        return reading
    if pull == in_time:
        facts = _facts(reader, comparison, f"When: {' '.join(comparison.topic)}")
        first, second = (date_in(fact.answer, text) for fact, text in facts)
        values: Any = first[: len(second)], second[: len(first)]  # as far as both are known
    else:
        facts, values = _amounts(reader, comparison, wording)
    if values[0] == values[1]:
        return replace(reading, compared=False)
    # A film's own year is no match for the year of birth of another film's director.
    direct = [
        any(fact.answer in each.content for each in side.chain[: side.direct])
        for (fact, _), side in zip(facts, comparison.sides, strict=True)
    ]
    return Reading(
        answers[(values[0] < values[1]) != (pull > 0)],
        probability=min(fact.probability or 0 for fact, _ in facts),
        compared=direct[0] == direct[1],
    )


def _pull(reader: Reader, question: str, order: str) -> float:
    """How far the model's choice moves to the lesser when it is told one order, then the other."""
    told = (Document(text=order.format(*names)) for names in (_STAND_INS, _STAND_INS[::-1]))
    if_lesser, if_greater = _odds(reader, [(question, [each]) for each in told], _STAND_INS)
    return if_lesser - if_greater


def _amounts(
    reader: Reader, comparison: Comparison, wording: str
) -> tuple[list[tuple[Reading, str]], tuple[float, float]]:
    """The two are equal unless both are found, in one unit, and measure what is asked about."""
    likelihoods = _what_is_needed(reader, wording, _DIMENSIONS + _UNMEASURED)
    wanted = max(likelihoods, key=lambda name: likelihoods[name])
    topic = " ".join(word for word in comparison.topic if word.lower() not in _words(_IN_SIZE))
    facts = _facts(reader, comparison, f"What is the {wanted} of {topic}".removesuffix(" of "))
    first, second = (amount_in(fact.answer, text) for fact, text in facts)
    if first is None or second is None or first.unit != second.unit:
        return facts, (0, 0)
    likelihoods["length"] = max(likelihoods["length"], likelihoods["height"])
    plausible = likelihoods.get(first.dimension, -math.inf) > likelihoods[wanted] - _PLAUSIBLE
    asked = set(stems([wanted, *comparison.topic]))
    is_named = all(
        any(asked & set(stems(_words(each))) for each in _clauses(text) if fact.answer in each)
        for fact, text in facts
    )
    fits = plausible or (is_named and (wanted == "number" or not first.dimension))
    return facts, (first.value, second.value) if fits else (0, 0)


def _facts(reader: Reader, comparison: Comparison, asking: str) -> list[tuple[Reading, str]]:
    """What the model finds for each side, and the text that it read."""
    prompts = [
        _prompt(reader, f"{asking} of {side.name}?", side.chain) for side in comparison.sides
    ]
    return [*zip(reader.read(prompts), ("\n\n".join(p.passages) for p in prompts), strict=True)]


def _what_is_needed(reader: Reader, question: str, options: Sequence[str]) -> dict[str, float]:
    text = _NEEDED.format(question, "".join(f" - {option}" for option in options))
    [reading] = reader.read([Prompt(text, question, (), tuple(options))])
    return dict(zip(options, reading.scores or (), strict=True))


def _odds(
    reader: Reader, asked: Sequence[tuple[str, Sequence[Document]]], candidates: tuple[str, str]
) -> list[float]:
    """The log-odds of the first candidate against the second, for each question and its text."""
    readings = reader.read([_prompt(reader, *each, candidates) for each in asked])
    return [first - second for first, second in (each.scores or (0, 0) for each in readings)]


def _prompt(
    reader: Reader, question: str, documents: Sequence[Document], candidates: tuple[str, ...] = ()
) -> Prompt:
    """It keeps no documents, so it is never taken for a comparison itself."""
    example = Example.model_construct(id="comparison", question=question, documents=documents)
    prompt = fit_prompt(reader, example, range(len(documents))).prompt
    return replace(prompt, candidates=candidates, documents=())


def _side(name: str, about: Sequence[Document], others: Sequence[Document]) -> Side:
    text, direct = " ".join(document.text for document in about), [*dict.fromkeys(about)]
    return Side(name, (*direct, *(d for d in others if _is_mentioned(d, text))), len(direct))


def _parts(document: Document, question: str) -> Iterator[tuple[Span, Document]]:
    """Its sentences, each with the question's name that it has, or else with the one before it."""
    words, header = [*_WORD.finditer(question)], None
    names = [*_names_in(document.title, words)]
    for sentence in sentences(document.text):
        cells = [cell.strip() for cell in sentence.strip("|").split("|")]
        if len(cells) > 1 and header is None:
            header = cells
            continue
        if len(cells) > 1 and header:
            sentence, names = "; ".join(map("{}: {}".format, header, cells)), []
        names = [*_names_in(sentence, words)] or names
        if len(names) == 1:
            yield names[0], Document(text=sentence)


def _names_in(sentence: str, words: list[re.Match[str]]) -> Iterator[Span]:
    """The runs of a question's words that have capitals or digits in a sentence, labels aside."""
    spelled = _WORD.findall(_LABEL.sub(" ", sentence))
    held = {word.casefold() for word in spelled if not word.islower()} - stop_words()
    for is_name, run in groupby(words, lambda word: word[0].casefold() in held):
        if is_name:
            name = [*run]
            yield name[0].start(), name[-1].end()


def _clauses(text: str) -> list[str]:
    return [clause for sentence in sentences(text) for clause in sentence.split(";")]


def _is_mentioned(document: Document, text: str) -> bool:
    """A person is often named with more or fewer words than in the title of their passage."""
    for name in _subjects(document):
        first, *rest = map(re.escape, _WORD.findall(name))
        if rest and re.search(rf"\b{first[0]}\S* (?:\S+ )?{rest[-1]}\b", text):
            return True
    return any(_places(document, text))


def _places(document: Document, text: str) -> Iterator[Span]:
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
