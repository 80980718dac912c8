"""The kinds of folder that graphqa writes: their files and their versions."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from graphqa.errors import GraphQAError
from graphqa.storage import migrations
from graphqa.storage.corpus_format import CORPUS
from graphqa.storage.files import StrPath
from graphqa.storage.folders import Fields, FolderFormat, check_writable
from graphqa.storage.places import RunFormat

WEIGHTS, CHECKPOINT, TENSORBOARD = "model.safetensors", "checkpoint.safetensors", "tensorboard"
CARD, SEED_PREFIX = "README.md", "seed-"
_SIGNATURE = b"\n<!-- Once you edit this card, graphqa leaves it alone. "


def _store_files(folder: Path, manifest: Fields) -> list[str]:
    return [shard["file"] for shard in manifest["shards"]]


def _array_files(folder: Path, manifest: Fields) -> list[str]:
    return [f"{name}.npy" for name in manifest["checksums"]]


def _run_files(folder: Path, manifest: Fields) -> list[str]:
    if "data_fingerprint" not in manifest:
        raise KeyError("data_fingerprint")
    events = (folder / TENSORBOARD).glob("events.out.tfevents.*")
    card = [CARD] * holds_our_card(folder)
    return [WEIGHTS, CHECKPOINT, *card, *(f"{TENSORBOARD}/{file.name}" for file in events)]


def signed(card: bytes) -> bytes:
    """A model card that ends with its own checksum, so that an edit shows."""
    return card + _SIGNATURE + sha256(card).hexdigest()[:16].encode() + b" -->\n"


def holds_our_card(folder: Path) -> bool:
    content = (folder / CARD).read_bytes() if (folder / CARD).is_file() else b""
    return content == signed(content.rpartition(_SIGNATURE)[0])


STORE = FolderFormat(
    "store",
    "graphqa build-graphs",
    _store_files,
    [migrations.store_from_v1, migrations.store_from_v2],
)
RUN = RunFormat("run", "graphqa fit", _run_files, [migrations.run_from_v1, migrations.run_from_v2])
INDEX = FolderFormat(
    "index",
    "graphqa index-triples` or `graphqa index-conceptnet",
    _array_files,
    [migrations.index_from_v1],
)
FOLDER_FORMATS = (STORE, RUN, INDEX, CORPUS)


def check_output_file(out: StrPath | None, inputs: Iterable[StrPath] = ()) -> None:
    """Refuses, before any work, a file that cannot be written or that something else needs."""
    if out is None:
        return
    path = Path(out).resolve()
    sources = [Path(input).resolve() for input in inputs]
    in_an_input = path.exists() and not set(sources).isdisjoint(path.parents)
    if path.is_dir() or path in sources:
        raise GraphQAError(f"{out} is a folder or the input itself. Choose another --out.")
    if in_an_input and path.suffix.lower() == ".csv":
        raise GraphQAError(f"{out} may be a part of the input. Choose another --out.")
    for format in FOLDER_FORMATS:
        if path.name in format.written_files(path.parent):
            raise GraphQAError(f"{out} is a part of that {format.kind}. Choose another --out.")
    check_writable(path.parent)
