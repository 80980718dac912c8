"""An answer that was read from triples: it cites whole ones, and gives a whole list or none."""

import re
from collections.abc import Iterator
from dataclasses import replace

from graphqa.answering.outcome import Excerpt, Outcome
from graphqa.corpus.hits import TripleHit

Triple = tuple[str, str, str]


def triple_at(excerpt: Excerpt) -> Triple | None:
    """The triple in whose line an excerpt begins, if it is not of a passage."""
    if not isinstance(hit := excerpt.hit, TripleHit):
        return None
    return hit.triples[hit.text.count("\n\n", 0, excerpt.start)]


def with_whole_triples(outcome: Outcome) -> Outcome:
    """A reader names one of the entities that a relation leads to. Unless something else that is
    cited singles that one out, all of them are the answer."""
    cited = [*dict.fromkeys(line for excerpt in outcome.cited for line in _lines(excerpt))]
    prediction, answer = outcome.prediction, _words(outcome.prediction.answer)
    for excerpt in cited:
        hit, triple = excerpt.hit, triple_at(excerpt)
        if not isinstance(hit, TripleHit) or not triple or prediction.scores or not answer:
            continue
        end = 0 if _words(triple[2]) == _words(hit.title) else 2
        others = (
            other.hit.document.title + " " + other.text for other in cited if other.hit != hit
        )
        is_end = _words(triple[end]) in answer or answer in _words(triple[end])
        if not is_end or any(answer in _words(text) for text in others):
            continue
        alike = {
            line: own[end]
            for line, own in zip(_lines(Excerpt(hit, 0, len(hit.text))), hit.triples, strict=True)
            if (own[1], own[2 - end]) == (triple[1], triple[2 - end])
        }
        if triple[1] in hit.partial:
            note = (
                f"{hit.title} has more triples by {triple[1]} than were read. For the whole list, "
                "ask the knowledge graph alone."
            )
            prediction = replace(prediction, declined=True, confidence=0.0, note=note)
        elif len(alike) > 1:
            prediction = replace(prediction, answer="; ".join(alike.values()))
            cited = [*dict.fromkeys([*cited, *alike])]
        break
    return replace(outcome, prediction=prediction, cited=cited)


def _lines(excerpt: Excerpt) -> Iterator[Excerpt]:
    """The whole lines that an excerpt of triples touches. One of a passage stays as it is."""
    if not isinstance(excerpt.hit, TripleHit):
        yield excerpt
        return
    start = 0
    for line in excerpt.hit.text.split("\n\n"):
        if start < excerpt.end and excerpt.start < start + len(line):
            yield Excerpt(excerpt.hit, start, start + len(line))
        start += len(line) + 2


def _words(text: str) -> str:
    words = re.findall(r"[^\W_]+", text.casefold())
    return f" {' '.join(words)} " if words else ""
