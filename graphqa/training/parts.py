"""Loads the big things that a model is given, and that stay outside its run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from graphqa.errors import GraphQAError
from graphqa.registry import READERS
from graphqa.training.knowledge_parts import KNOWLEDGE_PARTS
from graphqa.training.recipe import Recipe


class Part(NamedTuple):
    """How one is loaded, and the setting that names it."""

    load: Callable[[Recipe, torch.device], Any]
    setting: str


def load_parts(
    known: Mapping[str, Part],
    recipe: Recipe,
    device: torch.device,
    fingerprints: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """With a run's `fingerprints`, each part that has one must be what it was trained with."""
    parts = {}
    for role in recipe.model_type.needs_parts:
        if role not in known:
            raise GraphQAError(f"There is no part '{role}'. Choose from {', '.join(known)}.")
        load, setting = known[role]
        parts[role] = load(recipe, device)
        trained_with = (fingerprints or {}).get(role)
        if trained_with and parts[role].fingerprint not in (trained_with, ""):
            raise GraphQAError(
                f"'{recipe.to_dict()[setting]}' is not the {setting} that this run was trained "
                f"with. Point at that one with --set {setting}=..."
            )
    return parts


def _reader(recipe: Recipe, device: torch.device) -> Any:
    return READERS[recipe.parts["model"].reader](recipe.parts["reader"])


PARTS = {"reader": Part(_reader, "model")} | {
    role: Part(*part) for role, part in KNOWLEDGE_PARTS.items()
}
