"""An edge type for nodes that are each in any number of groups."""

from copy import copy
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from graphqa.nn.blocks import NO_GROUP, Blocks, count_of, refine
from graphqa.nn.checks import check_membership, check_range
from graphqa.nn.relation import SMALL_GROUP, Adjacency, GroupRelation, project, reusable
from graphqa.nn.sparse import Sparse, multiply


class OverlapRelation(GroupRelation):
    r"""Joins two distinct nodes once for each group that they share, with that group's weight.

    With :math:`\mathbf{M}` the matrix of nodes by groups, the sum over neighbours is

    .. math::
        \mathbf{M} (\mathbf{w} \odot \mathbf{M}^\top \mathbf{X}) - \mathbf{M} \mathbf{w} \odot
        \mathbf{X}

    which costs :math:`O(\text{memberships})` however many edges there are. `degree`, by which a
    mean divides, counts a neighbour once for each shared group, whatever the weights.

    Args:
        membership: `[2, num_memberships]`, a node and a group that it is in, as in PyG's
            `hyperedge_index`. Groups have any integer ids, and -1 is no group. A membership that
            is listed twice counts once.
        num_nodes: Needed if the last nodes may be in no group.
        batch: `[num_nodes]`, each node's graph. Groups of different graphs are then kept apart
            even if they have the same id.
        weight: `[num_groups]`, indexed by the groups' ids. It is read at each use, so it may be a
            `Parameter`.
        loops: Joins each member of a group to itself too, as a hyperedge does.

    Example:
        >>> OverlapRelation(torch.tensor([[0, 1, 1, 2], [7, 7, 8, 8]])).edge_index()
        tensor([[0, 1, 1, 2],
                [1, 0, 2, 1]])
    """

    overlaps = is_complete = True

    def __init__(
        self,
        membership: Tensor,
        num_nodes: int | None = None,
        batch: Tensor | None = None,
        weight: Tensor | None = None,
        loops: bool = False,
    ) -> None:
        num_nodes = len(batch) if num_nodes is None and batch is not None else num_nodes
        num_nodes = check_membership(membership, num_nodes)
        if batch is not None and batch.shape != (num_nodes,):
            raise ValueError(f"Expected batch of shape [{num_nodes}], got {list(batch.shape)}")
        node, given = membership[:, membership[1].long() != NO_GROUP].long()
        group = given.unique(return_inverse=True)[1]
        if batch is not None:
            group = refine(group, batch[node].long())
        ids = given.new_empty(count_of(group)).scatter_(0, group, given)
        distinct = (group << 32 | node).unique()
        node, group = distinct & (2**32 - 1), distinct >> 32
        # In real data most groups have one member, and join nothing.
        kept = group.bincount() > (0 if loops else 1)
        groups = Blocks(node, group, node, group, len(ids)).keeping(kept)

        self.size, self.loops, self._ids = (num_nodes, num_nodes), loops, ids[kept]
        self._members = Sparse.of(groups.source_block, groups.source, groups.num_blocks, num_nodes)
        self._reach = groups.sizes()[0] - int(not loops)  # how many a member hears in each group
        self.adjacency = self._with_small_groups_as_edges(groups)
        self.weight = None if weight is None else self.weighted(weight).weight

    def weighted(self, weight: Tensor) -> Self:
        """The same groups with other weights, at no cost: for weights that a step works out."""
        if weight.dim() != 1:
            raise ValueError(f"Expected a weight of shape [num_groups], got {list(weight.shape)}")
        check_range("the ids of weighted groups", self._ids, weight.size(0))
        twin = copy(self)
        twin.weight = weight
        return twin

    def edge_index(self) -> Tensor:
        return self._edges()[0]

    def edge_weight(self) -> Tensor:
        """The weight of each edge of `edge_index()`."""
        ids = self._ids[self._edges()[1]]
        return torch.ones_like(ids, dtype=torch.float) if self.weight is None else self.weight[ids]

    def weighted_degree(self, dtype: torch.dtype) -> Tensor:
        if self.weight is None:
            return super().weighted_degree(dtype)
        weight = self.weight.index_select(0, self._ids).to(dtype)
        return self._members.t().plain_product(self._reach * weight)

    @property
    def subtracts(self) -> bool:
        return super().subtracts or (self.weight is not None and not self.loops)

    def finite_sum(
        self,
        x: Tensor,
        matrix: Tensor | None,
        divisor: Tensor,
        source_scale: Tensor | None,
        loop: float,
    ) -> Tensor:
        if self.weight is None:
            return super().finite_sum(x, matrix, divisor, source_scale, loop)
        # The scales may need gradients, so they stay out of the sparse products.
        x = project(x, matrix)
        x = x if source_scale is None else x * source_scale[:, None]
        sums = multiply(x, [self._members])
        weight = self.weight.index_select(0, self._ids).to(sums.dtype)
        out = multiply(weight[:, None] * sums, [self._members.t()])
        if not self.loops:
            out = out - self._members.t().plain_product(weight)[:, None] * x
        return (out.add(x, alpha=loop) if loop else out) / divisor[:, None]

    def messages(self, x: Tensor) -> tuple[Tensor, Blocks]:
        group, node, _ = self._members.entries
        if self.weight is None:
            return x, self._cover._replace(source=node[self._cover.source])
        return x[node] * self.weight[self._ids[group], None].to(x.dtype), self._cover

    def groupings(self) -> list[Blocks]:
        group, node, starts = self._members.entries
        return [Blocks(node, group, node, group, len(starts))]

    def _from_memberships(self) -> Blocks:
        (groups,) = self.groupings()
        places = torch.arange(len(groups.source), device=groups.source.device)
        return groups._replace(source=places)

    @cached_property
    @reusable
    def _cover(self) -> Blocks:
        groups = self._from_memberships()
        if self.loops:
            return groups
        cover = groups._replace(target=groups.source).differing(groups.source)
        return cover._replace(target=groups.target[cover.target])

    def _edges(self) -> tuple[Tensor, Tensor]:
        """`edge_index`, and each edge's group."""
        group, node, _ = self._members.entries
        place, target = self._from_memberships().pairs()
        source = node[place]
        kept = self.joins(0, source, target).nonzero()[:, 0]
        kept = kept[(source << 32 | target)[kept].argsort(stable=True)]
        return torch.stack([source[kept], target[kept]]), group[place[kept]]

    def _with_small_groups_as_edges(self, groups: Blocks) -> Adjacency:
        is_small, num_nodes = groups.sizes()[0] <= SMALL_GROUP, self.size[0]
        node, group, _, _, count = groups.keeping(~is_small)
        pairs = groups.keeping(is_small).pairs()
        pairs = pairs[:, self.joins(0, *pairs)]
        if not count:
            return Adjacency.of_edges(pairs, self.size)
        gather, spread = self._members, self._members.t()
        if pairs.numel():  # a row for each large group, and one for each source of an edge
            sources, row = pairs[0].unique(return_inverse=True)
            total = count + len(sources)
            rows = torch.cat([group, torch.arange(count, total, device=group.device)])
            gather = Sparse.of(rows, torch.cat([node, sources]), total, num_nodes)
            rows = torch.cat([group, count + row])
            spread = Sparse.of(torch.cat([node, pairs[1]]), rows, num_nodes, total)
        diagonal = None if self.loops else node.bincount(minlength=num_nodes)
        return Adjacency.of((gather,), spread, diagonal)
