"""A corpus: its passages, their BM25 postings and vectors, and the passage-entity graph."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from graphqa.corpus.embedder import DEFAULT_ENCODER, Embedder, load_embedder
from graphqa.corpus.listing import Sources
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
from graphqa.corpus.rows import NEW_DOCUMENT, NEW_FILE, Rows, read_record, starts_of
from graphqa.corpus.terms import FLAG_BITS, TOKENIZER_VERSION, digest, is_term
from graphqa.corpus.vectors import Vectors
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.registry import Settings
from graphqa.storage.corpus_format import CORPUS, map_corpus
from graphqa.storage.files import StrPath

if TYPE_CHECKING:
    from torch import Tensor

logger = logging.getLogger(__name__)

_K1, _B = 1.2, 0.75  # BM25's usual constants
_MOST_DOCUMENTS_WITH_A_TOPIC = 2


class CorpusSettings(Settings):
    encoder: str = DEFAULT_ENCODER
    """A model on the hub, a folder that holds one, or `none` for no dense vectors."""
    pooling: Literal["encoder", "mean"] = "encoder"
    """Whether to follow the encoder's own pooling and prompts, or to take the plain mean."""
    passage_prefix: str = ""
    """What the encoder wants before a passage, such as E5's `passage: `, if it does not say."""
    question_prefix: str = ""
    """What it wants before a question."""
    max_characters: int = Field(default=1000, ge=100, le=10_000)
    """The length past which a section is cut into several passages."""

    def embedder(self, device: Any = "cpu") -> Embedder | None:
        return None if self.encoder == "none" else load_embedder(self.encoder, device, self.pooling)


class CorpusManifest(BaseModel):
    """
    Attributes:
        generation: Is in the name of each file, so that an update overwrites none.
    """

    settings: CorpusSettings
    sources: Sources
    encoder_fingerprint: str
    parser_version: int
    tokenizer_version: int
    generation: int
    counts: dict[str, int]
    checksums: dict[str, str]


