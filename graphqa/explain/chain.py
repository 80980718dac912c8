"""The page of `ask`: an answer, the chain of passages behind it, and the graph around them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from graphqa.answering.outcome import Outcome
from graphqa.answering.retrievers import Link, in_chain_order
from graphqa.corpus.hits import Hit
from graphqa.explain.markup import Mark, marked_up
from graphqa.explain.page import TEMPLATES

_MOST_ROWS, _MOST_ENTITIES, _MOST_WORDS = 24, 3, 5
_STEP, _AXIS = 36, 112  # in pixels: the height of a row, and the room for arcs
_FAINTEST = 0.02  # of the prior's peak


class Step(NamedTuple):
    """A passage that was read.

    Attributes:
        before: The number of the passage that led to it, or 0 for the question.
        via: The entity that both name, or how else they are joined.
    """

    number: int
    hit: Hit
    before: int = 0
    via: str = ""


def render_chain(
    question: str, outcome: Outcome, graph: tuple[Sequence[Hit], Sequence[Link]], served: bool
) -> str:
    """
    Args:
        graph: The passages near the question, best first, and the links between them.
        served: Whether the page has a box to ask in, and links to the server's passages.
    """
    found, (hits, links) = outcome.prediction, graph
    if found.declined:
        outcome = Outcome(found, read=outcome.read)
    steps = _steps(outcome, hits)
    has_chain = not found.declined and any(hit.probability is not None for hit in hits)
    chain = _chain(outcome, steps) if has_chain else []
    expected: dict[str, float] = defaultdict(float)
    for excerpt, probability in outcome.prior:
        expected[excerpt.text] += probability
    marks = [
        Mark(c.start, c.end, "span", 'class="unsupported"')
        for c in outcome.claims
        if not c.supported
    ]
    marks += [
        Mark(start, end, "a", f'href="#passage{number}"')
        for claim in outcome.claims
        for number, start, end in claim.marks
    ]
    cited = {excerpt.hit.number for excerpt in outcome.cited}
    named = {number for claim in outcome.claims for number, _, _ in claim.marks}
    shown = steps
    if outcome.claims:  # a served model is given dozens of passages
        shown = [s for s in steps if s in chain or s.number in named or s.hit.number in cited]
    return TEMPLATES.get_template("chain.html").render(
        question=question,
        served=served,
        found=found,
        claims=outcome.claims,
        cited=cited,
        answer=marked_up(found.answer, ".md" if outcome.claims else "", marks),
        chain=chain,
        shown=shown,
        others=[step for step in steps if step not in shown],
        marked={step.number: _marked(step, chain, outcome) for step in steps},
        expected=Counter(expected).most_common(_MOST_WORDS),
        diagram=links and _diagram(shown, chain, hits, links),
    )


def _steps(outcome: Outcome, hits: Sequence[Hit]) -> list[Step]:
    """A served model has cited them by their numbers. Others may have been read out of order."""
    read, place = outcome.read, {hit.number: at for at, hit in enumerate(hits)}
    if not outcome.claims:
        ranked = in_chain_order(hits, [place[hit.number] for hit in read if hit.number in place])
        read = [*ranked, *(hit for hit in read if hit.number not in place)]
    steps: dict[int, Step] = {}
    for number, hit in enumerate(read, 1):
        steps[hit.number] = Step(number, hit)
        if hit.reached_from is not None and (before := steps.get(hits[hit.reached_from].number)):
            via = hit.via if _tells(hit.via, before.hit, hit) else ""
            steps[hit.number] = Step(number, hit, before.number, via)
    return [*steps.values()]


def _chain(outcome: Outcome, steps: Sequence[Step]) -> list[Step]:
    """All that a small reader read, or what a served model cites and the way to it."""
    if not outcome.claims:
        return [*steps]
    cited, needed = {excerpt.hit.number for excerpt in outcome.cited}, set[int]()
    for step in reversed(steps):
        if step.hit.number in cited or step.number in needed:
            needed |= {step.number, step.before}
    return [step for step in steps if step.number in needed]


def _tells(entity: str, one: Hit, other: Hit) -> bool:
    """All the passages of a document share its title."""
    is_title = f" {entity.casefold()} " in f" {one.title.casefold()} "
    return bool(entity) and not (
        is_title and (one.source, one.title) == (other.source, other.title)
    )


def _marked(step: Step, chain: Sequence[Step], outcome: Outcome) -> tuple[Markup, Markup]:
    """Its heading and its text."""
    hit = step.hit
    links = [link for link in chain if link.via and step.number in (link.before, link.number)]
    marks = [
        Mark(start, end, "mark") for own, start, end in outcome.cited if own.number == hit.number
    ]
    marks += _mentions(hit.text, links)
    peak = max((probability for _, probability in outcome.prior), default=0)
    marks += [
        Mark(start, end, "span", f'class="prior" style="--weight:{p / peak:.2f}" title="{p:.0%}"')
        for (own, start, end), p in outcome.prior
        if own.number == hit.number and p > _FAINTEST * peak
    ]
    heading = hit.document.title
    return (
        marked_up(heading, marks=[*_mentions(heading, links)], inline=True),
        marked_up(hit.text, hit.source, marks),
    )


def _mentions(text: str, links: Sequence[Step]) -> Iterator[Mark]:
    for entity in dict.fromkeys(link.via for link in links):
        words = r"[\W_]+".join(re.findall(r"[^\W_]+", entity)) or re.escape(entity)
        key = next(link.number for link in links if link.via == entity)
        for mention in re.finditer(rf"(?<![^\W_]){words}(?:e?s)?(?![^\W_])", text, re.IGNORECASE):
            yield Mark(*mention.span(), "span", f'class="link" data-entity="{key}"')


def _diagram(
    shown: Sequence[Step], chain: Sequence[Step], hits: Sequence[Hit], links: Sequence[Link]
) -> dict[str, Any]:
    """A row for the question and for each passage, and an arc for each link.

    In rows no label can cover another, however many links there are.
    """
    near = {hit.number: hit for hit in (*(step.hit for step in shown), *hits)}
    rows = [*near.values()][: max(_MOST_ROWS, len(shown))]
    row_of = {hit.number: row for row, hit in enumerate(rows, 1)}
    shared: dict[int, dict[int, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for start, end, entity in links:
        one, other = row_of.get(hits[start].number), row_of.get(hits[end].number)
        if one and other and _tells(entity, hits[start], hits[end]):
            shared[one][other][entity] = shared[other][one][entity] = None
    drawn_at = {0: 0} | {step.number: row for row, step in enumerate(shown, 1)}
    return {
        "rows": [
            (hit, [([*names][:_MOST_ENTITIES], rows[n - 1]) for n, names in shared[row].items()])
            for row, hit in enumerate(rows, 1)
        ],
        "arcs": [(a, b, _arc(a, b)) for a, others in shared.items() for b in others if a < b],
        "chain": [
            (step, _arc(drawn_at[step.before], row), row * _STEP + 4)
            for row, step in enumerate(shown, 1)
            if step in chain
        ],
        "total": len(near),
        "step": _STEP,
        "axis": _AXIS,
    }


def _arc(upper: int, lower: int) -> str:
    top, half = (upper + 0.5) * _STEP, (lower - upper) * _STEP / 2
    width = (_AXIS - 4) * half / (half + 60)
    return f"M{_AXIS} {top}a{width:.0f} {half} 0 0 0 0 {2 * half}"
