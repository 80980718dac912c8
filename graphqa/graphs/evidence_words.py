"""The words of a question and of its passages, and the features by which a network knows them."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphqa.corpus import terms
from graphqa.corpus.embedder import Embedder
from graphqa.text.sentences import Span, blocks

Features = dict[str, np.ndarray]

QUESTION = -1  # in place of a document's position
_WINDOWS = (2, 5, 12)


class Text(NamedTuple):
    """A text's words, with a row for each in every array. Punctuation is no word, but a feature.

    Attributes:
        code: As `terms.encode` gives it.
        gap: `[words, 2]`, the character before the word and the one after it, spaces aside.
        header: For a cell of a table, the span of its column's first cell; else an empty span.
    """

    code: np.ndarray
    span: np.ndarray
    gap: np.ndarray
    header: np.ndarray
    vector: np.ndarray


def read_text(text: str, embedder: Embedder, first: int = 0) -> Text:
    """`first` is where the text goes on after a title."""
    table = np.array([*_words(text)], np.int64).reshape(-1, 3)
    codes, spans = table[:, 0], table[:, 1:]
    gaps = [
        (text[max(start - 2, 0) : start].strip(" ")[-1:], text[end : end + 2].strip(" ")[:1])
        for start, end in spans.tolist()
    ]
    headers = _headers(text[first:], spans[:, 0] - first) + first
    vectors = _vectors(text, spans[:, 0], embedder)
    return Text(codes, spans, np.array(gaps, "U1").reshape(-1, 2), headers, vectors)


def terms_of(text: str, stop_words: bool = True) -> list[int]:
    codes = (code for code, _, _ in _words(text))
    return [code >> terms.FLAG_BITS for code in codes if stop_words or not code & terms.STOP]


class Words:
    """The question's words and then each document's, end to end.

    Args:
        sentences: For each document, the spans of its sentences in its `content`.

    Attributes:
        segment: Numbers the question, each title and each sentence, in order, from 0.
        number: Of a word's sentence within its document, or -1 for a title and the question.
        weight: For a word of the question, wherever it stands, its share of it by rarity.
    """

    def __init__(self, texts: Sequence[Text], sentences: Sequence[Sequence[Span]]) -> None:
        code, self.span, self.gap, self._header, self.vector = map(
            np.concatenate, zip(*texts, strict=True)
        )
        self.doc = np.arange(QUESTION, len(texts) - 1).repeat([len(text.code) for text in texts])
        self.number = np.concatenate(
            [
                np.searchsorted([start for start, _ in own], text.span[:, 0], "right") - 1
                for text, own in zip(texts, [(), *sentences], strict=True)
            ]
        )
        self.opens = (np.diff(self.doc, prepend=-2) != 0) | (np.diff(self.number, prepend=-2) != 0)
        self.segment = self.opens.cumsum() - 1
        self.term, self.in_question = code >> terms.FLAG_BITS, self.doc == QUESTION
        self.stop, self.capital, self.joiner = (
            code & flag > 0 for flag in (terms.STOP, terms.CAPITAL, terms.JOINER)
        )
        self.kind = np.unique(self.term, return_inverse=True)[1]  # numbers the distinct terms
        self.spread = self.groups_with_term(self.segment, ~self.in_question)
        self.asked = self.has_term(self.in_question) & ~self.stop
        rarity = np.log1p((self.segment.max(initial=0) + 1) / (self.spread + 1)) * self.asked
        self.weight = rarity / max(rarity[self.in_question].sum(), 1e-6)

    def __len__(self) -> int:
        return len(self.term)

    def has_term(self, among: np.ndarray) -> np.ndarray:
        """For each word, whether one of `among` has its term."""
        return np.bincount(self.kind, among)[self.kind] > 0

    def first_of_term(self, group: np.ndarray) -> np.ndarray:
        """Whether each word is the first with its term in its group."""
        first = np.zeros(len(self), bool)
        first[np.unique(group * len(self) + self.kind, return_index=True)[1]] = True
        return first

    def groups_with_term(self, group: np.ndarray, among: np.ndarray) -> np.ndarray:
        return np.bincount(self.kind, self.first_of_term(group) & among)[self.kind]

    @cached_property
    def _cosines(self) -> np.ndarray:
        """`[words, words of the question]`."""
        unit = self.vector.astype(np.float32)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-6
        return unit @ unit[self.in_question].T

    @cached_property
    def closest(self) -> np.ndarray:
        """The word of the question that each word is most like."""
        same = self.term[:, None] == self.term[self.in_question]
        return (self._cosines + same - self.stop[self.in_question] / 4).argmax(1)

    @cached_property
    def similarity(self) -> np.ndarray:
        return self._cosines[np.arange(len(self)), self.closest] * ~self.stop

    @cached_property
    def in_asked_pair(self) -> np.ndarray:
        pairs = self.kind[:-1] * len(self) + self.kind[1:]
        found = np.isin(pairs, pairs[self.in_question[1:]]) & ~self.in_question[1:]
        return np.append(found, False) | np.append(False, found)

    def features(self, spellings: Sequence[str]) -> Features:
        passages, before, after = ~self.in_question, *self.gap.T
        is_digits = np.array([word.isdigit() for word in spellings], bool)
        capitals = self.has_term(self.capital) & ~self.has_term(passages & ~self.capital)
        depth = np.cumsum((before == "(").astype(int) - np.append(False, after[:-1] == ")"))
        # What is best matched in the passages has been found; the rest of the question is open.
        found = np.zeros(len(self))
        found[self.in_question] = self._cosines[passages].max(0, initial=0)
        features = {
            "in_question": self.in_question,
            "in_title": passages & (self.number < 0),
            "stop_word": self.stop,
            "capital": self.capital,
            "always_capital": capitals,
            "digits": is_digits,
            "year": is_digits & (np.diff(self.span)[:, 0] == 4),
            "opens_sentence": self.opens,
            "closes_sentence": np.append(self.opens[1:], True),
            "after_comma": np.isin(before, [*",;"]),
            "before_comma": np.isin(after, [*",;"]),
            "after_colon": np.isin(before, [*":|="]),
            "before_colon": np.isin(after, [*":|="]),
            "after_dash": np.isin(before, [*"-–—"]),
            "before_dash": np.isin(after, [*"-–—"]),
            "at_quote": np.isin(self.gap, [*'"“”`']).any(1),
            "in_brackets": depth > (depth - (before == "("))[self.opens][self.segment],
            "asked": self.asked & passages,
            "asked_stop_word": self.has_term(self.in_question) & self.stop & passages,
            "asked_weight": 4 * self.weight,
            "in_asked_pair": self.in_asked_pair,
            "sentences_with_term": np.log1p(self.spread) / 2,
            "similarity": self.similarity * passages,
            "similarity_to_question": self._cosines.mean(1) * 2,
            "found_in_passages": found,
            "column_asked": self._column_asked(),
        }
        for name, values in [("asked", 2 * self.weight), ("similar", self.similarity**2 / 2)]:
            for size in _WINDOWS:
                sums = self._sums_beside(values * passages, size)
                features[f"{name}_{size}_before"], features[f"{name}_{size}_after"] = sums
        return features

    def _sums_beside(self, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Over so many words before each word and after it, within its sentence."""
        sums, at = np.append(0, values.cumsum()), np.arange(len(self))
        bounds = np.append(np.flatnonzero(self.opens), len(self))
        first = np.maximum(at - size, bounds[self.segment])
        last = np.minimum(at + 1 + size, bounds[self.segment + 1])
        return sums[at] - sums[first], sums[last] - sums[at + 1]

    def _column_asked(self) -> np.ndarray:
        """How well the head of a cell's column matches the question."""
        shift = (self.doc + 1) * (self.span.max(initial=0) + 1)
        first, last = np.searchsorted(self.span[:, 0] + shift, self._header.T + shift)
        sums = np.append(0, np.maximum(self.similarity, self.asked).cumsum())
        return (sums[last] - sums[first]) / np.maximum(last - first, 1)


