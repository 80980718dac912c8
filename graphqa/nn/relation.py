"""What a layer may ask of an edge type, however its edges are given."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from graphqa.nn.adj_t import Normalization, RelationMatrix
from graphqa.nn.blocks import Blocks, Tiles
from graphqa.nn.checks import check_edge_index, is_finite
from graphqa.nn.sparse import Sparse, infinities, multiply

# What is kept for later must serve training, even if validation was the first to ask for it.
reusable = torch.inference_mode(False)
# The edges of a group of up to this many nodes are faster than its sum: see the benchmark `sizes`.
SMALL_GROUP = 4


class Adjacency(NamedTuple):
    """The adjacency matrix as a product: `gather` in turn and then `spread`, less `diagonal`."""

    gather: tuple[Sparse, ...]  # from the sources to some rows, as a rule fewer
    spread: Sparse  # from those rows to the targets
    diagonal: Tensor | None  # [targets], how often the product counts a node as its own neighbour
    degree: Tensor  # [targets]

    @staticmethod
    def of(gather: tuple[Sparse, ...], spread: Sparse, diagonal: Tensor | None) -> "Adjacency":
        matrices = (*gather, spread)
        counts = torch.ones_like(matrices[0].transposed.starts)
        for matrix in matrices:
            counts = matrix.plain_product(counts)
        # Or a compiled model would have one graph for when `spread` is `gather`'s transpose, and
        # another for when it is not.
        entries, transposed = (type(rows)(*map(Tensor.detach, rows)) for rows in spread[:2])
        spread = Sparse(entries, transposed)
        return Adjacency(
            gather, spread, diagonal, counts if diagonal is None else counts - diagonal
        )

    @staticmethod
    def of_edges(edge_index: Tensor, size: tuple[int, int]) -> "Adjacency":
        return Adjacency.of((), Sparse.of(edge_index[1], edge_index[0], size[1], size[0]), None)

    def size(self) -> tuple[int, int]:
        """From the tensors, since `torch.compile` would take plain numbers for constants."""
        return (*self.gather, self.spread)[0].transposed.starts.size(0), self.degree.size(0)

    def without_idle_rows(self) -> "Adjacency":
        """Rows that reach only nodes without a neighbour need not be multiplied by a weight."""
        if self.degree.all() and len(self.spread.transposed.starts) <= len(self.degree):
            return self
        is_used = self.spread.t().plain_product(self.degree) > 0
        *first, last = self.gather
        spread = self.spread.t().keeping_rows(is_used).t()
        return self._replace(gather=(*first, last.keeping_rows(is_used)), spread=spread)


class Relation:
    """An edge type. Sums, maxima and attention each read it in the form that suits them."""

    size: tuple[int, int]  # how many sources and targets
    adjacency: Adjacency

    @property
    def degree(self) -> Tensor:
        """Each node's number of incoming edges, `[num_nodes]`."""
        return self.adjacency.degree

    def weighted_degree(self, dtype: torch.dtype) -> Tensor:
        return self.degree.to(dtype)

    def neighbour_sum(self, x: Tensor, weight: Tensor | None = None) -> Tensor:
        """The sum of `x[j] @ weight` over each node's neighbours `j`; zero where it has none."""
        self.check_features(x)
        return self.sum(x, weight, torch.ones_like(self.degree)).to(x.dtype)

    def to(self, device: torch.device | str | int, non_blocking: bool = False) -> Self:
        """The same relation on another device. A learned weight moves with its model instead."""

        def moved(value: Any) -> Any:
            if isinstance(value, Tensor) and not isinstance(value, torch.nn.Parameter):
                return value.to(device=device, non_blocking=non_blocking)
            if isinstance(value, tuple | list):
                return getattr(value, "_make", type(value))(map(moved, value))
            return value

        twin = copy(self)
        vars(twin).update({name: moved(value) for name, value in vars(self).items()})
        return twin

    def check_features(self, x: Tensor) -> None:
        if x.dim() != 2 or x.size(0) != self.adjacency.size()[0] or not x.is_floating_point():
            raise ValueError(
                f"Expected floats in x of shape [{self.size[0]}, channels], "
                f"got {x.dtype} of shape {list(x.shape)}"
            )

    def sum(
        self,
        x: Tensor,
        matrix: Tensor | None,
        divisor: Tensor,
        source_scale: Tensor | None = None,
        loop: float = 0.0,
    ) -> Tensor:
        """`(A + loop · I) (source_scale ⊙ x) matrix / divisor`, in float32 or better."""
        compiling = torch.compiler.is_compiling()
        if not self.subtracts or (not compiling and is_finite(x)):
            return self.finite_sum(x, matrix, divisor, source_scale, loop)
        # What is added and then taken away must be finite, so the rest is counted on the side.
        gather, spread, diagonal, _ = self.adjacency
        rest = infinities(x.detach(), (*gather, spread), diagonal)
        if loop:
            rest = rest + torch.where(x.isfinite(), 0, x.detach())
        if matrix is not None:  # compiled code always comes this way, and must not project twice
            rest = rest.sum(1, keepdim=True) if compiling else project(rest, matrix)
        return self.finite_sum(x.nan_to_num(0, 0, 0), matrix, divisor, source_scale, loop) + rest

    @property
    def subtracts(self) -> bool:
        return self.adjacency.diagonal is not None or len(self.adjacency.gather) > 1

    def finite_sum(
        self,
        x: Tensor,
        matrix: Tensor | None,
        divisor: Tensor,
        source_scale: Tensor | None,
        loop: float,
    ) -> Tensor:
        gather, spread, diagonal, degree = self.adjacency
        # Without a neighbour the share is 0, which wipes out the sum's rounding error.
        share = (degree > 0).to(torch.promote_types(x.dtype, torch.float32)) / divisor
        first, *rest = (*gather, spread.scaled(share))
        matrices = (first._replace(column_scale=source_scale), *rest)
        if diagonal is None and not loop and gather and matrix is not None:
            # Nodes with the same neighbours share a row, so one product serves them all.
            rows = multiply(x, matrices[:-1]).to(x.dtype)
            return multiply(project(rows, matrix), matrices[-1:])
        own = None if diagonal is None else -diagonal * share
        if loop:
            own = loop / divisor if own is None else own + loop / divisor
        if own is not None and source_scale is not None:
            own = own * source_scale
        # Projecting first leaves nothing but `x` to be kept for the backward pass.
        return multiply(project(x, matrix), matrices, own)

    @torch.compiler.disable  # the blocks are worked out on first use
    def max(self, x: Tensor, loop: float = 0.0) -> Tensor:
        """The greatest message to each node; zero where it has none."""
        sent, cover = self.messages(x)
        if loop:
            nodes = torch.arange(len(x), device=x.device)
            cover = Blocks.joined([cover, Blocks(len(sent) + nodes, nodes, nodes, nodes, len(x))])
            sent = torch.cat([sent, loop * x])
        return cover.maximum(sent, self.size[1])

    def messages(self, x: Tensor) -> tuple[Tensor, Blocks]:
        """What is sent, and blocks from its rows that hold each edge once, and nothing else."""
        raise NotImplementedError


