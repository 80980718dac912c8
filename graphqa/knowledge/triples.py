"""Streams the triples of a table, of ConceptNet's official dump, or of an N-Triples file."""

import json
import logging
import math
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from graphqa.errors import GraphQAError
from graphqa.knowledge.columns import BadRow, Columns, find_columns, is_empty_row, stands_apart
from graphqa.runtime.progress import progress
from graphqa.storage.files import open_text

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_LINES_PER_REPORT = 100_000
_SAMPLE_LINES = 5_000
_MAX_CELL_LINES = 100

_COMMENT = re.compile(r"#(\s[^\t|;,]*|)|sep=.")
_OTHER_FORMAT = re.compile(r'\s*(\{\s*("|$)|\[\s*([\[{"]|$)|<\?xml|<rdf:|(@prefix|PREFIX) \S*: )')
_IRI = r"<[^<>\s]*>"
_NODE = rf"{_IRI}|_:\S*[^\s.]"
_STATEMENT = re.compile(
    rf'\s*({_NODE})\s*({_IRI})\s*(?:({_NODE})|"((?:[^"\\]|\\.)*+)"(?:@([\w-]+)|\^\^{_IRI})?)'
    rf"\s*(?:{_NODE})?\s*\.\s*(?:#.*)?"
)
_ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)")
_LABELS = (
    "<http://www.w3.org/2000/01/rdf-schema#label>",
    "<http://www.w3.org/2004/02/skos/core#prefLabel>",
    "<http://schema.org/name>",
    "<https://schema.org/name>",
    "<http://xmlns.com/foaf/0.1/name>",
)
_IRI_AFTER_NAME = re.compile(r" (<[^<>\s]*:[^<>\s]*>|_:\S+)$")

_Lines = Iterable[tuple[int, str]]


class Triple(NamedTuple):
    head: str
    relation: str
    tail: str
    weight: float = 1.0


def concept_spelling(word: str) -> str:
    """Lower case, with an accent and its letter as one character, however they were typed."""
    return normalize("NFC", word.lower())


def concept_of(name: str) -> str:
    """The form in which names are compared: `odo_fell` for `Odo Fell`."""
    return concept_spelling("_".join(without_iri(name).split()))


def without_iri(name: str) -> str:
    """Resources of one name are told apart as `Tarn <http://example.org/Q1>`."""
    return _IRI_AFTER_NAME.sub("", name) if ":" in name else name


def read_triples(
    path: Path,
    left_out: Counter[str],
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    *,
    conceptnet: bool = False,
) -> Iterator[Triple]:
    """Yields triples with their repeats, and counts in `left_out` the rows that give none.

    With `conceptnet`, and in the official dump, names become English concepts.
    """
    if not path.is_file():
        raise GraphQAError(f"{path} is no file. Name a file of triples.")
    lines = _lines(path, encoding)
    filled = (row for row in lines if not is_empty_row(row[1]))
    opening = list(islice(dropwhile(lambda r: _COMMENT.fullmatch(r[1]), filled), _SAMPLE_LINES))
    if not opening:
        return
    first = next((row for row in opening if not row[1].startswith("#")), opening[0])
    if _OTHER_FORMAT.match(first[1]) and "\t" not in first[1].strip():
        cause = "this is JSON, XML or Turtle. Save it as a table, a triple a row, or as N-Triples"
        raise _bad_line(path, first[0], cause)
    if _STATEMENT.fullmatch(first[1]):
        if columns:
            raise GraphQAError(f"{path} is N-Triples, whose order is fixed. Leave out --columns.")
        triples = _read_statements(path, encoding, left_out)
        if conceptnet:
            triples = (Triple(concept_of(h), r, concept_of(t)) for h, r, t, _ in triples)
    else:
        named = columns.split(",") if isinstance(columns, str) else columns or ()
        roles = [name.strip().lower() for name in named]
        triples = _read_table(path, opening, lines, roles, conceptnet, left_out)
    for triple in triples:
        if conceptnet and triple.head == triple.tail:
            left_out["self-loops"] += 1
        else:
            yield triple


