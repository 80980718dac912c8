"""Conditions on two nodes' ids, and their sums over groups by inclusion and exclusion."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from graphqa.nn.blocks import Blocks, count_of, refine
from graphqa.nn.sparse import Sparse

# A membership is sorted several times while groups are worked out, and a pair only once.
_PAIRS_FOR_A_MEMBERSHIP = 8
# Up to this many groups for each node, looking for repeats costs more than it saves.
_FEW_TERMS = 4


class Clause(NamedTuple):
    """Holds for two nodes that agree on `same` and differ on each of `different`."""

    same: Tensor
    different: tuple[Tensor, ...]

    def holds(self, source: Tensor, target: Tensor) -> Tensor:
        holds = self.same[source] == self.same[target]
        for key in self.different:
            holds &= key[source] != key[target]
        return holds

    def among(self, nodes: Tensor) -> "Clause":
        same, *different = (key.index_select(0, nodes) for key in (self.same, *self.different))
        return Clause(same, tuple(different))

    def num_bounded_pairs(self) -> int:
        """How many pairs agree on `same`, a node with itself included."""
        sizes = self.same.bincount()
        return int((sizes * sizes).sum())

    def bounds(self, source: Tensor, target: Tensor) -> Blocks:
        """The pairs that agree on `same`."""
        return Blocks(source, self.same[source], target, self.same[target], count_of(self.same))

    def taken_from(self, blocks: Blocks) -> list[Blocks]:
        """The pairs of `blocks` for which this does not hold, by the first key that fails."""
        failed, rest = [blocks.differing(self.same)], blocks.agreeing(self.same)
        for key in self.different:
            failed.append(rest.agreeing(key))
            rest = rest.differing(key)
        return failed


def pairs_of(clauses: Sequence[Clause], source: Tensor, target: Tensor) -> Tensor:
    """Each pair for which any clause holds, once, as `[2, pairs]`."""
    found = []
    for position, clause in enumerate(clauses):
        pairs = clause.bounds(source, target).pairs()
        if clause.different:
            pairs = pairs[:, clause.holds(*pairs)]
        for earlier in clauses[:position]:
            pairs = pairs[:, ~earlier.holds(*pairs)]
        found.append(pairs)
    return torch.cat(found, dim=1)


def adjacency_of(clauses: Sequence[Clause]) -> tuple[Sparse, ...]:
    """Matrices whose product has a 1 where any clause holds, the diagonal included.

    They are signed groups while that is the cheaper form. Each key can double those, so the pairs
    themselves take over before the groups outgrow them.
    """
    size = len(clauses[0].same)
    nodes = torch.arange(size, device=clauses[0].same.device)
    num_pairs = sum(clause.num_bounded_pairs() for clause in clauses)
    limit = max(_FEW_TERMS * size, min(num_pairs, size**2) // _PAIRS_FOR_A_MEMBERSHIP)
    if groups := _signed_groups(clauses, nodes, limit):
        members = Sparse.of(groups.group, groups.node, len(groups.sign), size)
        return members.scaled(groups.sign), members.t()
    source, target = pairs_of(clauses, nodes, nodes)
    return (Sparse.of(target, source, size, size),)


def _signed_groups(clauses: Sequence[Clause], nodes: Tensor, limit: int) -> "_SignedGroups | None":
    """The clauses' union, unless that takes more than `limit` memberships."""
    union = None
    for same, different in clauses:
        # A ∪ B = A + (1 − A)·B, where B = agree(same) · Π (1 − agree(key)) over `different`.
        new = _SignedGroups(nodes, same, nodes.new_ones(count_of(same)))
        if union is not None:
            new = new.plus(union.parted(same), -1)
        for key in different:
            new = new.plus(new.parted(key), -1).tidied(len(nodes))
            if len(new.node) > limit:
                return None
        union = new if union is None else union.plus(new, 1).tidied(len(nodes))
        if len(union.node) > limit:
            return None
    return union


class _SignedGroups(NamedTuple):
    """Stands for the matrix in which two nodes have the summed signs of the groups they share."""

    node: Tensor  # [memberships]
    group: Tensor  # [memberships]
    sign: Tensor  # [groups], any integer

    def plus(self, other: "_SignedGroups", sign: int) -> "_SignedGroups":
        return _SignedGroups(
            torch.cat([self.node, other.node]),
            torch.cat([self.group, other.group + len(self.sign)]),
            torch.cat([self.sign, sign * other.sign]),
        )

    def parted(self, key: Tensor) -> "_SignedGroups":
        group = refine(self.group, key.index_select(0, self.node))
        signs = self.sign.index_select(0, self.group)
        sign = signs.new_empty(count_of(group)).scatter_(0, group, signs)
        return _SignedGroups(self.node, group, sign)

    def tidied(self, size: int) -> "_SignedGroups":
        """The same matrix, with groups of the same members made one, and those that cancel gone."""
        if len(self.node) <= _FEW_TERMS * size:
            return self
        # Members are compared by the sum of their random 128-bit tags.
        generator = torch.Generator().manual_seed(0)
        tags = torch.randint(-(2**63), 2**63 - 1, (2, size), generator=generator).to(self.node)
        sums = (scatter(tag[self.node], self.group, dim_size=len(self.sign)) for tag in tags)
        kind = refine(*(half.unique(return_inverse=True)[1] for half in sums))
        sign = scatter(self.sign, kind)
        groups = torch.arange(len(kind), device=kind.device)
        kept = (scatter(groups, kind, reduce="min")[kind] == groups) & (sign[kind] != 0)
        stays = kept[self.group]
        return _SignedGroups(
            self.node[stays], (kept.cumsum(0) - 1)[self.group[stays]], sign[kind[kept]]
        )
