"""Folders that are written whole or not at all, and in which only graphqa's own files change."""

import errno
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from graphqa.errors import GraphQAError, first_problem
from graphqa.storage.files import (
    NO_ROOM,
    atomic_file,
    cannot_write,
    sole_writer,
    staging_folder,
    unfinished,
    write_atomically,
)

Fields = dict[str, Any]
_Schema = TypeVar("_Schema", bound=BaseModel)

_JOB, _JOURNAL = "job", "journal"
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


class Damaged(GraphQAError):
    """A folder of ours no longer holds what was written."""


@dataclass(frozen=True)
class FolderFormat:
    """A kind of folder. Its manifest, `<kind>.json`, is written last and marks it as whole.

    Attributes:
        own_files: Given a folder and its manifest, the other files that graphqa wrote there.
        migrations: Each takes a manifest to the next version, the first from version 1.
    """

    kind: str
    command: str
    own_files: Callable[[Path, Fields], Iterable[str]]
    migrations: Sequence[Callable[[Fields], Fields]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    @property
    def manifest_name(self) -> str:
        return f"{self.kind}.json"

    def holds(self, folder: Path) -> bool:
        return (folder / self.manifest_name).is_file()

    def is_unfinished(self, folder: Path) -> bool:
        return not self.holds(folder) and staging_folder(folder).is_dir()

    def write_manifest(self, folder: Path, manifest: BaseModel) -> None:
        fields = {"format_version": self.version, **manifest.model_dump(mode="json")}
        write_atomically(folder / self.manifest_name, json.dumps(fields, indent=1).encode())

    def read_manifest(self, folder: Path, schema: type[_Schema]) -> _Schema:
        with self.damage_named(folder):
            return schema.model_validate(self.read_fields(folder))

    def read_fields(self, folder: Path) -> Fields:
        """The manifest as this version would have written it, but for its `format_version`."""
        path = folder / self.manifest_name
        if not path.is_file():
            if self.is_unfinished(folder):
                raise unfinished(folder, f"`{self.command}` on it")
            cause = f"it has no {path.name}" if folder.exists() else "it does not exist"
            raise GraphQAError(f"{folder} is no {self.kind}: {cause}. `{self.command}` makes one.")
        with self.damage_named(folder):
            fields = json.loads(path.read_bytes())
            version = fields["format_version"]
            if version not in range(1, self.version + 1):
                raise GraphQAError(
                    f"{path} has format version {version}, and this graphqa reads up to version "
                    f"{self.version}. Upgrade graphqa, or run `{self.command}` again."
                )
            for migrate in self.migrations[version - 1 :]:
                fields = migrate(fields)
            return fields

    def damaged(self, path: Path, cause: str) -> GraphQAError:
        return Damaged(f"{path} is damaged ({cause}). Restore it, or run `{self.command}` again.")

    def written_files(self, folder: Path) -> set[str]:
        """Nothing, if the folder's manifest is someone else's file of that name."""
        try:
            listed = {self.manifest_name, *self.own_files(folder, self.read_fields(folder))}
        except (GraphQAError, *_DAMAGE):
            return set()
        # A manifest is input like any other, and must not point outside its folder.
        return {name for name in listed if folder.resolve() in (folder / name).resolve().parents}

    def check_vacant(self, out: Path, *, overwrite: bool, hint: str = "") -> None:
        """Refuses to replace one of our folders unasked, and anything else at all."""
        if (staging_folder(out) / _JOURNAL).exists():
            with sole_writer(out):
                if (staging_folder(out) / _JOURNAL).exists():  # its writer may just have finished
                    self._follow_journal(out)
        if self.written_files(out):
            if not overwrite:
                raise GraphQAError(
                    f"The {self.kind} {out} exists. Choose another --out, or pass --overwrite."
                    + hint
                )
        elif out.exists() and (out.is_file() or any(out.iterdir())):
            raise GraphQAError(
                f"{out} exists and is no {self.kind} that graphqa can read, so nothing in it is "
                "replaced. Choose another --out."
            )
        check_writable(out)
        check_writable(out.resolve().parent)

    @contextmanager
    def staged(self, out: Path, *, overwrite: bool, job: str | None = None) -> Iterator[Path]:
        """Yields a folder beside `out`, whose files take the place of ours if the block ends well.

        With a `job`, what an interrupted block wrote is kept for the next one of the same job.
        """
        self.check_vacant(out, overwrite=overwrite)
        staging = staging_folder(out)
        marker = staging / _JOB
        with sole_writer(out):
            if staging.exists() and not (marker.is_file() and marker.read_text() == job):
                shutil.rmtree(staging)
            staging.mkdir(exist_ok=True)
            write_atomically(marker, (job or "").encode())
            try:
                yield staging
            except BaseException as error:
                if job is None or (
                    isinstance(error, Exception) and [*staging.iterdir()] == [marker]
                ):
                    shutil.rmtree(staging)
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise cannot_write(out, error) from error
                raise
            old, new = self.written_files(out), self.written_files(staging)
            for name in sorted(new - old):
                if (out / name).exists():
                    raise GraphQAError(f"{out / name} is not graphqa's. Move it, and try again.")
            # A new run's manifest names weights that are yet to come. The old ones must not pass
            # for those.
            stale = [name for name in sorted(old & new) if not (staging / name).exists()]
            journal = {"old": sorted(old), "new": sorted(new), "stale": stale}
            write_atomically(staging / _JOURNAL, json.dumps(journal).encode())
            self._follow_journal(out)

    def _follow_journal(self, out: Path) -> None:
        """Moves the staged files in. Whoever finds the journal after a kill can finish this."""
        staging, manifest = staging_folder(out), self.manifest_name
        journal = json.loads((staging / _JOURNAL).read_bytes())
        old, new = set(journal["old"]), set(journal["new"])
        out.mkdir(exist_ok=True)
        # Unless a name is used again, the old manifest stays true until the new one replaces it.
        if (old & new) - {manifest} and (staging / manifest).exists():
            for name in [manifest, *journal["stale"]]:
                (out / name).unlink(missing_ok=True)
        for name in [*sorted(new - {manifest}), manifest]:
            if (staging / name).exists():
                _move(staging / name, out / name)
        for name in old - new:
            with suppress(PermissionError):  # Windows keeps what is mapped, until a later update
                (out / name).unlink(missing_ok=True)
        shutil.rmtree(staging)

    @contextmanager
    def damage_named(self, folder: Path) -> Iterator[None]:
        path = folder / self.manifest_name
        try:
            yield
        except ValidationError as error:
            raise self.damaged(path, first_problem(error)) from error
        except KeyError as error:
            raise self.damaged(path, f"the field {error} is missing") from error
        except _DAMAGE as error:
            raise self.damaged(path, str(error)) from error


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise cannot_write(target, error) from error
        with atomic_file(target) as scratch:  # the folder is a mount point
            shutil.copyfile(source, scratch)
        source.unlink()


def check_writable(folder: Path) -> None:
    """Finds out now, rather than after hours of work."""
    whole = folder.absolute()
    nearest = next(place for place in (whole, *whole.parents) if place.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise cannot_write(folder, error) from error
