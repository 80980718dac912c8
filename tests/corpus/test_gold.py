"""A supporting passage is found by its id or its own text, and never by a part of another."""

import json

import pytest

import graphqa

SAILING = "How do I learn to sail a boat"
TEXTS = {"d1": SAILING, "d2": f"{SAILING} on ice with runners", "d3": "Which oven bakes rye bread"}


@pytest.fixture
def recall(write_lines, tmp_path):
    def of(gold, texts=TEXTS, **settings):
        records = write_lines({"_id": id, "text": text} for id, text in texts.items())
        settings |= {"encoder": "none"}
        graphqa.index_documents(records, tmp_path / "corpus", settings=settings, prune=True)
        asked = write_lines([{"question": SAILING, "relevant_passages": gold}])
        return graphqa.evaluate("bm25", asked, corpus=tmp_path / "corpus")

    return of


@pytest.mark.parametrize("gold", [{"text": TEXTS["d2"]}, {"id": "d2", "text": "Out of date."}])
def test_a_passage_inside_the_gold_text_is_not_gold(recall, gold, caplog):
    assert recall([gold])["mrr"] == 50
    assert not caplog.text
    assert recall([gold], {"d1": TEXTS["d1"], "d3": TEXTS["d3"]})["recall_at_10"] == 0
    assert "1 of 1 supporting passages are not in the corpus" in caplog.text


def test_a_gold_text_that_a_file_cuts_in_two_is_found(write_lines, tmp_path):
    parts = [f"{SAILING}? {'Hold the tiller. ' * 4}", f"Then trim the sail. {'Lean out. ' * 6}"]
    (tmp_path / "a.md").write_text("\n\n".join([*parts, "Bread is baked in an oven. " * 3]))
    settings = {"encoder": "none", "max_characters": 120}
    graphqa.index_documents(tmp_path / "a.md", tmp_path / "corpus", settings=settings)
    asked = write_lines([{"question": "trim", "relevant_passages": [{"text": " ".join(parts)}]}])
    graphqa.build_graphs(asked, tmp_path / "store", recipe="retriever", corpus=tmp_path / "corpus")
    graph = graphqa.GraphDataset(tmp_path / "store")[0]
    assert (sorted(graph.passage[graph.y > 0].tolist()), graph.num_nodes) == ([0, 1], 3)


def test_a_beir_folder_trains_scores_and_gives_a_trec_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set/qrels").mkdir(parents=True)
    for name, texts in [("corpus", TEXTS), ("queries", {"q1": "sail on ice", "q2": "rye bread"})]:
        lines = (json.dumps({"_id": id, "text": text}) for id, text in texts.items())
        (tmp_path / f"set/{name}.jsonl").write_text("\n".join(lines))
    qrels = "query-id\tcorpus-id\tscore\nq1\td2\t1\nq1\td1\t0\nq2\td3\t2\n"
    (tmp_path / "set/qrels/test.tsv").write_text(qrels)
    questions = ["set", "--split", "test", "--corpus", "corpus"]
    cli("index-documents", "set/corpus.jsonl", "--out", "corpus")
    cli("build-graphs", *questions, "--recipe", "retriever", "--out", "store")
    cli("fit", "store", "--init", "graph", "--out", "run", "--set", "epochs=1")
    scores = json.loads(cli("evaluate", "run", *questions, "--json").stdout)
    assert (scores["examples"], scores["ndcg_at_10"], scores["mrr"]) == (2, 100, 100)
    cli("search", "--input", *questions, "--retriever", "run", "--out", "run.trec")
    assert (tmp_path / "run.trec").read_text().startswith("q1 Q0 d2 1 ")
    cli("evaluate", "run", *questions[:3], fails="Pass --corpus")
