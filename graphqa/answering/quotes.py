"""A list, or the steps of a task, quoted whole. A small reader writes only one line of them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from graphqa.answering.confidence import Words
from graphqa.answering.outcome import Excerpt
from graphqa.corpus.hits import Hit
from graphqa.corpus.index import CorpusIndex
from graphqa.text.sentences import BlockSpan, Span, blocks, sentence_spans
from graphqa.text.tokens import stop_words

Intent = Literal["steps", "list"]
#: The log-odds that each text answers the question.
Relevance = Callable[[list[str]], list[float]]

_STEPS = re.compile(
    r"\bhow (?:to|(?:do|can|could|should|would|does|might) (?:i|we|you|one))\b|\bhow can\b"
    r"|\bwhat (?:\w+ ){1,2}(?:i|we|you) (?:need to |have to )?do\b"
    r"|\b(?:steps|procedure|instructions|way) (?:to|for|of|do|are|should)\b",
    re.IGNORECASE,
)
_LIST = re.compile(
    r"^\W*(?:list|enumerate|name all)\b|\b(?:what|which|who) (?:are|were)\b", re.IGNORECASE
)
_ASKED_FOR = re.compile(r"\b(?:what|which)((?: \S+){1,6})", re.IGNORECASE)
_PLURAL = re.compile(r"[a-z-]+[^siu'’]s|[A-Z]+s|people")
_VERBS = frozenset(["are", "were", "do", "does", "did", "can", "may", "must", "should", "will"])
_AFTER_NOUNS = _VERBS | {"of", "have", "is", "has", "go", "make"}
_JOINED_BEFORE = re.compile(r"(?:,|\band|\bor)\s\W*$")
_JOINED_AFTER = re.compile(r"\W{0,3}(?:,|\sand\b|\sor\b)")
# Three words other than names, or two pieces of code. Names are left to the reader, since a
# question about them often takes another hop.
_TERM = r"(?![A-Z][a-z]+\b)[^\s,]{1,40}"
_SERIES = re.compile(
    rf"(?<!\S){_TERM},\s+{_TERM}(?:,|\s+and|\s+or)\s+{_TERM}|`[^`.]{{0,30}}\s(?:and|or)\s+`"
)
_IDENTIFIER = re.compile(r"`.*`|[^\s]*[a-zA-Z][_.(-][^\s]*")
_CAPTION_WORDS = 3
_TELLING_SHARE = 0.3  # of the question's words, which an entry adds to those of its lead-in
_NEARLY_AS_RELEVANT = 3.0
_MOST_PASSAGES = 20  # of a list, on either side of the one that was found


class Quotation(NamedTuple):
    """`text` is the excerpts, under their heading if that names what they describe."""

    text: str
    excerpts: list[Excerpt]
    cut: bool


def intent_of(question: str) -> Intent | None:
    """Whether a question asks for steps or for several things, by its grammar."""
    if _STEPS.search(question):
        return "steps"
    asked_for = _ASKED_FOR.search(question)
    plural = asked_for and _is_plural(asked_for[1].rstrip("?. ").split())
    return "list" if plural or _LIST.search(question) else None


def quote(question: str, index: CorpusIndex, hit: Hit, relevance: Relevance) -> Quotation | None:
    """What the question wishes for, from this passage and from those in which its list goes on."""
    before, after = (list(_rest_of_list(index, hit, step)) for step in (-1, 1))
    hits = [*reversed(before), hit, *after]
    starts = [0, *(_continues_at(one.text, other.text) or 0 for one, other in pairwise(hits))]
    run = [Excerpt(own, start, len(own.text)) for own, start in zip(hits, starts, strict=True)]
    text, title = "\n".join(own.text for own in run), hit.document.title
    spans = spans_to_quote(question, title, text, relevance)
    if not (excerpts := [own for span in spans for own in _within(run, *span)]):
        return None
    quoted = "\n".join(own.text.rstrip() for own in excerpts)
    heading = (hit.title, *hit.headings)[-1]
    if _IDENTIFIER.fullmatch(heading) and not Words.of(f"{question} {quoted}").holds(
        Words.of(heading)
    ):
        quoted = f"{heading}\n\n{quoted}"
    return Quotation(quoted, excerpts, _MOST_PASSAGES in (len(before), len(after)))


def spans_to_quote(question: str, title: str, text: str, relevance: Relevance) -> list[Span]:
    """There are none if a list is asked for, and the part that fits the question has no list."""
    intent, units = intent_of(question), list(_units(text))
    if intent is None or not units:
        return []
    texts = [text[unit[0].start : unit[-1].end] for unit in units]
    odds = relevance([f"{title}: {own}" for own in texts]) if len(units) > 1 else [0.0]
    ranked = sorted(range(len(units)), key=lambda at: -odds[at])
    close = [at for at in ranked if odds[at] > odds[ranked[0]] - _NEARLY_AS_RELEVANT]
    if intent == "list":
        if listed := [at for at in close if len(_entries(units[at])) > 1]:
            return _entries_asked_for(question, title, text, units[listed[0]])
        series = [at for at in close if _SERIES.search(texts[at])]
        return [(units[at][0].start, units[at][-1].end) for at in series[:1]]
    if len(_entries(best := units[ranked[0]])) > 1:
        return _entries_asked_for(question, title, text, best)
    first, last = min(close), max(close)
    # What is said in words is often shown next, as a command.
    if last + 1 < len(units) and not _shows(units[last]) and _shows(units[last + 1]):
        last += 1
    return [(units[first][0].start, units[last][-1].end)]


def series_around(answer: str, excerpt: Excerpt) -> Excerpt | None:
    """The sentence in which a reader's answer is only one of several things."""
    for start, end in sentence_spans(excerpt.text):
        before, found, after = excerpt.text[start:end].partition(answer)
        if found and (_JOINED_BEFORE.search(before[-12:]) or _JOINED_AFTER.match(after)):
            return excerpt.part(start, end)
    return None


