"""The passages near a question: those most like it, and those that their entities lead to."""

from typing import NamedTuple

import numpy as np

from graphqa.corpus.mentions import (
    END,
    ENTITY,
    IN_TITLE,
    LINKED,
    LOWER_CASE,
    OPENING,
    ROLE,
    START,
    TOPIC,
    WHOLE,
)
from graphqa.corpus.query import Query
from graphqa.corpus.synonyms import synonyms, term_similarities
from graphqa.corpus.vectors import best
from graphqa.runtime.compiling import compiled, inlined

# Only so many of an entity's passages are visited, those about it first, so that no hub stalls.
_MOST_MEMBERS = 1000
_MOST_NAMED = 20
_SOURCES = 12
_STEPS_FROM_A_PASSAGE = 32
_NEIGHBOURS, _NEIGHBOUR_ODDS = 2, 1.5
_TYPICAL_COSINE = 0.3


class Weights(NamedTuple):
    """The log-odds that a passage matters. Set by hand, and checked on the training files."""

    seed: float = -0.5
    like_question: float = 5.0
    named: float = 4.0
    named_opening: float = 3.0
    step: float = -3.5
    members: float = -0.6
    topic: float = 3.0
    opening: float = 2.0
    part_of_name: float = -1.5
    lower_case: float = -2.0
    asked: float = -1.0
    near: float = 2.0
    new_terms: float = 5.0
    cosine: float = 4.0
    inherited: float = 1.0


WEIGHTS = Weights()


class Walk(NamedTuple):
    """
    Attributes:
        chances: Roughly, that each passage matters.
        direct: The share of that chance which the question gave, rather than other passages.
    """

    passages: np.ndarray
    chances: np.ndarray
    direct: np.ndarray


def nearby(query: Query, size: int, weights: Weights = WEIGHTS) -> Walk:
    """The likeliest passages of a best-first walk.

    A step is likelier over a rare entity that stands near the question's terms, and to a passage
    that holds the terms which the way so far lacks.
    """
    index = query.index
    seeds = _seeds(query, size, weights)
    chances, waiting = dict(seeds), dict(seeds)
    covered: dict[int, int] = {}
    asked = query.mentions[query.mentions[:, ROLE] & (WHOLE | LOWER_CASE) == WHOLE, ENTITY]
    scratch = np.zeros(len(index), np.float32)
    for _ in range(min(_SOURCES, len(chances))):
        source = max(waiting, key=waiting.__getitem__)
        chance = min(waiting.pop(source), 1.0) ** weights.inherited
        terms = covered.get(source, 0) | int(query.held_terms[source])
        tokens = index.tokens[index.token_starts[source] : index.token_starts[source + 1]]
        targets, odds = _steps(
            source,
            terms,
            query.shares,
            query.held_terms,
            asked,
            term_similarities(tokens, query.terms, synonyms()) ** 2 @ query.shares,
            index.mentions[index.mention_starts[source] : index.mention_starts[source + 1]],
            index.members,
            index.member_roles,
            index.member_starts,
            index.documents,
            weights,
            scratch,
        )
        present = query.present[targets]
        targets, odds = targets[present], odds[present]
        kept = best(odds, _STEPS_FROM_A_PASSAGE)
        similarity = query.cosines(targets[kept]) - _TYPICAL_COSINE * bool(len(query.vector))
        steps = _sigmoid(odds[kept] + weights.cosine * similarity)
        steps *= chance / max(steps.sum() / 2, 1)  # a passage leads to few that matter
        for target, step in zip(targets[kept].tolist(), steps.tolist(), strict=True):
            before = chances.get(target, 0.0)
            chances[target] = before + step
            if target in waiting or not before:
                waiting[target] = before + step
            if step > before:
                covered[target] = terms
    values = np.array(list(chances.values()))
    kept = best(values, size)
    passages = np.array(list(chances))[kept]
    direct = np.array([seeds.get(passage, 0) for passage in passages.tolist()]) / values[kept]
    return Walk(passages, values[kept], direct)


