"""A question's passage graph as numbers. None belongs to a word, so they carry over to any field.

A run reads columns by name. So one may be added freely, but a changed one needs a new name.
"""

# ruff: noqa: SIM905

from typing import NamedTuple

import numpy as np

from graphqa.corpus.expansion import Walk, share_of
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
from graphqa.corpus.query import MAX_TERMS, Query
from graphqa.corpus.synonyms import Synonyms, synonyms, term_similarities
from graphqa.corpus.terms import CAPITAL, FLAG_BITS, FULL_STOP, LAST_MARK, STOP, TEXT, TITLE
from graphqa.graphs.passage_context import (
    context_edges,
    document_features,
    pair_features,
    phrase_features,
    vector_features,
    with_gaps,
)
from graphqa.runtime.compiling import compiled, inlined

# The edge types: the source names the target's topic, or the reverse; both name a third entity;
# or they only belong to one document.
NAMES, NAMED_BY, SHARES, NEIGHBOURS = range(4)

_END = """topic title opening whole lower_case repeats early terms_near new_terms_near
    nearest_term""".split()
_MEANING = "context context_best name name_best".split()
#: In the order in which they are computed below. A name's first word is its group.
_NAMES = {
    "x": """bm25 bm25_of_question cosine cosine_gap hybrid_gap bm25_rank cosine_rank hybrid_rank
        question_length graph_size question_names terms_held terms_in_title terms_in_phrase
        terms_in_sentence title_asked title_present length name_topic_share name_topic_rarity
        name_topic_capitals name_opening_share name_opening_rarity name_opening_capitals
        name_text_share name_text_rarity name_text_capitals name_total""".split(),
    "walk_x": "walk_direct walk_chance walk_rank".split(),
    "term_x": """term_share term_rarity term_capital term_in_name term_in_any_name term_position
        term_follows term_spread term_in_topic term_present""".split(),
    "matches": "match_count match_topic match_sentence match_synonym match_vector".split(),
    "edge_attr": [
        *"""pair_terms_added pair_terms_lost pair_cosine pair_entities pair_adjacent pair_document
        entity_rarity entity_exclusive entity_asked entity_asked_by_name entity_words
        entity_second""".split(),
        *(f"{end}_{name}" for end in ("source", "target") for name in _END),
        *(f"meaning_{end}_{name}" for end in ("source", "target") for name in _MEANING),
        "entity_whole",
        "entity_has_topic",
    ],
    "edge_type": "names named_by shares neighbours".split(),
}
_SENTENCE = "sentence_best sentence_two sentence_second sentence_dense sentence_filled".split()
_Edges = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_EDGES_FROM_A_PASSAGE = 10
_LINKS_OF_A_PAIR = 2
_NEAR = 8.0  # words


class PassageFeatures(NamedTuple):
    """
    Attributes:
        x: What each passage has of the question.
        walk_x: What the walk made of it, `Walk.direct` first. It is apart from `x` because it
            depends on edges.
        term_x: `[MAX_TERMS, channels]`, of the question's terms; zeros past the last.
        matches: `[passages, MAX_TERMS * 5]`: how often a passage holds a term, whether its topic
            does, whether its best sentence does, how near its nearest word is in meaning, and
            how near their vectors are.
        edge_mention: For each edge, the source's row of the corpus's mentions, or -1.
        feature_names: The names of each field's columns, and of the edge types.
    """

    x: np.ndarray
    walk_x: np.ndarray
    term_x: np.ndarray
    matches: np.ndarray
    edge_index: np.ndarray
    edge_type: np.ndarray
    edge_attr: np.ndarray
    edge_mention: np.ndarray
    feature_names: dict[str, list[str]]


