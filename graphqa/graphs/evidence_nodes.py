"""The nodes of an evidence graph, the entities that they name, and the edges between them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from graphqa.graphs.evidence_words import QUESTION, Features, Words, terms_of
from graphqa.text.names import title_name

TERM, PASSAGE, SENTENCE, MENTION = range(4)
#: A question's word to a sentence that holds it; a passage to its sentence; a sentence to the next;
#: a sentence to the passage that it names. Each is followed by its reverse.
EDGE_TYPES = [name + way for name in ("asks", "has", "next", "names") for way in ("", "_reverse")]

_OPENING_WORDS = 4
_DEEPEST = 3

Name = tuple[int, ...]


class Nodes:
    """A node for each word of the question, each passage, each sentence and each mention.

    A passage stands for its topic: the entity that its title or else its opening names.

    Attributes:
        kind, doc: Of each node.
        entity: Equal for the nodes that name the same thing; -1 for those that name none.
        sentence: The node of a node's sentence. Within a title, it is that of the passage.
        word_sentence, word_mention: Those nodes for each word; -1 outside a mention.
    """

    def __init__(self, words: Words, titles: Sequence[str]) -> None:
        self.words = words
        self._entities: dict[Name, int] = defaultdict(lambda: len(self._entities))
        terms, passages = int(words.in_question.sum()), len(titles)
        openers = np.flatnonzero(words.opens & (words.number >= 0))
        self._passage = terms + np.arange(passages)
        self.word_sentence = np.select(
            [words.in_question, words.number < 0],
            [np.arange(len(words)), terms + words.doc],
            terms + passages - 1 + np.searchsorted(openers, np.arange(len(words)), "right"),
        )
        starts, ends, entities, self._topic = self._mentions(titles)
        sizes = [terms, passages, len(openers), len(starts)]
        self.kind = np.arange(4).repeat(sizes)
        self.doc = np.r_[[QUESTION] * terms, :passages, words.doc[openers], words.doc[starts]]
        self.number = np.r_[[-1] * (terms + passages), words.number[openers], words.number[starts]]
        self.entity = np.r_[[-1] * terms, self._topic, np.full(len(openers), -1), entities]
        self.sentence = np.r_[: sum(sizes[:3]), self.word_sentence[starts]]
        self.word_mention = np.full(len(words), -1)
        for node, (start, end) in enumerate(zip(starts, ends, strict=True), sum(sizes[:3])):
            self.word_mention[start:end] = node

    def fields(self) -> dict[str, np.ndarray]:
        """With the edges that are no cliques."""
        words, sentences = self.words, np.flatnonzero(self.kind == SENTENCE)
        matched = words.asked & ~words.in_question & words.first_of_term(words.segment)
        follows = sentences[1:][np.diff(self.doc[sentences]) == 0]
        mentions, named = self._links
        pairs = [
            (words.closest[matched], self.word_sentence[matched]),
            (self._passage[self.doc[sentences]], sentences),
            (follows - 1, follows),
            (self.sentence[mentions], self._passage[named]),
        ]
        edges = [np.stack(pair[::way]) for pair in pairs for way in (1, -1)]
        names = ("kind", "entity", "sentence", "word_sentence", "word_mention")
        return {name: getattr(self, name).astype(np.int64) for name in names} | {
            "edge_index": np.hstack(edges),
            "edge_type": np.arange(len(edges)).repeat([own.shape[1] for own in edges]),
        }

    def features(self) -> Features:
        """What a node knows of itself, of its own passage and of the question."""
        words, count = self.words, len(self._topic)
        once = words.weight * words.first_of_term(words.segment) * ~words.in_question
        new = once * words.first_of_term(words.doc)
        overlap, passage_overlap = self._sums(once), self._in_passage(self._sums(new), np.add)
        in_title = words.has_term(~words.in_question & (words.number < 0))
        features = {
            name: self.kind == kind
            for kind, name in enumerate(["term", "passage", "sentence", "mention"])
        }
        return features | {
            "overlap": 2 * overlap,
            "overlap_new_in_passage": 2 * self._sums(new),
            "overlap_beyond_titles": 2 * self._sums(once * ~in_title),
            "overlap_only_here": 2 * self._sums(once * (words.spread == 1)),
            "overlap_below_best": 2 * (self._in_passage(overlap) - overlap),
            "asked_plain_words": np.log1p(self._sums((once > 0) & ~words.capital)),
            "asked_pairs": np.log1p(self._sums(words.in_asked_pair)) / 2,
            "similar_words": np.log1p(self._sums(words.similarity**2 * ~words.asked)),
            "length": np.log1p(self._sums(np.ones(len(words)))) / 3,
            "first_sentence": self.number == 0,
            "second_sentence": self.number == 1,
            "earliness": 1 / (2 + self.number),
            "passage_overlap": passage_overlap,
            "passage_length": np.log1p(self._in_passage(self.kind == SENTENCE, np.add)) / 2,
            "topic_asked": self._of_doc(self._topic_asked > 0.99),
            "topic_partly_asked": self._of_doc(self._topic_asked),
            "first_passage": self.doc == 0,
            "second_passage": self.doc == 1,
            "last_passage": self.doc == count - 1,
            "passages": np.full(len(self.kind), np.log1p(count) / 2),
            "topics_asked": np.full(len(self.kind), (self._topic_asked > 0.99).sum() > 1),
        }

    def link_features(self) -> Features:
        """What follows from the edges between passages: where a node lies on the chain."""
        words, (mentions, named) = self.words, self._links
        asked, sources = self._topic_asked > 0.7, self.doc[mentions]
        overlaps = self._in_passage(
            self._sums(words.weight * words.first_of_term(words.doc)), np.add
        )
        depth = np.where(asked, 0, _DEEPEST + 1)
        if len(depth) and not asked.any():  # the chain starts where the question is best matched
            depth[overlaps[self._passage].argmax()] = 0
        for _ in range(_DEEPEST):
            np.minimum.at(depth, named, depth[sources] + 1)
        shared = (words.groups_with_term(words.doc, words.capital) > 1) & (self.word_mention >= 0)
        bridging = shared & ~words.asked & ~words.stop
        onward = self._marked(mentions[depth[named] > depth[sources]])
        bridges = np.log1p(self._sums(bridging / np.maximum(words.spread, 1)))
        from_start = words.has_term(words.capital & np.append(depth == 0, False)[words.doc])
        beyond_start = np.append(depth > 0, False)[words.doc]
        ties = np.log1p(
            self._sums((bridging & from_start & beyond_start) / np.maximum(words.spread, 1))
        )
        alone = words.first_of_term(words.doc) & (
            words.groups_with_term(words.doc, ~words.in_question) == 1
        )
        return {
            "names_a_passage": self._marked(mentions),
            "names_an_unasked_passage": self._marked(mentions[~asked[named]]),
            "leads_on": onward,
            "shared_names": bridges,
            "names_shared_with_start": ties,
            "passage_leads_on": self._in_passage(onward),
            "passage_is_named": np.isin(self.doc, named),
            "passage_shared_names": self._in_passage(bridges),
            "passage_names_shared_with_start": self._in_passage(ties),
            "passage_alone_overlap": 2 * self._in_passage(self._sums(words.weight * alone), np.add),
            **{f"depth_{steps}": self._of_doc(depth == steps) for steps in range(_DEEPEST + 1)},
            "chain_length": np.full(len(self.kind), depth[depth <= _DEEPEST].max(initial=0) / 2),
        }

    def word_features(self) -> Features:
        mention, words = self.word_mention, self.words
        inside, changes = mention >= 0, np.diff(mention, prepend=-1, append=-1) != 0
        asked = self._sums(words.asked) / np.maximum(self._sums(~words.stop), 1)
        topics = np.append(self._topic, -1)
        return {
            "in_mention": inside,
            "opens_mention": inside & changes[:-1],
            "closes_mention": inside & changes[1:],
            "mention_asked": inside * asked[mention],
            "mentions_topic": inside & (self.entity[mention] == topics[words.doc]),
        }

    def _mentions(self, titles: Sequence[str]) -> tuple[np.ndarray, ...]:
        """The first word, the end and the entity of each mention, and each passage's topic."""
        words, terms = self.words, self.words.term.tolist()
        subjects = [title_name(title.rpartition(" › ")[2]) for title in titles]
        runs = _runs(words, [tuple(terms_of(subject)) for subject in subjects])
        names = [
            tuple(words.term[start:end][~words.stop[start:end]].tolist()) for start, end in runs
        ]
        topics = [tuple(terms_of(subject, stop_words=False)) for subject in subjects]
        # A passage often opens with a fuller name than its title's, and others use either.
        aliases: dict[Name, Name] = {}
        openings = np.flatnonzero(words.opens & (words.number == 0))
        for (start, _), name in zip(runs, names, strict=True):
            doc = words.doc[start]
            if (
                words.number[start] == 0
                and start - openings[openings.searchsorted(start, "right") - 1] < _OPENING_WORDS
            ):
                topics[doc] = topics[doc] or name
                if {*name} & {*topics[doc]}:
                    aliases |= dict.fromkeys([name, name[:1] + name[-1:]], topics[doc])
        aliases |= {topic[:1] + topic[-1:]: topic for topic in topics if len(topic) > 1}
        aliases |= {topic: topic for topic in topics}

        def meant(name: Name, topic: Name) -> Name:
            if name not in aliases and {*name} <= {*topic}:
                return topic
            return aliases.get(name) or aliases.get(name[:1] + name[-1:]) or name

        asked = set(terms[: words.in_question.sum()])
        self._topic_asked = np.array([len(asked & {*t}) / max(len({*t}), 1) for t in topics])
        entities = [
            self._entities[meant(name, topics[words.doc[start]])]
            for (start, _), name in zip(runs, names, strict=True)
        ]
        known = [self._entities[topic] if topic else -1 for topic in topics]
        starts, ends = np.array(runs, np.int64).reshape(-1, 2).T
        return starts, ends, np.array(entities, np.int64), np.array(known, np.int64)

    @cached_property
    def _links(self) -> tuple[np.ndarray, np.ndarray]:
        """The mentions of another passage's topic, and the first passage on each one's topic."""
        first = np.full(len(self._entities) + 1, -1)
        first[self._topic[::-1]] = np.arange(len(self._topic))[::-1]
        mentions = np.flatnonzero(self.kind == MENTION)
        entities = self.entity[mentions]
        links = (first[entities] >= 0) & (entities != self._topic[self.doc[mentions]])
        return mentions[links], first[entities[links]]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        """Over each node's words. A passage's are those of its title."""
        size = len(self.kind)
        in_mentions = np.bincount(self.word_mention + 1, values, size + 1)[1:]
        return np.bincount(self.word_sentence, values, size) + in_mentions

    def _in_passage(self, values: np.ndarray, reduce: np.ufunc = np.maximum) -> np.ndarray:
        """For each node, over the title and the sentences of its passage."""
        totals, whole = np.zeros(len(self._topic)), np.isin(self.kind, (PASSAGE, SENTENCE))
        reduce.at(totals, self.doc[whole], values[whole])
        return self._of_doc(totals)

    def _of_doc(self, values: np.ndarray) -> np.ndarray:
        return np.append(values, 0)[self.doc]

    def _marked(self, mentions: np.ndarray) -> np.ndarray:
        """True for the mentions and for their sentences."""
        return np.isin(np.arange(len(self.kind)), [*mentions, *self.sentence[mentions]])


