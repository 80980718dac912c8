"""Keeps an output file from taking the place of something that the user needs."""

from collections.abc import Iterable
from pathlib import Path

from graphqa.documents.html import read_html
from graphqa.documents.outline import Unreadable
from graphqa.errors import GraphQAError
from graphqa.storage.files import StrPath
from graphqa.storage.formats import check_output_file

# What graphqa writes results as. A file with no suffix may be a leaderboard's.
_RESULTS = {"", ".csv", ".json", ".jsonl", ".out", ".run", ".trec", ".tsv"}
_HEAD_CHARACTERS = 100_000


def check_page(out: StrPath | None, inputs: Iterable[StrPath] = ()) -> None:
    """A page replaces only an earlier page."""
    check_output_file(out, inputs)
    if out is not None and _holds_something(Path(out)) and not _is_our_page(Path(out)):
        raise GraphQAError(f"{out} exists and is no page of graphqa's. Choose another file.")


def check_results(
    out: StrPath | None, inputs: Iterable[StrPath], sources: Iterable[StrPath] = ()
) -> None:
    """Results replace neither a document nor one of the `sources` of the corpus."""
    check_output_file(out, inputs)
    if out is None or not _holds_something(path := Path(out).resolve()):
        return
    if path.suffix.lower() not in _RESULTS or path in {Path(own).resolve() for own in sources}:
        raise GraphQAError(f"{out} may be one of your documents. Choose another --out.")


def _is_our_page(path: Path) -> bool:
    """Those are the only pages that are refused as documents."""
    with path.open(encoding="utf-8", errors="replace") as file:
        try:
            read_html(file.read(_HEAD_CHARACTERS))
        except Unreadable:
            return True
    return False


def _holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0
