"""Builds a corpus, in memory or on disk, and redoes only what changed since the last build."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from graphqa.corpus.embedder import Embedder
from graphqa.corpus.index import CorpusIndex, CorpusManifest, CorpusSettings, Rows, content
from graphqa.corpus.vectors import quantized
from graphqa.documents.files import describe_skipped, find_files, read_passages
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import Workers
from graphqa.storage.arrays import map_array
from graphqa.storage.files import write_atomically
from graphqa.storage.folders import staging_folder
from graphqa.storage.formats import CORPUS

logger = logging.getLogger(__name__)

_CHUNK = 256  # passages: the most work that a kill can cost a worker


class _Source(NamedTuple):
    """A file as it was when it was read, and which passages came from it."""

    stamp: tuple[int, int, int]
    start: int
    end: int
    losses: list[str]


_SOURCES = TypeAdapter(dict[str, _Source])


@dataclass
class Files:
    """What was read: the rows of each file, and for a vector's key the text behind it."""

    rows: dict[str, Rows] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)
    losses: dict[str, list[str]] = field(default_factory=dict)
    skipped: dict[Path, str] = field(default_factory=dict)

    def add(self, source: str, passages: Sequence[Passage]) -> None:
        self.rows[source] = rows = Rows.of_passages(source, passages)
        self.texts.update(zip(rows.keys.tolist(), map(content, passages), strict=True))

    def read(self, paths: Sequence[Path], settings: CorpusSettings, encoding: str | None) -> None:
        with progress("Reading files", len(paths)) as advance:
            for path in paths:
                losses: list[str] = []
                try:
                    passages = read_passages(
                        path,
                        encoding=encoding,
                        max_characters=settings.max_characters,
                        warn=losses.append,
                    )
                    self.add(str(path), passages)
                    self.losses[str(path)] = losses
                except GraphQAError as error:
                    self.skipped[path] = str(error)
                advance(1)

    def report(self, paths: Sequence[Path]) -> None:
        lines = describe_skipped(self.skipped)
        if not any(len(rows.keys) for rows in self.rows.values()):
            hint = " ".join(lines) or "Name files that hold text, or their folder."
            raise GraphQAError(f"There is no text in {', '.join(map(str, paths)) or 'it'}. {hint}")
        losses = [loss for own in self.losses.values() for loss in own]
        more = [f"And {len(losses) - 5:,} more such losses."] * (len(losses) > 5)
        for line in [*lines, *losses[:5], *more]:
            logger.warning("%s", line)


def index_in_memory(files: Files, settings: CorpusSettings, device: Any = "cpu") -> CorpusIndex:
    rows, embedder = Rows.joined(files.rows.values()), settings.embedder(device)
    found: list[_Embedded] = []
    _embed(files.texts, embedder, settings, _cores(), found.append)
    return _assembled(rows, found, embedder, settings)


