import gzip
import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pyarrow
import pyarrow.parquet
import pytest

from graphqa import GraphQAError, download, read_examples
from graphqa.datasets.downloads import SOURCES, WebFile

DUMP = gzip.compress(random.Random(0).randbytes(200_000))
DUMP_PATH = urlsplit(SOURCES["conceptnet"][0].url).path


class Handler(BaseHTTPRequestHandler):
    """A plain file server: it sends none of the hub's own headers, such as X-Repo-Commit."""

    def do_GET(self):
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        if isinstance(content, str):
            self.send_response(302)
            self.send_header("Location", content)
            return self.end_headers()
        wanted = self.headers["Range"] if self.server.knows_ranges else None
        start = int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0
        self.server.starts.append(start)
        self.send_response(206 if wanted else 200)
        self.send_header("Content-Length", len(content) - start)
        self.end_headers()
        return self.wfile.write(content[start : self.server.breaks_at])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.starts, server.breaks_at, server.knows_ranges = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("knows_ranges", [True, False])
def test_a_broken_download_goes_on(server, tmp_path, knows_ranges):
    server.files[DUMP_PATH], server.breaks_at, server.knows_ranges = DUMP, 70_000, knows_ranges
    with pytest.raises(GraphQAError, match="broke off"):
        download("conceptnet", tmp_path / "out", mirror=server.url)
    assert not list(tmp_path.rglob("*.gz"))
    server.breaks_at = None
    for _ in range(2):
        [path] = download("conceptnet", tmp_path / "out", mirror=server.url)
    assert path.read_bytes() == DUMP
    assert server.starts == [0, 70_000 * knows_ranges]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>Sign in", "HTML page"),
        (DUMP[:-99], "no whole .gz"),
        (b"", "no whole"),
        (None, "404"),
    ],
    ids=["html", "cut", "empty", "missing"],
)
def test_what_is_not_the_data_is_not_kept(server, tmp_path, cli, content, message):
    server.files[DUMP_PATH] = content
    cli("download", "conceptnet", "--out", tmp_path / "out", "--mirror", server.url, fails=message)
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


def test_a_published_hash_is_checked(server, tmp_path, monkeypatch):
    blob = "ce013625030ba8dba906f756967f9e9ca394464a"  # git hash-object of "hello\n"
    monkeypatch.setitem(SOURCES, "narrativeqa", [WebFile(f"{server.url}/a.csv", "b/a.csv", blob)])
    server.files["/a.csv"] = b"hullo\n"
    with pytest.raises(GraphQAError, match="checksum"):
        download("narrativeqa", tmp_path / "out")
    server.files["/a.csv"] = b"hello\n"
    assert download("narrativeqa", tmp_path / "out") == [tmp_path / "out/b/a.csv"]


def test_hub_files_arrive_from_a_plain_mirror_and_can_be_read(server, tmp_path):
    parquet, archive = io.BytesIO(), io.BytesIO()
    row = {"id": "a", "query": "country x", "supports": ["y"], "candidates": ["y"], "answer": "y"}
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), parquet)
    for file in SOURCES["wikihop"]:
        server.files[urlsplit(file.url).path] = parquet.getvalue()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("glove.txt", "a 1 2\n")
    server.files["/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"] = archive.getvalue()

    paths = download("wikihop", tmp_path / "wikihop", mirror=server.url)
    assert [path.name for path in paths] == ["train.parquet", "dev.parquet"]
    assert [example.answers for example in read_examples(paths)] == [("y",), ("y",)]
    assert (
        download("glove", tmp_path / "glove", mirror=server.url)[0].read_bytes()
        == archive.getvalue()
    )


def test_a_broken_hub_download_goes_on_behind_the_hubs_redirect(server, tmp_path):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("glove.txt", DUMP)
    server.files = {urlsplit(SOURCES["glove"][0].url).path: "/blob", "/blob": archive.getvalue()}
    for server.breaks_at in (50_000, 120_000):
        with pytest.raises(GraphQAError, match="Run it again to go on"):
            download("glove", tmp_path / "out", mirror=server.url)
    server.breaks_at = None
    [path] = download("glove", tmp_path / "out", mirror=server.url)
    assert path.read_bytes() == archive.getvalue()
    assert server.starts == [0, 50_000, 120_000]


def test_commonsenseqa_must_have_its_published_checksums(server, tmp_path, data):
    paths = {urlsplit(file.url).path: file.path for file in SOURCES["commonsenseqa"]}
    server.files = dict.fromkeys(paths, b"{}")
    with pytest.raises(GraphQAError, match="checksum"):
        download("commonsenseqa", tmp_path / "out", mirror=server.url)
    for path, name in paths.items():
        server.files[path] = gzip.decompress((data / "commonsenseqa" / f"{name}.gz").read_bytes())
    fetched = download("commonsenseqa", tmp_path / "out", mirror=server.url)
    assert [path.read_bytes().count(b"\n") for path in fetched] == [9_741, 1_221]


def test_the_pooled_benchmark_is_three_sets_with_their_corpora(server, tmp_path):
    server.files = {urlsplit(file.url).path: b"[1]" for file in SOURCES["pooled"]}
    names = {path.stem for path in download("pooled", tmp_path / "out", mirror=server.url)}
    sets = {"musique", "2wikimultihopqa", "hotpotqa"}
    assert names == sets | {f"{name}_corpus" for name in sets}


def test_elmo_arrives_as_the_encoder_wants_it(server, tmp_path, data):
    from graphqa.text.elmo import ElmoEncoder

    for file, name in zip(SOURCES["elmo"], ["options.json", "lm_weights.hdf5"], strict=True):
        server.files[urlsplit(file.url).path] = (data / "elmo" / name).read_bytes()
    download("elmo", tmp_path / "elmo", mirror=server.url)
    assert ElmoEncoder(tmp_path / "elmo").fingerprint == ElmoEncoder(data / "elmo").fingerprint
