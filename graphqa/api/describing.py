"""`info`: what a store, a run, an index or a corpus holds."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from graphqa.errors import GraphQAError
from graphqa.graphs.store import StoreManifest
from graphqa.knowledge.index import Index
from graphqa.storage.files import StrPath
from graphqa.storage.formats import CORPUS, INDEX, RUN, STORE
from graphqa.storage.hub import run_folder
from graphqa.storage.shards import Shard, check_count
from graphqa.training.trained import RunManifest, read_weights


def info(path: StrPath) -> dict[str, Any]:
    """Describes a folder that graphqa wrote. A store's shards and a run's weights are checked."""
    folder = run_folder(path)
    for format, describe in [(STORE, _store), (RUN, _run), (INDEX, _index), (CORPUS, _corpus)]:
        if format.holds(folder):
            details = describe(folder)
            size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            version = format.read_fields(folder)["format_version"]
            return {"kind": format.kind, "format_version": version, "bytes": size, **details}
    if STORE.is_unfinished(folder):
        raise GraphQAError(f"{folder} is unfinished. Run the command that began it again.")
    raise GraphQAError(f"{folder} is no store, run, index or corpus.")


def _store(folder: Path) -> dict[str, Any]:
    manifest = STORE.read_manifest(folder, StoreManifest)
    for entry in manifest.shards:
        Shard(folder, entry)
        check_count(folder, entry)
    return {
        "recipe": manifest.recipe["name"],
        "shards": len(manifest.shards),
        **manifest.counts,
        "settings": manifest.graphs.settings,
    }


def _run(folder: Path) -> dict[str, Any]:
    manifest = RUN.read_manifest(folder, RunManifest)
    weights = read_weights(folder)
    best = manifest.history[manifest.best_epoch - 1] if manifest.best_epoch else None
    shown = {"finished", "seed", "train_examples", "valid_examples", "best_epoch", "versions"}
    return {
        "recipe": manifest.recipe["name"],
        "parameters": sum(weight.numel() for weight in weights.values()),
        "epochs": len(manifest.history),
        "valid_score": best and best.valid_score,
        "training_seconds": sum(epoch.seconds for epoch in manifest.history),
        **manifest.model_dump(include=shown),
        "settings": _short_names(manifest.recipe),
    }


def _short_names(recipe: dict[str, Any]) -> dict[str, Any]:
    """As `Run.settings` has them, but without needing the run's code."""
    short = [key.rpartition(".")[2] for key in recipe]
    pairs = zip(short, recipe.items(), strict=True)
    return {name if short.count(name) == 1 else key: value for name, (key, value) in pairs}


class _CorpusSummary(BaseModel):
    counts: dict[str, Any]
    settings: dict[str, Any]


def _corpus(folder: Path) -> dict[str, Any]:
    summary = CORPUS.read_manifest(folder, _CorpusSummary)
    return {**summary.counts, "settings": summary.settings}


def _index(folder: Path) -> dict[str, Any]:
    index = Index(folder)
    return {
        "entities": index.num_entities,
        "concepts": index.manifest.concepts,
        "triples": index.manifest.triples,
        "relations": len(index.edge_labels) // 2,
        "fingerprint": index.manifest.fingerprint,
    }
