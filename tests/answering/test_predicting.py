import json
from pathlib import Path

import pytest

import graphqa
from graphqa import Reader, Reading, Run, register_reader
from graphqa.graphs import entities

PASSAGES = {
    "Wren lamp": "The Wren lamp is a desk lamp. It was designed by Odo Fell.",
    "Odo Fell": "Odo Fell is an engineer. Fell grew up in Tarn.",
    "Moss": "Moss grows on wet stones.",
    "Rivers": "Rivers run to the sea.",
    "Bread": "Bread is baked from flour.",
    "Owls": "Owls hunt at night.",
    "Glass": "Glass is made of sand.",
}
QUESTION = "Where did the designer of the Wren lamp grow up?"
SETTINGS = {"reader": "knows-tarn", "names": "capitals"}
SET = [part for pair in SETTINGS.items() for part in ("--set", "=".join(pair))]


@register_reader("knows-tarn")
class TarnReader(Reader):
    def read(self, prompts):
        texts = (" ".join(prompt.passages) for prompt in prompts)
        return [Reading("Tarn" if "Tarn" in text else text.split()[-1]) for text in texts]


def hotpot(titles, supporting, **fields):
    context = [[title, PASSAGES[title].replace(". ", ".| ").split("|")] for title in titles]
    record = {"_id": "1", "question": QUESTION, "answer": "Tarn", "type": "bridge"}
    return record | {"context": context, "supporting_facts": [[t, 1] for t in supporting]} | fields


@pytest.fixture(scope="module")
def questions(write_lines):
    return write_lines([hotpot([*PASSAGES][::-1], ["Wren lamp", "Odo Fell"])])


@pytest.fixture(scope="module")
def corpus(write_lines, tmp_path_factory):
    out = tmp_path_factory.mktemp("corpus") / "corpus"
    graphqa.index_documents(write_lines({"title": t, "text": x} for t, x in PASSAGES.items()), out)
    return out


def test_the_retriever_selects_among_an_examples_own_documents(questions, cli, tmp_path):
    [found] = graphqa.predict("pretrained", questions, settings=SETTINGS)
    assert found.evidence[:2] == (6, 5)
    assert {(6, 1), (5, 1)} <= set(found.sentences)
    [plain] = graphqa.predict("pretrained", questions, settings=SETTINGS, retriever="dense")
    assert len(plain.evidence) == 5 > len(found.evidence)

    cli("predict", "pretrained", questions, *SET, "--leaderboard", "--out", tmp_path / "board")
    assert json.loads((tmp_path / "board").read_text())["answer"] == {"1": "Tarn"}
    scores = json.loads(cli("evaluate", "pretrained", questions, *SET, "--json").stdout)
    scored = json.loads(cli("score", tmp_path / "board", questions, "--json").stdout)
    assert scored.pop("by_type").keys() == scores["by_type"].keys()
    assert scores.items() > scored.items()
    assert scores["sp_f1"] > 50


def test_a_corpus_takes_the_place_of_the_examples_documents(corpus, write_lines, cli, tmp_path):
    blind = write_lines([{"id": "1", "question": QUESTION, "documents": ["It was Vell."]}])
    cli("predict", "pretrained", blind, "--corpus", corpus, *SET, "--out", tmp_path / "out")
    line = json.loads((tmp_path / "out").read_text())
    assert line.keys() == {"id", "answer", "confidence", "declined", "passages"}
    assert line["answer"] == "Tarn"
    assert [own["title"] for own in line["passages"]][:2] == ["Wren lamp", "Odo Fell"]


def test_recall_counts_the_supporting_passages_that_were_found(corpus, write_lines):
    absent = hotpot(["Wren lamp"], ["Wren lamp", "Vell"], _id="2", type="other")
    absent["context"].append(["Vell", ["Vell is a town.", " No corpus has it."]])
    data = write_lines([hotpot(PASSAGES, ["Wren lamp", "Odo Fell"]), absent])
    run = Run.load("pretrained", SETTINGS)
    scores = graphqa.evaluate(run, data, corpus=corpus)
    assert (scores["f1"], scores["recall_at_2"], scores["recall_at_5"]) == (100, 75, 75)
    assert scores["by_type"]["other"]["recall_at_5"] == 50
    assert "sp_f1" not in scores
    assert run.model.settings.selection == "retriever"


def test_a_retriever_gets_only_its_recall(corpus, questions, cli, tmp_path):
    for own in ({"corpus": corpus}, {}):
        scores = graphqa.evaluate("graph", questions, **own)
        del scores["by_type"]
        names = ["recall_at_2", "recall_at_5", "recall_at_10", "ndcg_at_10", "mrr"]
        assert scores == {"examples": 1} | dict.fromkeys(names, 100)
    graphqa.predict("graph", questions, tmp_path / "out", corpus=corpus)
    assert "answer" not in json.loads((tmp_path / "out").read_text())
    cli("evaluate", "graph", questions, "--corpus", corpus, "--retriever", "bm25", fails="itself")


def test_an_old_run_answers_from_a_corpus(corpus, questions, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1] / "released" / "v1")
    scores = graphqa.evaluate("writer-run", questions, corpus=corpus, retriever="hybrid")
    assert scores["recall_at_5"] == 100


def test_predict_skips_what_a_build_skips(write_lines, monkeypatch, tmp_path):
    def find_mentions(choices, documents, loose, find=entities.find_mentions):
        if "vell" in choices:
            raise graphqa.errors.TooLarge("it has too many mentions")
        return find(choices, documents, loose=loose)

    monkeypatch.setattr(entities, "find_mentions", find_mentions)
    record = {"question": "Where?", "documents": ["Tarn"], "answer": "Tarn"}
    data = write_lines(
        record | {"id": other, "candidates": ["Tarn", other]} for other in ("Ely", "Vell", "Rye")
    )
    graphqa.build_graphs(data, tmp_path / "store", settings={"encoder": "none"}, skip_invalid=True)
    run = graphqa.fit(tmp_path / "store", tmp_path / "run", settings={"epochs": 0})
    with pytest.raises(graphqa.GraphQAError, match=r"example Vell.*--skip-invalid"):
        graphqa.predict(run, data)
    assert [found.id for found in graphqa.predict(run, data, skip_invalid=True)] == ["Ely", "Rye"]
    assert graphqa.evaluate(run, data, skip_invalid=True)["examples"] == 2


def test_an_out_that_cannot_be_written_is_noticed_before_any_model_is_loaded(questions, cli):
    out = questions / "out.jsonl"
    cli("predict", "no-such-run", questions, "--out", out, fails="with a space.jsonl")


def test_a_leaderboards_file_from_a_corpus_is_scored_alike(corpus, questions, tmp_path):
    graphqa.predict(
        "pretrained",
        questions,
        tmp_path / "out",
        settings=SETTINGS,
        corpus=corpus,
        leaderboard=True,
    )
    assert graphqa.score(tmp_path / "out", questions)["f1"] == 100