def _read_table(
    path: Path,
    opening: list[tuple[int, str]],
    rest: _Lines,
    named: Sequence[str],
    conceptnet: bool,
    left_out: Counter[str],
) -> Iterator[Triple]:
    sample = [line for _, line in opening]
    try:
        columns, position = find_columns(sample, named, usual=0 if conceptnet else 1)
    except BadRow as error:
        raise _bad_line(path, opening[error.row][0], str(error)) from None
    header = None
    if position is not None:
        (number, header), opening = opening[position], opening[position + 1 :]
        title = ", and what is above it as a title" if position else ""
        logger.info("%s: took line %d as a header%s.", path, number, title)
    elif not named and columns.details is None:
        logger.info("%s has no header: took its columns as %s.", path, columns)
    elif named and stands_apart(sample, columns):
        message = "%s: took line %d as a triple, though it is unlike the rest. Remove a header."
        logger.warning(message, path, opening[0][0])

    english = conceptnet or (columns.details is not None and "/c/" in sample[-1])
    decimal_commas = _has_decimal_commas(sample, columns)
    for number, line in _rows(chain(opening, rest), columns):
        try:
            # The header comes again where several files were joined.
            if line == header or not (cells := columns.cells(line)):
                continue
            triple = _to_triple(cells, columns, english, decimal_commas)
        except ValueError as error:
            raise _bad_line(path, number, f"{error}. Mend or remove the line") from None
        if triple is None:
            left_out["not between English concepts"] += 1
        else:
            yield triple


def _rows(lines: Iterator[tuple[int, str]], columns: Columns) -> _Lines:
    """Joins the lines of a quoted cell, unless each of them is a whole row by itself."""
    ahead: deque[tuple[int, str]] = deque()
    while row := ahead.popleft() if ahead else next(lines, None):
        number, line = row
        if line.count('"') % 2 and columns.details is None:
            ahead.extend(islice(lines, _MAX_CELL_LINES - len(ahead)))
            parts = [line]
            for _, part in ahead:
                parts.append(part)
                if part.count('"') % 2:
                    break
            if columns.is_one_row(parts):
                line = " ".join([line, *(ahead.popleft()[1] for _ in parts[1:])])
        yield number, line


def _to_triple(
    cells: list[str], columns: Columns, english: bool, decimal_commas: bool
) -> Triple | None:
    # Checked before the language, since a dump that was cut short may end in any language.
    details = columns.details if english else None
    if details is not None and not cells[details].rstrip().endswith("}"):
        raise ValueError(f"the JSON in column {details + 1} is cut short")
    read = _concept if english else _name
    if (head := read(cells[columns.head], "head")) is None:
        return None
    if (tail := read(cells[columns.tail], "tail")) is None:
        return None
    relation = cells[columns.relation].strip()
    if english and relation.startswith(("/r/", "/R/")):
        relation = relation[len("/r/") :].rstrip("/")
    weight = 1.0
    if columns.weight is not None:
        weight = _weight(cells[columns.weight].strip() or "1", decimal_commas)
    elif details is not None:
        try:
            written = json.loads(cells[details]).get("weight", 1)
        except (ValueError, RecursionError):
            raise ValueError(f"column {details + 1} is not valid JSON") from None
        weight = _weight(str(written), False)
    return Triple(head, _name(relation, "relation"), tail, weight)


def _name(cell: str, column: str) -> str:
    if not (name := cell.strip()):
        raise ValueError(f"the {column} is empty")
    # Text copied from a page has spaces that only look like the plain one.
    return name if name.isascii() else normalize("NFC", re.sub(r"\s", " ", name))


def _concept(cell: str, column: str) -> str | None:
    """`ice_cream` for `Ice cream` or `/c/en/ice_cream/n`; None for another language or a link."""
    name = cell.strip().lower()
    if name.startswith("/c/en/"):
        name = name.split("/")[3]
    elif name.startswith(("/c/", "http://", "https://")):
        return None
    if not name:
        raise ValueError(f"the {column} is empty")
    return concept_spelling("_".join(name.split()))


