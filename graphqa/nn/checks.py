"""Checks of inputs that would otherwise give a wrong result without a word."""

import math

import torch
from torch import Tensor


def check_range(name: str, index: Tensor, size: int) -> None:
    if index.is_floating_point():
        raise ValueError(f"Expected integers in {name}, got {index.dtype}")
    outside = (index < 0) | (index.long() >= size)
    if torch.compiler.is_compiling():
        # A branch on a tensor's values would break the graph.
        torch._assert_async(~outside.any(), f"{name} is out of range")
    elif outside.any():
        raise ValueError(f"Expected {name} from 0 to {size - 1}, got {int(index[outside][0])}")


def check_one_per_edge(name: str, values: Tensor, edge_index: Tensor) -> None:
    if values.shape != edge_index.shape[1:]:
        raise ValueError(
            f"Expected {name} of shape [{edge_index.size(1)}], one for each edge, "
            f"got {list(values.shape)}"
        )


def check_edge_index(edge_index: Tensor, size: tuple[int, int]) -> None:
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        shape = list(edge_index.shape)
        raise ValueError(f"Expected an edge_index of shape [2, num_edges], got {shape}")
    check_range("edge_index[0]", edge_index[0], size[0])
    check_range("edge_index[1]", edge_index[1], size[1])


def check_membership(membership: Tensor, num_nodes: int | None) -> int:
    """Returns the number of nodes, which by default is as small as it can be."""
    if membership.dim() != 2 or len(membership) != 2 or membership.is_floating_point():
        raise ValueError(
            "Expected a membership of integers with shape [2, num_memberships], "
            f"got {membership.dtype} with shape {list(membership.shape)}"
        )
    if num_nodes is None:
        num_nodes = int(membership[0].max()) + 1 if membership.numel() else 0
    check_range("the nodes of membership[0]", membership[0], num_nodes)
    return num_nodes


def is_finite(x: Tensor) -> bool:
    """Whether the sum of `x` is known to be, and so every value."""
    total = x.detach().sum(dtype=torch.promote_types(x.dtype, torch.float32))
    try:
        return math.isfinite(total)
    except RuntimeError:  # `vmap` and the meta device have no value to tell
        return False
