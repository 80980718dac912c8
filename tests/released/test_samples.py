"""What a release wrote opens in every later one. The folders beside this file never change."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import graphqa

HERE = Path(__file__).parent
READERS = ("reader", "learned", "lora")
RETRIEVERS = ("retriever", "corpus-retriever")
RUNS = sorted((run.parent.name, run.name.removesuffix("-run")) for run in HERE.glob("v*/*-run"))
RESUMABLE = [
    (v, name) for v, name in RUNS if (HERE / v / f"{name}-run/checkpoint.safetensors").exists()
]


@pytest.fixture
def samples(version, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / version, tmp_path / "samples"))


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def manifest(name):
    return json.loads(Path(f"{name}-run/run.json").read_text())


def answered(name):
    """Each data file that the run answered, and its store, with what it said."""
    files = {"data.jsonl": f"{name}-predictions.jsonl"} | {
        f"{data}.jsonl": f"{name}-{data}-predictions.jsonl" for data in ("open", "lamps", "choices")
    }
    said = {data: lines(file) for data, file in files.items() if Path(file).exists()}
    by_id = {line["id"]: line for written in said.values() for line in written}
    store = graphqa.GraphDataset(f"{name}-store")
    return said | {f"{name}-store": [by_id[store.example(n).id] for n in range(len(store))]}


def predictions(run, source):
    graphqa.predict(run, source, "now.jsonl")
    return lines("now.jsonl")


@pytest.mark.parametrize(
    ("version", "name"), [run for run in RUNS if run[1] not in READERS + RETRIEVERS]
)
def test_a_run_answers_as_it_did(samples, name):
    run = graphqa.Run.load(f"{name}-run")
    for source, expected in answered(name).items():
        for now, was in zip(predictions(run, source), expected, strict=True):
            for key, value in was.items():
                if (name, key) == ("kgqa", "confidence"):  # it now sums the paths that agree
                    assert value - 1e-3 <= now[key] <= 1
                    continue
                close = key in ("scores", "confidence")
                assert now[key] == (pytest.approx(value, abs=1e-3) if close else value)


@pytest.mark.parametrize(("version", "name"), [run for run in RUNS if run[1] in READERS])
def test_a_reader_keeps_its_weights_and_its_right_answers(samples, name):
    """Its passages are now chosen by the retriever, so its evidence and its scores may differ."""
    run = graphqa.Run.load(f"{name}-run")
    loaded = run.model.state_dict().values()
    for key, weight in load_file(f"{name}-run/model.safetensors").items():
        assert key.startswith("scorer.") or any(torch.equal(weight, now) for now in loaded), key
    gold = {e.id: e.answers[0] for e in graphqa.read_examples(["data.jsonl"])}
    gold |= {e.id: e.answers[0] for e in graphqa.read_examples("open.jsonl")}
    said = answered(name)
    for source, expected in said.items():
        if source.endswith(".jsonl") and expected == said[f"{name}-store"]:
            continue  # reading is slow, and the store has the same questions
        for now, was in zip(predictions(run, source), expected, strict=True):
            right = gold[was["id"]].removeprefix("a ")
            if was["answer"].removeprefix("a ") == right:
                assert now["answer"].removeprefix("a ") == right


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.parametrize("name", RETRIEVERS)
def test_a_retriever_ranks_as_it_did(samples, name):
    expected = lines(f"{name}-open-predictions.jsonl")
    for now, was in zip(predictions(f"{name}-run", "open.jsonl"), expected, strict=True):
        scores = [{hit["title"]: hit["score"] for hit in line["passages"]} for line in (now, was)]
        assert scores[0] == pytest.approx(scores[1], abs=0.02)
        assert now["passages"][0]["title"] == was["passages"][0]["title"]


@pytest.mark.parametrize(("version", "name"), RESUMABLE)
def test_a_run_goes_on_from_its_checkpoint(samples, name):
    before = manifest(name)["history"]
    settings = {"epochs": len(before) + 1}
    run = graphqa.fit(f"{name}-store", f"{name}-run", resume=True, settings=settings)
    history = manifest(name)["history"]
    assert history[: len(before)] == before
    assert len(history) == len(before) + bool(run.model.trained_parameters())


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_index_gives_its_paths(samples):
    paths = graphqa.ConceptNet.load("index").paths("Which present?", "A gift and a cake.")
    assert [path.concepts[:3] for path in paths] == [("present", "gift", "cake")]


@pytest.mark.parametrize("version", ["v2"])
def test_the_triples_keep_their_names_and_literals(samples):
    graph = graphqa.KnowledgeGraph.load("knowledge")
    data = graph.k_hop(graph.link("Who is Odo Fell?"), 2)
    edges = zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True)
    assert {(data.names[h], graph.relations[r], data.names[t]) for h, t, r in edges} >= {
        ("Wren lamp", "designed_by", "Odo Fell"),
        ("Lark vase", "designed_by", "Odo Fell"),
        ("Odo Fell", "born_in", "Tromsø"),
        ("Wren lamp", "release_year", "1931"),
    }


@pytest.mark.parametrize("version", ["v2"])
def test_the_corpus_finds_what_it_found(samples):
    """Search may improve, so the order may change. The best hit must stay among the first three."""
    corpus, place = graphqa.Corpus("corpus"), ("source", "title", "text", "line", "number")
    for search in lines("hits.jsonl"):
        best = search["hits"][0]
        hits = corpus.search(search["question"], 3, search["retriever"])
        found = [([getattr(hit, key) for key in place], list(hit.headings)) for hit in hits]
        assert ([best[key] for key in place], best["headings"]) in found, search


@pytest.mark.parametrize("version", ["v2"])
@pytest.mark.parametrize(
    ("question", "text"), [("4.2.1", "4.2.1"), ("C++", "C++"), ("Tromsø", "Tromsø"), ("kg", "kg")]
)
def test_the_corpus_misses_no_term_however_text_is_now_cut(samples, question, text):
    hits = graphqa.Corpus("corpus").search(question, 2, "bm25")
    assert any(text in hit.text for hit in hits)


@pytest.mark.parametrize("version", ["v2"])
def test_the_corpus_is_updated(samples):
    Path("notes/kilns.md").write_text("# Kilns\n\nThe Avocet kiln burns peat.\n")
    graphqa.index_documents("notes", "corpus")
    corpus = graphqa.Corpus("corpus")
    assert "peat" in corpus.search("What does the Avocet kiln burn?")[0].text
    assert "Tromsø" in corpus.search("Who works in Tromsø?")[0].text
