"""The model of examples/hypergraph.py against HypergraphConv, over ten splits of 50 / 25 / 25.

All models have one hidden layer of 64, the same optimiser and dropout, and the epoch that is best
on validation. `tune` instead prints validation accuracy for each setting that was tried, on three
other splits. One thread.
"""

import gzip
import json
import sys
import time
from functools import partial

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout
from torch_geometric.nn import HypergraphConv

from benchmarks.common import DATA, print_table
from examples.hypergraph import SmoothedClassifier
from graphqa.cli.allocator import keep_freed_memory

NAMES = ["cora-coauthorship", "cora-cocitation", "citeseer-cocitation"]
EPOCHS = 50


class Rival(torch.nn.Module):
    def __init__(self, membership, num_nodes, num_words, num_classes):
        super().__init__()
        self.first, self.second = HypergraphConv(num_words, 64), HypergraphConv(64, num_classes)
        # Each node is also a group, or one in none would lose its words.
        nodes = torch.arange(num_nodes)
        alone = torch.stack([nodes, membership[1].max() + 1 + nodes])
        self.groups = torch.cat([membership, alone], dim=1), torch.ones(int(alone.max()) + 1)

    def forward(self, x):
        hidden = dropout(self.first(x, *self.groups).relu(), 0.5, self.training)
        return self.second(hidden, *self.groups)


def load(name):
    with gzip.open(DATA / f"hypergraphs/{name}.json.gz") as file:
        graph = json.load(file)

    def pairs(lists):
        return torch.tensor([(row, item) for row, items in enumerate(lists) for item in items]).T

    x = torch.zeros(len(graph["labels"]), graph["num_words"])
    x[*pairs(graph["words"])] = 1
    return x.to_sparse_csr(), torch.tensor(graph["labels"]), pairs(graph["groups"]).flip(0)


def trained(make, decay, x, y, membership, seed):
    """Validation and test accuracy at the best epoch, and the seconds that it all took."""
    torch.manual_seed(seed)
    train, *held_out = torch.randperm(len(y)).tensor_split([len(y) // 2, 3 * len(y) // 4])
    start, scores = time.process_time(), []
    model = make(membership, *x.shape, int(y.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=decay, fused=True)
    for _ in range(EPOCHS):
        optimizer.zero_grad()
        cross_entropy(model.train()(x)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(x).argmax(1) == y).float()
        scores.append([100 * float(right[part].mean()) for part in held_out])
    return *max(scores, key=lambda score: score[0]), time.process_time() - start


def rows():
    models = [  # each with the weight decay that `tune` chose
        (SmoothedClassifier, 5e-4),
        (Rival, 5e-3),
        (partial(SmoothedClassifier, hops=0), 5e-4),
    ]
    for name in NAMES:
        graph = load(name)
        runs = np.array([[trained(*model, *graph, seed) for model in models] for seed in range(10)])
        accuracy, seconds = runs[..., 1], runs[..., 2].mean(0)
        gain = accuracy[:, 0] - accuracy[:, 1]
        yield (
            name,
            *(f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in accuracy.T),
            f"{gain.mean():+.1f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.1f}",
            f"{seconds[1] / seconds[0]:.2f}×",
        )


def tuning_rows():
    graphs, models = [*map(load, NAMES)], {"HypergraphConv": Rival}
    for hops, restart in [(2, 0.1), (2, 0.3), (3, 0.2)]:
        make = partial(SmoothedClassifier, hops=hops, restart=restart)
        models[f"{hops} hops, restart {restart}"] = make
    for name, make in models.items():
        for decay in (5e-4, 5e-3):
            scores = [[trained(make, decay, *g, seed)[0] for seed in (10, 11, 12)] for g in graphs]
            yield name, decay, *np.mean(scores, axis=1).round(1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()
    if sys.argv[1:] == ["tune"]:
        print_table("Validation accuracy", ["model", "weight decay", *NAMES], tuning_rows())
    else:
        header = ["data", "ours", "HypergraphConv", "no graph", "gain", "faster"]
        print_table(
            "Test accuracy ± its deviation, and the gain ± its standard error", header, rows()
        )
