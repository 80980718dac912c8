"""What entities and relations are called: labels, aliases, the ends of IRIs, and concepts."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from sys import intern
from typing import NamedTuple
from unicodedata import combining, normalize
from urllib.parse import unquote

_IRI_AFTER_NAME = re.compile(r" (<[^<>\s]*:[^<>\s]*>|_:\S+)$")
_RDF = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#"
# The usual vocabularies' terms, as `term_of` spells them. An earlier label beats a later one.
_LABELS = ("preflabel", "label", "name", "fullname", "title")
_ALIASES = ("altlabel", "hiddenlabel", "alternatename", "alias", "aliases", "alsoknownas", "nick")
_WITHOUT_STROKES = str.maketrans("øØłŁđĐħĦı", "oOlLdDhHi")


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


def unaccented(text: str) -> str:
    parted = normalize("NFD", text.translate(_WITHOUT_STROKES))
    return normalize("NFC", "".join(letter for letter in parted if not combining(letter)))


def spaced(name: str) -> str:
    """`birth Place` for `birthPlace`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_iri(name))


def term_of(relation: str) -> str:
    """`subclassof` for `rdfs:subClassOf`, for its IRI, and for `subclass of`."""
    return re.sub(r"[\W_]", "", re.split("[/#:]", without_iri(relation))[-1].lower())


def named_triples(
    statements: Iterable[Triple],
    is_rdf: bool,
    left_out: Counter[str],
    aliases: list[tuple[str, str]],
) -> Iterator[Triple]:
    """Puts names in the place of RDF's terms, or of a table's ids. A label may come anywhere."""
    rows = [Triple(intern(h), intern(r), intern(t), weight) for h, r, t, weight in statements]
    if is_rdf:
        rows = _without_lists(rows)
    labels, naming = _labels(rows, is_rdf)
    if is_rdf:
        claims = {row for row in rows if row.relation.endswith("ontology#directClaim>")}
        labels |= {row.tail: labels[row.head] for row in claims if row.head in labels}
        # A name stays a triple where it is all that the file says of anything.
        spent = naming.keys() | claims if len(naming) < len({*rows}) else set()
    else:
        spent = {row for row, name in naming.items() if labels.get(row.head) == name}
    kept = [row for row in rows if row not in spent] if spent else rows
    left_out["labels, which became names"] += len(rows) - len(kept)

    nodes = {node for row in kept for node in (row.head, row.tail)}
    if is_rdf:
        literals = {node: _text(node) for node in nodes if node[0] == "@"}
        ends = _ends_of_iris(nodes - literals.keys())
        names = _distinct(ends | {n: labels[n] for n in ends if n in labels}, literals.values())
        names |= literals
        predicates = {row.relation for row in kept}
        relations = _distinct({p: labels.get(p) or _end_of_iri(p) for p in predicates}, ())
        aliases += ((spaced(end), names[n]) for n, end in ends.items() if n not in labels)
    else:
        unnamed = nodes - labels.keys()
        names = _distinct({node: labels[node] for node in nodes - unnamed}, unnamed, " <id:{}>")
        aliases += names.items()
        qualified = {node: without_iri(node) for node in unnamed if node.endswith(">")}
        uses = Counter(without_iri(node) for node in unnamed) if qualified else Counter()
        names |= {node: name for node, name in qualified.items() if uses[name] == 1}
        relations = {}
    aliases += ((name, names.get(row.head, row.head)) for row, name in naming.items())
    aliases[:] = [pair for pair in aliases if concept_of(pair[0]) != concept_of(pair[1])]
    for head, relation, tail, weight in kept:
        if name := names.get(tail, tail):
            yield Triple(names.get(head, head), relations.get(relation, relation), name, weight)
        else:
            left_out["empty literals"] += 1


def _labels(rows: Sequence[Triple], is_rdf: bool) -> tuple[dict[str, str], dict[Triple, str]]:
    """The best label of each node that has one, and the text of each row that names its head."""
    term = cache(term_of)
    found = [row for row in rows if term(row.relation) in _LABELS + _ALIASES]
    if is_rdf:
        texts = {row: _text(row.tail) for row in found if row.tail[0] == "@" and _text(row.tail)}
    else:  # `label` and `title` have other meanings, but not for an id such as `Q42`
        is_id = re.compile(r"\S*[\d:/]\S*").fullmatch
        texts = {r: r.tail for r in found if is_id(r.head) or term(r.relation) in _ALIASES}
    # A title names a book. It does not name a person, who has a name too or shares the title.
    titles = [row for row in texts if term(row.relation) == "title"]
    named = {row.head for row in texts if term(row.relation) in _LABELS[:-1]}
    shared = len({row.tail for row in titles}) < 0.8 * len(titles)
    for row in titles:
        if row.head in named or (shared and "purl.org/dc/" not in row.relation):
            del texts[row]
    best: dict[str, tuple[bool, int, bool, str]] = {}
    for row, text in texts.items():
        if term(row.relation) in _LABELS:
            language = row.tail[1:].partition(" ")[0].lower() if is_rdf else ""
            foreign = language.partition("-")[0] not in ("", "en", "mul")
            label = (foreign, _LABELS.index(term(row.relation)), language != "en", text)
            best[row.head] = min(best.get(row.head, label), label)
    return {node: label[-1] for node, label in best.items()}, texts


def _text(literal: str) -> str:
    return normalize("NFC", " ".join(literal.partition(" ")[2].split()))


def _without_lists(rows: list[Triple]) -> list[Triple]:
    """A statement about an RDF list, bag or sequence becomes one about each of its members."""
    members, rests = defaultdict(list), {}
    for row in rows:
        if row.relation.startswith((_RDF + "first>", _RDF + "_")):
            members[row.head].append(row.tail)
        elif row.relation == _RDF + "rest>":
            rests[row.head] = row.tail
    lists = {node for node in members if node.startswith("_:")}

    def unfolded(node: str) -> list[str]:
        cells: dict[str, None] = {}
        while node in lists and node not in cells:
            cells[node], node = None, rests.get(node, "")
        return [member for cell in cells for member in members[cell]] or [node]

    outside = (row for row in rows if row.head not in lists)
    return [r._replace(tail=t) for r in outside for t in unfolded(r.tail)] if lists else rows


def _end_of_iri(iri: str) -> str:
    end = unquote(re.split("[/#]", iri.strip("<>").rstrip("/#"))[-1])
    return normalize("NFC", " ".join(end.split())) or iri


def _ends_of_iris(resources: set[str]) -> dict[str, str]:
    """A slash may be a part of a name, as in `resource/AC/DC` and `resource/Wren_pump_40/12`."""
    folders = {node: node.rstrip("/>").rpartition("/")[0] for node in resources if "#" not in node}
    sizes = Counter(folders.values())
    ends = {node: _end_of_iri(node) for node in resources}
    for node, folder in folders.items():
        while folder.count("/") > 2 and sizes[parent := folder.rpartition("/")[0]]:
            part = _end_of_iri(folder)
            is_words = part != part.lower() and re.search("[_ ]", part)
            if not is_words and (part.islower() or sizes[folder] > min(sizes[parent] - 1, 3)):
                break
            ends[node], folder = f"{part}/{ends[node]}", parent
    return ends


def _distinct(names: Mapping[str, str], taken: Iterable[str], form: str = " {}") -> dict[str, str]:
    """Each node's name, followed by the node itself if something else has that name too."""
    uses = Counter(name.lower() for name in [*names.values(), *taken])
    return {
        node: name if uses[name.lower()] == 1 else name + form.format(node)
        for node, name in names.items()
    }
