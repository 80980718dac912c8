"""Passages' vectors in eight bits, and the search for those nearest to a question's."""

from typing import NamedTuple

import numpy as np

from graphqa.runtime.compiling import compiled

#: Up to so many passages every cosine is computed. Beyond, the vectors' signs make a shortlist.
EXACT_UP_TO = 50_000
_SHORTLIST = 5_000
_QUERY_SCALE = 4096


class Vectors(NamedTuple):
    """A unit vector is its row of `codes` times its `scales`; `signs` has a bit for each value."""

    codes: np.ndarray
    scales: np.ndarray
    signs: np.ndarray

    @classmethod
    def of_codes(cls, codes: np.ndarray) -> "Vectors":
        lengths = np.sqrt(np.einsum("ij,ij->i", codes, codes, dtype=np.int32))
        return cls(codes, (1 / np.maximum(lengths, 1)).astype(np.float32), _signs(codes))

    def rows(self, passages: np.ndarray) -> np.ndarray:
        return self.codes[passages] * self.scales[passages, None]

    def cosines(self, vector: np.ndarray, passages: np.ndarray) -> np.ndarray:
        return _cosines(self.codes, self.scales, (vector * _QUERY_SCALE).astype(np.int16), passages)

    def nearest(
        self, vector: np.ndarray, count: int, among: np.ndarray | None = None
    ) -> np.ndarray:
        passages = np.arange(len(self.codes)) if among is None else among
        if len(passages) > EXACT_UP_TO:
            signs = _signs(vector[None])[0]
            passages = _most_alike(self.signs, passages, signs, max(_SHORTLIST, 10 * count))
        return passages[best(self.cosines(vector, passages), count)]


def quantized(vector: np.ndarray) -> np.ndarray:
    return np.round(vector * (127 / max(np.abs(vector).max(), 1e-9))).astype(np.int8)


def best(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the highest scores, best first; a tie goes to the earlier."""
    kept = np.arange(len(scores))
    if count < len(scores):
        kept = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return kept[np.argsort(-scores[kept], kind="stable")[:count]]


def _signs(vectors: np.ndarray) -> np.ndarray:
    packed = np.packbits(vectors > 0, axis=1)
    return np.pad(packed, [(0, 0), (0, -packed.shape[1] % 8)]).view(np.uint64)


@compiled
def _cosines(
    codes: np.ndarray, scales: np.ndarray, query: np.ndarray, passages: np.ndarray
) -> np.ndarray:
    cosines = np.empty(len(passages), np.float32)
    for at, passage in enumerate(passages):
        total = np.int32(0)  # a sum of integers may be vectorised, and one of floats may not
        for channel in range(len(query)):
            total = np.int32(total + np.int32(codes[passage, channel]) * np.int32(query[channel]))
        cosines[at] = total * scales[passage] / _QUERY_SCALE
    return cosines


@compiled
def _most_alike(signs: np.ndarray, rows: np.ndarray, query: np.ndarray, count: int) -> np.ndarray:
    """The rows that differ from the query in fewest bits: `count` of them, and those that tie."""
    distances = np.empty(len(rows), np.int16)
    tally = np.zeros(64 * len(query) + 1, np.int64)
    for at, row in enumerate(rows):
        distance = np.uint64(0)
        for word in range(len(query)):
            bits = signs[row, word] ^ query[word]
            # LLVM knows this sum of bits, and makes it one instruction.
            bits -= (bits >> np.uint64(1)) & np.uint64(0x5555555555555555)
            pairs = np.uint64(0x3333333333333333)
            bits = (bits & pairs) + ((bits >> np.uint64(2)) & pairs)
            bits = (bits + (bits >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
            distance += (bits * np.uint64(0x0101010101010101)) >> np.uint64(56)
        distances[at] = distance
        tally[distance] += 1
    return rows[distances <= np.searchsorted(np.cumsum(tally), count)]
