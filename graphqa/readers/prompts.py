"""Fits passages into a prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.readers.base import Prompt, Reader
from graphqa.text.tfidf import idf
from graphqa.text.tokens import stems

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+(?=[^a-z])")
_WORD = re.compile(r"\w+")
_FEWEST_CONTEXT_TOKENS = 32
_MOST_CHARACTERS_IN_A_TOKEN = 30

Parts = list[tuple[int, str]]  # pieces of documents, each with its document's position


class FittedPrompt(NamedTuple):
    prompt: Prompt
    parts: Parts
    shortened: bool

    @property
    def documents(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(doc for doc, _ in self.parts))


def fit_prompt(
    reader: Reader,
    example: Example,
    documents: Sequence[int],
    by_relevance: bool,
) -> FittedPrompt:
    """What does not fit is cut from the end or, `by_relevance`, sentence by sentence."""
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

    parts = [(doc, example.documents[doc].content) for doc in documents]
    while room > 0:  # passages that are joined may have more tokens than they had apart
        kept = _cut(reader, parts, room)
        shortened = kept != parts
        if shortened and by_relevance:
            kept = _cut(reader, _best_sentences(reader, parts, question, room), room)
        passages = tuple(text for _, text in kept)
        read = tuple(example.documents[doc] for doc in dict(kept))
        prompt = Prompt(fill(context=" ".join(passages)), question, passages, candidates, read)
        if not (excess := reader.excess(prompt.text)):
            return FittedPrompt(prompt, kept, shortened)
        room -= excess
    raise GraphQAError(
        f"Example {example.id}: the question leaves no room for its passages in the "
        f"{reader.longest_prompt:,} tokens that the model takes. Shorten it."
    )


def _cut(reader: Reader, parts: Parts, room: int) -> Parts:
    kept = []
    for doc, text in parts:
        if room <= 0:
            break
        head = text[: room * _MOST_CHARACTERS_IN_A_TOKEN]
        ends = reader.token_ends(head)
        kept.append((doc, head if len(ends) <= room else head[: ends[room - 1]]))
        room -= len(ends)
    return kept


def _best_sentences(reader: Reader, parts: Parts, question: str, room: int) -> Parts:
    sentences = [(doc, s) for doc, text in parts for s in _SENTENCE_BREAK.split(text)]
    asked = set(stems(_WORD.findall(question)))
    hits = [sorted(asked.intersection(stems(_WORD.findall(s)))) for _, s in sentences]
    spread = Counter(stem for own in hits for stem in own)
    match = [0, *(sum(idf(spread[s], len(hits), smoothing=0) for s in own) for own in hits), 0]
    # A sentence is hard to read without its neighbours, and a passage without its opening.
    merit = [
        match[i + 1]
        + 0.6 * match[i]
        + 0.4 * match[i + 2]
        + 2 * (i == 0 or sentences[i - 1][0] != doc)
        for i, (doc, _) in enumerate(sentences)
    ]
    chosen: list[int] = []
    for i in sorted(range(len(sentences)), key=lambda i: -merit[i])[:room]:
        length = len(reader.token_ends(sentences[i][1]))
        if length <= room or not chosen:
            chosen.append(i)
            room -= length
    return [sentences[i] for i in sorted(chosen)]
