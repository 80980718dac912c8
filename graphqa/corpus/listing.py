"""Where a corpus's files are, which of them it wants, and whether one has changed."""

# Paths are strings here: those are several times as fast, and this runs for every file.
# ruff: noqa: PTH100, PTH110, PTH113, PTH114, PTH116, PTH117, PTH118, PTH120

import logging
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from graphqa.documents.files import find_files
from graphqa.storage.files import file_fingerprint

logger = logging.getLogger(__name__)

Stamp = tuple[int, ...]


class FileState(NamedTuple):
    """A file as it was when it was read.

    Attributes:
        losses: What was left out of it.
        problem: Why it could not be read at all.
    """

    stamp: Stamp | None
    checksum: str
    losses: list[str]
    problem: str = ""

    @classmethod
    def of(cls, path: str) -> "FileState":
        state = cls(settled_stamp(path), "", [])
        with suppress(OSError):  # reading it will say so
            if os.path.isfile(path):
                return state._replace(checksum=file_fingerprint(Path(path)))
        return state

    def confirmed(self, path: str) -> "FileState | None":
        """With the present stamp, if the file holds what it did: it may only have been copied."""
        if self.stamp == stamp(path):
            return self
        now = FileState.of(path)
        return self._replace(stamp=now.stamp) if "" != self.checksum == now.checksum else None


class Listing(NamedTuple):
    """
    Attributes:
        files: The place of each file that is wanted, by its name.
        skipped: What is of no kind that is read, or cannot be entered, with the cause.
        excluded, ignored: The names of those that a glob leaves out, and those that git does.
        folders: The places of all that hold some such file, at any depth.
    """

    files: dict[str, str]
    skipped: dict[Path, str]
    excluded: list[str]
    ignored: list[str]
    folders: set[str]


