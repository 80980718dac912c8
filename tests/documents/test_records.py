import csv
import gzip
import json

import pytest

from graphqa.documents.files import read_passages
from graphqa.errors import GraphQAError

RECORDS = [{"title": "Odo", "text": " # A man.\n\n" * 300}, {"title": "Odo", "text": "Zoë"}]
AS_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(RECORDS)),
        ("a.JSON", json.dumps(RECORDS, indent=2).encode("utf-16")),
        ("a.json", AS_LINES),
        ("a.jsonl", "\ufeff\n" + AS_LINES.replace("\n", "\r\n\r\n").replace('"text"', '"Text"')),
        ("a.jsonl.gz", gzip.compress(AS_LINES.encode())),
    ],
    ids=range(5),
)
def test_a_record_is_one_unchanged_passage(read, name, content):
    found = [(p.document, {"title": p.title, "text": p.text}) for p in read(name, content)]
    assert found == list(enumerate(RECORDS))


def test_sentences_are_joined_as_hotpotqas_are(read):
    [passage] = read("a.json", json.dumps({"Odo": ["A man.", " Of Tarn. ", ""]}))
    assert (passage.title, passage.text) == ("Odo", "A man. Of Tarn. ")


@pytest.mark.parametrize(
    ("name", "count"), [("hotpotqa", 9221), ("2wikimultihopqa", 6119), ("musique", 11656)]
)
def test_pooled_corpora(data, name, count):
    passages = read_passages(data / "pooled" / f"{name}_corpus.json.gz")
    assert [p.document for p in passages] == list(range(count))


def test_long_empty_and_broken_records(read):
    losses = []
    records = [{"title": "A", "text": "A lamp. " * 2000}, {"title": "B"}, {"text": "e\u0308\ud83d"}]
    *long, last = read("a.json", json.dumps(records), warn=losses.append)
    assert " ".join(p.text for p in long) == records[0]["text"].strip()
    assert {(p.title, p.document) for p in long} == {("A", 0)}
    assert max(len(p.text) for p in long) <= 1000
    assert (last.text, last.document) == ("ë\ufffd", 2)
    assert losses[0].endswith("there is no text in record 2.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"name": "wren", "keywords": ["lamp"]}', "is not a collection"),
        (AS_LINES + '{"title": ', "is not valid JSON: expecting value at line 3"),
        ('[\n{"text": "a"},\n{"text" "b"}]', "is not valid JSON: .* at line 3"),
        ("[" * 100_000, "is nested too deeply"),
    ],
    ids=range(4),
)
def test_what_is_no_collection_is_refused(read, content, cause):
    with pytest.raises(GraphQAError, match=cause):
        read("a.json", content)


@pytest.mark.parametrize(
    "content",
    [
        'name,town\nOdo,"Tarn, North"\nMira,\n',
        "\ufeffname;town\r\nOdo;Tarn, North\r\n;\r\nMira;\r\n",
        "sep=|\nname|town\nOdo|Tarn, North\nMira\n",
        "Staff, 2024\t\n\nname\ttown\nOdo\tTarn, North\nMira\t\n",
        'name, town\nOdo, "Tarn, North"\nMira, \n',
    ],
)
def test_a_row_keeps_its_header(read, content):
    found = [(p.document, p.title, p.text) for p in read("Staff.csv", content, warn=pytest.fail)]
    assert found == [(0, "Staff", "name: Odo; town: Tarn, North"), (1, "Staff", "name: Mira")]


def test_awkward_tables(read):
    limit, losses = csv.field_size_limit(), []
    rows = read("a.tsv", 'name\tmaker\n"Tiny" lamp\tOdo\textra\nvase\t' + "x " * 100_000)
    assert (rows[0].text, rows[0].line) == ('name: "Tiny" lamp; maker: Odo; extra', 2)
    assert sum(p.text.count("x") for p in rows[1:]) == 100_000
    assert csv.field_size_limit() == limit
    [record] = read("a.csv", "id,Title,Text\n1,Odo,A man.\n")
    assert (record.title, record.text) == ("Odo", "A man.")
    read("a.csv", "Odo,31\nMira,42\n", warn=losses.append)
    assert "line 1 looks like a row" in losses[0]
    with pytest.raises(GraphQAError, match="quotation mark on line 2"):
        read("a.csv", 'name,town\nOdo,"Tarn\nMira,Vell\n')


def test_a_header_of_two_rows_is_remarked_on(read):
    losses = []
    read("a.csv", "Who,,Sold\nname,town,lamps\nOdo,Tarn,3\n", warn=losses.append)
    assert "line 1 is taken for the header, but does not name every column" in losses[0]
