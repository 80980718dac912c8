import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from graphqa.corpus.index import CorpusSettings
from graphqa.corpus.indexing import Files, index_in_memory
from graphqa.corpus.query import Query
from graphqa.corpus.synonyms import synonyms
from graphqa.corpus.terms import FLAG_BITS, LAST_MARK, encode, encode_passage, spans, words_at
from graphqa.documents.passage import Passage


def index_of(*passages):
    files = Files()
    for number, passage in enumerate(passages):
        files.add(f"{number}.md", [Passage(passage) if isinstance(passage, str) else passage])
    return index_in_memory(files, CorpusSettings(encoder="none"))


@pytest.mark.parametrize(
    "spellings",
    [
        "4.2.1 1.4.2 4.2 2.4.1",
        "10.0.0.1 10.1.0.0",
        "3.5 5.3",
        "C C++ C#",
        "F F#",
        "A+ AB+ AB",
        "Notepad Notepad++",
        "NET .NET",
        "2021-04-05 2021-05-04",
        "40/12 12/40",
        "10:12 12:10",
        "10^6 6^10",
        "XK-40-12 XK-12-40",
        "max_retry retry_max",
        "18 -18",
        "4502 450²",
    ],
)
def test_what_differs_is_told_apart(spellings):
    index = index_of(*(f"It takes {spelling} now." for spelling in spellings.split()))
    for number, spelling in enumerate(spellings.split()):
        scores = Query(index, f"What takes {spelling}?").bm25.tolist()
        assert scores.pop(number) > max(scores), spelling


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("Tromso", "Tromsø"),
        ("Lodz", "Łódź"),
        ("Aero", "Ærø"),
        ("oeuvre", "œuvre"),
        ("Thingvellir", "Þingvellir"),
        ("Dakovo", "Đakovo"),
        ("Diyarbakir", "Diyarbakır"),
        ("Strasse", "Straße"),
        ("Hawaii", "Hawaiʻi"),
        ("Zürich", "Zu\u0308rich"),
        ("pumping", "pum\xadping"),
        ("4.2.1", "v4.2.1"),
        ("3.5 mm", "3.5mm"),
        ("1000", "1,000"),
        ("km2", "km²"),
        ("km²", "km^2"),
        ("c++", "C++17"),
        ("Notepad", "Notepad++"),
        ("2021", "2021-04-05"),
        ("2013-14", "2013–14"),
        ("-18", "−18"),
        ("Smith", "Smith¹"),
    ],
)
def test_what_is_typed_finds_what_is_written(typed, written):
    assert Query(index_of("Other words.", f"It is {written}."), typed).held_terms.tolist() == [
        0,
        2 ** len(encode(typed)) - 1,
    ]


def test_ordinary_stems_keep_the_hashes_that_the_shipped_table_has():
    assert all(code >> FLAG_BITS in synonyms().terms for code in encode("spouses married rivers"))


def test_a_date_in_a_title_is_a_term_and_leaves_its_name_whole():
    index = index_of(Passage("Rain.", "2021-05-04"), Passage("Snow.", "2021-04-05"))
    assert Query(index, "2021-04-05").by_bm25(1).tolist() == [1]
    assert len(Query(index, "the 2021 04 05 minutes").mentions) == 1
    assert Query(index, "2021-04-04 hail").unknown_words() == ["hail"]


@given(st.text("aC1.,-+# _²\u0301ø^\n(", max_size=12), st.text("B2-. ", max_size=6))
def test_each_term_leads_back_to_its_text(text, title):
    assert len(spans(text)) == len(encode(text))
    passage = Passage(text, title, links=("Odo Fell",))
    row = encode_passage(passage).tolist()
    assert words_at(passage, len(row) - 2, len(row)) == "Odo Fell"
    for at, code in enumerate(row):
        assert code <= LAST_MARK or code in encode(words_at(passage, at, at + 1))


LONG = "The pump must be drained before the first frost, and oiled in the spring. " * 3


@pytest.mark.parametrize(
    ("titles", "text", "question", "present"),
    [
        (["Wren", "Wren", "Wren"], "It was drained.", "drained", [0]),
        (["Wren copy", "Wren (1)", "Wren"], "It was drained.", "drained", [2]),
        (["Wren", "Swift"], "It was drained.", "drained", [0, 1]),
        (["Wren", "Swift"], LONG, "drained", [0]),
        (["Wren", "Swift"], LONG, "Is the Swift drained?", [1]),
        (["Wren", "Swift"], LONG, "Are the Swift and the Wren drained?", [0, 1]),
    ],
)
def test_copies_take_one_place(titles, text, question, present):
    index = index_of(*(Passage(text, title) for title in titles))
    assert sorted(Query(index, question).by_bm25(5)) == present


def test_a_copy_stands_in_for_one_that_is_absent():
    index = index_of("A pump.", "A well.", "A  pump.")
    assert [index.copies(number) for number in range(3)] == [[0, 2], [1], [0, 2]]
    assert Query(index, "pump", where={"path": "2.md"}).by_bm25(5).tolist() == [2]
    assert Query(index, "pump", without=[0]).by_bm25(5).tolist() == [2]


FAULTS = Path(__file__).parent / "faults"


@pytest.mark.parametrize(
    "fault", [*map(json.loads, (FAULTS / "expected.jsonl").read_bytes().splitlines())]
)
def test_searches_that_once_went_wrong(fault):
    corpus = graphqa.Corpus(FAULTS / fault["file"], retriever=fault["retriever"])
    found = " ".join(hit.text for hit in corpus.search(fault["question"], fault["top_k"]))
    assert all(words in found for words in fault["must_hold"])
    assert not any(words in found for words in fault["must_not_hold"])
