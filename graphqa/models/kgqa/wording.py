"""A question's words beside the names of relations, and paths scored by that likeness alone."""

import re
from collections.abc import Sequence
from hashlib import shake_128
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from graphqa.text.encoders import Encoder
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import Tokens, snowball, stop_words

#: What stands in a question for the entity at which a path begins, and for other given ones.
TOPIC, OTHER = "<topic>", "<other>"
SIGNATURE_CHANNELS = 64

_WORD = re.compile(r"[^\W_]+")
_DOER = re.compile(r"(.{3,})[eo]r")
_MAX_KEPT_WORDS = 50_000
_MAX_NAME_WORDS = 4
# Cosines of words that have nothing in common, and of words that mean the same.
_UNLIKE, _ALIKE = 0.2, 0.7
# A likeness up to this can choose among steps, but does not call for one: `films` and `starred`.
_FAINT = 0.6
# English marks a step back along the last relation: `the same author`, `also wrote`.
_TURNING_WORD = re.compile("same|share[sd]?|sharing|also|other|else|together|co")
_ASKING_WORDS = {"when": "date", "where": "place"}
_FILLERS = frozenset({"the", "a", "an", "is", "are", "was", "were"})
# Stop words that relations are named with, as in `made_by`. Only the word itself matches.
_LIGHT_WORD = re.compile(
    "own|name|part|ma[dk]e|us(ed|ing)|show|call|bec[ao]me|amount|move|give|keep|take|next|top|side"
)
_STEP_COST, _UNNAMED_COST, _ORDER_COST, _DIRECTION_COST = 0.15, 0.5, 0.05, 0.1


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _is_empty(word: str) -> bool:
    return word in stop_words() and not _LIGHT_WORD.fullmatch(word)


def _roots(word: str) -> set[str]:
    """Stems, one of which `directors` shares with `directed`, and `writer` with `written`."""
    forms = [word, *base_forms(word)]
    verbs = [doer[1] + end for doer in map(_DOER.fullmatch, forms) if doer for end in ("", "e")]
    return {*snowball(forms + verbs)}


