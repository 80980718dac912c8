import copy
from itertools import pairwise

import pytest
import torch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import RGCNConv

from graphqa.errors import GraphQAError
from graphqa.text.tokens import tokenize


def paths_of(data, relations, concepts):
    rows = zip(data.path_index.T.tolist(), data.path_type.tolist(), data.path_length, strict=True)
    return [
        (tuple(concepts[n] for n in nodes[:length]), tuple(relations[t] for t in types if t >= 0))
        for nodes, types, length in rows
    ]


def assert_equal(data, other):
    data, other = data.to_dict(), other.to_dict()
    assert data.pop("concepts") == other.pop("concepts")
    torch.testing.assert_close(data, other, rtol=0, atol=0)


def test_the_graph_holds_the_paths(family, story):
    data, paths = family.subgraph("who is the lady", story), family.paths("who is the lady", story)
    assert data.validate()
    assert paths_of(data, family.relations, data.concepts) == [path[:2] for path in paths]
    assert data.path_score.tolist() == pytest.approx([path.score for path in paths])
    assert dict(zip(data.concepts, data.role.tolist(), strict=True)) == {
        **{"lady": 0, "family": 2, "offspring": 2},
        **dict.fromkeys(["house", "mother", "daughter", "child"], 1),
    }
    best = [max(p.score for p in paths if concept in p.concepts) for concept in data.concepts]
    assert data.score.tolist() == data.x[:, 3].tolist() == pytest.approx(best)
    assert data.x[:, :3].argmax(1).equal(data.role)

    edges = [
        (data.concepts[source], data.concepts[target], family.relations[edge_type])
        for (source, target), edge_type in zip(data.edge_index.T, data.edge_type, strict=True)
    ]
    steps = {
        pair for path in paths for step in pairwise(path.concepts) for pair in (step, step[::-1])
    }
    assert sorted(edge[:2] for edge in edges) == sorted(steps)
    assert {("mother", "daughter", "Antonym"), ("daughter", "mother", "Antonym_reverse")} < {*edges}


def test_places_count_tokens_over_all_documents_and_characters_within_one(family):
    documents = ["Café  Mother, mother", "", "two  Daughters"]
    data = family.subgraph("lady", documents, match="phrase")
    assert [data.concepts[node] for node in data.place_index] == ["mother", "mother", "daughter"]
    assert data.place_tokens.tolist() == [[1, 2], [3, 4], [5, 6]]
    places = zip(data.place_document, data.place_characters, strict=True)
    written = [documents[document][start:end] for document, (start, end) in places]
    assert written == ["Mother", "mother", "Daughters"]


@pytest.mark.parametrize("strategy", ["paths", "random", "single-hop"])
def test_a_batch_gives_what_its_graphs_give_alone(family, story, strategy):
    asked = [("why?", story), ("lady", story), ("lady", []), ("girl", story), ("lady", "the")]
    graphs = [family.subgraph(*pair, strategy=strategy) for pair in asked]
    assert [graph.num_nodes > 0 for graph in graphs] == [False, True, False, True, False]
    [batch] = DataLoader(graphs, batch_size=len(graphs))
    names = [name for concepts in batch.concepts for name in concepts]
    expected = [path[:2] for pair in asked for path in family.paths(*pair, strategy=strategy)]
    assert paths_of(batch, family.relations, names) == expected
    for graph, again in zip(graphs, batch.to_data_list(), strict=True):
        assert_equal(graph, again)

    conv = RGCNConv(4, 8, len(family.relations))
    alone = torch.cat([conv(graph.x, graph.edge_index, graph.edge_type) for graph in graphs])
    torch.testing.assert_close(conv(batch.x, batch.edge_index, batch.edge_type), alone)


@pytest.mark.parametrize("jobs", [1, 3])
def test_groups_give_what_their_questions_give_alone(family, story, jobs):
    questions, contexts = ["lady", "girl or lady"], [story[start:] for start in range(0, 80, 8)]
    groups = (([*map(tokenize, questions)], [tokenize(context)]) for context in contexts)
    for context, graphs in zip(contexts, family.subgraphs(groups, jobs=jobs), strict=True):
        for question, graph in zip(questions, graphs, strict=True):
            assert_equal(graph, family.subgraph(question, context))


def test_a_copy_for_a_worker_maps_the_same_files(family, story):
    paths = family.paths("lady", story)
    again = copy.deepcopy(family)
    assert again.paths("lady", story) == paths
    assert again.index.arrays.neighbours.base.filename == family.index.folder / "neighbours.npy"


def test_mistakes_are_named(family):
    with pytest.raises(GraphQAError, match=r"'match' is 'fuzzy'.*'exact' or 'phrase'"):
        family.subgraph("lady", "mother", match="fuzzy")
    with pytest.raises(GraphQAError, match="1,000,001 characters in a document"):
        family.subgraph("lady", "a" * 1_000_001)
