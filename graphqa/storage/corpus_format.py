"""A corpus's folder: its arrays, their checksums, and the migration from format 1."""

import json
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from graphqa.storage.arrays import checksum, map_array
from graphqa.storage.files import cache_file
from graphqa.storage.folders import Damaged, Fields, FolderFormat

_Schema = TypeVar("_Schema", bound=BaseModel)

#: A smaller corpus is checked at each opening, and a larger one whenever a file of it is touched.
_ALWAYS_CHECKED_BYTES = 4_000_000
_V1_ARRAYS = ("records", "record_starts", "keys", "codes", "scales", "signs", "cut")


def _from_v1(fields: Fields) -> Fields:
    """The old tokeniser's version has the terms and mentions derived again from the passages."""
    if fields["settings"]["encoder"] not in ("none", "Xenova/all-MiniLM-L6-v2"):
        fields["settings"]["pooling"] = "mean"
    return fields | {
        "tokenizer_version": 1,
        "parser_version": 1,
        "checksums": dict.fromkeys(fields["shapes"], ""),
        "sources": {"paths": [], "base": "", "base_from_corpus": ".."},
    }


def _files(folder: Path, fields: Fields) -> list[str]:
    """With those of earlier generations that could not be deleted in their day."""
    names, generation = fields["checksums"].keys(), fields["generation"]
    found = [re.fullmatch(r"(\w+)\.(\d+)\.npy", path.name) for path in folder.glob("*.npy")]
    return [
        *(f"{name}.{generation}.npy" for name in names),
        *(file[0] for file in found if file and file[1] in names and int(file[2]) < generation),
        *[f"sources.{generation}.json"] * (fields["format_version"] == 1),
    ]


CORPUS = FolderFormat("corpus", "graphqa index-documents", _files, [_from_v1])


def map_corpus(
    folder: Path, schema: type[_Schema], *, thorough: bool = False
) -> tuple[_Schema, dict[str, np.ndarray]]:
    """The manifest and the arrays of one generation, whatever another process is writing.

    Args:
        thorough: Compare the checksums even of files that seem untouched since that was last done.
    """
    while True:
        fields = CORPUS.read_fields(folder)
        try:
            with CORPUS.damage_named(folder):
                is_v1 = fields["format_version"] == 1
                arrays = _map_v1(folder, fields) if is_v1 else _map(folder, fields, thorough)
                return schema.model_validate(fields), arrays
        except (Damaged, FileNotFoundError):
            if CORPUS.read_fields(folder).get("generation") == fields.get("generation"):
                raise


def as_array(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _map(folder: Path, fields: Fields, thorough: bool) -> dict[str, np.ndarray]:
    paths = {name: folder / f"{name}.{fields['generation']}.npy" for name in fields["checksums"]}
    arrays = {name: map_array(CORPUS, path) for name, path in paths.items()}
    stamps = [
        (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, paths.values())
    ]
    state = sha256(json.dumps([fields["checksums"], stamps]).encode()).digest()
    receipt = f"checked-{sha256(bytes(folder.resolve())).hexdigest()[:16]}"
    is_large = sum(array.nbytes for array in arrays.values()) > _ALWAYS_CHECKED_BYTES
    with suppress(OSError):
        if is_large and not thorough and cache_file(receipt).read_bytes() == state:
            return arrays
    for name, array in arrays.items():  # compiled code follows their offsets without checking
        if checksum(array) != fields["checksums"][name]:
            raise CORPUS.damaged(paths[name], "its checksum differs")
    if is_large:
        with suppress(OSError):
            cache_file(receipt).write_bytes(state)
    return arrays


def _map_v1(folder: Path, fields: Fields) -> dict[str, np.ndarray]:
    """Format 1 knew its files, but not the paths under which it had found them."""
    arrays = {}
    for name in _V1_ARRAYS:
        path = folder / f"{name}.{fields['generation']}.npy"
        arrays[name] = map_array(CORPUS, path)
        if list(arrays[name].shape) != fields["shapes"][name]:
            raise CORPUS.damaged(path, "it is not of the size that the manifest gives")
    path = folder / f"sources.{fields['generation']}.json"
    try:
        listing = json.loads(path.read_bytes())
        files = {name: [file[0], "", file[3]] for name, file in listing["files"].items()}
    except (OSError, ValueError, LookupError) as error:
        raise CORPUS.damaged(path, "it is missing, or lists no files") from error
    fields["sources"] |= {"paths": [*files], "encoding": listing["read_with"][0]}
    return arrays | {"files": as_array(files)}
