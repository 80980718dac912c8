"""Finding users' files, and reading each by its kind."""

import json
import os
import re
import stat
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TextIO

from graphqa.documents.cutting import encodable, to_passages
from graphqa.documents.markdown import read_text
from graphqa.documents.outline import Outline, Unreadable, one_line, some
from graphqa.documents.passage import Passage
from graphqa.documents.records import Reading
from graphqa.errors import GraphQAError
from graphqa.storage.files import check_encoding, open_text

#: Raise it whenever a file would give other passages, so that a corpus reads its files again.
PARSER_VERSION = 2
# The suffixes of each kind of file, and its reader in this package.
_READERS = {
    "text": (" .txt .text", "markdown.read_text"),
    "markdown": (".md .markdown", "markdown.read_markdown"),
    "mdx": (".mdx", "markdown.read_mdx"),
    "rst": (".rst", "rst.read_rst"),
    "html": (".html .htm .xhtml", "html.read_html"),
    "table": (".csv .tsv", "records.read_table"),
    "collection": (".json .jsonl .ndjson", "records.read_collection"),
    "pdf": (".pdf", "pdf.read_pdf"),
    "word": (".docx .docm .dotx", "word.read_word"),
    "slides": (".pptx .pptm .ppsx", "slides.read_slides"),
    "sheets": (".xlsx .xlsm", "sheets.read_sheets"),
    "epub": (".epub", "epub.read_epub"),
    "mail": (".eml .mbox", "mail.read_mail"),
}
_KINDS = {suffix: kind for kind, (names, _) in _READERS.items() for suffix in names.split(" ")}
_OTHER_DOCUMENTS = {".doc", ".msg", ".odp", ".ods", ".odt", ".ppt", ".rtf", ".xls"}
_UNSUPPORTED = (
    "not of a kind that is read. Save it as text, Markdown, reStructuredText, HTML, PDF, DOCX, "
    "PPTX, XLSX, EPUB, EML, CSV or JSON."
)
MAX_BYTES = defaultdict(
    lambda: 50_000_000,
    rst=5_000_000,
    pdf=1_000_000_000,
    word=500_000_000,
    sheets=500_000_000,
    slides=1_000_000_000,
    epub=500_000_000,
    mail=2_000_000_000,
    table=2_000_000_000,
    collection=2_000_000_000,
)
_MANIFESTS = {"corpus.json", "store.json", "run.json", "index.json"}
_MANIFEST_BYTES = 100_000_000
_SKIPPED_LINES = 6


