"""One answer with all that can be said of how it came about."""

import heapq
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import torch
from torch_geometric.data import Batch

from graphqa.answering.run import Run
from graphqa.example import Example, Prediction, canonical
from graphqa.graphs.place import Place
from graphqa.models.base import Trace


class Node(NamedTuple):
    doc: int
    start: int
    end: int
    entity: int
    name: str
    in_question: bool
    is_answer: bool

    @property
    def role(self) -> str:
        return "answer" if self.is_answer else "anchor" if self.in_question else "entity"


class CommonsensePath(NamedTuple):
    steps: str
    attention: float | None


@dataclass
class Explanation:
    """An answer, and what the page shows of it.

    Attributes:
        chain: Documents from the question to the answer: those that the reader selected, or else
            the shortest way over shared entities to where the model's weight lies.
        links: For each two neighbours in the chain, the rarest entity they share; -1 for none.
        starts: The entities of a knowledge graph from which the search began.
    """

    recipe: str
    example: Example
    prediction: Prediction
    nodes: list[Node]
    chain: list[int]
    links: list[int]
    paths: list[CommonsensePath]
    trace: Trace
    starts: list[str]


@torch.no_grad()
def explain(run: Run, example: Example) -> Explanation:
    [prediction], blind = run.predict([example]), example.without_gold()
    batch = run.batch_of([blind], always=True)
    with run.autocast():
        found = run.model.trace(batch, blind, prediction.answer)
    nodes = _nodes(batch, example, prediction.answer) if "anchor" in batch else []

    documents_of = defaultdict(set)
    for node in nodes:
        documents_of[node.entity].add(node.doc)
    chain = list(prediction.evidence or _shortest_chain(batch, nodes, documents_of, found))
    by_rarity = sorted(documents_of, key=lambda entity: len(documents_of[entity]))
    links = [
        next((e for e in by_rarity if {*two} <= documents_of[e]), -1) for two in pairwise(chain)
    ]
    paths = _paths(batch, run.builder.layout.concept_relations, found)
    starts = batch.names[0][: int((batch.topic >= 0).sum())] if "topic" in batch else []
    name = run.settings["name"]
    return Explanation(name, example, prediction, nodes, chain, links, paths, found, starts)


def _nodes(batch: Batch, example: Example, answer: str) -> list[Node]:
    texts, choices, nodes = [d.content for d in example.documents], example.choices, []
    columns = (batch.doc, batch.span, batch.entity, batch.anchor)
    for doc, (start, end), entity, anchor in zip(*(c.tolist() for c in columns), strict=True):
        name = texts[doc][start:end]
        is_answer = (choices[entity] if choices else canonical(name)) == canonical(answer)
        nodes.append(Node(doc, start, end, entity, name, bool(anchor), is_answer))
    return nodes


def _shortest_chain(
    batch: Batch, nodes: list[Node], documents_of: dict[int, set[int]], found: Trace
) -> list[int]:
    """A step through an entity costs more the more documents mention it."""
    holders = {node.doc for node in nodes if node.is_answer}
    weighed = [own for own in found.text if own.doc in holders] or found.text
    if "place" not in batch or not (weighed or holders):
        return []
    goal = max(weighed, key=lambda own: own.weight).doc if weighed else min(holders)
    columns = [Place._fields.index(c) for c in ("document_is_home", "document_mentions_subject")]
    starts = set(batch.doc[batch.place[:, columns].sum(1) > 0].tolist())

    entities_in = defaultdict(set)
    for node in nodes:
        entities_in[node.doc].add(node.entity)
    queue, seen = [(0, [doc]) for doc in sorted(starts)], set[int]()
    while queue:
        cost, chain = heapq.heappop(queue)
        if chain[-1] == goal:
            return chain
        for entity in sorted(entities_in[chain[-1]] - seen):
            seen.add(entity)
            for doc in documents_of[entity]:
                heapq.heappush(queue, (cost + 10 + len(documents_of[entity]), [*chain, doc]))
    return [goal]


def _paths(batch: Batch, relations: tuple[str, ...], found: Trace) -> list[CommonsensePath]:
    if "path_concept" not in batch:
        return []
    paths, [names] = [], batch.concepts
    rows = zip(batch.path_concept.tolist(), batch.path_type.tolist(), strict=True)
    for number, (concepts, types) in enumerate(rows):
        steps = [relations[edge_type] for edge_type in types if edge_type >= 0]
        concepts = concepts[: len(steps) + 1]
        attention = None
        if "paths" in found.slots:
            attention = found.slots["paths"][number]
        elif "concepts" in found.slots:
            attention = sum(found.slots["concepts"][concept] for concept in concepts)
        onward = (f" —{step}→ {names[c]}" for step, c in zip(steps, concepts[1:], strict=True))
        paths.append(CommonsensePath(names[concepts[0]] + "".join(onward), attention))
    return sorted(paths, key=lambda path: -(path.attention or 0))
