"""A served model's reply, sentence by sentence: what each cites, and whether that supports it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from graphqa.answering.outcome import Claim, Excerpt
from graphqa.answering.support import Terms, is_supported, says_something
from graphqa.corpus.hits import Hit
from graphqa.text.sentences import Span, sentence_spans

UNSUPPORTED = "[unsupported]"

_MARK = re.compile(r"```.*?```|`[^`\n]*`|(\b\w+)?(\[\d{1,3}(?:(?:, ?|[-–])\d{1,3})*\])", re.DOTALL)
_CITED = re.compile(r"(\d+)(?:[-–](\d+))?")
_MOST_UNCITED, _MOST_SENTENCES = 3, 4  # passages for a sentence with no mark; of each passage


def checked(
    reply: str, question: str, read: Mapping[Hit, str]
) -> tuple[str, list[Claim], list[Excerpt]]:
    """The reply with its unsupported sentences marked, its claims, and what they rest on.

    Args:
        read: The passages from number 1 on, each as the model saw it.
    """
    hits, texts = [*read], [*read.values()]
    each, asked = [*map(Terms.of, texts)], Terms.of(question).every
    terms, names = [own.every for own in each], {name for own in each for name in own.names}
    marks = _marks(reply, texts)
    anywhere = [number - 1 for number, _, _ in _numbers(reply, marks, len(hits))]
    sentences = [*_sentences(reply, marks)]
    telling = [s for s in sentences if says_something(s[1]) and (s[2] or s[1][-1] != ":")]
    answer, done, claims, cited = "", 0, [], set[Excerpt]()
    for (start, end), words, own in telling or sentences[:1]:
        said, numbers = Terms.of(words).every, _numbers(reply, own, len(hits))
        sources = grounds = [number - 1 for number, _, _ in numbers]
        if not own:  # as the items of a list do, it may rest on what another sentence cites
            order = [*anywhere, *range(len(hits))]
            sources = [
                order[n] for n in _covering(said, asked, [terms[at] for at in order], _MOST_UNCITED)
            ]
            grounds = [*anywhere, *sources]
        supported = is_supported(
            words, question, [texts[at] for at in dict.fromkeys(grounds)], names
        )
        cited.update(e for at in sources if supported for e in _excerpts(hits[at], said, asked))
        shift = len(answer) - done
        places = tuple((number, left + shift, right + shift) for number, left, right in numbers)
        claims.append(Claim(start + shift, end + shift, supported, places))
        warning = ("\n" if words.endswith("```") else " ") + UNSUPPORTED
        answer, done = answer + reply[done:end] + warning * (not supported), end
    return answer + reply[done:], claims, sorted(cited, key=lambda e: (hits.index(e.hit), e.start))


def without_marks(reply: str, texts: Iterable[str] = ()) -> str:
    for start, end in reversed(_marks(reply, texts)):
        reply = reply[:start].rstrip(" ") + reply[end:]
    return re.sub(rf"\s{re.escape(UNSUPPORTED)}", "", reply).strip()


def _marks(reply: str, texts: Iterable[str]) -> list[Span]:
    """A subscript in code, or one that a passage has, is no mark."""
    read = "\n".join(texts)
    return [m.span(2) for m in _MARK.finditer(reply) if m[2] and not (m[1] and m[0] in read)]


def _numbers(reply: str, marks: Iterable[Span], count: int) -> list[tuple[int, int, int]]:
    """The passages that marks such as `[2, 4-6]` name, each with the place that names it."""
    return [
        (number, *found.span())
        for mark in marks
        for found in _CITED.finditer(reply, *mark)
        for number in range(max(int(found[1]), 1), min(int(found[2] or found[1]), count) + 1)
    ]


def _sentences(reply: str, marks: Sequence[Span]) -> Iterator[tuple[Span, str, list[Span]]]:
    """Each one's place, words and marks, which may follow its full stop or open its line."""
    for start, end in marks:
        reply = reply[:start] + " " * (end - start) + reply[end:]
    spans = [(start, end) for start, end in sentence_spans(reply) if start < end]
    lines = [reply.rfind("\n", 0, start) + 1 for start, _ in spans]
    starts = [
        at if reply[line:at].strip() else line for line, (at, _) in zip(lines, spans, strict=True)
    ]
    for number, (start, end) in enumerate(spans):
        own = [mark for mark in marks if max(bisect_right(starts, mark[0]) - 1, 0) == number]
        ends = [start, end, *(at for mark in own for at in mark)]
        yield (min(ends), max(ends)), reply[start:end], own


def _excerpts(hit: Hit, said: Set, asked: Set) -> list[Excerpt]:
    excerpts = [Excerpt(hit, *span) for span in sentence_spans(hit.text)]
    terms = [Terms.of(excerpt.text).every for excerpt in excerpts]
    return [excerpts[at] for at in _covering(said, asked, terms, _MOST_SENTENCES)]


def _covering(said: Set, asked: Set, texts: Sequence[Set], most: int) -> list[int]:
    """The positions of a few texts that hold what is said, or of the one most to the point."""
    chosen: list[int] = []
    while texts and len(chosen) < most:
        merits = [(len(t & said - asked), len(t & said), len(t & asked)) for t in texts]
        if chosen and not max(merits)[0]:
            break
        chosen.append(merits.index(max(merits)))
        said = said - texts[chosen[-1]]
    return chosen