def _entries_asked_for(question: str, title: str, text: str, unit: list[BlockSpan]) -> list[Span]:
    """Some entries alone may be meant, as in a list of commands or a table of people."""
    entries, asked = _entries(unit), Words.of(question)
    spans = [(entry[0].start, entry[-1].end) for entry in entries]
    lead = f"{title} {text[unit[0].start : spans[0][0]]}"
    shares = [Words.of(f"{lead} {text[start:end]}").share_of(asked) for start, end in spans]
    is_numbered = text[spans[0][0]].isdigit()
    if is_numbered or max(shares) < Words.of(lead).share_of(asked) + _TELLING_SHARE:
        return [(unit[0].start, unit[-1].end)]
    if intent_of(question) == "list" and shares.count(max(shares)) == 1 and min(shares) > 0:
        return [(unit[0].start, unit[-1].end)]  # several were asked for, and each has some claim
    return [span for span, share in zip(spans, shares, strict=True) if share == max(shares)]


def _rest_of_list(index: CorpusIndex, hit: Hit, step: int) -> Iterator[Hit]:
    """A long list or table is cut into several passages, of which a search may find one."""
    section = (index.documents[hit.number], index.sections[hit.number])
    for _ in range(_MOST_PASSAGES):
        number = hit.number + step
        if not 0 <= number < len(index):
            return
        other = Hit.at(index, number, 0)
        first, second = (hit, other)[::step]
        is_apart = (index.documents[number], index.sections[number]) != section
        if is_apart or _continues_at(first.text, second.text) is None:
            return
        yield (hit := other)


def _continues_at(previous: str, text: str) -> int | None:
    """Where a passage takes up a list or a table that the one before it left unfinished.

    It may first repeat the list's lead-in, or the table's header.
    """
    new = (own for own in blocks(text) if text[own.start : own.end] not in previous)
    first = next(new, None)
    if first is None or (first.kind == "prose" and not first.indent):
        return None
    return text.rfind("\n", 0, first.start) + 1


def _within(run: Sequence[Excerpt], start: int, end: int) -> Iterator[Excerpt]:
    """The parts of some excerpts that a span of their joined lines covers."""
    at = 0
    for own in run:
        first, last = max(start - at, 0), min(end - at, own.end - own.start)
        if first < last:
            yield own.part(first, last)
        at += own.end - own.start + 1


def _is_plural(words: list[str]) -> bool:
    """Of the words after `which`. In `which pump lifts the most`, the word in -s is the verb."""
    for word, following in pairwise([*words, ""]):
        if word.lower() in stop_words():
            return False
        is_verb = following in stop_words() - _AFTER_NOUNS or following[:1].isupper()
        if _PLURAL.fullmatch(word) and following and not is_verb:
            return True
    return False


def _units(text: str) -> Iterator[list[BlockSpan]]:
    """Each paragraph, with the lists, tables and code that follow it."""
    unit: list[BlockSpan] = []
    for block in blocks(text):
        if unit and _begins_anew(text, unit, block):
            yield unit
            unit = []
        unit.append(block)
    if unit:
        yield unit


def _begins_anew(text: str, unit: list[BlockSpan], block: BlockSpan) -> bool:
    if block.kind != "prose" or block.indent > unit[0].indent or text[block.start].islower():
        return False
    words = text[block.start : block.end]
    if len(words.split()) <= _CAPTION_WORDS and not words.endswith(".") and not _entries(unit):
        return False  # such as `For example:`
    return unit[-1].kind != "prose" or text[unit[-1].end - 1] != ":"


def _entries(unit: list[BlockSpan]) -> list[list[BlockSpan]]:
    """Each outermost item or row, with what belongs to it."""
    listed = [i for i, block in enumerate(unit) if block.kind in ("item", "row")]
    starts = [i for i in listed if unit[i].indent <= unit[listed[0]].indent]
    return [unit[start:end] for start, end in pairwise([*starts, len(unit)])]


def _shows(unit: list[BlockSpan]) -> bool:
    return any(block.kind != "prose" for block in unit)
