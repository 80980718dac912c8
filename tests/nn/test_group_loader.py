import pytest
import torch
from hypothesis import given, settings
from torch.testing import assert_close
from torch_geometric.data import Batch, Data

from graphqa.nn import CliqueEdges, CliqueRGCNConv, GroupLoader
from tests.nn.random_graphs import pick, randoms

SHOPS = CliqueEdges({"same": "shop"})
EDGES = CliqueEdges(
    [
        {"same": ["shop", "floor"]},
        {"same": "brand", "different": "shop"},
        {"overlap": "basket_index", "weight": "price"},
    ]
)


@settings(max_examples=10)
@given(randoms)
def test_with_whole_groups_seeds_get_the_results_of_the_whole_graph(random):
    size = 150  # of memberships and of weights too, which must not be taken for the nodes' fields
    shop, brand, node, basket = torch.randint(-1, size, (4, size), generator=random)
    data = Data(x=torch.randn(size, 4), shop=shop // 4, floor=shop % 2, brand=brand // 2)
    data.basket_index, data.price = torch.stack([node.abs(), basket // 3]), torch.rand(size)
    first, second = CliqueRGCNConv(4, 4, 3), CliqueRGCNConv(4, 4, 3, aggr="max")

    def model(graph):
        relations = EDGES.relations(graph)
        return second(first(graph.x, relations).tanh(), relations)

    is_seed = torch.arange(size) % 15 == 1
    seeds = pick(random, is_seed, is_seed.nonzero()[:, 0].int())
    loader, whole, seen = GroupLoader(data, EDGES, [-1, -1], 3, seeds, True), model(data), []
    for batch in loader:
        seen.append(batch.n_id[: batch.batch_size])
        assert_close(model(batch)[: batch.batch_size], whole[seen[-1]])
        assert len(batch.n_id.unique()) == batch.num_nodes < size
    assert len(seen) == len(loader)
    assert sorted(torch.cat(seen).tolist()) == list(range(1, size, 15))


def test_a_group_brings_so_many_members_once_and_each_as_often():
    torch.manual_seed(0)
    data = Data(shop=torch.arange(40) % 2, num_nodes=40)
    loader = GroupLoader(data, SHOPS, [5], batch_size=2, input_nodes=torch.tensor([0, 2]))
    drawn = [batch.n_id[2:] for _ in range(400) for batch in loader]
    assert {len(nodes) for nodes in drawn} <= {3, 4, 5}
    counts = torch.cat(drawn).bincount(minlength=40)
    assert counts[1::2].sum() == 0
    assert (counts[4::2] - 100).abs().max() < 35


def test_ordinary_edges_are_cut_down_to_the_sample():
    data = Data(shop=torch.tensor([0, 1, -1, 1]), edge_index=torch.tensor([[1, 2], [3, 3]]))
    data.edge_attr, data.num_nodes = torch.tensor([7, 8]), 4
    *_, alone, last = GroupLoader(data, SHOPS, [-1])
    assert alone.n_id.tolist() == [2]
    assert (last.n_id[last.edge_index].tolist(), last.edge_attr.tolist()) == ([[1], [3]], [7])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"num_members": 5}, "for each hop"),
        ({"batch_size": 0}, "positive batch_size"),
        ({"input_nodes": torch.tensor([1, 1])}, "without repeats"),
        ({"input_nodes": torch.tensor([3])}, "from 0 to 2, got 3"),
        ({"input_nodes": torch.tensor([True])}, r"mask of shape \[3\]"),
        ({"data": Data(shop=torch.zeros(3), num_nodes=3)}, "integers of shape"),
        ({"data": Batch.from_data_list([Data(num_nodes=1)])}, "one Data"),
    ],
)
def test_a_mistake_is_named(change, message):
    arguments = {
        "data": Data(shop=torch.arange(3), num_nodes=3),
        "edges": SHOPS,
        "num_members": [2],
    }
    with pytest.raises(ValueError, match=message):
        GroupLoader(**arguments | change)
