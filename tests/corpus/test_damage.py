"""Damage, rivals and full disks give a clear error or right hits, and an update mends them."""

import errno
import os
import shutil
from pathlib import Path

import pytest

import graphqa
from graphqa import GraphQAError
from graphqa.corpus import indexing
from graphqa.corpus.index import CorpusIndex
from graphqa.storage import corpus_format

FORMAT_1 = Path(__file__).parents[1] / "released/v2"


def contents(corpus):
    return {name: array.tobytes() for name, array in CorpusIndex.load(corpus).arrays().items()}


def fill(path, byte):
    """Keeps its header, its size and its time of modification."""
    content, before = path.read_bytes(), path.stat()
    path.write_bytes(content[:128].ljust(len(content), byte))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return path.read_bytes() != content


@pytest.fixture
def out(notes, tmp_path):
    graphqa.index_documents(notes, tmp_path / "corpus")
    return tmp_path / "corpus"


@pytest.mark.parametrize("byte", [b"\0", b"\x7f"])
def test_damage_to_any_array_is_named(out, byte):
    for path in out.glob("*.npy"):
        content = path.read_bytes()
        if fill(path, byte):
            with pytest.raises(GraphQAError, match=f"{path.name} is damaged"):
                CorpusIndex.load(out)
        path.write_bytes(content)


@pytest.mark.parametrize("name", ["codes", "tokens", "files"])
def test_an_update_mends_damage(out, caplog, name):
    before = contents(out)
    fill(out / f"{name}.1.npy", b"\x7f")
    graphqa.index_documents(out=out)
    assert contents(out) == before
    assert "is damaged" in caplog.text


def test_a_large_corpus_is_read_whole_only_once_it_is_touched(out, monkeypatch):
    monkeypatch.setattr(corpus_format, "_ALWAYS_CHECKED_BYTES", 0)
    CorpusIndex.load(out)
    with monkeypatch.context() as patch:
        patch.delattr(corpus_format, "checksum")
        CorpusIndex.load(out)
    fill(out / "postings.1.npy", b"\x7f")
    with pytest.raises(GraphQAError, match="is damaged"):
        CorpusIndex.load(out)


def test_opening_during_an_update_gives_the_new_corpus(notes, out, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        (notes / "ilse.txt").unlink()
        graphqa.index_documents(notes, out)
        return corpus_format.map_array(*arguments)

    monkeypatch.setattr(corpus_format, "map_array", overtaken)
    assert len(CorpusIndex.load(out)) == 6


def test_a_second_writer_is_told_before_either_reads(notes, out, monkeypatch):
    def overtaken(*arguments, **options):
        monkeypatch.undo()
        with pytest.raises(GraphQAError, match="Another process is writing"):
            graphqa.index_documents(notes, out)
        return indexing.read_passages(*arguments, **options)

    (notes / "ilse.txt").write_text("Ilse Marrow was a composer.")
    monkeypatch.setattr(indexing, "read_passages", overtaken)
    assert graphqa.index_documents(notes, out)["files_read"] == 1


def test_a_full_disk_is_named_and_leaves_the_old_corpus(notes, out):
    import resource

    before, limits = contents(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(GraphQAError, match=r"Cannot write .*\.npy: File too large\. Make room"):
            graphqa.index_documents(notes, out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(out) == before


def test_a_first_build_that_was_killed_says_so(notes, tmp_path, monkeypatch):
    def killed(*arguments, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(indexing, "read_passages", killed)
    with pytest.raises(KeyboardInterrupt):
        graphqa.index_documents(notes, tmp_path / "corpus")
    with pytest.raises(GraphQAError, match="corpus is unfinished: its build was interrupted"):
        graphqa.Corpus(tmp_path / "corpus")


def test_arrays_that_windows_keeps_while_they_are_mapped_go_later(out, monkeypatch):
    count, unlink = len([*out.iterdir()]), Path.unlink

    def in_use(path, **options):
        if path.parent == out:
            raise PermissionError(errno.EACCES, "The file is in use")
        unlink(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", in_use)
        graphqa.index_documents(out=out)
    assert len([*out.iterdir()]) > count
    graphqa.index_documents(out=out)
    assert len([*out.iterdir()]) == count


def test_a_corpus_may_be_a_mount_point(out, monkeypatch):
    before, replace = contents(out), Path.replace

    def within_a_device(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", within_a_device)
    graphqa.index_documents(out=out)
    assert contents(out) == before


@pytest.fixture
def old(tmp_path, monkeypatch):
    for name in ("corpus", "notes"):
        shutil.copytree(FORMAT_1 / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "corpus"


@pytest.mark.parametrize("paths", ["notes", None])
def test_format_1_opens_unchanged_and_its_update_keeps_the_vectors(old, paths):
    before = {path: path.read_bytes() for path in old.iterdir()}
    graphqa.index_documents("notes", "fresh")
    for name in ("tokens", "terms", "mentions", "codes", "ids"):
        assert contents(old)[name] == contents("fresh")[name]
    assert {path: path.read_bytes() for path in old.iterdir()} == before
    counts = graphqa.index_documents(paths, old)
    assert (counts["files_read"], counts["passages_embedded"]) == (2, 0)
    assert contents(old) == contents("fresh")
    assert len([*old.iterdir()]) == len([*Path("fresh").iterdir()])


@pytest.mark.parametrize("name", ["records", "record_starts", "codes"])
@pytest.mark.parametrize("byte", [b"\0", b"\x7f"])
def test_damage_to_format_1_is_noticed_without_checksums(old, name, byte):
    fill(old / f"{name}.1.npy", byte)
    with pytest.raises(GraphQAError, match="is damaged"):
        CorpusIndex.load(old)
