"""A mention's place: in its document, among the other mentions, and relative to the subject.

The paper's graph does not hold the query's subject, so without these nothing tells a model where
a chain of documents starts.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphqa.example import Example
from graphqa.text.mentions import NameSpan, find_mentions, with_nesting
from graphqa.text.names import OPENING_WORDS, topic_length
from graphqa.text.tfidf import idf
from graphqa.text.tokens import Tokens, content_words, stop_words, tokenize

_NEARBY_WORDS = 6
_PREFIX = 4  # stored runs were trained on relation words compared by so many letters


class Place(NamedTuple):
    """The columns of `Data.place`. Stores keep their names, so new ones may only be added."""

    # Its document
    document_mentions_subject: float
    document_coverage: float
    document_opening: float
    document_is_home: float
    document_linked: float
    document_twice_linked: float
    hop_one: float
    hop_two: float
    hop_none: float
    # Where it stands there
    near_subject: float
    in_subject: float
    in_topic: float
    in_first_sentence: float
    near_start: float
    early_mention: float
    near_relation_word: float
    # How it is written
    nested: float
    capitalised: float
    in_longer_name: float
    before_break: float
    length: float
    # Its entity
    subject_overlap: float
    only_stop_words: float
    mentions: float
    share_of_documents: float


def place_features(
    example: Example, question: Tokens, documents: Sequence[Tokens], mentions: Sequence[NameSpan]
) -> Tensor:
    """`[mentions, len(Place._fields)]`, each about between 0 and 1."""
    if not mentions:
        return torch.empty(0, len(Place._fields))
    ties = SubjectTies(tokenize(subject_of(example, question)), documents, mentions)
    relation = {word[:_PREFIX] for word in content_words(question.words) if word not in ties.words}
    counts = Counter(mention.entity for mention in mentions)
    spread = Counter(entity for _, entity in {(m.doc, m.entity) for m in mentions})

    rows = []
    for doc, group in groupby(mentions, key=lambda mention: mention.doc):
        words, local = documents[doc].words, list(group)
        first_stop = words.index(".") if "." in words else len(words)
        first_after_topic = bisect_left(local, ties.topic_length[doc], key=lambda m: m.start)
        for rank, ((_, start, end, entity), nested) in enumerate(with_nesting(local)):
            gap = _gap(ties.places[doc], start, end)
            own = content_words(words[start:end])
            nearby = words[max(start - _NEARBY_WORDS, 0) : start] + words[end : end + _NEARBY_WORDS]
            beside = words[start - 1 : start] + words[end : end + 1]
            rows.append(
                Place(
                    document_mentions_subject=bool(ties.places[doc]),
                    document_coverage=ties.coverage[doc],
                    document_opening=ties.opening[doc],
                    document_is_home=ties.home[doc],
                    document_linked=ties.linked[doc],
                    document_twice_linked=ties.twice_linked[doc],
                    hop_one=ties.hops[doc] == 1,
                    hop_two=ties.hops[doc] == 2,
                    hop_none=ties.hops[doc] < 0,
                    near_subject=math.exp(-max(gap, 0) / 15),
                    in_subject=gap < 0,
                    in_topic=rank < first_after_topic,
                    in_first_sentence=start < first_stop,
                    near_start=math.exp(-start / 40),
                    early_mention=1 / (1 + max(rank - first_after_topic, 0)),
                    near_relation_word=any(word[:_PREFIX].lower() in relation for word in nearby),
                    nested=nested,
                    capitalised=words[start][0].isupper(),
                    in_longer_name=bool(content_words(w for w in beside if w[0].isupper())),
                    before_break=not content_words(words[end : end + 1]),
                    length=math.log(end - start),
                    subject_overlap=sum(word in ties.words for word in own) / max(len(own), 1),
                    only_stop_words=not own,
                    mentions=math.log(counts[entity]) / 3,
                    share_of_documents=spread[entity] / len(documents),
                )
            )
    return torch.tensor(rows, dtype=torch.float)


def _gap(spans: list[tuple[int, int]], start: int, end: int) -> float:
    """Tokens between a mention and the nearest of the sorted spans; negative if they overlap."""
    at = bisect_left(spans, (start, end))
    around = spans[max(at - 1, 0) : at + 1]
    return min((max(left - end, start - right) for left, right in around), default=math.inf)


def subject_of(example: Example, question: Tokens) -> str:
    """What the format says it is; else the longest name in the question, or all of it."""
    if example.subject:
        return example.subject
    is_name = [word[0].isupper() and word.lower() not in stop_words() for word in question.words]
    runs = [[*run] for name, run in groupby(range(len(question)), is_name.__getitem__) if name]
    if not runs:
        return question.text
    longest = max(runs, key=lambda run: (len(run), run[0] > 0))  # any first word has a capital
    return question.text[question.starts[longest[0]] : question.ends[longest[-1]]]


class SubjectTies:
    """For each document, as a list: how it stands to the subject.

    Attributes:
        places: The token spans that mention the subject.
        coverage, opening: The share of the subject's words, the rare ones weighing most, that it
            has anywhere and among its first words.
        home: Whether it is among the documents that are most about the subject.
        topic_length: How many of its first tokens name its topic.
        linked, twice_linked: How fully its topic is named in a home document, and in one that is
            itself linked.
        hops: How many shared entities lie between it and a home document; -1 if no chain does.
    """

    def __init__(
        self, subject: Tokens, documents: Sequence[Tokens], mentions: Sequence[NameSpan]
    ) -> None:
        self.words = content_words(subject.words)
        vocabularies = [{word.lower() for word in tokens.words} for tokens in documents]
        self._frequency = Counter(word for words in vocabularies for word in words)
        self._idf = idf(np.arange(len(documents) + 1), len(documents), smoothing=1).tolist()

        self.places: list[list[tuple[int, int]]] = [[] for _ in documents]
        for doc, start, end, _ in find_mentions([subject.text], documents, loose=True):
            self.places[doc].append((start, end))
        self.coverage = [self._share(self.words, dict.fromkeys(v, 1.0)) for v in vocabularies]
        self.opening = [
            self._share(self.words, {word.lower(): 1.0 for word in tokens.words[:OPENING_WORDS]})
            for tokens in documents
        ]
        aboutness = [
            bool(places) + coverage + opening
            for places, coverage, opening in zip(
                self.places, self.coverage, self.opening, strict=True
            )
        ]
        best = max(aboutness, default=0.0)
        self.home = [0 < score == best for score in aboutness]

        self.topic_length = [topic_length(tokens) for tokens in documents]
        topics = [
            content_words(tokens.words[:length])
            for tokens, length in zip(documents, self.topic_length, strict=True)
        ]
        self.linked = self._links(topics, vocabularies, [float(home) for home in self.home])
        self.twice_linked = self._links(topics, vocabularies, self.linked)
        self.hops = _hops(self.home, mentions)

    def _share(self, words: list[str], presence: dict[str, float]) -> float:
        weights = [self._idf[self._frequency[word]] for word in words]
        found = sum(w * presence.get(word, 0.0) for word, w in zip(words, weights, strict=True))
        return found / sum(weights) if found else 0.0

    def _links(
        self, topics: list[list[str]], vocabularies: list[set[str]], sources: list[float]
    ) -> list[float]:
        """How fully each topic is named by the sources; a source does not link to itself."""
        presence: dict[str, float] = {}
        for strength, doc in sorted((s, doc) for doc, s in enumerate(sources) if s > 0.5):
            presence.update(dict.fromkeys(vocabularies[doc], strength))
        return [
            0.0 if source > 0.5 or home else self._share(topic, presence)
            for topic, source, home in zip(topics, sources, self.home, strict=True)
        ]


def _hops(home: list[bool], mentions: Sequence[NameSpan]) -> list[int]:
    entities_in, documents_of = defaultdict(set), defaultdict(set)
    for mention in mentions:
        entities_in[mention.doc].add(mention.entity)
        documents_of[mention.entity].add(mention.doc)
    hops = [0 if is_home else -1 for is_home in home]
    queue = [doc for doc, is_home in enumerate(home) if is_home]
    for doc in queue:
        for entity in entities_in[doc]:
            for other in documents_of.pop(entity, ()):
                if hops[other] < 0:
                    hops[other] = hops[doc] + 1
                    queue.append(other)
    return hops
