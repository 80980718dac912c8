import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa.knowledge.linking import NameTable, link_concepts
from graphqa.text.inflection import base_forms
from graphqa.text.tokens import tokenize

CONCEPTS = """ice ice_cream daughter daughters wed wedding eat_cookie off-ramp head_to_head
    point_of_view of_the the take new cat's_eye café"""


@pytest.fixture(scope="module")
def found(indexed):
    rows = [("R", concept, "hub") for concept in CONCEPTS.split()]
    rows += [("R", "daughter", "girl"), ("R", "wedding", "bride")]
    table = NameTable(*indexed(rows).index.arrays[:3])

    def find(match, *texts):
        mentions = link_concepts(table, [tokenize(text) for text in texts], match)
        concepts = [mention.concept for of_text in mentions for mention in of_text]
        return " ".join(table.names(concepts)[concept] for concept in concepts)

    return find


@pytest.mark.parametrize(
    ("text", "exact", "phrase"),
    [
        ("Ice  creams", "ice", "ice ice_cream"),
        ("ice-cream", "ice", "ice ice_cream"),
        ("ice, cream", "ice", "ice"),
        ("Daughters", "daughters", "daughter"),
        ("CAFE\u0301", "café", "café"),
        ("wedding", "wedding", "wedding"),
        ("ate cookies", "", "eat_cookie"),
        ("an off-ramp, head-to-head", "", "off-ramp head_to_head"),
        ("a cat's eye", "", "cat's_eye"),
        ("points of view", "", "point_of_view"),
        ("taking of the news", "", ""),
    ],
)
def test_matches(found, text, exact, phrase):
    assert (found("exact", text), found("phrase", text)) == (exact, phrase)


def test_a_phrase_never_spans_two_texts(found):
    assert found("phrase", "ice", "cream") == "ice"


def test_the_likeliest_base_form_comes_first():
    pairs = """hoping-hope hopping-hop cities-city tried-try boxes-box houses-house killed-kill
        agreed-agree used-use visited-visit firemen-fireman children-child caused-cause"""
    expected = dict(pair.split("-") for pair in pairs.split())
    assert {word: base_forms(word)[0] for word in expected} == expected
    assert not any(map(base_forms, ["king", "string", "class", "famous", "seed", "evening"]))


names = st.text("ab_é日😀", min_size=1, max_size=4)


@given(known=st.sets(names, min_size=1), asked=st.sets(names))
def test_looking_up_agrees_with_a_sorted_list(indexed, known, asked):
    table = NameTable(*indexed([("R", name, "z") for name in known]).index.arrays[:3])
    ordered, asked = sorted({*known, "z"}), asked | known
    concepts, prefixes = table.find(asked)
    assert concepts == {name: ordered.index(name) for name in known}
    assert prefixes == {start for start in asked if any(n.startswith(start) for n in known)}
