"""The part of a passage that a chain leads to.

Short paragraphs are packed into one passage, even if each is about someone else. A small reader
then takes whichever of them is worded most like the question.
"""

from collections.abc import Sequence
from itertools import pairwise

from graphqa.answering.citations import Words
from graphqa.answering.confidence import names_in
from graphqa.answering.outcome import Excerpt
from graphqa.corpus.hits import Hit
from graphqa.text.names import opening_topic
from graphqa.text.sentences import blocks
from graphqa.text.tokens import tokenize

_OPENING_CHARACTERS = 200


def focused(question: str, chain: Sequence[Hit]) -> list[Excerpt]:
    """Each passage, less the paragraphs at its ends about subjects that nothing leads to."""
    names = Words.of(" ".join(names_in(question))).stems
    said, excerpts = question, []
    for hit in chain:
        excerpts.append(_led_to(hit, Words.of(said), names))
        said += f"\n{excerpts[-1].text}"
    return excerpts


def _led_to(hit: Hit, said: Words, names: frozenset[str]) -> Excerpt:
    subjects = _subjects(hit.text)
    if not any(map(said.holds, subjects.values())):
        return Excerpt(hit, 0, len(hit.text))
    bounds = [0, *list(subjects)[1:], len(hit.text)]  # what comes first joins the first subject
    parts = [Words.of(hit.text[start:end]) for start, end in pairwise(bounds)]
    about = list(subjects.values())
    kept = [at for at, part in enumerate(parts) if said.holds(about[at]) or part.stems & names]
    for at in kept:  # it grows, since a chain may go on within the passage
        kept += [
            other
            for other, part in enumerate(parts)
            if other not in kept and (parts[at].holds(about[other]) or part.holds(about[at]))
        ]
    return Excerpt(hit, bounds[min(kept)], bounds[max(kept) + 1])


def _subjects(text: str) -> dict[int, Words]:
    """The full names that paragraphs open with, by their places."""
    found = {}
    for kind, start, end, indent in blocks(text):
        if kind == "prose" and not indent:
            subject = opening_topic(tokenize(text[start:end][:_OPENING_CHARACTERS]))
            if " " in subject:  # any sentence begins with one capital
                found[start] = Words.of(subject)
    return found