class Sources(BaseModel):
    """A file's *name* begins with one of `paths` as it was typed, and its *place* is absolute.

    Attributes:
        base: The folder that relative names start from.
        base_from_corpus: The way to it from a stored corpus, in case both are moved.
        mounts: The folders among the files that were mount points.
    """

    paths: list[str]
    base: str
    base_from_corpus: str = ""
    exclude: list[str] = []
    include_ignored: bool = False
    encoding: str | None = None
    mounts: list[str] = []

    def place(self, name: str) -> str:
        return os.path.abspath(os.path.join(self.base, name))

    def located(self, corpus: Path, names: Collection[str]) -> "Sources":
        """With the base at which the files are now. Those that moved with the corpus come first."""
        sample = [*islice(names, 0, None, len(names) // 20 + 1)] or self.paths
        moved = os.path.normpath(corpus.resolve() / self.base_from_corpus)

        def found(base: str) -> int:
            return sum(os.path.exists(os.path.join(base, name)) for name in sample)

        has_moved = found(moved) >= max(found(self.base), len(sample) / 2, 1)
        base = moved if has_moved else os.path.abspath(self.base)
        return self.model_copy(update={"base": base})

    def list_files(self, known: Container[str] = ()) -> Listing:
        """The files that are there now. Git is not asked about those at the `known` places."""
        roots = {self.place(path): path for path in reversed(self.paths)}
        there = [Path(place) for place in map(self.place, self.paths) if os.path.exists(place)]
        found, skipped = find_files(there)
        listing = Listing({}, {}, [], [], set())
        unknown: dict[str, str] = {}
        for path in [*found, *skipped]:
            place = str(path)
            root = _nearest(place, roots) or place
            below = place[len(root) :].lstrip(os.sep)
            name = str(Path(roots[root], below))
            if path not in skipped:
                listing.folders.update(_parents(place, until=listing.folders))
            if self._excludes(name, place, below or path.name):
                listing.excluded.extend([name] * (path not in skipped))
                continue
            if below and place not in known and not self.include_ignored:
                unknown[place] = root
            if path in skipped:
                listing.skipped[Path(name)] = skipped[path]
            else:
                listing.files[name] = place
        ignored = _ignored_by_git(unknown)
        listing.ignored.extend(name for name, place in listing.files.items() if place in ignored)
        for name in listing.ignored:
            del listing.files[name]
        for path in [path for path in listing.skipped if self.place(str(path)) in ignored]:
            del listing.skipped[path]
        return listing

    def out_of_reach(self, places: Iterable[str], listing: Listing) -> dict[str, str]:
        """Those of some missing files that may not be deleted, each with the folder to blame.

        It is a path, a mount point or an unreadable folder in which no file is found any more.
        """
        anchors = {self.place(str(name)) for name in [*self.paths, *self.mounts, *listing.skipped]}
        folders = {place: os.path.dirname(place) for place in places}
        blamed = {place: _nearest(folder, anchors) or folder for place, folder in folders.items()}
        return {place: folder for place, folder in blamed.items() if folder not in listing.folders}

    def paths_of(self, places: Iterable[str]) -> dict[str, str]:
        """For those that lie in one of the paths, however it is spelled, that path."""
        roots = {self.place(path): path for path in self.paths}
        roots |= {os.path.realpath(root): path for root, path in roots.items()}
        found = {p: _nearest(p, roots) or _nearest(os.path.realpath(p), roots) for p in places}
        return {place: roots[root] for place, root in found.items() if root}

    def _excludes(self, name: str, place: str, below: str) -> bool:
        for glob in reversed(self.exclude):
            if matches(glob.removeprefix("!"), place if os.path.isabs(glob) else name, below):
                return not glob.startswith("!")
        return False


def matches(glob: str, name: str, below: str) -> bool:
    """Whether the glob fits the end of a file's name, or of a folder's in which it lies.

    One without a slash is tried on `below` alone, so that no folder above the corpus's fits it.
    """
    glob = glob.replace(os.sep, "/").removeprefix("./").strip("/")
    subject = "/" + (name if "/" in glob else below).replace(os.sep, "/")
    forms = {glob, glob.replace("**/", "")}
    return any(fnmatch(subject, f"*/{form}{inside}") for form in forms for inside in ("", "/*"))


def stamp(place: str) -> Stamp:
    """A copy may keep a file's time of modification, but not that of its last change of status."""
    try:
        status = os.stat(place)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def settled_stamp(place: str) -> Stamp | None:
    """None during the tick of the clock in which a second change would leave the stamp as it is."""
    now = stamp(place)
    tick = 2e7 if now and now[1] % 10**9 else 2e9  # nanoseconds; FAT counts in pairs of seconds
    return None if now and abs(time.time_ns() - max(now[1:])) < tick else now


def _parents(place: str, until: Container[str] = ()) -> Iterator[str]:
    while (parent := os.path.dirname(place)) != place and parent not in until:
        yield (place := parent)


def _nearest(place: str, places: Container[str]) -> str | None:
    return place if place in places else next((p for p in _parents(place) if p in places), None)


def _ignored_by_git(roots: dict[str, str]) -> set[str]:
    """Given the path under which each file was found. What lies in an ignored path was named."""
    folders = {folder for place in roots for folder in _parents(place)}
    repositories = {folder for folder in folders if os.path.exists(os.path.join(folder, ".git"))}
    links = {folder for folder in folders if os.path.islink(folder)}
    asked: dict[str, dict[str, str]] = defaultdict(dict)
    for place, root in roots.items():
        if repository := _nearest(place, repositories):
            # Git knows a link, but nothing beyond one.
            way = [place, *_parents(place, until={repository})]
            asked[repository][place] = next((p for p in reversed(way) if p in links), place)
            asked[repository][root] = root
    ignored = set()
    for repository, entries in asked.items():
        inside = [e for e in entries.values() if e.startswith(repository + os.sep)]
        names = {os.fsencode("." + entry[len(repository) :]): entry for entry in inside}
        command = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--stdin", "-z"]
        try:
            done = subprocess.run(
                command, cwd=repository, input=b"\0".join(names), capture_output=True
            )
            problem = done.stderr.decode(errors="replace") if done.returncode > 1 else ""
        except OSError as error:
            problem = str(error)
        if problem:
            cause = problem.partition("\n")[0]
            logger.warning(
                "Git cannot say what %s ignores (%s), so all is read.", repository, cause
            )
            continue
        named = {names[name] for name in done.stdout.split(b"\0") if name}
        ignored |= {place for place, entry in entries.items() if entry in named}
    return {place for place, root in roots.items() if place in ignored and root not in ignored}
