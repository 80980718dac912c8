"""Loads models from the Hugging Face hub, or from a folder."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from safetensors import SafetensorError

from graphqa.errors import GraphQAError
from graphqa.runtime.workers import own_randomness

_LOCK = threading.RLock()


def load_pretrained(name: str, auto_class: str, setting: str) -> tuple[Any, Any]:
    """The tokenizer and the float32 model; `setting` is what users set to name another."""
    with hub_errors(name, setting), using_transformers(), own_randomness():
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        _check_safetensors(name)
        model, report = getattr(transformers, auto_class).from_pretrained(
            name,
            dtype=torch.float32,
            use_safetensors=True,  # the other format is a pickle
            trust_remote_code=False,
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


def _check_safetensors(name: str) -> None:
    """Without them, transformers would take a stranger's conversion, or ask the hub for one."""
    from transformers.utils import cached_file

    for file in ("model.safetensors", "model.safetensors.index.json"):
        with suppress(OSError):
            cached_file(name, file)
            return
    raise OSError("It has no safetensors weights, and the other format is a pickle.")


def weights_fingerprint(model: torch.nn.Module) -> str:
    """Depends on the weights alone: not on their names, their order or where they are kept."""
    digests = {
        hashlib.sha256(weight.detach().cpu().contiguous().numpy().data).digest()
        for name, weight in model.named_parameters()
        if "pooler" not in name  # absent from many checkpoints, and then drawn at random
    }
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()
