"""Every kind of relation, under every option, against PyG on the spelled-out edges."""

import copy
import operator
from functools import reduce
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader, RandomNodeLoader
from torch_geometric.nn import HeteroConv, RGCNConv, TransformerConv, to_hetero
from torch_geometric.utils import scatter

from graphqa.nn import (
    CliqueAttentionConv,
    CliqueEdges,
    CliqueRelation,
    CliqueRGCNConv,
    GatedCliqueConv,
    GatedRGCNConv,
    OverlapRelation,
    blocks,
    clauses,
    clique_attention,
    clique_relation,
)
from tests.nn.random_graphs import (
    clique,
    edge_list,
    features,
    graph,
    overlap,
    pick,
    randoms,
    sizes,
    spelled,
    typed,
    union,
)


def assert_same(ours, our_graph, theirs, their_graph, x):
    with torch.no_grad():
        for weight in theirs.double().parameters():
            weight.normal_()
    ours.double().load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    inputs = [own for own in tree_leaves(x) if own is not None and own.requires_grad]
    results = []
    for layer, edges in [(ours, our_graph), (theirs, their_graph)]:
        out, sources = layer(x, *edges), [*inputs, *layer.parameters()]
        grads = torch.autograd.grad(out.sin().sum(), sources, allow_unused=True)
        results.append([out, *grads])
    assert_close(*results)


@pytest.mark.parametrize("make", [clique, union, overlap])
@given(randoms, sizes, st.booleans())
def test_a_relation_is_its_definition(make, random, size, is_bipartite):
    relation, matrix = make(random, (size, 6) if is_bipartite and make is not overlap else size)
    assert relation.edge_index().tolist() == spelled(matrix).tolist()
    assert relation.degree.tolist() == matrix.sum(0).tolist()
    x = features(random, size, 3)
    assert_close(relation.neighbour_sum(x), matrix.T.double() @ x)


@given(randoms, sizes)
def test_signed_groups_alone_give_any_union(random, size):
    with pytest.MonkeyPatch.context() as patch:  # in graphs this small, pairs would take over
        patch.setattr(clauses, "pairs_of", None)
        patch.setattr(clique_relation, "SMALL_GROUP", 0)
        patch.setattr(clauses, "_PAIRS_FOR_A_MEMBERSHIP", 1e-9)
        relation, matrix = union(random, size)
        assert relation.neighbour_sum(torch.eye(size)).T.tolist() == matrix.tolist()


SHAPES = ["square", "bipartite", "first nodes"]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("aggr", ["mean", "sum", "max"])
@settings(max_examples=8)
@given(randoms, sizes)
def test_the_convolution_is_pygs_under_every_option(aggr, shape, random, size):
    x, relations, matrices = graph(random, size, shape, [clique, union, overlap, edge_list])
    channels, edges = 4 if shape == "square" else (4, 6), typed(matrices)
    for (bases, parts), root, bias in product([(None, None), (2, None), (None, 2)], *[(1, 0)] * 2):
        options = (8, len(relations), bases, parts, aggr, bool(root), False, bool(bias))
        ours = CliqueRGCNConv(pick(random, channels, -1), *options)
        given = pick(random, [relations], [relations], edges)
        assert_same(ours, given, RGCNConv(channels, *options), edges, x)


@given(randoms, st.sampled_from(["mean", "add", "max"]), st.sampled_from([None, 2]))
def test_nodes_without_features_are_embedded_as_in_pyg(random, aggr, bases):
    _, relations, matrices = graph(random, 9, "square", [clique, overlap, edge_list])
    ours, theirs = (layer(9, 4, 3, bases, aggr=aggr) for layer in (CliqueRGCNConv, RGCNConv))
    x = pick(random, None, torch.randint(9, (9,), generator=random))
    assert_same(ours, pick(random, [relations], typed(matrices)), theirs, typed(matrices), x)


@pytest.mark.parametrize("shape", SHAPES)
@settings(max_examples=8)
@given(randoms, sizes)
def test_the_attention_is_pygs_under_every_option(shape, random, size):
    x, relations, matrices = graph(random, size, shape, [clique, union, overlap, edge_list])
    channels = 4 if shape == "square" else (4, 6)
    for concat, beta, bias, root in product([True, False], repeat=4):
        options = (3, pick(random, 1, 2), concat, beta, 0.0, None, bias, root)
        relation, matrix = pick(random, *zip(relations, matrices, strict=True))
        ours = CliqueAttentionConv(pick(random, channels, -1), *options)
        assert_same(ours, [relation], TransformerConv(channels, *options), [spelled(matrix)], x)


