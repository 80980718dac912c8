"""Builds a corpus, in memory or on disk, and redoes only what changed since the last build."""

import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from graphqa.corpus.embedding import Embedded, VectorCache, embed_rows, lacking, looked_up
from graphqa.corpus.index import CorpusIndex, CorpusManifest, CorpusSettings
from graphqa.corpus.listing import FileState, Listing, Sources
from graphqa.corpus.rows import Rows
from graphqa.corpus.terms import TOKENIZER_VERSION
from graphqa.documents.files import PARSER_VERSION, describe_skipped, read_passages
from graphqa.documents.outline import some
from graphqa.documents.passage import Passage
from graphqa.errors import GraphQAError
from graphqa.runtime.progress import progress
from graphqa.runtime.workers import Workers
from graphqa.storage.arrays import write_arrays
from graphqa.storage.corpus_format import CORPUS, as_array, map_corpus
from graphqa.storage.files import staging_folder, write_atomically
from graphqa.storage.folders import Damaged

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stored:
    """A corpus on disk, with the state of each file, and its sources where they are now."""

    manifest: CorpusManifest
    index: CorpusIndex
    states: dict[str, FileState]
    sources: Sources

    @classmethod
    def load(cls, folder: Path, *, thorough: bool = False) -> "Stored":
        manifest, arrays = map_corpus(folder, CorpusManifest, thorough=thorough)
        index = CorpusIndex.of_stored(folder, manifest, arrays)
        states = _states(arrays)
        return cls(manifest, index, states, manifest.sources.located(folder, states))


def remembered_sources(folder: Path) -> tuple[CorpusManifest, Sources]:
    """They outlive damage to the arrays, so that an update can mend it."""
    try:
        manifest, arrays = map_corpus(folder, CorpusManifest)
        return manifest, manifest.sources.located(folder, _states(arrays))
    except Damaged:
        manifest = CORPUS.read_manifest(folder, CorpusManifest)
        return manifest, manifest.sources.located(folder, [])


def _states(arrays: Mapping[str, np.ndarray]) -> dict[str, FileState]:
    rows = json.loads(arrays["files"].tobytes())
    return {name: FileState(was and tuple(was), *rest) for name, (was, *rest) in rows.items()}


@dataclass
class Files:
    """What was read: the rows of each source, and the state of those that are files."""

    rows: dict[str, Rows] = field(default_factory=dict)
    states: dict[str, FileState] = field(default_factory=dict)

    def add(self, source: str, passages: Sequence[Passage]) -> None:
        self.rows[source] = Rows.of_passages(source, passages)

    def read(self, places: Mapping[str, str], max_characters: int, encoding: str | None) -> None:
        with progress("Reading files", len(places)) if places else nullcontext(int) as advance:
            for name, place in places.items():
                state, problem = FileState.of(place), ""
                try:
                    self.add(
                        name,
                        read_passages(
                            Path(place),
                            warn=state.losses.append,
                            encoding=encoding,
                            max_characters=max_characters,
                        ),
                    )
                except GraphQAError as error:
                    problem = str(error).replace(place, name)
                losses = [loss.replace(place, name) for loss in state.losses]
                self.states[name] = state._replace(losses=losses, problem=problem)
                advance(1)

    def reuse(self, index: CorpusIndex, names: Iterable[str]) -> None:
        for name in names:
            if span := index.files.get(name):
                self.rows[name] = index.rows(span.start, span.stop)

    def order(self, names: Iterable[str]) -> None:
        self.rows = {name: self.rows[name] for name in names if name in self.rows}

    def skipped(self, listing: Listing) -> dict[Path, str]:
        unread = {Path(name): state.problem for name, state in self.states.items() if state.problem}
        return listing.skipped | unread

    def notes(self, listing: Listing) -> list[str]:
        """What is left out, and why."""
        losses = [loss for state in self.states.values() for loss in state.losses]
        notes = [*describe_skipped(self.skipped(listing)), *losses[:5]]
        if len(losses) > 5:
            notes.append(f"And {len(losses) - 5:,} more such losses.")
        if listing.ignored:
            notes.append(
                f"Left out what git ignores ({len(listing.ignored):,} in all): "
                f"{some(listing.ignored)}. Name it, or pass --include-ignored."
            )
        if listing.excluded:
            count = len(listing.excluded)
            notes.append(f"Left out by --exclude ({count:,} in all): {some(listing.excluded)}.")
        return notes

    def check_not_empty(self, sources: Sources, listing: Listing) -> None:
        if not any(len(rows.keys) for rows in self.rows.values()):
            hint = " ".join(self.notes(listing)) or "Name files that hold text, or their folder."
            raise GraphQAError(f"There is no text in {', '.join(sources.paths) or 'it'}. {hint}")