def _runs(words: Words, titles: Sequence[Name]) -> list[tuple[int, int]]:
    """Where names begin and end: titles in any letter case, and else runs of capitals."""
    terms, stop, joiner = words.term.tolist(), words.stop.tolist(), words.joiner.tolist()
    ordinary = words.opens & words.has_term(~words.capital & ~words.in_question)
    capital = (words.capital & ~words.stop & ~ordinary).tolist()
    parted = np.append(
        words.opens | np.isin(words.gap[:, 0], [*',;:|()"“”[]']), [True] * 3
    ).tolist()
    known, lengths = set(titles), defaultdict[int, set[int]](set)
    for title in filter(None, known):
        lengths[title[0]].add(len(title))
    runs, start = [], int(words.in_question.sum())
    while start < len(terms):
        end = start + capital[start]
        while end > start and not parted[end]:
            joined = next(
                (at for at in (end, end + 1, end + 2) if parted[at] or not joiner[at]), end
            )
            if parted[joined] or not capital[joined]:
                break
            end = joined + 1
        for length in lengths.get(terms[start], ()):
            last = start + length
            if (
                end < last <= len(terms)
                and tuple(terms[start:last]) in known
                and not all(stop[start:last])
            ):
                end = last if words.segment[start] == words.segment[last - 1] else end
        if end > start:
            runs.append((start, end))
        start = max(end, start + 1)
    return runs
