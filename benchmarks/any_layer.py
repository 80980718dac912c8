"""PyG's own layers on `relation.adj_t()`, on a CSR matrix and on `edge_index`. One thread.

Name the tables to print, or none for all: musique, sizes, loader. A time is that of a forward and a
backward pass. All three forms of the graph are made beforehand, with GCN's normalisation and the
mean's division in the CSR's values: a plain sum is that matrix's fastest product. Memory is that of
the graph and the peak of the pass's tensors.
"""

import sys
import time
from functools import partial

import torch
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, GraphSAGE, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from benchmarks.cliques import both_ways, largest_error, tensor_megabytes
from benchmarks.common import DATA, indexed, peak_megabytes, print_table, race
from graphqa.corpus.index import CorpusIndex
from graphqa.nn import CliqueEdges, GroupLoader, OverlapRelation, overlap_relation


def csr(edge_index, values, nodes):
    """A pair that shares several groups is one entry."""
    return torch.sparse_coo_tensor(edge_index.flip(0), values, (nodes, nodes)).to_sparse_csr()


def megabytes(tensors):
    stores = {part.untyped_storage().data_ptr(): part.untyped_storage() for part in tensors}
    return sum(store.nbytes() for store in stores.values()) / 2**20


def musique_rows():
    passages = DATA / "pooled/musique_corpus.json.gz"
    corpus = CorpusIndex.load(indexed("musique-without-vectors", passages, encoder="none"))
    nodes, membership = len(corpus), corpus.membership()
    relation = OverlapRelation(membership, nodes)
    edge_index, held = relation.edge_index(), tree_leaves(vars(relation))
    print(f"{relation}, {membership.size(1):,} memberships", file=sys.stderr)
    for name in ("SAGEConv", "GCNConv"):
        if name == "SAGEConv":
            layer, summing = SAGEConv, partial(SAGEConv, aggr="sum")
            adj_t, edges = relation.adj_t(), [edge_index]
            matrix = csr(edge_index, 1 / relation.degree[edge_index[1]], nodes)
        else:
            layer = summing = partial(GCNConv, normalize=False)
            adj_t, edges = relation.adj_t(normalize=True), gcn_norm(edge_index, None, nodes)
            matrix = csr(*edges, nodes)
        sizes = {
            "ours": megabytes(filter(torch.is_tensor, held)),
            "csr": megabytes([matrix.crow_indices(), matrix.col_indices(), matrix.values()]),
            "edges": megabytes(edges),
        }
        for width in (8, 64):
            conv, twin = layer(width, width), summing(width, width)
            twin.load_state_dict(conv.state_dict())
            step = partial(
                both_ways, torch.randn(nodes, width).requires_grad_(), torch.randn(nodes, width)
            )
            jobs = {"ours": partial(step, [adj_t], conv), "csr": partial(step, [matrix], twin)}
            if width == 8:  # at 64 the messages alone would take 10 GB
                jobs["edges"] = partial(step, edges, conv)
            results, memory = {}, {}
            for form, job in jobs.items():
                peak = tensor_megabytes(lambda: results.update({form: job()}))  # noqa: B023
                memory[form] = sizes[form] + peak
            seconds = race({"ours": jobs.pop("ours")}, 9)
            for form, job in jobs.items():
                start = time.process_time()
                job()
                seconds[form] = time.process_time() - start
            yield (
                f"{name}, width {width}",
                *(
                    f"{1000 * seconds[form]:,.0f} ms, {memory[form]:,.0f} MB"
                    if form in seconds
                    else "not run"
                    for form in ("edges", "csr", "ours")
                ),
                f"{seconds['csr'] / seconds['ours']:.0f}×",
                f"{memory['csr'] / memory['ours']:.0f}×",
                f"{largest_error(results['ours'], results['csr']):.0e}",
            )


