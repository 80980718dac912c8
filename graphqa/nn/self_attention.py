"""The layer that lets distant parts of a context inform each other."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from graphqa.nn.lstm import BiLSTM
from graphqa.nn.similarity import TrilinearSimilarity, mask_or_all


class SelfAttention(nn.Module):
    """The residual self-attention of Bauer, Wang and Bansal (2018), "Commonsense for Generative
    Multi-Hop Question Answering Tasks":

        s    = BiLSTM(x)
        S_ij = w_2·s_j + w_3·(s_i ⊙ s_j)
        c_i  = Σ_j softmax_j(S_ij) s_j
        out  = x + BiLSTM([c; s; c ⊙ s])

    The paper's `w_1·s_i` cancels in the softmax, and is left out.

    Args:
        channels: The width of the input and the output. The last LSTM has half for each direction.
        hidden_channels: The width of each direction of the first LSTM.
        dropout: The share of each LSTM's inputs to drop in training.

    Shapes:
        - x, output: `[batch, length, channels]`; padding is passed through
        - mask: `[batch, length]`, `True` on real tokens

    Cost: beside the LSTMs, O(length² · hidden_channels) time for each example. Memory is linear
    in the length: `S` is worked out in blocks by PyTorch's fused attention, and never kept.
    """

    def __init__(self, channels: int, hidden_channels: int, dropout: float = 0.0) -> None:
        super().__init__()
        if channels % 2:
            raise ValueError(f"Two directions share `channels`, so it cannot be odd ({channels}).")
        self.channels = self.out_channels = channels
        self.before = BiLSTM(channels, hidden_channels)
        self.similarity = TrilinearSimilarity(self.before.out_channels)
        self.after = BiLSTM(3 * self.before.out_channels, channels // 2)
        self.dropout = nn.Dropout(dropout)

    def reset_parameters(self) -> None:
        self.before.reset_parameters()
        self.similarity.reset_parameters()
        self.after.reset_parameters()

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        mask = mask_or_all(mask, x)
        states = self.before(self.dropout(x), mask)  # [batch, length, 2 * hidden]
        head = states[:, None]
        # An empty example attends to its padding, which is zero: no kernel then divides by zero.
        visible = mask | ~mask.any(1, keepdim=True)
        attended = scaled_dot_product_attention(
            self.similarity.as_queries(head), head, head, visible[:, None, None], scale=1.0
        )[:, 0]
        joined = torch.cat([attended, states, attended * states], dim=-1)
        return x + self.after(self.dropout(joined), mask)
