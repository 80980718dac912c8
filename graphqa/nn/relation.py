"""What a layer may ask of an edge type, however its edges are given."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from graphqa.nn.blocks import Blocks, Tiles
from graphqa.nn.checks import check_edge_index
from graphqa.nn.sparse import Sparse, multiply

# What is kept for later must serve training, even if validation was the first to ask for it.
reusable = torch.inference_mode(False)


class Adjacency(NamedTuple):
    """The adjacency matrix as a product: `gather` in turn and then `spread`, less `own`."""

    gather: tuple[Sparse, ...]  # from the sources to some rows, as a rule fewer
    spread: Sparse  # from those rows to the targets
    own: Tensor | None  # [targets], how often the product counts a node among its own neighbours
    degree: Tensor  # [targets]

    @staticmethod
    def of(gather: tuple[Sparse, ...], spread: Sparse, own: Tensor | None) -> "Adjacency":
        matrices = (*gather, spread)
        counts = torch.ones_like(matrices[0].transposed.starts)[:, None]
        for matrix in matrices:
            counts = matrix.plain_product(counts)
        return Adjacency(gather, spread, own, counts[:, 0] if own is None else counts[:, 0] - own)

    def without_idle_rows(self) -> "Adjacency":
        """Rows that reach only nodes without a neighbour need not be multiplied by a weight."""
        target, row, _ = self.spread.entries
        is_used = torch.zeros_like(self.spread.transposed.starts, dtype=torch.bool)
        is_used[row[self.degree[target] > 0]] = True
        *first, last = self.gather
        spread = self.spread.t().keeping_rows(is_used).t()
        return Adjacency((*first, last.keeping_rows(is_used)), spread, self.own, self.degree)


class Relation:
    """An edge type. Sums, maxima and attention each read it in the form that suits them."""

    size: tuple[int, int]  # how many sources and targets
    adjacency: Adjacency

    @property
    def degree(self) -> Tensor:
        """Each node's number of incoming edges, `[num_nodes]`."""
        return self.adjacency.degree

    def neighbour_sum(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """The sum of `x[j] @ weight` over each node's neighbours `j`; zero where it has none."""
        if x.dim() != 2 or x.size(0) != self.size[0]:
            raise ValueError(f"Expected x of shape [{self.size[0]}, channels], got {x.shape}")
        return self.sum(x, weight).to(x.dtype)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """The same relation on another device."""

        def moved(value: Any) -> Any:
            if isinstance(value, Tensor):
                return value.to(device=device, non_blocking=non_blocking)
            if isinstance(value, tuple | list):
                return getattr(value, "_make", type(value))(map(moved, value))
            return value

        twin = copy(self)
        vars(twin).update({name: moved(value) for name, value in vars(self).items()})
        return twin

    def sum(self, x: Tensor, weight: Tensor | None, divisor: Tensor | None = None) -> Tensor:
        """`neighbour_sum` over each node's `divisor`, in float32 or better."""
        gather, spread, own, degree = self.adjacency
        # Without a neighbour the share is 0, which wipes out the sum's rounding error.
        share = (degree > 0).to(torch.promote_types(x.dtype, torch.float32))
        if divisor is not None:
            share = share / divisor.clamp(min=1)
        if own is not None:
            # Projecting first leaves nothing but `x` to be kept for the backward pass.
            return multiply(project(x, weight), (*gather, spread.scaled(share)), -own * share)
        # Nodes with the same neighbours share a row, so one product serves them all.
        rows = multiply(x, gather).to(x.dtype) if gather else x
        return multiply(project(rows, weight), (spread.scaled(share),))

    def max(self, x: Tensor) -> Tensor:
        return self.cover.maximum(x, self.size[1])

    @property
    def cover(self) -> Blocks:
        """Blocks that hold each edge exactly once, and nothing else."""
        raise NotImplementedError


class GroupRelation(Relation):
    """An edge type whose edges lie within groups."""

    overlaps: bool  # whether a node may be in several groups
    is_complete: bool  # whether a group joins each of its nodes to all the others

    def __repr__(self) -> str:
        sources, targets = self.size
        nodes = sources if sources == targets else self.size
        return f"{type(self).__name__}(num_nodes={nodes}, num_edges={int(self.degree.sum())})"

    def edge_index(self) -> Tensor:
        """Spells the relation out as `[2, num_edges]`, sorted by source and then by target."""
        pairs = self.pairs()
        return pairs[:, (pairs[0] << 32 | pairs[1]).argsort()] if self.overlaps else pairs

    @cached_property
    @reusable
    def tiles(self) -> list[Tiles]:
        return [blocks.tiles() for blocks in self.groupings()]

    def pairs(self) -> Tensor:
        """The edges; sorted, unless groups overlap."""
        raise NotImplementedError

    def groupings(self) -> list[Blocks]:
        """Sets of groups, which between them hold all edges."""
        raise NotImplementedError

    def joins(self, grouping: int, source: Tensor, target: Tensor) -> Tensor:
        """Which pairs within one of that set's groups are edges, and no other set's."""
        return source != target


class _EdgeList(Relation):
    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        check_edge_index(edge_index, size)
        self.size, self._edge_index = size, edge_index.long()
        edges = Sparse.of(self._edge_index[1], self._edge_index[0], size[1], size[0])
        self.adjacency = Adjacency.of((), edges, None)

    @property
    def cover(self) -> Blocks:
        targets = torch.arange(self.size[1], device=self._edge_index.device)
        return Blocks(self._edge_index[0], self._edge_index[1], targets, targets, self.size[1])


def project(x: Tensor, weight: Tensor | None) -> Tensor:
    """`x @ weight`, where `weight` may be the blocks of a block-diagonal matrix, or missing."""
    if weight is None:
        return x
    if weight.dim() == 2:
        return x @ weight
    return torch.einsum("nbi,bio->nbo", x.unflatten(1, weight.shape[:2]), weight).flatten(1)


Relations = Sequence[Relation | Tensor] | Relation | Tensor


def checked_relations(given: Relations, count: int, size: tuple[int, int]) -> list[Relation]:
    """`count` relations from so many sources to at least so many targets."""
    if isinstance(given, Relation | Tensor):
        given = [given]
    if len(given) != count:
        raise ValueError(f"Expected {count} relations, got {len(given)}")
    relations = [_EdgeList(own, size) if isinstance(own, Tensor) else own for own in given]
    for relation in relations:
        if not isinstance(relation, Relation):
            raise TypeError(
                "Expected a CliqueRelation, an OverlapRelation or an edge_index, "
                f"got {type(relation).__name__}"
            )
        check_size(relation, size)
    return relations


def check_size(relation: Relation, size: tuple[int, int]) -> None:
    # From the tensors, since `torch.compile` would take the numbers of `size` for constants.
    gather, spread, _, degree = relation.adjacency
    sources, targets = (*gather, spread)[0].transposed.starts.size(0), degree.size(0)
    # As in PyG's sampled subgraphs, the targets may be the first of the sources.
    if sources != size[0] or not (targets == size[1] or sources == targets > size[1]):
        wanted = size[0] if size[0] == size[1] else f"{size[0]} and {size[1]}"
        raise ValueError(f"Expected relations over {wanted} nodes, as x has, got {relation}")
