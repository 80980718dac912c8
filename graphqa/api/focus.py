"""The part of a passage that a chain leads to.

Short paragraphs are packed into one passage, even if each is about someone else. A small reader
then takes whichever of them is worded most like the question.
"""

from collections.abc import Sequence
from itertools import pairwise

from graphqa.api.quotes import Stretch
from graphqa.corpus.search import Hit
from graphqa.models.reader.citations import Words
from graphqa.models.reader.confidence import names_in
from graphqa.text.names import opening_topic
from graphqa.text.sentences import blocks
from graphqa.text.tokens import tokenize

_OPENING_CHARACTERS = 200


def focused(question: str, chain: Sequence[Hit]) -> list[Stretch]:
    """Each passage, less the paragraphs at its ends about subjects that nothing leads to."""
    names = Words.of(" ".join(names_in(question))).stems
    said, stretches = question, []
    for hit in chain:
        stretches.append(_led_to(hit, Words.of(said), names))
        said += f"\n{stretches[-1].text}"
    return stretches


def _led_to(hit: Hit, said: Words, names: frozenset[str]) -> Stretch:
    subjects = _subjects(hit.text)
    if not any(map(said.holds, subjects.values())):
        return Stretch(hit, 0, len(hit.text))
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
    return Stretch(hit, bounds[min(kept)], bounds[max(kept) + 1])


def _subjects(text: str) -> dict[int, Words]:
    """The full names that paragraphs open with, by their places."""
    found = {}
    for kind, start, end, indent in blocks(text):
        if kind == "prose" and not indent:
            subject = opening_topic(tokenize(text[start:end][:_OPENING_CHARACTERS]))
            if " " in subject:  # any sentence begins with one capital
                found[start] = Words.of(subject)
    return found
