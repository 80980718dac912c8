"""What a passage's phrases, its document and the other passages found say of it, and the edges
that documents have besides their entities."""

import numpy as np

from graphqa.corpus.query import Query
from graphqa.corpus.terms import FLAG_BITS, LAST_MARK
from graphqa.runtime.compiling import compiled

Columns = dict[str, np.ndarray]

_AROUND = 100  # so many passages on either side stand for a long document
_LONGEST_QUESTION = 128  # words, for its phrases
_PART = 5  # terms that make one part of a question
_FEEDBACK, _SIMILAR, _SIBLINGS = 3, 2, 3


def with_gaps(columns: Columns) -> Columns:
    """Each column, and how far it lies below that of the best passage."""
    return columns | {f"{name}_gap": 2 * (x - x.max()) for name, x in columns.items()}


def phrase_features(query: Query, passages: np.ndarray) -> Columns:
    """How much of the question stands in the passage word for word, stop words and all."""
    words = query.tokens[query.tokens > LAST_MARK][:_LONGEST_QUESTION] >> FLAG_BITS
    runs = _longest_runs(passages, query.index.tokens, query.index.token_starts, words)
    weights = 0.2 / max(len(words), 1) + (words[:, None] == query.terms) @ query.shares
    shares = {f"phrase_{size}": (runs >= size) @ weights for size in (2, 3, 5)}
    return with_gaps(shares | {"phrase_longest": np.log1p(runs.max(1, initial=0)) / 2})


def vector_features(query: Query, passages: np.ndarray, vectors: np.ndarray) -> Columns:
    """All passages found share the question's subject. What is left without it tells them apart."""
    terms, mean = query.term_vectors(), vectors.mean(0)
    apart = _unit(vectors - mean)
    best = np.argsort(-query.hybrid(passages))[:_FEEDBACK]
    starts = np.arange(max(len(terms) - _PART, 0) + 1)[:, None]
    parts = (np.arange(len(terms)) >= starts) & (np.arange(len(terms)) < starts + _PART)
    return {
        "vector_centred": 3 * apart @ _unit(query.vector - mean),
        "vector_rare_terms": _standard(vectors @ (query.shares @ terms)),
        "vector_best_part": 3 * (apart @ _unit((parts * query.shares) @ terms).T).max(1),
        "vector_standard": _standard(query.cosines(passages)),
        "vector_feedback": 2 * apart @ _unit(apart[best].sum(0)),
        "vector_central": _standard(vectors @ mean),
    }


def document_features(query: Query, passages: np.ndarray) -> Columns:
    documents = query.index.documents
    own, hybrid = documents[passages], query.hybrid(passages)
    first, end = (documents.searchsorted(own, side) for side in ("left", "right"))
    together = own[:, None] == own
    bounds = np.maximum(first, passages - _AROUND), np.minimum(end, passages + _AROUND)
    held = np.array(
        [np.bitwise_or.reduce(query.held_terms[a:b]) for a, b in zip(*bounds, strict=True)]
    )
    columns = with_gaps({"document_terms": _bits(held, len(query.terms)) @ query.shares}) | {
        "document_best": np.where(together, hybrid, -np.inf).max(1) - hybrid.max(),
        "document_rank": 1 / np.sqrt(1 + (together & (hybrid[:, None] < hybrid)).sum(1)),
        "document_found": np.log(together.sum(1)) / 2,
        "document_length": np.log(np.minimum(end - first, 2 * _AROUND)) / 3,
        "document_place": 1 / np.sqrt(1 + passages - first),
    }
    for name, step in [("before", -1), ("after", 1)]:
        other = np.clip(passages + step, first, end - 1)
        columns[f"document_{name}"] = (other != passages) * (
            query.hybrid(other) - hybrid.max() + 1.5
        )
    return columns


def context_edges(query: Query, passages: np.ndarray, cosines: np.ndarray) -> dict[str, np.ndarray]:
    """For each type, a matrix of whether one passage leads to another.

    `siblings` joins the neighbouring records of a collection that share a field's value, and
    `similar` those nearest in meaning.
    """
    siblings, similar = np.zeros((2, len(passages), len(passages)), bool)
    documents = query.index.documents[passages]
    near = (abs(passages[:, None] - passages) <= _SIBLINGS) & (documents[:, None] != documents)
    nodes = np.flatnonzero(near.any(1)).tolist()
    fields = {node: {*query.index.passage(passages[node])[1].fields} for node in nodes}
    for one, other in np.argwhere(near).tolist():
        siblings[one, other] = bool(fields[one] & fields[other])
    itself = np.eye(len(passages), dtype=bool)
    nearest = np.argsort(-cosines + 9 * itself, axis=1)[:, :_SIMILAR]
    np.put_along_axis(similar, nearest, bool(len(query.vector)), axis=1)
    return {"siblings": siblings, "similar": similar & ~itself}


def pair_features(
    query: Query, passages: np.ndarray, cosines: np.ndarray, edge_index: np.ndarray
) -> np.ndarray:
    """The first columns of `edge_attr`, which need no entity."""
    source, target = edge_index
    held = _bits(query.held_terms[passages], len(query.terms))
    added = 2 * ((1 - held) * query.shares) @ held.T
    documents = query.index.documents[passages]
    together = documents[source] == documents[target]
    adjacent = together / abs(passages[source] - passages[target])
    columns = added[source, target], added[target, source], 2 * cosines[source, target]
    return np.column_stack([*columns, np.zeros(len(source)), adjacent, together])


def _bits(numbers: np.ndarray, count: int) -> np.ndarray:
    return numbers[:, None] >> np.arange(count) & 1


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-6)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (2 * values.std() + 0.02)


@compiled
def _longest_runs(
    passages: np.ndarray, tokens: np.ndarray, token_starts: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """`[passages, words]`: the longest run of the question's words, through each, that it holds."""
    longest = np.zeros((len(passages), len(words)), np.int32)
    run = np.zeros(len(words) + 1, np.int32)
    for node, passage in enumerate(passages):
        run[:] = 0
        for token in tokens[token_starts[passage] : token_starts[passage + 1]]:
            if token <= LAST_MARK:
                continue
            for at in range(len(words) - 1, -1, -1):
                run[at + 1] = run[at] + 1 if words[at] == token >> FLAG_BITS else 0
                for back in range(run[at + 1]):
                    longest[node, at - back] = max(longest[node, at - back], run[at + 1])
    return longest