@dataclass(frozen=True, eq=False)
class CorpusIndex:
    """Arrays in memory or mapped from files. `X_starts` says where each owner's rows of X begin.

    The first are those of `Rows`.

    Attributes:
        copied: The passages that have a copy.
        cut: Whether a passage goes on past what its vector covers.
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
    labels: np.ndarray
    label_starts: np.ndarray
    keys: np.ndarray
    copy_keys: np.ndarray
    ids: np.ndarray
    dates: np.ndarray
    breaks: np.ndarray
    copied: np.ndarray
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
    cut: np.ndarray

    @classmethod
    def assemble(
        cls,
        rows: Rows,
        codes: np.ndarray,
        settings: CorpusSettings,
        encoder_fingerprint: str,
        cut: np.ndarray | None = None,
    ) -> Self:
        """Derives all that depends on the corpus as a whole. `codes` holds the vectors."""
        token_starts = starts_of(rows.token_sizes)
        documents = np.cumsum(rows.breaks >= NEW_DOCUMENT) - 1
        _, text, copies = np.unique(rows.copy_keys, return_inverse=True, return_counts=True)
        names = collect_names(rows.tokens)
        mentions, mention_starts = find_mentions(rows.tokens, token_starts, names, False)
        passages = np.repeat(np.arange(len(codes)), np.diff(mention_starts))
        _promote_headings(mentions, documents[passages])
        return cls(
            settings,
            encoder_fingerprint,
            rows.records,
            starts_of(rows.record_sizes),
            rows.tokens,
            token_starts,
            rows.labels,
            starts_of(rows.label_sizes),
            rows.keys,
            rows.copy_keys,
            rows.ids,
            rows.dates,
            rows.breaks,
            np.flatnonzero(copies[text] > 1),
            documents.astype(np.int32),
            (np.cumsum(rows.breaks > 0) - 1).astype(np.int32),
            *_postings(rows),
            *names,
            mentions,
            mention_starts,
            *_members(mentions, passages, names.entities.max() + 1),
            *Vectors.of_codes(codes),
            np.zeros(len(codes), bool) if cut is None else cut,
        )

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        return cls.of_stored(Path(folder), *map_corpus(Path(folder), CorpusManifest))

    @classmethod
    def of_stored(
        cls, folder: Path, manifest: CorpusManifest, arrays: Mapping[str, np.ndarray]
    ) -> Self:
        """If another tokeniser cut the passages, all but their vectors is derived again."""
        described = manifest.settings, manifest.encoder_fingerprint
        if manifest.tokenizer_version == TOKENIZER_VERSION:
            if missing := [field.name for field in fields(cls)[2:] if field.name not in arrays]:
                raise CORPUS.damaged(folder, f"its manifest has no checksum of '{missing[0]}'")
            return cls(*described, *(arrays[field.name] for field in fields(cls)[2:]))
        logger.info("Deriving the terms of %s anew, until index-documents updates it.", folder)
        try:
            numbers = range(len(arrays["keys"]))
            records = (read_record(arrays["records"], arrays["record_starts"], n) for n in numbers)
            rows = Rows.joined(
                Rows.of_passages(source, [passage for _, passage in group])
                for source, group in groupby(records, key=lambda record: record[0])
            )
        except (ValueError, TypeError, IndexError) as error:
            raise CORPUS.damaged(folder, "its passages cannot be read") from error
        index = cls.assemble(rows, arrays["codes"], *described, arrays["cut"])
        for name in ("keys", "scales", "signs"):  # they vouch for the passages and the vectors
            if not np.array_equal(arrays[name], getattr(index, name)):
                raise CORPUS.damaged(folder, f"its {name} do not fit the rest")
        return index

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
        return read_record(self.records, self.record_starts, number)

    def id(self, number: int) -> str:
        """The one that a collection gave the passage, or else ours, which no other edit changes."""
        return self.passage(number)[1].id or f"{self.ids[number]:016x}"

    def numbers(self, id: str) -> list[int]:
        """The passages with this id: several, if they are the parts of a long record."""
        found = self.ids == digest(id)
        if re.fullmatch("[0-7][0-9a-f]{15}", id):
            found |= self.ids == int(id, 16)
        return [number for number in np.flatnonzero(found).tolist() if self.id(number) == id]

    def beside(self, number: int, step: int) -> list[int]:
        """The passage so many steps on, unless it is in another document."""
        other = number + step
        is_there = 0 <= other < len(self) and self.documents[other] == self.documents[number]
        return [other] if is_there else []

    def copies(self, number: int) -> list[int]:
        """The passage and its copies, of which a search gives one."""
        same = self.copy_keys[self.copied] == self.copy_keys[number]
        return self.copied[same].tolist() or [number]

    @cached_property
    def files(self) -> dict[str, range]:
        """The passages of each source."""
        starts = np.flatnonzero(self.breaks == NEW_FILE).tolist()
        spans = map(range, starts, [*starts[1:], len(self)])
        return {self.passage(span.start)[0]: span for span in spans}

    def rows(self, start: int, end: int) -> Rows:
        """Those of some whole documents."""
        ragged = []
        for values, starts in [
            (self.records, self.record_starts[start : end + 1]),
            (self.tokens, self.token_starts[start : end + 1]),
            (self.labels, self.label_starts[start : end + 1]),
        ]:
            ragged += [values[starts[0] : starts[-1]], starts[1:] - starts[:-1]]
        columns = self.keys, self.copy_keys, self.ids, self.dates, self.breaks
        return Rows(*ragged, *(column[start:end] for column in columns))

    def rows_at(self, numbers: np.ndarray) -> Rows:
        ragged = []
        for values, starts in [
            (self.records, self.record_starts),
            (self.tokens, self.token_starts),
            (self.labels, self.label_starts),
        ]:
            firsts, ends = starts[numbers], starts[numbers + 1]
            parts = map(values.__getitem__, map(slice, firsts.tolist(), ends.tolist()))
            ragged += [np.concatenate([values[:0], *parts]), ends - firsts]
        columns = self.keys, self.copy_keys, self.ids, self.dates, self.breaks
        return Rows(*ragged, *(column[numbers] for column in columns))

    def membership(self) -> "Tensor":
        """The passage-entity graph `[2, memberships]`, as `graphqa.nn.OverlapRelation` takes it."""
        import torch

        entities = np.repeat(np.arange(len(self.member_starts) - 1), np.diff(self.member_starts))
        return torch.from_numpy(np.stack([self.members, entities]))


def _postings(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    total, kept = len(rows.keys), is_term(rows.tokens)
    passages = np.repeat(np.arange(total), rows.token_sizes)[kept]
    terms, numbers = np.unique(rows.tokens[kept] >> FLAG_BITS, return_inverse=True)
    pairs, counts = np.unique(numbers * total + passages, return_counts=True)
    lengths = np.bincount(passages, minlength=total)
    damping = _K1 * (1 - _B + _B * lengths / max(lengths.mean(), 1))
    weights = counts / (counts + damping[pairs % total])
    starts = starts_of(np.bincount(pairs // total, minlength=len(terms)))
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
    starts = starts_of(np.bincount(entities, minlength=num_entities))
    return pairs[order].astype(np.int32), roles[order].astype(np.int8), starts
