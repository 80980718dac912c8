"""A store's shards: safetensors files of examples with their graphs' fields.

For each field a shard has a pool, the examples' tensors joined along their first axis, and
`<field>.rows`, each example's start and end in that pool. Equal tensors are pooled once, which is
how thirty questions share one story.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.storage.files import write_atomically
from graphqa.storage.formats import STORE

_CHARACTERS = 500_000
_EXAMPLES = 1024


class ShardEntry(BaseModel):
    file: str
    crc32: int
    counts: Counter[str]


def in_shards(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Divides examples by the examples alone, so that any two builds agree.

    A full shard is closed where the documents change, so that one story stays in one shard.
    """
    shard: list[Example] = []
    characters = 0
    for example in examples:
        new_documents = not shard or example.documents != shard[-1].documents
        full = characters >= _CHARACTERS or len(shard) >= _EXAMPLES
        overfull = characters >= 8 * _CHARACTERS or len(shard) >= 2 * _EXAMPLES
        if (full and new_documents) or overfull:
            yield shard
            shard, characters = [], 0
        shard.append(example)
        characters += len(example.question)
        if new_documents:
            characters += sum(len(document.content) for document in example.documents)
    if shard:
        yield shard


def write_shard(path: Path, items: Iterable[tuple[Example, Mapping[str, Tensor]]]) -> int:
    """Writes the examples with their graphs' fields, and returns the file's CRC-32."""
    pools: dict[str, _Pool] = defaultdict(_Pool)
    for example, fields in items:
        texts = {
            "example": text_to_tensor(example.model_dump_json(exclude={"documents"})),
            "documents": text_to_tensor(example.model_dump_json(include={"documents"})),
        }
        shapes = {name: tensor.shape[1:] for name, tensor in {**fields, **texts}.items()}
        if pools and shapes != {name: pool.parts[0].shape[1:] for name, pool in pools.items()}:
            raise GraphQAError(
                f"The graph of example {example.id} has other fields, or other widths, than those "
                "before it. A builder must give all graphs the same."
            )
        for name, tensor in {**fields, **texts}.items():
            pools[name].add(tensor.contiguous())
    tensors = {name: torch.cat(pool.parts) for name, pool in pools.items()}
    tensors |= {f"{name}.rows": torch.tensor(pool.rows) for name, pool in pools.items()}
    content = save(tensors)
    write_atomically(path, content)
    return zlib.crc32(content)


class _Pool:
    def __init__(self) -> None:
        self.parts: list[Tensor] = []
        self.rows: list[tuple[int, int]] = []
        self._seen: dict[tuple[int, bytes], tuple[int, int]] = {}
        self._length = 0

    def add(self, tensor: Tensor) -> None:
        key = len(tensor), blake2b(tensor.numpy().tobytes(), digest_size=16).digest()
        if key not in self._seen:
            self._seen[key] = (self._length, self._length + len(tensor))
            self._length += len(tensor)
            self.parts.append(tensor)
        self.rows.append(self._seen[key])


class Shard:
    """A shard, checked against its CRC-32 and mapped into memory."""

    def __init__(self, folder: Path, entry: ShardEntry) -> None:
        path = folder / entry.file
        if not is_intact(folder, entry):
            raise STORE.damaged(path, "its checksum is wrong" if path.exists() else "it is missing")
        with safe_open(path, framework="pt") as file:
            # NumPy slices several times faster than PyTorch, and shares the mapping.
            arrays = {name: file.get_tensor(name).numpy() for name in file.keys()}  # noqa: SIM118
        self._pools = {
            name: (pool, arrays[f"{name}.rows"])
            for name, pool in arrays.items()
            if not name.endswith(".rows")
        }
        self._graph_fields = sorted(self._pools.keys() - {"example", "documents"})

    def fields(self, position: int) -> dict[str, Tensor]:
        """Views of the mapped file, which must not be written to."""
        return {name: torch.from_numpy(self._slice(name, position)) for name in self._graph_fields}

    def example_json(self, position: int) -> bytes:
        rest, documents = (self._slice(name, position) for name in ("example", "documents"))
        return rest[:-1].tobytes() + b"," + documents[1:].tobytes()  # two objects, joined into one

    def _slice(self, name: str, position: int) -> np.ndarray:
        pool, rows = self._pools[name]
        start, end = rows[position].tolist()
        return pool[start:end]


def check_count(folder: Path, entry: ShardEntry) -> None:
    """Reads the shard's header alone. A wrong count would shift or hide examples."""
    path = folder / entry.file
    try:
        with safe_open(path, framework="pt") as file:
            held = sum(file.get_slice(n).get_shape()[0] for n in {"example.rows"} & {*file.keys()})
    except (FileNotFoundError, SafetensorError) as error:
        raise STORE.damaged(path, str(error) if path.exists() else "it is missing") from error
    if held != entry.counts["examples"]:
        cause = f"it counts {entry.counts['examples']} examples in {entry.file}, not {held}"
        raise STORE.damaged(folder / STORE.manifest_name, cause)


def is_intact(folder: Path, entry: ShardEntry) -> bool:
    path, crc32 = folder / entry.file, 0
    if not path.is_file():
        return False
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc32 = zlib.crc32(block, crc32)
    return crc32 == entry.crc32


def text_to_tensor(text: str) -> Tensor:
    return torch.from_numpy(np.frombuffer(text.encode(), dtype=np.uint8).copy())
