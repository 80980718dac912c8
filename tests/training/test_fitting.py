import csv
import json
import logging
import os
import pkgutil
import random
import runpy
import shutil
import subprocess
import sys
import warnings
from importlib import import_module
from importlib.util import module_from_spec
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch.testing import assert_close

import graphqa
from graphqa import (
    GraphDataset,
    GraphQAError,
    Run,
    build_graphs,
    fit,
    index_conceptnet,
    info,
    read_examples,
)
from graphqa.models.bag import Bag
from graphqa.registry import Registry
from graphqa.storage import shards
from graphqa.storage.files import sole_writer
from graphqa.storage.tensors import read_tensors
from graphqa.training import loop
from graphqa.training.batches import hold_out

ROOT = Path(__file__).parents[2]


def weights(run):
    return read_tensors(run / "model.safetensors")[0]


def test_the_seed_decides_the_weights(party_store, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        fit(party_store, tmp_path / name, seed=seed, resume=True)
    assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)
    assert not weights(tmp_path / "a")["conv.root"].equal(weights(tmp_path / "c")["conv.root"])


def test_a_loss_that_is_no_number_keeps_a_checkpoint_to_go_on_from(
    party_store, tmp_path, monkeypatch
):
    settings = {"epochs": 3, "batch_size": 8, "holdout": 0}
    fit(party_store, tmp_path / "unbroken", settings=settings, seed=5)
    steps, forward = iter([1, 1, 1, 1, torch.nan]), Bag.forward
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", -1)
        patch.setattr(Bag, "forward", lambda *arguments: forward(*arguments) * next(steps))
        with pytest.raises(GraphQAError, match="not a number in epoch 2, step 2"):
            fit(party_store, tmp_path / "run", settings=settings, seed=5)
    assert len(Run.load(tmp_path / "run").predict(GraphDataset(party_store))) == 24
    fit(party_store, tmp_path / "run", resume=True)
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "unbroken"), atol=0, rtol=0)


def test_it_stops_early_and_keeps_the_best_epoch(party_store, tmp_path, monkeypatch):
    scores = iter([10, 30, 20, 30, 10, 30])
    monkeypatch.setattr(loop, "example_scores", lambda answers, examples: [next(scores)])
    fit(party_store, tmp_path / "run", settings={"epochs": 9, "patience": 2, "monitor": "score"})
    fit(party_store, tmp_path / "short", settings={"epochs": 2, "monitor": "score"})
    assert [info(tmp_path / "run")[key] for key in ("epochs", "best_epoch")] == [4, 2]
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "short"))
    assert list((tmp_path / "run/tensorboard").glob("events.*"))


def test_questions_about_one_story_are_held_out_together(write_lines, tmp_path):
    records = [{"question": "Why?", "documents": [f"Story {i % 20}."]} for i in range(60)]
    build_graphs(write_lines(records), tmp_path / "s", settings={"encoder": "none"})
    train, valid = hold_out(GraphDataset(tmp_path / "s"), 0.1, seed=0)
    assert (len(valid), sorted(train + valid)) == (6, list(range(60)))
    assert not {i % 20 for i in train} & {i % 20 for i in valid}


def test_unanswerable_questions_are_counted_and_not_learned(write_lines, tmp_path, cli):
    def musique(number, answerable):
        text = f"Ada lives in Tarn{number}." if answerable else "Nothing."
        return {
            "id": f"2hop__{number}",
            "question": "Where does Ada live?",
            "paragraphs": [{"idx": 0, "title": "Ada", "paragraph_text": text}],
            "answer": f"Tarn{number}" if answerable or number % 2 else "",
            "answerable": answerable,
        }

    settings = {"encoder": "none", "epochs": 1, "holdout": 0.2, "beams": 1}
    for name, kinds in [("full", (False, True)), ("ans", (True,)), ("none", (False,))]:
        data = write_lines(musique(number, kind) for number in range(5) for kind in kinds)
        build_graphs(data, tmp_path / name, recipe="mhpgm", settings=settings)
    full, ans, none = (tmp_path / name for name in ("full", "ans", "none"))
    assert "left out 5 of 10 questions" in cli("fit", full, "--out", tmp_path / "a").stderr
    assert "left out" not in cli("fit", ans, "--out", tmp_path / "b").stderr
    assert_close(weights(tmp_path / "a"), weights(tmp_path / "b"), atol=0, rtol=0)
    assert json.loads(cli("evaluate", tmp_path / "a", full, "--json").stdout)["examples"] == 5
    cli("fit", ans, "--valid", full, "--out", tmp_path / "c")
    assert info(tmp_path / "c")["valid_examples"] == 5
    cli("fit", none, "--out", tmp_path / "d", fails="only questions that are marked unanswerable")


