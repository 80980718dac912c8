"""Paragraphs, lists and rows of tables, quoted whole. A small reader writes one line of them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from graphqa.answering.outcome import Excerpt
from graphqa.answering.wording import Words, plain
from graphqa.corpus.hits import Hit
from graphqa.corpus.index import CorpusIndex
from graphqa.documents.layout import BlockSpan, passage_blocks
from graphqa.text.sentences import Span, sentence_spans

#: The log-odds that each text answers the question.
Relevance = Callable[[list[str]], list[float]]

_IN_A_SERIES = re.compile(r"(?:[,;]|\band|\bor) (?:\S+ )?\0|\0(?: \S+)?(?:[,;]| and\b| or\b)")
_UNLABELLED = re.compile(r"\| *\|")
_CAPTION_WORDS = 3
_LIKELY, _POSSIBLE = 0.75, 0.2  # that a question asks for more than a phrase
_BRIEF_WORDS, _WHOLE_WORDS, _STUB_WORDS = 60, 170, 30  # of quoted prose
_TELLING_SHARE = 0.3  # of the question's words, which an entry adds to those of its lead-in
_NEARLY_AS_RELEVANT = 2.0  # in log-odds; also what it is worth to hold the reader's answer
_NEIGHBOURLY, _AFTER_A_STUB = 3.0, 5.0  # how much less relevant the next paragraph may be
_MOST_PASSAGES = 20  # of a list, on either side of the one that was found
_MOST_SCORED = 8  # of a passage's paragraphs, or of a paragraph's sentences


class Quotation(NamedTuple):
    """`cut` says that a list may go on."""

    excerpts: list[Excerpt]
    relevance: float
    cut: bool

    @property
    def text(self) -> str:
        return "\n".join(plain(hit.text, start, end) for hit, start, end in self.excerpts)


class Unit(NamedTuple):
    """A paragraph, with the list, table or code that it introduces.

    Attributes:
        kind: That of what it introduces, or else `prose`.
        entries: Each outermost item or row, with what belongs to it.
        header: That of the table.
    """

    span: Span
    kind: str
    entries: list[Span]
    header: Span | None


class Quoter:
    """
    Args:
        whole: The probability that the question asks for more than a phrase.
        phrase: The reader's own answer.
        holding: The sentences that the evidence network cites for it, and that hold it.
    """

    def __init__(
        self,
        question: str,
        whole: float,
        relevance: Relevance,
        phrase: str = "",
        holding: Sequence[Excerpt] = (),
    ) -> None:
        self._asked, self._relevance = Words.of(question), relevance
        self._wants_all, self._may_want_all = whole > _LIKELY, whole > _POSSIBLE
        self._phrase, self._holding = phrase, holding

    @property
    def is_wanted(self) -> bool:
        """Whether the question asks for more, or the phrase is a cell or one of several things."""
        return self._wants_all or any(map(self._is_fragment, self._holding[-1:]))

    def _is_fragment(self, sentence: Excerpt) -> bool:
        hit, start, end = sentence
        for unit in units(hit.text):
            if any(first < end and start < last for first, last in unit.entries):
                is_one_of_many = len(unit.entries) > 1 and not self._singled_out(hit, unit)
                if unit.kind == "row" or is_one_of_many:
                    return True
        marked = plain(hit.text, start, end).replace(self._phrase, "\0")
        return self._may_want_all and bool(_IN_A_SERIES.search(marked))

    def quote(self, index: CorpusIndex, passages: Mapping[Hit, float]) -> Quotation | None:
        """The part of these passages, which come with their relevance, that answers best."""
        merits = {hit: self._merit(hit, (0, len(hit.text)), odds) for hit, odds in passages.items()}
        ranked = sorted(merits, key=lambda hit: -merits[hit])[:2]
        scored = {
            hit: self._scored(hit, [unit.span for unit in units(hit.text)], passages[hit])
            for hit in ranked
            if merits[hit] > merits[ranked[0]] - _NEARLY_AS_RELEVANT
        }
        places = [(hit, span) for hit, spans in scored.items() for span in spans]
        if not places:
            return None
        hit, span = max(places, key=lambda at: self._merit(at[0], at[1], scored[at[0]][at[1]]))
        relevance = scored[hit][span]
        unit = next(unit for unit in units(hit.text) if unit.span == span)
        if len(unit.entries) > 1 or unit.header:
            return self._listed(index, hit, unit, relevance)
        if unit.kind == "prose":
            span = self._sentences(hit, span)
        for own, start, end in self._holding:  # the reader may know better than the reranker
            wider = min(start, span[0]), max(end, span[1])
            if own == hit and len(hit.text[slice(*wider)].split()) <= _WHOLE_WORDS:
                span = wider
        span = _with_neighbours(hit.text, span, scored[hit], relevance)
        return Quotation([Excerpt(hit, *span)], relevance, cut=False)

    def _listed(self, index: CorpusIndex, hit: Hit, unit: Unit, relevance: float) -> Quotation:
        """The entries that the question picks out, or else all, as far as the list goes on."""
        if entries := self._singled_out(hit, unit):
            spans = [unit.header, *entries] if unit.header else entries
            return Quotation([Excerpt(hit, *span) for span in spans], relevance, cut=False)
        (start, end), most = unit.span, _MOST_PASSAGES if self._wants_all else 1
        before = [*_rest_of_list(index, hit, -1, most)] if not hit.text[:start].strip() else []
        after = [*_rest_of_list(index, hit, 1, most)] if not hit.text[end:].strip() else []
        hits, excerpts = [*reversed(before), hit, *after], []
        for previous, each in zip([None, *hits], hits, strict=False):
            resumed = _continues_at(previous.text, each.text) if previous else None
            spans = [unit.span for unit in units(each.text)]
            span = unit.span if each is hit else spans[0 if previous else -1]
            excerpts.append(Excerpt(each, resumed or span[0], span[1]))
        return Quotation(excerpts, relevance, most in (len(before), len(after)))

    def _singled_out(self, hit: Hit, unit: Unit) -> list[Span]:
        """The entries that have the most of the question's words that the lead-in lacks."""
        if not unit.entries:
            return []
        text = hit.text
        lead = Words.of(f"{hit.document.title} {text[unit.span[0] : unit.entries[0][0]]}")
        lacking = self._asked.stems - lead.stems
        counts = [len(lacking & Words.of(text[start:end]).stems) for start, end in unit.entries]
        gain = (max(counts) - min(counts)) / max(len(self._asked.stems), 1)
        is_steps = text[unit.entries[0][0]].isdigit() and unit.kind == "item"
        if not gain or (self._wants_all and (is_steps or gain < _TELLING_SHARE)):
            return []
        return [span for span, n in zip(unit.entries, counts, strict=True) if n == max(counts)]

    def _sentences(self, hit: Hit, paragraph: Span) -> Span:
        """Of a long paragraph, the best sentence, and those around it that there is room for."""
        (start, end), room = paragraph, _WHOLE_WORDS if self._wants_all else _BRIEF_WORDS
        if len(hit.text[start:end].split()) <= room:
            return paragraph
        spans = [(start + a, start + b) for a, b in sentence_spans(hit.text[start:end])]
        odds = self._scored(hit, spans, 0.0)
        first = last = spans.index(max(odds, key=lambda span: self._merit(hit, span, odds[span])))
        for step in (1, -1, 1, 1, -1, 1, 1):
            wider = max(first + min(step, 0), 0), min(last + max(step, 0), len(spans) - 1)
            if len(hit.text[spans[wider[0]][0] : spans[wider[1]][1]].split()) <= room:
                first, last = wider
        return spans[first][0], spans[last][1]

    def _scored(self, hit: Hit, spans: list[Span], alone: float) -> dict[Span, float]:
        """The relevance of those that share most with the question. One alone needs no score."""
        if len(spans) < 2:
            return dict.fromkeys(spans, alone)
        shares = {span: Words.of(hit.text[slice(*span)]).share_of(self._asked) for span in spans}
        spans = sorted(spans, key=lambda span: -self._merit(hit, span, shares[span]))[:_MOST_SCORED]
        texts = [f"{hit.document.title}: {plain(hit.text, *span)}" for span in spans]
        return dict(zip(spans, self._relevance(texts), strict=True))

    def _merit(self, hit: Hit, span: Span, relevance: float) -> float:
        holds = any(own == hit and a < span[1] and span[0] < b for own, a, b in self._holding)
        return relevance + _NEARLY_AS_RELEVANT * holds


