"""Relational graph convolution over cliques."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter, UninitializedParameter
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.inits import glorot, zeros

from graphqa.nn.checks import check_edge_index, check_one_per_edge, check_range
from graphqa.nn.relation import Relation, Relations, checked_relations, project

_AGGREGATIONS = ("mean", "sum", "add", "max")


class CliqueRGCNConv(MessagePassing):
    r"""PyG's `RGCNConv` (Schlichtkrull et al., 2018) for edge types that are made of groups.

    .. math::
        \mathbf{x}'_i = \mathbf{W}_0 \mathbf{x}_i + \mathbf{b} + \sum_r \mathbf{W}_r
        \operatorname{aggr}_{j \in \mathcal{N}_r(i)} \mathbf{x}_j

    It has the arguments, the state dict and the results of `RGCNConv`, but never visits a group's
    edges: time is :math:`O(\text{nodes} \cdot \text{relations} \cdot \text{in} \cdot \text{out})`
    and memory :math:`O(\text{nodes} \cdot \text{relations} \cdot \text{channels})`. A maximum
    cannot be subtracted, so it costs a factor of log(group size) for each `different` key, or one
    such factor if there is none.

    Args:
        in_channels: The width of `x`, or a pair for sources and targets. -1 takes it from the
            first input. If there are no features, the number of nodes.
        num_bases: Makes each relation's matrix a mixture of this many shared ones.
        num_blocks: Makes each relation's matrix block-diagonal.
        aggr: `"mean"`, `"sum"` (or `"add"`) or `"max"`.
        root_weight: Whether there is a :math:`\mathbf{W}_0`.
        is_sorted: Has no effect, as relations come one by one.
        bias: Whether there is a :math:`\mathbf{b}`.

    Shapes:
        - **x:** `[num_nodes, in_channels]`, or a pair for sources and targets. Without features,
          `None` or the nodes' numbers, `[num_nodes]`.
        - **relations:** for each edge type a `CliqueRelation`, an `OverlapRelation` or an
          `edge_index` `[2, num_edges]`
        - **edge_type:** `[num_edges]`, if `relations` is instead one `edge_index` of all types, as
          `RGCNConv` takes it and PyG's `Explainer` needs it
        - **output:** `[num_targets, out_channels]`
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        num_relations: int,
        num_bases: int | None = None,
        num_blocks: int | None = None,
        aggr: str = "mean",
        root_weight: bool = True,
        is_sorted: bool = False,
        bias: bool = True,
    ) -> None:
        if aggr not in _AGGREGATIONS:
            raise ValueError(f"Expected an aggr among {_AGGREGATIONS}, got {aggr!r}")
        if num_bases is not None and num_blocks is not None:
            raise ValueError("Give num_bases or num_blocks, not both")
        super().__init__(aggr=aggr)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.num_relations = num_relations
        self.num_bases = num_bases
        self.num_blocks = num_blocks
        source, target = (in_channels, in_channels) if isinstance(in_channels, int) else in_channels
        self.weight = _parameter(source, self._weight_shape(max(source, 0)))
        self.comp = None if num_bases is None else Parameter(torch.empty(num_relations, num_bases))
        self.root = _parameter(target, (target, out_channels)) if root_weight else None
        self.bias = Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in (self.weight, self.comp, self.root):
            if not _is_lazy(weight):
                glorot(weight)
        zeros(self.bias)

    def forward(
        self,
        x: Tensor | tuple[Tensor | None, Tensor] | None,
        relations: Relations,
        edge_type: Tensor | None = None,
    ) -> Tensor:
        source, target = self._sides(x)
        size = source.size(0), target.size(0)
        weight = self.weight
        if self.comp is not None:
            weight = (self.comp @ weight.flatten(1)).unflatten(1, weight.shape[1:])

        out = self._root_term(target)
        if edge_type is not None or self.explain:
            return out + self._along_edges(source, relations, edge_type, weight, size)
        relations = checked_relations(relations, self.num_relations, size)
        for relation, matrix in zip(relations, weight.unbind(), strict=True):
            messages = self._messages(source, relation, matrix)
            out = out.add_(messages if messages.size(0) == size[1] else messages[: size[1]])
        return out

    def _along_edges(
        self, x: Tensor, edges: Any, edge_type: Tensor | None, weight: Tensor, size: tuple[int, int]
    ) -> Tensor:
        """All types go through one `propagate`, since an explainer has one mask for all edges."""
        count = self.num_relations
        if not isinstance(edges, Tensor) or (edge_type is None and count > 1):
            raise ValueError("An Explainer needs edge_index and edge_type, which CliqueEdges sets")
        check_edge_index(edges, size)
        source, target = edges.long()
        edge_type = torch.zeros_like(source) if edge_type is None else edge_type
        check_one_per_edge("edge_type", edge_type, edges)
        check_range("edge_type", edge_type, count)
        sent = x
        if not x.is_floating_point():
            sent, source = weight.transpose(0, 1)[x].flatten(0, 1), source * count + edge_type
        received = self.propagate(
            torch.stack([source, target * count + edge_type]),
            x=(sent, None),
            size=(sent.size(0), size[1] * count),
        ).unflatten(0, (size[1], count))
        if x.is_floating_point():
            received = torch.stack([*map(project, received.unbind(1), weight.unbind())], dim=1)
        return received.sum(1)

    def _messages(self, x: Tensor, relation: Relation, matrix: Tensor) -> Tensor:
        x, weight = (x, matrix) if x.is_floating_point() else (matrix[x], None)
        if self.aggr == "max":
            return project(relation.max(x), weight)
        return relation.sum(x, weight, relation.degree.clamp(1, None if self.aggr == "mean" else 1))

    def _root_term(self, x: Tensor) -> Tensor:
        if self.root is None:
            out = self.weight.new_zeros(x.size(0), self.out_channels)
        elif not x.is_floating_point():
            out = self.root[x]
        else:
            return x @ self.root if self.bias is None else torch.addmm(self.bias, x, self.root)
        return out if self.bias is None else out + self.bias

    def _sides(self, x: Tensor | tuple[Tensor | None, Tensor] | None) -> tuple[Tensor, Tensor]:
        """The sources' and the targets' input, with the weights that waited for their widths."""
        source, target = x if isinstance(x, tuple | list) else (x, x)
        for side, weight in ((source, self.weight), (target, self.root)):
            if weight is None:
                continue
            if side is not None and side.is_floating_point():
                if _is_lazy(weight):
                    is_root, width = weight is self.root, side.size(1)
                    shape = (width, self.out_channels) if is_root else self._weight_shape(width)
                    _materialize(weight, shape)
            elif _is_lazy(weight) or (weight is self.weight and self.num_blocks is not None):
                raise ValueError("Nodes without features need in_channels, and no num_blocks")
            elif side is not None:
                check_range("node numbers in x", side, weight.size(-2))
        if source is None:
            source = torch.arange(self.weight.size(1), device=self.weight.device)
        return source, source if target is None else target

    def _weight_shape(self, in_channels: int) -> tuple[int, ...]:
        if self.num_blocks is None:
            count = self.num_relations if self.num_bases is None else self.num_bases
            return count, in_channels, self.out_channels
        blocks = self.num_blocks
        if in_channels % blocks or self.out_channels % blocks:
            raise ValueError(
                f"Expected widths that num_blocks={blocks} divides, "
                f"got {in_channels} and {self.out_channels}"
            )
        return self.num_relations, blocks, in_channels // blocks, self.out_channels // blocks

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, weight in self.named_parameters(recurse=False):
            as_it_is = keep_vars or _is_lazy(weight)
            destination[prefix + name] = weight if as_it_is else weight.detach()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *arguments: Any) -> None:
        for name, weight in self.named_parameters(recurse=False):
            saved = state_dict.get(prefix + name)
            if _is_lazy(weight) and saved is not None and not _is_lazy(saved):
                _materialize(weight, saved.shape)
        super()._load_from_state_dict(state_dict, prefix, *arguments)

    def extra_repr(self) -> str:
        return f"{self.in_channels}, {self.out_channels}, num_relations={self.num_relations}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"


def _is_lazy(weight: Tensor | None) -> bool:
    return isinstance(weight, UninitializedParameter)  # `torch.compile` cannot trace torch's own


def _parameter(in_channels: int, shape: tuple[int, ...]) -> Any:
    return UninitializedParameter() if in_channels < 0 else Parameter(torch.empty(shape))


@torch.inference_mode(False)
def _materialize(weight: Any, shape: tuple[int, ...]) -> None:
    weight.materialize(shape)
    glorot(weight)
