"""The similarity that every attention layer of both papers uses, and what masks it."""

import torch
from torch import Tensor, nn
from torch.nn.modules.lazy import LazyModuleMixin


class TrilinearSimilarity(nn.Module):
    """`S_ij = w_1·a_i + w_2·b_j + w_3·(a_i ⊙ b_j)`, as `w_1·a_i + (w_3 ⊙ a_i + w_2)·b_j`.

    So it is one matrix product, and no `[rows, columns, 3 * channels]` tensor is built. A softmax
    over `j` cancels `w_1·a_i`, so only a layer that compares rows has `w_1`; every softmax
    cancels a bias, so none has that.
    """

    def __init__(self, channels: int, compares_rows: bool = False) -> None:
        super().__init__()
        if channels < 1:
            raise ValueError(f"Expected a positive number of channels, got {channels}")
        self.row_weight = nn.Parameter(torch.empty(channels)) if compares_rows else None
        self.column_weight = nn.Parameter(torch.empty(channels))
        self.product_weight = nn.Parameter(torch.empty(channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = (3 * len(self.column_weight)) ** -0.5  # that of Linear(3 * channels, 1)
        for weight in self.parameters():
            nn.init.uniform_(weight, -bound, bound)

    def as_queries(self, rows: Tensor) -> Tensor:
        """Vectors whose dot products with the columns are `S_ij − w_1·a_i`."""
        return torch.addcmul(self.column_weight, rows, self.product_weight)

    def forward(self, rows: Tensor, columns: Tensor, column_mask: Tensor) -> Tensor:
        """`S_ij − w_1·a_i` as `[batch, rows, columns]`, with padding at the lowest value."""
        width = self.column_weight.size(0)
        if rows.size(-1) != width or columns.size(-1) != width:
            raise ValueError(
                f"Expected {width} channels on both sides, got {rows.size(-1)}, and "
                f"{columns.size(-1)} in the query. A Linear layer can bring them to one width."
            )
        # Columns are the fewer, so it is they that are scaled.
        weighted = columns * self.product_weight  # [batch, columns, channels]
        scores = torch.baddbmm((columns @ self.column_weight)[:, None], rows, weighted.mT)
        return lowest_at_padding(scores, column_mask[:, None])

    def row_peaks(self, rows: Tensor, peaks: Tensor) -> Tensor:
        """`max_j S_ij`, given the row maxima of what `forward` returned."""
        assert self.row_weight is not None
        return at_least_float32(peaks) + rows @ self.row_weight


class LazyTrilinearSimilarity(LazyModuleMixin, TrilinearSimilarity):
    """Takes its width from the first input or state dict, and then becomes the plain class."""

    cls_to_become = TrilinearSimilarity

    def __init__(self, compares_rows: bool) -> None:
        super().__init__(1, compares_rows)
        for name, _ in list(self.named_parameters()):
            setattr(self, name, nn.UninitializedParameter())

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params():
            super().reset_parameters()

    @torch.inference_mode(False)
    def initialize_parameters(self, rows: Tensor, *_: Tensor) -> None:
        if self.has_uninitialized_params():
            for weight in self.parameters():
                weight.materialize((rows.size(-1),))  # type: ignore[attr-defined]
            self.reset_parameters()


def mask_or_all(mask: Tensor | None, sequences: Tensor) -> Tensor:
    """As booleans. A tokenizer's ones and zeros are a mask, but floats may be meant to be added."""
    if sequences.dim() != 3:
        raise ValueError(f"Expected [batch, length, channels], got {list(sequences.shape)}")
    if mask is None:
        return sequences.new_ones(sequences.shape[:2], dtype=torch.bool)
    if mask.is_floating_point() or mask.shape != sequences.shape[:2]:
        raise ValueError(
            f"Expected a mask of booleans or integers with shape {list(sequences.shape[:2])}, "
            f"got {mask.dtype} with shape {list(mask.shape)}"
        )
    return mask.bool()


def zero_at_padding(sequences: Tensor, mask: Tensor) -> Tensor:
    """Padding may hold anything, and a weight of zero would not silence a NaN."""
    return torch.where(mask[..., None], sequences, 0)


def lowest_at_padding(scores: Tensor, mask: Tensor) -> Tensor:
    """Not minus infinity, whose softmax is NaN where all is padding; and with room to add to."""
    return torch.where(mask, scores, torch.finfo(scores.dtype).min / 2)


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
