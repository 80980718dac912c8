"""The builder and the network that a run names are the ones that run, under every command."""

import json
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch_geometric.data import Batch

import graphqa
from graphqa import GraphQAError, Reader, Reading
from tests.corpus.test_retriever import makers

CALLS = Counter()
EXAMPLES = Path(__file__).parents[2] / "examples"
QUESTION = "Where did the designer of the Kestrel pump grow up?"


@graphqa.register_builder("counted")
class Counted(graphqa.PassageGraphBuilder):
    def graph(self, example):
        CALLS["builder"] += 1
        assert not (example.supporting or example.answers)
        graph = super().graph(example)
        self.add_feature(graph, "odd", graph.passage % 2)
        # By hand, and with no name.
        graph.edge_index = torch.cat([graph.edge_index, torch.zeros(2, 1, dtype=torch.long)], 1)
        graph.edge_type = torch.cat([graph.edge_type, torch.tensor([20])])
        return graph


@graphqa.register_model("counted")
class CountedScorer(graphqa.NodeScorer):
    def __init__(self, settings, layout, statistics):
        super().__init__(settings, layout, statistics)
        self.output = torch.nn.Linear(layout.channels["x"], 1)

    def score(self, batch):
        CALLS["network"] += 1
        assert 20 in batch.edge_type
        return self.output(batch.x)[:, 0]


@graphqa.register_reader("last-word")
class LastWord(Reader):
    def read(self, prompts):
        return [Reading(prompt.passages[-1].split()[-1]) for prompt in prompts]


@pytest.fixture(scope="module")
def folder(write_lines, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    records = [record | {"answer": "Tarn"} for record in makers(12, seed=0)]
    settings = {"builder": "counted", "epochs": 1}
    graphqa.build_graphs(
        write_lines(records), folder / "store", recipe="retriever", settings=settings
    )
    graphqa.fit(folder / "store", folder / "run", settings={"architecture": "counted"})
    graphqa.index_documents(EXAMPLES / "notes", folder / "corpus")
    gold = {"documents": ["It was designed by Ilse Marrow in 1931.", "Rain."], "supporting": [0]}
    (folder / "q.jsonl").write_text(json.dumps({"question": QUESTION, "answer": "Tromsø"} | gold))
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "search --corpus corpus --retriever run --question Kestrel",
        "search --corpus corpus --retriever run --input q.jsonl --out found.jsonl",
        "ask Kestrel corpus --retriever run --set reader=last-word",
        "predict run q.jsonl --corpus corpus --out found.jsonl",
        "predict pretrained q.jsonl --retriever run --set reader=last-word --out found.jsonl",
        "evaluate run q.jsonl",
        "evaluate run q.jsonl --corpus corpus",
        "evaluate pretrained q.jsonl --corpus corpus --retriever run --set reader=last-word",
        "compare run hybrid graph --on q.jsonl --corpus corpus",
    ],
)
def test_each_command_calls_them_once_for_a_question(cli, folder, monkeypatch, command):
    monkeypatch.chdir(folder)
    CALLS.clear()
    cli(*command.split())
    assert dict(CALLS) == {"builder": 1, "network": 1}


def test_a_corpus_gives_the_graph_that_the_retriever_sees(folder):
    corpus = graphqa.Corpus(folder / "corpus", retriever=folder / "run")
    graph = corpus.graph(QUESTION)
    assert graph.validate()
    assert graph.feature("odd").tolist() == (graph.passage % 2).tolist()
    for field in ("x", "edge_attr"):
        assert len(set(graph.feature_names[field])) == graph[field].size(1)
    best = graph.passage[graph.feature("bm25").argmax()]
    assert best == corpus.search(QUESTION, retriever="bm25")[0].number
    with pytest.raises(GraphQAError, match="builds no graph"):
        graphqa.Corpus(folder / "corpus", retriever="bm25").graph(QUESTION)


def test_init_starts_from_the_shipped_weights_whatever_is_added(folder, tmp_path):
    graphqa.fit(folder / "store", tmp_path / "run", init="graph", settings={"epochs": 0})
    shipped, started = (
        graphqa.Corpus(folder / "corpus", retriever=name).search(QUESTION)
        for name in ("graph", tmp_path / "run")
    )
    assert [hit.number for hit in started] == [hit.number for hit in shipped]
    # The new edge is one more neighbour in the first passage's mean.
    assert [h.probability for h in started] == pytest.approx(
        [h.probability for h in shipped], abs=0.05
    )
    for settings, cause in [
        ({"channels": 8}, "channels=48"),
        ({"architecture": "counted"}, "is of"),
    ]:
        with pytest.raises(GraphQAError, match=cause):
            graphqa.fit(folder / "store", tmp_path / "other", init="graph", settings=settings)


def test_init_may_leave_out_all_the_features_of_a_field(folder, tmp_path):
    settings = {"epochs": 1, "ignore": "walk_*"}
    graphqa.fit(folder / "store", tmp_path / "run", init="graph", settings=settings)
    hits = graphqa.Corpus(folder / "corpus", retriever=tmp_path / "run").search(QUESTION)
    assert hits[0].probability > hits[-1].probability


def test_a_run_reads_only_the_features_that_it_names(folder, tmp_path):
    run = graphqa.fit(folder / "store", tmp_path / "run", settings={"ignore": "odd,cosine*,shares"})
    graph = graphqa.GraphDataset(folder / "store")[0]

    def scores(name):
        changed = graph.clone()
        changed.feature(name).add_(1)
        return run.model.score(Batch.from_data_list([changed]))

    assert scores("odd").equal(scores("cosine_gap"))
    assert not scores("odd").equal(scores("bm25"))
    with pytest.raises(GraphQAError, match="names nothing"):
        graphqa.fit(folder / "store", tmp_path / "other", settings={"ignore": "cosign"})


def test_evaluate_gives_the_answers_of_ask_and_says_what_it_declines(folder, write_lines):
    asked = {QUESTION: "Tromsø", "What is the capital of Peru?": "Lima"}
    data = write_lines(
        {"question": question, "answer": answer} for question, answer in asked.items()
    )
    run = graphqa.Run.load("pretrained", {"reader": "last-word"})
    corpus = graphqa.Corpus(folder / "corpus", run=run)
    predictions = graphqa.predict(run, data, corpus=folder / "corpus")
    for prediction, answer in zip(predictions, map(corpus.ask, asked), strict=True):
        assert prediction.answer
        assert (None if prediction.declined else prediction.answer) == answer.answer
        assert prediction.confidence == pytest.approx(answer.confidence)
    assert predictions[1].declined
    declined = graphqa.evaluate(run, data, corpus=folder / "corpus")["declined"]
    assert declined == 50 * sum(prediction.declined for prediction in predictions)