def find_files(paths: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """The files to read, in a stable order, and those that are skipped, each with the cause.

    A file that is named is always read. In a folder, hidden files and graphqa's own folders are
    passed over. A file that several links lead to is listed once, by its own name if that is found.
    """
    found: dict[str, Path] = {}
    skipped: dict[Path, str] = {}
    entered: set[str] = set()
    links: deque[Path] = deque()

    def add(path: Path, real: str, name: str, *, regular: bool) -> None:
        if not regular:
            skipped[path] = "not a regular file"
        elif _suffix(name) in _KINDS:
            found.setdefault(real, path)
        else:
            skipped[path] = _UNSUPPORTED

    def walk(top: Path) -> None:
        folders = [(top, os.path.realpath(top))]
        while folders:
            folder, real = folders.pop()
            if real in entered:
                continue
            entered.add(real)
            try:
                with os.scandir(folder) as listing:
                    entries = {e.name: e for e in listing if not e.name.startswith((".", "~$"))}
            except OSError as error:
                skipped[folder] = _unreadable(error)
                continue
            if any(_is_manifest(folder / name) for name in _MANIFESTS & entries.keys()):
                if folder in paths:
                    skipped[folder] = "a folder that graphqa wrote"
                continue
            inner, prefix = [], real.rstrip(os.sep) + os.sep
            for name in sorted(entries):
                if entries[name].is_symlink():
                    links.append(folder / name)
                elif entries[name].is_dir():
                    inner.append((folder / name, prefix + name))
                else:
                    add(folder / name, prefix + name, name, regular=entries[name].is_file())
            folders += reversed(inner)

    for path in paths:
        if not path.exists():
            raise GraphQAError(f"{path} does not exist.")
        if path.is_dir():
            walk(path)
        else:
            found.setdefault(os.path.realpath(path), path)
    while links:
        link = links.popleft()
        try:
            mode = link.stat().st_mode
        except OSError:
            skipped[link] = "a link that leads nowhere"
            continue
        if stat.S_ISDIR(mode):
            walk(link)
        else:
            add(link, os.path.realpath(link), link.name, regular=stat.S_ISREG(mode))
    for path in paths:
        if path in skipped and path.is_file():
            del skipped[path]
    return list(found.values()), skipped


def read_passages(
    path: Path,
    *,
    encoding: str | None = None,
    max_characters: int = 1000,
    warn: Callable[[str], None] | None = None,
) -> list[Passage]:
    """A file's passages, in order. An empty file has none. Threads may call this side by side.

    Args:
        encoding: For a file that is in none of the Unicode encodings.
        max_characters: The length of a passage. Code, table rows and records may be longer.
        warn: Hears of what is left out, such as pages and records with no text.

    Raises:
        GraphQAError: If the file is unreadable, binary, encrypted, scanned, too large or of
            another kind.
    """
    check_encoding(encoding)
    _check_length(max_characters)
    try:
        passages, losses = _read(path, encoding, max_characters)
    except GraphQAError:
        raise
    except RecursionError:
        raise GraphQAError(f"{path} is nested too deeply. Save it as text.") from None
    except Unreadable as error:
        raise GraphQAError(f"{path} is {error}") from error
    except OSError as error:
        raise GraphQAError(f"{path} is {_unreadable(error)}.") from error
    except Exception as error:
        # Each parser has errors of its own, and no one file may stop the reading of the others.
        detail = one_line(f"{type(error).__name__}, {error}")[:150].rstrip(".")
        raise GraphQAError(
            f"{path} is damaged, or not what its name says: {detail}. Save it again."
        ) from error
    if warn:
        for loss in losses:
            warn(f"In {path}, {loss}.")
    return passages


def split_text(text: str, title: str = "", max_characters: int = 1000) -> list[Passage]:
    """A string's passages, cut as those of a text file are."""
    _check_length(max_characters)
    outline = read_text(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")))
    outline.title = title or outline.title
    return to_passages(outline, "", max_characters)


def keeps_lines(path: Path) -> bool:
    """Whether a file's passages are its own lines, so that a sentence's line can be counted."""
    return _KINDS.get(_suffix(path.name), "text") in ("text", "markdown", "mdx")


def describe_skipped(skipped: Mapping[Path, str]) -> list[str]:
    """A few short lines on any number of files: one for each cause, the commonest first.

    Args:
        skipped: The causes that `find_files` gives, or the messages that `read_passages` raises.
    """
    groups: dict[str, list[tuple[Path, str, str]]] = defaultdict(list)
    for path, message in skipped.items():
        worded = one_line(message.removeprefix(f"{path} is ")).removesuffix(".")
        problem, _, advice = worded.rpartition(". ") if ". " in worded else (worded, "", "")
        cause, colon, detail = problem.partition(": ")
        groups[cause].append((path, colon + detail[:200], advice and f"{advice}."))
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    lines = []
    for cause, files in ranked[:_SKIPPED_LINES]:
        path, detail, advice = files[0]
        if len(files) == 1:
            lines.append(f"Skipped {path}, which is {cause}{detail}. {advice}")
        else:
            names = some([path for path, _, _ in files])
            lines.append(f"Skipped {len(files):,} files, each {cause}: {names}. {advice}")
    if rest := [path for _, files in ranked[_SKIPPED_LINES:] for path, _, _ in files]:
        lines.append(f"Skipped {len(rest):,} more for other causes: {some(rest)}.")
    return [encodable(line.rstrip()) for line in lines]


def _suffix(name: str) -> str:
    """That of a gzipped file is the one before `.gz`, if there is one."""
    lowered = name.lower()
    stem, dot, suffix = lowered.removesuffix(".gz").rpartition(".")
    if stem:
        return dot + suffix
    return ".gz" if lowered.endswith(".gz") else ""


def _is_manifest(path: Path) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > _MANIFEST_BYTES:
            return False
        content = path.read_bytes()
        fields = json.loads(content) if b'"format_version"' in content else None
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(fields, dict) and "format_version" in fields


def _unreadable(error: OSError) -> str:
    return f"unreadable ({str(error.strerror or error).lower()})"


def _check_length(max_characters: int) -> None:
    if max_characters < 1:
        raise GraphQAError(f"A passage cannot be {max_characters} characters long. Try 1000.")


def _too_large(kind: str) -> Unreadable:
    return Unreadable(f"larger than the limit of {MAX_BYTES[kind]:,} bytes. Split it.")


def _read(path: Path, encoding: str | None, size: int) -> Reading:
    suffix, status = _suffix(path.name), path.stat()
    kind = _KINDS.get(suffix, "text")
    if suffix in _OTHER_DOCUMENTS:
        raise Unreadable(_UNSUPPORTED)
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("not a regular file.")
    if status.st_size > MAX_BYTES[kind]:
        raise _too_large(kind)
    name = path.name[:-3] if path.name.lower().endswith(".gz") else path.name
    stem = name[: len(name) - len(suffix)]
    # A parser's library is imported only once a file needs it.
    module, function = _READERS[kind][1].split(".")
    reader = getattr(import_module(f"graphqa.documents.{module}"), function)
    if kind == "sheets":
        return reader(path, stem, size)
    if kind in ("pdf", "word", "slides", "epub", "mail"):
        return _cut(reader(path), stem, size)

    def decode(encoding: str | None) -> Reading:
        with open_text(path, encoding) as file:
            lines = _lines(file, kind)
            if kind == "collection":
                return reader(lines, stem, size)
            if kind == "table":
                return reader(lines, stem, size, "\t" if suffix == ".tsv" else ",")
            return _cut(reader("".join(lines)), stem, size)

    declared = _declared_encoding(path) if kind == "html" else None
    # UTF-8 comes first: a folder's files differ, and `encoding` must not garble those.
    choices = [None, *filter(None, (declared, encoding))]
    if "2022" in (declared or ""):
        choices[:2] = declared, None  # ISO-2022 has seven bits, and so passes for UTF-8
    for choice in choices:
        try:
            return decode(choice)
        except GraphQAError as error:
            if not isinstance(error.__cause__, UnicodeDecodeError):
                raise
            refusal = error
    with open_text(path, errors="replace") as file:
        raise Unreadable("binary.") if "\0" in file.read(8192) else refusal


def _declared_encoding(path: Path) -> str | None:
    """The one that a browser would take a web page's declaration for, unless that is UTF-8."""
    from w3lib.encoding import html_body_declared_encoding

    with open_text(path, errors="replace") as file:
        declared = html_body_declared_encoding(file.read(8192))
    # The standard decodes GBK as its superset.
    return {"utf-8": None, "gbk": "gb18030"}.get(declared or "", declared)


def _cut(found: Outline | list[Outline], stem: str, size: int) -> Reading:
    """A mailbox or a workbook has an outline for each of its documents."""
    passages: list[Passage] = []
    outlines = found if isinstance(found, list) else [found]
    for outline in outlines:
        cut = to_passages(outline, stem, size)
        first = passages[-1].document + 1 if passages else 0
        passages += [replace(p, document=first + p.document) for p in cut] if first else cut
    return passages, [loss for outline in outlines for loss in outline.losses]


def _lines(file: TextIO, kind: str) -> Iterator[str]:
    """The limit holds for what a gzipped file unpacks to, too."""
    left = MAX_BYTES[kind]
    for line in iter(partial(file.readline, left + 1), ""):
        left -= len(line)
        if left < 0:
            raise _too_large(kind)
        if "\0" in line:
            raise Unreadable("binary.")
        yield line