def size_rows(nodes=20_000, width=64):
    """Each node is in three random groups. Our two forms are forced by moving the threshold."""
    conv, twin = SAGEConv(width, width), SAGEConv(width, width, "sum")
    x, chosen = torch.randn(nodes, width, requires_grad=True), overlap_relation.SMALL_GROUP
    step = partial(both_ways, x, torch.randn_like(x))
    for size in (2, 3, 4, 5, 6, 8, 16):
        members = torch.cat([torch.randperm(nodes) for _ in range(3)])
        membership, jobs = torch.stack([members, torch.arange(3 * nodes) // size]), {}
        for form, limit in [("sums", 0), ("pairs", size), ("ours", chosen)]:
            overlap_relation.SMALL_GROUP = limit
            relation = OverlapRelation(membership, nodes)
            jobs[form] = partial(step, [relation.adj_t()], conv)
        edge_index = relation.edge_index()
        matrix = csr(edge_index, 1 / relation.degree[edge_index[1]], nodes)
        jobs |= {"csr": partial(step, [matrix], twin), "edges": partial(step, [edge_index], conv)}
        seconds = race(jobs, 5)
        yield (
            size,
            *(
                f"{seconds[form] / seconds['ours']:.2f}"
                for form in ("sums", "pairs", "csr", "edges")
            ),
        )


def loader_rows(nodes=10_000_000, width=64, classes=8, steps=300):
    """A node's class is its shop's, of which its own features give only a hint."""
    shop, brand = torch.randint(nodes // 200, (2, nodes))
    y, x = torch.randint(classes, (nodes // 200,))[shop], torch.empty(nodes, width).normal_()
    for rows, labels in zip(x.split(2**20), y.split(2**20), strict=True):
        rows[torch.arange(len(rows)), labels] += 1
    data = Data(x=x, y=y, shop=shop, brand=brand)
    edges = CliqueEdges([{"same": "shop"}, {"same": "brand"}])
    loader = GroupLoader(data, edges, [8, 2], batch_size=128, shuffle=True)
    model = GraphSAGE(width, width, 2, classes)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    start, seen = time.process_time(), []
    for _, batch in zip(range(steps), loader, strict=False):
        by_shop, by_brand = edges.relations(batch)
        logits = model(batch.x, (by_shop | by_brand).adj_t())[: batch.batch_size]
        optimizer.zero_grad()
        cross_entropy(logits, batch.y[: batch.batch_size]).backward()
        optimizer.step()
        guesses = torch.stack([logits.argmax(1), batch.x[: len(logits), :classes].argmax(1)])
        right = (guesses == batch.y[: len(logits)]).float().mean(1)
        seen.append([batch.num_nodes, *(100 * right).tolist()])
    size, with_graph, alone = torch.tensor(seen[-steps // 5 :]).mean(0)
    yield (
        f"{nodes:,}",
        f"{peak_megabytes():,.0f} MB",
        f"{megabytes([x]):,.0f} MB",
        f"{1000 * (time.process_time() - start) / steps:.0f} ms",
        f"{size:,.0f}",
        f"{with_graph:.0f}",
        f"{alone:.0f}",
    )


TABLES = {
    # First, since it reports the peak of the whole process.
    "loader": (
        "Two layers of SAGEConv at width 64, on samples of two overlapping sets of groups of 200",
        [
            "nodes",
            "peak memory",
            "of which x",
            "a step",
            "nodes in a batch",
            "accuracy",
            "from x alone",
        ],
        loader_rows,
    ),
    "musique": (
        "The passages of pooled MuSiQue, joined by their entities",
        ["layer", "edge_index", "CSR", "adj_t()", "faster than CSR", "smaller than CSR", "error"],
        musique_rows,
    ),
    "sizes": (
        "SAGEConv at width 64, as times over that of adj_t()",
        ["group size", "always sums", "always edges", "CSR", "edge_index"],
        size_rows,
    ),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for title, header, rows in (
        TABLES[name] for name in TABLES if name in (sys.argv[1:] or TABLES)
    ):
        print_table(title, header, rows())