class GroupRelation(Relation):
    """An edge type whose edges lie within groups."""

    overlaps: bool  # whether a node may be in several groups
    is_complete: bool  # whether a group joins each of its nodes to all the others
    is_bipartite = loops = False
    weight: Tensor | None = None

    def __repr__(self) -> str:
        sources, targets = self.size
        nodes = sources if sources == targets else self.size
        return f"{type(self).__name__}(num_nodes={nodes}, num_edges={int(self.degree.sum())})"

    def adj_t(self, normalize: Normalization = False, self_loops: float | None = None) -> Tensor:
        """Stands in for `edge_index` in any PyG layer that multiplies by a sparse matrix.

        Args:
            normalize: `True` divides an edge by the roots of its ends' degrees, as `GCNConv` does.
                `"rw"` divides it by its target's degree. Weights and loops count in the degrees.
            self_loops: The weight of a loop at each node, where `True` is 1. By default there are
                none, except that `normalize=True` gives a relation without loops `GCNConv`'s.
        """
        if normalize not in (False, True, "rw"):
            raise ValueError(f"Expected normalize to be False, True or 'rw', got {normalize!r}")
        is_symmetric = bool(normalize) and normalize != "rw"
        loop = float(is_symmetric and not self.loops if self_loops is None else self_loops)
        if self.is_bipartite and (loop or is_symmetric):
            raise ValueError(
                "Self-loops and GCN's normalisation need one set of nodes, and this relation is "
                "bipartite. It can have normalize='rw'."
            )
        return RelationMatrix.of(self, normalize, loop)

    def edge_index(self) -> Tensor:
        """Spells the relation out as `[2, num_edges]`, sorted by source and then by target."""
        raise NotImplementedError

    @cached_property
    @reusable
    def tiles(self) -> list[Tiles]:
        return [blocks.tiles() for blocks in self.groupings()]

    def groupings(self) -> list[Blocks]:
        """Sets of groups, which between them hold all edges."""
        raise NotImplementedError

    def joins(self, grouping: int, source: Tensor, target: Tensor) -> Tensor:
        """Which pairs within one of that set's groups are edges, and no other set's."""
        return (source != target) | self.loops


class _EdgeList(Relation):
    def __init__(self, edge_index: Tensor, size: tuple[int, int]) -> None:
        check_edge_index(edge_index, size)
        self.size, self.adjacency = size, Adjacency.of_edges(edge_index.long(), size)

    def messages(self, x: Tensor) -> tuple[Tensor, Blocks]:
        target, source, _ = self.adjacency.spread.entries
        targets = torch.arange(self.size[1], device=x.device)
        return x, Blocks(source, target, targets, targets, self.size[1])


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
    listed: Any = given if isinstance(given, Sequence) else [given]
    if any(relation is None for relation in listed):
        raise ValueError(
            "Expected a relation, got None. to_hetero hands an argument out by edge type only if "
            "'edge' or 'adj' is in its name: rename it, or give input_map={'relations': 'edge'}."
        )
    if len(listed) != count:
        raise ValueError(f"Expected {count} relations, got {len(listed)}")
    return [_checked(relation, size) for relation in listed]


def _checked(relation: Relation | Tensor, size: tuple[int, int]) -> Relation:
    if isinstance(relation, RelationMatrix):
        raise TypeError("This layer takes the relation itself. Its adj_t() is for PyG's layers.")
    if isinstance(relation, Tensor):
        return _EdgeList(relation, size)
    if not isinstance(relation, Relation):
        raise TypeError(
            "Expected a CliqueRelation, an OverlapRelation or an edge_index, "
            f"got {type(relation).__name__}"
        )
    sources, targets = relation.adjacency.size()
    # As in PyG's sampled subgraphs, the targets may be the first of the sources.
    if sources != size[0] or not (targets == size[1] or sources == targets > size[1]):
        wanted = size[0] if size[0] == size[1] else f"{size[0]} and {size[1]}"
        raise ValueError(f"Expected relations over {wanted} nodes, as x has, got {relation}")
    return relation
