"""Links the words of a text to the graph's concepts and entities, without loading its names."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from graphqa.knowledge.index import Index
from graphqa.knowledge.naming import concept_of, concept_spelling, unaccented, without_iri
from graphqa.runtime.compiling import compiled
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import SENTENCE_ENDS, Tokens, stop_words, tokenize

MAX_PHRASE_TOKENS = 8
MAX_NAME_TOKENS = 64
_LONGEST_NAME_WITH_PARTS = 80
_MAX_PARTS = 200  # of one text: each is looked for in all the names
_MAX_NAMESAKES = 4
_SPACE = re.compile(r"\s")
_WORD_BREAKS = bytes.maketrans(b"-,()/:", b"______")
Match = Literal["exact", "phrase"]


class Found(NamedTuple):
    concepts: dict[str, int]
    prefixes: set[str]  # the strings that some concept's name begins with


class NameTable:
    """Sorted names, end to end. `edge_starts` tells how well each is connected."""

    def __init__(self, names: np.ndarray, starts: np.ndarray, edge_starts: np.ndarray) -> None:
        self._names, self._starts, self._edge_starts = names, starts, edge_starts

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

    def holding(self, part: str) -> Iterator[int]:
        """The names that have these whole words. Long ones are descriptions, and are left out."""
        text, starts = self._as_words
        wanted = b"_%s_" % part.encode(errors="surrogatepass").translate(_WORD_BREAKS)
        at = text.find(wanted)
        while at >= 0:
            name = int(starts.searchsorted(at, "right")) - 1
            if at + len(wanted) - 1 <= starts[name + 1] <= starts[name] + _LONGEST_NAME_WITH_PARTS:
                yield name
            at = text.find(wanted, at + 1)

    @cached_property
    def _as_words(self) -> tuple[bytes, np.ndarray]:
        text = np.insert(self._names, self._starts, ord("_")).tobytes().translate(_WORD_BREAKS)
        return text, self._starts + np.arange(len(self._starts))

    def scan(self, text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """The start, end and concept of the longest name at each word of a folded text."""
        return _scan(self._names, self._starts, text, bounds)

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


@compiled
def _scan(
    names: np.ndarray, name_starts: np.ndarray, text: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """Narrows the range of names a byte at a time. `bounds` marks where a name may begin or end."""
    found = np.full((len(text), 3), -1, np.int64)
    for start in range(len(text)):
        low, high = 0, (len(name_starts) - 1) * bounds[start]
        for at in range(start, len(text)):
            if low == high:
                break
            for side in range(2):
                first, last = low, high
                while first < last:
                    middle = (first + last) // 2
                    place = name_starts[middle] + at - start
                    if place >= name_starts[middle + 1] or names[place] < np.int64(text[at]) + side:
                        first = middle + 1
                    else:
                        last = middle
                low, high = (low, first) if side else (first, high)
            ends = low < high and name_starts[low + 1] - name_starts[low] == at + 1 - start
            if ends and bounds[at + 1]:
                found[start, 0], found[start, 1], found[start, 2] = start, at + 1, low
    return found[found[:, 0] >= 0]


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
    """Finds entities by name or alias. Of those that share one, one spelled as written wins."""

    def __init__(self, index: Index) -> None:
        arrays, aliases = index.arrays, index.aliases
        self._spellings, self._keeps_spelling = index.spellings, index.keeps_spelling
        self._tables = [NameTable(arrays.names, arrays.name_starts, arrays.edge_starts)]
        self._aliases = aliases
        if aliases is not None and len(aliases.aliased):
            self._tables.append(NameTable(*aliases[:3]))

    def names(self, entities: Sequence[int] | np.ndarray) -> list[str]:
        text = _joined(*self._spellings[:2], np.asarray(entities, np.int64)).tobytes()
        # No UTF-8 holds the byte that parts them.
        return text.decode(errors="surrogateescape").split("\udcff")[:-1]

    def find(self, names: Collection[str]) -> dict[str, list[int]]:
        """The entities that each whole name stands for. Aliases count where no name does."""
        folded = {name: concept_of(name) for name in names}
        found: dict[str, list[int]] = {name: [] for name in names}
        for number, table in enumerate(self._tables):
            wanted = {key for name, key in folded.items() if not found[name]}
            keys = table.find(wanted).concepts if wanted else {}
            for name, key in folded.items():
                if key in keys:
                    found[name] = self._spelled(self._entities(number, keys[key]), name)
        return found

    def beside(self, name: str, count: int = 200) -> list[str]:
        """The names around the place where this one would be sorted."""
        ids = range(len(self._spellings.spelling_starts) - 1)
        place = bisect_left(ids, concept_of(name), key=lambda id: concept_of(*self.names([id])))
        return self.names(ids[max(place - count, 0) : place + count])

    def link(self, texts: Sequence[str], nested: bool, parts: bool = False) -> list[list[Mention]]:
        """Each text's mentions in reading order. With `parts`, a unique part of a name is one."""
        forms = [
            (number, tokenize(f)) for number, text in enumerate(texts) for f in _variants(text)
        ]
        spans: list[dict[tuple[int, int], list[int]]] = [{} for _ in texts]
        for form, start, end, ids in sorted(self._links([tokens for _, tokens in forms])):
            number, tokens = forms[form]
            first, last = tokens.starts[start], tokens.ends[end - 1]
            spans[number].setdefault((first, last), self._spelled(ids, tokens.text[first:last]))
        if parts and self._keeps_spelling:
            for number, tokens in forms:
                spans[number] = self.parts(tokens, spans[number], not spans[number]) | spans[number]
        return [
            [
                Mention(name, id, *span)
                for span in sorted(found if nested else _longest(found))
                for name, id in zip(self.names(found[span]), found[span], strict=True)
            ]
            for found in spans
        ]

    def scan(self, text: str) -> list[tuple[int, int, int]]:
        """The entity, start and end of each name or alias that stands in a text, in any case.

        Unlike `link` it needs no tokeniser and knows no inflection, and so is far quicker.
        """
        spans: dict[tuple[int, int], list[int]] = {}
        for form in dict.fromkeys([text, text.replace("’", "'")]):
            folded = _SPACE.sub("_", form.lower() if len(form.lower()) == len(form) else form)
            codes = np.frombuffer(folded.encode(errors="replace"), np.uint8)
            is_first = np.append(codes & 0xC0 != 0x80, True)  # of a character's bytes
            is_letter = np.array([False, *map(str.isalnum, form), False])
            bounds = is_first.copy()
            bounds[is_first] = ~(is_letter[:-1] & is_letter[1:])
            characters = (is_first.cumsum() - 1).tolist()
            for number, table in enumerate(self._tables):
                for start, end, key in table.scan(codes, bounds).tolist():
                    span = characters[start], characters[end]
                    if span not in spans:
                        spans[span] = self._spelled(self._entities(number, key), form[slice(*span)])
        return [(id, *span) for span in _longest(spans) for id in spans[span][:_MAX_NAMESAKES]]

    def parts(
        self, tokens: Tokens, linked: Collection[tuple[int, int]], any_case: bool
    ) -> dict[tuple[int, int], list[int]]:
        """Runs of capitalised words, or any word, that are a part of one entity's name alone."""
        covered = {at for start, end in linked for at in range(start, end)}
        free = [
            start not in covered and word[0].isalpha() and word.lower() not in stop_words()
            for word, start in zip(tokens.words, tokens.starts, strict=True)
        ]
        marked = [is_free and w[0].isupper() for is_free, w in zip(free, tokens.words, strict=True)]
        runs = [[*run] for is_run, run in groupby(range(len(free)), marked.__getitem__) if is_run]
        if any_case and not any(marked[1:]):
            runs = [[*range(n, n + size)] for size in (2, 1) for n in range(len(free) - size + 1)]
        found = {}
        for run in [run for run in runs if all(free[n] for n in run)][:_MAX_PARTS]:
            start, end = tokens.starts[run[0]], tokens.ends[run[-1]]
            part, ids = concept_of(tokens.text[start:end]), set()
            for number, table in enumerate(self._tables if len(part) > 2 else ()):
                for key in table.holding(part):
                    ids.update(self._entities(number, key))
                    if len(ids) > 1:
                        break
            if len(ids) == 1:
                found[start, end] = [*ids]
        return found

    def _links(self, texts: Sequence[Tokens]) -> Iterator[tuple[int, int, int, list[int]]]:
        """The text, the first token, the end and the entities of each name."""
        if not self._keeps_spelling:
            for text, links in enumerate(_find_phrases(self._tables[0], texts)):
                yield from ((text, start, end, [concept]) for start, end, concept in links)
            return
        found: dict[tuple[int, int, int], dict[bool, list[int]]] = defaultdict(dict)
        for number, table in enumerate(self._tables):
            for place, keys in _readings(table, texts, MAX_NAME_TOKENS, frozenset(), spaces="_-"):
                for inflected, key in keys.items():
                    ids = found[place].setdefault(inflected, [])
                    ids += (id for id in self._entities(number, key) if id not in ids)
        for (text, start, end), forms in found.items():
            words = texts[text].words
            # Stop words are a name only where capitals show it: `who directed Up`.
            spoken = (word.lower() for word in words[start:end] if any(map(str.isalnum, word)))
            plain = stop_words().issuperset(spoken)
            opens = start == 0 or words[start - 1] in SENTENCE_ENDS
            if not plain or any(w[0].isupper() and w != "I" for w in words[start + opens : end]):
                yield text, start, end, forms[min(forms)]  # `Aliens` is not `Alien`

    def _entities(self, table: int, key: int) -> list[int]:
        if table and self._aliases is not None:
            start, end = self._aliases.aliased_starts[key : key + 2]
            return self._aliases.aliased[start:end].tolist()
        return list(range(*self._spellings.entity_starts[key : key + 2]))

    def _spelled(self, ids: list[int], written: str) -> list[int]:
        if len(ids) == 1:
            return ids
        written, names = normalize("NFC", written.strip()), self.names(ids)
        twins = {name for name in names if concept_of(name) == concept_of(written)}
        exact = {name for name in twins if written in (name, without_iri(name))}
        others = twins - exact if exact else ()
        return [id for id, name in zip(ids, names, strict=True) if name not in others]


def _variants(text: str) -> list[str]:
    """Keyboards and word processors write different apostrophes, and not all write accents."""
    variants = [text, text.replace("’", "'"), text.replace("'", "’")]
    if not text.isascii() and len(bare := unaccented(text)) == len(text):
        variants.append(bare)
    return list(dict.fromkeys(variants))


@compiled
def _joined(names: np.ndarray, starts: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Those names, each followed by the byte 255."""
    text = np.full((starts[ids + 1] - starts[ids] + 1).sum(), 255, np.uint8)
    at = 0
    for id in ids:
        for place in range(starts[id], starts[id + 1]):
            text[at] = names[place]
            at += 1
        at += 1
    return text


def _longest(spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Of spans that overlap, the longest, and of equals the first."""
    covered: set[int] = set()
    for start, end in sorted(spans, key=lambda span: (span[0] - span[1], span)):
        if covered.isdisjoint(range(start, end)):
            covered.update(range(start, end))
            yield start, end
