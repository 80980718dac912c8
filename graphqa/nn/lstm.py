"""A bidirectional LSTM that ignores padding without packing."""

import torch
from torch import Tensor, nn

from graphqa.nn.similarity import mask_or_all, zero_at_padding


class BiLSTM(nn.Module):
    """A bidirectional LSTM (Graves and Schmidhuber 2005) over the real tokens of a padded batch.

    It gives what `torch.nn.LSTM(bidirectional=True)` gives on packed sequences. Packing takes a
    CPU off its fused kernel, so here each direction instead reads a copy of the batch that has
    its real tokens first, in that direction's order, where padding cannot reach them.

    `torch.compile` leaves any LSTM to that kernel, so compile it without `fullgraph`.

    Args:
        in_channels: The width of a token.
        hidden_channels: The width of each direction.

    Shapes:
        - x: `[batch, length, in_channels]`
        - mask: `[batch, length]`, `True` on real tokens, wherever they stand
        - output: `[batch, length, 2 * hidden_channels]`, zero on padding

    Cost: O(batch · length · hidden_channels · (in_channels + hidden_channels)).
    """

    def __init__(self, in_channels: int, hidden_channels: int) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = 2 * hidden_channels
        self.rightward = nn.LSTM(in_channels, hidden_channels)
        self.leftward = nn.LSTM(in_channels, hidden_channels)

    def reset_parameters(self) -> None:
        self.rightward.reset_parameters()
        self.leftward.reset_parameters()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        if x.size(1) == 0:
            return x.new_zeros(x.size(0), 0, self.out_channels)
        mask = mask_or_all(mask, x)
        x = zero_at_padding(x, mask)
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            # Left to cast by itself, PyTorch picks a kernel that CPUs without bfloat16 refuse.
            x = x.to(torch.get_autocast_dtype("cpu"))
        lengths = mask.sum(1, keepdim=True)  # [batch, 1]
        rank = mask.cumsum(1) - 1  # [batch, length], a token's place among the real ones
        afterwards = lengths + (~mask).cumsum(1) - 1
        halves = [
            _read_in_order(self.rightward, x, torch.where(mask, rank, afterwards)),
            _read_in_order(self.leftward, x, torch.where(mask, lengths - 1 - rank, afterwards)),
        ]
        return zero_at_padding(torch.cat(halves, dim=-1), mask)


def _read_in_order(lstm: nn.LSTM, x: Tensor, steps: Tensor) -> Tensor:
    """Feeds `x[b, i]` at step `steps[b, i]`, and puts each output where its input was."""
    batch_size, length, _ = x.shape
    # The kernel wants time first, and moving whole rows gives that for nothing.
    targets = (steps * batch_size + torch.arange(batch_size, device=x.device)[:, None]).flatten()
    sources = targets.argsort()
    inputs = x.flatten(0, 1).index_select(0, sources).unflatten(0, (length, batch_size))
    outputs, _ = lstm(inputs)  # [length, batch, hidden]
    return outputs.flatten(0, 1).index_select(0, targets).unflatten(0, (batch_size, length))
