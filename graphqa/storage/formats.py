"""The kinds of folder that graphqa writes: their files, their versions, and the migrations."""

from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from graphqa.errors import GraphQAError
from graphqa.storage.corpus_format import CORPUS
from graphqa.storage.files import StrPath
from graphqa.storage.folders import Fields, FolderFormat, check_writable

WEIGHTS, CHECKPOINT, TENSORBOARD = "model.safetensors", "checkpoint.safetensors", "tensorboard"
CARD, SEED_PREFIX = "README.md", "seed-"
_SIGNATURE = b"\n<!-- Once you edit this card, graphqa leaves it alone. "

# What version 1 did without saying so. Later versions record each of these.
_V1_GRAPHS = {"stemmer": "prefix", "rule_weights": [3, 1, 2, 3, 2, 1, 2, 2, 2, 1, 1, -2]}
_V1_READERS_BAG = {
    "channels": 64,
    "hidden_channels": 32,
    "hops": 3,
    "edge_types": 3,
    "dropout": 0.3,
    "mean_per_relation": True,
    "output_states": True,
    "use_place": True,
    "use_prior": True,
    "use_likeness": True,
    "vector_scale": 0.03,
}


def _store_from_v1(fields: Fields) -> Fields:
    graphs = fields.pop("blueprint")
    graphs["settings"] |= _V1_GRAPHS
    graphs["layout"]["stemmer"] = "prefix"
    return fields | {"graphs": graphs, "recipe": fields["recipe"] | _V1_GRAPHS}


def _run_from_v1(fields: Fields) -> Fields:
    fields = _store_from_v1(fields)
    fields["recipe"]["holdout_seed"] = fields["seed"]
    fields["statistics"] = statistics = fields.pop("facts")
    if fields["recipe"]["architecture"] == "reader":
        fields["fingerprints"] = {"reader": statistics.pop("fingerprint")}
        statistics["bag_settings"] = _V1_READERS_BAG
    return fields


def _index_from_v1(fields: Fields) -> Fields:
    """Version 2 may hold more arrays, which its checksums name."""
    return fields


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


STORE = FolderFormat("store", "graphqa build-graphs", _store_files, [_store_from_v1])
RUN = FolderFormat("run", "graphqa fit", _run_files, [_run_from_v1])
INDEX = FolderFormat("index", "graphqa index-conceptnet", _array_files, [_index_from_v1])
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
