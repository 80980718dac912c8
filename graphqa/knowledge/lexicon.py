"""The words of questions beside the names of a graph's relations."""

import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import shake_128

import numpy as np

from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.naming import spaced
from graphqa.knowledge.schema import Schema
from graphqa.knowledge.subgraph import Topic
from graphqa.text.encoders import Encoder
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import Tokens, snowball, stop_words

#: What stands in a question for the entity at which a path begins, and for other ones.
TOPIC, OTHER = "<topic>", "<other>"
#: The stop words that only hold a question together. Others, such as `not`, `most` and `before`,
#: change what is asked, so a reading that passes over one is declined.
FUNCTION_WORDS = frozenset(
    """a an the this that these those there all any some both and what whats which who whom whose
    how is are was were be been do does did has have had can could would will s i me you we us it
    its they them their he his she her of in on at by for from to with as through about into
    please tell give show list name names""".split()  # noqa: SIM905
)
#: A similarity up to this can choose among steps, but does not call for one.
FAINT = 0.6

_SIGNATURE_CHANNELS = 64
_WORD = re.compile(r"[^\W_]+")
_DOER = re.compile(r"(.{3,})[eo]r")
GLOSSES = {"when": "date", "where": "place"}
_MAX_KEPT_WORDS = 50_000
_MAX_NAME_WORDS = 4
# Cosines of words that have nothing in common, and of words that mean the same.
_UNLIKE, _ALIKE = 0.2, 0.7


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def masked(question: str, topics: Sequence[Topic], topic: Topic | None = None) -> list[str]:
    """The question's words, with marks for this topic and for others that are surely names."""
    marks = {other.span: OTHER for other in topics if other.is_name}
    words, at = [], 0
    for (start, end), mark in sorted((marks | {topic.span: TOPIC} if topic else marks).items()):
        words += [*words_of(question[at:start]), mark]
        at = max(at, end)
    return words + words_of(question[at:])


@lru_cache(maxsize=_MAX_KEPT_WORDS)
def roots(word: str) -> set[str]:
    """Stems, one of which `directors` shares with `directed`, and `writer` with `written`."""
    forms = [word, *base_forms(word)]
    verbs = [doer[1] + end for doer in map(_DOER.fullmatch, forms) if doer for end in ("", "e")]
    return {*snowball(forms + verbs)}


class Lexicon:
    """Each word's vector, apart from any sentence, and its similarity to each relation.

    Attributes:
        names, last_stems: The words of each relation's name, and the stem of its last.
        relations: For each relation, its name's vector and then a random one drawn from its
            spelling, which tells apart names that mean nothing, such as `P57`.
        vectors: For each edge type, its relation's name's vector.
        fingerprint: The encoder's. A run holds nothing of its graph, so any may take its place.
    """

    def __init__(self, graph: KnowledgeGraph, encoder: Encoder) -> None:
        self.graph, self.schema, self._encoder = graph, Schema(graph), encoder
        self.channels, self.fingerprint = encoder.channels, encoder.fingerprint
        relations = graph.relations[::2]
        self.names = [words_of(spaced(name)) or [name] for name in relations]
        self.last_stems = np.array(snowball([name[-1] for name in self.names]))
        # A name such as `/film/film/genre` grows more particular towards its end.
        keywords = [
            [*dict.fromkeys([w for w in name[::-1] if w not in FUNCTION_WORDS] or name)]
            for name in self.names
        ]
        padded = [w for words in keywords for w in (words * _MAX_NAME_WORDS)[:_MAX_NAME_WORDS]]
        distinct, places = np.unique(padded, return_inverse=True)
        self._keyword_of = places.reshape(-1, _MAX_NAME_WORDS)
        self._keywords = self._encode(distinct.tolist())
        self._roots = [roots(keyword) for keyword in distinct.tolist()]
        self._wholes = self._encode([" ".join(name) for name in self.names])
        digests = b"".join(shake_128(n.encode()).digest(_SIGNATURE_CHANNELS) for n in relations)
        bits = np.frombuffer(digests, np.uint8).reshape(len(relations), -1) % 2 * 2.0 - 1
        self.relations = np.hstack([self._wholes, bits / _SIGNATURE_CHANNELS**0.5], dtype="f4")
        self.vectors = self._wholes.repeat(2, 0)
        self._known: dict[str, np.ndarray] = {}

    def look_up(self, texts: Sequence[Sequence[str]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each text, `[words, channels]` and the similarity `[words, relations]`, 0 to 1."""
        if len(self._known) * (1 + len(self.names) // self.channels) > _MAX_KEPT_WORDS:
            self._known = {}
        blank = np.zeros(self.channels + len(self.names), np.float32)
        known = self._known
        known[TOPIC] = known[OTHER] = blank
        if new := sorted({word for text in texts for word in text if word not in known}):
            meanings = [GLOSSES.get(word, word) for word in new]
            vectors = self._encode(meanings)
            cosines = vectors @ self._keywords.T
            for row, stems in enumerate(map(roots, new)):
                cosines[row, [not stems.isdisjoint(others) for others in self._roots]] = 1
            similarity = np.maximum(cosines[:, self._keyword_of].max(2), vectors @ self._wholes.T)
            light = np.array([word in stop_words() for word in meanings])
            similarity[light] *= similarity[light] >= 1  # as in `made_by`, only the word itself
            similarity -= similarity.max(1, keepdims=True) - similarity  # it means one relation
            similarity = ((similarity - _UNLIKE) / (_ALIKE - _UNLIKE)).clip(0, 1)
            similarity[[word in FUNCTION_WORDS for word in new]] = 0
            similarity[[word in GLOSSES for word in new]] *= FAINT
            known.update(zip(new, np.hstack([vectors, similarity]), strict=True))
        tables = (np.array([known[word] for word in text] or [blank]) for text in texts)
        return [(table[:, : self.channels], table[:, self.channels :]) for table in tables]

    def _encode(self, phrases: Sequence[str]) -> np.ndarray:
        """Unit vectors, from the encoder's last layer."""
        encoded = self._encoder.encode([Tokens(text, [text], [0], [len(text)]) for text in phrases])
        vectors = np.array([words[0, -self.channels :].numpy() for words in encoded])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
