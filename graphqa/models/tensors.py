"""Between the tensors that graphs hold and those that models compute with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from graphqa.example import Example, Prediction
from graphqa.storage.layout import Layout


class WordVectors(nn.Module):
    """`[word vector; contextual vector]`, with ELMo's learned mix if there are several layers.

    A mean over tokens and a mix of layers commute, so mixing stored means of mentions is exact.
    """

    def __init__(self, layout: Layout, use_contextual: bool) -> None:
        super().__init__()
        self.word_channels = layout.word_channels
        self.layers = layout.contextual_layers if use_contextual else 0
        channels = self.word_channels + (layout.contextual_channels if self.layers else 0)
        self.out_channels = max(channels, 1)
        if self.layers > 1:
            self.mix = nn.Parameter(torch.zeros(self.layers))
            self.scale = nn.Parameter(torch.ones(()))

    def forward(self, x: Tensor) -> Tensor:
        word = x[:, : self.word_channels]
        if self.layers == 0:
            # With no vectors at all, every word is the same constant.
            return word if self.word_channels else x.new_ones(len(x), 1)
        if self.layers == 1:
            return x
        layers = x[:, self.word_channels :].unflatten(1, (self.layers, -1))
        mixed = self.scale * (self.mix.softmax(0)[:, None] * layers).sum(1)
        return torch.cat([word, mixed], dim=1)


def padded(rows: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Each example's rows as `[examples, longest, ...]`, and the mask. At least one column."""
    columns = torch.arange(max(int(lengths.max()), 1), device=lengths.device)
    mask = columns < lengths[:, None]
    dense = rows.new_zeros(mask.numel(), *rows.shape[1:])
    dense.index_copy_(0, mask.flatten().nonzero()[:, 0], rows)
    return dense.unflatten(0, mask.shape), mask


def choice_mask(batch: Batch) -> Tensor:
    """`[examples, most choices]`, `True` where an example has such a choice."""
    columns = torch.arange(int(batch.num_choices.max()), device=batch.num_choices.device)
    return columns < batch.num_choices[:, None]


def choose(probabilities: Tensor, examples: Sequence[Example]) -> list[Prediction]:
    return [
        Prediction.from_choices(example, row[: len(example.choices)])
        for example, row in zip(examples, probabilities.tolist(), strict=True)
    ]
