"""The names in a text, by spaCy's model or by their capitals."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Literal

from graphqa.text.tags import load_tagger, tagger_installed
from graphqa.text.tokens import SENTENCE_ENDS, Tokens, stop_words, tokenize

NameFinder = Literal["auto", "spacy", "capitals"]

OPENING_WORDS = 12
# An encyclopedia's paragraph opens with its topic, and one of these follows.
_AFTER_TOPIC = frozenset(["is", "was", "are", "were", "(", ",", ":", ";", ".", "refers"])
_QUALIFIER = re.compile(r"\s*\([^()]*\)\s*$")
_JOINERS = frozenset(["of", "de", "du", "la", "van", "von", "der", "-", "&"])
_IDENTIFIER = re.compile(r"\b(?:[^\W_]++(?:[_.-]++[^\W_]++)+|[a-z]++[A-Z]\w*)")
_AMOUNTS = frozenset(["CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"])


def title_name(title: str) -> str:
    """`Mercury (planet)` is mentioned as `Mercury`."""
    return _QUALIFIER.sub("", title).strip() or title


def topic_length(tokens: Tokens) -> int:
    opening = tokens.words[:OPENING_WORDS]
    return next((i for i, word in enumerate(opening) if i and word in _AFTER_TOPIC), len(opening))


def opening_topic(tokens: Tokens) -> str:
    """What a text with no title is about, by its first words."""
    start = int(tokens.words[:1] in (["The"], ["A"], ["An"]))
    end = topic_length(tokens)
    name = sum(1 for _ in takewhile(lambda word: word[0].isupper(), tokens.words[start:end]))
    if name and end - start - name > 2:  # a sentence that begins with a name, not a long title
        end = start + name
    return tokens.text[tokens.starts[start] : tokens.ends[end - 1]] if start < end else ""


def resolve(finder: NameFinder) -> NameFinder:
    if finder == "auto":
        return "spacy" if tagger_installed() else "capitals"
    return finder


def find_names(texts: Sequence[Tokens], finder: NameFinder) -> list[list[str]]:
    spans = _by_spacy(texts) if resolve(finder) == "spacy" else map(_by_capitals, texts)
    return [
        [name for start, end in own if (name := _without_stop_words(tokens, start, end))]
        for tokens, own in zip(texts, spans, strict=True)
    ]


def names_in(question: str) -> list[str]:
    """Its names by their capitals, and identifiers such as `max_depth`.

    A short text cannot show whether its first word is an ordinary one, so that is no name.
    """
    tokens = tokenize(question)
    names = [_without_stop_words(tokens, max(start, 1), end) for start, end in _by_capitals(tokens)]
    return [*dict.fromkeys(filter(None, [*names, *_IDENTIFIER.findall(question)]))]


def _by_spacy(texts: Sequence[Tokens]) -> Iterator[list[tuple[int, int]]]:
    from spacy.tokens import Doc

    model = load_tagger()
    documents = (Doc(model.vocab, words=tokens.words) for tokens in texts)
    for document in model.get_pipe("ner").pipe(documents, batch_size=32):  # type: ignore[attr-defined]
        yield [(e.start, e.end) for e in document.ents if e.label_ not in _AMOUNTS]


def _by_capitals(tokens: Tokens) -> list[tuple[int, int]]:
    words, in_text, spans = tokens.words, set(tokens.words), []

    def is_part(i: int) -> bool:
        opens_sentence = i == 0 or words[i - 1] in SENTENCE_ENDS
        ordinary = opens_sentence and words[i].lower() in in_text
        return words[i] in _JOINERS or (words[i][0].isupper() and not ordinary)

    for in_name, run in groupby(range(len(words)), key=is_part):
        if in_name:
            positions = list(run)
            spans.append((positions[0], positions[-1] + 1))
    return spans


def _without_stop_words(tokens: Tokens, start: int, end: int) -> str:
    """The span's text, less words such as `The` at either end."""
    kept = [
        i
        for i, word in enumerate(tokens.words[start:end], start)
        if word[0].isalnum() and word not in _JOINERS and word.lower() not in stop_words()
    ]
    return tokens.text[tokens.starts[kept[0]] : tokens.ends[kept[-1]]] if kept else ""