def _weight(written: str, decimal_commas: bool) -> float:
    try:
        weight = float(written.replace(",", ".") if decimal_commas else written)
    except ValueError:
        weight = math.nan
    if not math.isfinite(weight):
        raise ValueError(f"the weight {written!r:.40} is not plainly a number such as 1.5")
    return weight


def _has_decimal_commas(sample: Sequence[str], columns: Columns) -> bool:
    """Whether a weight has a comma that cannot part thousands, as that of `1,500` can."""
    if columns.weight is None:
        return False
    for line in sample:
        try:
            weight = columns.cells(line)[columns.weight].strip()
        except (ValueError, IndexError):  # it is reported when its turn comes
            continue
        if re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))", weight):
            return True
    return False


class _Statement(NamedTuple):
    subject: str
    predicate: str
    object: str
    is_literal: bool
    language: str


def _read_statements(path: Path, encoding: str | None, left_out: Counter[str]) -> Iterator[Triple]:
    """A resource is named by its label, which may come anywhere, so the file is read twice."""
    nodes, predicates = set(), set()
    labels: dict[str, tuple[bool, int, str]] = {}
    for subject, predicate, object, is_literal, language in _statements(path, encoding):
        nodes.update([subject] if is_literal else [subject, object])
        predicates.add(predicate)
        if is_literal and object and predicate in _LABELS:
            foreign = language.lower().partition("-")[0] not in ("", "en")
            label = (foreign, _LABELS.index(predicate), object)
            labels[subject] = min(labels.get(subject, label), label)
    label_of = {node: label for node, (_, _, label) in labels.items()}
    names, relations = _names(nodes, label_of), _names(predicates, label_of)
    for subject, predicate, object, is_literal, _ in _statements(path, encoding):
        if is_literal and not object:
            left_out["empty literals"] += 1
        elif is_literal and predicate in _LABELS and object == label_of[subject]:
            left_out["labels, which became names"] += 1
        else:
            tail = object if is_literal else names[object]
            yield Triple(names[subject], relations[predicate], tail)


def _names(resources: Iterable[str], labels: Mapping[str, str]) -> dict[str, str]:
    """Each one's label or the last part of its IRI, followed by the IRI if another has it too."""
    names = {}
    for resource in resources:
        last = re.split("[/#]", resource.strip("<>").rstrip("/#"))[-1]
        name = labels.get(resource) or unquote(last)
        names[resource] = normalize("NFC", " ".join(name.split()) or resource)
    uses = Counter(name.lower() for name in names.values())
    return {r: name if uses[name.lower()] == 1 else f"{name} {r}" for r, name in names.items()}


def _statements(path: Path, encoding: str | None) -> Iterator[_Statement]:
    for number, line in _lines(path, encoding):
        if line.lstrip().startswith("#"):
            continue
        try:
            if not (parts := _STATEMENT.fullmatch(line)):
                raise ValueError(f"{line!r:.80} is no N-Triples statement")
            subject, predicate, node, text, language = map(_unescaped, parts.groups(""))
        except ValueError as error:
            raise _bad_line(path, number, f"{error}. Mend or remove the line") from None
        object = node or normalize("NFC", text.strip())
        yield _Statement(subject, predicate, object, not node, language)


def _unescaped(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1]
        return chr(int(code[1:], 16)) if code[1:] else " " if code in "tnrf" else code

    if "\\" not in text:
        return text
    try:  # Java writes a character past U+FFFF as two surrogates.
        return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        raise ValueError(f"an escape in {text!r:.60} stands for no character") from None


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number and without its line end."""
    with open_text(path, encoding) as file, progress("Reading rows") as advance:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            line = line.removesuffix("\n").removeprefix("\ufeff")  # joined files have several
            if len(line) > MAX_LINE_CHARACTERS:
                limit = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise _bad_line(path, number, f"{limit}. Put one triple on each line")
            if number % _LINES_PER_REPORT == 0:
                advance(_LINES_PER_REPORT)
            if line and not line.isspace():
                yield number, line


def _bad_line(path: Path, number: int, cause: str) -> GraphQAError:
    return GraphQAError(f"{path}, line {number}: {cause}.")
