"""An index that follows its files, so that no search gives text which they no longer hold."""

import logging
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from graphqa.corpus.index import CorpusIndex, CorpusSettings
from graphqa.corpus.indexing import Files, Stored, index_in_memory
from graphqa.corpus.listing import FileState, Listing, Sources, Stamp, settled_stamp, stamp
from graphqa.documents.files import split_text
from graphqa.documents.outline import some
from graphqa.errors import GraphQAError
from graphqa.example import Document
from graphqa.storage.corpus_format import CORPUS
from graphqa.storage.files import StrPath, as_paths, check_encoding

logger = logging.getLogger(__name__)

#: Up to so many files and folders are looked at before every search.
ALWAYS_WATCHED = 2_000
_PAUSE = 20  # with more, so many times as long as a look takes must pass before the next


class LiveIndex:
    """Files, folders and texts indexed in memory, or one stored corpus, which it never writes.

    Attributes:
        skipped: Each file that could not be read, with the cause.
    """

    def __init__(
        self,
        paths: StrPath | Sequence[StrPath] = (),
        texts: Iterable[str | Document] = (),
        *,
        device: Any = "cpu",
        encoding: str | None = None,
        exclude: str | Sequence[str] = (),
        include_ignored: bool = False,
    ) -> None:
        listed, self._texts = as_paths(paths), Files()
        check_encoding(encoding)
        for number, text in enumerate([texts] if isinstance(texts, str) else texts):
            document = Document(text=text) if isinstance(text, str) else text
            self._texts.add(f"texts[{number}]", split_text(document.text, document.title))
        corpora = [p for p in listed if CORPUS.written_files(p) or CORPUS.is_unfinished(p)]
        if corpora and (len(listed) > 1 or self._texts.rows or exclude or include_ignored):
            raise GraphQAError(
                f"{corpora[0]} is a corpus, and is searched alone and whole. To change what it "
                "holds, run `graphqa index-documents` on it."
            )
        self._corpus = corpora[0].absolute() if corpora else None
        self._sources = Sources(
            paths=[*map(str, listed)],
            base=str(Path.cwd()),
            exclude=[exclude] if isinstance(exclude, str) else [*exclude],
            include_ignored=include_ignored,
            encoding=encoding,
        )
        self._device, self._lock, self._next_look = device, Lock(), 0.0
        self._index: CorpusIndex | None = None
        self._states: dict[str, FileState] = {}
        self._watched: dict[str, Stamp | None] = {}
        self._said: set[str] = set()
        self.skipped: dict[Path, str] = {}
        self._refresh()

    def current(self) -> CorpusIndex:
        """The index of the files as they are now. A passage's number holds within one index."""
        with self._lock:
            if len(self._watched) <= ALWAYS_WATCHED or time.monotonic() >= self._next_look:
                start = time.monotonic()
                has_changed = any(stamp(place) != was for place, was in self._watched.items())
                self._next_look = start + _PAUSE * (time.monotonic() - start)
                if has_changed:
                    self._refresh()
            assert self._index is not None
            return self._index

    def changed(self, sources: Iterable[str]) -> bool:
        """Whether `current` has yet to notice a change to one of these, as among many files."""
        with self._lock:
            states = {
                self._sources.place(s): self._states[s] for s in {*sources} & self._states.keys()
            }
            touched = [place for place in states if stamp(place) != self._watched[place]]
            if all(states[place].confirmed(place) for place in touched):
                return False
            self._next_look = 0.0
            return True

    def _refresh(self) -> None:
        watched = self._open_stored() if self._corpus else {}
        sources = self._sources
        # Each stamp is taken before the look, so that no later change can hide behind it.
        for root in map(sources.place, sources.paths):
            watched[root] = settled_stamp(root)
            for folder, inner, _ in os.walk(root):
                inner[:] = [name for name in inner if not name.startswith(".")]
                for place in (str(Path(folder, name)) for name in inner):
                    watched[place] = settled_stamp(place)
        known = {sources.place(name): name for name in self._states}
        listing = sources.list_files(known)
        missing = known.keys() - listing.files.values()
        unchecked = self._out_of_reach(missing, listing)
        watched |= {place: stamp(place) for place in unchecked}

        files = Files(states={known[place]: self._states[known[place]] for place in unchecked})
        for name, place in listing.files.items():
            if name in self._states and (state := self._states[name].confirmed(place)):
                files.states[name] = state
        changed = {name: place for name, place in listing.files.items() if name not in files.states}
        gone = sorted(known[place] for place in missing - unchecked.keys())
        if changed or gone or self._index is None:
            self._reindex(files, changed, listing)
        watched |= {place: files.states[name].stamp for name, place in listing.files.items()}

        notes = [] if self._corpus and not changed else files.notes(listing)
        if gone:
            notes.append(f"Gone, and so not searched: {some(gone)}.")
        if changed and self._corpus:
            notes.append(
                f"Changed or new, and so read again for now: {some([*changed])}. To keep that, run "
                f"`graphqa index-documents --out {self._corpus}`."
            )
        if unchecked:
            notes.append(
                f"Could not check the files of {some(sorted({*unchecked.values()}))}, which are "
                "not there. Their passages are as they were when they were indexed."
            )
        for note in notes:
            if note not in self._said:
                logger.warning("%s", note)
        self._said.update(notes)
        self._states, self._watched, self.skipped = files.states, watched, files.skipped(listing)

    def _open_stored(self) -> dict[str, Stamp | None]:
        """Opens it again if it was updated. If it has been removed, what is mapped still serves."""
        assert self._corpus
        manifest = str(self._corpus / CORPUS.manifest_name)
        now = stamp(manifest)
        if self._index is None or now not in ((), self._watched.get(manifest)):
            stored = Stored.load(self._corpus)
            self._index, self._states, self._sources = stored.index, stored.states, stored.sources
        return {manifest: now}

    def _out_of_reach(self, missing: set[str], listing: Listing) -> dict[str, str]:
        """A folder that was read a moment ago and is empty now was emptied, and not unmounted."""
        blamed = self._sources.out_of_reach(missing, listing)
        return {
            p: folder for p, folder in blamed.items() if self._corpus or not Path(folder).is_dir()
        }

    def _reindex(self, files: Files, changed: dict[str, str], listing: Listing) -> None:
        settings = CorpusSettings() if self._index is None else self._index.settings
        if self._index is not None:
            files.reuse(self._index, files.states)
        files.read(changed, settings.max_characters, self._sources.encoding)
        files.order([*listing.files, *self._states])
        files.rows |= self._texts.rows
        files.check_not_empty(self._sources, listing)
        self._index = index_in_memory(
            files, settings, self._device, earlier=self._index, cached=bool(changed)
        )
