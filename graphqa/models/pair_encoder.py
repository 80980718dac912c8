"""A pretrained encoder that reads a question together with a choice, and is fine-tuned."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrize import register_parametrization

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.text.encoders import Encoder, HubEncoder

_MAX_PIECES = 256


class PairEncoder(nn.Module):
    """Learns a change to each pretrained weight, at `rate` times the learning rate of the rest.

    Weight decay thus draws the encoder back to its pretrained weights, and not to zero.
    """

    def __init__(self, source: Encoder, rate: float, out_channels: int) -> None:
        super().__init__()
        if not isinstance(source, HubEncoder):
            raise GraphQAError(
                "Only an encoder from the hub can be fine-tuned. Build the graphs with one, or "
                "leave fine_tune out."
            )
        self._tokenizer, self.encoder = source.tokenizer, source.model
        if self._tokenizer.pad_token is None:
            raise GraphQAError(
                "This encoder has no padding token, which fine-tuning needs. Build the graphs with "
                "another, or leave fine_tune out."
            )
        for path, weight in [*self.encoder.named_parameters()]:
            owner, _, key = path.rpartition(".")
            if "pooler" not in owner:
                change = _Change(weight, rate)
                register_parametrization(self.encoder.get_submodule(owner), key, change)
        self.output = nn.Linear(source.channels, out_channels)

    def forward(self, examples: Sequence[Example], counts: Counter[str]) -> Tensor:
        """`[choices of all examples, out_channels]`, from the mean of each pair's states."""
        pairs = [(e.question, choice) for e in examples for choice in e.spelled_choices]
        limit = min(_MAX_PIECES, self._tokenizer.model_max_length)
        inputs = self._tokenizer(
            pairs, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        )
        cut = sum(bool(pair.overflowing) for pair in inputs.encodings)
        counts[f"pairs of question and choice were cut at {limit} word pieces"] += cut
        inputs = inputs.to(self.output.weight.device)
        mask = inputs["attention_mask"][..., None]
        states = self.encoder(**inputs).last_hidden_state  # [pairs, pieces, channels]
        return self.output((states * mask).sum(1) / mask.sum(1))


class _Change(nn.Module):
    """Adam's steps are of one size whatever the gradient's, so `rate` scales the weight's steps."""

    def __init__(self, weight: Tensor, rate: float) -> None:
        super().__init__()
        self.change, self.rate = nn.Parameter(torch.zeros_like(weight)), rate

    def forward(self, pretrained: Tensor) -> Tensor:
        return pretrained.add(self.change, alpha=self.rate)