def index_in_memory(
    files: Files,
    settings: CorpusSettings,
    device: Any = "cpu",
    *,
    earlier: CorpusIndex | None = None,
    cached: bool = False,
) -> CorpusIndex:
    """
    Args:
        earlier: One with the same settings, whose vectors are reused.
        cached: Whether to use the user's cache of vectors.
    """
    rows, found = Rows.joined(files.rows.values()), _vectors_of(earlier)
    embedder = (settings if earlier is None else earlier).embedder(device)
    if embedder:
        cache = VectorCache(embedder.fingerprint + settings.passage_prefix)
        found += cache.get(rows.keys[lacking(rows.keys, found)]) if cached else []
        missing = lacking(rows.keys, found)
        for part in embed_rows(rows, missing, embedder, settings.passage_prefix, _cores()):
            found.append(part)
            if cached:
                cache.put(part)
    return _assembled(rows, found, settings, embedder.fingerprint if embedder else "")


def write_corpus(
    out: Path,
    sources: Sources,
    settings: CorpusSettings,
    workers: Workers,
    *,
    jobs: int | None,
    overwrite: bool,
    prune: bool,
) -> dict[str, Any]:
    """Returns counts of what the corpus holds and of the work done, and the files skipped."""
    CORPUS.check_vacant(out, overwrite=True)
    embedder = settings.embedder(workers.device)
    method = (embedder.fingerprint if embedder else "") + settings.passage_prefix
    workers.wait()  # each has seen `out` as it was
    with CORPUS.staged(out, overwrite=True, job=method) if workers.is_main else nullcontext():
        workers.wait()
        # In a function of its own, so that the old arrays are unmapped before they are deleted.
        counts = _stage(out, sources, settings, workers, jobs, overwrite, prune)
    workers.wait()
    return counts


