"""The layers on groups against PyG's on the spelled-out edges, forward and backward. One thread.

Name the tables to print, or none for all: rgcn, attention.
Our side includes working out the relations. PyG's edge lists are made beforehand.
"""

import sys
from functools import cache, partial
from itertools import accumulate

import torch
from torch_geometric.data import Batch
from torch_geometric.nn import RGCNConv, TransformerConv

import graphqa
from benchmarks.common import DATA, built, print_table, race
from graphqa.nn import (
    CliqueAttentionConv,
    CliqueEdges,
    CliqueRelation,
    CliqueRGCNConv,
)
from graphqa.storage.layout import ENTITY_EDGES

WIDTH = 528  # that of bag-paper
GRAPHS = 32
COSTS = ["nodes / edges", "PyG", "ours", "ratio", "error"]


@cache
def wikihop():
    return built("wikihop-dev", DATA / "wikihop/dev.json", settings={"encoder": "none"})


def wikihop_batch(edge_types):
    graphs = graphqa.GraphDataset(wikihop(), complement=edge_types == 3)
    return Batch.from_data_list(graphs[:GRAPHS])


def both_ways(x, upstream, graph, layer):
    out = layer(x, *graph)
    return out.detach(), *torch.autograd.grad(out, [x, *layer.parameters()], upstream)


def largest_error(ours, theirs):
    # Relative to each tensor's largest value, or to 1 for one such as the key's bias, which is 0.
    pairs = zip(ours, theirs, strict=True)
    return max((a - b).abs().max() / b.abs().max().clamp(min=1) for a, b in pairs)


def contest(ours, relations, theirs, edges, nodes, width):
    """The two layers as jobs that give their output and every gradient."""
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(nodes, width, requires_grad=True)
    step = partial(both_ways, x, torch.randn_like(x))
    return {"ours": lambda: step([relations()], ours), "pyg": lambda: step(edges, theirs)}


def costs(jobs, edge_index, rounds):
    """The columns of COSTS, and all jobs' seconds."""
    ours, theirs = jobs["ours"](), jobs["pyg"]()
    seconds = race(jobs, rounds)
    return [
        f"{len(ours[0]):,} / {edge_index.size(1):,}",
        *(f"{1000 * seconds[name]:,.0f} ms" for name in ("pyg", "ours")),
        f"{seconds['pyg'] / seconds['ours']:.1f}×",
        f"{largest_error(ours, theirs):.0e}",
    ], seconds


def tensor_megabytes(job):
    """The most that the job's tensors take at one time."""
    with torch.profiler.profile(profile_memory=True) as profile:
        job()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(accumulate(changes)) / 2**20


def rgcn_contest(edge_types):
    batch, transform = wikihop_batch(edge_types), CliqueEdges(ENTITY_EDGES[:edge_types])
    ours, theirs = (layer(WIDTH, WIDTH, edge_types) for layer in (CliqueRGCNConv, RGCNConv))
    edges = batch.edge_index, batch.edge_type
    jobs = contest(ours, lambda: transform.relations(batch), theirs, edges, batch.num_nodes, WIDTH)
    return jobs, batch


def products(count, nodes, width):
    """A job of so many bare matrix products over all nodes, forward and backward."""
    x, upstream = torch.randn(nodes, width, requires_grad=True), torch.randn(nodes, width)
    matrices = [torch.randn(width, width, requires_grad=True) for _ in range(count)]

    def job():
        for matrix in matrices:
            torch.autograd.grad(x @ matrix, [x, matrix], upstream)

    return job


def rgcn_row(edge_types):
    jobs, batch = rgcn_contest(edge_types)
    jobs["products"] = products(1 + edge_types, batch.num_nodes, WIDTH)
    columns, seconds = costs(jobs, batch.edge_index, rounds=5)
    return edge_types, *columns, f"{seconds['ours'] / seconds['products']:.2f}"


def attention_row(name, keys, width, heads=4, rounds=5):
    ours, theirs = (c(width, width // heads, heads) for c in (CliqueAttentionConv, TransformerConv))
    edge_index = CliqueRelation(keys).edge_index()
    jobs = contest(ours, lambda: CliqueRelation(keys), theirs, [edge_index], len(keys[0]), width)
    memory = (f"{tensor_megabytes(jobs[name]):,.0f} MB" for name in ("pyg", "ours"))
    jobs["products"] = products(4, len(keys[0]), width)
    columns, seconds = costs(jobs, edge_index, rounds)
    return name, *columns, *memory, f"{seconds['pyg'] / seconds['products']:.1f}×"


def attention_rows():
    batch = wikihop_batch(2)
    for width in (64, WIDTH):
        yield attention_row(f"WikiHop's documents, width {width}", [batch.batch, batch.doc], width)
    yield attention_row("10 of 200 nodes, width 64", [torch.arange(2000) // 200], 64, rounds=3)


MEMORY = ["PyG's tensors", "ours"]
TABLES = {
    "rgcn": (
        f"RGCNConv, {GRAPHS} graphs of WikiHop's dev file, width {WIDTH}",
        ["edge types", *COSTS, "over products"],
        lambda: map(rgcn_row, (2, 3)),
    ),
    "attention": (
        "TransformerConv, 4 heads",
        ["groups", *COSTS, *MEMORY, "ratio of the projections alone"],
        attention_rows,
    ),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for title, header, rows in map(TABLES.get, sys.argv[1:] or TABLES):
        print_table(title, header, rows())
