"""The layers on groups against PyG's on the spelled-out edges, forward and backward. One thread.

Name the tables to print, or none for all: rgcn, compile, options, attention, union,
million, bag. Those after `--keep-freed-memory` run with the allocator of the `graphqa` command.
Our side includes working out the relations. PyG's edge lists are made beforehand.
"""

import operator
import sys
import time
from functools import cache, partial, reduce
from itertools import accumulate

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import RGCNConv, TransformerConv

import graphqa
from benchmarks.common import DATA, built, measured, peak_megabytes, print_table, race
from graphqa.cli.allocator import keep_freed_memory
from graphqa.nn import (
    CliqueAttentionConv,
    CliqueEdges,
    CliqueRelation,
    CliqueRGCNConv,
    GatedRGCNConv,
    OverlapRelation,
)
from graphqa.storage.layout import ENTITY_EDGES, Layout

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


def rgcn_contest(edge_types, **options):
    batch, transform = wikihop_batch(edge_types), CliqueEdges(ENTITY_EDGES[:edge_types])
    ours, theirs = (
        layer(WIDTH, WIDTH, edge_types, **options) for layer in (CliqueRGCNConv, RGCNConv)
    )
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
    columns, seconds = costs(jobs, batch.edge_index, rounds=21)
    return edge_types, *columns, f"{seconds['ours'] / seconds['products']:.2f}"


def compile_rows():
    """Needs a C++ compiler. Relations are made beforehand, as the compiler cannot trace that."""
    batch = wikihop_batch(3)
    relations = CliqueEdges(ENTITY_EDGES).relations(batch)
    for width in (64, WIDTH):
        conv = CliqueRGCNConv(width, width, len(relations))
        x = torch.randn(batch.num_nodes, width, requires_grad=True)
        step = partial(both_ways, x, torch.randn_like(x), [relations])
        layers = {"eager": conv, "compiled": torch.compile(conv, fullgraph=True, dynamic=False)}
        jobs = {name: partial(step, layer) for name, layer in layers.items()}
        error = largest_error(jobs["compiled"](), jobs["eager"]())
        eager, compiled = race(jobs, rounds=15).values()
        times = (f"{1000 * seconds:.1f} ms" for seconds in (eager, compiled))
        yield width, *times, f"{eager / compiled:.2f}×", f"{error:.0e}"


def option_rows():
    for options in ({"aggr": "sum"}, {"num_bases": 2}, {"num_blocks": 4}, {"aggr": "max"}):
        jobs, batch = rgcn_contest(2, **options)
        yield options, *costs(jobs, batch.edge_index, rounds=3)[0]


