import csv
import gzip
import json
from pathlib import Path

import pytest

from graphqa.documents.files import read_passages
from graphqa.errors import GraphQAError

FAULTS = Path(__file__).parent / "faults"
RECORDS = [{"title": "Odo", "text": " # A man.\n\n" * 300}, {"title": "Odo", "text": "Zoë"}]
AS_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(RECORDS)),
        ("a.JSON", json.dumps(RECORDS, indent=2).encode("utf-16")),
        ("a.json", AS_LINES),
        ("a.jsonl", "\ufeff\n" + AS_LINES.replace("\n", "\r\n\r\n").replace('"text"', '"Text"')),
        ("a.jsonl.gz", gzip.compress(AS_LINES.encode(), mtime=0)),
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
    records = [{"title": "A", "text": "A lamp. " * 2000}, {"year": 1}, {"text": "e\u0308\ud83d"}]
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
        ('{"id": 1, "title": "Wren", "review": "It is a very good lamp."}', "is not a collection"),
        (AS_LINES + '{"title": ', "is not valid JSON: expecting value at line 3"),
        ('[\n{"text": "a"},\n{"text" "b"}]', "is not valid JSON: .* at line 3"),
        ("[" * 100_000, "is nested too deeply"),
    ],
    ids=range(5),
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


@pytest.mark.parametrize(
    ("header", "text"),
    [
        (
            "Boat,Summer,,Winter\n,Days,Fare,Fare",
            "Boat: Gull; Summer Days: 1; Summer Fare: 2; Winter Fare: 3",
        ),
        (
            ",Summer,,Winter\nBoat,Days,Fare,Fare",
            "Boat: Gull; Summer Days: 1; Summer Fare: 2; Winter Fare: 3",
        ),
        (
            "Boat,Fare,Fare,Fare\n,2020,2021,2022",
            "Boat: Gull; Fare 2020: 1; Fare 2021: 2; Fare 2022: 3",
        ),
        ("Boat,Load,Beam,Fare\n,-,-,-", "Boat: Gull; Load: 1; Beam: 2; Fare: 3"),
        ("Boat,Load,Beam,Fare\n-,t,m,EUR", "Boat: Gull; Load t: 1; Beam m: 2; Fare EUR: 3"),
    ],
)
def test_a_header_of_two_rows(read, header, text):
    assert [p.text for p in read("a.csv", f"{header}\nGull,1,2,3\n")] == [text]


@pytest.mark.parametrize(
    "row", ["Lark,n/a,", "Lark,heavy,", "Lark,<1,>2", "Lark,2020,2021", "Lark,,"]
)
def test_an_odd_first_row_is_no_header(read, row):
    passages = read("a.csv", f"Boat,Load,Fare\n{row}\nGull,1,2\nTern,3,4\n", warn=pytest.fail)
    assert [p.text[:10] for p in passages] == ["Boat: Lark", "Boat: Gull", "Boat: Tern"]


def test_a_row_has_fields_and_a_date(read):
    [row] = read("a.csv", "id,Town,Date\n7,Tarn,5 April 2021\n")
    assert (row.id, row.date, dict(row.fields)["town"]) == (None, "2021-04-05", "Tarn")


ODO = "He grew up in Tarn and trained as a glazier."


@pytest.mark.parametrize(
    ("name", "id", "title"),
    [
        ("passage-id-a.jsonl", "doc-10", "Odo Fell"),
        ("collection-headerless-a.tsv", "1", ""),
        ("packed-title-a.jsonl", "d1", "Odo Fell"),
        ("text-field-a.jsonl", "d1", "Odo Fell"),
    ],
)
def test_collections_keep_their_ids_and_titles(name, id, title):
    _, second, _, _ = read_passages(FAULTS / name, warn=pytest.fail)
    assert (second.id, second.title, second.text) == (id, title, ODO)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", f"D0\thttps://example.org/odo\tOdo Fell\t{ODO}\n"),
        ("a.tsv", f"D0\t{ODO}\tOdo Fell\n"),
        ("a.tsv", f'id\ttext\ttitle\nD0\t"{ODO}"\tOdo Fell\n'),
        ("a.csv", f"docid,title,abstract\nD0,Odo Fell,{ODO}\n"),
        ("a.jsonl", json.dumps({"docid": "D0", "contents": f'"Odo Fell"\n{ODO}'})),
        ("a.json", json.dumps({"D0": {"title": "Odo Fell", "text": ODO}})),
    ],
    ids=range(6),
)
def test_other_layouts_of_a_collection(read, name, content):
    assert [(p.id, p.title, p.text) for p in read(name, content)] == [("D0", "Odo Fell", ODO)]


@pytest.mark.parametrize("contents", [f"{ODO}\nHe left.", "He grew up\nin Tarn.", "Tarn\n"])
def test_a_first_line_of_prose_is_no_title(read, contents):
    [passage] = read("a.jsonl", json.dumps({"id": 0, "contents": contents}))
    assert (passage.id, passage.title, passage.text) == ("0", "", contents)


@pytest.mark.parametrize("id", ["", "first"])
def test_an_odd_first_id_makes_no_header(read, id):
    passages = read("a.tsv", "".join(f"{name}\t{ODO}\n" for name in (id, 1, 2, 3)))
    assert [(p.id, p.headings, p.text) for p in passages[:2]] == [
        (id or None, (), ODO),
        ("1", (), ODO),
    ]


def test_a_title_alone_is_kept():
    first, _ = read_passages(FAULTS / "title-only-a.jsonl", warn=pytest.fail)
    assert first.text == first.title == "Salt spray shortens the life of brass valves"


def test_a_record_keeps_its_fields(read):
    record = {"text": "A.", "Tags": ["x", "y"], "draft": False, "metadata": {"year": 2021}}
    [passage] = read("a.jsonl", json.dumps(record))
    assert passage.fields == (("year", "2021"), ("tags", "x"), ("tags", "y"), ("draft", "false"))
    assert passage.date == "2021"


def test_a_beir_corpus(data):
    passages = read_passages(data / "fields/scifact/corpus.jsonl.gz", warn=pytest.fail)
    assert (passages[0].id, len({passage.id for passage in passages})) == ("4983", 5183)
