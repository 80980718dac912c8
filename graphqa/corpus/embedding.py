"""Passages' vectors, each made once: they are found again by the hash of their text."""

import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import NamedTuple
from zlib import crc32

import numpy as np

from graphqa.corpus.embedder import Embedder
from graphqa.corpus.rows import Rows, content, read_record, starts_of
from graphqa.corpus.terms import digest
from graphqa.corpus.vectors import quantized
from graphqa.runtime.progress import progress
from graphqa.storage.files import cache_file

_CHUNK = 256  # passages: the most work that a kill can cost a worker
_MOST_CACHED = 500_000


class Embedded(NamedTuple):
    """Some of `CorpusIndex`'s columns, in any order."""

    keys: np.ndarray
    codes: np.ndarray
    cut: np.ndarray


def lacking(keys: np.ndarray, found: Sequence[Embedded]) -> np.ndarray:
    """The first position of each key that has no vector yet."""
    distinct, firsts = np.unique(keys, return_index=True)
    known = np.concatenate([keys[:0], *(part.keys for part in found)])
    return np.sort(firsts[~np.isin(distinct, known)])


def looked_up(keys: np.ndarray, found: Sequence[Embedded]) -> Embedded:
    known, codes, cut = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(known)
    rows = order[np.searchsorted(known[order], keys)]
    return Embedded(keys, codes[rows], cut[rows])


def embed_rows(
    rows: Rows, numbers: np.ndarray, embedder: Embedder, prefix: str, jobs: int
) -> Iterator[Embedded]:
    """The vectors of some passages, a chunk at a time."""
    starts = starts_of(rows.record_sizes)

    def embed(number: int) -> tuple[int, np.ndarray, bool]:
        _, passage = read_record(rows.records, starts, number)
        embedding = embedder.embed_passage(content(passage), prefix)
        return rows.keys[number], quantized(embedding.vector), embedding.cut

    total = len(numbers)
    shown = progress("Embedding passages", total) if total > _CHUNK else nullcontext(int)
    with shown as advance, ThreadPoolExecutor(jobs) as threads:
        for start in range(0, total, _CHUNK):
            done = list(threads.map(embed, numbers[start : start + _CHUNK]))
            yield Embedded(*map(np.array, zip(*done, strict=True)))
            advance(len(done))


class VectorCache:
    """The user's latest vectors, without their text. If it cannot be used, they are made again.

    Args:
        method: Tells this way of embedding from any other.
    """

    def __init__(self, method: str) -> None:
        self._salt = digest(method)

    def get(self, keys: np.ndarray) -> list[Embedded]:
        found = []
        with suppress(OSError, sqlite3.Error), self._opened() as database:
            for key in keys.tolist():
                select = "SELECT codes, crc FROM vectors WHERE key = ?"
                row = database.execute(select, [key ^ self._salt]).fetchone()
                if row and isinstance(row[0], bytes) and crc32(row[0]) == row[1]:
                    found.append((key, np.frombuffer(row[0], np.int8), False))
        return [Embedded(*map(np.array, zip(*found, strict=True)))] if found else []

    def put(self, part: Embedded) -> None:
        rows = zip((part.keys ^ self._salt).tolist(), map(bytes, part.codes), strict=True)
        with suppress(OSError, sqlite3.Error), self._opened() as database:
            insert = "INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)"
            database.executemany(insert, [(key, codes, crc32(codes)) for key, codes in rows])
            newest = "(SELECT max(rowid) FROM vectors)"
            database.execute(f"DELETE FROM vectors WHERE rowid <= {newest} - {_MOST_CACHED}")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        path = cache_file("vectors.sqlite")
        path.touch(0o600)
        try:
            with closing(sqlite3.connect(path)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key UNIQUE, codes, crc)")
                yield database
        except sqlite3.DatabaseError as error:
            if not isinstance(error, sqlite3.OperationalError):  # damaged, and not merely busy
                path.unlink()
            raise
