"""A prior over a context's tokens, added to the attention of a decoder that reads them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from inspect import signature
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn

from graphqa.nn.pointer_generator import PointerGenerator

# What transformers' attention layers call the encoder's output, and the mask over it.
_CONTEXTS = ("key_value_states", "encoder_hidden_states")
_MASKS = ("encoder_attention_mask", "attention_mask", "mask")


def prior_bias(prior: Tensor, mask: Tensor | None = None, limit: float = 4.0) -> Tensor:
    """The logarithm of a prior over tokens, relative to a uniform one and clipped to `±limit`.

    Args:
        prior: `[..., length]`, weights that need not sum to one.
        mask: `[..., length]`, `True` on the tokens that the prior is about. The others get 0.
    """
    mask = torch.ones_like(prior, dtype=torch.bool) if mask is None else mask
    tiny = torch.finfo(prior.dtype).tiny
    weights = prior.masked_fill(~mask, 0).clamp(min=tiny)
    mean = (weights * mask).sum(-1, keepdim=True) / mask.sum(-1, keepdim=True).clamp(min=1)
    return (weights.log() - mean.clamp(min=tiny).log()).clamp(-limit, limit).masked_fill(~mask, 0)


@contextmanager
def steered(model: nn.Module, bias: Tensor | None) -> Iterator[None]:
    """Within the block, every head of the decoder attends to the context with

        α_ti = softmax_i(score_ti + bias_i)

    so that a prior `p`, given as `strength * prior_bias(p)`, multiplies attention by
    `p ** strength`. No weight changes, gradients reach `bias`, and other threads that use the
    model are not steered.

        with steered(model, 0.5 * prior_bias(prior, mask)):
            written = model.generate(**inputs)

    Args:
        model: One of transformers' sequence-to-sequence models, with eager or SDPA attention, or
            any module that holds a `PointerGenerator`.
        bias: `[batch, length]`, for each token of the context; `None` leaves the model alone. A row
            serves all the beams of its example, and a single row serves any batch.

    Cost: O(batch · length) for each layer and step.
    """
    if bias is None:
        yield
        return
    if bias.dim() != 2:
        raise ValueError(f"Expected a bias of shape [batch, length], got {list(bias.shape)}")
    thread = get_ident()

    def rows_for(rows: int, length: int) -> Tensor:
        if length != bias.size(1) or rows % bias.size(0):
            raise ValueError(f"The bias is {list(bias.shape)}, and the context {[rows, length]}")
        return bias.repeat_interleave(rows // bias.size(0), dim=0)

    def add_to_energies(_: nn.Module, __: Any, energies: Tensor) -> Tensor:
        if get_ident() != thread:
            return energies
        return energies + rows_for(energies.size(0), energies.size(2))[:, None, :, None]

    def add_to_mask(layer: nn.Module, args: Any, kwargs: dict[str, Any]) -> Any:
        given = dict(zip(layers[layer], args, strict=False)) | kwargs
        context = next((given[name] for name in _CONTEXTS if given.get(name) is not None), None)
        if context is None or get_ident() != thread:  # one class serves self-attention too
            return None
        name = next(name for name in _MASKS if name in layers[layer])
        added = rows_for(*context.shape[:2]).to(context)[:, None, None]
        given[name] = _biased(given.get(name), added.expand(-1, 1, _steps(given), -1))
        return (), given

    pointers = [module for module in model.modules() if isinstance(module, PointerGenerator)]
    layers = {} if pointers else _attention_layers(model)
    if not pointers and not layers:
        raise ValueError(f"{type(model).__name__} has no cross-attention that can be steered")
    with ExitStack() as hooks:
        for pointer in pointers:
            hooks.enter_context(pointer.energy.register_forward_hook(add_to_energies))
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(add_to_mask, with_kwargs=True))
        yield


def _attention_layers(model: nn.Module) -> dict[nn.Module, list[str]]:
    """The innermost modules that take the encoder's output and a mask, and their arguments."""
    found: dict[nn.Module, list[str]] = {}
    for child in model.children():
        found |= _attention_layers(child)
    if found or "Attention" not in type(model).__name__:
        return found
    names = list(signature(model.forward).parameters)
    return {model: names} if {*names} & {*_CONTEXTS} and {*names} & {*_MASKS} else {}


def _steps(arguments: dict[str, Any]) -> int:
    return arguments["hidden_states"].size(1)


def _biased(mask: Tensor | None, bias: Tensor) -> Tensor:
    """A mask is left out where nothing is padded, is boolean for SDPA, and is else added."""
    if mask is None:
        return bias
    if mask.dim() != bias.dim():
        raise ValueError("This attention takes no bias. Load with attn_implementation='sdpa'")
    lowest = torch.finfo(bias.dtype).min
    if mask.dtype == torch.bool:
        return torch.where(mask, bias, lowest)
    return (mask + bias).clamp(min=lowest)
