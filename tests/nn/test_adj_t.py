"""PyG's own layers on `relation.adj_t()`, against the same layers on the spelled-out edges."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import Linear
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import add_self_loops, scatter, spmm

from graphqa.nn import CliqueEdges, CliqueRelation, CliqueRGCNConv, OverlapRelation
from tests.nn.random_graphs import clique, features, overlap, pick, randoms, sizes, spelled, union

AGGRS = ["sum", "mean", "min", "max"]
makers = st.sampled_from([clique, union, overlap])

PLAIN = {
    "SAGEConv": lambda: pyg.SAGEConv(4, 3),
    "GraphConv": lambda: pyg.GraphConv(4, 3, aggr="max"),
    "GINConv": lambda: pyg.GINConv(Linear(4, 3)),
    "GatedGraphConv": lambda: pyg.GatedGraphConv(4, 2),
    "SimpleConv": lambda: pyg.SimpleConv("min", combine_root="cat"),
    "SignedConv": lambda: pyg.SignedConv(4, 3, first_aggr=True),
    "EGConv": lambda: pyg.EGConv(4, 8, ["sum", "mean", "max", "var"], add_self_loops=False),
    "GraphSAGE": lambda: pyg.GraphSAGE(4, 3, 2),
    "GIN": lambda: pyg.GIN(4, 3, 2),
    "LINKX": lambda: pyg.LINKX(20, 4, 3, 3, 1),
}
# Each layer, and whether its own normalisation adds self-loops.
NORMALIZING = {
    "GCNConv": (lambda **options: pyg.GCNConv(4, 3, **options), True),
    "GCN2Conv": (lambda **options: pyg.GCN2Conv(4, 0.1, **options), True),
    "APPNP": (lambda **options: pyg.APPNP(3, 0.1, **options), True),
    "TAGConv": (lambda **options: pyg.TAGConv(4, 3, **options), False),
    "LGConv": (lambda **options: pyg.LGConv(**options), False),
    "GCN": (lambda **options: pyg.GCN(4, 3, 2, **options), True),
}
NEED_EDGES = {
    "GCNConv": lambda: pyg.GCNConv(4, 3),
    "SGConv": lambda: pyg.SGConv(4, 3),
    "SSGConv": lambda: pyg.SSGConv(4, 3, 0.1),
    "ARMAConv": lambda: pyg.ARMAConv(4, 3),
    "MixHopConv": lambda: pyg.MixHopConv(4, 3),
    "ClusterGCNConv": lambda: pyg.ClusterGCNConv(4, 3),
    "MFConv": lambda: pyg.MFConv(4, 3),
    "WLConvContinuous": pyg.WLConvContinuous,
    "PDNConv": lambda: pyg.PDNConv(4, 3, 2, 2),
    "RGCNConv": lambda: pyg.RGCNConv(4, 3, 2),
    "FastRGCNConv": lambda: pyg.FastRGCNConv(4, 3, 2),
    "GATConv": lambda: pyg.GATConv(4, 3),
    "GATv2Conv": lambda: pyg.GATv2Conv(4, 3, add_self_loops=False),
    "TransformerConv": lambda: pyg.TransformerConv(4, 3),
    "EdgeConv": lambda: pyg.EdgeConv(Linear(8, 3)),
    "ChebConv": lambda: pyg.ChebConv(4, 3, 2),
    "EGConv": lambda: pyg.EGConv(4, 8),
    "APPNP with dropout": lambda: pyg.APPNP(2, 0.1, dropout=0.5, normalize=False),
    "SAGEConv with two aggregations": lambda: pyg.SAGEConv(4, 3, ["mean", "max"]),
}


def results(out, *inputs):
    return out, torch.autograd.grad(out.sin().sum(), inputs, materialize_grads=True)


def call(layer, x, edges):
    if isinstance(layer, pyg.SignedConv):
        return layer(x, edges, edges)
    if isinstance(layer, pyg.GCN2Conv):
        return layer(x, x, edges)
    if isinstance(layer, pyg.RGCNConv | pyg.PDNConv):
        return layer(
            x, edges, torch.zeros(5, 2) if isinstance(layer, pyg.PDNConv) else torch.zeros(5).long()
        )
    return layer(x, edges)


def test_no_layer_that_multiplies_by_a_matrix_is_left_out():
    layers = {name: getattr(pyg.conv, name) for name in pyg.conv.classes}
    plain = pyg.MessagePassing.message_and_aggregate
    fused = {
        name
        for name, layer in layers.items()
        if getattr(layer, "message_and_aggregate", plain) is not plain
    }
    assert fused <= {*PLAIN, *NORMALIZING, *NEED_EDGES, "PANConv"}  # that one needs torch-sparse


@pytest.mark.parametrize("name", [*PLAIN, *NORMALIZING])
def test_pygs_layer_gives_what_it_gives_on_edges(name):
    if name in PLAIN:
        ours = theirs = PLAIN[name]().double()
        options = {}
    else:
        make, self_loops = NORMALIZING[name]
        ours, theirs = make(normalize=False).double(), make().double()
        theirs.load_state_dict(ours.state_dict())
        options = {"normalize": True} if self_loops else {"normalize": True, "self_loops": False}
    for seed, make in enumerate([clique, union, overlap] * 2):
        random = torch.Generator().manual_seed(seed)
        relation, matrix = make(random, 20)
        x = torch.randn(20, 4, generator=random, dtype=torch.float64, requires_grad=True)
        pairs = [(ours, relation.adj_t(**options)), (theirs, spelled(matrix))]
        assert_close(*(results(call(f, x, edges), x, *f.parameters()) for f, edges in pairs))


@pytest.mark.parametrize("name", NEED_EDGES)
def test_a_layer_that_needs_edges_is_told_what_to_pass(name):
    with pytest.raises(ValueError, match=r"pass relation.edge_index\(\) instead"):
        call(NEED_EDGES[name](), torch.randn(6, 4), CliqueRelation(torch.arange(6) % 2).adj_t())


@pytest.mark.parametrize(
    "use",
    [
        lambda adj_t: adj_t != 0,
        lambda adj_t: adj_t.T,
        lambda adj_t: adj_t.to_dense(),
        lambda adj_t: adj_t.values().sum(),
        lambda adj_t: torch.ones(2, 6) @ adj_t,
        lambda adj_t: Batch.from_data_list([Data(adj_t=adj_t, num_nodes=6)] * 2),
    ],
)
def test_no_entry_can_be_read(use):
    with pytest.raises(ValueError, match="needs the edges"):
        use(CliqueRelation(torch.arange(6) % 2).adj_t())


def test_a_layer_whose_source_pyg_cannot_find_works_too():
    class Mean(pyg.MessagePassing):
        def forward(self, x, edges):
            return self.propagate(edges, x=x)

        def message_and_aggregate(self, adj_t, x):
            return spmm(adj_t, x, "mean")

    Mean.__qualname__ = "InANotebook"
    conv = Mean("mean")
    assert Mean.propagate is pyg.MessagePassing.propagate
    x, relation = torch.randn(12, 4), CliqueRelation(torch.arange(12) % 2)
    assert_close(conv(x, relation.adj_t()), conv(x, relation.edge_index()))


@pytest.mark.parametrize("aggr", AGGRS)
@settings(max_examples=15)
@given(randoms, sizes, makers, st.sampled_from([None, 0, 1, 9]), st.booleans())
def test_every_aggregation_with_loops_and_on_two_sides(aggr, random, size, make, targets, loops):
    is_pair = targets is not None and make is not overlap
    relation, matrix = make(random, (size, targets) if is_pair else size)
    x, edge_index, loops = features(random, size, 3), spelled(matrix), loops and not is_pair
    source, target = add_self_loops(edge_index, num_nodes=size)[0] if loops else edge_index
    expected = scatter(x[source], target, 0, matrix.size(1), aggr)
    actual = spmm(relation.adj_t(self_loops=loops), x, aggr)
    assert_close(results(actual, x), results(expected, x))


@pytest.mark.parametrize("aggr", AGGRS)
@settings(max_examples=15)
@given(randoms, st.sampled_from([False, True, "rw"]), st.sampled_from([0, 1, 2]), st.booleans())
def test_weights_and_normalisation_with_their_gradients(aggr, random, normalize, fill, loops):
    inside = torch.rand(12, 7, generator=random) < torch.rand(7, generator=random)
    weight = torch.rand(7, generator=random, dtype=torch.float64) - 0.5 * (not normalize)
    weight = pick(random, weight.requires_grad_(), weight, None)
    x = torch.randn(12, 3, generator=random, dtype=torch.float64, requires_grad=True)
    relation = OverlapRelation(inside.nonzero().T, 12, weight=weight, loops=loops)
    shared = inside[:, None] & inside & (~torch.eye(12).bool() | loops)[..., None]
    source, target, group = shared.nonzero().T
    edges = torch.stack([source, target])
    values = x.new_ones(len(group)) if weight is None else weight[group]
    assert relation.edge_index().equal(edges)
    assert relation.edge_weight().double().equal(values)

    if fill:
        edges, values = add_self_loops(edges, values, float(fill), 12)
    if normalize == "rw":
        values = values / scatter(values, edges[1], 0, 12)[edges[1]]
    elif normalize:
        edges, values = gcn_norm(edges, values, 12, add_self_loops=False)
    expected = scatter(x[edges[0]] * values[:, None], edges[1], 0, 12, aggr)
    actual = spmm(relation.adj_t(normalize, fill), x, aggr)
    inputs = [x] if weight is None else [x, weight]
    assert_close(results(actual, *inputs), results(expected, *inputs))


@settings(max_examples=10)
@given(randoms)
def test_hypergraph_convolution_is_a_special_case(random):
    index = (torch.rand(15, 9, generator=random) < 0.2).nonzero().T
    theirs, ours = pyg.HypergraphConv(4, 3).double(), pyg.GCNConv(4, 3, normalize=False).double()
    ours.load_state_dict(theirs.state_dict())
    relation = OverlapRelation(index, 15, weight=1 / index[1].bincount().double(), loops=True)
    x = features(random, 15, 4)
    actual = results(ours(x, relation.adj_t(normalize="rw")), x, *ours.parameters())
    assert_close(actual, results(theirs(x, index), x, *theirs.parameters()))


def two_groups_each(size, weight=None):
    node = torch.arange(size)
    membership = torch.stack([node.repeat(2), torch.cat([node % 3, 3 + node % 5])])
    return OverlapRelation(membership, size, weight=weight)


def test_a_learned_weight_is_read_at_each_step():
    weight, x = torch.nn.Parameter(torch.ones(8)), torch.randn(30, 4)
    relation, conv = (
        two_groups_each(30, weight),
        CliqueRGCNConv(4, 4, 1, aggr="sum", root_weight=False),
    )
    adj_t, optimizer = relation.adj_t(normalize=True), torch.optim.SGD([weight], 0.01)
    for _ in range(2):
        (adj_t @ x).square().sum().backward()
        optimizer.step()
    assert weight.std() > 0
    fixed = two_groups_each(30).weighted(weight.detach())
    assert_close(adj_t @ x, fixed.adj_t(normalize=True) @ x)
    assert_close(conv(x, relation), fixed.adj_t() @ x @ conv.weight[0])


def test_a_batch_gives_what_its_graphs_give_alone():
    edges, conv = CliqueEdges({"same": "shop"}), pyg.GCNConv(4, 3, normalize=False)
    graphs = [Data(x=torch.randn(size, 4), shop=torch.arange(size) % 2) for size in (12, 0, 3)]

    def out(data):
        return conv(data.x, edges.relations(data)[0].adj_t(normalize=True))

    assert_close(out(Batch.from_data_list(graphs)), torch.cat([*map(out, graphs)]))


@pytest.mark.parametrize("aggr", AGGRS)
def test_large_groups_are_summed_in_full_precision_under_autocast(aggr):
    conv, x = pyg.GCNConv(4, 4, normalize=False, aggr=aggr), 1 + torch.rand(3000, 4)
    adj_t = two_groups_each(3000).adj_t(normalize=aggr == "sum")
    with torch.autocast("cpu", torch.bfloat16):
        mixed = conv(x, adj_t)
    mixed.sum().backward()
    assert_close(mixed.float(), conv(x, adj_t), atol=0.05, rtol=0.03)


def test_one_compiled_graph_serves_any_size_and_keeps_a_nan_to_its_neighbours():
    conv = pyg.SAGEConv(4, 3)
    torch._dynamo.reset()
    compiled = torch.compile(conv, fullgraph=True, dynamic=True, backend="aot_eager")
    for size, limit in [(41, 8), (57, 1)]:
        x, relation = torch.randn(size, 4), two_groups_each(size)
        x[0, 0] = torch.nan if limit == 1 else 0
        with torch._dynamo.config.patch(recompile_limit=limit):
            actual = results(compiled(x.requires_grad_(), relation.adj_t()), x)
        expected = results(conv(x, relation.edge_index()), x)
        assert_close(actual[0], expected[0], equal_nan=True)
        assert limit == 1 or torch.allclose(actual[1][0], expected[1][0], atol=1e-5)


@pytest.mark.parametrize("aggr", ["sum", "max"])
def test_a_compiled_model_may_make_the_matrix_itself(aggr):
    conv, x = pyg.GCNConv(4, 3, normalize=False, aggr=aggr), torch.randn(12, 4)

    def model(relation):
        return conv(x, relation.adj_t(normalize=True))

    torch._dynamo.reset()
    compiled = torch.compile(model, fullgraph=aggr == "sum", backend="eager")
    relation = CliqueRelation(torch.arange(12) % 2)
    assert_close(compiled(relation), model(relation))


def test_the_matrix_is_copied_and_moved_with_its_graph():
    data = Data(x=torch.randn(30, 4), adj_t=two_groups_each(30).adj_t(normalize=True))
    assert "adj_t=[30, 30]" in repr(data)
    assert "num_nodes=30" in f"{data.adj_t}"
    for twin in (
        copy.deepcopy(data),
        data.clone(),
        pickle.loads(pickle.dumps(data)),
        data.to("cpu"),
    ):
        assert_close(twin.adj_t @ data.x, data.adj_t @ data.x)
    moved = data.to("meta")
    assert (moved.adj_t @ moved.x).is_meta


def test_mistakes_are_named():
    ids = torch.arange(3)
    with pytest.raises(ValueError, match="bipartite"):
        CliqueRelation([(ids, ids)]).adj_t(normalize=True)
    with pytest.raises(ValueError, match="'sym'"):
        CliqueRelation(ids).adj_t(normalize="sym")
    with pytest.raises(ValueError, match=r"shape \[3, channels\]"):
        pyg.SAGEConv(4, 4)(torch.zeros(4, 4), CliqueRelation(ids).adj_t())
    with pytest.raises(TypeError, match="the relation itself"):
        CliqueRGCNConv(4, 4, 1)(torch.zeros(3, 4), CliqueRelation(ids).adj_t())
