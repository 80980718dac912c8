"""Fits passages into a prompt."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.readers.base import Prompt, Reader

_FEWEST_CONTEXT_TOKENS = 32
_MOST_CHARACTERS_IN_A_TOKEN = 30
# A sentence is hard to read without the one before it, and an answer may follow it.
_FROM_NEXT, _FROM_PREVIOUS = 0.4, 0.4


class Part(NamedTuple):
    """Some characters of a document's `content`."""

    doc: int
    start: int
    end: int


class Guide(Protocol):
    """What a prompt takes from the evidence network."""

    def sentences(self) -> dict[Part, float]:
        """Each sentence, in order, with the probability that the answer rests on it."""

    def distractions(self) -> set[Part]:
        """The sentences that are better left unread, even if they fit."""

    def bias(self, doc: int) -> np.ndarray:
        """For each character of a document's `content`, what steers a decoder towards it."""


class FittedPrompt(NamedTuple):
    """
    Attributes:
        parts: What the prompt holds of the documents, by where each part begins in its text.
    """

    prompt: Prompt
    parts: dict[int, Part]
    shortened: bool

    @property
    def documents(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(part.doc for part in self.parts.values()))


def fit_prompt(
    reader: Reader, example: Example, documents: Sequence[int], guide: Guide | None = None
) -> FittedPrompt:
    """What does not fit is cut from the end or, with a guide, the least likely sentence first."""
    question, candidates = example.question, tuple(example.spelled_choices)
    if example.relation and example.subject:
        question = f"What is the {example.relation.replace('_', ' ')} of {example.subject}?"
    longest = min(reader.max_tokens, reader.longest_prompt or reader.max_tokens)
    listed = "".join(f" - {name}" for name in candidates)
    # A list that would crowd out the text is left out.
    fits = listed and reader.count_tokens(listed) <= longest // 2
    options = f" Options:{listed}" if fits else ""
    fill = partial(reader.settings.prompt.format, question=question, options=options)
    room = max(longest - reader.count_tokens(fill(context="")), _FEWEST_CONTEXT_TOKENS)

    texts = {doc: example.documents[doc].content for doc in documents}
    whole = [Part(doc, 0, len(text)) for doc, text in texts.items()]
    while room > 0:  # passages that are joined may have more tokens than they had apart
        kept = _cut(reader, texts, whole, room)
        shortened = kept != whole
        if guide and (shortened or guide.distractions()) and guide.sentences():
            kept = _cut(reader, texts, _likeliest(reader, texts, guide, room), room)
        passages = tuple(texts[doc][start:end] for doc, start, end in kept)
        text = fill(context=" ".join(passages))
        if excess := reader.excess(text):
            room -= excess
            continue
        # The context begins where prompts with different ones first differ.
        first = next(
            at
            for at, (a, b) in enumerate(zip(fill(context="a"), fill(context="b"), strict=True))
            if a != b
        )
        starts = np.cumsum([first, *(len(passage) + 1 for passage in passages)]).tolist()
        parts = dict(zip(starts, kept, strict=False))
        read = tuple(example.documents[doc] for doc in dict.fromkeys(part.doc for part in kept))
        bias = bias_of(guide, parts, len(text)) if guide else None
        return FittedPrompt(
            Prompt(text, question, passages, candidates, read, bias), parts, shortened
        )
    raise GraphQAError(
        f"Example {example.id}: the question leaves no room for its passages in the "
        f"{reader.longest_prompt:,} tokens that the model takes. Shorten it."
    )


def _cut(reader: Reader, texts: dict[int, str], parts: list[Part], room: int) -> list[Part]:
    kept = []
    for doc, start, end in parts:
        if room <= 0:
            break
        end = min(end, start + room * _MOST_CHARACTERS_IN_A_TOKEN)
        ends = reader.token_ends(texts[doc][start:end])
        kept.append(Part(doc, start, end if len(ends) <= room else start + ends[room - 1]))
        room -= len(ends)
    return kept


def _likeliest(reader: Reader, texts: dict[int, str], guide: Guide, room: int) -> list[Part]:
    """The sentences that fit, in their order, each document's after its title."""
    sentences, distractions = guide.sentences(), guide.distractions()
    parts, support = list(sentences), np.array([0, *sentences.values(), 0])
    merit = support[1:-1] + _FROM_NEXT * support[2:] + _FROM_PREVIOUS * support[:-2]
    # The first passage ties the others to the question, or holds the answer itself.
    opening = np.array([part.doc == parts[0].doc for part in parts])
    merit[np.argmax(merit + opening * merit.max())] += merit.max()
    titles = {part.doc: Part(part.doc, 0, part.start) for part in reversed(parts)}
    chosen: set[Part] = set()
    for at in np.argsort(-merit, kind="stable")[:room]:
        more = {titles[parts[at].doc], parts[at]} - chosen
        length = sum(len(reader.token_ends(texts[doc][start:end])) for doc, start, end in more)
        if parts[at] not in distractions and (length <= room or not chosen):
            chosen |= more
            room -= length
    order = {doc: at for at, doc in enumerate(texts)}
    joined: list[Part] = []
    for doc, start, end in sorted(chosen, key=lambda part: (order[part.doc], part)):
        if joined and joined[-1].doc == doc and not texts[doc][joined[-1].end : start].strip():
            joined[-1] = joined[-1]._replace(end=end)
        elif start < end:
            joined.append(Part(doc, start, end))
    return joined


def bias_of(guide: Guide, parts: dict[int, Part], length: int) -> np.ndarray:
    """For each character of a prompt with these `parts`."""
    bias, biases = (
        np.zeros(length),
        {doc: guide.bias(doc) for doc in {p.doc for p in parts.values()}},
    )
    for at, (doc, start, end) in parts.items():
        bias[at : at + end - start] = biases[doc][start:end]
    return bias
