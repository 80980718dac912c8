"""Links the words of a text to the graph's concepts and entities, without loading its names."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from graphqa.knowledge.index import Arrays, Index
from graphqa.knowledge.triples import concept_of, concept_spelling
from graphqa.runtime.compiling import compiled
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import SENTENCE_ENDS, Tokens, stop_words, tokenize

MAX_PHRASE_TOKENS = 8
MAX_NAME_TOKENS = 64
Match = Literal["exact", "phrase"]


class Found(NamedTuple):
    concepts: dict[str, int]
    prefixes: set[str]  # the strings that some concept's name begins with


class NameTable:
    def __init__(self, arrays: Arrays) -> None:
        self._names, self._starts = arrays.names, arrays.name_starts
        self._edge_starts = arrays.edge_starts

    @cached_property
    def stop_concepts(self) -> np.ndarray:
        return np.array(list(self.find(stop_words()).concepts.values()), np.int32)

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
    links: list[list[Link]] = [[] for _ in texts]
    for (text, start, end), concepts in _readings(table, texts, MAX_PHRASE_TOKENS, stop_words()):
        # The better connected wins: `daughter` for `daughters`, but not `wed` for `wedding`.
        links[text].append(Link(start, end, max(concepts.values(), key=table.degree)))
    return links


def _readings(
    table: NameTable,
    texts: Sequence[Tokens],
    max_tokens: int,
    stops: frozenset[str],
    spaces: str = "_",
) -> list[tuple[tuple[int, int, int], dict[bool, int]]]:
    """Grows all phrases a token at a time, for as long as some concept's name begins with them.

    Args:
        spaces: What a space in the text may be in a name.

    Returns:
        Each span's text, start and end, with its concept as written (at False) and that of its
        likeliest dictionary form (at True).
    """
    lowered = [list(map(concept_spelling, text.words)) for text in texts]
    readings: dict[tuple[int, int, int], dict[bool, int]] = defaultdict(dict)
    phrases = [
        _Phrase(text, start, form, form != word)
        for text, words in enumerate(lowered)
        for start, word in enumerate(words)
        for form in _forms(word)
    ]
    for length in range(1, max_tokens + 1):
        if not phrases:
            break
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
                for ending, changed in _endings(words[end], spaced, spaces):
                    longer.append(_Phrase(text, start, name + ending, inflected or changed))
        phrases = longer
    return sorted(readings.items())


def _forms(word: str) -> tuple[str, ...]:
    return (word,) if word in stop_words() else (word, *base_forms(word))


def _endings(word: str, spaced: bool, spaces: str) -> Iterator[tuple[str, bool]]:
    """What one more token may add to a name, and whether that differs from what is written."""
    for form in _forms(word):
        for space in spaces if spaced else [""]:
            yield space + form, form != word or space == "-"
    if word == "-" and not spaced:  # ConceptNet has both `off-ramp` and `head_to_head`.
        yield "_", True


class Mention(NamedTuple):
    """An entity, by name and number, that a text names at its characters `start` to `end`."""

    name: str
    id: int
    start: int
    end: int


class EntityLinker:
    """Finds entities by name. Of those that share a concept, one spelled as written wins."""

    def __init__(self, index: Index) -> None:
        self._table = NameTable(index.arrays)
        self._spellings = index.spellings
        self._keeps_spelling = index.keeps_spelling

    def names(self, entities: Iterable[int]) -> list[str]:
        names, starts = self._spellings.spellings.data, self._spellings.spelling_starts.data
        return [str(names[starts[id] : starts[id + 1]], "utf-8") for id in entities]

    def find(self, names: Collection[str]) -> dict[str, list[int]]:
        """The entities that each whole name stands for, if any."""
        folded = {name: concept_of(name) for name in names}
        concepts = self._table.find(set(folded.values())).concepts
        return {
            name: self._entities(concepts[concept], name) if concept in concepts else []
            for name, concept in folded.items()
        }

    def beside(self, name: str, count: int = 200) -> list[str]:
        """The names around the place where this one would be sorted."""
        ids = range(len(self._spellings.spelling_starts) - 1)
        place = bisect_left(ids, concept_of(name), key=lambda id: concept_of(*self.names([id])))
        return self.names(ids[max(place - count, 0) : place + count])

    def link(self, texts: Sequence[str], nested: bool) -> list[list[Mention]]:
        """Each text's mentions in reading order."""
        # Keyboards and word processors write different apostrophes.
        forms = [
            (number, tokenize(form))
            for number, text in enumerate(texts)
            for form in dict.fromkeys([text, text.replace("’", "'"), text.replace("'", "’")])
        ]
        found: list[set[Mention]] = [set() for _ in texts]
        for form, (start, end, concept) in self._links([tokens for _, tokens in forms]):
            number, tokens = forms[form]
            first, last = tokens.starts[start], tokens.ends[end - 1]
            ids = self._entities(concept, tokens.text[first:last])
            for name, id in zip(self.names(ids), ids, strict=True):
                found[number].add(Mention(name, id, first, last))
        return [
            sorted(mentions if nested else _longest(mentions), key=lambda m: (m.start, m.end, m.id))
            for mentions in found
        ]

    def _links(self, texts: Sequence[Tokens]) -> Iterator[tuple[int, Link]]:
        if not self._keeps_spelling:
            for text, links in enumerate(_find_phrases(self._table, texts)):
                yield from ((text, link) for link in links)
            return
        readings = _readings(self._table, texts, MAX_NAME_TOKENS, frozenset(), spaces="_-")
        for (text, start, end), concepts in readings:
            words = texts[text].words
            # Stop words are a name only where capitals show it: `who directed Up`.
            spoken = (word.lower() for word in words[start:end] if any(map(str.isalnum, word)))
            plain = stop_words().issuperset(spoken)
            opens = start == 0 or words[start - 1] in SENTENCE_ENDS
            if not plain or any(w[0].isupper() and w != "I" for w in words[start + opens : end]):
                yield text, Link(start, end, concepts[min(concepts)])  # `Aliens` is not `Alien`

    def _entities(self, concept: int, written: str) -> list[int]:
        ids = list(range(*self._spellings.entity_starts[concept : concept + 2]))
        if len(ids) == 1:
            return ids
        written = normalize("NFC", written.strip())
        return [id for id, name in zip(ids, self.names(ids), strict=True) if name == written] or ids


def _longest(mentions: Collection[Mention]) -> list[Mention]:
    """Of mentions that overlap, the longest, and of equals the first."""
    covered: set[int] = set()
    kept = set()
    for start, end in sorted({(m.start, m.end) for m in mentions}, key=lambda s: (s[0] - s[1], s)):
        if covered.isdisjoint(range(start, end)):
            covered.update(range(start, end))
            kept.add((start, end))
    return [mention for mention in mentions if (mention.start, mention.end) in kept]
