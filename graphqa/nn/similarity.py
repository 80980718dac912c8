"""The similarity that every attention layer of both papers uses, and what masks it."""

import torch
from torch import Tensor, nn


class TrilinearSimilarity(nn.Module):
    """`S_ij = w_1·a_i + w_2·b_j + w_3·(a_i ⊙ b_j)`, as `w_1·a_i + (w_3 ⊙ a_i + w_2)·b_j`.

    So it is one matrix product, and no `[rows, columns, 3 * channels]` tensor is built. A softmax
    over `j` cancels `w_1·a_i`, so only a layer that compares rows has `w_1`; every softmax
    cancels a bias, so none has that.
    """

    def __init__(self, channels: int, compares_rows: bool = False) -> None:
        super().__init__()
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
        # Columns are the fewer, so it is they that are scaled.
        weighted = columns * self.product_weight  # [batch, columns, channels]
        scores = torch.baddbmm((columns @ self.column_weight)[:, None], rows, weighted.mT)
        return lowest_at_padding(scores, column_mask[:, None])

    def row_peaks(self, rows: Tensor, peaks: Tensor) -> Tensor:
        """`max_j S_ij`, given the row maxima of what `forward` returned."""
        assert self.row_weight is not None
        return at_least_float32(peaks) + rows @ self.row_weight


def mask_or_all(mask: Tensor | None, sequences: Tensor) -> Tensor:
    return sequences.new_ones(sequences.shape[:2], dtype=torch.bool) if mask is None else mask


def zero_at_padding(sequences: Tensor, mask: Tensor) -> Tensor:
    """Padding may hold anything, and a weight of zero would not silence a NaN."""
    return torch.where(mask[..., None], sequences, 0)


def lowest_at_padding(scores: Tensor, mask: Tensor) -> Tensor:
    """Not minus infinity, whose softmax is NaN where all is padding; and with room to add to."""
    return torch.where(mask, scores, torch.finfo(scores.dtype).min / 2)


def at_least_float32(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
