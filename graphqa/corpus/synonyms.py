"""How near common English words are in meaning, so that `spouse` in a question finds `married`.

The table ships with the package, and `benchmarks/train_retriever.py` makes it. A word that it
lacks matches only itself. Trained retrievers depend on it: a change needs a new format of runs.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from graphqa.corpus.terms import FLAG_BITS, LAST_MARK, STOP
from graphqa.runtime.compiling import compiled

TABLE = Path(__file__).with_name("synonyms.safetensors")
LENGTH = 200  # of each vector in the table; no value then passes the range of an int8
_UNRELATED, _SAME = 0.25, 0.75  # cosines


class Synonyms(NamedTuple):
    """The sorted hashes of stems, and a vector for each."""

    terms: np.ndarray
    vectors: np.ndarray


@cache
def synonyms() -> Synonyms:
    return Synonyms(**load_file(TABLE))


@compiled
def term_similarities(tokens: np.ndarray, terms: np.ndarray, table: Synonyms) -> np.ndarray:
    """`[tokens, terms]`: 1 where the token is the term, and less the further their meanings lie."""
    known, vectors = table
    alike = np.zeros((len(tokens), len(terms)), np.float32)
    rows = np.minimum(np.searchsorted(known, terms), len(known) - 1)
    for place, token in enumerate(tokens):
        if token <= LAST_MARK or token & STOP:
            continue
        word = token >> FLAG_BITS
        row = min(np.searchsorted(known, word), len(known) - 1)
        for term in range(len(terms)):
            if terms[term] == word:
                alike[place, term] = 1
            elif known[row] == word and known[rows[term]] == terms[term]:
                dot, other = np.int32(0), rows[term]
                for at in range(vectors.shape[1]):
                    dot = np.int32(dot + np.int32(vectors[row, at]) * np.int32(vectors[other, at]))
                share = (dot / LENGTH**2 - _UNRELATED) / (_SAME - _UNRELATED)
                alike[place, term] = min(max(share, 0), 0.9)
    return alike
