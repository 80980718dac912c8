"""Loads models from the Hugging Face hub, or from a folder."""

import hashlib
import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from graphqa.errors import GraphQAError
from graphqa.runtime.workers import own_randomness

_LOCK = threading.RLock()
_HALF_PRECISIONS = {"BF16": torch.bfloat16, "F16": torch.float16}


def load_pretrained(
    name: str, auto_class: str, setting: str, widen: bool = True
) -> tuple[Any, Any]:
    """The tokenizer, to which a text's `</s>` is only text, and the float32 model.

    Args:
        setting: What users set to name another.
        widen: Without it, linear layers that are stored in half precision stay so.
    """
    with hub_errors(name, setting), using_transformers(), own_randomness():
        import transformers

        tokenizer = _plain_tokenizer(name)
        files = _weight_files(name)
        with _linear_weights_in(torch.float32 if widen else _stored_precision(files)):
            model, report = getattr(transformers, auto_class).from_pretrained(
                name,
                dtype=torch.float32,
                use_safetensors=True,  # the other format is a pickle
                trust_remote_code=False,
                use_kernels=False,  # they are code from the hub
                output_loading_info=True,
            )
    missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
    if auto_class == "AutoModel" and model.config.is_encoder_decoder:
        missing = [key for key in missing if not key.startswith("decoder.")]  # it is never run
    if missing:
        raise GraphQAError(
            f"'{name}' lacks {len(missing):,} weights of a {type(model).__name__}, such as "
            f"{missing[0]}, and they would be random. Name another with --set {setting}=NAME."
        )
    return tokenizer, model.eval().requires_grad_(False)


@contextmanager
def hub_errors(name: str, setting: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
        raise GraphQAError(
            f"Cannot load the model '{name}': {str(error).strip().partition(chr(10))[0]} "
            f"Without the hub, put its files, with safetensors weights, in a folder and pass "
            f"--set {setting}=FOLDER."
        ) from error


@contextmanager
def using_transformers() -> Iterator[None]:
    """Gives one thread at a time the use of transformers, with its bars and reports off.

    Its imports are lazy, and while it loads a model it swaps functions of its own and of torch
    for the whole process. Two threads that overlap put back each other's stand-ins for good.
    """

    def no_bar(factory: Any, args: Any, kwargs: Any) -> Any:
        return factory(*args, **kwargs | {"disable": True})

    with _LOCK:
        from transformers.utils import logging

        verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(no_bar)
        logging.set_verbosity_error()
        try:
            yield
        finally:
            logging.set_verbosity(verbosity)
            logging.set_tqdm_hook(hook)


def _plain_tokenizer(name: str) -> Any:
    from tokenizers import Regex, models, pre_tokenizers
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(
        name, trust_remote_code=False, split_special_tokens=True
    )
    if tokenizer.is_fast and isinstance(tokenizer.backend_tokenizer.model, models.Unigram):
        # T5's marks are also pieces of its vocabulary, and would be found again as such.
        backend, marks = tokenizer.backend_tokenizer, tokenizer.added_tokens_decoder.values()
        openings = "|".join(
            f"{re.escape(mark.content[0])}(?={re.escape(mark.content[1:])})"
            for mark in marks
            if mark.special
        )
        steps = [backend.pre_tokenizer, pre_tokenizers.Split(Regex(openings), "isolated")]
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [step for step in steps if step is not None]
        )
    return tokenizer


def _weight_files(name: str) -> list[str]:
    """Without them, transformers would take a stranger's conversion, or ask the hub for one."""
    from transformers.utils import cached_file

    with suppress(OSError):
        return [cached_file(name, "model.safetensors")]
    try:
        index = json.loads(Path(cached_file(name, "model.safetensors.index.json")).read_bytes())
    except OSError:
        raise OSError("It has no safetensors weights, and the other format is a pickle.") from None
    return [cached_file(name, shard) for shard in set(index["weight_map"].values())]


def _stored_precision(files: list[str]) -> torch.dtype:
    """That of all the matrices, or else float32. A configuration may name another."""
    kinds = set()
    for file in files:
        with safe_open(file, "pt") as stored:
            headers = map(stored.get_slice, stored.keys())
            kinds |= {header.get_dtype() for header in headers if len(header.get_shape()) == 2}
    kinds.discard("I64")  # older models store their positions
    return _HALF_PRECISIONS.get(kinds.pop(), torch.float32) if len(kinds) == 1 else torch.float32


def _linear_weights_in(dtype: torch.dtype) -> Any:
    """transformers loads each weight in the type of its empty stand-in.

    Its own `dtype` would become torch's default for a while, in other threads too.
    """

    def retyped(module: nn.Module, name: str, weight: Any) -> Any:
        is_stand_in = type(module) is nn.Linear and name == "weight" and weight.is_meta
        return nn.Parameter(weight.to(dtype)) if is_stand_in and weight.dtype != dtype else None

    return nn.modules.module.register_module_parameter_registration_hook(retyped)


def weights_fingerprint(model: nn.Module) -> str:
    """Depends on the weights alone: not on their names, their order or where they are kept."""
    digests = {
        hashlib.sha256(weight.detach().cpu().float().contiguous().numpy().data).digest()
        for name, weight in model.named_parameters()
        if "pooler" not in name  # absent from many checkpoints, and then drawn at random
    }
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
