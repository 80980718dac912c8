"""Edge types that are given by group ids instead of by their edges."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from graphqa.nn.blocks import Blocks, count_of, groups_of, key_of, refine
from graphqa.nn.clauses import Clause, adjacency_of, pairs_of
from graphqa.nn.relation import SMALL_GROUP, Adjacency, GroupRelation, reusable
from graphqa.nn.sparse import Sparse

Ids = Tensor | tuple[Tensor, Tensor]

# A longer union is indexed when first used, or `a | b | c | …` would index each of its beginnings.
_CLAUSES_INDEXED_AT_ONCE = 4


class CliqueRelation(GroupRelation):
    r"""Relates two distinct nodes that agree on all of `same` and differ on all of `different`.

    By inclusion and exclusion, the sum over a node's neighbours is a signed sum of group sums:

    .. math::
        \sum_{j \in \mathcal{N}(i)} \mathbf{x}_j =
        \sum_{D \subseteq \text{different}} (-1)^{|D|}
        \sum_{j \ne i \text{ agrees with } i \text{ on same} \cup D} \mathbf{x}_j

    That is exact and costs :math:`O(2^{|\text{different}|} \cdot \text{nodes})` however many edges
    there are. The groups are worked out once, and serve every layer that is given the relation.

    `a | b` relates the pairs that either relates. Groups that repeat or cancel are merged, and if
    many keys would still make more groups than there are pairs, the pairs are kept instead.

    Args:
        same: Tensors `[num_nodes]` of integer ids. A node whose id is -1 is in no group, and
            agrees with no other. Put the `batch` vector among them, or nodes of different graphs
            will be related. For a bipartite relation, each is a pair: the sources' ids and the
            targets'.
        different: More such tensors, or pairs.

    Example:
        >>> doc, entity = torch.tensor([0, 0, 1]), torch.tensor([7, 8, 7])
        >>> CliqueRelation(same=(entity,), different=(doc,)).edge_index()
        tensor([[0, 2],
                [2, 0]])
    """

    def __init__(
        self, same: Sequence[Ids] | Tensor = (), different: Sequence[Ids] | Tensor = ()
    ) -> None:
        same, different = _listed(same), _listed(different)
        sizes = _common_sizes([*same, *different])
        keys = [
            key_of(torch.cat([side.long() for side in ids]) if isinstance(ids, tuple) else ids)
            for ids in (*same, *different)
        ]
        bounds = groups_of(*keys[: len(same)]) if same else torch.zeros_like(keys[0])
        self._define((Clause(bounds, tuple(keys[len(same) :])),), sizes)

    def __or__(self, other: "CliqueRelation") -> "CliqueRelation":
        if not isinstance(other, CliqueRelation):
            return NotImplemented
        if self._sides != other._sides:
            raise ValueError(f"Expected relations over the same nodes, got {self} and {other}")
        union = object.__new__(type(self))
        union._define(self._clauses + other._clauses, self._sides)
        return union

    def _define(self, clauses: tuple[Clause, ...], sides: tuple[int, ...]) -> None:
        self._clauses, self._sides, self.size = clauses, sides, (sides[0], sides[-1])
        self.is_bipartite = len(sides) == 2
        self._first_target = sum(sides[:-1])  # in the keys, targets follow the sources
        self.overlaps = len(clauses) > 1
        self.is_complete = not (self.overlaps or self.is_bipartite or clauses[0].different)
        if len(clauses) <= _CLAUSES_INDEXED_AT_ONCE:
            _ = self.adjacency  # now, because `torch.compile` cannot trace it

    def _ends(self) -> tuple[Tensor, Tensor]:
        """The places of the sources and of the targets in the keys."""
        nodes = torch.arange(sum(self._sides), device=self._clauses[0].same.device)
        return nodes[: self.size[0]], nodes[self._first_target :]

    @cached_property
    @reusable
    def adjacency(self) -> Adjacency:  # type: ignore[override]
        """Works on cells: the sets of nodes that no key parts, which have the same neighbours."""
        num_pairs = sum(clause.num_bounded_pairs() for clause in self._clauses)
        if num_pairs <= SMALL_GROUP * sum(self._sides):
            return Adjacency.of_edges(self.edge_index(), self.size)
        keys = [key for same, different in self._clauses for key in (same, *different)]
        cell = refine(*keys)
        num_cells = count_of(cell)
        pool = Sparse.pooling(cell[: self.size[0]], num_cells)
        between: tuple[Sparse, ...] = ()
        if len(keys) > 1:
            nodes = torch.arange(len(cell), device=cell.device)
            one_of_each = cell.new_empty(num_cells).scatter_(0, cell, nodes)
            between = adjacency_of([clause.among(one_of_each) for clause in self._clauses])
        if self.is_bipartite:
            spread = Sparse.pooling(cell[self._first_target :], num_cells).t()
            return Adjacency.of((pool, *between), spread, None).without_idle_rows()
        if all(clause.different for clause in self._clauses):  # no node is counted as its own
            return Adjacency.of((pool, *between), pool.t(), None).without_idle_rows()
        return Adjacency.of((pool, *between), pool.t(), torch.ones_like(cell))

    def messages(self, x: Tensor) -> tuple[Tensor, Blocks]:
        return x, self._cover

    @cached_property
    @reusable
    def _cover(self) -> Blocks:
        source, target = self._ends()
        parts: list[Blocks] = []
        for clause in self._clauses:
            blocks = clause.bounds(source, target).pruned()
            # Nodes that differ on a key are distinct, and so are a source and a target.
            for key in clause.different or [source] * (not self.is_bipartite):
                blocks = blocks.differing(key)
            parts = [blocks, *(clause.taken_from(Blocks.joined(parts)) if parts else ())]
        return self._renumbered(Blocks.joined(parts))

    def edge_index(self) -> Tensor:
        pairs = pairs_of(self._clauses, *self._ends())
        pairs = pairs[:, pairs[0] != pairs[1]]
        pairs[1] -= self._first_target
        return pairs[:, (pairs[0] << 32 | pairs[1]).argsort()] if self.overlaps else pairs

    def groupings(self) -> list[Blocks]:
        least = 1 if self.is_bipartite else 2
        bounds = (clause.bounds(*self._ends()) for clause in self._clauses)
        return [self._renumbered(blocks.pruned(least)) for blocks in bounds]

    def joins(self, grouping: int, source: Tensor, target: Tensor) -> Tensor:
        target = target + self._first_target
        joins = source != target
        for key in self._clauses[grouping].different:
            joins &= key[source] != key[target]
        for earlier in self._clauses[:grouping]:
            joins &= ~earlier.holds(source, target)
        return joins

    def _renumbered(self, blocks: Blocks) -> Blocks:
        return blocks._replace(target=blocks.target - self._first_target)


def _listed(keys: Sequence[Ids] | Tensor) -> list[Ids]:
    return [keys] if isinstance(keys, Tensor) and keys.dim() < 2 else [*keys]


def _common_sizes(keys: list[Ids]) -> tuple[int, ...]:
    """The number of nodes, or those of sources and of targets."""
    sides = [key if isinstance(key, tuple) else (key,) for key in keys]
    for ids in (ids for key in sides for ids in key):
        if not isinstance(ids, Tensor) or ids.is_floating_point():
            got = ids.dtype if isinstance(ids, Tensor) else type(ids).__name__
            raise ValueError(f"Group ids must be integers in a tensor, got {got}")
    shapes = [[list(ids.shape) for ids in key] for key in sides]
    is_flat = bool(shapes) and [*map(len, shapes[0])] in ([1], [1, 1])
    if not is_flat or any(shape != shapes[0] for shape in shapes):
        seen = [shape[0] if len(shape) == 1 else tuple(shape) for shape in shapes]
        raise ValueError(
            "Expected one or more id tensors of shape [num_nodes], or else pairs of shapes "
            f"([num_sources], [num_targets]), got {seen}"
        )
    return tuple(length for (length,) in shapes[0])
