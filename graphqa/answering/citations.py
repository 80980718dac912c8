"""The sentences that an answer rests on, chosen by a small network that knows no vocabulary.

Sentences are the nodes of a graph. Each is described by what it shares with the question, the
answer and the other documents, and then by the same of its neighbours and of its whole document.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Self

import numpy as np

from graphqa.example import Example
from graphqa.text.names import title_name
from graphqa.text.sentences import Span, sentence_spans
from graphqa.text.tfidf import idf
from graphqa.text.tokens import stems

_WORD = re.compile(r"[^\W_]+")
_YEAR = re.compile(r"\b[12]\d{3}\b")
_PRONOUNS = frozenset(["he", "she", "it", "they", "his", "her", "its", "their"])


@dataclass(frozen=True)
class Words:
    """A text in the forms in which it is compared."""

    plain: str
    stems: frozenset[str]
    names: frozenset[str]

    @classmethod
    def of(cls, text: str) -> Self:
        words = _WORD.findall(text)
        names = (word for word in words if not word.islower())
        return cls(" ".join(words).casefold(), frozenset(stems(words)), frozenset(stems(names)))

    def holds(self, other: "Words") -> bool:
        return bool(other.plain) and f" {other.plain} " in f" {self.plain} "

    def share_of(self, other: "Words") -> float:
        """The share of the other's content words that this has."""
        return len(self.stems & other.stems) / max(len(other.stems), 1)

    @property
    def is_yes_or_no(self) -> bool:
        return self.plain in ("yes", "no")


def cite(example: Example, documents: Sequence[int], answer: str) -> tuple[tuple[int, int], ...]:
    """The document and the sentence of each fact behind `answer`, in the order of `documents`.

    Sentences are numbered as `spans_of` gives them.
    """
    places, features = sentence_features(example, documents, answer)
    if not places:
        return ()
    return tuple(places[i] for i in likeliest_set(_probabilities(features)))


def spans_of(example: Example, doc: int) -> list[Span]:
    """The sentences of a document's `text`: the data set's own if it numbers them."""
    starts = example.sentence_starts[doc] if example.sentence_starts else None
    return sentence_spans(example.documents[doc].text, starts)


def likeliest_set(probabilities: np.ndarray) -> list[int]:
    """The positions, in order, of the set with the best expected F1."""
    order = np.argsort(-probabilities, kind="stable")
    expected = probabilities[order].cumsum() / (np.arange(1, len(order) + 1) + probabilities.sum())
    return sorted(order[: expected.argmax() + 1].tolist())


def sentence_features(
    example: Example, documents: Sequence[int], answer: str
) -> tuple[list[tuple[int, int]], np.ndarray]:
    """The document and number of each sentence, and its features `[sentences, channels]`."""
    texts = {
        (doc, number): example.documents[doc].text[start:end]
        for doc in documents
        for number, (start, end) in enumerate(spans_of(example, doc))
        if start < end
    }
    if not texts:
        return [], np.zeros((0, 0))
    places = list(texts)
    doc, number = np.array(places).T
    question, answered = Words.of(example.question), Words.of(answer)
    titles = {own: Words.of(title_name(example.documents[own].title)) for own in documents}
    sentences = [Words.of(text) for text in texts.values()]
    links = _links(question, answered, titles, doc.tolist(), sentences)
    looks = [
        [own == 0, own == 1, 1 / (1 + own), np.log1p(len(text)) / 5, bool(_YEAR.search(text))]
        for own, text in zip(number, texts.values(), strict=True)
    ]
    pronouns = [sentence.plain.partition(" ")[0] in _PRONOUNS for sentence in sentences]
    whole = [
        answered.is_yes_or_no,
        question.holds(answered),
        len(titles) <= 2,
        sum(map(question.holds, titles.values())) >= 2,
        np.log1p(len(question.stems)) / 2,
    ]
    return places, np.column_stack(
        [_with_neighbours(links, doc), looks, pronouns, np.tile(whole, (len(places), 1))]
    )


def _links(
    question: Words,
    answer: Words,
    titles: dict[int, Words],
    documents: list[int],
    sentences: list[Words],
) -> np.ndarray:
    """How each sentence is tied to the question, to the answer and to the other documents."""
    spread = Counter(stem for sentence in sentences for stem in sentence.stems)
    weight = {stem: float(idf(spread[stem], len(sentences))) for stem in question.stems}
    total = sum(weight.values()) or 1
    pairs = set(pairwise(question.plain.split()))
    named = {(doc, name) for doc, s in zip(documents, sentences, strict=True) for name in s.names}
    naming = Counter(name for _, name in named)
    mentioned = {
        other
        for doc, sentence in zip(documents, sentences, strict=True)
        for other, title in titles.items()
        if other != doc and sentence.holds(title)
    }
    rows = []
    for doc, sentence in zip(documents, sentences, strict=True):
        title = titles[doc]
        others = [own for other, own in titles.items() if other != doc and own != title]
        unasked = [own for own in others if not question.holds(own)]
        asked = sentence.stems & question.stems
        bridges = [name for name in sentence.names - question.stems if naming[name] > 1]
        rows.append(
            [
                sum(weight[stem] for stem in asked) / total,
                sum(weight[stem] for stem in asked - title.stems) / total,
                sum(weight[stem] for stem in asked if spread[stem] == 1) / total,
                np.log1p(len(asked - question.names)),
                np.log1p(len(pairs.intersection(pairwise(sentence.plain.split())))),
                sentence.holds(answer) and not answer.is_yes_or_no,
                sentence.share_of(answer),
                any(map(sentence.holds, unasked)),
                max(map(sentence.share_of, unasked), default=0),
                any(map(sentence.holds, others)),
                np.log1p(sum(1 / spread[name] for name in bridges)),
                sentence.share_of(title),
                # The rest are the same for a whole document.
                question.holds(title),
                question.share_of(title),
                answer.share_of(title),
                doc in mentioned,
            ]
        )
    return np.array(rows, dtype=float)


def _with_neighbours(links: np.ndarray, doc: np.ndarray) -> np.ndarray:
    """Beside each row: the most of those before it, of its document, and of the other documents."""
    before, within, across = (np.zeros_like(links) for _ in range(3))
    for own in np.unique(doc):
        rows = np.flatnonzero(doc == own)
        before[rows[1:]] = np.maximum.accumulate(links[rows[:-1]])
        within[rows] = links[rows].max(0)
        across[rows] = links[doc != own].max(0, initial=0)
    return np.hstack([links, np.maximum(links - before, 0), within, across])


def _probabilities(features: np.ndarray) -> np.ndarray:
    (hidden_weight, hidden_bias), (weight, bias) = _layers()
    odds = np.maximum(features @ hidden_weight + hidden_bias, 0) @ weight + bias
    return np.exp(-np.logaddexp(0, -odds[:, 0]))


@cache
def _layers() -> list[tuple[np.ndarray, np.ndarray]]:
    """`benchmarks.citations fit` writes them."""
    stored = json.loads((files(__package__) / "citations.json").read_text("utf-8"))
    return [(np.array(layer["weight"]), np.array(layer["bias"])) for layer in stored["layers"]]
