import pytest

from graphqa.text.names import names_in


@pytest.mark.parametrize(
    ("question", "names"),
    [
        ("Describe Ada Lee's work at the Bank of England.", ["Ada Lee", "Bank of England"]),
        ("What does max_depth do in os.walk or in getItem?", ["max_depth", "os.walk", "getItem"]),
        ("Pumps lift what, and may I ask why?", []),
        ("", []),
    ],
)
def test_the_names_of_a_question(question, names):
    assert names_in(question) == names
