"""graphqa replaces only what it wrote, and believes no manifest that it can check."""

import json
import shutil
from pathlib import Path

import pytest
from torch.testing import assert_close

from graphqa import GraphDataset, GraphQAError, Run, build_graphs, fit, info
from graphqa.storage.folders import FolderFormat
from graphqa.storage.places import PLACES
from graphqa.training.loop import Trainer

NO_VECTORS = ["--set", "encoder=none"]


def files_of(folder):
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def edit(manifest, change):
    fields = json.loads(manifest.read_text())
    change(fields)
    manifest.write_text(json.dumps(fields))


@pytest.fixture(scope="module")
def commands(party, party_store, tales):
    """For each kind of folder, the command that writes one, less its --out."""
    return {
        "store": ["build-graphs", party, *NO_VECTORS],
        "run": ["fit", party_store, "--set", "epochs=1"],
        "index": ["index-conceptnet", tales[1].with_name("triples.tsv")],
    }


@pytest.fixture(scope="module")
def originals(commands, cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for kind, command in commands.items():
        cli(*command, "--out", folder / kind)
    return folder


@pytest.fixture
def copy(originals, tmp_path):
    return lambda kind: shutil.copytree(originals / kind, tmp_path / kind)


each_kind = pytest.mark.parametrize("kind", ["store", "run", "index"])


@each_kind
@pytest.mark.parametrize("content", ["{}", "[1]", "notes", '{"format_version": 1}'])
def test_a_folder_is_not_ours_for_having_a_file_of_that_name(
    commands, cli, tmp_path, kind, content
):
    for name in (f"{kind}.json", "model.safetensors", "thesis.tex"):
        (tmp_path / name).write_text(content)
    before = files_of(tmp_path)
    cli(*commands[kind], "--out", tmp_path, "--overwrite", fails="nothing in it is replaced")
    assert files_of(tmp_path) == before


@each_kind
def test_users_files_outlive_an_overwrite(commands, cli, copy, kind):
    out = copy(kind)
    (out / "tensorboard").mkdir(exist_ok=True)
    mine = {"README.md": b"a", "tensorboard/plot.png": b"b", "shard-00007.safetensors": b"c"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    cli(*commands[kind], "--out", out, "--overwrite")
    assert mine.items() <= files_of(out).items()
    assert info(out)["kind"] == kind


@pytest.mark.parametrize("settings", [{"epochs": 1}, {"epochs": 1, "hops": 0}])
def test_an_overwritten_run_keeps_nothing_of_the_old_one(party_store, copy, tmp_path, settings):
    run = copy("run")
    fit(party_store, run, seed=1, settings=settings, overwrite=True)
    fresh = fit(party_store, tmp_path / "fresh", seed=1, settings=settings)
    assert_close(Run.load(run).model.state_dict(), fresh.model.state_dict(), atol=0, rtol=0)
    fit(party_store, run, recipe="random", overwrite=True)
    assert files_of(run).keys() - {PLACES} == {"run.json", "model.safetensors", "README.md"}


def test_an_overwritten_store_keeps_nothing_of_the_old_one(party, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("graphqa.storage.shards._EXAMPLES", 6)
        build_graphs(party, tmp_path / "store", recipe="majority")
    for name in ("store", "fresh"):
        build_graphs(party, tmp_path / name, recipe="tfidf", overwrite=True)
    assert files_of(tmp_path / "store") == files_of(tmp_path / "fresh")


def test_a_commands_own_input_outlives_an_overwrite(party, cli, copy):
    store = copy("store")
    inside = Path(shutil.copy(party, store))
    cli("build-graphs", inside, "--out", store, "--overwrite", *NO_VECTORS)
    assert inside.read_bytes() == party.read_bytes()


def test_a_manifest_cannot_claim_a_file_outside_its_folder(commands, cli, copy, tmp_path):
    store, mine = copy("store"), tmp_path / "mine.txt"
    mine.write_text("mine")
    edit(store / "store.json", lambda fields: fields["shards"].append({"file": "../mine.txt"}))
    cli(*commands["store"], "--out", store, "--overwrite")
    assert mine.read_text() == "mine"


def test_an_overwrite_that_is_stopped_while_it_moves_files_is_finished_later(
    party, copy, monkeypatch
):
    store = copy("store")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "graphqa.storage.folders._move", lambda *paths: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        build_graphs(party, store, recipe="tfidf", overwrite=True)
    with pytest.raises(GraphQAError, match="exists"):
        build_graphs(party, store, recipe="tfidf")
    assert info(store)["recipe"] == "tfidf"


def test_an_output_file_replaces_no_part_of_a_run_or_a_store(party_store, cli, copy):
    run, store = copy("run"), copy("store")
    before = files_of(run.parent)
    for out in (run / "run.json", run / "model.safetensors", store / "shard-00000.safetensors"):
        cli("predict", run, party_store, "--out", out, fails="is a part of that")
    assert files_of(run.parent) == before
    cli("predict", run, party_store, "--out", run / "answers.jsonl")


@pytest.mark.parametrize("checkpoint", [True, False])
def test_resuming_a_finished_run_trains_nothing(party_store, copy, monkeypatch, checkpoint):
    run = copy("run")
    if not checkpoint:
        (run / "checkpoint.safetensors").unlink()
    before = Run.load(run).model.state_dict(), info(run)
    monkeypatch.delattr(Trainer, "_step")
    fit(party_store, run, resume=True)
    if not checkpoint:
        with pytest.raises(GraphQAError, match="cannot go on"):
            fit(party_store, run, resume=True, settings={"epochs": 2})
    assert_close(Run.load(run).model.state_dict(), before[0], atol=0, rtol=0)
    assert info(run) == before[1]


@each_kind
def test_the_working_folder_can_be_the_output(commands, cli, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    cli(*commands[kind], "--out", ".")
    cli(*commands[kind], "--out", ".", "--overwrite")
    assert info(".")["kind"] == kind


def test_an_output_that_cannot_be_written_is_noticed_first(
    commands, originals, party, cli, tmp_path, monkeypatch
):
    (tmp_path / "file").touch()
    monkeypatch.delattr(FolderFormat, "staged")
    monkeypatch.delattr("graphqa.training.trained.TrainedModel.load")
    for command in (commands["store"], commands["run"], ["predict", originals / "run", party]):
        cli(*command, "--out", tmp_path / "file/deeper/out", fails="Cannot write")


def test_a_run_without_weights_is_not_described_as_whole(cli, copy):
    run = copy("run")
    (run / "model.safetensors").unlink()
    cli("info", run, fails="has no weights")


@each_kind
def test_a_manifest_that_lacks_any_field_is_named_or_still_true(copy, kind):
    folder = copy(kind)
    path, whole = folder / f"{kind}.json", info(folder) | {"bytes": 0}
    fields, refused = json.loads(path.read_text()), set()
    for name in fields:
        path.write_text(json.dumps({key: fields[key] for key in fields.keys() - {name}}))
        try:
            assert info(folder) | {"bytes": 0} == whole, name
        except GraphQAError as error:
            assert f"{kind}.json is damaged" in str(error)
            refused.add(name)
    assert len(refused) > 3


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("store", lambda fields: fields["shards"][0]["counts"].update(examples=23)),
        ("store", lambda fields: fields["shards"][0]["counts"].pop("examples")),
        ("store", lambda fields: fields["shards"].clear()),
        ("store", lambda fields: fields["recipe"].pop("name")),
        ("run", lambda fields: fields.update(best_epoch=9)),
        ("run", lambda fields: fields["recipe"].pop("name")),
        ("index", lambda fields: fields.update(concepts=99)),
        ("index", lambda fields: fields.update(triples=99)),
    ],
)
def test_a_manifest_that_is_wrong_is_not_believed(cli, copy, kind, change):
    folder = copy(kind)
    edit(folder / f"{kind}.json", change)
    cli("info", folder, fails="is damaged")
    if kind == "store":
        with pytest.raises(GraphQAError, match="is damaged"):
            list(GraphDataset(folder))
