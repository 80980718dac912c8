"""The gate through which a memory, such as a graph's paths or nodes, enters a sequence."""

import torch
from torch import Tensor, nn

from graphqa.nn.similarity import TrilinearSimilarity, mask_or_all, zero_at_padding


class NOIC(nn.Module):
    """The Necessary and Optional Information Cell of Bauer, Wang and Bansal (2018), "Commonsense
    for Generative Multi-Hop Question Answering Tasks". Each token `x_i` reads a memory `m`:

        v_j   = ReLU(W m_j + b)
        S_ij  = w_2·v_j + w_3·(x_i ⊙ v_j)
        cs_i  = Σ_j softmax_j(S_ij) v_j
        z_i   = σ(W_z [cs_i; x_i] + b_z)
        out_i = z_i ⊙ x_i + (1 − z_i) ⊙ cs_i

    An example with no slot gets `out = x`. The paper's `w_1·x_i` cancels in the softmax, and is
    left out.

    Args:
        channels: The width of a token.
        memory_channels: The width of a slot; `channels` unless given.
        start_shut: Scales `1 − z` by the tanh of a learned number that starts at zero. The new
            layer then returns exactly `x`, and so can be put inside a pretrained model.

    Shapes:
        - x, output: `[batch, length, channels]`
        - memory: `[batch, slots, memory_channels]`
        - memory_mask: `[batch, slots]`, `True` on real slots

    Cost: O((length + slots) · channels² + length · slots · channels) time for each example, and
    O(length · (slots + channels)) memory.
    """

    def __init__(
        self, channels: int, memory_channels: int | None = None, *, start_shut: bool = False
    ) -> None:
        super().__init__()
        self.channels = self.out_channels = channels
        self.memory_channels = memory_channels or channels
        self.project = nn.Linear(self.memory_channels, channels)
        self.similarity = TrilinearSimilarity(channels)
        self.gate_from_memory = nn.Linear(channels, channels, bias=False)
        self.gate_from_token = nn.Linear(channels, channels)
        self.opening = nn.Parameter(torch.zeros(1)) if start_shut else None

    def reset_parameters(self) -> None:
        self.project.reset_parameters()
        self.similarity.reset_parameters()
        self.gate_from_memory.reset_parameters()
        self.gate_from_token.reset_parameters()
        if self.opening is not None:
            nn.init.zeros_(self.opening)

    def forward(self, x: Tensor, memory: Tensor, memory_mask: Tensor | None = None) -> Tensor:
        values, attention, intake = self._read(x, memory, memory_mask)
        return torch.lerp(x, (attention @ values).to(x.dtype), intake.to(x.dtype))

    def explain(
        self, x: Tensor, memory: Tensor, memory_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """How much each token takes from the memory, and from which slots.

        Returns:
            The memory's share of the output, `1 − z`, as `[batch, length, channels]`, and the
            attention, `[batch, length, slots]`. Both are zero for an example with no slot.
        """
        _, attention, intake = self._read(x, memory, memory_mask)
        return intake, attention

    def _read(
        self, x: Tensor, memory: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        mask = mask_or_all(mask, memory)
        values = self.project(zero_at_padding(memory, mask)).relu()  # [batch, slots, channels]
        attention = self.similarity(x, values, mask).softmax(-1) * mask[:, None]
        # The gate is linear in cs_i, so its matrix meets the few slots and not the many tokens.
        keep = torch.baddbmm(self.gate_from_token(x), attention, self.gate_from_memory(values))
        opening = mask.any(1)[:, None, None].to(keep.dtype)  # [batch, 1, 1]
        if self.opening is not None:
            opening = opening * self.opening.tanh()
        return values, attention, opening * torch.sigmoid(-keep)
