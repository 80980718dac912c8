"""Reads RDF through pyoxigraph.

A term comes out as `<iri>`, as `_:b1`, or as a literal's language and text: `@en Tarn`, `@ 1931`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyoxigraph
from pyoxigraph import BlankNode, NamedNode, RdfFormat

from graphqa.errors import GraphQAError
from graphqa.knowledge.naming import Triple
from graphqa.storage.files import open_text

_OPENING = 100_000
_NODE = r"(<[^<>\s]*>|_:\S+)"
_IRI = re.compile(r"<[^<>\s]*:[^<>\s]*>|(https?://|urn:)[^<>\s]+")
_COMMENTS = re.compile(r"(\s*#.*)*\s*")
# TriG holds Turtle, which holds N-Triples.
_OPENINGS = [
    (rf'{_NODE}\s*<\S*>\s*({_NODE}|".*"\S*)\s*{_NODE}\s*\.', RdfFormat.N_QUADS),
    (r"(?i)@?(prefix\s+\S*:|base)\s*<", RdfFormat.TRIG),
    (rf"(<<.*>>|{_NODE})\s*(<\S*>|a\s|\{{)(?s:.*?)[\s>\"]\.(\s|$)", RdfFormat.TRIG),
    (r"<\?xml|<!DOCTYPE|<!--|<(\w+:)?RDF\s", RdfFormat.RDF_XML),
    (r'(\[\s*)?\{\s*"', RdfFormat.JSON_LD),
]
_SUFFIXES = {".nt": RdfFormat.TRIG, ".ttl": RdfFormat.TRIG, ".n3": RdfFormat.N3}
_SUFFIXES |= {".trig": RdfFormat.TRIG, ".nq": RdfFormat.N_QUADS}
# Nothing is fetched, and this context does little more than name its vocabulary.
_SCHEMA_CONTEXT = re.compile(r'("@context"\s*:\s*\[?\s*)"https?:\\?/\\?/schema\.org\\?/?"')


def rdf_syntax(path: Path, encoding: str | None) -> RdfFormat | None:
    """By how the file opens, or else by its name."""
    with open_text(path, encoding) as file:
        opening = _COMMENTS.sub("", file.read(_OPENING), count=1)[:2_000]
    found = next((syntax for pattern, syntax in _OPENINGS if re.match(pattern, opening)), None)
    if found == RdfFormat.JSON_LD and "\t" in opening.partition("\n")[0].strip():
        found = None
    named = _SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    return named if named == RdfFormat.N3 else found or named


def read_rdf(
    path: Path, syntax: RdfFormat, encoding: str | None, left_out: Counter[str]
) -> Iterator[Triple]:
    """The statements of all the file's graphs. Those about quoted triples are counted."""
    blanks: dict[str, str] = {}  # the parser names them at random
    quoted = set()

    def spelled(term: Any) -> str:
        if isinstance(term, BlankNode):
            return blanks.setdefault(term.value, f"_:b{len(blanks) + 1}")
        return _spelled(term)

    with open_text(path, encoding) as file:
        source: Any = file
        if syntax in (RdfFormat.JSON_LD, RdfFormat.RDF_XML):
            source = _without_references(file.read(), path)
        try:
            for quad in pyoxigraph.parse(source, syntax, base_iri="file:///", lenient=True):
                subject, object = spelled(quad.subject), quad.object
                if isinstance(object, pyoxigraph.Triple):
                    quoted.add(subject)
                elif subject in quoted or (
                    syntax == RdfFormat.N3 and isinstance(quad.graph_name, BlankNode)
                ):
                    left_out["statements about quoted triples"] += 1
                else:
                    yield Triple(subject, _spelled(quad.predicate), spelled(object))
        except SyntaxError as error:
            where = f", line {error.lineno}" if error.lineno else ""
            name = "Turtle or N-Triples" if syntax == RdfFormat.TRIG else syntax.name
            cause = error.msg.split(": ", bool(where))[-1]
            raise GraphQAError(f"{path}{where}: this is not valid {name}: {cause:.300}") from None


def is_iri(cell: str) -> bool:
    return bool(_IRI.fullmatch(cell))


def term_of_cell(cell: str) -> str:
    """SPARQL writes terms to TSV as Turtle does, and to CSV as bare text."""
    if is_iri(cell):
        return f"<{cell.strip('<>')}>"
    if cell.startswith("_:"):
        return cell
    if re.fullmatch(r'".*"(@[\w-]+|\^\^<\S+>)', cell):
        try:
            [quad] = pyoxigraph.parse(f"<a:> <a:> {cell} .", RdfFormat.TURTLE, lenient=True)
        except SyntaxError:
            raise ValueError(f"{cell!r:.80} is no RDF literal") from None
        return _spelled(quad.object)
    return f"@ {cell}"


def _spelled(term: Any) -> str:
    if isinstance(term, NamedNode):
        return f"<{term.value}>"
    return f"@{term.language or ''} {term.value}"


def _without_references(text: str, path: Path) -> str:
    """JSON-LD or XML that needs nothing from elsewhere. It has been decoded already."""
    if text.lstrip().startswith("<"):
        if len(re.findall(r"<!ENTITY[^>]*&\w+;[^>]*&\w+;", text)) > 1:  # they grow exponentially
            raise GraphQAError(f"{path} has XML entities that repeat others. Save it as Turtle.")
        return re.sub(r"<\?xml[^>]*>", "", text, count=1)
    if not re.search(r'"@(context|id|graph)"', text):
        raise GraphQAError(
            f"{path}, line 1: this is JSON, but not JSON-LD. Save it as a table, a triple a row."
        )
    return _SCHEMA_CONTEXT.sub(r'\1{"@vocab": "https://schema.org/"}', text)
