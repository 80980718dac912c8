"""A relation in the guise of a sparse matrix, for PyG's own layers."""

from copy import deepcopy
from typing import Any, Literal

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling

Normalization = bool | Literal["rw"]

_PRODUCTS = (torch.sparse.mm, torch.mm, torch.matmul, Tensor.mm, Tensor.matmul, Tensor.__matmul__)
_DESCRIPTIONS = {"size", "__len__", "dim", "numel", "stride", "storage_offset", "is_floating_point"}
_DESCRIPTIONS |= {"is_complex", "is_conj", "is_neg", "is_inference", "_is_view", "untyped_storage"}
_UNPACKING = {"detach", "diff", "repeat_interleave", "stack", "long", "__getitem__"}
_NEEDS_EDGES = (
    "This needs the edges themselves, which relation.adj_t() does not hold: pass "
    "relation.edge_index() instead. If the layer has the option normalize, as GCNConv does, you "
    "can set that to False and pass relation.adj_t(normalize=True). To batch or sample graphs, "
    "keep their ids in the Data, and make the relation from the batch."
)


class RelationMatrix(Tensor):
    """What `relation.adj_t()` returns: `[num_targets, num_sources]`, with no entry in memory.

    It says that its layout is CSR and answers `torch.sparse.mm`, which is all that PyG asks of a
    matrix in `message_and_aggregate`. Whatever else would read an entry is refused.
    """

    relation: Any
    normalize: Normalization
    loop: float

    @staticmethod
    def of(relation: Any, normalize: Normalization, loop: float) -> "RelationMatrix":
        if is_dynamo_compiling() and not _can_be_traced():
            torch._dynamo.graph_break()
        sources, targets = relation.adjacency.size()
        # NaN, so that nothing that gets past `__torch_function__` can give a plausible result.
        entries = torch.full((), torch.nan, device=relation.degree.device).expand(targets, sources)
        matrix = entries.as_subclass(RelationMatrix)
        matrix.relation, matrix.normalize, matrix.loop = relation, normalize, loop
        return matrix

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        matrix, kwargs = args[0] if args else None, kwargs or {}
        if not isinstance(matrix, RelationMatrix):
            raise ValueError(_NEEDS_EDGES)
        if func in _PRODUCTS:
            return _product(*args, **kwargs)
        if func == Tensor.layout.__get__:  # type: ignore[attr-defined]
            # The compiler turns sparse inputs down, so only the code that it traces is told so.
            is_inspected = is_compiling() and not is_dynamo_compiling() and _can_be_traced()
            return torch.strided if is_inspected else torch.sparse_csr
        if func == Tensor.is_cuda.__get__:  # type: ignore[attr-defined]
            return False  # or PyG would refuse a maximum, and work out a mean from the entries
        if func in (Tensor.clone, Tensor.contiguous):
            return matrix  # nothing can change it
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda):
            device = func(matrix.relation.degree[:0], *args[1:], **kwargs).device
            return cls.of(matrix.relation.to(device), matrix.normalize, matrix.loop)
        if func in (Tensor.crow_indices, Tensor.col_indices, Tensor.values):
            degree = matrix.relation.degree
            entries = int(degree.sum()) + len(degree) * bool(matrix.loop)
            length = len(degree) + 1 if func is Tensor.crow_indices else entries
            return degree.new_zeros(()).expand(length).as_subclass(_Withheld)
        return _describe(func, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return RelationMatrix.of, (self.relation, self.normalize, self.loop)

    def __deepcopy__(self, memo: Any) -> "RelationMatrix":
        return RelationMatrix.of(deepcopy(self.relation, memo), self.normalize, self.loop)

    __format__ = object.__format__

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"{self.relation}.adj_t(normalize={self.normalize!r}, self_loops={self.loop})"


class _Withheld(Tensor):
    """Stands for a matrix's indices or values, which may be handed on but not read.

    If PyG cannot find a layer's source, as in a notebook, it unpacks the matrix even for
    `message_and_aggregate`, and then uses none of the parts.
    """

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in _UNPACKING:
            parts = args[0] if func is torch.stack else args
            return next(part for part in parts if isinstance(part, cls))
        return _describe(func, args, kwargs or {})


@torch.compiler.assume_constant_result
def _can_be_traced() -> bool:
    """Tells the compiler that a subclass may answer `torch.sparse.mm`, which its list leaves out.

    A compiler without that list sees a sparse tensor, and runs the product outside its graph.
    """
    listed = getattr(torch._dynamo.variables.torch, "get_overridable_functions", set)
    listed().add(torch.sparse.mm)
    return torch.sparse.mm in listed()


def _describe(func: Any, args: Any, kwargs: Any) -> Any:
    """Answers for the shape, the device and the like, and refuses the rest."""
    if func.__name__ in _DESCRIPTIONS or func.__name__ == "__get__":
        answer = Tensor.__torch_function__(func, (), args, kwargs)
        if not isinstance(answer, Tensor) or func == Tensor._base.__get__:  # type: ignore
            return answer
    raise ValueError(_NEEDS_EDGES)


def _product(matrix: RelationMatrix, x: Tensor, reduce: str = "sum") -> Tensor:
    relation, loop = matrix.relation, matrix.loop
    relation.check_features(x)
    if reduce not in ("sum", "mean", "min", "max", "amin", "amax"):
        raise ValueError(f"Expected to reduce by sum, mean, min or max, got {reduce!r}")
    exact = torch.promote_types(x.dtype, torch.float32)
    divisor, source_scale = x.new_ones(relation.degree.size(0), dtype=exact), None
    if matrix.normalize:
        total = relation.weighted_degree(exact) + loop
        divisor = total.masked_fill(total == 0, 1)  # such a node hears nothing, and sends nothing
        if matrix.normalize != "rw":
            divisor = divisor.sqrt()
            source_scale = (total != 0) / divisor
    if reduce == "mean":
        divisor = divisor * (relation.degree + bool(loop)).clamp(min=1)
    if reduce in ("sum", "mean"):
        return relation.sum(x, None, divisor, source_scale, loop).to(x.dtype)
    sign = 1 if reduce.endswith("max") else -1
    sent = sign * x if source_scale is None else x * (sign * source_scale[:, None])
    return (relation.max(sent, loop) / (sign * divisor[:, None])).to(x.dtype)
