"""Classifies the nodes of a hypergraph, with PyG's APPNP on a relation of weighted groups.

Run alone, it makes up papers and their authors. `benchmarks/hypergraphs.py` trains it on real ones.
"""

import torch
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.nn import APPNP

from graphqa.nn import OverlapRelation


class SmoothedClassifier(torch.nn.Module):
    """Scores each node by its own words, and then spreads the scores through its groups."""

    def __init__(self, membership, num_nodes, num_words, num_classes, hops=2, restart=0.3):
        super().__init__()
        self.words = torch.nn.Linear(num_words, 64, bias=False)
        self.classes = torch.nn.Linear(64, num_classes)
        self.spread = APPNP(hops, restart, normalize=False)
        # A group passes on the mean of its members, as in `HypergraphConv`.
        weight = 1 / membership[1].bincount()
        relation = OverlapRelation(membership, num_nodes, weight=weight, loops=True)
        self.adj_t = relation.adj_t(normalize="rw", self_loops=0.1)

    def forward(self, x):
        hidden = dropout(self.words(x).relu(), 0.5, self.training)
        return self.spread(self.classes(hidden), self.adj_t)


if __name__ == "__main__":
    torch.manual_seed(0)
    field = torch.randint(5, (2000,))
    x = torch.eye(5, 20)[field] + torch.randn(2000, 20)
    paper = torch.arange(2000).repeat(2)
    author = 100 * field[paper] + torch.randint(100, (4000,))  # an author keeps to one field
    known = torch.rand(2000) < 0.2

    for name, hops in [("own words", 0), ("with the authors", 2)]:
        model = SmoothedClassifier(torch.stack([paper, author]), 2000, 20, 5, hops)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(50):
            optimizer.zero_grad()
            cross_entropy(model(x)[known], field[known]).backward()
            optimizer.step()
        print(f"{name}: {(model.eval()(x).argmax(1) == field)[~known].float().mean():.0%} right")
