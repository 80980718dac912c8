"""Attention between the nodes of a group."""

from collections.abc import Iterator
from functools import partial
from math import prod

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from torch_geometric.nn import TransformerConv
from torch_geometric.utils import softmax

from graphqa.nn.blocks import PACK_SIZE, Tiles
from graphqa.nn.checks import is_finite
from graphqa.nn.relation import GroupRelation, checked_relations
from graphqa.nn.similarity import at_least_float32, lowest_at_padding

_SCORES_AT_ONCE = 2**24  # 64 MB in float32


class CliqueAttentionConv(TransformerConv):
    r"""PyG's `TransformerConv` (Shi et al., 2021) within groups, without an edge list.

    .. math::
        \mathbf{x}'_i = \mathbf{W}_1 \mathbf{x}_i + \sum_{j \in \mathcal{N}(i)}
        \operatorname{softmax}_j \left( \frac{(\mathbf{W}_3 \mathbf{x}_i)^\top \mathbf{W}_4
        \mathbf{x}_j}{\sqrt{d}} \right) \mathbf{W}_2 \mathbf{x}_j

    It has the arguments, the state dict and the results of `TransformerConv`. Small groups are
    packed into tiles, and tiles of one size go through `scaled_dot_product_attention` together, so
    nothing is padded. Time is :math:`O(\sum_\text{groups} \text{size}^2 \cdot \text{channels})`.
    Memory is linear in the memberships: many scores are worked out in slices, and again in the
    backward pass.

    Args:
        edge_dim: Must be `None`: edges that are not stored have no features.

    Shapes:
        - **x:** `[num_nodes, in_channels]`, or a pair for sources and targets
        - **relation:** a `CliqueRelation`, an `OverlapRelation`, or an `edge_index`, which is left
          to `TransformerConv`
        - **output:** `[num_targets, heads * out_channels]`, or `[num_targets, out_channels]`
          without `concat`
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        beta: bool = False,
        dropout: float = 0.0,
        edge_dim: None = None,
        bias: bool = True,
        root_weight: bool = True,
    ) -> None:
        if edge_dim is not None:
            raise ValueError("Groups have no edge features: for edge_dim, use TransformerConv")
        super().__init__(
            in_channels, out_channels, heads, concat, beta, dropout, None, bias, root_weight
        )

    def forward(
        self, x: Tensor | tuple[Tensor, Tensor], relation: GroupRelation | Tensor
    ) -> Tensor:
        if isinstance(relation, Tensor):
            return super().forward(x, relation)
        source, target = (x, x) if isinstance(x, Tensor) else x
        checked_relations(relation, 1, (len(source), len(target)))
        if not isinstance(relation, GroupRelation):
            raise TypeError("Expected one relation, not a list. Join cliques with `a | b`.")
        if self.explain or relation.weight is not None:
            raise ValueError(
                "Attention within groups takes neither weights nor a mask on edges. To explain "
                "it, pass relation.edge_index()."
            )
        if is_finite(source):
            out = self._attend(source, target, relation)  # [targets, heads, channels]
        else:  # a mask does not hide a NaN from the rest of its tile
            out = self._attend(source.nan_to_num(0, 0, 0), target, relation)
            reached = relation.neighbour_sum((~source.isfinite()).any(1, keepdim=True).float())
            out = out.masked_fill(reached[: len(out), :, None] > 0.5, torch.nan)
        out = out.flatten(1) if self.concat else out.mean(1)
        if not self.root_weight:
            return out
        skip = self.lin_skip(target)
        if self.lin_beta is None:
            return out + skip
        beta = self.lin_beta(torch.cat([out, skip, out - skip], dim=-1)).sigmoid()
        return torch.lerp(out, skip, beta)

    def _attend(self, source: Tensor, target: Tensor, relation: GroupRelation) -> Tensor:
        num_targets, missing = len(target), relation.size[1] - len(target)
        if missing:
            target = torch.nn.functional.pad(target, (0, 0, 0, missing))
        pairs = sum(prod(shape) for tiles in relation.tiles for shape in tiles.shapes)
        outputs, masses = [], []
        for grouping, tiles in enumerate(relation.tiles):
            attend = partial(self._attend_within, relation, grouping)
            if pairs * self.heads > _SCORES_AT_ONCE and torch.is_grad_enabled():
                attend = partial(checkpoint, attend, use_reentrant=False)
            query, key, value = self._project(source, target, tiles, relation)
            for piece in self._slices(query, key, value, tiles):
                output, mass = attend(*piece)
                outputs.append(output)
                if mass is not None:
                    masses.append(mass)
        if not outputs:  # the weights still get a gradient, as DistributedDataParallel needs
            outputs, masses = [query + key + value], [query.sum(-1)]

        rows, node = _joined(outputs), torch.cat([tiles.target for tiles in relation.tiles])
        if relation.overlaps:  # a softmax over groups makes one softmax of theirs
            rows = rows * softmax(torch.cat(masses), node, num_nodes=len(target))[..., None]
        out = rows.new_zeros(len(target), *rows.shape[1:]).index_add_(0, node, rows).to(query.dtype)
        return out[:num_targets] if missing else out

    def _project(
        self, source: Tensor, target: Tensor, tiles: Tiles, relation: GroupRelation
    ) -> list[Tensor]:
        """Queries, keys and values in the tiles' order, each `[memberships, heads, channels]`."""
        if relation.overlaps:
            query = self.lin_query(target).index_select(0, tiles.target)
            key = self.lin_key(source).index_select(0, tiles.source)
            value = self.lin_value(source).index_select(0, tiles.source)
        else:  # there are no more memberships than nodes, and one gather may serve all three
            senders = source.index_select(0, tiles.source)
            is_same = source is target and relation.is_complete
            query = self.lin_query(senders if is_same else target.index_select(0, tiles.target))
            key, value = self.lin_key(senders), self.lin_value(senders)
        return [part.unflatten(1, (self.heads, -1)) for part in (query, key, value)]

    def _slices(
        self, query: Tensor, key: Tensor, value: Tensor, tiles: Tiles
    ) -> Iterator[tuple[Tensor, ...]]:
        """Several tiles of one shape, or some targets of one large tile, at a time."""
        budget = _SCORES_AT_ONCE // self.heads
        shapes: list[tuple[int, int, int]] = []
        for count, rows, columns in tiles.shapes:
            step = max(1, budget // (rows * columns))
            shapes += [(min(step, count - done), rows, columns) for done in range(0, count, step)]
        receiving = [count * rows for count, rows, _ in shapes]
        sending = [count * columns for count, _, columns in shapes]
        parts = [part.split(receiving) for part in (query, tiles.target, tiles.target_block)]
        parts += [part.split(sending) for part in (key, value, tiles.source, tiles.source_block)]
        for (count, rows, columns), *piece in zip(shapes, *parts, strict=True):
            piece = [part.unflatten(0, (count, -1)) for part in piece]
            step = max(1, budget // columns)
            if rows <= step:
                yield tuple(piece)
            else:
                for some in zip(*(part.split(step, 1) for part in piece[:3]), strict=True):
                    yield *some, *piece[3:]

    def _attend_within(
        self,
        relation: GroupRelation,
        grouping: int,
        query: Tensor,  # [tiles, targets, heads, channels]
        target: Tensor,  # [tiles, targets]
        target_group: Tensor,
        key: Tensor,  # [tiles, sources, heads, channels]
        value: Tensor,
        source: Tensor,  # [tiles, sources]
        source_group: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        """Each target's output in its group and, if groups overlap, its log Σ exp(score) there."""
        is_packed = source.size(1) <= PACK_SIZE
        if relation.is_complete and not is_packed:  # one mask hides the diagonal of all tiles
            source, target = source[:1], target[:1]
        mask = relation.joins(grouping, source[:, None, None], target[:, None, :, None])
        if is_packed:
            mask = mask & (source_group[:, None, None] == target_group[:, None, :, None])
        query, key, value = (part.transpose(1, 2) for part in (query, key, value))
        dropout = self.dropout if self.training else 0.0
        if relation.is_complete:
            out = scaled_dot_product_attention(query, key, value, mask, dropout)
        else:  # kernels differ on a row that is all hidden, so none gets one
            is_alone = ~mask.any(-1, keepdim=True)
            out = scaled_dot_product_attention(query, key, value, mask | is_alone, dropout)
            out = out.masked_fill(is_alone, 0)
        out = out.transpose(1, 2).flatten(0, 1)
        if not relation.overlaps:
            return out, None
        scores = at_least_float32(query * self.out_channels**-0.5 @ key.mT)
        return out, lowest_at_padding(scores, mask).logsumexp(-1).transpose(1, 2).flatten(0, 1)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