@settings(max_examples=15)
@given(randoms, st.sampled_from(SHAPES))
def test_work_in_slices_gives_the_same(random, shape):
    x, relations, matrices = graph(random, 12, shape, [clique, union, overlap])
    channels, count = 4 if shape == "square" else (4, 6), len(relations)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clique_attention, "_SCORES_AT_ONCE", 40)
        patch.setattr(blocks, "_VALUES_AT_ONCE", 40)
        for relation, matrix in zip(relations, matrices, strict=True):
            ours, theirs = CliqueAttentionConv(channels, 3, 2), TransformerConv(channels, 3, 2)
            assert_same(ours, [relation], theirs, [spelled(matrix)], x)
        ours, theirs = (c(channels, 3, count, aggr="max") for c in (CliqueRGCNConv, RGCNConv))
        assert_same(ours, [relations], theirs, typed(matrices), x)


@settings(max_examples=10)
@given(randoms, st.sampled_from(["whole", "different", "overlap", "loops", "bipartite"]))
def test_groups_that_share_a_tile_stay_apart(random, kind):
    sizes = torch.randint(1, pick(random, 4, 12, 45), (20,), generator=random)
    group = torch.repeat_interleave(sizes)[torch.randperm(int(sizes.sum()), generator=random)]
    count, x = len(group), features(random, len(group), 4)
    other = torch.randint(20, (count,), generator=random)
    twice = torch.stack([torch.arange(count).repeat(2), torch.cat([group, other])])
    relation = {
        "whole": CliqueRelation(group),
        "different": CliqueRelation(group, other % 3),
        "overlap": OverlapRelation(twice),
        "loops": OverlapRelation(twice, loops=True),
        "bipartite": CliqueRelation([(group, other)]),
    }[kind]
    ours, theirs = CliqueAttentionConv(4, 3, 2), TransformerConv(4, 3, 2)
    assert_same(ours, [relation], theirs, [relation.edge_index()], x)


