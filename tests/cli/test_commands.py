import inspect
import json
import os
import re
import subprocess
import sys
import typing
from importlib import import_module
from pathlib import Path

import pytest
from torch_geometric.data import Data

import graphqa
from graphqa.api import demonstration
from graphqa.cli import main


@pytest.fixture(scope="module")
def run(party_store, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "bag"
    graphqa.fit(party_store, out)
    return out


def test_help_loads_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "graphqa", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "build-graphs" in result.stdout
    assert "click" in result.stderr
    assert "torch" not in result.stderr


def test_output_that_cannot_hold_a_letter_escapes_it(tmp_path):
    (tmp_path / "triples.tsv").write_text("IsA\tpump\tmachine\nHasA\tpump\thandle\n")
    command = ["-m", "graphqa", "index-conceptnet", "triples.tsv", "--out", "Łódź"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=environment)
    assert "\\u0141ód\\u017a" in output.decode("cp1252")


def test_every_public_name_can_be_imported():
    aliases = {name for name in graphqa.__all__ if getattr(graphqa, name).__name__ != name}
    assert aliases == {"ConceptNet"}
    assert graphqa.ConceptNet is graphqa.KnowledgeGraph


def test_the_types_that_public_functions_return_are_public():
    def ours(hint):
        if getattr(hint, "__module__", "").startswith("graphqa") and isinstance(hint, type):
            yield hint
        for part in typing.get_args(hint):
            yield from ours(part)

    def return_type(function):
        hint = function.__annotations__.get("return")
        late = {own.__name__: own for own in [*public, Data]}  # imported for type checkers alone
        return eval(hint, late | function.__globals__) if isinstance(hint, str) else hint

    packages = [import_module(name) for name in ("graphqa", "graphqa.nn", "graphqa.metrics")]
    public = [getattr(package, name) for package in packages for name in package.__all__]
    members = [
        getattr(member, "fget", member)
        for kind in filter(inspect.isclass, public)
        for name, member in inspect.getmembers_static(kind)
        if not name.startswith("_")
    ]
    functions = [getattr(own, "__func__", own) for own in public + members]
    returned = {
        kind
        for own in functions
        if inspect.isfunction(own) and own.__module__.startswith("graphqa")
        if not own.__module__.endswith("_propagate")  # PyG writes these once a layer is made
        for kind in ours(return_type(own))
    }
    assert {graphqa.Run, graphqa.Prediction, graphqa.Hit} <= returned
    # Those two are returned only by the hooks that our own subclasses override.
    assert {kind.__name__ for kind in returned - {*public}} == {"Blocks", "Source"}


def test_predict_then_score_is_evaluate(cli, run, party, party_store, write_lines, tmp_path):
    records = [json.loads(line) for line in party.read_text().splitlines()]
    blind, out = write_lines({**record, "answers": []} for record in records), tmp_path / "p.jsonl"
    cli("predict", run, blind, "--out", out)
    predictions = [json.loads(line) for line in out.read_text().splitlines()]
    assert [list(p["scores"]) for p in predictions] == [record["candidates"] for record in records]
    right = sum(p["answer"] in r["answers"] for p, r in zip(predictions, records, strict=True))
    expected = {"examples": 24, "accuracy": pytest.approx(100 * right / 24)}
    for command in [
        ("score", out, party),
        ("evaluate", run, party),
        ("evaluate", run, party_store),
    ]:
        assert json.loads(cli(*command, "--json").stdout) == expected
    cli("evaluate", run, blind, fails="no gold answer")
    cli("predict", run, blind, "--out", blind, fails="the input itself")


def test_score_takes_lines_or_ids_and_refuses_what_does_not_match(
    cli, party, write_lines, tmp_path
):
    gold = [{"id": e.id, "answer": e.answers[0]} for e in graphqa.read_examples(party)]
    text = tmp_path / "answers.txt"
    text.write_bytes(
        "".join(p["answer"].upper() + "\r\n" for p in gold).encode("utf-8-sig") + b"\r\n"
    )
    for path in (text, write_lines(gold[::-1])):
        assert "100.00" in cli("score", path, party).stdout
    text.write_text("Ada\n")
    cli("score", text, party, fails="1 predictions, and .* 24 examples")
    cli(
        "score",
        write_lines([*gold[2:], {"id": "?", "answer": ""}]),
        party,
        fails="2 ids are missing, 1 unknown",
    )


def test_info_describes_each_kind_of_folder(cli, run, party_store, tales, tmp_path):
    found = [
        json.loads(cli("info", path, "--json").stdout) for path in (party_store, run, tales[1])
    ]
    assert [f["kind"] for f in found] == ["store", "run", "index"]
    assert (found[0]["examples"], found[1]["epochs"], found[2]["triples"]) == (24, 2, 6)
    assert "learning_rate" in cli("info", run).stdout
    (tmp_path / "kb.txt").write_text("head|relation|tail\nUS|has|Ohio\nus|is|pronoun\n")
    graphqa.index_triples(tmp_path / "kb.txt", tmp_path / "kb")
    assert [graphqa.info(tmp_path / "kb")[key] for key in ("entities", "triples")] == [4, 2]
    cli("info", tmp_path, fails="no store, run, index or corpus")


@pytest.mark.parametrize("name", graphqa.recipes())
def test_a_recipes_listing_is_a_recipe(cli, tmp_path, name):
    listing = cli("recipes", name).stdout
    assert ") None" not in listing  # each setting has its help
    (tmp_path / "mine.toml").write_text(listing, encoding="utf-8-sig")
    assert graphqa.recipe_settings(tmp_path / "mine.toml") == graphqa.recipe_settings(name)


def test_the_manual_has_a_row_for_every_command_and_recipe():
    for page, names in [("commands", main.commands), ("recipes", graphqa.recipes())]:
        text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text(encoding="utf-8")
        first_cells = " ".join(re.findall(r"^\|([^|]+)", text, re.MULTILINE))
        assert {*names} - {*re.findall(r"`([\w-]+)", first_cells)} == set()


def test_the_demo_reports_the_runs_that_it_leaves(cli, tiny_models, tmp_path, monkeypatch):
    """`.ci/run` holds the whole demo to its accuracy."""
    monkeypatch.setattr(demonstration, "_SIZES", {"train": 20, "test": 16})
    settings = ["--set", f"encoder={tiny_models / 'bert'}", "--set", "epochs=1"]
    found = json.loads(cli("demo", "--json", "--out", tmp_path, *settings).stdout)
    for key, run in [("accuracy", "run"), ("accuracy_without_graph", "run-no-graph")]:
        assert found[key] == graphqa.evaluate(tmp_path / run, tmp_path / "test")["accuracy"]
    assert found["answer"] in found["evidence"][-1]
    assert (tmp_path / "answer.html").exists()
    cli("demo", "--out", tmp_path, fails="not empty")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_input_past_the_limits_is_refused_under_a_memory_cap(write_lines, tmp_path):
    endless = tmp_path / "endless.jsonl"
    with endless.open("w") as file:
        file.write('{"question": "')
        file.truncate(8 << 30)  # sparse: it takes no room
    names = ["a " * length for length in range(1, 400)]
    crowded = write_lines([{"question": "?", "documents": ["a " * 400_000], "candidates": names}])
    program = f"""
import resource, graphqa
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
for path in {[str(endless), str(crowded)]}:
    try:
        graphqa.build_graphs(path, path + ".store", recipe="majority")
    except graphqa.GraphQAError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=300)
    assert "line 1: it is longer than the limit of 32,000,000" in output
    assert "example 1: it has more than the limit of 200,000 mentions" in output
