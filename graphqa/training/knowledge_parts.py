"""Loads what the models that read a knowledge graph are given."""

import torch

from graphqa.graphs.topics import open_lexicon
from graphqa.knowledge.lexicon import Lexicon
from graphqa.registry import ENCODERS
from graphqa.text.encoders import Encoder, encoder_kind
from graphqa.training.recipe import Recipe


def _lexicon(recipe: Recipe, device: torch.device) -> Lexicon:
    return open_lexicon(recipe.parts["graphs"], recipe.parts["encoder"], device)


def _word_encoder(recipe: Recipe, device: torch.device) -> Encoder:
    name = recipe.parts["graphs"].encoder
    return ENCODERS[encoder_kind(name)](name, recipe.parts["encoder"], device)


KNOWLEDGE_PARTS = {"lexicon": (_lexicon, "encoder"), "word_encoder": (_word_encoder, "encoder")}
