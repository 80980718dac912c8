"""`build_graphs`: from data files to a store of what a recipe needs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from graphqa.api.fitting import warn_of_unread_paths
from graphqa.datasets import read_examples
from graphqa.graphs.store import write_store
from graphqa.runtime.workers import join_workers
from graphqa.storage.files import StrPath
from graphqa.storage.formats import STORE
from graphqa.training.recipe import Recipe
from graphqa.training.trained import Device


def build_graphs(
    inputs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    split: str | None = None,
    format: str | None = None,
    conceptnet: StrPath | None = None,
    jobs: int = 1,
    skip_invalid: bool = False,
    overwrite: bool = False,
    encoding: str | None = None,
    device: Device = None,
    knowledge: StrPath | None = None,
    corpus: StrPath | None = None,
) -> dict[str, int]:
    """Builds a store at `out`. An interrupted build goes on when it is asked for again.

    Args:
        recipe: A name or a TOML file; `bag` if the first example has candidates, else `noic`.
        settings: Changes to the recipe. The store remembers both.
        conceptnet: An index, to store commonsense paths with each example.
        jobs: Threads that select those paths.
        knowledge: An index of triples, for the recipes `kgqa`, `commonsense` and `retriever`.
        corpus: What the recipe `retriever` searches; by default the inputs' documents, pooled.

    Returns:
        Counts of what the store holds, and of what was cut or skipped.
    """
    examples = read_examples(
        inputs, split=split, format=format, skip_invalid=skip_invalid, encoding=encoding
    )
    STORE.check_vacant(Path(out), overwrite=overwrite)
    if recipe is None:
        recipe = "bag" if examples.first().candidates else "noic"
    places = {"conceptnet": conceptnet, "knowledge": knowledge, "corpus": corpus}
    index = {key: str(place) for key, place in places.items() if place is not None}
    chosen = Recipe.load(recipe).updated({**(settings or {}), **index})
    warn_of_unread_paths(chosen)
    manifest = write_store(
        examples,
        Path(out),
        chosen.graph_config(),
        chosen.full_dict(),
        join_workers(device),
        jobs=jobs,
        overwrite=overwrite,
    )
    return dict(manifest.counts)
