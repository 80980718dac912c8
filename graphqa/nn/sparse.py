"""Products with sparse matrices, in which the gather, the scaling and the sum are one kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from graphqa.nn.checks import is_finite
from graphqa.nn.similarity import at_least_float32


class _Rows(NamedTuple):
    """A matrix's entries, sorted by row."""

    row: Tensor  # [entries]
    column: Tensor  # [entries]
    starts: Tensor  # [rows]

    @staticmethod
    def of(row: Tensor, column: Tensor, num_rows: int) -> "_Rows":
        row, order = row.sort(stable=True)
        return _Rows.of_sorted(row, column.index_select(0, order), num_rows)

    @staticmethod
    def of_sorted(row: Tensor, column: Tensor, num_rows: int) -> "_Rows":
        starts = torch.searchsorted(row, torch.arange(num_rows, device=row.device))
        return _Rows(row, column, starts)


class Sparse(NamedTuple):
    """A matrix that counts its (row, column) entries, with its rows and its columns scaled."""

    entries: _Rows
    transposed: _Rows
    row_scale: Tensor | None = None
    column_scale: Tensor | None = None

    @staticmethod
    def of(row: Tensor, column: Tensor, num_rows: int, num_columns: int) -> "Sparse":
        return Sparse(_Rows.of(row, column, num_rows), _Rows.of(column, row, num_columns))

    @staticmethod
    def pooling(group: Tensor, num_groups: int) -> "Sparse":
        """Groups by nodes, for nodes that are each in one."""
        nodes = torch.arange(len(group), device=group.device)
        return Sparse(_Rows.of(group, nodes, num_groups), _Rows(nodes, group, nodes))

    def t(self) -> "Sparse":
        return Sparse(self.transposed, self.entries, self.column_scale, self.row_scale)

    def scaled(self, row_scale: Tensor) -> "Sparse":
        return Sparse(self.entries, self.transposed, row_scale)

    def keeping_rows(self, kept: Tensor) -> "Sparse":
        """Without the other rows, and so with new row numbers. It must not be scaled."""
        row, column, _ = self.entries
        stays = kept.index_select(0, row).nonzero()[:, 0]
        row = (kept.cumsum(0) - 1).index_select(0, row.index_select(0, stays))
        column = column.index_select(0, stays)
        transposed = _Rows.of(column, row, len(self.transposed.starts))
        return Sparse(_Rows.of_sorted(row, column, int(kept.sum())), transposed)

    def plain_product(self, x: Tensor) -> Tensor:
        """The product with a matrix or a vector, of any type."""
        rows, weights = x.index_select(0, self.entries.column), self._weights(x.dtype)
        if weights is not None:
            rows = rows * (weights if x.dim() == 1 else weights[:, None])
        out = x.new_zeros(self.entries.starts.size(0), *x.shape[1:])
        return out.index_add_(0, self.entries.row, rows)

    def fused_product(self, x: Tensor) -> Tensor:
        """`plain_product`, without a row in memory for each entry, and without a gradient."""
        _, column, starts = self.entries
        weights = self._weights(x.dtype)
        return embedding_bag(column, x.detach(), starts, mode="sum", per_sample_weights=weights)

    def _weights(self, dtype: torch.dtype) -> Tensor | None:
        weights = None
        if self.row_scale is not None:
            weights = self.row_scale.to(dtype).index_select(0, self.entries.row)
        if self.column_scale is not None:
            scale = self.column_scale.to(dtype).index_select(0, self.entries.column)
            weights = scale if weights is None else weights * scale
        return weights


def multiply(x: Tensor, matrices: Sequence[Sparse], diagonal: Tensor | None = None) -> Tensor:
    """Applies the matrices to `x` in turn, and adds `diagonal[:, None] * x`."""
    x = at_least_float32(x)  # sums that are subtracted lose everything in half precision
    diagonal = None if diagonal is None else diagonal.to(x.dtype)[:, None]
    if not torch.compiler.is_compiling():
        return _FusedProduct.apply(x, tuple(matrices), diagonal)
    out = x
    for matrix in matrices:  # the compiler fuses these itself
        out = matrix.plain_product(out)
    return out if diagonal is None else out + diagonal * x


def infinities(x: Tensor, matrices: Sequence[Sparse], diagonal: Tensor | None) -> Tensor:
    """What the values of `x` that are not finite add to the product less `diagonal`; else zero."""
    if torch.compiler.is_compiling():
        parts = [part for matrix in matrices for part in (*matrix.entries, matrix.row_scale)]
        return _compiled_infinities(x, parts, diagonal)
    flags = ~torch.cat([x < torch.inf, x > -torch.inf], dim=1)  # a NaN is both
    counts = multiply(flags.float(), matrices, None if diagonal is None else -diagonal)
    up, down = (counts > 0.5).chunk(2, dim=1)
    return (torch.where(up, torch.inf, 0) - torch.where(down, torch.inf, 0)).to(x.dtype)


@torch.library.custom_op(
    "graphqa::infinities",
    mutates_args=(),
    schema="(Tensor x, Tensor?[] parts, Tensor? d) -> Tensor",
)
def _compiled_infinities(x: Tensor, parts: list[Any], diagonal: Tensor | None) -> Tensor:
    """An operator of its own may look at values, and so do nothing if all are finite."""
    if is_finite(x):
        return _no_infinities(x, parts, diagonal)
    rows = [_Rows(*parts[first : first + 3]) for first in range(0, len(parts), 4)]
    return infinities(x, [*map(Sparse, rows, rows, parts[3::4])], diagonal).contiguous()


@_compiled_infinities.register_fake
def _no_infinities(x: Tensor, parts: list[Any], diagonal: Tensor | None) -> Tensor:
    return x.new_zeros(parts[-2].size(0), x.size(1))


class _FusedProduct(torch.autograd.Function):
    """The map is linear, so its gradient is the transposed map, and nothing need be saved."""

    @staticmethod
    def forward(x: Tensor, matrices: tuple[Sparse, ...], diagonal: Tensor | None) -> Tensor:
        out = x = x.contiguous()
        for matrix in matrices:
            out = matrix.fused_product(out)
        return out if diagonal is None else out.addcmul_(diagonal, x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.matrices, ctx.diagonal = inputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        transposed = tuple(matrix.t() for matrix in reversed(ctx.matrices))
        # `apply` takes as long as a small product, and only a second derivative needs it.
        product = _FusedProduct.apply if torch.is_grad_enabled() else _FusedProduct.forward
        return product(grad, transposed, ctx.diagonal), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Tensor:
        return _FusedProduct.apply(tangent, ctx.matrices, ctx.diagonal)

    @staticmethod
    def vmap(info: Any, in_dims: Any, x: Tensor, *constants: Any) -> tuple[Tensor, int]:
        x = x.movedim(in_dims[0], 1)  # a batch of inputs is only more channels
        return _FusedProduct.apply(x.flatten(1), *constants).unflatten(1, x.shape[1:]), 1