def test_attention_dropout_keeps_the_mean_and_stops_in_evaluation():
    torch.manual_seed(0)
    x, relation = torch.randn(4, 4), CliqueRelation(torch.arange(8000) // 4)
    conv = CliqueAttentionConv(4, 2, dropout=0.5)
    dropped = conv(x.repeat(2000, 1), relation).view(2000, 4, 2)
    whole = conv.eval()(x.repeat(2000, 1), relation).view(2000, 4, 2)
    assert dropped.std(0).min() > 0.01 > whole.std(0).max()
    assert_close(dropped.mean(0), whole[0], atol=0.05, rtol=0)


@settings(max_examples=15)
@given(randoms, sizes, st.booleans())
def test_the_gated_layers_agree_on_every_kind_of_relation(random, size, per_relation):
    x, relations, matrices = graph(random, size, "square", [clique, union, overlap, edge_list])
    ours, theirs = (layer(4, 4, per_relation) for layer in (GatedCliqueConv, GatedRGCNConv))
    assert_same(ours, [relations], theirs, typed(matrices), x)


def test_an_edge_weight_scales_the_message_and_not_the_divisor():
    conv, x = GatedRGCNConv(4, 2).double(), torch.randn(3, 4).double()
    edges = torch.tensor([[1, 2], [0, 0]]), torch.tensor([0, 1])
    weight = torch.tensor([3.0, 0.5]).double().requires_grad_()
    scaled = x * torch.tensor([[1.0], [3.0], [0.5]])
    assert_close(conv(x, *edges, weight)[0], conv(scaled, *edges)[0])
    assert torch.autograd.gradcheck(lambda weight: conv(x, *edges, weight), weight)


class Work(TorchDispatchMode):
    """Counts the values that operations write: a cost that does not depend on the machine."""

    largest = total = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        for tensor in filter(torch.is_tensor, tree_leaves(out)):
            self.largest = max(self.largest, tensor.numel())
            self.total += tensor.numel()
        return out


@pytest.mark.parametrize("keys", ["few values", "many values", "repeated", "nested"])
def test_many_relations_do_not_cost_exponentially(keys):
    size, random = 300, torch.Generator().manual_seed(0)
    table = {
        "few values": torch.randint(3, (40, size), generator=random),
        "many values": torch.randint(100, (40, size), generator=random),
        "repeated": torch.arange(size).repeat(40, 1) % 2,
        "nested": torch.arange(size) >> (8 - torch.arange(40)[:, None] // 5),
    }[keys]
    shared = (table[:, :, None] == table[:, None]).any(0)
    with Work() as work:
        degree = reduce(operator.or_, map(CliqueRelation, table)).degree
        assert degree.tolist() == (shared.sum(0) - 1).tolist()
        assert CliqueRelation(different=table).degree.tolist() == (~shared).sum(0).tolist()
    assert work.total < 40 * len(table) * size**2


def test_a_union_of_huge_groups_is_not_spelled_out():
    size, random = 5000, torch.Generator().manual_seed(0)
    keys = [torch.arange(size) % 2, *torch.randint(2000, (20, size), generator=random)]
    with Work() as work:
        assert reduce(operator.or_, map(CliqueRelation, keys)).degree.min() >= size // 2 - 1
    assert work.largest < 100 * size


@pytest.mark.parametrize("layer", ["attention", "mean", "max"])
@pytest.mark.parametrize("overlapping", [False, True])
def test_one_huge_group_among_small_ones_takes_linear_memory(layer, overlapping, monkeypatch):
    monkeypatch.setattr(clique_attention, "_SCORES_AT_ONCE", 2**17)
    group = torch.cat([torch.zeros(1500).long(), 1 + torch.arange(1500) // 3])
    membership = torch.stack([torch.arange(3000), group])
    conv = (
        CliqueAttentionConv(2, 2) if layer == "attention" else CliqueRGCNConv(2, 2, 1, aggr=layer)
    )
    saved = {}

    def note(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with Work() as work:
        relation = OverlapRelation(membership) if overlapping else CliqueRelation(group)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            out = conv(torch.randn(3000, 2, requires_grad=True), relation)
        out.sum().backward()
    assert max(work.largest, sum(saved.values())) < 1500**2 / 4


LAYERS = {
    "mean": lambda: CliqueRGCNConv(4, 4, 1, num_bases=2),
    "max": lambda: CliqueRGCNConv(4, 4, 1, num_blocks=2, aggr="max"),
    "attention": lambda: CliqueAttentionConv(4, 2, heads=2, beta=True),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("make", [clique, union, overlap])
def test_a_layer_trains_in_bfloat16_after_validation(layer, make):
    torch.manual_seed(0)
    conv, x = LAYERS[layer](), torch.randn(20, 4)
    relation, _ = make(torch.Generator().manual_seed(1), 20)
    with torch.inference_mode():
        expected = conv(x, relation)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = conv(x.requires_grad_(), relation)
    half = copy.deepcopy(conv).bfloat16()(x.bfloat16(), relation)
    (mixed + half).sum().backward()
    assert half.dtype == torch.bfloat16
    assert x.grad.isfinite().all()
    assert_close([mixed.float(), half.float()], [expected] * 2, atol=0.1, rtol=0.05)


@pytest.mark.parametrize("layer", [*LAYERS, "gated"])
@settings(max_examples=10)
@given(randoms, st.sampled_from([clique, union, overlap]), st.sampled_from(["nan", "inf", "-inf"]))
def test_what_is_not_finite_reaches_only_neighbours(layer, random, make, value):
    conv = GatedCliqueConv(4, 1) if layer == "gated" else LAYERS[layer]()
    relation, matrix = make(random, 20)
    x, (source, target) = torch.randn(20, 4, generator=random), spelled(matrix)
    clean = conv(x, relation)
    x[3, 1] = float(value)
    expected = scatter(x[source], target, 0, 20)
    assert_close(relation.neighbour_sum(x), expected, equal_nan=True, atol=1e-4, rtol=0)
    out, spared = conv(x, relation), (matrix[3] == 0) & (torch.arange(20) != 3)
    assert_close(out[spared], clean[spared], atol=1e-4, rtol=0)
    assert value != "nan" or out[matrix[3] > 0].isnan().any(1).all()


def test_a_node_that_attends_to_nothing_gets_zeros_from_any_kernel(monkeypatch):
    def kernel(query, key, value, mask, dropout):  # NaN where a whole row is hidden
        scores = (query @ key.mT / 2**0.5).masked_fill(~mask, -torch.inf)
        return scores.softmax(-1) @ value

    monkeypatch.setattr(clique_attention, "scaled_dot_product_attention", kernel)
    relation = CliqueRelation(torch.tensor([0, 0, 1, 1]), torch.tensor([5, 5, 5, 6]))
    x = features(torch.Generator().manual_seed(0), 4, 4)
    ours, theirs = CliqueAttentionConv(4, 2), TransformerConv(4, 2)
    assert_same(ours, [relation], theirs, [relation.edge_index()], x)


def test_sums_have_every_kind_of_derivative():
    random = torch.Generator().manual_seed(0)
    x, relations, _ = graph(random, 6, "square", [clique, union, overlap, edge_list])
    conv = CliqueRGCNConv(4, 2, 4).double()

    def layer(x):
        return conv(x, relations).sin()

    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    expected = torch.autograd.functional.jacobian(layer, x)
    assert_close([torch.func.jacrev(layer)(x), torch.func.jacfwd(layer)(x)], [expected] * 2)


def test_one_compiled_graph_serves_batches_of_any_size():
    conv = CliqueRGCNConv(4, 4, 3)
    torch._dynamo.reset()
    compiled = torch.compile(conv, fullgraph=True, dynamic=True, backend="eager")
    for size, limit in [(401, 8), (467, 1), (531, 1)]:
        a, b = torch.arange(size) % (size // 20), torch.arange(size) // 7
        shared = OverlapRelation(torch.stack([torch.arange(size).repeat(2), torch.cat([a, b])]))
        relations = [CliqueRelation(a) | CliqueRelation(b), shared, torch.stack([a, b])[:, 9:]]
        x = torch.randn(size, 4)
        with torch._dynamo.config.patch(recompile_limit=limit):
            assert_close(compiled(x, relations), conv(x, relations))


@pytest.mark.parametrize("make", [clique, union, overlap])
def test_a_relation_moves_with_its_graph(make):
    relation, matrix = make(torch.Generator().manual_seed(2), 12)
    x = torch.randn(12, 4)
    for layer in LAYERS.values():
        layer()(x, relation)  # what the layers keep must move too
    moved = Data(x=x, relation=relation).to("meta")
    assert {
        own.device.type for own in tree_leaves(vars(moved.relation)) if torch.is_tensor(own)
    } == {"meta"}
    assert LAYERS["mean"]().to("meta")(moved.x, moved.relation).is_meta
    assert relation.to("cpu").edge_index().equal(spelled(matrix))


def test_lazy_sizes_come_from_the_first_input():
    conv = CliqueRGCNConv((-1, -1), 4, 1, num_blocks=2)
    twin = copy.deepcopy(conv)
    twin.load_state_dict(conv.state_dict())
    x, relation = (torch.randn(3, 6), torch.randn(3, 5)), CliqueRelation(torch.zeros(3).long())
    with torch.inference_mode():
        twin(x, relation)
    twin(x, relation).sum().backward()
    RGCNConv((6, 5), 4, 1, num_blocks=2).load_state_dict(twin.state_dict())
    assert 0 < twin.weight.abs().max() <= (6 / 5) ** 0.5


def edges_of(store):
    return sorted(zip(*store.edge_index.tolist(), strict=True))


@pytest.mark.parametrize(
    "names", [[{"same": "shop_index"}], {"same": "shop_index"}, [{"same": ("shop_index",)}]]
)
def test_one_name_needs_no_list_and_minus_one_joins_nothing_even_in_a_batch(names):
    data = Data(shop_index=torch.tensor([-1, 2, -1, 2]), num_nodes=4)
    assert edges_of(CliqueEdges(names)(data)) == [(1, 3), (3, 1)]
    batch = next(iter(DataLoader([data, data], batch_size=2)))
    assert edges_of(CliqueEdges(names)(batch)) == [(1, 3), (3, 1), (5, 7), (7, 5)]


def test_fields_of_replaced_edges_go_with_them():
    data = Data(
        shop=torch.tensor([0, 0, 0]), edge_index=torch.tensor([[0, 1], [1, 2]]), num_nodes=3
    )
    data.edge_attr, data.price, data.edge_label = torch.ones(2, 5), torch.ones(2), torch.ones(2)
    transform = CliqueEdges([{"same": "shop"}])
    with pytest.warns(UserWarning, match="'edge_attr', 'price'"):
        out, batch = transform(data), transform(Batch.from_data_list([data, data]))
    assert set(out.keys()) == {"shop", "num_nodes", "edge_index", "edge_type", "edge_label"}
    assert "edge_attr" in data
    assert "edge_index" not in batch[1]


def test_a_field_that_is_not_of_the_nodes_is_pointed_out():
    with pytest.warns(UserWarning, match="'shop' has 1 ids for 3 nodes"):
        CliqueEdges({"same": "shop"})(Data(x=torch.zeros(3, 2), shop=torch.tensor([4])))


def town(seed):
    random, data = torch.Generator().manual_seed(seed), HeteroData()
    for kind, size, width in [("user", 7, 3), ("shop", 5, 2)]:
        data[kind].x = torch.randn(size, width, generator=random)
        data[kind].street = torch.randint(-1, 2, (size,), generator=random)
    return data


NEAR = [("user", "near", "user"), ("user", "near", "shop"), ("shop", "near", "user")]


def test_a_batch_of_heterogeneous_graphs_gives_what_they_give_alone():
    transform = CliqueEdges({edge_type: {"same": "street"} for edge_type in NEAR})
    batch = next(iter(DataLoader([town(0), town(1)], batch_size=2)))
    alone = Batch.from_data_list([transform(town(0)), transform(town(1))])
    assert_close(transform(batch).edge_index_dict, alone.edge_index_dict)
    assert transform(batch)[1]["user"].x.equal(town(1)["user"].x)
    (among_users,) = CliqueEdges([{"same": "street"}]).relations(batch["user"])
    assert among_users.edge_index().equal(alone[NEAR[0]].edge_index)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = CliqueRGCNConv(-1, 4, 1), CliqueAttentionConv(-1, 2)

        def forward(self, x, edges):
            return self.second(self.first(x, edges).relu(), edges)

    by_hand = HeteroConv({edge_type: CliqueRGCNConv(-1, 4, 1) for edge_type in NEAR})
    for model in (by_hand, to_hetero(Model(), alone.metadata())):
        expected = model(alone.x_dict, alone.edge_index_dict)
        assert_close(model(batch.x_dict, transform.relations(batch)), expected)


@pytest.mark.parametrize("layer", ["mean", "attention"])
def test_to_hetero_is_told_of_an_argument_that_it_does_not_know(layer):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = CliqueRGCNConv(-1, 4, 1) if layer == "mean" else CliqueAttentionConv(-1, 4)

        def forward(self, x, relations):
            return self.conv(x, relations)

    data, transform = town(0), CliqueEdges({kind: {"same": "street"} for kind in NEAR})
    for kinds in (NEAR, NEAR[1:]):
        with pytest.raises(ValueError, match="input_map"):
            to_hetero(Model(), (data.node_types, kinds))(data.x_dict, transform.relations(data))
    model = to_hetero(Model(), (data.node_types, NEAR), input_map={"relations": "edge"})
    expected = model(data.x_dict, transform(data).edge_index_dict)
    assert_close(model(data.x_dict, transform.relations(data)), expected)


def test_a_batch_keeps_each_graphs_overlapping_groups_and_weights():
    def basket(nodes, groups, weights):
        pairs = torch.tensor([nodes, groups], dtype=torch.long)
        return Data(
            basket_index=pairs, price=torch.tensor(weights), shop=torch.arange(4) // 2, num_nodes=4
        )

    graphs = [
        basket([0, 1, 1, 2, 2, 3], [0, 0, 5, 5, -1, -1], [2.0, 0, 0, 0, 0, 3]),
        basket([], [], []),
        basket([0, 3, 1, 2], [1, 1, -1, -1], [0, 7.0]),
    ]
    transform = CliqueEdges([{"overlap": "basket_index", "weight": "price"}, {"same": "shop"}])

    def edges(data):
        return sorted(zip(*data.edge_index.tolist(), data.edge_weight.tolist(), strict=True))

    together = transform(Batch.from_data_list(graphs))
    assert edges(together) == edges(Batch.from_data_list([*map(transform, graphs)]))
    assert {(0, 1, 2), (1, 2, 3), (8, 11, 7), (4, 5, 1)} < {*edges(together)}
    assert together.num_edges == 6 + 12
    graphs[0].price = graphs[0].price[:5]
    with pytest.raises(ValueError, match="one of 'price' for each id"):
        transform(Batch.from_data_list(graphs))


def test_a_sample_of_nodes_has_the_edges_between_them():
    transform = CliqueEdges([{"same": "shop"}])
    data = transform(Data(shop=torch.arange(20) % 3, num_nodes=20))
    for part in RandomNodeLoader(data, num_parts=2):
        assert edges_of(transform(part)) == edges_of(part)


PAIR, X, ZEROS = torch.tensor([[0], [1]]), torch.zeros(3, 4), torch.zeros(3).long()
TWO = torch.tensor([[0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: GatedRGCNConv(4, 2)(X, PAIR, torch.tensor([2])), "edge_type from 0 to 1, got 2"),
        (lambda: GatedRGCNConv(4, 2)(X, PAIR.flip(0), torch.tensor([-1])), "edge_type .* got -1"),
        (lambda: GatedRGCNConv(4, 2)(X, PAIR - 1, ZEROS[:1]), r"edge_index\[0\] .* got -1"),
        (lambda: GatedRGCNConv(4, 2)(X, PAIR.repeat(1, 2), ZEROS[:1]), "one for each edge"),
        (lambda: GatedRGCNConv(4, 2)(X, PAIR, ZEROS[:1], X[:1]), "edge_weight of shape"),
        (lambda: CliqueRGCNConv(4, 4, 1)(X, [PAIR + 2]), r"edge_index\[1\] from 0 to 2"),
        (lambda: CliqueRGCNConv(4, 4, 1)(X, [PAIR], ZEROS), "needs edge_index and edge_type"),
        (lambda: CliqueRGCNConv(4, 4, 1)(X, [ZEROS]), r"shape \[2, num_edges\]"),
        (lambda: CliqueRGCNConv(3, 4, 1)(ZEROS - 1, [PAIR]), "node numbers"),
        (lambda: CliqueRGCNConv(-1, 4, 1)(None, [PAIR]), "need in_channels"),
        (lambda: CliqueRGCNConv(4, 4, 1, aggr="median"), "'median'"),
        (lambda: CliqueRGCNConv(4, 4, 1, num_bases=2, num_blocks=2), "not both"),
        (lambda: CliqueRGCNConv(4, 4, 1, num_blocks=3), "divides"),
        (lambda: CliqueAttentionConv(4, 4, edge_dim=2), "no edge features"),
        (lambda: CliqueAttentionConv(4, 4)(X[:2], CliqueRelation(ZEROS)), "over 2 nodes"),
        (lambda: CliqueRelation(ZEROS) | CliqueRelation(ZEROS[:2]), "the same nodes"),
        (lambda: CliqueRelation([(ZEROS, ZEROS), ZEROS]), "or else pairs"),
        (lambda: CliqueRelation(["shop"]), "integers in a tensor, got str"),
        (lambda: CliqueRelation(ZEROS).neighbour_sum(X[:2]), r"shape \[3, channels\]"),
        (lambda: OverlapRelation(PAIR.T), r"\[2, num_memberships\]"),
        (lambda: OverlapRelation(PAIR + 3, num_nodes=3), "from 0 to 2, got 3"),
        (lambda: OverlapRelation(TWO, weight=torch.ones(1)), "weighted groups from 0 to 0, got 1"),
        (lambda: OverlapRelation(TWO, weight=X), r"weight of shape \[num_groups\]"),
        (
            lambda: CliqueAttentionConv(4, 4)(X, OverlapRelation(TWO, 3, None, X[0])),
            "neither weights",
        ),
        (lambda: CliqueEdges({"overlap": "a", "same": "b"}), "or else 'overlap'"),
        (lambda: CliqueEdges(["shop"]), "'same' and 'different'"),
        (lambda: CliqueEdges([{"same": "shp"}])(Data(shop=ZEROS)), r"'shp'.*\['shop'\]"),
        (lambda: CliqueEdges([{"same": "street"}])(town(0)), "edge types by name"),
        (lambda: CliqueEdges({("usr", "a", "shop"): {"same": "street"}})(town(0)), "'usr'"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
