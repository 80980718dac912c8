"""Which files a corpus holds, and that it follows them."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest

import graphqa
from graphqa import GraphQAError
from graphqa.corpus import indexing, live
from graphqa.corpus.embedder import Embedder
from graphqa.corpus.index import CorpusIndex
from graphqa.corpus.live import LiveIndex
from graphqa.corpus.query import Query
from graphqa.documents.passage import Passage

PLAIN = {"encoder": "none"}


def texts(index):
    return " ".join(index.passage(number)[1].text for number in range(len(index)))


def names(corpus):
    return sorted(Path(source).name for source in CorpusIndex.load(corpus).files)


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def project(notes, tmp_path, monkeypatch):
    """A corpus of `notes` and `share`, which were named from the folder that holds all three."""
    (tmp_path / "share").mkdir()
    (tmp_path / "share/kiln.md").write_text("The Plover kiln burns peat.")
    monkeypatch.chdir(tmp_path)
    graphqa.index_documents(["notes", "share"], "corpus", settings=PLAIN)
    return tmp_path


@pytest.mark.parametrize("paths", [["notes"], ["notes", "share"], []])
def test_a_whole_path_goes_only_with_prune(project, cli, paths):
    before = files_of(project / "corpus")
    if paths != ["notes"]:
        (project / "share/kiln.md").unlink()
    cli("index-documents", *paths, "--out", "corpus", fails="share is .* pass --prune")
    assert files_of(project / "corpus") == before
    cli("index-documents", *paths, "--out", "corpus", "--prune")
    assert "peat" not in texts(CorpusIndex.load("corpus"))
    cli("index-documents", "--out", "corpus")


@pytest.mark.parametrize("kind", ["mount", "link"])
def test_a_mount_or_a_link_inside_a_path_is_guarded_too(project, monkeypatch, kind):
    inner = project / "notes/people"
    if kind == "link":
        inner.rename(project / "far")
        inner.symlink_to(project / "far")
    else:
        monkeypatch.setattr(os.path, "ismount", lambda path: path == str(inner))
    graphqa.index_documents(out="corpus")
    shutil.rmtree(project / "far") if kind == "link" else (inner / "otto.md").unlink()
    with pytest.raises(GraphQAError, match="people is empty"):
        graphqa.index_documents(out="corpus")
    assert "grew up" in texts(LiveIndex("corpus").current())


def test_an_update_remembers_its_paths_from_anywhere(project, monkeypatch):
    (project / "notes/people/otto.md").unlink()
    (project / "share/new.md").write_text("Leeds lies on the Aire.")
    monkeypatch.chdir(project / "share")
    counts = graphqa.index_documents(out="../corpus")
    assert (counts["files_read"], counts["files_removed"]) == (1, 1)
    assert str(Path("share/new.md")) in CorpusIndex.load("../corpus").files
    assert graphqa.index_documents([project / "notes", "."], "../corpus")["files_removed"] == 0
    with pytest.raises(GraphQAError, match="remembers no path"):
        graphqa.index_documents(out="nothing")


def test_a_copied_project_follows_its_own_files(project, tmp_path_factory):
    copy = shutil.copytree(project, tmp_path_factory.mktemp("copy") / "project")
    (copy / "share/kiln.md").write_text("The Plover kiln burns coke.")
    assert "coke" in texts(LiveIndex(copy / "corpus").current())
    assert graphqa.index_documents(out=copy / "corpus")["files_read"] == 1


def test_a_path_need_not_be_unicode(notes, tmp_path):
    graphqa.index_documents(notes.rename(tmp_path / "caf\udce9"), tmp_path / "c", settings=PLAIN)
    assert graphqa.index_documents(out=tmp_path / "c")["files_read"] == 0


def test_new_parsers_read_every_file_again(project, monkeypatch):
    monkeypatch.setattr(indexing, "PARSER_VERSION", indexing.PARSER_VERSION + 1)
    assert [graphqa.index_documents(out="corpus")["files_read"] for _ in range(2)] == [6, 0]


def test_what_is_excluded_stays_out_until_it_is_let_in(project, cli):
    said = cli("index-documents", "--out", "corpus", "--exclude", "people", "--exclude", "*.csv")
    assert "(2 in all)" in said.stderr
    cli("index-documents", "--out", "corpus", "--exclude", "share/**/k*.md")
    assert names("corpus") == ["ilse.txt", "kestrel.md", "osprey.md"]
    assert "Norway" not in texts(LiveIndex("corpus").current())
    cli("index-documents", "--out", "corpus", "--exclude", "!towns.csv")
    assert "towns.csv" in names("corpus")


def test_what_git_ignores_is_left_out_unless_it_is_wanted(project, cli, caplog):
    subprocess.run(["git", "init", "-q"], check=True)
    (project / ".gitignore").write_text("*.txt\nbuild/\n")
    (project / "notes/build").mkdir()
    for name in ("build/page.md", "secret.txt"):
        (project / "notes" / name).write_text("The code is Heron.")
    (project / "notes/link").symlink_to(project / "share")
    assert "Heron" not in texts(LiveIndex("notes").current())
    assert "git ignores (3 in all)" in caplog.text
    search = ["search", "--question", "Heron", "--include-ignored", "--corpus"]
    assert "Heron" in cli(*search, "notes").stdout
    cli(*search, "corpus", fails="run `graphqa index-documents` on it")
    assert graphqa.index_documents(out="corpus")["files_ignored"] == 2
    assert "ilse.txt" in names("corpus")
    graphqa.index_documents(["notes/build", "notes/secret.txt"], "named", settings=PLAIN)
    assert names("named") == ["page.md", "secret.txt"]
    graphqa.index_documents(["notes", "notes/secret.txt"], "both", settings=PLAIN)
    assert "secret.txt" in names("both")
    assert graphqa.index_documents(out="corpus", include_ignored=True)["files"] == 8


@pytest.mark.parametrize("paths", [["corpus"], ["notes", "share"]])
def test_no_passage_is_stale_and_nothing_is_written(project, caplog, paths):
    index, before = LiveIndex(paths), files_of(project / "corpus")
    assert index.current() is index.current()
    for fuel in ("coke", "wood"):
        (project / "share/kiln.md").write_text(f"The Plover kiln burns {fuel}.")
        assert texts(index.current()).endswith(f"{fuel}.")
    (project / "notes/people/otto.md").unlink()
    assert "grew up" not in texts(index.current())
    (project / "notes/people/new.md").write_text("Leeds lies on the Aire.")
    assert "Aire" in texts(index.current())
    assert texts(index.current()) == texts(LiveIndex(["notes", "share"]).current())
    assert caplog.text.count("Gone, and so not searched: " + str(Path("notes/people/otto"))) == 1
    assert files_of(project / "corpus") == before


def test_a_corpus_without_its_files_works_and_says_so_once(project, caplog):
    (project / "share").rename(project / "away")
    index = LiveIndex("corpus")
    (project / "notes/new.md").write_text("Leeds lies on the Aire.")
    assert "peat" in texts(index.current())
    assert caplog.text.count("Could not check") == 1
    (project / "away/kiln.md").write_text("The Plover kiln burns coke.")
    (project / "away").rename(project / "share")
    assert "peat" not in texts(index.current())


def test_an_update_by_another_is_followed(project):
    index = LiveIndex("corpus")
    graphqa.index_documents("share", "corpus", prune=True)
    assert texts(index.current()) == "The Plover kiln burns peat."


def test_among_many_files_the_hits_own_are_checked(project, monkeypatch):
    monkeypatch.setattr(live, "ALWAYS_WATCHED", 0)
    monkeypatch.setattr(live, "_PAUSE", 1e9)
    index, kiln = LiveIndex("corpus"), Path("share/kiln.md")
    assert not index.changed(index.current().files)
    kiln.write_text("The Plover kiln burns coke.")
    assert index.changed([str(kiln)])
    assert "coke" in texts(index.current())


def test_threads_search_while_a_file_changes(notes):
    index = LiveIndex(notes)

    def search(turn):
        (notes / f"{turn}.tmp").write_text(f"Well W{turn}x is deep.")
        (notes / f"{turn}.tmp").rename(notes / f"{turn}.md")
        current = index.current()
        return current.passage(Query(current, f"W{turn}x").by_both(1)[0])[1].text

    with ThreadPoolExecutor(4) as threads:
        assert [*threads.map(search, range(8))] == [f"Well W{n}x is deep." for n in range(8)]


def test_a_folder_is_embedded_once_and_its_text_is_not_kept(notes, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHQA_CACHE", str(tmp_path / "cache"))
    first, (cache,) = LiveIndex(notes).current(), (tmp_path / "cache").glob("*/*")
    assert b"Kestrel" not in cache.read_bytes()
    assert not (cache.stat().st_mode | cache.parent.stat().st_mode) & 0o077
    with monkeypatch.context() as patch:
        patch.delattr(Embedder, "embed")
        assert (LiveIndex(notes).current().codes == first.codes).all()
    for damage in (first.codes[0].tobytes(), b"SQLite"):
        cache.write_bytes(cache.read_bytes().replace(damage, bytes(len(damage))))
        assert (LiveIndex(notes).current().codes == first.codes).all()


def test_an_id_outlives_other_edits(project):
    def ids():
        index = LiveIndex("corpus").current()
        assert all(index.numbers(index.id(n)) == [n] for n in range(len(index)))
        return {index.id(n): index.passage(n)[1].text for n in range(len(index))}

    before, otto = ids(), project / "notes/people/otto.md"
    otto.write_text(otto.read_text().replace("## Youth", "## Work\n\nWells.\n\n## Youth"))
    (project / "notes/a.jsonl").write_text('{"id": "doc-10", "text": "A well."}')
    after = ids()
    assert before.items() < after.items()
    assert after["doc-10"] == "A well."


@pytest.fixture(scope="module")
def minutes():
    files = indexing.Files()
    files.add("/pumps/all/wells.jsonl", [Passage(f"The pump {n}.", document=n) for n in range(200)])
    for name, day, fields in [
        ("2020/a.md", "2020-12-31", (("tags", "Pumps"), ("tags", "wells"))),
        ("2021/b.md", "2021-04", (("tags", "wells"), ("draft", "true"))),
        ("2021/deep/pumps.txt", "2021-04-05", ()),
    ]:
        files.add(f"/pumps/all/{name}", [Passage("A kiln.", name, date=day, fields=fields)])
    return indexing.index_in_memory(files, indexing.CorpusSettings())


@pytest.mark.parametrize(
    ("where", "passages"),
    [
        ({"path": "*.md"}, [200, 201]),
        ({"path": "2021"}, [201, 202]),
        ({"path": "all/2021/**/*.md"}, [201]),
        ({"path": "/pumps/all/2020/*"}, [200]),
        ({"path": "pump*"}, [202]),
        ({"after": 2020}, [201, 202]),
        ({"after": "2021-04-05"}, [201]),
        ({"before": date(2021, 1, 1)}, [200]),
        ({"date": "2021-04-06"}, [201]),
        ({"Tags": "pumps"}, [200]),
        ({"tags": ["pumps", "wells"], "draft": True}, [201]),
        ({"title": "2020/a.md"}, [200]),
        ({"tags": "kilns"}, []),
    ],
)
def test_a_filter_comes_before_ranking(minutes, where, passages):
    query = Query(minutes, "Which pump?", where=where)
    assert sorted(query.by_both(3)) == sorted(query.by_cosine(3)) == passages


@pytest.mark.parametrize(
    ("where", "message"), [({"tag": "x"}, "no.* field 'tag'"), ({"after": "2021-13"}, "no date")]
)
def test_a_filter_that_cannot_be_meant_is_refused(minutes, where, message):
    with pytest.raises(GraphQAError, match=f"(?i){message}"):
        Query(minutes, "Which pump?", where=where)


@pytest.mark.parametrize("retriever", ["graph", "hybrid", "bm25", "dense"])
def test_a_search_is_fresh_and_stays_inside_its_filter(notes, tmp_path, retriever):
    (notes / "wells.csv").write_text("pump,by\n" + "".join(f"P{n},Otto Brill\n" for n in range(60)))
    graphqa.index_documents(notes, tmp_path / "corpus")
    corpus, question = graphqa.Corpus(tmp_path / "corpus", retriever=retriever), "Otto Brill's pump"
    otto = notes / "people/otto.md"
    otto.write_text("---\ndate: 2021-04-05\ntags: [staff]\n---\n" + otto.read_text() + " Or York.")
    for where in ({"path": "people/*"}, {"after": "2020"}, {"tags": "staff"}):
        hits = corpus.search(question, where=where)
        assert [hit.source for hit in hits] == [str(otto)] * 2
        assert any("York" in hit.text for hit in hits)
    otto.unlink()
    assert corpus.search(question, where={"path": "people/*"}) == []


def test_the_command_filters_and_names_what_is_gone(project, cli):
    (project / "notes/kestrel.md").unlink()
    said = cli("search", "--corpus", "corpus", "--question", "pump", "--where", "path=*.md")
    assert "osprey.md" in said.stdout
    assert not any(name in said.stdout for name in ("kestrel.md", "towns.csv", "ilse.txt"))
    assert said.stderr.count("Gone") == 1