def passage_features(query: Query, walk: Walk) -> PassageFeatures:
    index, total, shares, passages = query.index, len(query.terms), query.shares, walk.passages
    asked, term_names = _question_names(query, shares)
    lexical, sentences, matches, links, near, meanings = _scan(
        passages,
        index.tokens,
        index.token_starts,
        index.mentions,
        index.mention_starts,
        index.member_starts,
        query.terms,
        shares,
        query.mentions[:, ENTITY].copy(),
        asked,
        synonyms(),
    )
    vectors = index.vectors.rows(passages)
    similarity = vectors @ query.term_vectors().T
    matches[:, :total, 4] = 5 * (similarity - similarity.mean(0))

    bm25, cosines, hybrid = query.bm25[passages], query.cosines(passages), query.hybrid(passages)
    of_question = [total / 12, np.log(len(passages)) / 4, shares[term_names[:, 0] > 0].sum()]
    columns = [
        bm25 / query.best_bm25,
        bm25 / max(query.weights.sum(), 1e-9),
        2 * cosines,
        4 * (cosines - cosines.max()),
        hybrid - hybrid.max(),
        *(1 / np.sqrt(1 + (own[:, None] < own).sum(1)) for own in (bm25, cosines, hybrid)),
        *(np.full(len(passages), value) for value in of_question),
    ]

    term_x = np.zeros((MAX_TERMS, 10), np.float32)
    term_x[:total] = np.column_stack(
        [
            shares,
            query.weights / np.log(2 + len(index)),
            query.tokens[query.places] & CAPITAL > 0,
            term_names,
            query.places / len(query.tokens),
            np.diff(query.places, prepend=-1) == 1,
            matches[:, :total, 0].mean(0),
            matches[:, :total, 1].max(0),
            np.ones(total),
        ]
    )
    ordinary = (1 - term_names[:, 0]).astype(np.float32)
    similarities = vectors @ vectors.T
    edges = _edges(
        links,
        np.argsort(links[:, _ENTITY], kind="stable"),
        near,
        meanings * ordinary,
        np.maximum(near, meanings[:, 0]) @ shares + 0.3 * (meanings[:, 1] @ (shares * ordinary)),
        shares,
        query.held_terms[passages],
        (hybrid - hybrid.max()).astype(np.float32),
        similarities,
        passages,
        index.documents[passages],
        index.member_starts,
        index.member_roles,
        len(index),
    )
    named = (
        with_gaps(dict(zip(_SENTENCE, sentences.T, strict=True)))
        | phrase_features(query, passages)
        | vector_features(query, passages, vectors)
        | document_features(query, passages)
    )
    x = np.column_stack([*columns, lexical, *named.values()]).astype(np.float32)
    ranks = np.arange(1, len(passages) + 1)
    walked = [walk.direct, np.log(walk.chances + 1e-4) / 3 + 1, ranks**-0.5]
    walk_x = np.column_stack(walked).astype(np.float32)
    others = context_edges(query, passages, similarities)
    names = {field: list(columns) for field, columns in _NAMES.items()}
    names["x"] += named
    names["edge_type"] += others
    edges = _with_edges(query, passages, similarities, edges, np.stack([*others.values()]))
    return PassageFeatures(x, walk_x, term_x, matches.reshape(len(passages), -1), *edges, names)


def _with_edges(
    query: Query, passages: np.ndarray, similarities: np.ndarray, edges: _Edges, others: np.ndarray
) -> _Edges:
    """Adds edges that pass over no entity, given as `[types, passages, passages]`."""
    types, *ends = others.nonzero()
    pairs = pair_features(query, passages, similarities, np.stack(ends))
    attr = np.zeros((len(types), edges[2].shape[1]), np.float32)
    attr[:, : pairs.shape[1]] = pairs
    return (
        np.hstack([edges[0], ends]),
        np.hstack([edges[1], types + NEIGHBOURS + 1]),
        np.vstack([edges[2], attr]),
        np.hstack([edges[3], np.full(len(types), -1)]),
    )