def _words(text: str) -> Iterator[tuple[int, int, int]]:
    """Each word's code, start and end."""
    reached = 0
    for code, (start, end) in zip(terms.encode(text), terms.spans(text), strict=True):
        if start < reached:  # the compounds follow, and are made of words that were given
            return
        reached = end
        if code > terms.LAST_MARK:
            yield code, start, end


def _vectors(text: str, starts: np.ndarray, embedder: Embedder) -> np.ndarray:
    """The state of each word's first piece. A long text is read a window at a time."""
    vectors, done = np.zeros((len(starts), embedder.channels), np.float16), 0
    while done < len(starts):
        offset = starts[done]
        window = embedder.embed(text[offset : offset + 4000])
        places = window.starts[1:-1] + offset  # without the encoder's own marks
        end = places.max(initial=offset) + 1 if window.cut else offset + 4000
        until = max(int(np.searchsorted(starts, end)), done + 1)
        vectors[done:until] = window.pieces[np.searchsorted(places, starts[done:until], "right")]
        done = until
    return vectors


def _headers(text: str, starts: np.ndarray) -> np.ndarray:
    headers = np.zeros((len(starts), 2), np.int64)
    first_row: list[Span] = []
    for kind, start, end, _ in blocks(text) if "|" in text else ():
        bars = [at for at in range(start, end) if text[at] == "|"] if kind == "row" else []
        cells = list(zip([start, *bars], [*bars, end], strict=True)) if bars else []
        for cell, header in zip(cells, first_row, strict=False):
            headers[slice(*np.searchsorted(starts, cell))] = header
        first_row = cells and (first_row or cells)
    return headers
