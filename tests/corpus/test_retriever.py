import json
import random

import pytest
import torch
from torch_geometric.data import Batch

import graphqa
from graphqa import GraphQAError


def makers(count, seed):
    """Only the edge over a maker's name tells which of the alike biographies is needed."""
    draw = random.Random(seed)

    def name():
        return "".join(draw.choice("bdfgklmnprt") + draw.choice("aiou") for _ in range(4)).title()

    for _ in range(count):
        pump, maker = name(), name()
        texts = [f"The {pump} pump is by {maker}.", f"Young {maker} lived in {name()}."]
        texts += [f"Young {name()} lived in {name()}." for _ in range(2)]
        yield {
            "question": f"Where did the maker of the {pump} pump live?",
            "documents": texts,
            "supporting": [0, 1],
        }


@pytest.fixture(scope="module")
def files(write_lines):
    return write_lines(makers(64, seed=0)), write_lines(makers(30, seed=1))


@pytest.fixture(scope="module")
def store(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("retriever") / "store"
    counts = graphqa.build_graphs(files[0], out, recipe="retriever", settings={"pool": "own"})
    assert counts["supporting_passages_in_graphs"] == counts["supporting_passages"] == 128
    return out


def test_a_users_retriever_learns_from_its_edges(cli, files, store, tmp_path):
    recalls = {}
    for graph in ("edges", "none"):
        cli("fit", store, "--out", tmp_path / graph, "--set", f"graph={graph}")
        result = cli("evaluate", tmp_path / graph, files[1], "--json")
        recalls[graph] = json.loads(result.stdout)["recall_at_2"]
    assert recalls["edges"] > 95
    assert recalls["none"] < 80
    example = next(iter(graphqa.read_examples(files[1])))
    corpus = graphqa.Corpus(texts=example.documents, retriever=tmp_path / "edges")
    assert [hit.number for hit in corpus.search(example.question, 2)] == [0, 1]


def test_the_documents_are_pooled_unless_each_question_keeps_its_own(write_lines, store, tmp_path):
    graphqa.build_graphs(write_lines(makers(3, seed=0)), tmp_path / "pooled", recipe="retriever")
    assert [graphqa.GraphDataset(own)[2].num_nodes for own in (store, tmp_path / "pooled")] == [
        4,
        12,
    ]


def test_a_graph_is_a_valid_data_whose_only_gold_is_y(files, store, write_lines, tmp_path):
    blind = [{**record, "supporting": [1]} for record in makers(64, seed=0)]
    arguments = {"recipe": "retriever", "settings": {"pool": "own"}}
    graphqa.build_graphs(write_lines(blind), tmp_path / "blind", **arguments)
    one, other = graphqa.GraphDataset(store)[5], graphqa.GraphDataset(tmp_path / "blind")[5]
    assert one.validate()
    assert sorted(one.passage[one.y > 0].tolist()) == [0, 1]
    tensors = [name for name, value in one if isinstance(value, torch.Tensor)]
    assert [name for name in tensors if not torch.equal(one[name], other[name])] == ["y"]


def test_a_batch_scores_each_graph_as_it_is_scored_alone(store):
    model, graphs = graphqa.Run.load("graph").model, list(graphqa.GraphDataset(store)[:4])
    graphs[1] = graphs[1].subgraph(torch.arange(3))
    with torch.no_grad():
        together = model(Batch.from_data_list(graphs), [])
        alone = torch.cat([model(Batch.from_data_list([graph]), []) for graph in graphs])
    assert torch.allclose(together, alone, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"graph": "none"}, {"steps": 1}, {"steps": 9}])
def test_the_ranking_has_the_probabilities_of_the_scores(corpus, settings):
    shipped = graphqa.Run.load("graph").model
    layout = graphqa.Run.load("graph").graphs.layout
    model = type(shipped)(shipped.settings.model_copy(update=settings), layout, {}).eval()
    model.start_from(shipped)
    for question in ("In which country did the designer of the Osprey pump grow up?", "Why?"):
        batch = Batch.from_data_list([graphqa.Corpus(corpus).graph(question)])
        with torch.no_grad():
            ranking, chances = model.rank(batch), model.score(batch).sigmoid()
        assert sorted(ranking.nodes) == list(range(batch.num_nodes))
        assert ranking.probabilities == pytest.approx(chances[ranking.nodes].tolist())


def test_questions_that_name_passages_are_matched_to_a_corpus(cli, corpus, write_lines, tmp_path):
    record = {
        "question": "Who designed the Osprey pump?",
        "documents": [{"title": "Osprey pump", "text": "Its designer was Otto Brill."}],
        "supporting": [0],
    }
    build = ["build-graphs", "--recipe", "retriever", "--corpus", corpus, "--out"]
    result = cli(*build, tmp_path / "store", write_lines([record]))
    assert "hold 1 of the 1 supporting" in result.stdout
    graph = graphqa.GraphDataset(tmp_path / "store")[0]
    assert (graph.num_nodes, graph.y.sum()) == (7, 1)
    absent = write_lines([record | {"documents": ["This is in no file of the corpus."]}])
    cli(*build, tmp_path / "other", absent, fails="no supporting passage is among")


def test_it_cannot_learn_without_documents_or_supporting_passages(write_lines, tmp_path):
    record = {"question": "Who?", "answer": "Ada"}
    with pytest.raises(GraphQAError, match="no documents to search"):
        graphqa.build_graphs(write_lines([record]), tmp_path / "store", recipe="retriever")
    unlabelled = write_lines([record | {"documents": ["Ada did."]}] * 3)
    graphqa.build_graphs(unlabelled, tmp_path / "store", recipe="retriever")
    with pytest.raises(GraphQAError, match="names no supporting passages"):
        graphqa.fit(tmp_path / "store", tmp_path / "run")