@pytest.mark.parametrize(
    ("documents", "cause"), [([], "have no documents"), (["Nothing."], "mention no entity")]
)
def test_graphs_that_are_all_empty_are_refused(write_lines, tmp_path, cli, documents, cause):
    record = {"question": "Where?", "candidates": ["Tarn", "Oss"], "answer": "Oss"}
    data, store = write_lines([record | {"documents": documents}] * 3), tmp_path / "store"
    build = ["build-graphs", data, "--out", store, "--set", "encoder=none"]
    cli(*build, fails=f"all 3 examples .* are empty: .*{cause}")
    assert not store.exists()
    if documents:  # noic reads them, though it finds no node
        cli(*build, "--recipe", "noic")
        cli("fit", store, "--recipe", "bag", "--out", tmp_path / "run", fails="only empty graphs")


def test_a_run_moves_and_follows_its_encoder(party, tiny_models, tmp_path):
    encoder = shutil.copytree(tiny_models / "bert", tmp_path / "encoder")
    build_graphs(party, tmp_path / "s", settings={"encoder": encoder, "epochs": 1})
    expected = fit(tmp_path / "s", tmp_path / "run").predict(GraphDataset(tmp_path / "s"))
    shutil.rmtree(tmp_path / "s")
    moved, examples = (tmp_path / "run").rename(tmp_path / "moved run"), read_examples(party)
    assert Run.load(moved).predict(examples) == expected
    shutil.rmtree(encoder)
    with pytest.raises(GraphQAError, match=r"is gone.*--set encoder="):
        Run.load(moved).predict(examples)
    with pytest.raises(GraphQAError, match="is not the encoder"):
        Run.load(moved, {"encoder": tiny_models / "other-bert"}).predict(examples)
    assert Run.load(moved, {"encoder": tiny_models / "bert"}).predict(examples) == expected


def test_mistakes_get_a_message_and_harm_nothing(party, party_store, tales, tmp_path, cli):
    run, new = tmp_path / "run", ["--out", tmp_path / "new"]
    cli("fit", party_store, "--out", run)
    before = (run / "model.safetensors").read_bytes()
    cli("fit", party_store, "--out", run, fails="exists.*--resume")
    cli("fit", party_store, "--out", run, "--resume", "--seed", 4, fails="another seed")
    cli("fit", party_store, "--out", run, "--resume", "--set", "hops=1", fails="made with hops=3")
    with sole_writer(run):
        cli("fit", party_store, "--out", run, "--overwrite", fails="Another process")
    assert (run / "model.safetensors").read_bytes() == before

    cli("fit", party_store, *new, "--set", "epoch=3", fails="Did you mean 'epochs'")
    cli("fit", party_store, *new, "--set", "epochs=many", fails="'epochs' is 'many'")
    cli("fit", party_store, *new, "--set", "loose_match=false", fails="made with loose_match")
    cli("fit", party_store, *new, "--recipe", "noic", fails="needs contexts as sequences")
    cli("fit", party_store, *new, "--recipe", "bog", fails="no recipe 'bog'")
    cli("fit", party, *new, fails="is no store")
    assert not (tmp_path / "new").exists()
    cli("evaluate", run, tales[0], fails="example 1: it has no candidates")
    cli("evaluate", run, party, "--set", "hops=1", fails="cannot be changed")
    (run / "model.safetensors").write_bytes(before[:-4] + b"oops")
    cli("evaluate", run, party, fails="model.safetensors is damaged")


