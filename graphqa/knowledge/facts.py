"""The triples of one entity that bear on a question, in a time that its degree does not decide."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from graphqa.knowledge.graph import KnowledgeGraph
from graphqa.knowledge.naming import without_iri

#: The most triples that are taken of one entity, and of one of its relations.
MAX_TRIPLES, MAX_BY_RELATION = 24, 8


class Fact(NamedTuple):
    """A triple by name, with the entity at its other end and the chance that this is wanted."""

    triple: tuple[str, str, str]
    other: int
    chance: float


class Facts(NamedTuple):
    """
    Attributes:
        partial: The relations of which only some triples are among `facts`.
    """

    name: str
    facts: list[Fact]
    partial: tuple[str, ...]


class _Group(NamedTuple):
    """An entity's steps of one type."""

    type: int
    targets: list[int]
    size: int


def facts_of(
    graph: KnowledgeGraph, entity: int, named: Collection[int], fit: Callable[[str], float]
) -> Facts:
    """Those whose relations fit best. A path through a blank node counts as one triple.

    Args:
        named: Entities to prefer, where a relation leads to too many.
        fit: How well a relation's name fits the question, from 0 to 1.
    """
    labels = graph.relations

    def chance(group: _Group) -> float:
        return (0.1 + fit(labels[group.type & ~1])) / (1 + group.type % 2) / group.size**0.5

    groups, room = [], MAX_TRIPLES
    for group in sorted(_groups(graph, entity, named), key=chance, reverse=True):
        if room:
            groups.append(group._replace(targets=group.targets[:room]))
            room -= len(groups[-1].targets)
    steps = [(group, target) for group in groups for target in group.targets]
    own, *names = graph.names([entity, *(target for _, target in steps)])
    own, facts, partial = without_iri(own), [], []
    for (group, target), name in zip(steps, names, strict=True):
        label, ends = labels[group.type & ~1], [(group, target, name)]
        if name.startswith("_:"):
            onward = [(g, t) for g in _groups(graph, target, named) for t in g.targets]
            held = zip(onward, graph.names([t for _, t in onward]), strict=True)
            ends = [(*step, n) for step, n in held if step[1] != entity and n[:2] != "_:"]
        for last, end, end_name in ends:
            is_reverse = group.type % 2 and last.type % 2
            order = slice(None, None, -1 if is_reverse else 1)
            path = [label] if last is group else [label, labels[last.type & ~1]]
            relation = " / ".join(map(without_iri, path[order]))
            head, tail = [own, without_iri(end_name)][order]
            facts.append(Fact((head, relation, tail), end, max(chance(group), chance(last))))
            if any(len(each.targets) < each.size for each in (group, last)):
                partial.append(relation)
    partial += (fact.triple[1] for fact in facts[MAX_TRIPLES:])
    return Facts(own, facts[:MAX_TRIPLES], tuple(dict.fromkeys(partial)))


def _groups(graph: KnowledgeGraph, entity: int, named: Collection[int]) -> Iterator[_Group]:
    steps = graph.steps
    types, targets = steps.types.data, steps.targets.data
    row, end = steps.starts[entity : entity + 2].tolist()
    while row < end:
        last = bisect_right(types, types[row], row, end)
        chosen = targets[row : min(last, row + MAX_BY_RELATION)].tolist()
        if last - row > MAX_BY_RELATION:
            wanted = [n for n in named if targets[bisect_left(targets, n, row, last - 1)] == n]
            chosen = [*dict.fromkeys(wanted + chosen)][:MAX_BY_RELATION]
        yield _Group(types[row], chosen, last - row)
        row = last
