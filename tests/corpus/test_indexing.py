import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphqa
from graphqa import GraphQAError
from graphqa.corpus import embedding
from graphqa.corpus.embedder import Embedder
from graphqa.corpus.index import CorpusIndex
from graphqa.storage import folders


def contents(corpus):
    return {name: own.tobytes() for name, own in CorpusIndex.load(corpus).arrays().items()}


def test_an_update_redoes_only_what_changed_and_equals_a_fresh_build(notes, tmp_path):
    out = tmp_path / "corpus"
    first = graphqa.index_documents(notes, out)
    assert (first["files_read"], first["passages"], first["passages_embedded"]) == (5, 7, 7)
    again = graphqa.index_documents(notes, out)
    assert (again["files_read"], again["passages_embedded"]) == (0, 0)

    (notes / "osprey.md").unlink()
    (notes / "kestrel.md").rename(notes / "pump.md")
    (notes / "new.md").write_text("# Leeds\n\nLeeds lies on the Aire.")
    with (notes / "towns.csv").open("a") as file:
        file.write("Bergen,Norway\n")
    update = graphqa.index_documents(notes, out)
    assert (update["files_read"], update["files_removed"], update["passages_embedded"]) == (3, 2, 2)
    graphqa.index_documents(notes, tmp_path / "fresh", jobs=1)
    assert contents(out) == contents(tmp_path / "fresh")
    assert len(list(out.iterdir())) == len(list((tmp_path / "fresh").iterdir()))


TEXTS = st.lists(
    st.sampled_from(["# Ada Lee", "## Type", "Ada Lee met Bo.", "[[Bo]] ran", "- the", "", "É"]),
    max_size=5,
).map("\n\n".join)


@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), TEXTS), min_size=2, max_size=3))
def test_any_history_of_edits_gives_the_fresh_corpus(tmp_path_factory, history):
    folder, plain = tmp_path_factory.mktemp("edits"), {"encoder": "none"}
    notes = folder / "notes"
    notes.mkdir()
    (notes / "always.md").write_text("Bo sleeps.")
    for files in history:
        for name in "abc":
            path = notes / f"{name}.md"
            if name not in files:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_text() != files[name]:
                path.write_text(files[name])
        graphqa.index_documents(notes, folder / "updated", settings=plain)
    graphqa.index_documents(notes, folder / "fresh", settings=plain)
    assert contents(folder / "updated") == contents(folder / "fresh")


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(notes, tmp_path):
    graphqa.index_documents(notes, tmp_path / "corpus")
    path = notes / "ilse.txt"
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b"engineer", b"composer"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert graphqa.index_documents(notes, tmp_path / "corpus")["files_read"] == 1


@pytest.mark.parametrize(
    "change", [{"encoder": "none"}, {"passage_prefix": "passage: "}, {"max_characters": 100}]
)
def test_a_changed_setting_gives_the_fresh_corpus_and_is_kept(notes, tmp_path, change):
    (notes / "long.txt").write_text("A pump moves water from here to there. " * 9)
    graphqa.index_documents(notes, tmp_path / "corpus")
    before = contents(tmp_path / "corpus")
    graphqa.index_documents(notes, tmp_path / "corpus", settings=change)
    graphqa.index_documents(notes, tmp_path / "corpus")
    graphqa.index_documents(notes, tmp_path / "fresh", settings=change)
    assert before != contents(tmp_path / "corpus") == contents(tmp_path / "fresh")


