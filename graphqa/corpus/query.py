"""A question set against a corpus: its terms and names, and the passages that are most like it."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from graphqa.corpus.filters import Where, passing
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.mentions import find_mentions
from graphqa.corpus.terms import FLAG_BITS, TEXT, encode, is_compound, is_term, spans
from graphqa.corpus.vectors import best
from graphqa.runtime.compiling import compiled
from graphqa.text.tfidf import idf

#: The graph follows so many of a question's terms, the rarest. BM25 counts them all.
MAX_TERMS = 24
_CANDIDATES = 100
_COSINE_WEIGHT = 2.0  # beside BM25 as a share of the best passage's


class Query:
    """
    Args:
        without: Passages to treat as absent.
        where: A filter. What fails it is absent.
        whole: The same question on the corpus of which `index` is a part. Terms are weighed by it.

    Attributes:
        terms: The hashes of the terms that are followed, in the question's order.
        places: The position of each among `tokens`.
        weights: The IDF of each; 0 if the corpus lacks it.
        shares: The same as parts of 1.
    """

    def __init__(
        self,
        index: CorpusIndex,
        question: str,
        device: Any = "cpu",
        without: Collection[int] = (),
        where: Where | None = None,
        whole: "Query | None" = None,
    ) -> None:
        self.index, self.question, self._device, self._whole = index, question, device, whole
        self._allowed = passing(index, where or {})
        self._allowed[list(without)] = False
        self.tokens = np.array([TEXT, *encode(question)], np.int64)
        places = np.flatnonzero(is_term(self.tokens))
        places = np.sort(places[np.unique(self.tokens[places] >> FLAG_BITS, return_index=True)[1]])
        terms = self.tokens[places] >> FLAG_BITS
        starts = index.posting_starts[np.searchsorted(index.terms, terms)]
        ends = index.posting_starts[np.searchsorted(index.terms, terms, side="right")]
        counts, total = ends - starts, len(index)
        if whole:
            counts, total = np.maximum(counts, whole._counts), max(total, len(whole.index))
        self._counts: np.ndarray = counts
        weights = (idf(counts, total) * (counts > 0)).astype(np.float32)
        followed = np.sort(best(weights, MAX_TERMS))
        bits = np.zeros(len(terms), np.int32)
        bits[followed] = 1 << np.arange(len(followed))
        self._postings, self._unknown = (starts, ends, weights, bits), places[ends == starts]
        self.terms, self.places, self.weights = terms[followed], places[followed], weights[followed]
        self.shares = self.weights / max(self.weights.sum(), np.float32(1e-9))

    @cached_property
    def _lexical(self) -> tuple[np.ndarray, np.ndarray]:
        index = self.index
        return _bm25(len(index), index.postings, index.posting_weights, *self._postings)

    @property
    def bm25(self) -> np.ndarray:
        """Of every passage."""
        return self._lexical[0]

    @property
    def held_terms(self) -> np.ndarray:
        """For every passage, a bit for each of `terms` that it holds."""
        return self._lexical[1]

    @cached_property
    def present(self) -> np.ndarray:
        """For every passage, whether it may be a hit.

        Of several copies the one that suits the question best is present, and so is any whose title
        holds a term of the question that this one lacks.
        """
        present, copies = self._allowed, self.index.copied[self._allowed[self.index.copied]]
        if len(copies):
            copies = copies[np.argsort(-self.bm25[copies], kind="stable")]
            _, firsts, groups = np.unique(self.index.copy_keys[copies], True, True)
            chosen = copies[firsts]
            present[copies] = self.held_terms[copies] & ~self.held_terms[chosen[groups]] != 0
            present[chosen] = True
        return present

    @cached_property
    def mentions(self) -> np.ndarray:
        whole = np.array([0, len(self.tokens)])
        return find_mentions(self.tokens, whole, self.index.names, True)[0]

    @cached_property
    def _embedding(self) -> Any:
        if self._whole:
            return self._whole._embedding
        embedder = self.index.embedder(self._device)
        return embedder and embedder.embed_question(
            self.question, self.index.settings.question_prefix
        )

    @property
    def vector(self) -> np.ndarray:
        return self._embedding.vector if self._embedding else np.zeros(0, np.float32)

    def term_vectors(self) -> np.ndarray:
        """Each term's unit vector, in the context of the question."""
        if not self._embedding:
            return np.zeros((len(self.terms), 0), np.float32)
        places = np.array(spans(self.question), int).reshape(-1, 2)[self.places - 1]
        starts = self._embedding.starts
        sums = ((starts >= places[:, :1]) & (starts < places[:, 1:])) @ self._embedding.pieces
        return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-9)

    def unknown_words(self) -> list[str]:
        """The question's words, other than stop words, that no passage holds."""
        places = spans(self.question)
        words = [self.question[slice(*places[at - 1])] for at in self._unknown]
        return [word for word in words if not is_compound(word)]

    def cosines(self, passages: np.ndarray) -> np.ndarray:
        return self.index.vectors.cosines(self.vector, passages)

    def hybrid(self, passages: np.ndarray) -> np.ndarray:
        return self.bm25[passages] / self.best_bm25 + _COSINE_WEIGHT * self.cosines(passages)

    @cached_property
    def best_bm25(self) -> float:
        return float(self.bm25[self.by_bm25(1)].max(initial=1e-9))

    def by_bm25(self, count: int) -> np.ndarray:
        """Only passages that share a term with the question."""
        return self._matching[best(self.bm25[self._matching], count)]

    def by_cosine(self, count: int) -> np.ndarray:
        return self.index.vectors.nearest(self.vector, count, np.flatnonzero(self.present))

    def by_both(self, count: int) -> np.ndarray:
        wanted = max(count, _CANDIDATES)
        candidates = np.union1d(self.by_bm25(wanted), self.by_cosine(wanted))
        return candidates[best(self.hybrid(candidates), count)]

    @cached_property
    def _matching(self) -> np.ndarray:
        return np.flatnonzero((self.bm25 > 0) & self.present)


@compiled
def _bm25(
    total: int,
    postings: np.ndarray,
    posting_weights: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
    bits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    scores, held = np.zeros(total, np.float32), np.zeros(total, np.int32)
    for term in range(len(starts)):
        for at in range(starts[term], ends[term]):
            scores[postings[at]] += weights[term] * posting_weights[at]
            held[postings[at]] |= bits[term]
    return scores, held
