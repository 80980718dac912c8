"""The weight of a word by its rarity, and the similarity of texts by their words."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def idf(frequency: Any, total: int, smoothing: float = 0.5) -> Any:
    """The inverse document frequency of a word, or of each, found in so many of `total` texts."""
    return np.log(1 + total / (smoothing + frequency))


def tfidf_similarity(queries: Sequence[str], documents: Sequence[str]) -> np.ndarray:
    """Cosines `[queries, documents]`, with word weights taken from these documents."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    analyze = TfidfVectorizer(stop_words="english").build_analyzer()
    words = [analyze(document) for document in documents]
    if not any(words):
        return np.zeros((len(queries), len(documents)))
    weigher = TfidfVectorizer(analyzer=list)
    matrix = weigher.fit_transform(words)
    return (weigher.transform(map(analyze, queries)) @ matrix.T).toarray()


def tfidf_order(query: str, documents: Sequence[str]) -> list[int]:
    """Positions of the documents, the one most like the query first."""
    if len(documents) < 2:
        return list(range(len(documents)))
    return np.argsort(-tfidf_similarity([query], documents)[0], kind="stable").tolist()
