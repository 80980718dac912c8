"""A document's title, date and chapters."""

import pytest

from graphqa.documents.dates import iso_date
from graphqa.documents.files import read_passages

PROSE = "It was a dark night, and the lamp had gone out."


@pytest.mark.parametrize(
    ("date", "texts"),
    [
        ("2021-04-05", ["2021-04-05T10:00:00Z", "scan_20210405", "2021_4_5", "05.04.2021"]),
        ("2021-04-05", ["Mon, 5 Apr 2021 10:00 +0100", "April 5th, 2021", "05-Apr-2021"]),
        ("2021-04-25", ["25/04/2021", "4/25/2021"]),
        ("2021-04", ["2021-04-minutes", "Minutes April 2021", "2021-04-31"]),
        ("2021", ["05/04/2021", "Budget 2021-22", "Mayor 2021"]),
        (None, ["soon", "120210", "p2021", "4.2.1"]),
    ],
)
def test_dates(date, texts):
    assert [iso_date(text) for text in texts] == [date] * len(texts)


@pytest.mark.parametrize(
    ("name", "text", "title", "date"),
    [
        (
            "2021-04-minutes.md",
            "# April 5\nA.\n# April 12\nB.",
            "April 12 (2021-04-minutes)",
            "2021-04-12",
        ),
        ("2021-04-05-wren-lamp.md", "# Wren lamp\nA.", "Wren lamp (2021-04-05)", "2021-04-05"),
        ("20210405.html", "<h1>Weekly sync</h1>A.", "Weekly sync (2021-04-05)", "2021-04-05"),
        ("2021-04.md", "# Sales in 2021\nA.", "Sales in 2021", "2021-04"),
        ("2021-04.txt", "A.", "2021-04", "2021-04"),
        ("journal.md", "# 2021-04-05\nA.\n# 2021-04-06\nB.", "2021-04-06", "2021-04-06"),
        ("note-2021.md", "A.", "", None),
        (
            "p1.html",
            "<meta name=date content=2021-04-05><title>(anonymous)</title>A.",
            "",
            "2021-04-05",
        ),
        (
            "p1.txt",
            "A free book.\n\nTitle: Wren\n  lamps\n\nDate: 5 April 2021\n\nA.",
            "Wren lamps",
            "2021-04-05",
        ),
        ("p1.txt", "From: Odo\nSubject: Brass\n\nA.", "Brass", None),
        ("p1.md", "Title: Wren\n\n# Parts\nA.", "Wren", None),
        (
            "p1.rst",
            "PEP: 8\nTitle: Style\nCreated: 05-Jul-2001\n\nAims\n====\n\nA.",
            "Style",
            "2001-07-05",
        ),
        ("Odo.txt", "Name: Odo\nTitle: Engineer\n\nA.", "Odo", None),
        ("p1.md", "# Odo\n\nTitle: Engineer", "Odo", None),
        ("Books.txt", "Title: Emma\n\nTitle: Kim", "Books", None),
        ("lamps.md", "# Chapter One\nA.\n# Chapter Two: Glass\nB.", "lamps", None),
    ],
    ids=range(16),
)
def test_titles_and_dates(read, name, text, title, date):
    last = read(name, text)[-1]
    assert (last.title, last.date) == (title, date)


@pytest.mark.parametrize(
    ("first", "second", "heading"),
    [
        ("CHAPTER I.\nBrass", "CHAPTER II.\nGlass", "CHAPTER II. Glass"),
        ("Chapter One\n\nBrass", "Chapter Twenty-two\n\nGlass", "Chapter Twenty-two. Glass"),
        ("Prologue", "Chapter 1: Glass", "Chapter 1: Glass"),
        ("I", "II", "II"),
        ("I. BRASS", "II. GLASS", "II. GLASS"),
        ("\nTHE BRASS", "\nTHE GLASS", "THE GLASS"),
    ],
)
def test_chapters_are_headings_and_their_contents_are_not(read, first, second, heading):
    paragraphs = ["Contents", first.strip(), second.strip(), first, PROSE, second, PROSE]
    contents, _, last = read("Lamps.txt", "\n\n".join(paragraphs))
    assert (contents.headings, last.title, last.headings, last.text) == (
        (),
        "Lamps",
        (heading,),
        PROSE,
    )


@pytest.mark.parametrize(
    "mark", ["{}\n\nand it went on.", "Chapter {} tells of it.", "Section {}. He pays the rent."]
)
def test_page_numbers_and_sentences_are_no_chapters(read, mark):
    text = "".join(f"{mark.format(n)}\n\n{PROSE}\n\n" for n in (1, 2, 3))
    assert {passage.headings for passage in read("Lamps.txt", text)} == {()}


def test_a_novel(data):
    passages = read_passages(data / "files/novel/treasure-island.txt")
    chapters = {passage.headings[:2] for passage in passages if passage.headings}
    assert {passage.title for passage in passages} == {"Treasure Island"}
    assert (len(chapters), len({part for part, _ in chapters})) == (34, 6)
    assert ("PART TWO--The Sea-cook", "7. I Go to Bristol") in chapters
