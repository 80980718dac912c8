"""Words with their places in the text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from runpy import run_path
from typing import Any

import Stemmer

# spaCy peels punctuation off a run of characters in quadratic time, so endless runs are parted.
_ENDLESS_RUN = re.compile(r"(?<!\S)\S{200,}")
_RUN_PART = 100
_COLUMNS = ["IDX", "LENGTH", "IS_SPACE"]

SENTENCE_ENDS = frozenset(".!?")


@dataclass(frozen=True)
class Tokens:
    """A text's words, white space left out: `text[starts[i]:ends[i]] == words[i]`."""

    text: str
    words: list[str]
    starts: list[int]
    ends: list[int]

    def __len__(self) -> int:
        return len(self.words)


def tokenize(text: str) -> Tokens:
    """Splits by spaCy's English rules, which need no model."""
    cuts = [
        cut
        for run in _ENDLESS_RUN.finditer(text)
        for cut in range(run.start() + _RUN_PART, run.end(), _RUN_PART)
    ]
    places = [
        (start + offset, start + offset + length)
        for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)
        for offset, length, space in _tokenizer()(text[start:end]).to_array(_COLUMNS).tolist()
        if not space
    ]
    words = [text[start:end] for start, end in places]
    return Tokens(text, words, [start for start, _ in places], [end for _, end in places])


def sentence_numbers(texts: Sequence[Tokens]) -> list[list[int]]:
    """The sentence of each word, counted from 0 over all the texts."""
    numbers: list[list[int]] = []
    sentence = -1
    for tokens in texts:
        numbers.append([])
        for previous in [".", *tokens.words][: len(tokens)]:
            sentence += previous in SENTENCE_ENDS
            numbers[-1].append(sentence)
    return numbers


def content_words(words: Iterable[str]) -> list[str]:
    """The distinct words, in lower case, that are neither stop words nor punctuation."""
    lowered, ignored = dict.fromkeys(word.lower() for word in words), stop_words()
    return [word for word in lowered if word not in ignored and word[0].isalnum()]


def stems(words: Iterable[str]) -> list[str]:
    """The distinct stems of the content words, so that `designer` meets `designed`."""
    return list(dict.fromkeys(snowball(content_words(words))))


def snowball(words: list[str]) -> list[str]:
    return Stemmer.Stemmer("english", 0).stemWords(words)  # threads cannot share a stemmer


@cache
def stop_words() -> frozenset[str]:
    """spaCy's, from their file alone, since the package takes half a second to import."""
    path = str(distribution("spacy").locate_file("spacy/lang/en/stop_words.py"))
    return frozenset(run_path(path)["STOP_WORDS"])


@cache
def _tokenizer() -> Any:
    import spacy

    tokenizer: Any = spacy.blank("en").tokenizer
    tokenizer.token_match = re.compile(r"___MASK\d+___$").match  # masked WikiHop's names
    tokenizer.max_cache_size = 200_000  # a word that is not cached takes ten times as long
    return tokenizer
