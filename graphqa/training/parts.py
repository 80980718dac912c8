"""Loads the big things that a model is given, and that stay outside its run."""

from collections.abc import Mapping
from typing import Any

import torch

from graphqa.errors import GraphQAError
from graphqa.registry import READERS
from graphqa.training.recipe import Recipe


def load_parts(
    recipe: Recipe, device: torch.device, fingerprints: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """With a run's `fingerprints`, each part must be the one that it was trained with."""
    parts = {}
    for role in recipe.model_type._parts:
        load, setting = _PARTS[role]
        parts[role] = load(recipe, device)
        if role in (fingerprints or {}) and parts[role].fingerprint != fingerprints[role]:  # type: ignore[index]
            raise GraphQAError(
                f"'{recipe.to_dict()[setting]}' is not the {setting} that this run was trained "
                f"with. Point at that one with --set {setting}=..."
            )
    return parts


def _reader(recipe: Recipe, device: torch.device) -> Any:
    return READERS[recipe.parts["model"].reader](recipe.parts["reader"])


_PARTS = {"reader": (_reader, "model")}  # how each is loaded, and the setting that names it
