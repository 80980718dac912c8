from functools import partial

import pytest
import torch

from graphqa import Document
from graphqa.answering.intent import intent_of
from graphqa.answering.quotes import Quoter
from graphqa.answering.wording import plain, plain_answer
from graphqa.corpus.hits import Hit
from graphqa.corpus.source import Source
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker

COMMANDS = "The shell has these commands:\n\n- `save` stores the session.\n- `quit` leaves."
COLOURS = "The lamp's colours are red, green and blue."
RESET = "To reset the lamp, hold its switch and run this:\n\n```\nlamp --reset\n```"
STAFF = "| name | city |\n|---|\n| Odo | Tarn |\n| Mira | Vell |\n| Jo | Tarn |"


@pytest.mark.parametrize(
    ("question", "is_whole"),
    [
        ("how to reset it", True),
        ("What do I need to do to join?", True),
        ("Which spare parts fit the pump?", True),
        ("why did the kiln crack", True),
        ("What are the rules?", True),
        ("Which pump lifts the most?", False),
        ("Which service listens on port 80?", False),
        ("Which class is Odo in?", False),
        ("How many parts are there?", False),
    ],
)
def test_what_a_question_asks_for(question, is_whole):
    assert (intent_of(question).whole > 0.5) == is_whole


@pytest.mark.parametrize(
    ("text", "question", "quoted"),
    [
        (f"Hello.\n\n{COMMANDS}\n\nBye now.", "What are the shell's commands?", COMMANDS),
        (COMMANDS, "How do I store the session?", "- `save` stores the session."),
        (STAFF, "Which people are in Tarn?", STAFF.replace("| Mira | Vell |\n", "")),
        (f"It is old.\n\n{COLOURS}", "What are the lamp's colours?", COLOURS),
        (f"Lunch is at noon.\n\n{RESET}\n\nIt is green.", "How do I reset the lamp?", RESET),
    ],
)
def test_what_is_quoted(text, question, quoted):
    relevance = partial(load_reranker(DEFAULT_RERANKER, torch.device("cpu")).log_odds, question)
    index = Source.of_documents([Document(text=text)], embed=False).index
    assert Quoter(question, 1, relevance).quote(index, {Hit.at(index, 0, 0): 0}).text == quoted


def test_markup_goes_and_code_stays():
    text = "See [[Odo Fell|Odo]], [the **map**](a.html) and *this*, or `a[[0]]` for 2 * 3 * 4."
    assert plain(text) == "See Odo, the map and this, or `a[[0]]` for 2 * 3 * 4."
    assert plain_answer("Odo Fell|Odo]]", [text]) == "Odo"
