"""What a release wrote opens in every later one. The folders beside this file never change."""

import json
import shutil
from pathlib import Path

import pytest

import graphqa


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def samples(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "samples"))


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.mark.parametrize("name", ["bag", "noic", "reader", "lora", "writer"])
def test_a_run_answers_as_it_did(samples, name):
    stored = "open" if name == "writer" else "data"
    answers = {"data": f"{name}-predictions.jsonl", "open": f"{name}-open-predictions.jsonl"}
    sources = {f"{name}-store": answers[stored]} | {
        f"{data}.jsonl": path for data, path in answers.items() if Path(path).exists()
    }
    run = graphqa.Run.load(f"{name}-run")
    for source, path in sources.items():
        expected = lines(path)
        for line in expected:
            if "scores" in line:
                line["scores"] = pytest.approx(line["scores"], abs=1e-3)
        graphqa.predict(run, source, "now.jsonl")
        assert lines("now.jsonl") == expected


@pytest.mark.parametrize("name", ["bag", "noic", "reader"])
def test_a_run_goes_on_from_its_checkpoint(samples, name):
    before = json.loads(Path(f"{name}-run/run.json").read_text())["history"]
    graphqa.fit(f"{name}-store", f"{name}-run", resume=True, settings={"epochs": 2})
    assert json.loads(Path(f"{name}-run/run.json").read_text())["history"][:-1] == before


def test_the_index_gives_its_paths(samples):
    paths = graphqa.ConceptNet.load("index").paths("Which present?", "A gift and a cake.")
    assert [path.concepts[:3] for path in paths] == [("present", "gift", "cake")]
