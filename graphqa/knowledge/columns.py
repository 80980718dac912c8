"""Which column of a table of triples holds what. Where that is in doubt, the user is asked."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from graphqa.text.tables import SEPARATORS

_MAX_TITLE_LINES = 10
ROLES = ("head", "relation", "tail")

# A role's headings come in ranks, the surest first: `source` is often where a triple came from.
_HEADINGS = {
    "head": "head subject, start subj src arg1 concept1 entity1 node1 word1 term1 h s e1, "
    "source from",
    "relation": "relation predicate, relations rel relationship relationtype pred property "
    "edgetype r p, edge label type",
    "tail": "tail object, end obj dst arg2 concept2 entity2 node2 word2 term2 t o e2, target to",
    "weight": "weight, score confidence",
    "details": "json info data metadata details",
}
_ROLE_OF_HEADING = {
    word: (role, rank)
    for role, ranks in _HEADINGS.items()
    for rank, words in enumerate(ranks.split(","))
    for word in words.split()
}
_HEADING_ENDING = re.compile(r"(?<=..)(concept|entity|node|name|uri|iri|label|id)$")
_CONCEPTNET_RELATION = re.compile(
    "/r/.+|dbpedia/.+|(not)?(antonym|atlocation|capableof|causes|causesdesire|createdby|definedas|"
    "derivedfrom|desires|distinctfrom|entails|etymologically.+|formof|hasa|hascontext|hasproperty|"
    "has(first|last)?subevent|hasprerequisite|instanceof|isa|locatednear|madeof|mannerof|partof|"
    "motivatedbygoal|receivesaction|relatedto|similarto|symbolof|synonym|usedfor)",
    re.IGNORECASE,
)
# Such as `born_in`, `hasPart` and `/film/film/genre`, once their words are parted by spaces.
_RELATION_PHRASE = re.compile(
    r"(has|is|was) .+|.+ (as|at|by|for|from|in|of|on|to|with)|(/[a-z .]{2,}){3,}"
)
_NAME_THE_COLUMNS = "Say what each column holds, such as --columns head,relation,tail"


class BadRow(ValueError):
    """What is wrong with a table, at one of the rows that were given."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


@dataclass(frozen=True)
class Columns:
    """Positions in a row of `count` cells. `details` is the dump's JSON, which holds a weight."""

    separator: str
    count: int
    head: int
    relation: int
    tail: int
    weight: int | None = None
    details: int | None = None

    def check(self, cells: list[str]) -> None:
        """Raises `ValueError` for a malformed row."""
        if len(cells) < self.count or any(cells[self.count :]):
            raise ValueError(
                f"expected {self.count} columns parted by {SEPARATORS[self.separator]} and found "
                f"{_count_filled(cells)} in {self.separator.join(cells)!r:.80}"
            )

    def __str__(self) -> str:
        return ", ".join(sorted(ROLES, key=lambda role: getattr(self, role)))


def find_columns(
    rows: Sequence[list[str]], separator: str, named: Sequence[str], usual: int
) -> tuple[Columns, int | None]:
    """The columns of a table that opens with `rows`, and which of those is its header.

    Args:
        named: What the user said: each column's role, or the headings of head, relation and tail.
        usual: Where the relation stands in most files of this kind.
    """
    by_role = {*ROLES} <= {*named} <= {*ROLES, "weight", "skip"}
    header, positions = _find_header(rows, () if by_role else named, strict=not named)
    if by_role:
        positions = {role: place for place, role in enumerate(named) if role != "skip"}
        if len(positions) + named.count("skip") < len(named):
            raise BadRow(0, "--columns gives one role to two columns. Call one of them `skip`")
    elif named and header is None:
        raise BadRow(
            0,
            f"--columns {','.join(named)} names no three headings of the file. Give each column's "
            "role (head, relation, tail, weight or skip), or the headings of head, relation, tail",
        )
    if header is not None:
        count = len(named) if by_role else _count_filled(rows[header])
        columns = Columns(separator, count, **positions)
        _check_title(rows, header, columns)
        return columns, header
    if by_role:
        return Columns(separator, len(named), **positions), None

    columns = _columns_of_rows(rows, separator, usual)
    if stands_apart(rows, columns):
        raise BadRow(
            0,
            f"{separator.join(rows[0])!r:.80} may be a title or a header, since it is unlike the "
            "rows below it. Remove a title; for a header, give --columns its headings of head, "
            f"relation and tail; for a triple, pass --columns {str(columns).replace(' ', '')}",
        )
    return columns, None


def stands_apart(rows: Sequence[list[str]], columns: Columns) -> bool:
    """Whether the first row shares no name with the others, and its relation is unlike theirs."""
    places = [getattr(columns, role) for role in ROLES]
    triples = [[row[p] for p in places] for row in rows if len(row) >= columns.count]
    if len(triples) < 3 or _is_relation(triples[0][1]):
        return False
    first, *others = triples
    if not {*first}.isdisjoint(name for triple in others for name in triple):
        return False
    relations = Counter(relation for _, relation, _ in others)
    spaced = " " in first[1] and not any(" " in relation for relation in relations)
    return spaced or min(relations.values()) > 1 or all(map(_is_relation, relations))


def _find_header(
    rows: Sequence[list[str]], headings: Sequence[str], strict: bool
) -> tuple[int | None, dict[str, int]]:
    for number, row in enumerate(rows[: _MAX_TITLE_LINES + 1]):
        cells = [cell.lower() for cell in row]
        if headings:
            if len({*headings}) == len(headings) == len(ROLES) and {*headings} <= {*cells}:
                return number, dict(zip(ROLES, map(cells.index, headings), strict=True))
        elif claims := _claims(cells, rows[number + 1 :]):
            for role, places in claims.items():
                if strict and role in ROLES and len(places) > 1:
                    rivals = " or ".join(repr(row[place]) for place in places)
                    raise BadRow(number, f"the {role} may be {rivals}. {_NAME_THE_COLUMNS},skip")
            positions = {role: places[0] for role, places in claims.items()}
            if strict and (len({*positions.values()}) < len(positions) or {*ROLES} - {*positions}):
                cause = "the header lacks a head or a tail that graphqa knows"
                raise BadRow(number, f"{cause}. {_NAME_THE_COLUMNS}")
            return number, positions
    return None, {}


