"""BAG's gated relational convolution, on edge lists and on cliques."""

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.inits import glorot
from torch_geometric.utils import degree

from graphqa.nn.checks import check_edge_index, check_one_per_edge, check_range
from graphqa.nn.relation import Relations, checked_relations


class _GatedUpdate(Module):
    """The weights that the two layers share, so that either loads the other's state dict."""

    def _create(self, channels: int, num_relations: int, mean_per_relation: bool) -> None:
        self.channels = channels
        self.num_relations = num_relations
        self.mean_per_relation = mean_per_relation
        self.weight = Parameter(torch.empty(num_relations, channels, channels))
        self.root = Parameter(torch.empty(channels, channels))
        self.gate = Linear(2 * channels, channels)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        glorot(self.weight)
        glorot(self.root)
        self.gate.reset_parameters()

    def _blend(self, update: Tensor, x: Tensor) -> Tensor:
        # Two products rather than one of `[update; x]`, which would be copied and kept.
        on_update, on_x = self.gate.weight.t().chunk(2)
        gate = torch.addmm(torch.addmm(self.gate.bias, update, on_update), x, on_x).sigmoid_()
        return torch.lerp(x, update.tanh().to(x.dtype), gate.to(x.dtype))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, num_relations={self.num_relations})"


class GatedRGCNConv(_GatedUpdate, MessagePassing):
    r"""One hop of the gated R-GCN of BAG (Cao, Fang and Tao, 2019), on edge lists.

    .. math::
        \mathbf{u}_i &= \mathbf{W}_0 \mathbf{x}_i + \sum_r \sum_{j \in \mathcal{N}_r(i)}
        \frac{1}{|\mathcal{N}(i)|} \mathbf{W}_r \mathbf{x}_j \\
        \mathbf{w}_i &= \sigma(\mathrm{Linear}([\mathbf{u}_i; \mathbf{x}_i])) \\
        \mathbf{x}'_i &= \mathbf{w}_i \odot \tanh(\mathbf{u}_i) + (1 - \mathbf{w}_i) \odot
        \mathbf{x}_i

    Time is :math:`O(\text{nodes} \cdot \text{relations} \cdot \text{channels}^2 + \text{edges}
    \cdot \text{channels})`. All edges go through one `propagate`, which is what lets PyG's
    `Explainer` and `torch.compile` work.

    Args:
        mean_per_relation: Divide by :math:`|\mathcal{N}_r(i)|`, as the authors' release does,
            rather than by the neighbours of all types.

    Shapes:
        - **input:** `x` `[num_nodes, channels]`, `edge_index` `[2, num_edges]`, `edge_type`
          `[num_edges]`, and optionally `edge_weight` `[num_edges]`, which scales each message.
          The mean still divides by the number of neighbours.
        - **output:** `[num_nodes, channels]`
    """

    def __init__(self, channels: int, num_relations: int, mean_per_relation: bool = False) -> None:
        super().__init__(aggr="sum")
        self._create(channels, num_relations, mean_per_relation)

    def forward(
        self, x: Tensor, edge_index: Tensor, edge_type: Tensor, edge_weight: Tensor | None = None
    ) -> Tensor:
        num_nodes = x.size(0)
        check_edge_index(edge_index, (num_nodes, num_nodes))
        check_one_per_edge("edge_type", edge_type, edge_index)
        check_range("edge_type", edge_type, self.num_relations)
        source, target = edge_index[0].long(), edge_index[1].long()
        # Row j * num_relations + r is what node j sends along edges of type r.
        sent = (x @ self.weight.transpose(0, 1).flatten(1)).view(-1, self.channels)
        pool = target * self.num_relations + edge_type if self.mean_per_relation else target
        sent = sent.to(torch.promote_types(sent.dtype, torch.float32))
        share = 1 / degree(pool, sent.size(0), sent.dtype)[pool]
        if edge_weight is not None:
            check_one_per_edge("edge_weight", edge_weight, edge_index)
            share = share * edge_weight.to(share.dtype)
        received = self.propagate(  # type: ignore[operator]
            torch.stack([source * self.num_relations + edge_type, target]),
            x=(sent, None),
            share=share,
            size=(sent.size(0), num_nodes),
        )
        root = x @ self.root
        return self._blend(root + received.to(root.dtype), x)

    def message(self, x_j: Tensor, share: Tensor) -> Tensor:
        return x_j * share.unsqueeze(1)


class GatedCliqueConv(_GatedUpdate):
    r"""`GatedRGCNConv`, with the same weights and results, for edge types that are cliques.

    .. math::
        \mathbf{x}'_i = \mathbf{w}_i \odot \tanh(\mathbf{u}_i) + (1 - \mathbf{w}_i) \odot
        \mathbf{x}_i

    with :math:`\mathbf{u}_i` and :math:`\mathbf{w}_i` as there. Time is :math:`O(\text{nodes}
    \cdot \text{relations} \cdot \text{channels}^2)` however many edges there are. The relations
    should share no edge: one that two share counts twice, as it would in an edge list.

    Shapes:
        - **input:** `x` `[num_nodes, channels]`, and for each edge type a `CliqueRelation`, an
          `OverlapRelation` or an `edge_index` `[2, num_edges]`
        - **output:** `[num_nodes, channels]`
    """

    def __init__(self, channels: int, num_relations: int, mean_per_relation: bool = False) -> None:
        super().__init__()
        self._create(channels, num_relations, mean_per_relation)

    def forward(self, x: Tensor, relations: Relations) -> Tensor:
        relations = checked_relations(relations, self.num_relations, (x.size(0), x.size(0)))
        degrees = torch.stack([relation.degree for relation in relations])
        divisors = degrees if self.mean_per_relation else degrees.sum(0).expand_as(degrees)
        update = x @ self.root
        for relation, matrix, divisor in zip(
            relations, self.weight.unbind(), divisors.clamp(min=1).unbind(), strict=True
        ):
            update = update.add_(relation.sum(x, matrix, divisor))
        return self._blend(update, x)