def write_corpus(
    paths: Sequence[Path],
    out: Path,
    settings: CorpusSettings,
    workers: Workers,
    *,
    jobs: int | None,
    encoding: str | None,
    overwrite: bool,
) -> tuple[dict[str, int], dict[Path, str]]:
    """Returns counts of what the corpus holds and of the work done, and the files skipped."""
    CORPUS.check_vacant(out, overwrite=True)
    embedder = settings.embedder(workers.device)
    fingerprint = embedder.fingerprint if embedder else ""
    manifest = CORPUS.read_manifest(out, CorpusManifest) if CORPUS.holds(out) else None
    generation = manifest.generation + 1 if manifest else 1
    old = None
    sources: dict[str, _Source] = {}
    if manifest and not overwrite:
        old, sources = _earlier(out, manifest, settings, encoding)

    files = Files()
    listed, files.skipped = find_files(paths)
    stamps = {str(path): _stamp(path) for path in listed}
    same = {name: own for name, own in sources.items() if own.stamp == stamps.get(name)}
    changed = [path for path in listed if str(path) not in same]
    mine = Files()
    mine.read(changed[workers.rank :: workers.count], settings, encoding)
    for part in workers.gather([mine]):
        for name, own in vars(part).items():
            getattr(files, name).update(own)
    work = {"files_read": len(files.rows), "files_removed": len(sources.keys() - stamps.keys())}
    for name, source in same.items():
        assert old is not None
        files.rows[name], files.losses[name] = old.rows(source.start, source.end), source.losses
    files.rows = {name: files.rows[name] for name in stamps if name in files.rows}
    files.report(paths)
    rows = Rows.joined(files.rows.values())

    found: list[_Embedded] = []
    job = fingerprint + settings.passage_prefix
    if old and job == old.encoder_fingerprint + old.settings.passage_prefix:
        cut = map_array(CORPUS, out / f"cut.{generation - 1}.npy")
        found.append(_Embedded(old.keys, old.codes, cut))
    elif old:
        files.texts = {
            key: content(old.passage(number)[1]) for number, key in enumerate(old.keys.tolist())
        } | files.texts

    staging = staging_folder(out)
    workers.wait()  # each has seen `out` as it was
    with CORPUS.staged(out, overwrite=True, job=job) if workers.is_main else nullcontext():
        workers.wait()
        known = np.concatenate([rows.keys[:0], *(p.keys for p in [*found, *_chunks(staging)])])
        missing = np.setdiff1d(rows.keys, known).tolist()
        workers.wait()
        _embed(
            {key: files.texts[key] for key in missing[workers.rank :: workers.count]},
            embedder,
            settings,
            jobs or max(_cores() // workers.count, 1),
            lambda part: write_atomically(staging / f"{part.keys[0]}.chunk", save(part._asdict())),
        )
        workers.wait()
        counts = []
        if workers.is_main:
            found += _chunks(staging)
            index = _assembled(rows, found, embedder, settings)
            cut = _looked_up(rows.keys, found, "cut") if embedder else np.zeros(len(index), bool)
            counts = [_write(staging, generation, index, cut, files, stamps, encoding)]
    work["passages_embedded"] = len(missing) if embedder else 0
    return workers.gather(counts)[0] | work, files.skipped


class _Embedded(NamedTuple):
    keys: np.ndarray
    codes: np.ndarray
    cut: np.ndarray


def _embed(
    texts: Mapping[int, str],
    embedder: Embedder | None,
    settings: CorpusSettings,
    jobs: int,
    keep: Callable[[_Embedded], None],
) -> None:
    if embedder is None:
        return

    def embed(key: int) -> tuple[int, np.ndarray, bool]:
        embedding = embedder.embed(settings.passage_prefix + texts[key])
        return key, quantized(embedding.vector), embedding.cut

    keys = list(texts)
    shown = progress("Embedding passages", len(keys)) if len(keys) > _CHUNK else nullcontext(int)
    with shown as advance, ThreadPoolExecutor(jobs) as threads:
        for start in range(0, len(keys), _CHUNK):
            done = list(threads.map(embed, keys[start : start + _CHUNK]))
            keep(_Embedded(*map(np.array, zip(*done, strict=True))))
            advance(len(done))


def _chunks(staging: Path) -> list[_Embedded]:
    return [_Embedded(**load_file(path)) for path in sorted(staging.glob("*.chunk"))]


def _looked_up(keys: np.ndarray, found: Iterable[_Embedded], column: str) -> np.ndarray:
    known = np.concatenate([part.keys for part in found])
    order = np.argsort(known)
    values = np.concatenate([getattr(part, column) for part in found])
    return values[order[np.searchsorted(known[order], keys)]]


def _assembled(
    rows: Rows, found: list[_Embedded], embedder: Embedder | None, settings: CorpusSettings
) -> CorpusIndex:
    if embedder is None:
        return CorpusIndex.assemble(rows, np.zeros((len(rows.keys), 0), np.int8), settings, "")
    codes = _looked_up(rows.keys, found, "codes")
    return CorpusIndex.assemble(rows, codes, settings, embedder.fingerprint)


def _stamp(path: Path) -> tuple[int, int, int]:
    """A copy may keep a file's time of modification, but not that of its last change of status."""
    try:
        status = path.stat()
    except OSError:  # it is gone since it was listed, and reading it will say so
        return -1, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _earlier(
    out: Path, manifest: CorpusManifest, settings: CorpusSettings, encoding: str | None
) -> tuple[CorpusIndex, dict[str, _Source]]:
    """The corpus that is there, and its files if they were read as they would be now."""
    path = out / f"sources.{manifest.generation}.json"
    try:
        listing = json.loads(path.read_bytes())
        alike = listing["read_with"] == [encoding, settings.max_characters]
        sources = _SOURCES.validate_python(listing["files"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise GraphQAError(f"{path} is damaged. Pass --overwrite to index all anew.") from error
    stale = {name: own._replace(stamp=(-2, 0, 0)) for name, own in sources.items()}
    return CorpusIndex.load(out), sources if alike else stale


def _write(
    folder: Path,
    generation: int,
    index: CorpusIndex,
    cut: np.ndarray,
    files: Files,
    stamps: Mapping[str, tuple[int, int, int]],
    encoding: str | None,
) -> dict[str, int]:
    sources, start = {}, 0
    for name, rows in files.rows.items():
        sources[name] = _Source(stamps[name], start, start + len(rows.keys), files.losses[name])
        start += len(rows.keys)
    listing = {"read_with": [encoding, index.settings.max_characters], "files": sources}
    write_atomically(folder / f"sources.{generation}.json", json.dumps(listing).encode())
    arrays = {**index.arrays(), "cut": cut}
    for name, array in arrays.items():
        np.save(folder / f"{name}.{generation}.npy", array, allow_pickle=False)
    manifest = CorpusManifest(
        settings=index.settings,
        encoder_fingerprint=index.encoder_fingerprint,
        generation=generation,
        counts={
            "files": len(sources),
            "files_skipped": len(files.skipped),
            "documents": int(index.documents[-1]) + 1,
            "passages": len(index),
            "entities": len(index.member_starts) - 1,
            "vectors_cut": int(cut.sum()),
        },
        shapes={name: list(array.shape) for name, array in arrays.items()},
        files=[f"sources.{generation}.json", *(f"{name}.{generation}.npy" for name in arrays)],
    )
    CORPUS.write_manifest(folder, manifest)
    return manifest.counts


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
