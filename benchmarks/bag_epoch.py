"""An epoch of `bag` as it is today, and as the commits that are named had it. One thread.

The graphs are those of WikiHop's dev file, batched beforehand. Their vectors are random, since any
vector costs the same. The models take turns at each batch, to share the machine's noise.
"""

import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Batch

import graphqa
from benchmarks.common import DATA, built, print_table
from graphqa.cli.allocator import keep_freed_memory
from graphqa.models.bag import Bag
from graphqa.training.recipe import Recipe

EPOCHS = 7


def bag_at(commit):
    """The model and `graphqa.nn` as that commit had them, in a package of another name."""

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], text=True)

    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder) / f"nn_{commit}"
        package.mkdir()
        layers = git("ls-tree", "--name-only", commit, "graphqa/nn/").split()
        for path in [*layers, "graphqa/models/bag.py"]:
            source = git("show", f"{commit}:{path}").replace('@register_model("bag")', "")
            (package / Path(path).name).write_text(source.replace("graphqa.nn", package.name))
        sys.path.insert(0, folder)
        return import_module(f"{package.name}.bag").Bag


def trainer(model):
    """A job that takes one step, and returns its seconds and those of the relations."""
    relations_of = model.relations
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(batch, examples):
        start = time.process_time()
        relations = relations_of(batch)
        building = time.process_time() - start
        model.relations = lambda _: relations
        optimizer.zero_grad()
        model(batch, examples).mean().backward()
        optimizer.step()
        return time.process_time() - start, building

    return step


def rows(commits):
    store = built("wikihop-dev", DATA / "wikihop/dev.json", settings={"encoder": "none"})
    graphs = graphqa.GraphDataset(store, edges=False)
    examples = [graphs.example(number) for number in range(len(graphs))]
    batches = []
    for first in range(0, len(graphs), 16):
        batch = Batch.from_data_list(graphs[first : first + 16])
        batch.x = torch.randn(batch.num_nodes, 384)
        batch.query_x = torch.randn(int(batch.query_length.sum()), 384)
        batches.append((batch, examples[first : first + 16]))
    settings = Recipe.load("bag").parts["model"]
    layout = graphs.config.layout.model_copy(
        update={"contextual_channels": 384, "contextual_layers": 1}
    )
    statistics = Bag.gather_statistics(settings, examples)
    versions = {"today": Bag, **{commit: bag_at(commit) for commit in commits}}
    steps = [trainer(model(settings, layout, statistics)) for model in versions.values()]
    seconds = [[[step(*batch) for step in steps] for batch in batches] for _ in range(EPOCHS)]
    totals = np.median(seconds, axis=0).sum(0)
    for name, (epoch, building) in zip(versions, totals, strict=True):
        yield (
            name,
            f"{1000 * epoch:.0f} ms",
            f"{1000 * building:.0f} ms",
            f"{epoch / totals[0, 0]:.2f}",
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    keep_freed_memory()  # as `graphqa fit` does
    header = ["version", "an epoch", "of which relations", "over today's"]
    print_table("An epoch of bag on WikiHop's dev file", header, rows(sys.argv[1:]))
