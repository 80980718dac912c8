"""The part of a knowledge graph that a question can reach, without passing through hubs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphqa.knowledge.steps import Steps


class Topic(NamedTuple):
    """The entities of one name and class, or a class, and where the question names them."""

    entities: np.ndarray
    span: tuple[int, int]
    is_class: bool
    prior: float  # the logit that the question is about it

    @property
    def is_name(self) -> bool:
        """Whether its words are surely no plain words of the question."""
        return self.prior > 0 and not self.is_class


class Subgraph(NamedTuple):
    """Seeds come first. A node has all its outgoing edges if it `is_expanded`, and else none."""

    entity_id: np.ndarray
    is_expanded: np.ndarray
    edge_index: np.ndarray
    edge_type: np.ndarray


def subgraph_around(
    steps: Steps, topics: Sequence[Topic], hops: int, max_degree: int, max_edges: int
) -> Subgraph:
    """Expands each topic's seeds hop by hop, the least connected nodes first, up to `max_edges`.

    A hub, which has more than `max_degree` triples, is expanded only if it is a seed, or if the
    whole graph is within `max_edges`. No two topics share a seed.
    """
    nothing = np.empty(0, np.int64)
    inner = [nothing]
    for seeds in (all_seeds := [topic.entities for topic in topics]):
        frontier, seen, left = seeds, np.zeros(len(steps.starts) - 1, bool), max_edges
        seen[seeds] = True
        for hop in range(hops):
            degrees = steps.degrees(frontier)
            order = degrees.argsort(kind="stable")
            fits = degrees[order].cumsum() <= left
            if hop and len(steps.targets) > max_edges:
                fits &= degrees[order] <= max_degree
            inner.append(frontier[order[fits]])
            left -= degrees[order[fits]].sum()
            frontier = steps.expand(inner[-1], seen) if hop + 1 < hops else nothing
    return Subgraph(*steps.leaving(np.concatenate([nothing, *all_seeds]), np.concatenate(inner)))
