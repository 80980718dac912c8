import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from graphqa.documents import files
from graphqa.documents.files import describe_skipped, find_files, read_passages
from graphqa.errors import GraphQAError


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def test_links_are_followed_and_each_file_is_found_once(tmp_path):
    notes = tmp_path / "notes"
    write(tmp_path, dict.fromkeys(["notes/z.md", "notes/in/b.TXT", "far/c.md"], "A."))
    for name, target in {"a.md": "z.md", "far": "../far", "in/up": "..", "gone": "x"}.items():
        (notes / name).symlink_to(target)
    os.mkfifo(notes / "pipe.txt")
    found, skipped = find_files([notes, notes / "in", notes / "in" / ".." / "z.md"])
    assert found == [notes / "z.md", notes / "in/b.TXT", notes / "far/c.md"]
    assert skipped == {
        notes / "gone": "a link that leads nowhere",
        notes / "pipe.txt": "not a regular file",
    }
    with pytest.raises(GraphQAError, match="not a regular file"):
        read_passages(notes / "pipe.txt")


def test_hidden_files_and_our_own_folders_are_passed_over(tmp_path):
    ours = {"ours/corpus.json": '{"format_version": 2}', "ours/a.txt": ""}
    theirs = {"site/index.json": '[{"text": "format_version"}]', "a.png": "", "a.log": "A."}
    write(tmp_path, ours | theirs | dict.fromkeys([".git/a", ".a.md", "~$a.docx"], ""))
    found, skipped = find_files([tmp_path, tmp_path / "a.log"])
    assert found == [tmp_path / "site/index.json", tmp_path / "a.log"]
    assert list(skipped) == [tmp_path / "a.png"]
    assert read_passages(tmp_path / "a.log")[0].text == "A."
    assert find_files([tmp_path / "ours"])[1] == {tmp_path / "ours": "a folder that graphqa wrote"}
    with pytest.raises(GraphQAError, match="does not exist"):
        find_files([tmp_path / "gone"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_they_are_saved(read, encoding, line_end):
    content = "---\ntitle: Zoë\n---\n\nIt costs €5.\n".replace("\n", line_end).encode(encoding)
    [passage] = read("p1.md", content, encoding="cp1252")
    assert (passage.title, passage.text, passage.line) == ("Zoë", "It costs €5.", 5)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "Zoë was here".encode("cp1252"), "is not UTF-8 text.*--encoding cp1252"),
        ("a.txt", b"\x7fELF\0\0\xff", "is binary"),
        ("a", b"text and \0", "is binary"),
        ("a.rtf", b"PK", "is not of a kind that is read"),
        ("a.pdf", b"<html>", "is damaged"),
        ("a.docx", b"<html>", "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0", "is encrypted"),
        ("a.txt.gz", gzip.compress(b"A lamp.", mtime=0)[:-6], "cut short"),
        ("a.txt.gz", gzip.compress(b"A lamp.\n" * 200, mtime=0), "limit of 1,000 bytes"),
        ("a.txt", b"a" * 1001, "limit of 1,000 bytes"),
    ],
    ids=range(10),
)
def test_refusals_name_the_file_and_the_cause(read, monkeypatch, name, content, cause):
    monkeypatch.setitem(files.MAX_BYTES, "text", 1000)
    with pytest.raises(GraphQAError, match=f"{name} .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("suffix", ["txt", "md", "rst", "html", "csv", "json"])
def test_an_empty_file_has_no_passages(read, suffix):
    assert read(f"Odo.{suffix}", "") == read(f"Odo.{suffix}", "\n \n") == []


def test_skipped_files_take_a_few_lines(read, tmp_path):
    skipped = {Path(f"{n}.png"): "a picture. Describe it." for n in range(5000)}
    for name in ("a.txt", "b.txt"):
        with pytest.raises(GraphQAError) as error:
            read(name, f"{name}: Hello. Zoë was here".encode("cp1252"))
        skipped[tmp_path / name] = str(error.value)
    skipped[Path("c.json")] = "c.json is not valid JSON: at line 3. Mend it."
    assert describe_skipped(skipped) == [
        "Skipped 5,000 files, each a picture: 0.png, 1.png, 2.png and 4,997 more. Describe it.",
        f"Skipped 2 files, each not UTF-8 text: {tmp_path}/a.txt, {tmp_path}/b.txt. Save it as "
        "UTF-8, or name its encoding, such as --encoding cp1252.",
        "Skipped c.json, which is not valid JSON: at line 3. Mend it.",
    ]
    assert len(describe_skipped({Path(str(n)): f"cause {n}" for n in range(100)})) == 7
    assert describe_skipped({}) == []


def test_no_parser_is_imported_before_it_is_needed():
    heavy = {"torch", "markdown_it", "yaml", "docutils", "lxml", "pypdfium2", "clevercsv"}
    code = f"import sys, graphqa.documents.files; sys.exit(str({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"set()\n"


def test_threads_read_what_one_does(read, tmp_path):
    contents = {"a.rst": "A\n=\n\n- ``b``", "a.html": "<h1>A</h1><p>b", "a.md": "# A\n- [[b]]"}
    contents["a.csv"] = 'a,b\nc;d,"' + "e" * 200_000 + '"'
    alone = [read(name, content) for name, content in contents.items()]
    with ThreadPoolExecutor(6) as pool:
        paths = [tmp_path / name for name in contents]
        assert list(pool.map(read_passages, paths * 8)) == alone * 8
