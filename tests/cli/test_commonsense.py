import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from graphqa.cli import main

ONE_QUESTION = 'paths --conceptnet index --question "Who is the lady?" --context'
WHOLE_FILE = "paths --conceptnet index --input questions.jsonl --out paths.jsonl"


def run(command):
    return CliRunner().invoke(main, command, catch_exceptions=False)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("triples.tsv").write_text("IsA\tmother\tlady\nHasA\tmother\tchild\nHasA\tlady\that\n")
    assert "3 triples between 4 concepts" in run("index-conceptnet triples.tsv --out index").stdout
    asked = [("lady", "mother child"), ("why", "mother child"), ("lady", "hats"), ("hat", "lady")]
    examples = [
        {"id": f"q{number}", "question": question, "documents": [context]}
        for number, (question, context) in enumerate(asked)
    ]
    Path("questions.jsonl").write_text("\n".join(map(json.dumps, examples)))


def written():
    records = map(json.loads, Path("paths.jsonl").read_text().splitlines())
    return [(record["id"], [path["concepts"] for path in record["paths"]]) for record in records]


def test_one_question_as_json():
    path = {"concepts": ["lady", "mother", "child"], "relations": ["IsA_reverse", "HasA"]}
    result = run(f'{ONE_QUESTION} "mother and child" --json')
    assert json.loads(result.stdout) == {"paths": [path | {"score": pytest.approx(1)}]}


def test_one_question_as_a_tree():
    assert run(f'{ONE_QUESTION} "mother, child, hat"').stdout.splitlines() == [
        "lady",
        "├── HasA hat  0.5",
        "└── IsA_reverse mother",
        "    └── HasA child  0.5",
    ]
    assert "No path" in run(f'{ONE_QUESTION} ""').stdout


def test_a_triple_cannot_steer_the_terminal():
    Path("triples.tsv").write_text("Is\x1b]0;A\tmother\tlady\nHasA\tmother\tchild\n")
    run("index-conceptnet triples.tsv --columns relation,head,tail --out index --overwrite")
    printed = run(f'{ONE_QUESTION} "mother, child"').stdout + run("info index").stdout
    assert "Is\ufffd" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_whole_file(jobs):
    assert "4 examples" in run(f"{WHOLE_FILE} --jobs {jobs}").stdout
    assert written() == [
        ("q0", [["lady", "mother", "child"]]),
        ("q1", []),
        ("q2", []),
        ("q3", [["hat", "lady"]]),
    ]


def test_settings_reach_the_search():
    run(f"{WHOLE_FILE} --match phrase --strategy single-hop")
    assert written()[:3] == [("q0", [["lady", "mother"]]), ("q1", []), ("q2", [["lady", "hat"]])]


@pytest.mark.parametrize("command", [WHOLE_FILE, "index-conceptnet triples.tsv --out index"])
def test_output_is_replaced_only_when_asked(command):
    Path("paths.jsonl").write_text("mine")
    refused = run(command)
    assert refused.exit_code == 1 and "--overwrite" in refused.stderr
    assert Path("paths.jsonl").read_text() == "mine"
    assert run(f"{command} --overwrite").exit_code == 0


def test_a_bad_example_leaves_no_output():
    with Path("questions.jsonl").open("a") as file:
        file.write('\n{"question": " ", "documents": ["Me."]}')
    assert run(WHOLE_FILE).exit_code == 1
    assert not Path("paths.jsonl").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--conceptnet index --question Who?", "Give either"),
        ("--conceptnet index --question Who? --context Me --out x", "Give either"),
        ("--conceptnet nowhere --question Who? --context Me", "does not exist"),
        ("--conceptnet index --input questions.jsonl --out questions.jsonl", "the input itself"),
    ],
)
def test_mistakes_get_a_message(options, message):
    result = run(f"paths {options}")
    assert result.exit_code != 0 and message in result.stderr
