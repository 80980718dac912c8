"""A corpus: its passages, their BM25 postings and vectors, and the passage-entity graph."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from graphqa.corpus.embedder import DEFAULT_ENCODER, Embedder, load_embedder
from graphqa.corpus.mentions import (
    ENTITY,
    IN_TITLE,
    OPENING,
    ROLE,
    SECTION,
    TOPIC,
    Names,
    collect_names,
    find_mentions,
)
from graphqa.corpus.terms import FLAG_BITS, digest, encode_passage, is_term
from graphqa.corpus.vectors import Vectors
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.registry import Settings
from graphqa.storage.arrays import map_array
from graphqa.storage.files import StrPath
from graphqa.storage.formats import CORPUS

if TYPE_CHECKING:
    from torch import Tensor

_K1, _B = 1.2, 0.75  # BM25's usual constants
_MOST_DOCUMENTS_WITH_A_TOPIC = 2


class CorpusSettings(Settings):
    encoder: str = DEFAULT_ENCODER
    """A model on the hub, a folder that holds one, or `none` for no dense vectors."""
    passage_prefix: str = ""
    """What the encoder wants before a passage, such as E5's `passage: `."""
    question_prefix: str = ""
    """What it wants before a question."""
    max_characters: int = Field(default=1000, ge=100, le=10_000)
    """The length past which a section is cut into several passages."""

    def embedder(self, device: Any = "cpu") -> Embedder | None:
        return None if self.encoder == "none" else load_embedder(self.encoder, device)


class CorpusManifest(BaseModel):
    """It holds nothing that grows with the corpus, so that opening one costs the same at any size.

    Attributes:
        generation: Is in the name of each file, so that an update overwrites none.
    """

    settings: CorpusSettings
    encoder_fingerprint: str
    generation: int
    counts: dict[str, int]
    shapes: dict[str, list[int]]
    files: list[str]


