"""A user's text and Markdown files, as passages."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphqa.errors import GraphQAError
from graphqa.example import Document

logger = logging.getLogger(__name__)

MAX_FILE_BYTES = 50_000_000
_SUFFIXES = {".txt", ".text", ".md", ".markdown", ".rst", ""}
_PASSAGE_CHARACTERS = 900
_TITLE_CHARACTERS = 200
_BLOCK = re.compile(r"^#{1,6}[ \t]+(\S.*)$|(?:^(?!#{1,6}[ \t]+\S)[^\S\n]*\S.*\n?)+", re.MULTILINE)
_UNDERLINED = re.compile(r"(.+)\n(?:={3,}|-{3,})[ \t]*(?:\n|$)")


@dataclass(frozen=True)
class Note:
    """A passage, and the file that it is from."""

    source: Path
    document: Document


def read_notes(paths: Sequence[Path]) -> tuple[list[Note], dict[Path, str]]:
    """The passages of files and of all files in folders, and the files skipped, with why."""
    for path in paths:
        if not path.exists():
            raise GraphQAError(f"{path} does not exist.")
    files = {file.resolve(): file for path in paths for file in _files(path)}
    notes, skipped = [], {}
    for file in files.values():
        try:
            notes += _passages(file, _text(file, named=file in paths))
        except (OSError, ValueError) as error:
            skipped[file] = getattr(error, "strerror", None) or str(error)
    listed = ", ".join(f"{file} ({cause})" for file, cause in skipped.items())
    if not notes:
        hint = f"Skipped {listed}." if skipped else "Name text or Markdown files, or their folder."
        raise GraphQAError(f"There is no text in {', '.join(map(str, paths))}. {hint}")
    if skipped:
        logger.warning("Skipped %d of %d files: %s.", len(skipped), len(files), listed)
    return notes, skipped


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(f for f in found if not any(p[0] == "." for p in f.relative_to(path).parts))


def _text(file: Path, *, named: bool) -> str:
    if not named and file.suffix.lower() not in _SUFFIXES:
        raise ValueError("not text or Markdown")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"larger than the limit of {MAX_FILE_BYTES:,} bytes")
    with file.open("rb") as raw:
        encoding = json.detect_encoding(raw.read(4))
    try:
        text = file.read_text(encoding)
    except UnicodeError:
        raise ValueError("binary, or not UTF-8") from None
    if "\0" in text:
        raise ValueError("binary")
    return text


def _passages(file: Path, text: str) -> list[Note]:
    """A paragraph is a passage, and the heading above it is its title."""
    title, found = "", []
    for block in _BLOCK.finditer(text):
        heading, body = block[1], "" if block[1] else block[0]
        if underlined := _UNDERLINED.match(body):
            heading, body = underlined[1], body[underlined.end() :]
        if heading and len(heading) > _TITLE_CHARACTERS:
            body = block[0]
        elif heading:
            title = heading.strip("# \t")
        found += [(title, part) for part in _parts(body.strip())]
    if not found and title:
        found = [("", title)]
    # The name of a short file says what it is about, unless it is a mere `note-17`.
    name = re.sub(r"[-_]+", " ", file.stem)
    words = name.lower().split()
    if len(found) > 3 or not all(word.isalpha() and len(word) > 2 for word in words):
        name = ""
    return [Note(file, Document(title=title or name, text=part)) for title, part in found]


def _parts(paragraph: str) -> Iterator[str]:
    """A long paragraph in parts, cut after a sentence, a line or a word where there is one."""
    start = 0
    while len(paragraph) - start > _PASSAGE_CHARACTERS:
        window = (start + _PASSAGE_CHARACTERS // 3, start + _PASSAGE_CHARACTERS)
        cuts = (paragraph.rfind(mark, *window) + 1 for mark in (". ", ".\n", "\n", " "))
        end = next(filter(None, cuts), window[1])
        if part := paragraph[start:end].strip():
            yield part
        start = end
    if part := paragraph[start:].strip():
        yield part
