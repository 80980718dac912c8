"""Single files: the one way to read text, and writes that are whole or not at all."""

import codecs
import errno
import gzip
import hashlib
import io
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from graphqa.errors import GraphQAError

StrPath = str | os.PathLike[str]
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def as_paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    """One path or several, each of which must exist."""
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    for path in listed:
        if not path.exists():
            if staging_folder(path).is_dir():
                raise unfinished(path, "the command that builds it")
            raise GraphQAError(f"{path} does not exist.")
    return listed


def staging_folder(out: Path) -> Path:
    out = out.resolve()
    return out.with_name(f".{out.name}.partial")


def unfinished(folder: Path, command: str) -> GraphQAError:
    cause = "its build was interrupted, or is still running"
    return GraphQAError(f"{folder} is unfinished: {cause}. To finish it, run {command} again.")


def cache_file(name: str) -> Path:
    """A place in the user's cache, in a folder that nobody else can open."""
    folder = Path(os.environ.get("GRAPHQA_CACHE") or user_cache_path("graphqa"), "private")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder / name


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise GraphQAError(f"There is no encoding '{encoding}'. Try cp1252 or utf-16.") from None


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, errors: str = "strict", opened: IO[bytes] | None = None
) -> Iterator[TextIO]:
    """Opens a file, gzipped or not, and words what goes wrong in reading it.

    Args:
        encoding: For a file that is in none of the Unicode encodings.
        opened: The file's bytes, if they are inside an archive.
    """
    check_encoding(encoding)
    binary: Any
    with opened or path.open("rb") as binary:
        if binary.peek(2).startswith(b"\x1f\x8b"):
            binary = gzip.GzipFile(fileobj=binary)
        try:
            detected = json.detect_encoding(binary.peek(4)[:4])
            chosen = encoding if encoding and detected == "utf-8" else detected
            yield io.TextIOWrapper(binary, chosen, errors)
        except UnicodeDecodeError as error:
            around = error.object[max(error.start - 20, 0) : error.end + 10]
            raise GraphQAError(
                f"{path} is not {encoding or 'UTF-8'} text: it holds {bytes(around)!r}. Save it as "
                "UTF-8, or name its encoding, such as --encoding cp1252."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise GraphQAError(
                f"{path} is a gzip file that is cut short or damaged. Get it again."
            ) from error


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """Holds a lock on `out` that the system lets go of if the process dies."""
    whole = out.resolve()
    try:
        whole.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(whole.with_name(f".{whole.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise GraphQAError(
            f"Another process is writing {out}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise cannot_write(out, error) from error
    with lock:
        yield


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a scratch path that takes the place of `path` if the block ends well."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as scratch:
        scratch.write_bytes(content)


def cannot_write(path: Path, error: OSError) -> GraphQAError:
    remedy = " Make room there, or choose another --out, and run it again." * (
        error.errno in NO_ROOM
    )
    return GraphQAError(f"Cannot write {path}: {error.strerror or error}.{remedy}")


def file_fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
