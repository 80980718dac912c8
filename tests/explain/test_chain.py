"""The page of `ask`."""

import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphqa import Corpus, Run
from graphqa.explain.markup import Mark, marked_up, plain
from tests.browser import HOSTILE, check_legible
from tests.readers.test_server_reader import serving

EXAMPLES = Path(__file__).parents[2] / "examples/notes"
QUESTION = "Where did the designer of the Kestrel pump grow up?"
MANUAL = """# Heron manual

## Fitting

Fit the Heron pump **firmly**, as [the maker](https://maker.example) says. See the Heron manual.

| Part | Mass |
|---|---|
| `seal` | 3 g |

## Care

The Heron manual asks for two things:

1. Oil it.
5. Dry it.
"""


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("notes"), dirs_exist_ok=True)
    (folder / "manual.md").write_text(MANUAL)
    (folder / "1.txt").write_text(f"A pump {HOSTILE}")
    return folder


@pytest.fixture(scope="module")
def reader():
    return Run.load("pretrained", {"model": "google/flan-t5-small"})


@pytest.fixture(scope="module")
def answered(notes, reader):
    return Corpus(notes, run=reader, threshold=0).page(QUESTION)


def test_the_chain_can_be_followed_on_a_phone(answered, show):
    tab = show(answered)
    check_legible(tab)
    assert tab.locator("#chain li").all_inner_texts()[:2] == [
        "The question leads to [1] Kestrel pump",
        "[1] leads through Ilse Marrow to [2] Ilse Marrow",
    ]
    assert tab.text_content("text.via").startswith("Ilse Marrow")
    tab.hover("#passage1 .link")
    assert set(tab.locator("#passage2 .link.lit").all_inner_texts()) == {"Ilse Marrow"}
    assert "childhood" in tab.inner_text("#passage2 mark")
    assert "Tromsø" in tab.locator("article .prior").all_inner_texts()
    assert "Tromsø" in tab.locator(".bars td").all_inner_texts()


def test_a_node_speaks_to_the_pointer_and_to_the_keyboard(answered, show):
    tab = show(answered)
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    assert tab.get_attribute(":focus", "id") == "passage1"
    for _ in range(2):
        tab.keyboard.press("Tab")
    assert "Shares Ilse Marrow with Kestrel pump" in tab.inner_text(".tip:visible")
    assert tab.locator("path.lit").count()
    tab.hover("#graph li:has-text('Otto Brill was')", position={"x": 0, "y": 18})
    assert "people.md, line 3" in tab.inner_text(".tip:visible")
    check_legible(tab)


def test_a_files_own_title_joins_nothing(notes, show):
    corpus, question = Corpus(notes), "What does Zed say of the pump manual?"
    assert any("Heron" in entity for _, _, entity in corpus.passage_graph(question)[1])
    shared = show(corpus.page(question)).locator(".tip i").all_text_contents()
    assert shared
    assert not any("Heron" in entities for entities in shared)


def test_no_answer_draws_no_chain_and_text_stays_text(notes, reader, tmp_path, show):
    corpus = Corpus(notes, run=reader, threshold=1)
    corpus.ask(f"Who is Zed? {HOSTILE}", html=tmp_path / "page.html")
    tab = show((tmp_path / "page.html").read_text("utf-8"))
    assert tab.inner_text("#answer") == "No answer"
    assert tab.inner_text("main").count(HOSTILE) >= 2
    assert not tab.locator("img, mark, meter, .chain, .chosen, #chain, form").count()
    assert not re.search("chain|bar|support", tab.inner_text("main"))


def test_a_baseline_explains_no_graph(notes, reader, show):
    corpus = Corpus(notes, run=reader, retriever="bm25", threshold=0)
    tab = show(corpus.page("Who designed the Kestrel pump?"))
    assert tab.inner_text("#answer") == "Ilse Marrow"
    assert not re.search("chain|A bar|passage graph", tab.inner_text("main"))


def test_a_served_models_marks_lead_to_passages_in_their_own_layout(notes, show):
    with serving("") as server:
        corpus = Corpus(notes, settings={"endpoint": server.url, "model": "stand-in"})
        message = server.replies[0][1]["choices"][0]["message"]
        message["content"], question = "Firmly", "How is the Heron pump fitted?"
        number = corpus.ask(question).citations[0].number
        message["content"] = f"Fit it *firmly* [{number}]. Paint it green [{number}]."
        tab = show(corpus.page(question))
    check_legible(tab)
    assert tab.inner_text(".unsupported") == f"Paint it green [{number}]."
    tab.click("#answer a")
    marked = "".join(tab.locator(":target mark").all_inner_texts())
    assert marked == "Fit the Heron pump firmly, as the maker says."
    assert tab.locator(":target td").all_inner_texts() == ["seal", "3 g"]
    assert not tab.is_visible("article li")
    tab.click("summary")
    assert tab.inner_text("article li[value='5']") == "Dry it."


@pytest.mark.parametrize(
    ("source", "text", "shown"),
    [
        ("a.txt", "2*3*4 and __init__ &amp; a\\_b", "2*3*4 and __init__ &amp; a\\_b"),
        ("a.md", "See [[Tarn|the town]], ![a map](m.png) &amp; more", "See the town, a map & more"),
        ("a.pdf", "Sizes:\n| a | b |\n|---|\n| 1 | 2 | 3 |\nEnd", "Sizes: a b 1 2 3 End"),
        ("a.html", "| no | header |\n| 1 | 2 |", "no header 1 2"),
    ],
)
def test_a_passage_is_shown_whole(source, text, shown):
    assert plain(text, source) == shown


@given(
    st.lists(
        st.sampled_from([*"*_`|\n -<>&\\", "\n\n", "|---|", "```\n", "\n- ", "a "]), max_size=14
    )
)
def test_a_mark_stays_on_its_word(pieces):
    before = "".join(pieces)
    text = f"{before} \nword word"
    html = marked_up(text, "a.md", [Mark(len(text) - 4, len(text), "mark")])
    assert "word <mark >word</mark>" in html