def attention_row(name, keys, width, heads=4, rounds=15):
    ours, theirs = (c(width, width // heads, heads) for c in (CliqueAttentionConv, TransformerConv))
    edge_index = CliqueRelation(keys).edge_index()
    jobs = contest(ours, lambda: CliqueRelation(keys), theirs, [edge_index], len(keys[0]), width)
    memory = (f"{tensor_megabytes(jobs[name]):,.0f} MB" for name in ("pyg", "ours"))
    jobs["products"] = products(4, len(keys[0]), width)
    columns, seconds = costs(jobs, edge_index, rounds)
    return name, width, *columns, *memory, f"{seconds['pyg'] / seconds['products']:.1f}×"


def attention_rows():
    batch = wikihop_batch(2)
    for width in (64, 256, WIDTH):
        yield attention_row("WikiHop's documents", [batch.batch, batch.doc], width)
    yield attention_row("10 of 200", [torch.arange(2000) // 200], 64, rounds=3)

    group = torch.cat([torch.zeros(10_000).long(), 1 + torch.arange(40_000) // 4])
    conv, x = CliqueAttentionConv(64, 16, 4), torch.randn(len(group), 64, requires_grad=True)
    start = time.process_time()
    megabytes = tensor_megabytes(lambda: conv(x, CliqueRelation(group)).sum().backward())
    ours = f"{1000 * (time.process_time() - start):,.0f} ms"
    size = f"{len(group):,} / {int(CliqueRelation(group).degree.sum()):,}"
    name = "one of 10,000, and 10,000 of 4"
    yield name, 64, size, "", ours, "", "", "", f"{megabytes:,.0f} MB", ""


def union_rows():
    for nodes, values in ((2_000, 5), (20_000, 1_000)):
        keys = torch.randint(values, (32, nodes))
        cells = []
        for count in (4, 8, 16, 32):
            start = time.process_time()
            _ = reduce(operator.or_, map(CliqueRelation, keys[:count])).degree
            cells.append(f"{time.process_time() - start:.2f} s")
        yield f"{nodes:,}", f"{values:,}", *cells


def train_on_a_million(kind, nodes=1_000_000, width=64):
    """Two steps of Adam. Prints the second's seconds, the edges and the process's peak memory."""
    shop, brand = torch.randint(nodes // 200, (2, nodes))
    if kind == "overlap":
        membership = torch.stack(
            [torch.arange(5 * nodes) // 5, torch.randint(nodes // 40, (5 * nodes,))]
        )
        relations = [OverlapRelation(membership, nodes)]
    else:
        relations = [CliqueRelation(shop), CliqueRelation(brand, different=shop)]
    if kind == "attention":
        layers, graph = [CliqueAttentionConv(width, width // 4, heads=4)], relations.pop(0)
        relations = [graph]
    else:
        layers, graph = [CliqueRGCNConv(width, width, len(relations)) for _ in range(2)], relations
    x, y = torch.randn(nodes, width), torch.randint(8, (nodes,))
    output = torch.nn.Linear(width, 8)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([*layers, output]).parameters())
    for _ in range(2):
        start, states = time.process_time(), x
        for layer in layers:
            states = layer(states, graph).relu_()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(output(states), y).backward()
        optimizer.step()
    edges = sum(int(relation.degree.sum()) for relation in relations)
    print(f"{edges:,} | {time.process_time() - start:.1f} s | {peak_megabytes():,.0f} MB")


def million_rows():
    for kind in ("cliques", "overlap", "attention"):
        yield kind, measured("-m", "benchmarks.cliques", "train_on_a_million", kind)[2].strip()


def bag_step(kind, edge_types, nodes):
    """Prints the seconds of a training step of bag-paper, on WikiHop or on one generated graph."""
    from graphqa.models.bag import Bag
    from graphqa.training.recipe import Recipe

    class EdgeListBag(Bag):
        def reason(self, states, batch):
            for _ in range(self.settings.hops):
                states = self.conv(states, batch.edge_index, batch.edge_type)
            return states

    keep_freed_memory()  # as `graphqa fit` does
    edge_types, nodes = int(edge_types), int(nodes)
    batch = one_large_graph(nodes) if nodes else wikihop_batch(edge_types)
    # Any vector and any tag cost the same.
    batch.x = torch.randn(batch.num_nodes, 384)
    batch.query_x = torch.randn(int(batch.query_length.sum()), 384)
    batch.tags = torch.zeros(batch.num_nodes, 2, dtype=torch.long)
    batch.query_tags = torch.zeros(len(batch.query_x), 2, dtype=torch.long)
    settings = Recipe.load("bag-paper").updated({"edge_types": edge_types}).parts["model"]
    layout = Layout(contextual_channels=384, contextual_layers=1, tags=True, entity_graph=True)
    model = (Bag if kind == "cliques" else EdgeListBag)(settings, layout, {})
    if kind == "edges":
        model.conv = GatedRGCNConv(WIDTH, edge_types)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step():
        optimizer.zero_grad()
        model(batch, []).mean().backward()
        optimizer.step()

    print(race({kind: step}, rounds=1 if nodes else 3)[kind])


def one_large_graph(nodes):
    graph = Data(
        num_nodes=nodes,
        doc=torch.arange(nodes) // 100,
        entity=torch.randint(50, (nodes,)),
        query_length=torch.tensor([5]),
        num_choices=torch.tensor([50]),
        y=torch.tensor([0]),
    )
    return Batch.from_data_list([graph])


def bag_rows():
    def cost(*arguments):
        _, megabytes, seconds = measured("-m", "benchmarks.cliques", "bag_step", *arguments)
        return float(seconds), f"{float(seconds):.1f} s, {megabytes:,.0f} MB"

    wikihop()  # built here, so that no step's memory includes it
    for edge_types in (2, 3):
        edges, cliques = (cost(kind, edge_types, 0) for kind in ("edges", "cliques"))
        yield "WikiHop", edge_types, edges[1], cliques[1], f"{edges[0] / cliques[0]:.1f}×"
    yield "20,000 generated nodes", 3, "", cost("cliques", 3, 20_000)[1], ""


MEMORY = ["PyG's tensors", "ours"]
TABLES = {
    "rgcn": (
        f"RGCNConv, {GRAPHS} graphs of WikiHop's dev file, width {WIDTH}",
        ["edge types", *COSTS, "over products"],
        lambda: map(rgcn_row, (2, 3)),
    ),
    "compile": (
        "The same with three edge types, under torch.compile",
        ["width", "eager", "compiled", "ratio", "error"],
        compile_rows,
    ),
    "options": ("The same with two edge types and other options", ["option", *COSTS], option_rows),
    "attention": (
        "TransformerConv, 4 heads",
        ["groups", "width", *COSTS, *MEMORY, "ratio of the projections alone"],
        attention_rows,
    ),
    "union": (
        "A union of so many random keys",
        ["nodes", "values", *["4", "8", "16", "32"]],
        union_rows,
    ),
    "million": ("A million nodes, width 64", ["model", "edges", "a step", "peak"], million_rows),
    "bag": (
        "A training step of bag-paper",
        ["graphs", "edge types", "edge lists", "cliques", "ratio"],
        bag_rows,
    ),
}
# These run in a process of their own, so that their peak memory is their own.
CHILDREN = {job.__name__: job for job in (train_on_a_million, bag_step)}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if sys.argv[1:] and sys.argv[1] in CHILDREN:
        CHILDREN[sys.argv[1]](*sys.argv[2:])
    else:
        for name in sys.argv[1:] or TABLES:
            if name == "--keep-freed-memory":
                keep_freed_memory()
                continue
            title, header, rows = TABLES[name]
            print_table(title, header, rows())
