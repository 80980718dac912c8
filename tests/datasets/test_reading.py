import gzip
import json
import unicodedata

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa import Document, GraphQAError, read_examples
from graphqa.datasets import records

WIKIHOP = {
    "id": "w",
    "query": "place_of_birth ada",
    "supports": ["Tärn.", ""],
    "candidates": ["tärn", "c++ (x", "tärn"],
    "answer": "tärn",
}
PLAIN = {
    "id": "p",
    "question": "Who?",
    "documents": ["Ada.", {"title": "T", "text": "Bö."}],
    "answers": ["Ada"],
}
HOTPOT = {
    "_id": "h",
    "question": "Who?",
    "context": [["A", ["One.", " Two."]], ["B", ["Ö."]]],
    "supporting_facts": [["B", 0]],
    "answer": "x",
    "type": "bridge",
}
MUSIQUE = {
    "id": "2hop__1",
    "question": "Who?",
    "paragraphs": [{"title": "A", "paragraph_text": "Ö.", "is_supporting": True}],
    "answer": "x",
    "answer_aliases": ["y"],
}


def lines(rows, end="\n"):
    return "".join(json.dumps(row, ensure_ascii=False) + end for row in rows)


WAYS_OF_SAVING = {
    "array": lambda rows: json.dumps(rows).encode(),
    "indented": lambda rows: json.dumps(rows, indent=2).replace("\n", "\r\n").encode(),
    "bom": lambda rows: lines(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: json.dumps(rows, ensure_ascii=False).encode("utf-16"),
    "utf-16 lines": lambda rows: lines(rows, "\r\n").encode("utf-16"),
    "blank rows": lambda rows: ("\n" + lines(rows, "\r\n \r\n")).encode(),
    "gzip": lambda rows: gzip.compress(json.dumps(rows).encode("utf-8-sig")),
    "indented objects": lambda rows: "".join(json.dumps(r, indent=1) for r in rows).encode(),
    "wrapped": lambda rows: json.dumps({"version": 1, "data": rows}).encode(),
    "decomposed": lambda rows: unicodedata.normalize("NFD", lines(rows)).encode(),
    "joined files": lambda rows: b"".join(lines([row]).encode("utf-8-sig") for row in rows),
    "capitals": lambda rows: lines({k.upper(): v for k, v in row.items()} for row in rows).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **arguments):
        path = tmp_path / "my data.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_examples(path, **arguments))

    return read


def test_each_format_gives_its_fields(read):
    wikihop, plain, hotpot, two_wiki, musique = read(
        lines([WIKIHOP, PLAIN, HOTPOT, {**HOTPOT, "evidences": []}, MUSIQUE])
    )
    assert (wikihop.question, wikihop.relation, wikihop.subject) == (
        "place of birth ada",
        "place_of_birth",
        "ada",
    )
    assert wikihop.choices == ["c++ (x", "tärn"]
    assert plain.documents == (Document(text="Ada."), Document(title="T", text="Bö."))
    assert (hotpot.id, hotpot.documents[0].content, hotpot.supporting) == (
        "h",
        "A: One. Two.",
        (1,),
    )
    assert (hotpot.format, two_wiki.format) == ("hotpotqa", "2wiki")
    assert (musique.answers, musique.supporting, musique.question_type) == (
        ("x", "y"),
        (0,),
        "2hop",
    )


@pytest.mark.parametrize("way", WAYS_OF_SAVING)
def test_ordinary_ways_of_saving_change_nothing(read, way):
    rows = [WIKIHOP, PLAIN, HOTPOT, MUSIQUE]
    assert read(WAYS_OF_SAVING[way](rows)) == read(lines(rows))


def test_the_hubs_parquet_forms_are_read(read, tmp_path):
    columns = {
        "context": {"title": ["A", "B"], "sentences": [["One.", " Two."], ["Ö."]]},
        "supporting_facts": {"title": ["B"], "sent_id": [0]},
    }
    for row, original in [(WIKIHOP, WIKIHOP), ({**HOTPOT, **columns}, HOTPOT)]:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), tmp_path / "a.parquet")
        assert list(read_examples(tmp_path / "a.parquet")) == read(lines([original]))


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text() | st.lists(st.integers()))),
    st.integers(2, 9),
)
def test_streaming_an_array_is_loading_it(tmp_path_factory, items, chunk):
    path = tmp_path_factory.getbasetemp() / "array.json"
    path.write_text(json.dumps(items, indent=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records, "_CHUNK", chunk)
        assert [record.value for record in records.read_records(path)] == items


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("[]", "it is empty"),
        ("<!DOCTYPE html><html>", "HTML page"),
        (json.dumps([PLAIN, PLAIN])[:-9], "example 2: the file is cut short"),
        (json.dumps([PLAIN])[:-1], "cut short"),
        (lines([PLAIN, PLAIN])[:-9], "line 2: it is cut short"),
        (gzip.compress(lines([PLAIN]).encode(), mtime=0)[:-9], "gzip file that is cut short"),
        (lines([PLAIN]).encode("latin-1"), "not UTF-8"),
        (lines([{**WIKIHOP, "supports": "text"}]), r"line 1 \(id w\): 'supports' is 'text'"),
        (lines([{**PLAIN, "documents": [7]}]), "'documents.0' is 7"),
        (lines([{**PLAIN, "id": [1]}]), "'id"),
        (lines([{**WIKIHOP, "answer": "oss"}]), "'oss' is not one of its candidates"),
        (lines([{**PLAIN, "question": " "}]), "question is empty"),
        (lines([{"text": "x"}]), "no known format"),
        (json.dumps(PLAIN, indent=1)[:-9], "example 1: the file is cut short"),
        (json.dumps([PLAIN]) * 2, "after example 1: its array ends"),
        (json.dumps([{**PLAIN, "id": chr(0xD83D)}]), "lone surrogate"),
        ("[7]", "not a JSON object"),
        ("[" * 100_000, "nested too deeply"),
        ('{"a":' * 100_000, "nested too deeply"),
        (lines([{**PLAIN, "documents": ["a" * 1_000_001]}]), "limit is 1,000,000"),
        (lines([{**WIKIHOP, "candidates": ["tärn"] * 10_001}]), "10,001 candidates"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_input_is_named_with_its_file_place_and_cause(read, content, message):
    with pytest.raises(GraphQAError, match=f"my data.json.*{message}"):
        read(content)


def test_an_encoding_applies_only_to_files_that_need_it(read):
    for encoding in ("cp1252", "utf-8", "utf-16"):
        assert read(lines([PLAIN]).encode(encoding), encoding="cp1252") == read(lines([PLAIN]))


@pytest.mark.parametrize("wrap", [list, lambda rows: {"version": "1", "data": rows}])
def test_a_large_file_is_streamed_to_the_same_examples(read, monkeypatch, wrap):
    expected = read(lines([PLAIN, HOTPOT]))
    monkeypatch.setattr(records, "_OPENING", 40)
    monkeypatch.setattr(records, "_CHUNK", 40)
    assert read(json.dumps(wrap([PLAIN | {"candidates": float("nan")}, HOTPOT]))) == expected


def test_repeated_ids_are_counted(read, caplog):
    assert len(read(lines([PLAIN, HOTPOT, PLAIN, PLAIN]))) == 4
    assert "2 examples have the id of an earlier one, the first being 'p'" in caplog.text


def test_invalid_examples_can_be_skipped_and_are_counted(read, caplog):
    unnamed = {key: value for key, value in PLAIN.items() if key != "id"}
    examples = read(
        lines([unnamed]) + "{oops\n" + lines([{**WIKIHOP, "answer": "no"}, unnamed]),
        skip_invalid=True,
    )
    assert [example.id for example in examples] == ["1", "4"]
    assert "Skipped 2 invalid of 4" in caplog.text


QUESTIONS = [
    ["document_id", "set", "question", "answer1", "answer2", "question_tokenized"],
    ["s", "train", "Who?", "Ada", "She, Ada", "Who ?"],
    ["s", "train", "Why?", "So", "", ""],
    ["t", "valid", "How?", "", "", ""],
]
SUMMARIES = [
    ["document_id", "set", "summary"],
    ["s", "train", "Ada ran; far."],
    ["t", "valid", "B."],
]


def write_stories(folder, separator=",", above="", end="\n", encoding="utf-8", case=str):
    for name, (header, *rows) in [("qaps.csv", QUESTIONS), ("summaries.csv", SUMMARIES)]:
        text = (separator.join(f'"{cell}"' for cell in row) for row in [map(case, header), *rows])
        (folder / name).write_bytes((above + end.join(text) + end).encode(encoding))


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"separator": ";"},
        {"separator": "\t", "encoding": "utf-16"},
        {"encoding": "utf-8-sig"},
        {"above": "My export\n\n", "end": "\r\n\r\n"},
        {"case": str.upper},
        {"case": lambda name: name.replace("_", " ").title()},
    ],
)
def test_narrativeqa_however_it_is_saved(tmp_path, style):
    write_stories(tmp_path, **style)
    examples = read_examples(tmp_path, split="train")
    assert [(e.id, e.question, e.answers, e.documents[0].text) for e in examples] == [
        ("s-1", "Who ?", ("Ada", "She, Ada"), "Ada ran; far."),
        ("s-2", "Why?", ("So",), "Ada ran; far."),
    ]


