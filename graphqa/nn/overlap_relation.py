"""An edge type for nodes that are each in any number of groups."""

from functools import cached_property

import torch
from torch import Tensor

from graphqa.nn.blocks import Blocks, count_of, refine
from graphqa.nn.checks import check_range
from graphqa.nn.clique_relation import NO_GROUP
from graphqa.nn.relation import Adjacency, GroupRelation, reusable
from graphqa.nn.sparse import Sparse


class OverlapRelation(GroupRelation):
    r"""Joins two distinct nodes once for each group that they share.

    With :math:`\mathbf{M}` the matrix of nodes by groups, the sum over neighbours is

    .. math::
        \mathbf{M} (\mathbf{M}^\top \mathbf{X}) - \mathrm{diag}(\mathbf{M} \mathbf{1}) \mathbf{X}

    which costs :math:`O(\text{memberships})` however many edges there are. `degree` counts a
    neighbour once for each shared group, and `edge_index()` repeats the pair as often.

    Args:
        membership: `[2, num_memberships]`, a node and a group that it is in, as in PyG's
            `hyperedge_index`. Groups have any integer ids, and -1 is no group. A membership that
            is listed twice counts once.
        num_nodes: Needed if the last nodes may be in no group.
        batch: `[num_nodes]`, each node's graph. Groups of different graphs are then kept apart
            even if they have the same id.

    Example:
        >>> OverlapRelation(torch.tensor([[0, 1, 1, 2], [7, 7, 8, 8]])).edge_index()
        tensor([[0, 1, 1, 2],
                [1, 0, 2, 1]])
    """

    overlaps = is_complete = True

    def __init__(
        self, membership: Tensor, num_nodes: int | None = None, batch: Tensor | None = None
    ) -> None:
        if membership.dim() != 2 or len(membership) != 2 or membership.is_floating_point():
            raise ValueError(
                "Expected a membership of integers with shape [2, num_memberships], "
                f"got {membership.dtype} with shape {list(membership.shape)}"
            )
        node, group = membership.long()
        if num_nodes is None:
            num_nodes = count_of(node) if batch is None else len(batch)
        check_range("the nodes of membership[0]", node, num_nodes)
        if batch is not None and batch.shape != (num_nodes,):
            raise ValueError(f"Expected batch of shape [{num_nodes}], got {list(batch.shape)}")

        node, group = node[group != NO_GROUP], group[group != NO_GROUP]
        group = group.unique(return_inverse=True)[1]
        if batch is not None:
            group = refine(group, batch[node].long())
        distinct = (group << 32 | node).unique()
        node, group = distinct & (2**32 - 1), distinct >> 32
        # In real data most groups have one member, and join nothing.
        groups = Blocks(node, group, node, group, count_of(group)).pruned(least=2)
        self.size = (num_nodes, num_nodes)
        members = Sparse.of(groups.source_block, groups.source, groups.num_blocks, num_nodes)
        own = groups.source.bincount(minlength=num_nodes)
        self.adjacency = Adjacency.of((members,), members.t(), own)

    @property
    def _groups(self) -> Blocks:
        group, node, starts = self.adjacency.spread.transposed
        return Blocks(node, group, node, group, len(starts))

    @cached_property
    @reusable
    def cover(self) -> Blocks:
        return self._groups.differing(torch.arange(self.size[0], device=self.degree.device))

    def pairs(self) -> Tensor:
        pairs = self._groups.pairs()
        return pairs[:, pairs[0] != pairs[1]]

    def groupings(self) -> list[Blocks]:
        return [self._groups]