class Lexicon:
    """Each word's vector, apart from any sentence, and its likeness to each relation.

    Attributes:
        names: The words of each relation's name.
        relations: [relations, channels + SIGNATURE_CHANNELS]: a name's vector, and a random one
            drawn from its spelling, which tells apart names that mean nothing, such as `P57`.
    """

    def __init__(self, encoder: Encoder, relations: Sequence[str]) -> None:
        self._encoder = encoder
        self.channels = encoder.channels
        spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name in relations)
        self.names = [words_of(name) or [name] for name in spaced]
        # A name such as `/film/film/genre` grows more particular towards its end.
        keywords = [
            [*dict.fromkeys([w for w in name[::-1] if not _is_empty(w)] or name)]
            for name in self.names
        ]
        padded = [w for own in keywords for w in (own * _MAX_NAME_WORDS)[:_MAX_NAME_WORDS]]
        distinct, places = np.unique(padded, return_inverse=True)
        self._keyword_of = places.reshape(-1, _MAX_NAME_WORDS)
        self._keywords = self._encode(distinct.tolist())
        self._roots = [_roots(keyword) for keyword in distinct.tolist()]
        self._wholes = self._encode([" ".join(name) for name in self.names])
        bits = [shake_128(name.encode()).digest(SIGNATURE_CHANNELS) for name in relations]
        signs = np.frombuffer(b"".join(bits), np.uint8).reshape(len(bits), -1) % 2 * 2.0 - 1
        self.relations = np.hstack([self._wholes, signs / SIGNATURE_CHANNELS**0.5], dtype="f4")
        self._known: dict[str, np.ndarray] = {}

    def look_up(self, texts: Sequence[Sequence[str]]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each text, `[words, channels]` and the likeness `[words, relations]`, 0 to 1."""
        if len(self._known) * (1 + len(self.names) // self.channels) > _MAX_KEPT_WORDS:
            self._known = {}
        blank = np.zeros(self.channels + len(self.names), np.float32)
        known = self._known
        known[TOPIC] = known[OTHER] = blank
        if new := sorted({word for text in texts for word in text} - known.keys()):
            meanings = [_ASKING_WORDS.get(word, word) for word in new]
            vectors = self._encode(meanings)
            cosines = vectors @ self._keywords.T
            for row, roots in enumerate(map(_roots, new)):
                cosines[row, [not roots.isdisjoint(own) for own in self._roots]] = 1
            likeness = np.maximum(cosines[:, self._keyword_of].max(2), vectors @ self._wholes.T)
            light = np.array([word in stop_words() for word in meanings])
            likeness[light] *= likeness[light] >= 1
            likeness -= likeness.max(1, keepdims=True) - likeness  # a word means one relation
            likeness = ((likeness - _UNLIKE) / (_ALIKE - _UNLIKE)).clip(0, 1)
            likeness[[*map(_is_empty, meanings)]] = 0
            likeness[[word in _ASKING_WORDS for word in new]] *= _FAINT
            known.update(zip(new, np.hstack([vectors, likeness]), strict=True))
        tables = (np.array([known[word] for word in text] or [blank]) for text in texts)
        return [(table[:, : self.channels], table[:, self.channels :]) for table in tables]

    def unmatched(self, words: Sequence[str], relations: Sequence[int]) -> list[str]:
        """Those words with a meaning of their own that are unlike all of these relations."""
        [(_, likeness)] = self.look_up([words])
        rows = zip(words, likeness[:, relations].max(1), strict=False)
        own = (word for word, like in rows if like < _FAINT and word not in stop_words())
        return [word for word in dict.fromkeys(own) if not _TURNING_WORD.fullmatch(word)]

    def _encode(self, phrases: Sequence[str]) -> np.ndarray:
        """Unit vectors, from the encoder's last layer."""
        encoded = self._encoder.encode([Tokens(text, [text], [0], [len(text)]) for text in phrases])
        vectors = np.array([own[0, -self.channels :].numpy() for own in encoded])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


class _Claims(NamedTuple):
    cost: float
    support: float  # the least likeness of a step to its word
    covered: np.ndarray  # [words]: how well the path's steps stand for each
    free: np.ndarray  # [words]: not yet the name of a step


class NameScorer:
    """Scores a path with no training. Each step claims the free word that is most like its name.

    A path pays for each step, for a step that no word names, and at its end for each word that
    names some relation better than the path does.
    """

    def __init__(self, words: Sequence[str], likeness: np.ndarray, lexicon: Lexicon) -> None:
        topic, places = words.index(TOPIC), np.arange(len(words))
        owners = [place for place, word in enumerate(words) if word in (TOPIC, OTHER)]
        # Among several entities, a word speaks of the nearest, or of the next if two are as near.
        nearest = [min(owners, key=lambda o: abs(o - place - 0.1)) for place in places]
        self._likeness = likeness.repeat(2, 1) * np.equal(nearest, topic)[:, None]
        self._calls = ((self._likeness - _FAINT) / (1 - _FAINT)).clip(0)
        self._wanted = self._calls.max(1)
        self._turning = np.array([bool(_TURNING_WORD.fullmatch(word)) for word in words])
        self._stems = np.array(snowball(list(words)))
        self._distance = abs(places - topic - 0.1)
        self._lexicon = lexicon
        # `reports to Ada` and `manages Ada` put the entity where the relation's tail stands.
        before = [word for word in words[:topic] if word not in _FILLERS][-1:]
        ends = snowball([*before, *(name[-1] for name in lexicon.names)])
        is_tail = np.equal(ends[1:], ends[0]) if before else np.zeros(len(ends), bool)
        self._directions = _DIRECTION_COST * np.stack([is_tail, ~is_tail], 1).ravel()
        unclaimed = _Claims(0.0, 1.0, np.zeros(len(words)), np.ones(len(words), bool))
        self._claims: dict[tuple[int, ...], _Claims] = {(): unclaimed}

    def extended(self, path: tuple[int, ...]) -> np.ndarray:
        claims = self._claims_of(path)
        return -claims.cost - self._step_costs(path, claims).min(0)

    def finished(self, path: tuple[int, ...]) -> float:
        claims = self._claims_of(path)
        turned = any(a == b ^ 1 for a, b in pairwise(path))
        unturned = self._turning.any() and not turned
        return -claims.cost - (self._wanted - claims.covered).sum() - unturned

    def confidence(self, path: tuple[int, ...]) -> float:
        claims = self._claims_of(path)
        return float(min(claims.support, 1 - (self._wanted - claims.covered).max()))

    def _step_costs(self, path: tuple[int, ...], claims: _Claims) -> np.ndarray:
        """[words, edge types]: the cost of each step, if it claims that word."""
        nearer = self._distance < self._distance[:, None]
        passed_over = nearer @ ((self._wanted - claims.covered) * claims.free)
        costs = _UNNAMED_COST * (1 - self._likeness * claims.free[:, None])
        costs += _STEP_COST + _ORDER_COST * passed_over[:, None]
        costs += self._directions if not path else np.resize([0, 0.01], costs.shape[1])
        if path and self._turning.any():
            costs[:, path[-1] ^ 1] = np.minimum(costs[:, path[-1] ^ 1], _STEP_COST + 0.05)
        return costs

    def _claims_of(self, path: tuple[int, ...]) -> _Claims:
        if path not in self._claims:
            before = self._claims_of(path[:-1])
            costs = self._step_costs(path[:-1], before)[:, path[-1]]
            word, likeness = costs.argmin(), self._likeness[:, path[-1]]
            free = before.free.copy()
            free[word] &= likeness[word] == 0
            # `the father of her father` takes two steps, and `the year of release` one.
            repeats = (self._stems == self._stems[word]) & free
            covered = np.maximum(before.covered, self._calls[:, path[-1]] * ~repeats)
            turns = self._turning.any() and path[-2:-1] == (path[-1] ^ 1,)
            support = min(before.support, 1 if turns else likeness[word] * before.free[word])
            self._claims[path] = _Claims(before.cost + costs[word], support, covered, free)
        return self._claims[path]