@pytest.mark.parametrize(
    "header", ["name,price", "question,answer", "document_id,title", "document_id,question,answer"]
)
def test_any_other_folder_or_table_is_not_taken_for_narrativeqa(tmp_path, header):
    (tmp_path / "mine.csv").write_text(f"{header}\n1,2\n")
    for path, kind in [(tmp_path, "a folder without"), (tmp_path / "mine.csv", "a table")]:
        with pytest.raises(GraphQAError, match=f"is {kind}.*read from JSON") as error:
            list(read_examples(path))
        assert "download" not in str(error.value)


def test_narrativeqa_names_what_is_wrong(tmp_path):
    write_stories(tmp_path)
    with pytest.raises(GraphQAError, match=r"holds train, valid. Choose one with --split"):
        list(read_examples(tmp_path))
    with (tmp_path / "qaps.csv").open("a") as file:
        file.write("s,train,Whe")
    with pytest.raises(GraphQAError, match="line 5: it has 3 fields"):
        list(read_examples(tmp_path, split="train"))


@pytest.mark.parametrize("row", ["s,train,", "other,train,Ada ran."])
def test_a_story_needs_its_summary(tmp_path, row):
    write_stories(tmp_path)
    (tmp_path / "summaries.csv").write_text(f"document_id,set,summary\n{row}\n")
    with pytest.raises(GraphQAError, match="its story s has no summary"):
        list(read_examples(tmp_path, split="train"))


