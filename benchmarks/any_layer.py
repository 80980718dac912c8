"""PyG's own layers on `relation.adj_t()`, on a CSR matrix and on `edge_index`. One thread.

Name the tables to print, or none for all: musique, sizes, loader. A time is that of a forward and a
backward pass. All three forms of the graph are made beforehand, with GCN's normalisation and the
mean's division in the CSR's values: a plain sum is that matrix's fastest product. Memory is that of
the graph and the peak of the pass's tensors. torch transposes a CSR matrix in each backward pass,
so two bare products are timed too: the least that a matrix with a kept transpose would cost.
"""

import sys
import time
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, GraphSAGE, SAGEConv

from benchmarks.cliques import both_ways, largest_error, tensor_megabytes
from benchmarks.common import DATA, indexed, peak_megabytes, print_table, race
from graphqa.corpus.index import CorpusIndex
from graphqa.nn import CliqueEdges, GroupLoader, OverlapRelation, overlap_relation


def shared_groups(membership, nodes, loops=0):
    """How many groups each two nodes share, by SciPy. Such a pair is one entry of a CSR matrix."""
    members = csr_array((np.ones(membership.size(1), np.float32), tuple(membership.numpy())))
    members.resize(nodes, members.shape[1])
    counts = members @ members.T
    counts = counts + diags_array(loops - counts.diagonal())
    counts.sort_indices()
    return counts


def csr(counts, is_symmetric=False):
    """With the mean's division or GCN's, and indices of 64 bits as PyG makes them."""
    degree = counts.sum(1).clip(min=1)
    rows = degree.repeat(np.diff(counts.indptr))
    values = counts.data / (np.sqrt(rows * degree[counts.indices]) if is_symmetric else rows)
    indices = (torch.from_numpy(part).long() for part in (counts.indptr, counts.indices))
    return torch.sparse_csr_tensor(
        *indices, torch.from_numpy(values), counts.shape, check_invariants=True
    )


def edges_of(counts):
    pairs = counts.tocoo()
    return torch.from_numpy(np.stack([pairs.col, pairs.row])).long(), torch.from_numpy(pairs.data)


def megabytes(tensors):
    stores = {part.untyped_storage().data_ptr(): part.untyped_storage() for part in tensors}
    return sum(store.nbytes() for store in stores.values()) / 2**20


def one_pass(job):
    """Its result, its seconds, and its tensors' peak megabytes."""
    found = []

    def timed():
        start = time.process_time()
        found.extend([job(), time.process_time() - start])

    peak = tensor_megabytes(timed)
    return *found, peak


def musique_rows():
    passages = DATA / "pooled/musique_corpus.json.gz"
    corpus = CorpusIndex.load(indexed("musique-without-vectors", passages, encoder="none"))
    nodes, membership = len(corpus), corpus.membership()
    relation = OverlapRelation(membership, nodes)
    held = tree_leaves(vars(relation))
    print(f"{relation}, {membership.size(1):,} memberships", file=sys.stderr)
    for name in ("SAGEConv", "GCNConv"):
        is_gcn = name == "GCNConv"
        counts = shared_groups(membership, nodes, loops=int(is_gcn))
        adj_t, matrix = relation.adj_t(normalize=is_gcn), csr(counts, is_gcn)
        edges = edges_of(counts)
        if is_gcn:
            layer = summing = partial(GCNConv, normalize=False)
            edges = edges[0], matrix.values()
        else:  # it takes no weights, so a pair has an edge for each group
            layer, summing = SAGEConv, partial(SAGEConv, aggr="sum")
            edges = [edges[0].repeat_interleave(edges[1].long(), dim=1)]
        del counts
        sizes = {
            "ours": megabytes(filter(torch.is_tensor, held)),
            "csr": megabytes([matrix.crow_indices(), matrix.col_indices(), matrix.values()]),
            "edges": megabytes(edges),
        }
        for width in (4, 64):
            conv, twin = layer(width, width), summing(width, width)
            twin.load_state_dict(conv.state_dict())
            step = partial(
                both_ways, torch.randn(nodes, width).requires_grad_(), torch.randn(nodes, width)
            )
            jobs = {"ours": partial(step, [adj_t], conv), "csr": partial(step, [matrix], twin)}
            if width == 4:  # at 64 the messages alone would take 10 GB
                jobs["edges"] = partial(step, edges, conv)
            results, seconds, memory = {}, {}, {}
            for form, job in jobs.items():
                results[form], seconds[form], peak = one_pass(job)
                memory[form] = sizes[form] + peak
            seconds |= race({"ours": jobs["ours"]}, 9)  # too short to be timed once
            product = partial(torch.sparse.mm, matrix, torch.randn(nodes, width))
            bare = 2 * race({"bare": product}, 3)["bare"]
            yield (
                f"{name}, width {width}",
                *(
                    f"{1000 * seconds[form]:,.0f} ms, {memory[form]:,.0f} MB"
                    if form in seconds
                    else "not run"
                    for form in ("edges", "csr", "ours")
                ),
                f"{seconds['csr'] / seconds['ours']:.0f}×",
                f"{bare / seconds['ours']:.0f}×",
                f"{memory['csr'] / memory['ours']:.0f}×",
                f"{max(largest_error(results['ours'], other) for other in results.values()):.0e}",
            )
        del edges, matrix, jobs, product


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
        matrix = csr(shared_groups(membership, nodes))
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
        [
            "layer",
            "edge_index",
            "CSR",
            "adj_t()",
            "faster than CSR",
            "than its products",
            "smaller than CSR",
            "error",
        ],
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
