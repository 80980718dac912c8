"""An explanation as one self-contained page. The templates escape all that they are given."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from graphqa.example import canonical
from graphqa.explain.explanation import Explanation, Node
from graphqa.explain.markup import marked_up, plain
from graphqa.models.base import Highlight
from graphqa.text.tokens import tokenize

_MOST_COLUMNS, _MOST_ROWS, _LISTED = 40, 60, 8
_STEP, _LEFT, _TOP, _RIGHT = 19, 200, 135, 100
_MOST_TRIPLES, _HOP_WIDTH, _NAME_WIDTH, _ROW_HEIGHT = 40, 300, 150, 34

TEMPLATES = Environment(
    loader=PackageLoader("graphqa.explain"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["LISTED"] = _LISTED
TEMPLATES.filters |= {"marked_up": marked_up, "plain": plain}


def render(explanation: Explanation) -> str:
    example, trace = explanation.example, explanation.trace
    nodes, highlights = defaultdict(list), defaultdict(list)
    for node in explanation.nodes:
        nodes[node.doc].append(node)
    peak = max((own.weight for own in trace.text), default=0) or 1
    for own in trace.text:
        highlights[own.doc].append(own._replace(weight=own.weight / peak))
    expected: dict[str, float] = defaultdict(float)
    for doc, start, end, probability in trace.prior:
        expected[example.documents[doc].content[start:end]] += probability
    return TEMPLATES.get_template("example.html").render(
        **vars(explanation),
        question=example.question,
        question_weights=list(zip(tokenize(example.question).words, trace.question, strict=False)),
        names={node.entity: node.name for node in explanation.nodes},
        expected=Counter(expected).most_common(_LISTED),
        grid=_grid(explanation),
        walks=_walks(explanation),
        documents={
            doc: list(_runs(example.documents[doc].content, nodes[doc], highlights[doc]))
            for doc in [*explanation.chain, *range(len(example.documents))]
        },
    )


def _runs(
    text: str, nodes: list[Node], highlights: list[Highlight]
) -> Iterator[tuple[str, Node | None, float]]:
    """Mentions may nest and overlap, so each character is given one mention and one weight."""
    owners: list[Node | None] = [None] * len(text)
    weights = [0.0] * len(text)
    for node in sorted(nodes, key=lambda node: (node.is_answer, node.end - node.start)):
        owners[node.start : node.end] = [node] * (node.end - node.start)
    for _, start, end, weight in sorted(highlights, key=lambda own: own.weight):
        weights[start:end] = [round(weight, 2)] * (end - start)
    at = 0
    for (owner, weight), run in groupby(zip(owners, weights, strict=False)):
        length = sum(1 for _ in run)
        yield text[at : at + length], owner, weight
        at += length


def _grid(explanation: Explanation) -> dict[str, Any]:
    """The entity graph with a row for each document and a column for each entity.

    Both edge types are cliques, so a row's line stands for all its *within* edges and a column's
    for all its *cross* edges. Hundreds of nodes stay readable where their edges would be a blot.
    """
    nodes, chain, links = explanation.nodes, explanation.chain, explanation.links
    counts = Counter((node.doc, node.entity) for node in nodes)
    documents_of = defaultdict(list)
    for doc, entity in counts:
        documents_of[entity].append(doc)
    named = {node.entity: node for node in reversed(nodes)}
    scores, choices = explanation.prediction.scores or {}, explanation.example.choices
    listed = sorted(scores, key=scores.__getitem__, reverse=True)[:_LISTED]
    merit = {choices.index(canonical(name)): len(listed) - at for at, name in enumerate(listed)}

    def importance(entity: int) -> tuple[int, ...]:
        node, spread = named[entity], len(documents_of[entity])
        return (entity in links, node.is_answer, merit.get(entity, 0), node.in_question, spread)

    columns = sorted(named, key=importance, reverse=True)[:_MOST_COLUMNS]
    rows = list(dict.fromkeys([*chain, *(node.doc for node in nodes)]))[:_MOST_ROWS]
    x = {entity: _LEFT + _STEP * (column + 1) for column, entity in enumerate(columns)}
    y = {doc: _TOP + _STEP * (row + 1) for row, doc in enumerate(rows)}
    cells = {(doc, entity): n for (doc, entity), n in counts.items() if doc in y and entity in x}
    right = _LEFT + _STEP * (len(columns) + 1)

    lines = [("within", _LEFT + _STEP // 2, top, right - _STEP // 2, top) for top in y.values()]
    for entity, left in x.items():
        heights = [y[doc] for doc in documents_of[entity] if doc in y] or [_TOP]
        lines.append(("guide", left, _TOP + 4, left, min(heights)))
        lines.append(("cross", left, min(heights), left, max(heights)))
    # The chain runs along each of its documents, and down each entity that leads to the next.
    answer = next((node.entity for node in nodes if node.is_answer), -1)
    for doc, arrival, departure in zip(
        chain[:_MOST_ROWS], [-1, *links], [*links, -1], strict=False
    ):
        stops = [x[entity] for entity in (arrival, departure, answer) if (doc, entity) in cells]
        stops += [_LEFT] * (arrival not in x or not stops)
        lines.append(("chain", min(stops), y[doc], max(stops), y[doc]))
    for entity, upper, lower in zip(links, chain, chain[1:_MOST_ROWS], strict=False):
        if entity in x:
            lines.append(("chain", x[entity], y[upper], x[entity], y[lower]))
    return {
        "x": x,
        "y": y,
        "named": named,
        "roles": {named[entity].role for entity in columns},
        "unmentioned": [name for name in listed if choices.index(canonical(name)) not in named],
        "lines": lines,
        "dots": [(*cell, n, min(2 + 1.8 * math.sqrt(n), 8)) for cell, n in cells.items()],
        "undrawn": Counter(node.doc for node in nodes if node.entity not in x),
        "drawn": sum(cells.values()),
        "top": _TOP,
        "right": right,
        "size": (right + _RIGHT, _TOP + _STEP * (len(rows) + 1)),
    }


def _walks(explanation: Explanation) -> dict[str, Any]:
    """The triples behind the answers, with a column for each distance from the question."""
    triples = (explanation.prediction.triples or ())[:_MOST_TRIPLES]
    hops: dict[str, int] = {}
    for head, _, tail in triples:  # they come in the order in which they were walked
        if head not in hops and tail not in hops:
            hops[tail if tail in explanation.starts else head] = 0
        hop = min(hops.get(head, _MOST_TRIPLES), hops.get(tail, _MOST_TRIPLES)) + 1
        hops |= {name: hop for name in (head, tail) if name not in hops}
    rows: Counter[int] = Counter()
    places = {}
    for name, hop in hops.items():
        rows[hop] += 1
        places[name] = (hop * _HOP_WIDTH + _NAME_WIDTH // 2, rows[hop] * _ROW_HEIGHT)
    edges = []
    for head, relation, tail in triples:
        (x1, y1), (x2, y2) = sorted([places[head], places[tail]])
        label = f"{relation} →" if places[head] <= places[tail] else f"← {relation}"
        edges.append((x1 + _NAME_WIDTH // 2, y1, x2 - _NAME_WIDTH // 2, y2, label))
    size = (len(rows) * _HOP_WIDTH, (max(rows.values(), default=0) + 1) * _ROW_HEIGHT)
    return {"places": places, "edges": edges, "size": size}