def test_questions_of_other_splits_are_counted(tmp_path, caplog):
    write_stories(tmp_path)
    with caplog.at_level("INFO", "graphqa"):
        list(read_examples(tmp_path, split="valid"))
    assert "other splits are left: 2 of 'train'." in caplog.text


@pytest.mark.parametrize(
    ("name", "split", "count", "format"),
    [
        ("wikihop/dev.json", None, 150, "wikihop"),
        ("wikihop/sample.masked.json", None, 10, "wikihop"),
        ("medhop/sample.json", None, 25, "wikihop"),
        ("narrativeqa", "valid", 3461, "narrativeqa"),
        ("hotpotqa/dev.json.gz", None, 649, "hotpotqa"),
        ("2wiki/dev.json.gz", None, 671, "2wiki"),
        ("pooled/2wikimultihopqa.json.gz", None, 1000, "2wiki"),
        ("pooled/hotpotqa.json.gz", None, 944, "hotpotqa"),
        ("pooled/musique.json.gz", None, 1000, "musique"),
        ("commonsenseqa/dev_rand_split.jsonl.gz", None, 1221, "commonsenseqa"),
        ("metaqa/qa_test_1hop.txt.gz", None, 9947, "metaqa"),
        ("musique/sample.jsonl.gz", None, 100, "musique"),
    ],
)
def test_real_files_are_read_whole(data, name, split, count, format):
    examples = list(read_examples(data / name, split=split))
    assert len({example.id for example in examples if example.answers}) == count
    assert {example.format for example in examples} == {format}
