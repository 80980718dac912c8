"""A hand-written rule that follows chains of an example's documents through shared entities."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from graphqa.example import canonical
from graphqa.text.mentions import MAX_MENTIONS, NameMatcher, NameSpan, with_nesting
from graphqa.text.names import opening_topic, title_name
from graphqa.text.tfidf import idf
from graphqa.text.tokens import Stemming, Tokens, stems, tokenize

_Key = TypeVar("_Key")
_AROUND_LINK = 8


class PassageFeatures(NamedTuple):
    """What speaks for reading a passage next. Each is between 0 and 1."""

    named: float  # the question names its topic
    topic_in_question: float  # or a part of it
    coverage: float  # it has the question's words
    new_coverage: float  # that the chain still lacks
    complete: float  # it has them all, so it may answer in one hop
    question_entities: float  # it mentions what the question does
    linked: float  # the chain names its topic
    topic_in_chain: float  # or a part of it
    link_fits: float  # and does so among the question's words
    links_back: float  # it names a topic of the chain
    shared_entity: float  # it shares a rare entity with the chain
    same_topic: float  # the chain has a passage on that topic already


# About the log-odds of being a supporting passage. The weights were chosen by their recall and
# precision on the training files of HotpotQA and 2WikiMultihopQA (`benchmarks/chain_rule.py`).
RULE_WEIGHTS = PassageFeatures(
    named=3,
    topic_in_question=1,
    coverage=2,
    new_coverage=3,
    complete=2,
    question_entities=1,
    linked=2,
    topic_in_chain=2,
    link_fits=2,
    links_back=1,
    shared_entity=1,
    same_topic=-2,
)
_STEP_COST, _BIAS = 0.5, -4.5


class IndexedDocuments:
    """Built once for a set of documents, and then asked any number of questions.

    Args:
        titles: A document with none takes its opening words for its topic.
        found_names: The names that each document's text holds.

    Attributes:
        names: The entities, canonical and sorted.
        mentions: Of those, in reading order.
        topic: Each document's own entity; -1 if it has none.
    """

    def __init__(
        self,
        documents: Sequence[Tokens],
        titles: Sequence[str],
        found_names: Iterable[Iterable[str]],
        stemmer: Stemming = "snowball",
        max_mentions: int = MAX_MENTIONS,
    ) -> None:
        self.documents, self.stemmer = documents, stemmer
        topics = [
            canonical(title_name(title) if title else opening_topic(tokens))
            for title, tokens in zip(titles, documents, strict=True)
        ]
        named = {canonical(name) for names in found_names for name in names}
        self.names = sorted(named | {topic for topic in topics if stems(topic.split(), stemmer)})
        number = {name: entity for entity, name in enumerate(self.names)}
        self.topic = [number.get(topic, -1) for topic in topics]
        self.matcher = NameMatcher(self.names)

        # `Home` may be a title, but `home` in a sentence is not that entity.
        own = set(enumerate(self.topic))
        self.mentions = [
            mention
            for mention in self.matcher.find(documents, max_mentions)
            if mention.end - mention.start > 1
            or not documents[mention.doc].words[mention.start].islower()
            or (mention.doc, mention.entity) in own
        ]
        self.mentions_in: list[list[NameSpan]] = [[] for _ in documents]
        for mention in self.mentions:
            self.mentions_in[mention.doc].append(mention)

        self.stems = [stems(tokens.words, stemmer) for tokens in documents]
        self.topic_stems = [stems(tokenize(topic).words, stemmer) for topic in topics]
        self.with_stem = _invert(self.stems)
        self.with_topic_stem = _invert(self.topic_stems)
        self.with_entity = _invert([[m.entity for m in own] for own in self.mentions_in])
        self.about = _invert([[entity] if entity >= 0 else [] for entity in self.topic])
        self._topic_weight = np.array([sum(map(self.rarity, own)) for own in self.topic_stems])

    def __len__(self) -> int:
        return len(self.documents)

    def rarity(self, stem: str) -> float:
        return idf(len(self.with_stem.get(stem, ())), len(self))

    def weigh(self, words: Iterable[str], postings: Mapping[str, list[int]]) -> np.ndarray:
        """For each document, the summed rarity of those of the stems that it is listed under."""
        totals = np.zeros(len(self))
        for stem in words:
            if stem in postings:
                totals[postings[stem]] += self.rarity(stem)
        return totals

    def topic_share(self, words: Iterable[str]) -> np.ndarray:
        """How much of each document's topic the stems spell."""
        return self.weigh(words, self.with_topic_stem) / self._topic_weight.clip(min=1e-9)