def units(text: str) -> list[Unit]:
    groups: list[list[BlockSpan]] = []
    for block in passage_blocks(text):
        words = text[block.start : block.end]
        opens = block.kind == "prose" and not words[0].islower()
        if not groups or (block.kind == "header" and any(b.kind == "row" for b in groups[-1])):
            groups.append([])
        elif opens and block.indent <= groups[-1][0].indent:
            last = groups[-1][-1]
            is_led_to = last.kind == "prose" and text[last.end - 1] == ":"
            # Such as `For example:`
            is_caption = len(words.split()) <= _CAPTION_WORDS and words.endswith(":")
            if not is_led_to and not (is_caption and last.kind == "prose"):
                groups.append([])
        groups[-1].append(block)
    return [_unit(text, group) for group in groups]


def _unit(text: str, blocks: Sequence[BlockSpan]) -> Unit:
    listed = [at for at, block in enumerate(blocks) if block.kind in ("item", "row")]
    header = next(((block.start, block.end) for block in blocks if block.kind == "header"), None)
    # A header goes on in the rows that have no label, such as the years under `Fiscal year`.
    while header and len(listed) > 1 and _UNLABELLED.match(text, blocks[listed[0]].start):
        header = header[0], blocks[listed.pop(0)].end
    starts = [at for at in listed if blocks[at].indent <= blocks[listed[0]].indent]
    entries = [(blocks[a].start, blocks[b - 1].end) for a, b in pairwise([*starts, len(blocks)])]
    kinds = [block.kind for block in blocks if block.kind not in ("prose", "header")]
    return Unit((blocks[0].start, blocks[-1].end), (*kinds, "prose")[0], entries, header)


