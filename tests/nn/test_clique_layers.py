import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import RGCNConv, Sequential

from graphqa.nn import CliqueEdges, CliqueRelation, CliqueRGCNConv, GatedCliqueConv, GatedRGCNConv

ids = st.sampled_from([0, 1, 2, 2**62])
nodes = st.lists(st.tuples(ids, ids, ids), max_size=14).map(
    lambda rows: torch.tensor(rows, dtype=torch.long).view(-1, 3).T
)


def three_relations(batch, doc, entity):
    return [
        CliqueRelation(same=(batch, doc)),
        CliqueRelation(same=(batch, entity), different=(doc,)),
        CliqueRelation(same=(batch,), different=(doc, entity)),
    ]


def adjacency(same, different):
    related = ~torch.eye(len([*same, *different][0]), dtype=torch.bool)
    for key in same:
        related &= key[:, None] == key
    for key in different:
        related &= key[:, None] != key
    return related


def edge_lists(relations):
    edges = [relation.edge_index() for relation in relations]
    return torch.cat(edges, 1), torch.cat([torch.full_like(e[0], r) for r, e in enumerate(edges)])


def random_graph(size):
    generator = torch.Generator().manual_seed(size)
    return torch.randn(size, 4), three_relations(*torch.randint(3, (3, size), generator=generator))


def assert_same_layer(ours, our_graph, theirs, their_graph, size):
    ours.double().load_state_dict(theirs.double().state_dict())
    x = torch.randn(size, 4, dtype=torch.float64, requires_grad=True)
    results = []
    for layer, graph in [(ours, our_graph), (theirs, their_graph)]:
        out = layer(x, *graph)
        weights = [weight for _, weight in sorted(layer.named_parameters())]
        results.append([out, *torch.autograd.grad(out.sin().sum(), [x, *weights])])
    assert_close(*results)


@given(nodes, st.integers(0, 3))
def test_a_relation_is_its_definition(keys, split):
    same, different = list(keys[:split]), list(keys[split:])
    relation, expected = CliqueRelation(same, different), adjacency(same, different)
    assert relation.edge_index().tolist() == expected.nonzero().T.tolist()
    assert relation.degree.tolist() == expected.sum(1).tolist()
    x = torch.randn(keys.size(1), 3, dtype=torch.float64)
    assert_close(relation.neighbour_sum(x), expected.double() @ x)


@given(nodes)
def test_a_union_has_the_edges_of_either_once(keys):
    a, b, c = keys
    union = CliqueRelation((a,)) | CliqueRelation((b,), (c,))
    expected = adjacency([a], []) | adjacency([b], [c])
    assert union.edge_index().tolist() == expected.nonzero().T.tolist()
    x = torch.randn(len(a), 3, dtype=torch.float64)
    assert_close(union.neighbour_sum(x), expected.double() @ x)


@given(nodes)
def test_the_clique_convolution_is_pygs(keys):
    relations, theirs = three_relations(*keys), RGCNConv(4, 5, 3)
    torch.nn.init.normal_(theirs.bias)
    assert_same_layer(
        CliqueRGCNConv(4, 5, 3), [relations], theirs, edge_lists(relations), keys.size(1)
    )


@given(nodes, st.booleans())
def test_the_gated_layers_agree(keys, mean_per_relation):
    relations = three_relations(*keys)
    ours, theirs = (layer(4, 3, mean_per_relation) for layer in (GatedCliqueConv, GatedRGCNConv))
    assert_same_layer(ours, [relations], theirs, edge_lists(relations), keys.size(1))


def test_the_gated_layer_is_the_papers_equations():
    conv, x = GatedRGCNConv(4, 2), torch.randn(4, 4)
    edges = [(1, 0, 0), (2, 0, 1), (3, 0, 1), (0, 1, 0)]  # source, target, type
    table = torch.tensor(edges).T
    for i, actual in enumerate(conv(x, table[:2], table[2])):
        incoming = [(j, r) for j, target, r in edges if target == i]
        u = x[i] @ conv.root + sum(x[j] @ conv.weight[r] / len(incoming) for j, r in incoming)
        w = conv.gate(torch.cat([u, x[i]])).sigmoid()
        assert_close(actual, w * u.tanh() + (1 - w) * x[i])


def test_a_node_without_neighbours_gets_exactly_nothing():
    doc, entity = torch.tensor([0, 0, 0, 1, 2]), torch.tensor([0, 1, 2, 0, 0])
    relation = CliqueRelation(different=(doc, entity))
    assert relation.degree[0] == 0
    assert relation.neighbour_sum(1e4 * torch.randn(5, 64))[0].count_nonzero() == 0