def _stage(
    out: Path,
    sources: Sources,
    settings: CorpusSettings,
    workers: Workers,
    jobs: int | None,
    overwrite: bool,
    prune: bool,
) -> dict[str, Any]:
    manifest = CORPUS.read_manifest(out, CorpusManifest) if CORPUS.holds(out) else None
    old = None
    if manifest and not overwrite:
        try:
            old = Stored.load(out, thorough=True)
        except Damaged as error:
            logger.warning("%s, so all is indexed anew.", str(error).rpartition(". Restore")[0])
    known = {old.sources.place(name): name for name in old.states} if old else {}
    listing = sources.list_files(known)
    lost = known.keys() - listing.files.values()
    if manifest and not prune:
        earlier = old.sources if old else manifest.sources.located(out, [])
        # Of one that is damaged or overwritten, only the paths are known.
        held = lost if old else {*map(earlier.place, earlier.paths)} - listing.folders
        _refuse_loss(out, held - {*listing.files.values()}, earlier, sources, listing)

    files = Files()
    if old and _reads_alike(old.manifest, sources, settings):
        for name, place in listing.files.items():
            state = old.states[name].confirmed(place) if known.get(place) == name else None
            if state and not state.problem:  # what it lacked may have been installed since
                files.states[name] = state
        files.reuse(old.index, files.states)
    changed = [file for file in listing.files.items() if file[0] not in files.states]
    mine = Files()
    share = dict(changed[workers.rank :: workers.count])
    mine.read(share, settings.max_characters, sources.encoding)
    for part in workers.gather([mine]):
        files.rows |= part.rows
        files.states |= part.states
    files.order(listing.files)
    files.check_not_empty(sources, listing)
    for note in files.notes(listing):
        logger.warning("%s", note)

    rows, staging = Rows.joined(files.rows.values()), staging_folder(out)
    embedder, prefix = settings.embedder(workers.device), settings.passage_prefix
    fingerprint = embedder.fingerprint if embedder else ""
    alike = old and (old.index.encoder_fingerprint, old.index.settings.passage_prefix) == (
        fingerprint,
        prefix,
    )
    found = _vectors_of(old.index if old and alike else None)
    missing = lacking(rows.keys, found + _chunks(staging))
    workers.wait()
    if embedder:
        threads = jobs or max(_cores() // workers.count, 1)
        for chunk in embed_rows(
            rows, missing[workers.rank :: workers.count], embedder, prefix, threads
        ):
            write_atomically(staging / f"{chunk.keys[0]}.chunk", save(chunk._asdict()))
    workers.wait()

    counts = []
    if workers.is_main:
        index = _assembled(rows, found + _chunks(staging), settings, fingerprint)
        mounts = [folder for folder in sorted(listing.folders) if os.path.ismount(folder)]
        sources = sources.model_copy(update={"mounts": [*sources.paths_of(mounts)]})
        with suppress(ValueError):  # no way leads from one of Windows's drives to another
            sources.base_from_corpus = os.path.relpath(sources.base, out.resolve())
        generation = manifest.generation + 1 if manifest else 1
        counts = [write_index(staging, index, sources, files, listing, generation)]
    return workers.gather(counts)[0] | {
        "files_read": sum(not files.states[name].problem for name, _ in changed),
        "files_removed": len(lost),
        "passages_embedded": len(missing) if embedder else 0,
        "skipped": {str(path): cause for path, cause in files.skipped(listing).items()},
    }


def write_index(
    folder: Path,
    index: CorpusIndex,
    sources: Sources,
    files: Files,
    listing: Listing,
    generation: int = 1,
) -> dict[str, int]:
    arrays = {**index.arrays(), "files": as_array(files.states)}
    manifest = CorpusManifest(
        settings=index.settings,
        sources=sources,
        encoder_fingerprint=index.encoder_fingerprint,
        parser_version=PARSER_VERSION,
        tokenizer_version=TOKENIZER_VERSION,
        generation=generation,
        counts={
            "files": sum(not state.problem for state in files.states.values()),
            "files_skipped": len(files.skipped(listing)),
            "files_ignored": len(listing.ignored),
            "files_excluded": len(listing.excluded),
            "documents": int(index.documents[-1]) + 1,
            "passages": len(index),
            "entities": len(index.member_starts) - 1,
            "vectors_cut": int(index.cut.sum()),
        },
        checksums=write_arrays(folder, arrays, f".{generation}"),
    )
    CORPUS.write_manifest(folder, manifest)
    return manifest.counts


def _reads_alike(manifest: CorpusManifest, sources: Sources, settings: CorpusSettings) -> bool:
    before = manifest.parser_version, manifest.sources.encoding, manifest.settings.max_characters
    return before == (PARSER_VERSION, sources.encoding, settings.max_characters)


def _refuse_loss(
    out: Path, lost: set[str], earlier: Sources, sources: Sources, listing: Listing
) -> None:
    """Files go one by one as they are deleted, but a whole path goes only when that is asked."""
    places = sorted(lost - {*map(sources.place, listing.excluded)})
    before, now = earlier.paths_of(places), sources.paths_of(places)
    mounted = sources.model_copy(update={"mounts": earlier.mounts})
    empty = [
        *mounted.out_of_reach(now, listing).values(),
        *(place for place, path in now.items() if place == sources.place(path)),
    ]
    if left_out := [before.get(place, place) for place in places if place not in now]:
        cause = f"{left_out[0]} is left out"
    elif empty:
        cause = f"{empty[0]} is empty, missing or not mounted"
    else:
        return
    raise GraphQAError(
        f"{cause}, and {out} would lose its passages. Nothing was changed. To let them go, pass "
        "--prune. With no PATH, a corpus is updated from the paths that it remembers."
    )


def _vectors_of(index: CorpusIndex | None) -> list[Embedded]:
    return [] if index is None else [Embedded(index.keys, index.codes, index.cut)]


def _chunks(staging: Path) -> list[Embedded]:
    return [Embedded(**load_file(path)) for path in sorted(staging.glob("*.chunk"))]


def _assembled(
    rows: Rows, found: list[Embedded], settings: CorpusSettings, fingerprint: str
) -> CorpusIndex:
    if not fingerprint:
        return CorpusIndex.assemble(rows, np.zeros((len(rows.keys), 0), np.int8), settings, "")
    _, codes, cut = looked_up(rows.keys, found)
    return CorpusIndex.assemble(rows, codes, settings, fingerprint, cut)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
