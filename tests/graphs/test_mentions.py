import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa.text.mentions import find_mentions
from graphqa.text.names import find_names
from graphqa.text.tags import tagger_installed
from graphqa.text.tokens import stems, tokenize


def mentioned(names, text, loose=False):
    tokens = tokenize(text)
    found = find_mentions(names, [tokens], loose=loose)
    return [text[tokens.starts[m.start] : tokens.ends[m.end - 1]] for m in found]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["york", "new york"], "New  York, not Yorkshire", ["New  York", "York"]),
        (["st . louis"], "In St. Louis.", ["St. Louis"]),
        (["c++ (x", ""], "use C++ (x) now", ["C++ (x"]),
        (["tärn"], "İİ Ta\u0308rn TÄRN", ["Ta\u0308rn", "TÄRN"]),
        (["o'neil", "d’or"], "O’Neil won the d'Or", ["O’Neil", "d'Or"]),
        (["apart"], "a part", []),
        (["___mask3___"], "___MASK33___ and ___MASK3___ .", ["___MASK3___"]),
        (["of"], "", []),
    ],
)
def test_exact_mentions(names, text, expected):
    assert mentioned(names, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("city", "two cities", ["cities"]),
        ("churches", "a church", ["church"]),
        ("hip hop", "hip-hop", ["hip-hop"]),
        ("women football", "women's football", ["women's football"]),
        ("women football", "women’s football", ["women’s football"]),
        ("a", "as", []),
    ],
)
def test_the_second_pass(name, text, expected):
    assert mentioned([name], text) == []
    assert mentioned([name], text, loose=True) == expected


def test_the_second_pass_leaves_a_name_with_an_exact_mention_alone():
    assert mentioned(["city"], "cities and a city", loose=True) == ["city"]


phrases = st.lists(st.sampled_from(["ab", "a", "b", "AB"]), min_size=1, max_size=3).map(" ".join)


@given(st.lists(phrases, max_size=4), st.lists(phrases, max_size=5).map(" ".join))
def test_the_search_finds_what_trying_every_span_does(names, text):
    words = text.lower().split()
    expected = [
        (0, start, end, entity)
        for start in range(len(words))
        for end in range(start + 1, len(words) + 1)
        for entity, name in enumerate(names)
        if words[start:end] == name.lower().split()
    ]
    assert find_mentions(names, [tokenize(text)]) == expected


def test_stems_join_the_forms_of_a_word_and_no_others():
    assert len(stems(["died", "dies"])) == 1
    assert len(stems(["Austria", "Australia"])) == 2


TEXT = "The pump of Ada Lovelace went to the Bank of England in 1840."


def test_names_by_capitals():
    assert find_names([tokenize(TEXT)], "capitals") == [["Ada Lovelace", "Bank of England"]]


@pytest.mark.skipif(not tagger_installed(), reason="spaCy's model is not installed")
def test_names_by_spacy_leave_out_amounts():
    assert find_names([tokenize(TEXT)], "spacy") == [["Ada Lovelace", "Bank of England"]]
