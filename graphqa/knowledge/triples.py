"""Streams the triples of a table, of ConceptNet's official dump, or of an RDF file."""

import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from unicodedata import normalize
from urllib.parse import quote

from graphqa.errors import GraphQAError
from graphqa.knowledge.columns import BadRow, Columns, find_columns, stands_apart
from graphqa.knowledge.naming import Triple, concept_of, concept_spelling, named_triples
from graphqa.knowledge.rdf import is_iri, rdf_syntax, read_rdf, term_of_cell
from graphqa.runtime.progress import progress
from graphqa.storage.files import open_text
from graphqa.text.tables import BadTable, Table

logger = logging.getLogger(__name__)

MAX_LINE_CHARACTERS = 1_000_000
_LINES_PER_REPORT = 100_000
_SAMPLE_ROWS = 5_000

_COMMENT = re.compile(r"#(\s[^\t|;,]*|)\s*")
_ID_SPACE = re.compile(r".*_ID\((.+)\)", re.IGNORECASE)


def read_triples(
    path: Path,
    left_out: Counter[str],
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    conceptnet: bool = False,
    aliases: list[tuple[str, str]] | None = None,
) -> Iterator[Triple]:
    """Yields triples with their repeats, and counts in `left_out` the rows that give none.

    With `conceptnet`, and in the official dump, names become English concepts. `aliases` is given
    each alias with its entity's name.
    """
    if not path.is_file():
        raise GraphQAError(f"{path} is no file. Name a file of triples.")
    if syntax := rdf_syntax(path, encoding):
        if columns:
            raise GraphQAError(f"{path} is RDF, whose order is fixed. Leave out --columns.")
        triples, is_rdf = read_rdf(path, syntax, encoding, left_out), True
    else:
        named = columns.split(",") if isinstance(columns, str) else columns or ()
        roles = [name.strip().lower() for name in named]
        triples, is_rdf = _read_table(path, encoding, roles, conceptnet, left_out)
    if is_rdf or not conceptnet:
        triples = named_triples(triples, is_rdf, left_out, [] if aliases is None else aliases)
    if is_rdf and conceptnet:
        triples = (Triple(concept_of(h), r, concept_of(t), weight) for h, r, t, weight in triples)
    for triple in triples:
        if conceptnet and triple.head == triple.tail:
            left_out["self-loops"] += 1
        else:
            yield triple


def _read_table(
    path: Path, encoding: str | None, named: Sequence[str], conceptnet: bool, left_out: Counter[str]
) -> tuple[Iterator[Triple], bool]:
    """The triples, and whether they are RDF's, as in the results of a SPARQL query."""
    table = Table(_lines(path, encoding))

    def checked_rows() -> Iterator[tuple[int, list[str]]]:
        try:
            yield from table
        except BadTable as error:
            raise GraphQAError(f"{path}: {error}. Mend or remove the line.") from None

    rows = checked_rows()
    if not (opening := list(islice(rows, _SAMPLE_ROWS))):
        return iter(()), False
    sample = [cells for _, cells in opening]
    try:
        columns, position = find_columns(sample, table.separator, named, usual=int(not conceptnet))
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

    whole = [cells for _, cells in opening if len(cells) >= columns.count]
    is_rdf = bool(whole) and all(is_iri(row[columns.relation]) for row in whole if row != header)
    is_dump = columns.details is not None and "/c/" in "".join(sample[-1])
    english = not is_rdf and (conceptnet or is_dump)
    decimal_commas = _has_decimal_commas(whole, columns)
    spaces = _id_spaces(header, columns)

    def triples() -> Iterator[Triple]:
        for number, cells in chain(opening, rows):
            if cells == header:  # it comes again where several files were joined
                continue
            try:
                columns.check(cells)
                for place, space in spaces.items():
                    cells[place] = _in_space(cells[place], space, conceptnet)
                triple = _to_triple(cells, columns, english, decimal_commas)
                if triple and is_rdf:
                    head, relation, tail = map(term_of_cell, triple[:3])
                    triple = Triple(head, relation, tail, triple.weight)
            except ValueError as error:
                raise _bad_line(path, number, f"{error}. Mend or remove the line") from None
            if triple is None:
                left_out["not between English concepts"] += 1
            else:
                yield triple

    return triples(), is_rdf


def _id_spaces(header: list[str] | None, columns: Columns) -> dict[int, str]:
    """By column, the kinds of thing that Neo4j numbers apart: Person 1 is not Film 1."""
    places = (columns.head, columns.tail) if header else ()
    spaces = {p: found[1] for p in places if header and (found := _ID_SPACE.fullmatch(header[p]))}
    return {} if len(spaces) == 2 and len({*spaces.values()}) == 1 else spaces


def _in_space(id: str, space: str, conceptnet: bool) -> str:
    if id.isdigit() or conceptnet:
        return id and f"{space} {id}"
    return id and f"{id} <{quote(space)}:{quote(id)}>"


def _to_triple(
    cells: list[str], columns: Columns, english: bool, decimal_commas: bool
) -> Triple | None:
    # Checked before the language, since a dump that was cut short may end in any language.
    details = columns.details if english else None
    if details is not None and not cells[details].endswith("}"):
        raise ValueError(f"the JSON in column {details + 1} is cut short")
    read = _concept if english else _name
    if (head := read(cells[columns.head], "head")) is None:
        return None
    if (tail := read(cells[columns.tail], "tail")) is None:
        return None
    relation = cells[columns.relation]
    if english and relation.startswith(("/r/", "/R/")):
        relation = relation[len("/r/") :].rstrip("/")
    weight = 1.0
    if columns.weight is not None:
        weight = _weight(cells[columns.weight] or "1", decimal_commas)
    elif details is not None:
        try:
            written = json.loads(cells[details]).get("weight", 1)
        except (ValueError, RecursionError):
            raise ValueError(f"column {details + 1} is not valid JSON") from None
        weight = _weight(str(written), False)
    return Triple(head, _name(relation, "relation"), tail, weight)


def _name(cell: str, column: str) -> str:
    if not cell:
        raise ValueError(f"the {column} is empty")
    # Text copied from a page has spaces that only look like the plain one.
    return normalize("NFC", cell if cell.isprintable() else re.sub(r"\s", " ", cell))


def _concept(cell: str, column: str) -> str | None:
    """`ice_cream` for `Ice cream` or `/c/en/ice_cream/n`; None for another language or a link."""
    name = cell.lower()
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


def _has_decimal_commas(rows: Sequence[list[str]], columns: Columns) -> bool:
    """Whether a weight has a comma that cannot part thousands, as that of `1,500` can."""
    weights = () if columns.weight is None else (row[columns.weight] for row in rows)
    return any(re.fullmatch(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))", weight) for weight in weights)


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Comments at the top become blank lines, and so do the rules of a Markdown table."""
    at_top = True
    with open_text(path, encoding) as file, progress("Reading rows") as advance:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            line = line.removeprefix("\ufeff")  # joined files have several
            if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                limit = f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
                raise _bad_line(path, number, f"{limit}. Put one triple on each line")
            if number % _LINES_PER_REPORT == 0:
                advance(_LINES_PER_REPORT)
            if not line.strip(" -:|\t,;\n") or (at_top and _COMMENT.fullmatch(line)):
                yield "\n"
            else:
                at_top = False
                yield line


def _bad_line(path: Path, number: int, cause: str) -> GraphQAError:
    return GraphQAError(f"{path}, line {number}: {cause}.")
