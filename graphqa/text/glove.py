"""Word vectors from a GloVe text file (Pennington, Socher and Manning 2014)."""

import hashlib
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphqa.errors import GraphQAError
from graphqa.runtime.progress import progress
from graphqa.storage.files import StrPath, open_text
from graphqa.text.encoders import Encoder
from graphqa.text.tokens import Tokens

logger = logging.getLogger(__name__)

_HOW_TO_GET = (
    "`graphqa download glove` fetches glove.840B.300d.zip from "
    "https://huggingface.co/stanfordnlp/glove."
)
_ROWS_AT_ONCE = 2048
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_STRAY_BYTE = re.compile(r"[\udc80-\udcff]")
_WORD2VEC_HEADER = re.compile(r"(\d+) +(\d+)")


class _Row(NamedTuple):
    line: int
    text: str


class GloveEncoder(Encoder):
    """Gives a word the vector of its exact spelling, else of its lower case, else zeros.

    The whole file is held as float32: 2.6 GB for the 2.2 million words of `glove.840B.300d`.

    Args:
        path: A word and its numbers on each line: plain, `.gz`, or a `.zip` of one such file.

    Attributes:
        encoded_words, unknown_words: How many words it has encoded, and how many got zeros.
    """

    def __init__(self, path: StrPath) -> None:
        super().__init__(str(path))
        words, self._vectors = _read(Path(path))
        self._rows: dict[str, int] = {}
        for row, word in enumerate(words):
            self._rows.setdefault(word, row)
        if repeats := len(words) - len(self._rows):
            logger.info("%s: %s repeated words keep their first vectors.", path, f"{repeats:,}")
        if garbled := sum(1 for word in words if _STRAY_BYTE.search(word)):
            logger.warning("%s: %s words are not UTF-8, and match no text.", path, f"{garbled:,}")
        self.channels: int = self._vectors.shape[1]
        # Of the content, so that unpacking the file does not make it another.
        digest = hashlib.sha256("\n".join(words).encode(errors="surrogateescape"))
        digest.update(self._vectors.data)
        self.fingerprint = digest.hexdigest()
        self.encoded_words = self.unknown_words = 0

    def encode(self, texts: Sequence[Tokens]) -> list[Tensor]:
        return [self._look_up(text.words) for text in texts]

    def _look_up(self, words: Sequence[str]) -> Tensor:
        found = (self._rows.get(word, self._rows.get(word.lower(), -1)) for word in words)
        rows = np.fromiter(found, np.int64)
        vectors = self._vectors[rows]  # [words, channels], a copy
        vectors[rows < 0] = 0
        self.encoded_words += len(rows)
        self.unknown_words += int((rows < 0).sum())
        return torch.from_numpy(vectors)


def _read(path: Path) -> tuple[list[str], np.ndarray]:
    rows = _rows(path)
    first = next(rows, None)
    if first is None:
        raise GraphQAError(f"{path} is empty. {_HOW_TO_GET}")
    if header := _WORD2VEC_HEADER.fullmatch(first.text):
        promised, channels = map(int, header.groups())
    else:
        promised, channels = None, _count_numbers(first)
        rows = chain([first], rows)
    if not channels or promised == 0:
        raise GraphQAError(
            f"{path}, line {first.line}: {first.text!r:.60} is not a word and its numbers, "
            f"parted by spaces, in UTF-8. {_HOW_TO_GET}"
        )

    words: list[str] = []
    numbers = bytearray()  # grows in place, where joining arrays would take twice the memory
    with progress("Reading GloVe", promised) as advance:
        while block := list(islice(rows, _ROWS_AT_ONCE)):
            block_words, vectors = _parse_block(block, channels, path)
            words += block_words
            numbers += vectors.tobytes()
            advance(len(block))
    if promised not in (None, len(words)):
        raise GraphQAError(
            f"{path}, line {first.line}: the header promises {promised:,} words, and "
            f"{len(words):,} follow. Get the file again, or remove the header."
        )
    return words, np.frombuffer(numbers, np.float32).reshape(-1, channels)


def _rows(path: Path) -> Iterator[_Row]:
    """The lines that are not blank. Other white space, such as U+00A0, belongs to words."""
    if not path.is_file():
        cause = "is a folder, not a GloVe file" if path.is_dir() else "does not exist"
        raise GraphQAError(f"{path} {cause}. {_HOW_TO_GET}")
    try:
        with ExitStack() as stack:
            member = _only_member(path, stack) if path.suffix.lower() == ".zip" else None
            # Copies of the official files hold a few words in other encodings.
            file = open_text(path, errors="surrogateescape", opened=member)
            for line, text in enumerate(stack.enter_context(file), start=1):
                if text := text.replace("\t", " ").strip(" \n"):
                    yield _Row(line, text)
    except (OSError, zipfile.BadZipFile) as error:
        raise GraphQAError(f"Cannot read {path}: {error}. {_HOW_TO_GET}") from error


def _only_member(path: Path, stack: ExitStack) -> IO[bytes]:
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name for name in archive.namelist() if not (name.endswith("/") or "__MACOSX/" in name)]
    if len(names) != 1:
        raise GraphQAError(
            f"{path} holds {len(names)} files ({', '.join(names):.200}). "
            "Unpack it, and name the one you want."
        )
    return archive.open(names[0])


def _parse_block(rows: Sequence[_Row], channels: int, path: Path) -> tuple[list[str], np.ndarray]:
    """Parses all rows in one call, unless one has a word with a space in it, or a fault."""
    words, _, numbers = zip(*(row.text.partition(" ") for row in rows), strict=True)
    if all(numbers):
        with suppress(ValueError):
            vectors = np.loadtxt(numbers, np.float32, comments=None, ndmin=2)
            if vectors.shape == (len(rows), channels) and np.isfinite(vectors).all():
                return list(words), vectors
    parsed = [_parse_row(row, channels, path) for row in rows]
    return [word for word, _ in parsed], np.stack([vector for _, vector in parsed])


def _parse_row(row: _Row, channels: int, path: Path) -> tuple[str, np.ndarray]:
    fields = _fields(row)
    word, numbers = fields[:-channels], fields[-channels:]
    # `route 66` can be a word, but `route 0.418` is a word and a number too many.
    too_long = len(word) > 1 and "." in word[-1] and _NUMBER.fullmatch(word[-1])
    if word and not too_long:
        with suppress(ValueError), np.errstate(over="ignore"):
            vector = np.array(numbers, np.float32)
            if np.isfinite(vector).all():
                return " ".join(word), vector
    strays = [field for field in numbers if not _NUMBER.fullmatch(field)]
    if not word or too_long:
        cause = f"it has {_count_numbers(row)} numbers, and the first line says {channels}"
    else:
        cause = f"{strays[-1]!r:.60} is not a number" if strays else "a number is too large"
    raise GraphQAError(f"{path}, line {row.line}: {cause}. Mend it, or get the file again.")


def _count_numbers(row: _Row) -> int:
    return len(list(takewhile(_NUMBER.fullmatch, reversed(_fields(row)[1:]))))


def _fields(row: _Row) -> list[str]:
    return [field for field in row.text.split(" ") if field]