def _with_neighbours(text: str, span: Span, odds: Mapping[Span, float], best: float) -> Span:
    """An explanation may go on in the next paragraphs, above all if its own is short."""
    start, end = span
    spans = [unit.span for unit in units(text)]
    for side in ([s for s in spans if s[0] >= end], [s for s in spans[::-1] if s[1] <= start]):
        for other in side:
            wider = min(start, other[0]), max(end, other[1])
            is_stub = other[0] >= end and len(text[start:end].split()) < _STUB_WORDS
            least = best - (_AFTER_A_STUB if is_stub else _NEIGHBOURLY)
            if odds.get(other, least) <= least or len(text[slice(*wider)].split()) > _WHOLE_WORDS:
                break
            start, end = wider
    return start, end


def _rest_of_list(index: CorpusIndex, hit: Hit, step: int, most: int) -> Iterator[Hit]:
    """A long list or table is cut into several passages, of which a search may find one."""
    section = (index.documents[hit.number], index.sections[hit.number])
    for _ in range(most):
        number = hit.number + step
        if not 0 <= number < len(index):
            return
        other = Hit.at(index, number, 0)
        first, second = (hit, other)[::step]
        is_apart = (index.documents[number], index.sections[number]) != section
        if is_apart or _continues_at(first.text, second.text) is None:
            return
        yield (hit := other)
        if len(units(hit.text)) > 1:
            return


def _continues_at(previous: str, text: str) -> int | None:
    """Where a passage takes up a list or a table that the one before it left unfinished.

    It may first repeat the list's lead-in, or the table's header.
    """
    new = (block for block in passage_blocks(text) if text[block.start : block.end] not in previous)
    first = next(new, None)
    if first is None or (first.kind in ("prose", "header") and not first.indent):
        return None
    return text.rfind("\n", 0, first.start) + 1
