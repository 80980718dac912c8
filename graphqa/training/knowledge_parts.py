"""Loads what the model `kgqa` is given: the searches on its graph, and the encoder of words."""

import torch

from graphqa.graphs.topics import open_knowledge
from graphqa.knowledge.relation_paths import RelationPaths
from graphqa.registry import ENCODERS
from graphqa.text.encoders import Encoder, encoder_kind
from graphqa.training.recipe import Recipe


def _relation_paths(recipe: Recipe, device: torch.device) -> RelationPaths:
    return RelationPaths(open_knowledge(recipe.parts["graphs"]))


def _word_encoder(recipe: Recipe, device: torch.device) -> Encoder:
    name = recipe.parts["graphs"].encoder
    return ENCODERS[encoder_kind(name)](name, recipe.parts["encoder"], device)


KNOWLEDGE_PARTS = {
    "relation_paths": (_relation_paths, "knowledge"),
    "word_encoder": (_word_encoder, "encoder"),
}