def _claims(cells: Sequence[str], below: Sequence[list[str]]) -> dict[str, list[int]]:
    """For each role, the cells with the surest heading for it. Nothing if this is no header."""
    ranked: dict[str, dict[float, list[int]]] = {}
    for place, cell in enumerate(cells):
        word = re.sub(r"\(.*\)|[\W_]", "", cell)  # as in Neo4j's `:START_ID(Person)`
        for penalty, heading in [(0, word), (0.5, _HEADING_ENDING.sub("", word))]:
            if heading in _ROLE_OF_HEADING:
                role, rank = _ROLE_OF_HEADING[heading]
                ranked.setdefault(role, {}).setdefault(rank + penalty, []).append(place)
                break
    claims = {role: ranks[min(ranks)] for role, ranks in ranked.items()}
    if "relation" not in claims or _count_filled(cells) < 3:
        return {}
    place = claims["relation"][0]
    sure = cells[place] in ("relation", "predicate", "relationship")
    # `r` and `type` are also relations' own names, and then they come again in other rows.
    again = (row for row in below if row[place:] and row[place].lower() == cells[place])
    if not sure and any([cell.lower() for cell in row] != cells for row in again):
        return {}
    known = {places[0] for role, places in claims.items() if role not in ("head", "tail")}
    others = [[place] for place, cell in enumerate(cells) if cell and place not in known]
    if sure and len(others) == 2:  # whatever those two are called
        if claims.get("head") == others[1] or claims.get("tail") == others[0]:
            others.reverse()
        return {"head": others[0], "tail": others[1]} | claims
    return claims if sure or claims.keys() >= {*ROLES} else {}


def _check_title(rows: Sequence[list[str]], header: int, columns: Columns) -> None:
    relations = [
        row[columns.relation] if _count_filled(row) == columns.count else None for row in rows
    ]
    for number, relation in enumerate(relations[:header]):
        if relation and (relation in relations[header + 1 :] or _is_conceptnets(relation)):
            raise BadRow(number, "this seems a triple, but a header follows. Put the header first")


def _columns_of_rows(rows: Sequence[list[str]], separator: str, usual: int) -> Columns:
    count = _count_filled(rows[0])
    if count == 5 and rows[0][0].lower().startswith("/a/"):
        return Columns(separator, count, relation=1, head=2, tail=3, details=4)
    if count < 3:
        raise BadRow(
            0,
            f"expected 3 columns parted by tabs, bars, semicolons or commas, and found {count} in "
            f"{separator.join(rows[0])!r:.80}. Mend or remove the line",
        )
    if count == 3 and any(_count_filled(row) == 4 for row in rows) and len(rows[0]) > 3:
        count = 4  # the first row's weight is left blank
    numbered = len(rows) > 1 and all(row[0].isdigit() for row in rows)
    weighted = count == 4 and not numbered and re.fullmatch(r"[\d\s.,eE+-]*", rows[0][3])
    if count > 3 and not weighted:
        cause = f"there are {count} columns and no header that graphqa knows"
        raise BadRow(0, f"{cause}. {_NAME_THE_COLUMNS}" + ",skip" * (count - 3))
    values = [[row[place] for row in rows if len(row) >= 3] for place in range(3)]
    relation = _relation_column(values, usual)
    if relation is None:
        cause = f"it is not certain which column of {separator.join(rows[0])!r:.80} is the relation"
        raise BadRow(0, f"{cause}. {_NAME_THE_COLUMNS}" + ",weight" * (count - 3))
    head, tail = (place for place in range(3) if place != relation)
    return Columns(separator, count, head, relation, tail, 3 if weighted else None)


def _relation_column(columns: Sequence[list[str]], usual: int) -> int | None:
    """Relations are worded as relations, are no heads or tails, and are few."""
    names = [set(column) for column in columns]
    for test in (_is_conceptnets, _is_relation):
        shares = [sum(map(test, distinct)) / len(distinct) for distinct in names]
        if max(shares) >= 1 / 3 and sorted(shares)[1] <= max(shares) / 3:
            worded = {shares.index(max(shares))}
            break
    else:
        worded = set()
    # Heads come again as tails, so the relation is the third column beside the two that overlap.
    overlaps = {3 - a - b: len(names[a] & names[b]) for a, b in combinations(range(3), 2)}
    apart = {
        place
        for place, overlap in overlaps.items()
        if overlap > 10 * (sum(overlaps.values()) - overlap)
        and (place == 1 or len(names[place]) == min(map(len, names)))
    }
    if places := worded | apart:
        return places.pop() if len(places) == 1 else None
    # A table of few heads, or of few values, also has a column with few names.
    for place, factor, least in [(1, 2, 4), (usual, 3, 12)]:
        others = min(len(distinct) for other, distinct in enumerate(names) if other != place)
        if factor * len(names[place]) <= others and len(columns[place]) >= least:
            return place
    return None


def _is_conceptnets(name: str) -> bool:
    return bool(_CONCEPTNET_RELATION.fullmatch(name))


def _is_relation(name: str) -> bool:
    spaced = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name[:200]).lower()
    return _is_conceptnets(name) or bool(_RELATION_PHRASE.fullmatch(spaced))


def _count_filled(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)