def test_large_groups_are_summed_in_full_precision_under_autocast():
    group = torch.arange(4000)
    relations = three_relations(group * 0, group % 2, group % 3)
    conv, x = CliqueRGCNConv(4, 4, 3), 1 + torch.rand(4000, 4)
    with torch.autocast("cpu", torch.bfloat16):
        half = conv(x.bfloat16(), relations)
    assert_close(half.float(), conv(x, relations), atol=0.08, rtol=0.03)


@pytest.mark.parametrize(
    "make",
    [lambda: CliqueRGCNConv(4, 4, 3), lambda: GatedCliqueConv(4, 3), lambda: GatedRGCNConv(4, 3)],
)
def test_a_layer_is_a_good_citizen(make):
    conv = make()
    on_edges = isinstance(conv, GatedRGCNConv)
    signature = "x, edge_index, edge_type" if on_edges else "x, relations"

    def inputs(size):
        x, relations = random_graph(size)
        return (x, *edge_lists(relations)) if on_edges else (x, relations)

    x, *graph = inputs(41)
    stacked = Sequential(signature, [(conv, f"{signature} -> x"), torch.nn.ReLU()])
    assert_close(stacked(x, *graph), conv(x, *graph).relu())

    torch._dynamo.reset()
    compiled = torch.compile(conv, fullgraph=True, dynamic=True, backend="aot_eager")
    for size in (41, 57, 70):
        arguments = inputs(size)
        assert_close(compiled(*arguments), conv(*arguments))

    with torch.autocast("cpu", torch.bfloat16):
        half = conv(x, *graph)
    half.sum().backward()
    assert_close(half.float(), conv(x, *graph), atol=0.1, rtol=0.05)

    before = conv.weight.clone()
    conv.reset_parameters()
    assert not conv.weight.equal(before)
    assert torch.autograd.gradcheck(lambda x: conv.double()(x, *graph), x.double().requires_grad_())


@pytest.mark.parametrize("make", [lambda: GatedRGCNConv(4, 3), lambda: CliqueRGCNConv(4, 4, 3)])
def test_pygs_explainer_weighs_the_edges(make):
    x, relations = random_graph(20)
    edge_index, edge_type = edge_lists(relations)
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(make(), GNNExplainer(epochs=3), "model", config, edge_mask_type="object")
    mask = explainer(x, edge_index, edge_type=edge_type, index=0).edge_mask
    assert (mask > 0).tolist() == (edge_index[1] == 0).tolist()


def test_the_transform_never_joins_two_graphs():
    transform = CliqueEdges([{"same": ["shop"]}, {"different": ["shop"]}])
    graphs = [Data(shop=torch.tensor(shop), num_nodes=len(shop)) for shop in ([0, 0, 1], [0, 1])]

    def edges(data):
        return sorted(zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True))

    together = transform(Batch.from_data_list(graphs))
    assert edges(together) == edges(Batch.from_data_list([transform(graph) for graph in graphs]))
    assert together.num_edges == 8


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="shape"):
        CliqueRelation(same=(torch.zeros(2).long(), torch.zeros(3).long()))
    x, relations = random_graph(5)
    with pytest.raises(ValueError, match="2 relations, got 3"):
        CliqueRGCNConv(4, 4, 2)(x, relations)
    with pytest.raises(ValueError, match="4 nodes"):
        GatedCliqueConv(4, 3)(x[:4], relations)


def test_results_are_the_same_with_torch_scatter(monkeypatch):
    pytest.importorskip("torch_scatter", reason="the [scatter] extra takes long to compile")
    import torch_geometric.typing

    from graphqa.nn import GraphQueryAttention

    assert torch_geometric.typing.WITH_TORCH_SCATTER
    conv, attention, query = GatedRGCNConv(4, 3), GraphQueryAttention(4), torch.randn(3, 2, 4)
    x, relations = random_graph(30)

    def result():
        states = conv(x.requires_grad_(), *edge_lists(relations))
        out = attention(states, x, query, torch.arange(30) // 10)
        return out, *torch.autograd.grad(out.sum(), x)

    with_it = result()
    monkeypatch.setattr(torch_geometric.typing, "WITH_TORCH_SCATTER", False)
    assert_close(with_it, result())


def test_the_layers_import_nothing_but_torch_and_pyg():
    program = (
        "import sys, torch, torch_geometric; before = set(sys.modules); import graphqa.nn;"
        "print(*(m for m in set(sys.modules) - before if not m.startswith('graphqa.nn')))"
    )
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(imported) == {"graphqa", "lazy_loader"}  # the package's own `__init__`
