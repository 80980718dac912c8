"""Scores a reading with no training, by how well it fits the words of its question."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphqa.knowledge.lexicon import (
    FAINT,
    FUNCTION_WORDS,
    GLOSSES,
    OTHER,
    Lexicon,
    roots,
    words_of,
)
from graphqa.knowledge.subgraph import Topic
from graphqa.models.kgqa.search import MOST
from graphqa.text.tokens import snowball, stop_words

_STEP_COST, _UNNAMED_COST, _ORDER_COST, _DIRECTION_COST = 0.15, 0.5, 0.05, 0.1
_DEGREE = 0.18  # the least cosine of one superlative with another
_BY_CLASS = 0.8  # how well a class's name stands for a step to its members
#: The least similarity at which a word stands for a step.
NAMED = 0.35
SUPERLATIVE = re.compile(".{3,}est|most|least")


class Claims(NamedTuple):
    cost: np.ndarray  # [readings]
    covered: np.ndarray  # [readings, words]: how well each stands for each word
    support: np.ndarray  # [readings]: how well a word names its least named step


class Wording:
    """A question's words. As a scorer, each step claims the free word most like its name.

    A reading pays for each step, for a step that no word names, and at its end for each word that
    names a relation, a class or an entity better than the reading does.
    """

    margin, slack, selects = 0.8, 0.05, False

    def __init__(self, question: str, topics: Sequence[Topic], lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.returns = np.zeros(len(topics), np.int64)
        self.words = words = words_of(question) or [""]
        places, stems = np.arange(len(words)), np.array(snowball(words))
        forms = [*map(roots, words)]
        self._repeats = np.array([[not a.isdisjoint(b) for a in forms] for b in forms])
        is_content = np.array([word not in FUNCTION_WORDS for word in words])

        bounds = np.array([[len(words_of(question[:at])) for at in t.span] for t in topics])
        self.spans = (bounds[:, :1] <= places) & (places < bounds[:, 1:])  # [topics, words]
        self._distance = np.maximum(bounds[:, :1] - places - 0.2, places + 1 - bounds[:, 1:])
        gaps = np.cumsum([0, *is_content])  # content words before each place
        between = np.maximum(
            gaps[bounds[:, :1]] - gaps[places + 1], gaps[places] - gaps[bounds[:, 1:]]
        )
        self._is_beside = (self._distance < 2) & (between <= 0)
        self._is_class = np.array([topic.is_class for topic in topics])
        is_linked = self.spans[~self._is_class].any(0)
        # A class that is named twice is a topic once.
        naming = (self.spans @ self._repeats) & is_content & self._is_class[:, None]
        self.class_bits = (1 << np.arange(len(topics))) @ (
            naming & ~is_linked | self.spans & naming
        )
        is_name = np.array([topic.is_name for topic in topics]) @ self.spans
        self.vectors, similarity = lexicon.look_up([np.where(is_name, OTHER, words).tolist()])[0]
        self._similarity = similarity.T.repeat(2, 0)  # [edge types, words]
        is_typed = [len(lexicon.schema.classes_of(topic.entities[0])) > 0 for topic in topics]
        is_thing = self.spans[is_typed & ~self._is_class].any(0)
        self._similarity[:, self.class_bits > 0] = 0
        self._similarity[:, is_linked] *= self._similarity[:, is_linked] > 0.9

        # In `population density`, only the last word names a relation.
        values = (self._similarity > 0.9) & lexicon.schema.is_numeric[:, None]
        for place in places[:-1]:
            first, second = values[:, place], values[:, place + 1]
            if first.any() and second.any() and not (first & second).any():
                self._similarity[:, place] = self._similarity[:, place + 1]

        # `How deep` and `how many people` ask for a value, so they can name no other relation.
        self._is_amount = lexicon.schema.is_numeric & ~lexicon.schema.is_date
        self.asks_when = words[0] == "when" and bool(lexicon.schema.is_date.any())
        hows = [p for p, w in enumerate(words[:-1]) if w == "how" and is_content[p + 1]]
        self.how = next((place + 1 for place in hows if not is_name[place]), None)
        if self.how is not None and words[self.how] not in stop_words():
            cosines = lexicon.vectors @ self.vectors[self.how] * self._is_amount
            is_near = cosines > cosines.max() - 0.1
            self._similarity[:, self.how] = 1.25 * cosines.clip(0, FAINT) * is_near
        for place in (place for place in places if words[place] in GLOSSES):
            cosines = (lexicon.vectors[::2] @ self.vectors[place]).clip(0, FAINT)
            self._similarity[::2, place] = np.maximum(self._similarity[::2, place], cosines)
        if self.asks_when:
            self._similarity[:, 0] = FAINT * lexicon.schema.is_date
        self.superlatives = _superlatives(np.where(is_name, "", words).tolist(), lexicon)
        # `How many rivers` counts, unless a relation has that number as its value.
        self._counted = None
        if self.how is not None and words[self.how] == "many" and self.how + 1 < len(words):
            named = self._similarity[:, self.how + 1] > 0.9
            if not (similarity[self.how + 1].repeat(2) * lexicon.schema.is_numeric > 0.9).any():
                self._counted = self.class_bits[self.how + 1], named
        self.counts = bool(self._counted and (self._counted[0] or self._counted[1].any()))
        self.wanted = calls(self._similarity.max(0))
        self.wanted[is_thing | is_name | (self.class_bits > 0)] = 1
        # `Which rivers` says what the answers are.
        self.answer_class = self.class_bits[is_content.argmax()]

        # `reports to Ada` and `manages Ada` put the entity where the relation's tail stands.
        ends = lexicon.last_stems
        telling = np.flatnonzero(is_content | np.isin(stems, [*ends, "of"]))
        befores = [stems[telling[telling < start]] for start in bounds[:, 0]]
        self._is_tail = np.array([ends == "".join(before[-1:]) for before in befores])
        # Of steps that only a class names, `through` speaks for `flows_through`.
        said = FUNCTION_WORDS.intersection(words)
        self._is_echoed = np.repeat([not said.isdisjoint(name) for name in lexicon.names], 2)
        degrees = [lexicon.graph.steps.degrees(topic.entities).sum() for topic in topics]
        self._merits = 0.01 * np.log(degrees) + 0.1 * np.tanh([t.prior for t in topics])

    def __call__(self, readings: np.ndarray, finished: bool) -> np.ndarray:
        cost, covered, _ = self.claims(readings)
        if finished:
            cost += (self.wanted - calls(covered)).clip(0).sum(1) + self.is_other_kind(readings)
            cost += self.unselected(readings, covered)
        return -cost

    def unselected(self, readings: np.ndarray, covered: np.ndarray) -> np.ndarray:
        """How many superlatives neither a selection nor a relation's name stands for."""
        asked = (covered[:, self.superlatives] < 1).sum(1)
        return (asked - np.count_nonzero(readings["selections"], axis=1)).clip(0)

    def confidence(self, readings: np.ndarray) -> float:
        """How well the words name the least named step of the first reading."""
        return float(self.claims(readings[:1]).support[0])

    def is_other_kind(self, readings: np.ndarray) -> np.ndarray:
        main = np.arange(len(readings)), readings["main"]
        hops = (readings["types"][main] >= 0).sum(1)
        last = readings["types"][(*main, hops - 1)]
        if self.asks_when:
            return ~self.lexicon.schema.is_date[last]
        if self.how is not None:
            if self.counts and self._counted:
                bits, named = self._counted
                fits = readings["classes"][(*main, hops)] & bits > 0 if bits else named[last]
                return ~(fits & readings["counts"])
            return ~self._is_amount[last] & ~readings["counts"]
        return readings["classes"][(*main, hops)] & self.answer_class != self.answer_class

    def claims(self, readings: np.ndarray) -> Claims:
        rows, used = np.arange(len(readings)), readings["used"]
        is_topic = (used & ~self._is_class) @ self.spans  # [readings, words]
        covered, support = is_topic.astype(float), np.ones(len(rows))
        cost = 0.2 - self._merits[readings["main"]] - 0.001 * readings["meets"].sum(1)
        # Paths share their words only if they are alike, as in `starring both A and B`.
        main = readings["types"][rows, readings["main"]][:, None]
        until_met = np.where(np.arange(main.shape[2]) < readings["meets"][..., None], main, -1)
        are_alike = ((until_met == readings["types"]).all(2) | (readings["meets"] == 0)).all(1)
        free = ~is_topic
        for topic in np.flatnonzero(used.any(0)):
            free, distance = np.where(are_alike[:, None], ~is_topic, free), self._distance[topic]
            nearer, classes = distance < distance[:, None], readings["classes"][:, topic, :, None]
            # `the state of Texas`, `the Red river`
            covered[(classes[:, 0] & self.class_bits > 0) & self._is_beside[topic]] = 1
            for hop, types in enumerate(readings["types"][:, topic].T):
                if not (is_step := types >= 0).any():
                    break
                similarity = self._similarity[types] * is_step[:, None]
                of_class = classes[:, hop + 1] & self.class_bits > 0
                naming = np.maximum(similarity, _BY_CLASS * of_class) * free
                passed_over = ((self.wanted - calls(covered)).clip(0) * free) @ nearer.T
                costs = _UNNAMED_COST * (1 - naming) + _ORDER_COST * passed_over
                word = costs.argmin(1)
                named, is_blank = naming[rows, word], readings["blank"][:, topic, hop + 1]
                step = np.where(is_blank & (named < NAMED), 0, costs[rows, word]) + _STEP_COST
                backwards = types % 2 != (0 if hop else self._is_tail[topic, types // 2])
                # Of steps that only a class names, the one to more members is the more general.
                merit = 0.01 * np.log1p(readings["sizes"][:, topic, hop + 1])
                merit += 0.05 * self._is_echoed[types]
                by_class = of_class[rows, word] & (named > 0)
                step += np.where(
                    by_class, 0.1 - merit, backwards * (0.01 if hop else _DIRECTION_COST)
                )
                cost += is_step * step
                support = np.where(is_step & ~is_blank, np.minimum(support, named), support)
                apart = abs(np.arange(len(distance)) - word[:, None])
                is_claimed = (apart <= 1) & (np.where(apart, similarity, naming) > 0)
                free &= ~(is_claimed & is_step[:, None])
                # `the father of her father` takes two steps, and `the year of release` one.
                covered = np.maximum(covered, similarity * ~(self._repeats[word] & free))
                is_open = of_class & (covered < 1)
                covered[rows, np.where(is_open, distance, np.inf).argmin(1)] += is_open.any(1)
        for keys, selections in zip(readings["keys"].T, readings["selections"].T, strict=True):
            naming = self._similarity[keys] * (selections[:, None] > 0)
            cost += _STEP_COST * (selections > 0) + _UNNAMED_COST * (selections >= MOST)
            covered = np.maximum(covered, naming)
            is_counted = (selections >= MOST) * readings["covered"]
            covered[is_counted[:, None] & self.class_bits > 0] = 1
        cost += _STEP_COST * readings["counts"]
        return Claims(cost, covered, support)


def _superlatives(words: list[str], lexicon: Lexicon) -> list[int]:
    """The places of such words as `widest`, but not `forest`."""
    found = [p for p, word in enumerate(words) if SUPERLATIVE.fullmatch(word)]
    if not found:
        return []
    (vectors, _), (poles, _) = lexicon.look_up(
        [[words[p] for p in found], ["greatest", "smallest"]]
    )
    return [
        p for p, cosines in zip(found, vectors @ poles.T, strict=True) if max(cosines) > _DEGREE
    ]


def calls(similarity: np.ndarray | float) -> np.ndarray:
    """How strongly a word of this similarity calls for a step."""
    return np.maximum((similarity - FAINT) / (1 - FAINT), 0)
