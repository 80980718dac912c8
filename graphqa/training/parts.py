"""Loads the big things that a model is given, and that stay outside its run."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch

from graphqa.corpus.search import chain_to_read
from graphqa.errors import GraphQAError
from graphqa.example import Example
from graphqa.registry import READERS
from graphqa.runtime.workers import own_randomness
from graphqa.training.knowledge_parts import KNOWLEDGE_PARTS
from graphqa.training.recipe import Recipe
from graphqa.training.retrievers import Retriever, open_retriever

_RANKED = 12  # more than a reader's prompt holds


def load_parts(
    recipe: Recipe, device: torch.device, fingerprints: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """With a run's `fingerprints`, each part that has one must be what it was trained with."""
    parts = {}
    for role in recipe.model_type.needs_parts:
        load, setting = _PARTS[role]
        parts[role] = load(recipe, device)
        known = (fingerprints or {}).get(role)
        if known and parts[role].fingerprint not in (known, ""):
            raise GraphQAError(
                f"'{recipe.to_dict()[setting]}' is not the {setting} that this run was trained "
                f"with. Point at that one with --set {setting}=..."
            )
    return parts


class _Selector:
    """A retriever among an example's own documents. It is opened only if it is asked."""

    fingerprint = ""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self._name, self._device = recipe.parts["model"].retriever, device

    def __call__(self, example: Example) -> tuple[list[int], list[int]]:
        hits = self._retriever.among(example.documents, example.question, _RANKED)
        return [hit.number for hit in chain_to_read(hits)], [hit.number for hit in hits]

    @cached_property
    def _retriever(self) -> Retriever:
        with own_randomness():  # or a resumed run would draw other numbers than a whole one
            return open_retriever(self._name, self._device)


def _reader(recipe: Recipe, device: torch.device) -> Any:
    return READERS[recipe.parts["model"].reader](recipe.parts["reader"])


# How each is loaded, and the setting that names it.
_PARTS = {"reader": (_reader, "model"), "retriever": (_Selector, "retriever"), **KNOWLEDGE_PARTS}
