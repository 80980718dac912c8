"""The page of `ask`: a question's passage graph, the chain through it, and the cited sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from graphqa.corpus.hits import Hit
from graphqa.explain.page import TEMPLATES

Link = tuple[int, int, str]  # two positions among the hits, and the entity that joins them

_MOST_ROWS = 24
_STEP, _AXIS = 24, 230


def render_chain(
    question: str,
    answer: str | None,
    confidence: float,
    note: str,
    read: Sequence[Hit],
    cited: Sequence[tuple[int, int, int]],
    graph: tuple[Sequence[Hit], Sequence[Link]],
) -> str:
    """
    Args:
        read: The passages that were read, in the order of their chain.
        cited: The stretches to mark, each as its passage's `number`, its start and its end.
        graph: The passages near the question, best first, and the links between them.
    """
    return TEMPLATES.get_template("chain.html").render(
        question=question,
        answer=answer,
        confidence=confidence,
        note=note,
        passages=[(hit, list(_runs(hit, cited))) for hit in read],
        diagram=_diagram(read, *graph),
    )


def _runs(hit: Hit, cited: Sequence[tuple[int, int, int]]) -> Iterator[tuple[str, bool]]:
    text, at = hit.text, 0
    for start, end in sorted((start, end) for number, start, end in cited if number == hit.number):
        yield text[at:start], False
        yield text[start:end], True
        at = end
    yield text[at:], False


def _diagram(read: Sequence[Hit], hits: Sequence[Hit], links: Sequence[Link]) -> dict[str, Any]:
    """A row for the question and for each passage, and an arc for each link.

    In rows no label can cover another, however many links there are.
    """
    near = {hit.number: hit for hit in (*read, *hits)}
    rows = list(near.values())[: max(_MOST_ROWS, len(read))]
    y = {hit.number: _STEP * (row + 2) for row, hit in enumerate(rows)}
    entities = defaultdict(list)
    for one, other, entity in links:
        ends = [y.get(hits[one].number), y.get(hits[other].number)]
        if None not in ends:
            entities[tuple(sorted(filter(None, ends)))].append(entity)
    arcs = [("cross", _arc(*ends), ", ".join(dict.fromkeys(own))) for ends, own in entities.items()]
    for hit in read:
        before = None if hit.reached_from is None else y.get(hits[hit.reached_from].number)
        arcs.append(("chain", _arc(*sorted([before or _STEP, y[hit.number]])), hit.via or ""))
    return {
        "rows": [(hit, y[hit.number]) for hit in rows],
        "arcs": arcs,
        "total": len(near),
        "axis": _AXIS,
        "top": _STEP,
        "height": _STEP * (len(rows) + 2),
    }


def _arc(top: int, bottom: int) -> str:
    half = (bottom - top) / 2
    return f"M{_AXIS} {top}A{min(12 + 0.7 * half, _AXIS - 5):.0f} {half} 0 0 0 {_AXIS} {bottom}"
