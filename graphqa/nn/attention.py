"""Attention both ways between a query and what it is asked of: a sequence, or a graph's nodes."""

import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter, softmax

from graphqa.nn.checks import check_range
from graphqa.nn.similarity import (
    LazyTrilinearSimilarity,
    TrilinearSimilarity,
    lowest_at_padding,
    mask_or_all,
    zero_at_padding,
)

_NODES_IN_A_TILE = 32


class BiAttention(nn.Module):
    """The attention in a reasoning cell of Bauer, Wang and Bansal (2018), "Commonsense for
    Generative Multi-Hop Question Answering Tasks", between a context `u` and a query `v`:

        S_ij  = w_1·u_i + w_2·v_j + w_3·(u_i ⊙ v_j)
        cq_i  = Σ_j softmax_j(S_ij) v_j
        qc    = Σ_i softmax_i(max_j S_ij) u_i
        out_i = [u_i; cq_i; u_i ⊙ cq_i; qc ⊙ cq_i]

    Args:
        channels: The width of both sequences.

    Shapes:
        - x: `[batch, length, channels]`, the context
        - query: `[batch, query_length, channels]`
        - mask, query_mask: `[batch, length]` and `[batch, query_length]`, `True` on real tokens
        - output: `[batch, length, 4 * channels]`, zero on padding

    Cost: O(length · query_length · channels) time for each example, and
    O(length · (query_length + channels)) memory.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.out_channels = 4 * channels
        self.similarity = TrilinearSimilarity(channels, compares_rows=True)

    def reset_parameters(self) -> None:
        self.similarity.reset_parameters()

    def forward(
        self, x: Tensor, query: Tensor, mask: Tensor | None = None, query_mask: Tensor | None = None
    ) -> Tensor:
        mask, query_mask = mask_or_all(mask, x), mask_or_all(query_mask, query)
        x, query = zero_at_padding(x, mask), zero_at_padding(query, query_mask)
        scores = self.similarity(x, query, query_mask)  # [batch, length, query_length]
        attended = zero_at_padding(scores.softmax(-1), mask) @ query  # [batch, length, channels]
        peaks = self.similarity.row_peaks(x, scores.amax(-1))  # [batch, length]
        weights = lowest_at_padding(peaks, mask).softmax(-1).to(x.dtype) * mask
        summary = weights[:, None] @ x  # [batch, 1, channels]
        return torch.cat([x, attended, x * attended, summary * attended], dim=-1)

    def extra_repr(self) -> str:
        return str(self.channels)


class GraphQueryAttention(nn.Module):
    """The attention between nodes and a query `q` of Cao, Fang and Tao (2019), "BAG:
    Bi-directional Attention Entity Graph Convolutional Network for Multi-hop Reasoning Question
    Answering". The node states `h` choose the weights, and the node features `x` are weighed:

        S_ij  = w_1·h_i + w_2·q_j + w_3·(h_i ⊙ q_j)
        n2q_i = Σ_j softmax_j(S_ij) q_j
        q2n   = Σ_i softmax_i(max_j S_ij) x_i           one for each graph
        out_i = [x_i; n2q_i; x_i ⊙ n2q_i; x_i ⊙ q2n]

    The paper writes `S` as the mean of a linear layer's outputs, which is the same thing.

    Args:
        channels: The width of nodes and of the query's tokens. -1 takes it from the first input.
        bidirectional: `False` is the paper's one-way ablation, without the last block.

    Shapes:
        - h, x: `[num_nodes, channels]`
        - query: `[num_graphs, length, channels]`
        - batch: `[num_nodes]`, each node's graph; any graph may have no node
        - query_mask: `[num_graphs, length]`, `True` or 1 on real tokens
        - output: `[num_nodes, out_channels]`: four times `channels`, or three if one-way

    Cost: O((num_nodes + num_graphs) · length · channels), however unequal the graphs.

    Example:
        >>> x, batch, query = torch.randn(3, 8), torch.tensor([0, 0, 1]), torch.randn(2, 5, 8)
        >>> GraphQueryAttention(8)(x, x, query, batch).shape
        torch.Size([3, 32])
    """

    def __init__(self, channels: int, bidirectional: bool = True) -> None:
        super().__init__()
        self.bidirectional = bidirectional
        self.similarity = (
            LazyTrilinearSimilarity(bidirectional)
            if channels == -1
            else TrilinearSimilarity(channels, bidirectional)
        )

    @property
    def channels(self) -> int:
        weight = self.similarity.column_weight
        return -1 if isinstance(weight, nn.UninitializedParameter) else weight.size(0)

    @property
    def out_channels(self) -> int:
        return max((4 if self.bidirectional else 3) * self.channels, -1)

    def reset_parameters(self) -> None:
        self.similarity.reset_parameters()

    def forward(
        self,
        h: Tensor,
        x: Tensor,
        query: Tensor,
        batch: Tensor | None = None,
        query_mask: Tensor | None = None,
    ) -> Tensor:
        query_mask, num_graphs = mask_or_all(query_mask, query), query.size(0)
        if batch is None:
            if num_graphs != 1:
                raise ValueError(f"There are {num_graphs} queries, so `batch` is needed.")
            batch = h.new_zeros(h.size(0), dtype=torch.long)
        if h.dim() != 2 or x.shape != h.shape or batch.shape != h.shape[:1]:
            raise ValueError(
                "Expected h and x of shape [num_nodes, channels] and batch of shape [num_nodes], "
                f"got {list(h.shape)}, {list(x.shape)} and {list(batch.shape)}"
            )
        check_range("batch, which numbers the queries,", batch, num_graphs)

        seats, tile_graphs = _seat_in_tiles(batch, num_graphs)
        tiles = h.new_zeros(tile_graphs.size(0) * _NODES_IN_A_TILE, h.size(1))
        tiles = tiles.index_copy_(0, seats, h).view(-1, _NODES_IN_A_TILE, h.size(1))
        query = zero_at_padding(query, query_mask).index_select(0, tile_graphs)
        scores = self.similarity(tiles, query, query_mask[tile_graphs])  # [tiles, seats, length]
        attended = (scores.softmax(-1) @ query).flatten(0, 1).index_select(0, seats)
        blocks = [x, attended, x * attended]  # each [num_nodes, channels]

        if self.bidirectional:
            peaks = self.similarity.row_peaks(h, scores.amax(-1).flatten()[seats])  # [num_nodes]
            weights = softmax(peaks, batch, num_nodes=num_graphs)
            summary = scatter(weights[:, None] * x, batch, dim_size=num_graphs).to(x.dtype)
            blocks.append(x * summary.index_select(0, batch))
        return torch.cat(blocks, dim=-1)

    def extra_repr(self) -> str:
        return f"{self.channels}, bidirectional={self.bidirectional}"


def _seat_in_tiles(batch: Tensor, num_graphs: int) -> tuple[Tensor, Tensor]:
    """Each node's place in a row of equal tiles, and the one graph that each tile holds.

    Padding each graph to the largest would let one huge graph multiply the cost, and a copy of the
    query for each node is a `[num_nodes, length, channels]` tensor. Tiles need neither. Their
    number is a bound that follows from shapes alone, so that it can be compiled.
    """
    sorted_batch, order = batch.sort(stable=True)
    positions = torch.arange(batch.size(0), device=batch.device)
    graphs = torch.arange(num_graphs, device=batch.device)
    first_nodes = torch.searchsorted(sorted_batch, graphs)  # [num_graphs]
    first_tiles = first_nodes // _NODES_IN_A_TILE + graphs
    shifts = first_tiles * _NODES_IN_A_TILE - first_nodes
    seats = torch.empty_like(positions).scatter_(0, order, positions + shifts[sorted_batch])
    tiles = torch.arange(batch.size(0) // _NODES_IN_A_TILE + num_graphs, device=batch.device)
    return seats, torch.searchsorted(first_tiles, tiles, right=True) - 1