def test_an_interruption_leaves_the_old_corpus_and_loses_little_work(notes, tmp_path, monkeypatch):
    out = tmp_path / "corpus"
    graphqa.index_documents(notes, out)
    before = contents(out)
    (notes / "wells.csv").write_text("well,depth\n" + "".join(f"W{n},{n}\n" for n in range(10)))
    embed, turns = Embedder.embed, iter(range(7))

    def failing(self, *text):
        if next(turns, None) is None:
            raise KeyboardInterrupt
        return embed(self, *text)

    with monkeypatch.context() as patch:
        patch.setattr(embedding, "_CHUNK", 3)
        patch.setattr(Embedder, "embed", failing)
        with pytest.raises(KeyboardInterrupt):
            graphqa.index_documents(notes, out, jobs=1)
    assert contents(out) == before
    assert graphqa.index_documents(notes, out)["passages_embedded"] == 4
    graphqa.index_documents(notes, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_kill_while_files_are_moved_in_leaves_the_old_corpus(notes, tmp_path, monkeypatch, share):
    out, move = tmp_path / "corpus", folders._move
    graphqa.index_documents(notes, out)
    turns = iter(range(int(share * (len(list(out.iterdir())) - 1))))
    before = contents(out)
    (notes / "ilse.txt").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(folders, "_move", lambda *paths: (next(turns), move(*paths)))
        with pytest.raises((StopIteration, RuntimeError)):
            graphqa.index_documents(notes, out)
    assert contents(out) == before
    assert graphqa.index_documents(notes, out)["passages"] == 6


def test_two_workers_write_what_one_does(notes, tmp_path):
    graphqa.index_documents(notes, tmp_path / "one")
    torchrun = "--nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    command = f"-m torch.distributed.run {torchrun} --local-addr=127.0.0.1 -m graphqa"
    arguments = ["index-documents", notes, "--out", tmp_path / "two", "--json"]
    done = subprocess.run(
        [sys.executable, *command.split(), *arguments], check=True, timeout=400, capture_output=True
    )
    assert json.loads(done.stdout)["passages_embedded"] == 7
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


def test_unreadable_files_are_counted_and_named(cli, notes, tmp_path):
    (notes / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (notes / "windows.txt").write_bytes("Café in Tromsø".encode("cp1252"))
    for _ in range(2):  # an update names them again
        result = cli("index-documents", notes, "--out", tmp_path / "corpus")
        assert "skipped 2" in result.stdout
        assert all(word in result.stderr for word in ("broken.pdf", "windows.txt", "--encoding"))
    result = cli("index-documents", notes, "--out", tmp_path / "corpus", "--encoding", "cp1252")
    assert "skipped 1" in result.stdout


def test_a_corpus_inside_its_own_folder_is_not_read(notes):
    counts = [graphqa.index_documents(notes, notes / "corpus") for _ in range(2)]
    assert [(own["files"], own["files_skipped"]) for own in counts] == [(5, 0), (5, 0)]


def test_mistakes_leave_the_corpus_and_the_files_alone(cli, notes, tmp_path):
    out = tmp_path / "corpus"
    graphqa.index_documents(notes, out)
    before = contents(out)
    (tmp_path / "empty").mkdir()
    cli("index-documents", tmp_path / "empty", "--out", out, "--prune", fails="no text in")
    cli("index-documents", notes, tmp_path / "typo", "--out", out, fails="typo")
    cli("index-documents", notes, "--out", out, "--set", "size=1", fails="no setting 'size'")
    cli("index-documents", notes, "--out", out, "--set", "max_characters=1", fails="100")
    cli("index-documents", notes, "--out", notes, "--overwrite", fails="is no corpus")
    assert contents(out) == before
    assert (notes / "ilse.txt").exists()


def test_opening_maps_the_arrays_and_notices_damage(corpus, tmp_path):
    assert not any(own.flags.owndata for own in CorpusIndex.load(corpus).arrays().values())
    copy = shutil.copytree(corpus, tmp_path / "copy")
    np.save(copy / "keys.1.npy", np.zeros(3, np.int64))
    with pytest.raises(GraphQAError, match=r"keys\.1\.npy is damaged"):
        graphqa.Corpus(copy)


def test_another_encoder_serves_until_its_weights_change(notes, tiny_models, tmp_path):
    encoder = shutil.copytree(tiny_models / "bert", tmp_path / "encoder")
    graphqa.index_documents(notes, tmp_path / "corpus", settings={"encoder": str(encoder)})
    assert CorpusIndex.load(tmp_path / "corpus").codes.shape == (7, 16)
    assert len(graphqa.Corpus(tmp_path / "corpus").search("Who designed the Osprey pump?")) == 5
    manifest = tmp_path / "corpus/corpus.json"
    other = manifest.read_text().replace(str(encoder), str(tiny_models / "other-bert"))
    manifest.write_text(other)
    with pytest.raises(GraphQAError, match="no longer the encoder"):
        graphqa.Corpus(tmp_path / "corpus").search("Who?")
