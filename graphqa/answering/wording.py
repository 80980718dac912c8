"""The text of questions and answers: how it is compared, tidied and freed of markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from graphqa.documents.layout import passage_blocks
from graphqa.readers.base import NO_ANSWER
from graphqa.text.tokens import stems, stop_words

_WORD = re.compile(r"[^\W_]+")
_OPEN_QUESTION = re.compile(r"(?i)\W*(?:\w+ )?(?:what|which|who|whom|whose|where|when|why|how)\b")
_LEAST_HELD = 0.8  # of a reworded answer's words
_SHORTEST_REPEAT = 3  # words
# Code, which stays as it is, or else markup around the words in its one group.
_MARKUP = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]+`)"
    r"|!?\[\[(?:[^\[\]|\n]+\|)?([^\[\]\n]+)\]\]"
    r"|!?\[([^\[\]]*)\]\((?:[^()\s]|\([^()\s]*\))+\)"
    r"|(?<![\w*])\*{1,3}([^\s*](?:[^*]*[^\s*])?)\*{1,3}(?![\w*])",
    re.DOTALL,
)


@dataclass(frozen=True)
class Words:
    """A text in the forms in which it is compared.

    Attributes:
        names: The stems of its words that have capitals or digits.
        full_names: Its pairs of such words, side by side.
    """

    plain: str
    stems: frozenset[str]
    names: frozenset[str]
    full_names: frozenset[tuple[str, str]]

    @classmethod
    def of(cls, text: str) -> Self:
        words = _WORD.findall(text)
        pairs = (
            (first[0].casefold(), second[0].casefold())
            for first, second in pairwise(_WORD.finditer(text))
            if first[0].istitle() and second[0].istitle()
            if text[first.end() : second.start()] == " "
        )
        return cls(
            " ".join(words).casefold(),
            frozenset(stems(words)),
            frozenset(stems(word for word in words if not word.islower())),
            frozenset(pair for pair in pairs if stop_words().isdisjoint(pair)),
        )

    def holds(self, other: "Words") -> bool:
        return bool(other.plain) and f" {other.plain} " in f" {self.plain} "

    def share_of(self, other: "Words") -> float:
        """The share of the other's content words that this has."""
        return len(self.stems & other.stems) / max(len(other.stems), 1)

    @property
    def is_yes_or_no(self) -> bool:
        return self.plain in ("yes", "no")


def is_held(question: str, answer: str, evidence: str) -> bool:
    """Whether the evidence has the answer, word for word or reworded with the same names."""
    asked, answered, held = map(Words.of, (question, answer, evidence))
    if answered.plain == NO_ANSWER or answered.holds(asked):
        return False
    if not answered.plain:
        return bool(answer.strip()) and answer.strip() in evidence
    if answered.plain.split()[0] in ("yes", "no") and not _OPEN_QUESTION.match(question):
        return True
    if held.holds(answered):
        return True
    new = answered.stems - asked.stems
    if (answered.names & new) - held.stems or not answered.stems:
        return False
    checked = new or answered.stems
    return len(checked & held.stems) >= _LEAST_HELD * len(checked)


def said_once(question: str) -> str:
    """A question that was pasted several times over, as one."""
    text = question.strip()
    words = [*_WORD.finditer(text)]
    plain = "".join(f"{word[0].casefold()} " for word in words)
    period = plain[: (plain * 2).find(plain, 1)].count(" ")
    return (
        text[: words[period].start()].strip() if _SHORTEST_REPEAT <= period < len(words) else text
    )


def respelled(question: str, passages: Sequence[str]) -> str:
    """With the capitals and the question mark that a reader expects, if they were not typed."""
    if question[1:] == question[1:].lower() or question.isupper():
        spelled = [word for passage in reversed(passages) for word in _WORD.findall(passage)]
        ordinary = {word for word in spelled if word.islower()} | stop_words() - {"i"}
        names = {word.lower(): word for word in spelled if word.lower() not in ordinary}
        question = _WORD.sub(lambda word: names.get(word[0], word[0]), question.lower())
    return question[:1].upper() + question[1:] + "?" * question[-1:].isalnum()


def plain(text: str, start: int = 0, end: int | None = None) -> str:
    """That part of a passage, without the marks of links and of emphasis."""
    shown = [True] * len(text)
    stretches = [(0, len(text))]
    for stretch in stretches:  # it grows, since a link's words may be emphasised
        for marked in _MARKUP.finditer(text, *stretch):
            if marked.lastindex and not marked["code"]:
                first, last = marked.span(marked.lastindex)
                shown[marked.start() : first] = [False] * (first - marked.start())
                shown[last : marked.end()] = [False] * (marked.end() - last)
                stretches.append((first, last))
    part = "".join(letter for letter, on in [*zip(text, shown, strict=True)][start:end] if on)
    if [block.kind for block in passage_blocks(part)] == ["prose"]:
        return " ".join(part.split())  # a file's lines may be wrapped
    return part.rstrip()


def plain_answer(answer: str, passages: Sequence[str]) -> str:
    """A reader may copy any part of a link, so the passage tells what is markup."""
    for passage in passages:
        if (start := passage.find(answer)) >= 0:
            return plain(passage, start, start + len(answer)) or answer.strip("[]*|")
    return plain(answer)