def _seeds(query: Query, size: int, weights: Weights) -> dict[int, float]:
    """The passages most like the question, and those about a name in it, with their chances."""
    index, named = query.index, dict.fromkeys(query.by_both(size).tolist(), 0.0)
    if not named:  # no passage has a word of the question, and there are no vectors
        named = dict.fromkeys(np.flatnonzero(query.present)[:size].tolist(), 0.0)
    for entity, role, _, _ in query.mentions.tolist():
        start, end = index.member_starts[entity : entity + 2].tolist()
        roles = index.member_roles[start : min(end, start + _MOST_MEMBERS)]
        count = np.count_nonzero(roles & (TOPIC | OPENING | IN_TITLE))
        passages = index.members[start : start + count]
        share = (1 if role & WHOLE else 0.3) * (0.3 if role & LOWER_CASE else 1)
        share *= np.log((len(index) + 1) / max(end - start, 1)) / np.log(len(index) + 1)
        bonus = share * np.where(roles[:count] & TOPIC, weights.named, weights.named_opening)
        passages, bonus = passages[query.present[passages]], bonus[query.present[passages]]
        kept = best(query.bm25[passages] + bonus, _MOST_NAMED)
        for passage, own in zip(passages[kept].tolist(), bonus[kept].tolist(), strict=True):
            named[passage] = max(named.get(passage, 0), own)
    similarity = query.hybrid(np.array(list(named)))
    odds = weights.seed + weights.like_question * (similarity - similarity.max())
    return dict(zip(named, _sigmoid(odds + list(named.values())).tolist(), strict=True))


def _sigmoid(odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-odds.clip(-30)))


@inlined
def share_of(terms: int, shares: np.ndarray) -> float:
    """The part of the question that some of its terms, given as bits, make up."""
    total, term = 0.0, 0
    while terms:
        total += shares[term] * (terms & 1)
        terms, term = terms >> 1, term + 1
    return total


@inlined
def _quality(role: int, weights: Weights) -> float:
    if role & (TOPIC | LINKED):
        return 0.0
    return weights.part_of_name * (not role & WHOLE) + weights.lower_case * (role & LOWER_CASE > 0)


@compiled
def _steps(
    source: int,
    covered: int,
    shares: np.ndarray,
    held_terms: np.ndarray,
    asked: np.ndarray,
    of_question: np.ndarray,
    mentions: np.ndarray,
    members: np.ndarray,
    member_roles: np.ndarray,
    member_starts: np.ndarray,
    documents: np.ndarray,
    weights: Weights,
    scratch: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The passages that `source` leads to, with the log-odds of each. `scratch` is left zero."""
    lift = 100.0  # makes all odds positive, so that 0 can mean unseen
    targets, count = np.empty(min(len(mentions) * _MOST_MEMBERS, len(scratch)) + 9, np.int64), 0
    scratch[source] = 2 * lift
    for target in range(max(source - _NEIGHBOURS, 0), min(source + _NEIGHBOURS + 1, len(scratch))):
        if target != source and documents[target] == documents[source]:
            scratch[target] = lift + _NEIGHBOUR_ODDS / abs(target - source)
            targets[count], count = target, count + 1

    for row in range(len(mentions)):
        entity, left, right = mentions[row, ENTITY], mentions[row, START], mentions[row, END]
        start, end = member_starts[entity], member_starts[entity + 1]
        near = 0.0
        for place in range(max(left - 12, 0), min(right + 12, len(of_question))):
            near += of_question[place] * (place < left or place >= right)
        odds = lift + _quality(mentions[row, ROLE], weights) + weights.near * min(near, 0.5)
        for name in asked:
            odds += weights.asked * (name == entity)
        odds += weights.members * np.log(end - start)
        for at in range(start, min(end, start + _MOST_MEMBERS)):
            target, role = members[at], member_roles[at]
            if role & TOPIC:
                own = odds + weights.topic
            elif role & (OPENING | IN_TITLE):
                own = odds + weights.opening + _quality(role, weights)
            elif mentions[row, ROLE] & LOWER_CASE and end - start > _MOST_NAMED:
                break
            else:
                own = odds + _quality(role, weights)
            if scratch[target] == 0:
                targets[count], count = target, count + 1
            scratch[target] = max(scratch[target], own, 1.0)

    found = np.empty(count, np.float32)
    for at in range(count):
        new_terms = share_of(held_terms[targets[at]] & ~covered, shares)
        found[at] = scratch[targets[at]] - lift + weights.step + weights.new_terms * new_terms
        scratch[targets[at]] = 0
    scratch[source] = 0
    return targets[:count], found
