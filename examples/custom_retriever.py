"""A retriever of your own: one more feature, one more edge type, and a network of PyG's layers.

graphqa build-graphs TRAIN --code examples/custom_retriever.py \\
    --recipe examples/custom_retriever.toml --out STORE
graphqa fit STORE --code examples/custom_retriever.py --out RUN
graphqa search --corpus CORPUS --code examples/custom_retriever.py --retriever RUN --question TEXT
"""

import re

import torch
from torch import nn
from torch_geometric.nn import RGCNConv

import graphqa


@graphqa.register_builder("years")
class YearGraphBuilder(graphqa.PassageGraphBuilder):
    """Also joins the passages that name the same year."""

    def graph(self, example):
        graph = super().graph(example)
        texts = [passage.text for passage in self.passages(example, graph)]
        years = [set(re.findall(r"\b[12]\d{3}\b", text)) for text in texts]
        shared = torch.tensor([[bool(one & other) for other in years] for one in years])
        self.add_edges(graph, "same_year", shared.fill_diagonal_(False).nonzero().T)
        self.add_feature(graph, "has_year", [bool(found) for found in years])
        return graph


@graphqa.register_model("passage-rgcn")
class PassageRGCN(graphqa.NodeScorer):
    def __init__(self, settings, layout, statistics):
        super().__init__(settings, layout, statistics)
        edge_types = len(layout.feature_names["edge_type"])
        self.input = nn.Linear(layout.channels["x"], 32)
        self.convs = nn.ModuleList(RGCNConv(32, 32, edge_types) for _ in range(2))
        self.output = nn.Linear(32, 1)

    def score(self, batch):
        states = self.input(batch.x).relu()
        for conv in self.convs:
            states = states + conv(states, batch.edge_index, batch.edge_type).relu()
        return self.output(states)[:, 0]