def _question_names(query: Query, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each name in the question: its share of the terms, and whether it is no part of a longer
    one and has capitals. Of each term: whether it is in such a name, and whether in any."""
    mentions = query.mentions
    inside = (query.places >= mentions[:, START, None]) & (query.places < mentions[:, END, None])
    whole, capitals = mentions[:, ROLE] & WHOLE > 0, mentions[:, ROLE] & LOWER_CASE == 0
    asked = np.column_stack([inside @ shares, whole, capitals]).astype(np.float32)
    return asked, np.column_stack([inside[whole & capitals].any(0), inside[whole].any(0)])


# The columns of the table of links: one row for each entity of each passage.
_ENTITY, _NODE, _ROLE, _COUNT, _FIRST, _WORDS, _ASKED, _MENTION = range(8)


@compiled
def _scan(
    passages: np.ndarray,
    tokens: np.ndarray,
    token_starts: np.ndarray,
    mentions: np.ndarray,
    mention_starts: np.ndarray,
    member_starts: np.ndarray,
    terms: np.ndarray,
    shares: np.ndarray,
    asked_entities: np.ndarray,
    asked: np.ndarray,
    table: Synonyms,
) -> tuple[np.ndarray, ...]:
    """Each passage's own features, its sentences' and `matches`; the links; each term's nearness
    to each link; and its similarity to the words around the link, and to those of its name."""
    x = np.zeros((len(passages), 17), np.float32)
    sentences = np.zeros((len(passages), 5), np.float32)
    matches = np.zeros((len(passages), MAX_TERMS, 5), np.float32)
    room = 0
    for passage in passages:
        room += mention_starts[passage + 1] - mention_starts[passage]
    links, near = np.zeros((room, 8), np.int64), np.zeros((room, len(terms)), np.float32)
    meanings, count = np.zeros((room, 2, len(terms)), np.float32), 0
    for node, passage in enumerate(passages):
        own = tokens[token_starts[passage] : token_starts[passage + 1]]
        hits = _find_terms(own, terms, shares, x[node], matches[node])
        alike, first_row = term_similarities(own, terms, table), count
        _compare_sentences(own, alike, shares, sentences[node])
        for place in range(len(own)):
            for term in range(len(terms)):
                matches[node, term, 3] = max(matches[node, term, 3], alike[place, term])
        for number in range(mention_starts[passage], mention_starts[passage + 1]):
            entity, role, start, end = mentions[number]
            row = first_row
            while row < count and links[row, _ENTITY] != entity:
                row += 1
            if row == count:
                links[row, _ENTITY], links[row, _NODE], links[row, _FIRST] = entity, node, start
                links[row, _WORDS], links[row, _MENTION] = end - start, number
                count += 1
            links[row, _ROLE] |= role
            links[row, _COUNT] += 1
            _compare_meanings(own, alike, start, end, meanings[row])
            for place, term, sentence_start, sentence_end in hits:
                if start <= place < end:
                    if role & (TOPIC | OPENING):
                        matches[node, term, 1] = 1
                elif role & TOPIC:  # all of a passage is about its topic
                    near[row, term] = max(near[row, term], 0.4)
                elif abs(place - start) < 5 * _NEAR:
                    nearness = _NEAR / (_NEAR + min(abs(place - start), abs(place - end + 1)) - 1)
                    apart = 1 if sentence_start <= start < sentence_end else 0.3
                    near[row, term] = max(near[row, term], nearness * apart)
        for row in range(first_row, count):
            for at in range(len(asked_entities)):
                if asked_entities[at] != links[row, _ENTITY] or links[row, _ASKED]:
                    continue
                entity, role = links[row, _ENTITY], links[row, _ROLE]
                share, whole, capitals = asked[at]
                links[row, _ASKED] = 1 + (whole * capitals > 0)
                size = member_starts[entity + 1] - member_starts[entity]
                rare = _rarity(size, len(token_starts) - 1)
                column = 7 if role & TOPIC else 10 if role & (OPENING | IN_TITLE) else 13
                x[node, column] = max(x[node, column], 2 * share)
                x[node, column + 1] = max(x[node, column + 1], rare * whole)
                x[node, column + 2] = max(x[node, column + 2], rare * whole * capitals)
                x[node, 16] += share * whole * capitals
    return x, sentences, matches, links[:count], near[:count], meanings[:count]


@compiled
def _compare_sentences(
    tokens: np.ndarray, alike: np.ndarray, shares: np.ndarray, x: np.ndarray
) -> None:
    """Fills in `_SENTENCE`: the share of the question that the best sentence, the best two in a
    row and the second best hold, in their own words or in others; the same for its length; and the
    most that the question fills of a sentence."""
    held, before = np.zeros((2, len(shares)), np.float32)
    field, words, matched = TEXT, 0, 0.0
    for place in range(len(tokens) + 1):
        token = tokens[place] if place < len(tokens) else FULL_STOP
        if token > LAST_MARK and not token & STOP and field == TEXT:
            nearest = 0.0
            for term in range(len(shares)):
                held[term] = max(held[term], alike[place, term] ** 2)
                nearest = max(nearest, alike[place, term] ** 2)
            words, matched = words + 1, matched + nearest
        elif FULL_STOP <= token <= LAST_MARK:
            field, share, both = token if token >= TITLE else field, 0.0, 0.0
            for term in range(len(shares) if words else 0):
                share += held[term] * shares[term]
                both += max(held[term], before[term]) * shares[term]
                before[term], held[term] = held[term], 0
            x[0], x[1], x[2] = max(x[0], share), max(x[1], both), max(x[2], min(x[0], share))
            x[3] = max(x[3], share * np.sqrt(20 / (10 + words)))
            x[4], words, matched = max(x[4], matched / (words + 4)), 0, 0.0


@inlined
def _compare_meanings(
    tokens: np.ndarray, alike: np.ndarray, start: int, end: int, meanings: np.ndarray
) -> None:
    """Before a name, a word such as `directed` says the most about it."""
    first, last = start, end
    while start - first < _NEAR and first and not FULL_STOP <= tokens[first - 1] <= LAST_MARK:
        first -= 1
    while last < min(end + _NEAR / 2, len(tokens)) and not FULL_STOP <= tokens[last] <= LAST_MARK:
        last += 1
    for place in range(first, last):
        distance = start - place - 1 if place < start else 2 * max(place - end, 0)
        inside, weight = np.int64(start <= place < end), 5 / (5 + distance)
        for term in range(alike.shape[1]):
            meanings[inside, term] = max(meanings[inside, term], weight * alike[place, term])


@compiled
def _find_terms(
    tokens: np.ndarray, terms: np.ndarray, shares: np.ndarray, x: np.ndarray, matches: np.ndarray
) -> np.ndarray:
    """Fills in `x[:7]` and `matches`. Returns each term's place, with its sentence's bounds."""
    hits, count, open_hit = np.empty((len(tokens), 4), np.int64), 0, 0
    field, sentence_start, last = TEXT, 0, -2
    held, in_title, in_phrase, in_sentence, in_best, title_words, title_hits = 0, 0, 0, 0, 0, 0, 0
    for place in range(len(tokens) + 1):
        token = tokens[place] if place < len(tokens) else FULL_STOP
        if FULL_STOP <= token <= LAST_MARK:
            if share_of(in_sentence, shares) > share_of(in_best, shares) and field == TEXT:
                in_best = in_sentence
            hits[open_hit:count, 3] = place
            field = token if token >= TITLE else field
            sentence_start, open_hit, in_sentence, last = place, count, 0, -2
        elif token > LAST_MARK and not token & STOP:
            term = -2
            for at in range(len(terms)):
                term = at if terms[at] == token >> FLAG_BITS else term
            title_words += field < TEXT - 1
            if term >= 0:
                hits[count, 0], hits[count, 1], hits[count, 2] = place, term, sentence_start
                count, held, in_sentence = count + 1, held | 1 << term, in_sentence | 1 << term
                matches[term, 0] += 1
                in_phrase |= 3 << last if term == last + 1 else 0
                if field < TEXT - 1:
                    in_title, title_hits = in_title | 1 << term, title_hits + 1
            last = term
    for term in range(len(terms)):
        matches[term, 0] /= matches[term, 0] + 0.2 + len(tokens) / 500
        matches[term, 2] = (in_best | in_title) >> term & 1
    for column, bits in enumerate((held, in_title, in_phrase, in_best | in_title)):
        x[column] = share_of(bits, shares)
    x[4], x[5] = title_hits / max(title_words, 1), title_words > 0
    x[6] = np.log(min(len(tokens), 1000) / 80) / 2
    return hits[:count]


@compiled
def _edges(
    links: np.ndarray,
    order: np.ndarray,
    near: np.ndarray,
    meanings: np.ndarray,
    nearness: np.ndarray,
    shares: np.ndarray,
    held: np.ndarray,
    similarity: np.ndarray,
    cosines: np.ndarray,
    passages: np.ndarray,
    documents: np.ndarray,
    member_starts: np.ndarray,
    member_roles: np.ndarray,
    total: int,
) -> _Edges:
    """An edge for each of a passage's most promising links, two at most to any other passage."""
    size = len(passages)
    promise = np.zeros((size, size, _LINKS_OF_A_PAIR), np.float32)
    ends = np.full((size, size, _LINKS_OF_A_PAIR, 2), -1, np.int64)
    shared = np.zeros((size, size), np.float32)
    first = 0
    while first < len(order):
        entity, last = links[order[first], _ENTITY], first
        while last < len(order) and links[order[last], _ENTITY] == entity:
            last += 1
        rare = _rarity(member_starts[entity + 1] - member_starts[entity], total)
        weight = (0.1 + rare) * (1.0, 0.7, 0.3)[links[order[first], _ASKED]]
        for here in order[first:last]:
            for there in order[first:last]:
                source, target = links[here, _NODE], links[there, _NODE]
                if source != target:
                    shared[source, target] += rare * rare
                    value = min(_strength(links[here, _ROLE]), 1) + _strength(links[there, _ROLE])
                    value = weight * (value + nearness[here] + nearness[there])
                    slot = int(promise[source, target, 1] < promise[source, target, 0])
                    if value > promise[source, target, slot]:
                        promise[source, target, slot] = value
                        ends[source, target, slot, 0], ends[source, target, slot, 1] = here, there
        first = last

    room, count = size * _EDGES_FROM_A_PASSAGE, 0
    edge_index, edge_type = np.empty((2, room), np.int64), np.empty(room, np.int64)
    edge_attr, edge_mention = np.zeros((room, 42), np.float32), np.full(room, -1, np.int64)
    adds = np.empty(size)
    for source in range(size):
        for target in range(size):
            adds[target] = share_of(held[target] & ~held[source], shares)
            own = promise[source, target]
            if target != source and documents[target] == documents[source]:
                distance = abs(passages[target] - passages[source])
                own[np.int64(own[1] > own[0])] += 0.3 + 0.7 / distance
            weaker = np.int64(own[1] < own[0])
            for slot in range(_LINKS_OF_A_PAIR):
                if own[slot] > 0:
                    bonus = 2 * adds[target] + 0.3 * similarity[target] - 0.3 * (slot == weaker)
                    own[slot] += 10 + bonus
        values = promise[source].reshape(-1)
        for _ in range(_EDGES_FROM_A_PASSAGE):
            at = 0
            for other in range(len(values)):
                at = other if values[other] > values[at] else at
            if values[at] <= 0:
                break
            values[at] = -1
            target, slot = divmod(at, _LINKS_OF_A_PAIR)
            attr, (here, there) = edge_attr[count], ends[source, target, slot]
            together = documents[target] == documents[source]
            attr[0], attr[1] = 2 * adds[target], 2 * share_of(held[source] & ~held[target], shares)
            attr[2], attr[3] = 2 * cosines[source, target], np.log1p(shared[source, target])
            attr[4] = together / abs(passages[target] - passages[source])
            attr[5] = together
            edge_index[0, count], edge_index[1, count] = source, target
            edge_type[count] = NEIGHBOURS
            if here >= 0:
                entity, about = links[here, _ENTITY], TOPIC | OPENING
                members = member_starts[entity + 1] - member_starts[entity]
                attr[6], attr[7] = _rarity(members, total), 1 / np.sqrt(max(members - 1, 1))
                attr[8], attr[9] = links[here, _ASKED] > 0, links[here, _ASKED] > 1
                attr[10] = min(links[here, _WORDS], 4) / 4
                attr[11] = promise[source, target, 1 - slot] < 0  # the pair has a better edge
                _describe_end(attr[12:22], links[here], near[here], shares, held[target])
                _describe_end(attr[22:32], links[there], near[there], shares, held[source])
                _describe_meanings(attr[32:36], meanings[here], shares)
                _describe_meanings(attr[36:40], meanings[there], shares)
                # `College` and `Coat` are mostly parts of longer names, and lead nowhere.
                end, sample = member_starts[entity + 1], min(members, 16)
                for role in member_roles[end - sample : end]:
                    attr[40] += (role & (WHOLE | LOWER_CASE) == WHOLE) / sample
                attr[41] = member_roles[member_starts[entity]] & TOPIC > 0
                named = NAMED_BY if links[here, _ROLE] & about else SHARES
                edge_type[count] = NAMES if links[there, _ROLE] & about else named
                edge_mention[count] = links[here, _MENTION]
            count += 1
    return edge_index[:, :count], edge_type[:count], edge_attr[:count], edge_mention[:count]


@inlined
def _describe_end(
    attr: np.ndarray, link: np.ndarray, near: np.ndarray, shares: np.ndarray, other_holds: int
) -> None:
    """How a passage names a link's entity, and which of the question's terms stand near it."""
    role = link[_ROLE]
    attr[0], attr[1], attr[2] = role & TOPIC > 0, role & IN_TITLE > 0, role & OPENING > 0
    attr[3] = role & (WHOLE | TOPIC | LINKED) > 0
    attr[4] = role & ~WHOLE == LOWER_CASE
    attr[5], attr[6] = 1 - 1 / link[_COUNT], 20 / (20 + link[_FIRST])
    for term in range(len(shares)):
        attr[7] += 3 * near[term] * shares[term]
        if not other_holds >> term & 1:
            attr[8] += 3 * near[term] * shares[term]
        attr[9] = max(attr[9], near[term])


@inlined
def _describe_meanings(attr: np.ndarray, meanings: np.ndarray, shares: np.ndarray) -> None:
    for inside in range(2):
        for term in range(len(shares)):
            attr[2 * inside] += 4 * meanings[inside, term] * shares[term]
            attr[2 * inside + 1] = max(attr[2 * inside + 1], 1.5 * meanings[inside, term])


@inlined
def _strength(role: int) -> float:
    about = 1.5 if role & TOPIC else 0.8 if role & (OPENING | IN_TITLE) else 0.0
    whole = 0.6 if role & (WHOLE | LINKED) else 0.25
    return about + (0.1 if role & ~WHOLE == LOWER_CASE else whole)


@inlined
def _rarity(passages: int, total: int) -> float:
    """1 for an entity that one passage names, and near 0 for one that all do."""
    return np.log((total + 1) / passages) / np.log(total + 1)