class Rows(NamedTuple):
    """What is known of some passages without the rest of the corpus, so that an update reuses it.

    Attributes:
        records: Each passage with its source, as JSON.
        keys: A hash of the text behind each vector.
        breaks: 2 where a document begins, 1 where a section does, and else 0.
    """

    records: np.ndarray
    record_sizes: np.ndarray
    tokens: np.ndarray
    token_sizes: np.ndarray
    keys: np.ndarray
    breaks: np.ndarray

    @classmethod
    def of_passages(cls, source: str, passages: Sequence[Passage]) -> "Rows":
        records = [json.dumps([source, *vars(passage).values()]).encode() for passage in passages]
        tokens = [encode_passage(passage) for passage in passages]
        breaks = [
            2 if not last or last.document != own.document else last.headings != own.headings
            for last, own in zip([None, *passages], passages, strict=False)
        ]
        return cls(
            np.frombuffer(b"".join(records), np.uint8),
            np.array([len(record) for record in records], np.int64),
            np.concatenate([np.zeros(0, np.int64), *tokens]),
            np.array([len(row) for row in tokens], np.int64),
            np.array([digest(content(passage)) for passage in passages], np.int64),
            np.array(breaks, np.int8),
        )

    @classmethod
    def joined(cls, parts: Iterable["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def heading(title: str, headings: Sequence[str]) -> str:
    return " › ".join(filter(None, [title, *headings]))


def content(passage: Passage) -> str:
    return f"{heading(passage.title, passage.headings)}: {passage.text}".removeprefix(": ")


@dataclass(frozen=True, eq=False)
class CorpusIndex:
    """Arrays in memory or mapped from files. `X_starts` says where each owner's rows of X begin.

    Attributes:
        documents, sections: Those of each passage, numbered through the corpus.
        terms: The hashes of the stems, sorted. `postings` lists the passages of each.
        posting_weights: BM25's weight of the term in the passage, without its IDF.
        mentions: By passage. `members` lists each entity's passages, first those about it.
    """

    settings: CorpusSettings
    encoder_fingerprint: str
    records: np.ndarray
    record_starts: np.ndarray
    tokens: np.ndarray
    token_starts: np.ndarray
    keys: np.ndarray
    documents: np.ndarray
    sections: np.ndarray
    terms: np.ndarray
    postings: np.ndarray
    posting_weights: np.ndarray
    posting_starts: np.ndarray
    prefixes: np.ndarray
    prefix_entities: np.ndarray
    prefix_declared: np.ndarray
    mentions: np.ndarray
    mention_starts: np.ndarray
    members: np.ndarray
    member_roles: np.ndarray
    member_starts: np.ndarray
    codes: np.ndarray
    scales: np.ndarray
    signs: np.ndarray

    @classmethod
    def assemble(
        cls, rows: Rows, codes: np.ndarray, settings: CorpusSettings, encoder_fingerprint: str
    ) -> Self:
        """Derives all that depends on the corpus as a whole. `codes` holds the vectors."""
        token_starts, documents = _starts(rows.token_sizes), np.cumsum(rows.breaks == 2) - 1
        names = collect_names(rows.tokens)
        mentions, mention_starts = find_mentions(rows.tokens, token_starts, names, False)
        passages = np.repeat(np.arange(len(codes)), np.diff(mention_starts))
        _promote_headings(mentions, documents[passages])
        return cls(
            settings,
            encoder_fingerprint,
            rows.records,
            _starts(rows.record_sizes),
            rows.tokens,
            token_starts,
            rows.keys,
            documents.astype(np.int32),
            (np.cumsum(rows.breaks > 0) - 1).astype(np.int32),
            *_postings(rows),
            *names,
            mentions,
            mention_starts,
            *_members(mentions, passages, names.entities.max() + 1),
            *Vectors.of_codes(codes),
        )

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """Maps the files, and reads none of them."""
        manifest, arrays = CORPUS.read_manifest(Path(folder), CorpusManifest), {}
        for field in fields(cls)[2:]:
            path = Path(folder) / f"{field.name}.{manifest.generation}.npy"
            arrays[field.name] = map_array(CORPUS, path)
            if list(arrays[field.name].shape) != manifest.shapes.get(field.name):
                raise CORPUS.damaged(path, "it is not of the size that the manifest gives")
        return cls(manifest.settings, manifest.encoder_fingerprint, **arrays)

    def __post_init__(self) -> None:
        for array in self.arrays().values():
            array.flags.writeable = False  # as mapped ones are, or numba would compile all twice

    def __len__(self) -> int:
        return len(self.keys)

    def arrays(self) -> Mapping[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}

    @property
    def names(self) -> Names:
        return Names(self.prefixes, self.prefix_entities, self.prefix_declared)

    @property
    def vectors(self) -> Vectors:
        return Vectors(self.codes, self.scales, self.signs)

    def embedder(self, device: Any = "cpu") -> Embedder | None:
        embedder = self.settings.embedder(device)
        if embedder and embedder.fingerprint != self.encoder_fingerprint:
            raise GraphQAError(
                f"'{self.settings.encoder}' is no longer the encoder that made the corpus's "
                "vectors. Run `graphqa index-documents` on it again."
            )
        return embedder

    def passage(self, number: int) -> tuple[str, Passage]:
        """With its source."""
        record = self.records[self.record_starts[number] : self.record_starts[number + 1]]
        source, *values = json.loads(record.tobytes())
        own: list[Any] = [tuple(value) if isinstance(value, list) else value for value in values]
        return source, Passage(*own)

    def rows(self, start: int, end: int) -> Rows:
        """Those of some whole documents."""
        records, tokens = self.record_starts[start : end + 1], self.token_starts[start : end + 1]
        documents, sections = self.documents[start:end], self.sections[start:end]
        breaks = np.full(end - start, 2, np.int8)
        breaks[1:] = documents[1:] - documents[:-1] + sections[1:] - sections[:-1]
        return Rows(
            self.records[records[0] : records[-1]],
            records[1:] - records[:-1],
            self.tokens[tokens[0] : tokens[-1]],
            tokens[1:] - tokens[:-1],
            self.keys[start:end],
            breaks,
        )

    def membership(self) -> "Tensor":
        """The passage-entity graph `[2, memberships]`, as `graphqa.nn.OverlapRelation` takes it."""
        import torch

        entities = np.repeat(np.arange(len(self.member_starts) - 1), np.diff(self.member_starts))
        return torch.from_numpy(np.stack([self.members, entities]))


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _postings(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    total, kept = len(rows.keys), is_term(rows.tokens)
    passages = np.repeat(np.arange(total), rows.token_sizes)[kept]
    terms, numbers = np.unique(rows.tokens[kept] >> FLAG_BITS, return_inverse=True)
    pairs, counts = np.unique(numbers * total + passages, return_counts=True)
    lengths = np.bincount(passages, minlength=total)
    damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
    weights = counts / (counts + damping[pairs % total])
    starts = _starts(np.bincount(pairs // total, minlength=len(terms)))
    return terms, (pairs % total).astype(np.int32), weights.astype(np.float32), starts


def _promote_headings(mentions: np.ndarray, documents: np.ndarray) -> None:
    """A section is about its heading, unless that is a mere `Version` which many documents have."""
    headings = np.flatnonzero(mentions[:, ROLE] & SECTION)
    entities = mentions[headings, ENTITY]
    pairs = np.unique(np.stack([entities, documents[headings]]), axis=1)
    rare = np.bincount(pairs[0])[entities] <= _MOST_DOCUMENTS_WITH_A_TOPIC
    mentions[headings[rare], ROLE] |= TOPIC
    mentions[headings[~rare], ROLE] &= ~IN_TITLE


def _members(
    mentions: np.ndarray, passages: np.ndarray, num_entities: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pairs, member = np.unique(mentions[:, ENTITY].astype(np.int64) << 32 | passages, False, True)
    roles = np.zeros(len(pairs), np.int32)
    np.bitwise_or.at(roles, member, mentions[:, ROLE])
    entities = pairs >> 32
    tier = np.select([roles & TOPIC > 0, roles & (IN_TITLE | OPENING) > 0], [0, 1], 2)
    order = np.argsort(entities * 3 + tier, kind="stable")
    starts = _starts(np.bincount(entities, minlength=num_entities))
    return pairs[order].astype(np.int32), roles[order].astype(np.int8), starts
