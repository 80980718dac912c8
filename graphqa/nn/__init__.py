"""Layers for any PyTorch Geometric project. They use torch and PyG, and no more of graphqa.

Nodes come as `[num_nodes, channels]` with a `batch` vector. Sequences come as
`[batch, length, channels]` with a mask that is `True` on real tokens, as from `to_dense_batch`.
"""

from graphqa.nn.attention import BiAttention, GraphQueryAttention
from graphqa.nn.clique_attention import CliqueAttentionConv
from graphqa.nn.clique_conv import CliqueRGCNConv
from graphqa.nn.clique_edges import CliqueEdges
from graphqa.nn.clique_relation import CliqueRelation
from graphqa.nn.gated_conv import GatedCliqueConv, GatedRGCNConv
from graphqa.nn.group_loader import GroupLoader
from graphqa.nn.lstm import BiLSTM
from graphqa.nn.noic import NOIC
from graphqa.nn.overlap_relation import OverlapRelation
from graphqa.nn.pointer_generator import DecoderState, DecoderStep, PointerGenerator
from graphqa.nn.relational_conv import RelationalConv
from graphqa.nn.self_attention import SelfAttention
from graphqa.nn.steering import prior_bias, steered

__all__ = [
    "NOIC",
    "BiAttention",
    "BiLSTM",
    "CliqueAttentionConv",
    "CliqueEdges",
    "CliqueRGCNConv",
    "CliqueRelation",
    "DecoderState",
    "DecoderStep",
    "GatedCliqueConv",
    "GatedRGCNConv",
    "GraphQueryAttention",
    "GroupLoader",
    "OverlapRelation",
    "PointerGenerator",
    "RelationalConv",
    "SelfAttention",
    "prior_bias",
    "steered",
]
