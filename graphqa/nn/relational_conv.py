"""A relational convolution that is given its relations' vectors, and so fits any graph."""

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.aggr import Aggregation

from graphqa.nn.checks import check_edge_index, check_one_per_edge, check_range


class RelationalConv(MessagePassing):
    r"""The message passing of NBFNet (Zhu et al. 2021) and ULTRA (Galkin et al. 2024).

    .. math::
        \mathbf{x}'_i = \bigoplus_{(j, r, i)} \mathbf{x}_j \odot \mathbf{r}_{g(i), r}

    The vectors :math:`\mathbf{r}` come from outside, one set for each graph :math:`g` of a batch,
    so they can depend on that graph's question and on relations that training never saw. The
    layer has no weights: put a `Linear` and a skip connection after it for NBFNet's update.

    Where a channel of `relation` is 1 for one edge type and 0 for the others, that channel of the
    sum counts the walks that go on by that type.

    Args:
        aggr: Any aggregation of PyG. A node that no edge reaches gets zeros.

    Shapes:
        - **input:** `x` `[num_nodes, channels]`, `edge_index` `[2, num_edges]`, `edge_type`
          `[num_edges]`, and `relation` `[num_edge_types, channels]` or `[num_graphs,
          num_edge_types, channels]`. Several graphs also need `batch` `[num_nodes]`.
        - **output:** `[num_nodes, channels]`

    Cost: O(edges · channels), whatever the number of relations.
    """

    def __init__(self, aggr: str | Aggregation = "sum") -> None:
        super().__init__(aggr=aggr)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_type: Tensor,
        relation: Tensor,
        batch: Tensor | None = None,
    ) -> Tensor:
        if relation.dim() not in (2, 3) or relation.size(-1) != x.size(1):
            raise ValueError(
                f"Expected relation of shape [num_graphs, num_edge_types, {x.size(1)}], "
                f"got {list(relation.shape)}"
            )
        check_edge_index(edge_index, (x.size(0), x.size(0)))
        check_one_per_edge("edge_type", edge_type, edge_index)
        check_range("edge_type", edge_type, relation.size(-2))
        edge_index, row = edge_index.long(), edge_type.long()
        if relation.dim() == 3 and relation.size(0) != 1:
            if batch is None or batch.shape != x.shape[:1]:
                raise ValueError(f"Expected a batch of shape [{x.size(0)}], as there are graphs")
            check_range("batch", batch, relation.size(0))
            row = row + batch[edge_index[1]] * relation.size(1)
        wide = torch.promote_types(x.dtype, torch.float32)  # a hub's sum overflows half precision
        vectors = relation.flatten(0, -2).index_select(0, row)  # [num_edges, channels]
        received = self.propagate(edge_index, x=x.to(wide), vectors=vectors)
        return received.to(x.dtype)

    def message(self, x_j: Tensor, vectors: Tensor) -> Tensor:
        return x_j * vectors
