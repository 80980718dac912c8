"""Questions of two to four hops, made from a corpus with no language model, to train retrievers.

The labelled training files have few long chains, and few that pass over a name which is no
passage's title. These questions are not grammatical, but the retriever reads no grammar: each hop
gives a few of the words that stand near the link, some of them swapped for words of like meaning
that real questions use, and a word like the entity that is passed over.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from graphqa import Document, Example
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.mentions import IN_TITLE, LOWER_CASE, OPENING, TOPIC, WHOLE
from graphqa.corpus.terms import CAPITAL, FULL_STOP, LAST_MARK, TEXT, is_term, words_at

_PARAPHRASED, _UNRELATED, _WORDLESS = 0.4, 0.15, 0.35
_GLUE = ["of the", "in the", "that", "where", "with the", "for", "by the"]


class Chains:
    def __init__(self, index: CorpusIndex, questions: Sequence[str], seed: int) -> None:
        self.index, self.random = index, random.Random(seed)
        self.filler = [word for text in questions for word in re.findall(r"\b[a-z]{4,}\b", text)]
        self.embed = cache(lambda word: index.embedder().embed(word).vector)
        self.vocabulary = [word for word, count in Counter(self.filler).most_common(1200)]
        self.vectors = np.stack([self.embed(word) for word in self.vocabulary])
        self.sizes = np.diff(index.member_starts)

    def examples(self, count: int) -> Iterator[Example]:
        while count:
            chain: list[int] = []
            hops = (2, 2, 3, 3, 4)[count % 5]
            phrase = self._phrase(self.random.randrange(len(self.index)), None, hops, chain)
            if phrase and len(set(chain)) == hops:
                count -= 1
                phrase = re.sub(r"<(.+?)>", lambda marked: self._like(marked[1]), phrase)
                passages = [self.index.passage(number)[1] for number in chain]
                yield Example(
                    id=f"generated-{count}",
                    question=f"{self.random.choice(['What is the', 'Who', 'When did'])} {phrase}?",
                    documents=tuple(Document(title=p.title, text=p.text) for p in passages),
                    supporting=tuple(range(hops)),
                )

    def _like(self, words: str) -> str:
        nearest = np.argsort(-self.vectors @ self.embed(words.lower()))[:6]
        others = [self.vocabulary[at] for at in nearest if self.vocabulary[at][:4] != words[:4]]
        return self.random.choice(others[:3] or self.filler)

    def _phrase(self, number: int, answer: int | None, hops: int, chain: list[int]) -> str | None:
        """Words that lead, over `hops` passages ending in this one, to the entity `answer`.

        Those in <brackets> are still to be paraphrased, which is too slow for every attempt.
        """
        index, draw = self.index, self.random
        chain.append(number)
        passage = index.passage(number)[1]
        tokens = index.tokens[index.token_starts[number] : index.token_starts[number + 1]]
        sentence = np.cumsum((tokens >= FULL_STOP) & (tokens <= LAST_MARK))
        text_start = tokens.tolist().index(TEXT)
        mentions = index.mentions[index.mention_starts[number] : index.mention_starts[number + 1]]
        mentions = [own for own in mentions.tolist() if not own[1] & LOWER_CASE]
        places = [own[2] for own in mentions if own[0] == answer and own[2] > text_start]
        if answer is None:
            places = list(range(text_start + 1, len(tokens)))
        if not places:
            return None
        place = draw.choice(places)
        topics = [own for own in mentions if own[1] & (TOPIC | OPENING) and own[0] != answer][:1]
        beside = [
            own
            for own in mentions
            if own[1] & WHOLE and own[0] != answer and sentence[own[2]] == sentence[place]
        ]
        of_title = [own for own in mentions if own[1] & IN_TITLE and own[0] != answer]

        def subject() -> list[int] | None:
            pool = draw.choices([topics, beside, of_title], [1.2 if hops == 1 else 0.4, 0.4, 0.25])
            return draw.choice(pool[0]) if pool[0] else None

        parts = []
        for share in [hops - 1] if hops < 3 or draw.random() < 0.65 else [1, hops - 2]:
            if (own := subject()) is None or self.sizes[own[0]] > (500 if share else 30):
                return None
            if not share:
                parts.append(words_at(passage, own[2], own[3]))
                continue
            start, end = index.member_starts[own[0] : own[0] + 2]
            roles = index.member_roles[start:end]
            sources = index.members[start:end][(roles & WHOLE > 0) & (roles & TOPIC == 0)]
            # A bridge is seldom a word such as `June`, which is nobody's topic.
            is_a_thing = roles[0] & (TOPIC | IN_TITLE) or own[3] - own[2] > 1
            is_a_thing = is_a_thing and (end - start > 4 or draw.random() < 0.5)
            if not len(sources) or not is_a_thing:
                return None
            parts.append(self._phrase(int(draw.choice(sources)), own[0], share, chain))
        if None in parts:
            return None

        capitals_too = answer is None or draw.random() < 0.25
        taken = {at for own in mentions if own[0] == answer for at in range(own[2], own[3])}
        near = [
            at
            for at in np.flatnonzero(is_term(tokens) & (sentence == sentence[place])).tolist()
            if at not in taken and (not tokens[at] & CAPITAL or (capitals_too and at % 3 == 0))
        ]
        near.sort(key=lambda at: abs(at - place) * draw.uniform(0.4, 1.6))
        count = draw.randint(2, 5) if answer is None else draw.randint(1, 3)
        words = [words_at(passage, at, at + 1) for at in sorted(near[:count])]
        words = [f"<{word}>" if draw.random() < _PARAPHRASED else word for word in words]
        words = [draw.choice(self.filler) if draw.random() < _UNRELATED else w for w in words]
        # Often a real question shares no word with a passage, and only a rare name leads there.
        if self.sizes[own[0]] <= 12 and draw.random() < _WORDLESS:
            words = draw.choices(self.filler, k=draw.randint(1, 2))
        if answer is not None and draw.random() < 0.6:
            end = max(own[3] for own in mentions if own[0] == answer and own[2] == place)
            words.insert(0, f"<{words_at(passage, place, end)}>")
        return " ".join([*words, *(f"{draw.choice(_GLUE)} {part}" for part in parts)])