@dataclass
class RuleChain:
    """IndexedDocuments in the order in which the rule took them.

    Attributes:
        parent: Of all passages, the one that led to it; -1 for the question, or if not taken.
        features, odds: Of all passages, as they stood when each was taken, or at the end.
        anchors: The entities that the question mentions.
    """

    order: list[int]
    parent: list[int]
    features: np.ndarray
    odds: np.ndarray
    anchors: set[int]


def follow_chains(
    passages: IndexedDocuments,
    question: Tokens,
    steps: int,
    weights: Sequence[float] = RULE_WEIGHTS,
) -> RuleChain:
    """Takes the likeliest passage `steps` times, each changing what speaks for the others."""
    search, count = _Search(passages, question), len(passages)
    chain = RuleChain([], [-1] * count, search.features.copy(), np.zeros(count), search.anchors)
    free = np.ones(count, bool)
    for step in range(min(steps, count)):
        odds = (search.features @ weights + _BIAS - _STEP_COST * step).round(9)
        doc = int(np.where(free, odds, -np.inf).argmax())
        chain.features[free], chain.odds[free] = search.features[free], odds[free]
        chain.order.append(doc)
        chain.parent[doc] = int(search.parent[doc])
        free[doc] = False
        search.take(doc)
    return chain


class _Search:
    """The features of every passage, kept up to date as the chain grows."""

    def __init__(self, passages: IndexedDocuments, question: Tokens) -> None:
        self._passages = passages
        self._words = stems(question.words, passages.stemmer)
        self._missing = list(self._words)
        self._total = sum(map(passages.rarity, self._words)) or 1.0
        self.features = np.zeros((len(passages), len(PassageFeatures._fields)))
        self._feature = dict(
            zip(PassageFeatures._fields, self.features.T, strict=True)
        )  # views of the columns
        self.parent, self._tie = np.full(len(passages), -1), np.zeros(len(passages))

        mentions = passages.matcher.find([question])
        self.anchors = {mention.entity for mention in mentions}
        topics = [mention for mention in mentions if mention.entity in passages.about]
        for mention, nested in with_nesting(topics):
            if not nested:
                self._feature["named"][passages.about[mention.entity]] = 1
        for entity in self.anchors & passages.with_entity.keys():
            documents = passages.with_entity[entity]
            self._raise("question_entities", documents, len(documents) ** -0.5)
        self._feature["topic_in_question"][:] = passages.topic_share(self._words)
        self._feature["coverage"][:] = self._feature["new_coverage"][:] = self._coverage()
        self._feature["complete"][:] = self._feature["coverage"] > 0.999

    def take(self, doc: int) -> None:
        passages, before = self._passages, self.features.copy()
        words, topic = passages.documents[doc].words, passages.topic[doc]
        beyond_topic = set(self._words) - set(passages.topic_stems[doc])
        for _, start, end, entity in passages.mentions_in[doc]:
            if entity == topic or entity in self.anchors:
                continue
            if others := len(passages.with_entity[entity]) - 1:
                self._raise("shared_entity", passages.with_entity[entity], 1 / others)
            if entity in passages.about:
                near = words[max(start - _AROUND_LINK, 0) : end + _AROUND_LINK]
                around = stems(near, passages.stemmer)
                self._raise("linked", passages.about[entity], 1)
                fit = len(beyond_topic.intersection(around))
                self._raise("link_fits", passages.about[entity], fit / (fit + 1))
        unasked = [stem for stem in passages.stems[doc] if stem not in self._words]
        self._raise("topic_in_chain", slice(None), passages.topic_share(unasked) ** 2)
        self._raise("links_back", passages.with_entity.get(topic, []), 1)
        self._raise("same_topic", passages.about.get(topic, []), 1)

        tie = (self.features - before).sum(1)
        led_here = (tie > self._tie) & (self._feature["named"] == 0)
        self.parent[led_here], self._tie[led_here] = doc, tie[led_here]
        self._missing = [stem for stem in self._missing if stem not in passages.stems[doc]]
        self._feature["new_coverage"][:] = self._coverage()
        self._feature["complete"] *= bool(self._missing)

    def _coverage(self) -> np.ndarray:
        return self._passages.weigh(self._missing, self._passages.with_stem) / self._total

    def _raise(self, name: str, documents: list[int] | slice, value: float | np.ndarray) -> None:
        self._feature[name][documents] = np.maximum(self._feature[name][documents], value)


def _invert(keys_of: Sequence[Iterable[_Key]]) -> dict[_Key, list[int]]:
    documents = defaultdict(list)
    for doc, keys in enumerate(keys_of):
        for key in dict.fromkeys(keys):
            documents[key].append(doc)
    return dict(documents)
