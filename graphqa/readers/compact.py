"""Linear layers that read with narrower weights, and train with the exact ones."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from graphqa.errors import GraphQAError
from graphqa.readers.settings import Weights

Product = Callable[[Tensor], Tensor]

# From -1 to 1 in seven bits, since with eight the sums overflow on processors without VNNI.
_STEP, _ZERO = 2 / 127, 64


class CompactLinear(nn.Linear):
    """Keeps its exact weight, which stays mapped from its file, beside a copy made at first use.

    So a model has one fingerprint, takes LoRA adapters, and moves between devices, whatever it
    reads in. Autocast alone would cast a frozen weight anew for each token.
    """

    weights: Weights
    _products: dict[tuple[str, torch.device], Product]

    def forward(self, x: Tensor) -> Tensor:
        kind = _fastest(x.device) if self.weights == "auto" else self.weights
        if torch.is_autocast_enabled(x.device.type):
            kind = "bf16"
        # What a feed-forward block narrows again has outliers that eight bits cannot hold.
        fragile = kind == "int8" and self.in_features >= 2 * self.out_features
        if kind == "fp32" or fragile or torch.is_grad_enabled() or self.weight.requires_grad:
            return super().forward(x)
        if (kind, x.device) not in self._products:
            self._products[kind, x.device] = (_int8 if kind == "int8" else _bf16)(self.weight)
        product = self._products[kind, x.device](x)
        return product if self.bias is None else product.add_(self.bias)


def make_compact(model: nn.Module, weights: Weights) -> None:
    """The output layer stays exact, since it decides between tokens that are nearly tied."""
    output = model.get_output_embeddings()  # type: ignore[operator]
    for module in model.modules():
        if type(module) is nn.Linear and module is not output:
            module.__class__ = CompactLinear
            vars(module).update(weights=weights, _products={})
        for name, child in module.named_children():
            if type(child).__name__ == "NewGELUActivation":  # the same, in one pass for eight
                setattr(module, name, nn.GELU("tanh"))


def _fastest(device: torch.device) -> Weights:
    if device.type != "cpu":
        return "fp32"
    if torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "int8" if torch.backends.quantized.engine == "x86" else "fp32"


def _bf16(weight: Tensor) -> Product:
    narrow = weight.bfloat16()
    return lambda x: nn.functional.linear(x.bfloat16(), narrow).float()


def _int8(weight: Tensor) -> Product:
    if weight.device.type != "cpu" or torch.backends.quantized.engine == "none":
        raise GraphQAError("This device has no int8 kernels. Pass --set weights=auto.")
    scales = _largest(weight)[:, 0].double() / 127
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a later removal
        narrow = torch.quantize_per_channel(weight, scales, scales.long() * 0, 0, torch.qint8)
    packed = torch.ops.quantized.linear_prepack(narrow, None)
    linear = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32

    def product(x: Tensor) -> Tensor:
        # The kernel has one scale for all tokens, and the largest would drown the rest. A fixed
        # scale also keeps an answer from depending on the other prompts of its batch.
        sizes = _largest(x)
        return linear(x / sizes, _STEP, _ZERO, packed).mul_(sizes)

    return product


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).clamp(min=1e-12)
