"""Links the words of a text to the graph's concepts, without loading its names."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from graphqa.knowledge.index import Arrays
from graphqa.knowledge.triples import concept_spelling
from graphqa.runtime.compiling import compiled
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import Tokens, stop_words

MAX_PHRASE_TOKENS = 8
Match = Literal["exact", "phrase"]


class Found(NamedTuple):
    concepts: dict[str, int]
    prefixes: set[str]  # the strings that some concept's name begins with


class NameTable:
    def __init__(self, arrays: Arrays) -> None:
        self._names, self._starts = arrays.names, arrays.name_starts
        self._edge_starts = arrays.edge_starts
        self.stop_concepts = np.array(list(self.find(stop_words()).concepts.values()), np.int32)

    def find(self, strings: Collection[str]) -> Found:
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        joined = np.frombuffer(b"".join(encoded), np.uint8)
        ids, is_prefix = _bisect(self._names, self._starts, joined, starts)
        return Found(
            {string: id for string, id in zip(strings, ids.tolist(), strict=True) if id >= 0},
            {string for string, fits in zip(strings, is_prefix.tolist(), strict=True) if fits},
        )

    def degree(self, concept: int) -> int:
        return self._edge_starts[concept + 1] - self._edge_starts[concept]

    def names(self, concepts: Collection[int]) -> dict[int, str]:
        names, starts = self._names.data, self._starts.data
        return {id: str(names[starts[id] : starts[id + 1]], "utf-8") for id in concepts}


@compiled
def _bisect(
    names: np.ndarray, name_starts: np.ndarray, strings: np.ndarray, string_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each string's id or -1, and whether it begins a name. UTF-8 sorts as code points do."""
    count = len(string_starts) - 1
    ids = np.empty(count, np.int64)
    is_prefix = np.empty(count, np.bool_)
    for string in range(count):
        ids[string], is_prefix[string] = -1, False
        low, high = 0, len(name_starts) - 1
        while low < high:
            middle = (low + high) // 2
            mine, my_end = string_starts[string], string_starts[string + 1]
            theirs, their_end = name_starts[middle], name_starts[middle + 1]
            while mine < my_end and theirs < their_end and strings[mine] == names[theirs]:
                mine, theirs = mine + 1, theirs + 1
            if mine == my_end:
                is_prefix[string] = True
                if theirs == their_end:
                    ids[string] = middle
                    break
            if mine == my_end or (theirs < their_end and strings[mine] < names[theirs]):
                high = middle
            else:
                low = middle + 1
    return ids, is_prefix


class Link(NamedTuple):
    """A concept that stands at the tokens `start` to `end` of its text, `end` excluded."""

    start: int
    end: int
    concept: int


class _Phrase(NamedTuple):
    """Some tokens spelled as a concept's name would be."""

    text: int
    start: int
    name: str
    inflected: bool


def link_concepts(table: NameTable, texts: Sequence[Tokens], match: Match) -> list[list[Link]]:
    """Each text's links in reading order. Stop words alone are never one."""
    return _find_words(table, texts) if match == "exact" else _find_phrases(table, texts)


def _find_words(table: NameTable, texts: Sequence[Tokens]) -> list[list[Link]]:
    lowered = [list(map(concept_spelling, text.words)) for text in texts]
    ids = table.find(set().union(*lowered) - stop_words()).concepts
    return [
        [Link(start, start + 1, ids[word]) for start, word in enumerate(words) if word in ids]
        for words in lowered
    ]


def _find_phrases(table: NameTable, texts: Sequence[Tokens]) -> list[list[Link]]:
    """Grows all phrases a token at a time, for as long as some concept's name begins with them."""
    lowered = [list(map(concept_spelling, text.words)) for text in texts]
    stops = stop_words()
    # A span has up to two readings: the concept as written, and its likeliest dictionary form.
    readings: dict[tuple[int, int, int], dict[bool, int]] = defaultdict(dict)
    phrases = [
        _Phrase(text, start, form, form != word)
        for text, words in enumerate(lowered)
        for start, word in enumerate(words)
        for form in _forms(word)
    ]
    for length in range(1, MAX_PHRASE_TOKENS + 1):
        concepts, prefixes = table.find({phrase.name for phrase in phrases})
        longer = []
        for text, start, name, inflected in phrases:
            if name not in prefixes:
                continue
            words, end = lowered[text], start + length
            if name in concepts and name not in stops and not stops.issuperset(words[start:end]):
                readings[text, start, end].setdefault(inflected, concepts[name])
            if end < len(words):
                spaced = texts[text].starts[end] > texts[text].ends[end - 1]
                for ending, changed in _endings(words[end], spaced):
                    longer.append(_Phrase(text, start, name + ending, inflected or changed))
        phrases = longer

    links: list[list[Link]] = [[] for _ in texts]
    for (text, start, end), concepts_read in sorted(readings.items()):
        # The better connected wins: `daughter` for `daughters`, but not `wed` for `wedding`.
        links[text].append(Link(start, end, max(concepts_read.values(), key=table.degree)))
    return links


def _forms(word: str) -> tuple[str, ...]:
    return (word,) if word in stop_words() else (word, *base_forms(word))


def _endings(word: str, spaced: bool) -> Iterator[tuple[str, bool]]:
    """What one more token may add to a name, and whether that differs from what is written."""
    for form in _forms(word):
        yield "_" + form if spaced else form, form != word
    if word == "-" and not spaced:  # ConceptNet has both `off-ramp` and `head_to_head`.
        yield "_", True
