import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa.text.sentences import sentence_spans


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. R. Fell (b. 1901) left the U.S. Navy.", " ", 'He said "Go."', " ", "Why?"],
        ["Use v1.2, e.g. `a.b`, and\nwrap the line.", "\n", "It works"],
        ["Steps:", "\n", "1. Close it.", " ", "Wait.", "\n", "2. Open it\n   again", "\n", "- End"],
        ["Run", "\n", "```\na. B\n\n- c\n```", "\n", "| A. B | c |", "\n", "| d | e |"],
        ["A heading", "\r\n\r\n", "雨です。", "", "はい。"],
    ],
)
def test_sentences(sentences):
    text = "".join(sentences)
    assert [text[start:end] for start, end in sentence_spans(text)] == sentences[::2]


@given(st.lists(st.sampled_from(["A", "b", ".", " ", "\n", "\r\n", "```", "- ", "1. ", "|", "?"])))
def test_nothing_is_lost_or_repeated(pieces):
    text = "".join(pieces)
    found = [text[start:end] for start, end in sentence_spans(text)]
    assert all(own and own == own.strip() for own in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_a_data_sets_own_numbering_is_kept():
    assert sentence_spans("One. Two  Three.", [0, 9, 10]) == [(0, 8), (9, 9), (10, 16)]
