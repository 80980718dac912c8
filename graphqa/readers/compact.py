"""Linear layers that read with narrower weights, and train with the exact ones."""

import platform
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from graphqa.errors import GraphQAError
from graphqa.readers.settings import Weights
from graphqa.text.pretrained import load_pretrained

Product = Callable[[Tensor], Tensor]

# From -1 to 1 in seven bits, since with eight the sums overflow on processors without VNNI.
_STEP, _ZERO = 2 / 127, 64
_INT8_KERNEL = "linear_with_input_q_dq_qweight_dq_output_fp32"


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
        if fragile or torch.is_grad_enabled() or self.weight.requires_grad:
            kind = "fp32"
        if kind == "fp32" and self.weight.dtype == torch.float32:
            return super().forward(x)
        if (kind, x.device) not in self._products:
            self._products[kind, x.device] = _PRODUCTS[kind](self.weight)
        product = self._products[kind, x.device](x)
        return product if self.bias is None else product.add_(self.bias)


def load_compact(name: str, auto_class: str, setting: str, weights: Weights) -> tuple[Any, Any]:
    """As `load_pretrained`, but the model reads in the precision `weights`."""
    tokenizer, model = load_pretrained(name, auto_class, setting, widen=weights == "fp32")
    make_compact(model, weights)
    return tokenizer, model


def make_compact(model: nn.Module, weights: Weights) -> None:
    """The output layer stays exact, since it decides between tokens that are nearly tied."""
    output = model.get_output_embeddings()  # type: ignore[operator]
    for module in model.modules():
        if module is output:
            module.float()
        elif type(module) is nn.Linear:
            module.__class__ = CompactLinear
            vars(module).update(weights=weights, _products={})
        for name, child in module.named_children():
            if type(child).__name__ == "NewGELUActivation":  # the same, in one pass for eight
                setattr(module, name, nn.GELU("tanh"))


def _fastest(device: torch.device) -> Weights:
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return "bf16"
    return "int8" if _has_int8(device) else "fp32"


def _has_int8(device: torch.device) -> bool:
    """Only FBGEMM has the kernel. Some builds for Arm claim its engine, and torch may drop it."""
    return (
        device.type == "cpu"
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.quantized.engine in ("x86", "fbgemm")
        and hasattr(torch, "_make_per_channel_quantized_tensor")
        and hasattr(torch.ops.quantized, _INT8_KERNEL)
    )


def _floating(dtype: torch.dtype, weight: Tensor) -> Product:
    cast = weight.to(dtype)
    return lambda x: nn.functional.linear(x.to(dtype), cast).float()


def _int8(weight: Tensor) -> Product:
    if not _has_int8(weight.device):
        raise GraphQAError("This device has no int8 kernels. Pass --set weights=auto.")
    weight = weight.float()
    scales = _largest(weight)[:, 0].double() / 127
    # `quantize_per_channel` gives the same in five times as long, which a first answer waits for.
    steps = (weight * scales.float().reciprocal()[:, None]).round_().to(torch.int8)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of a later removal
        narrow = torch._make_per_channel_quantized_tensor(steps, scales, scales.long() * 0, 0)
    packed = torch.ops.quantized.linear_prepack(narrow, None)
    linear = getattr(torch.ops.quantized, _INT8_KERNEL)

    def product(x: Tensor) -> Tensor:
        # The kernel has one scale for all tokens, and the largest would drown the rest. A fixed
        # scale also keeps an answer from depending on the other prompts of its batch.
        sizes = _largest(x).float()
        return linear(x / sizes, _STEP, _ZERO, packed).mul_(sizes)

    return product


def _largest(rows: Tensor) -> Tensor:
    return rows.abs().amax(-1, keepdim=True).clamp(min=1e-12)


_PRODUCTS: dict[str, Callable[[Tensor], Product]] = {
    "fp32": partial(_floating, torch.float32),
    "bf16": partial(_floating, torch.bfloat16),
    "int8": _int8,
}