def test_accelerates_variables_do_not_overrule_the_precision(party_store, tmp_path, monkeypatch):
    fit(party_store, tmp_path / "plain")
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    fit(party_store, tmp_path / "run")
    assert_close(weights(tmp_path / "run"), weights(tmp_path / "plain"), atol=0, rtol=0)


def global_state():
    return {
        "torch": (torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()),
        "random": (random.getstate(), np.random.get_state()[1].tolist()),
        "transformers": transformers.logging.get_verbosity(),
        "bars": transformers.logging.is_progress_bar_enabled(),
        "logging": [(x.level, [*x.handlers]) for x in map(logging.getLogger, ("", "graphqa"))],
        "csv": csv.field_size_limit(),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
    }


def test_imports_change_no_global_state(monkeypatch):
    """Each module is run once more, so that what its libraries do as they load does not count."""
    found = pkgutil.walk_packages(graphqa.__path__, "graphqa.")
    modules = [import_module(own.name) for own in found if own.name != "graphqa.__main__"]
    monkeypatch.setattr(Registry, "register", lambda self, name: lambda part: part)
    before = global_state()
    for module in modules:
        module.__loader__.exec_module(module_from_spec(module.__spec__))
        assert global_state() == before, module.__name__


def test_calls_change_no_global_state(party, party_store, tales, tiny_models, tmp_path):
    fit(party_store, tmp_path / "first")  # libraries set things up as they are first imported
    before = global_state()
    index_conceptnet(tales[1].with_name("triples.tsv"), tmp_path / "index")
    build_graphs(party, tmp_path / "s", settings={"encoder": tiny_models / "bert", "epochs": 1})
    fit(tmp_path / "s", tmp_path / "run")
    Run.load(tmp_path / "run").predict(read_examples(party))
    assert global_state() == before


def test_kills_are_resumed_to_the_same_result():
    command = [sys.executable, "-m", "benchmarks.kills", "4"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).count("| 4 | 4 |") == 2


WORKER = """
import json, sys, torch, graphqa
from graphqa.storage import shards

def job(data, out):
    shards._EXAMPLES = 5
    settings = {"encoder": "none", "epochs": 2, "batch_size": 4, "holdout": 0.3}
    settings |= {"dropout": 0, "vector_dropout": 0}  # each worker draws its own masks
    graphqa.build_graphs(data, f"{out}/store", settings=settings)
    graphqa.fit(f"{out}/store", f"{out}/run")
    graphqa.predict(f"{out}/run", data, f"{out}/from-file.jsonl")
    graphqa.predict(f"{out}/run", f"{out}/store", f"{out}/from-store.jsonl")

if __name__ == "__main__":
    job(*sys.argv[1:])
    backend = torch.distributed.group.WORLD._get_backend(torch.device("cpu"))
    assert backend.options._timeout.days >= 1, "a worker with less to do would give up waiting"
"""


def test_two_workers_give_what_one_does(party, tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(WORKER)
    one, two = tmp_path / "one", tmp_path / "two"
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    monkeypatch.setattr(shards, "_EXAMPLES", shards._EXAMPLES)  # puts back what the job changes
    runpy.run_path(tmp_path / "job.py")["job"](party, one)
    command = [sys.executable, *torchrun, tmp_path / "job.py", party, two]
    subprocess.run(command, check=True, timeout=400)

    stores = [
        {file.name: file.read_bytes() for file in (out / "store").iterdir()} for out in (one, two)
    ]
    assert len(stores[0]) == 6
    assert stores[0] == stores[1]
    histories = [json.loads((out / "run/run.json").read_text())["history"] for out in (one, two)]
    for alone, shared in zip(*histories, strict=True):
        assert shared["valid_examples"] == 7
        assert (shared["loss"], shared["valid_loss"]) == pytest.approx(
            (alone["loss"], alone["valid_loss"]), rel=1e-3
        )
    for name in ("from-file.jsonl", "from-store.jsonl"):
        ids = [json.loads(line)["id"] for line in (two / name).read_text().splitlines()]
        assert ids == [example.id for example in read_examples(party)]
