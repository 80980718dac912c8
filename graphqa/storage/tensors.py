"""Named tensors in one safetensors file, with a note and a checksum."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from graphqa.storage.files import write_atomically
from graphqa.storage.formats import RUN
from graphqa.storage.migrations import migrated_weights

Weights = dict[str, Tensor]


def write_tensors(path: Path, tensors: Mapping[str, Tensor], note: str = "") -> None:
    copies = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_atomically(path, save(copies, {"note": note, "sha256": _digest(copies, note)}))


def read_tensors(path: Path) -> tuple[Weights, str]:
    """A file of a run, as this version would have written it, and its note."""
    try:
        with safe_open(path, framework="pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
        if metadata.get("sha256") != _digest(tensors, metadata.get("note", "")):
            raise SafetensorError("its checksum is wrong")
    except SafetensorError as error:
        raise RUN.damaged(path, str(error)) from error
    return migrated_weights(tensors, RUN.read_fields(path.parent)), metadata["note"]


def _digest(tensors: Mapping[str, Tensor], note: str) -> str:
    digest = sha256(note.encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
