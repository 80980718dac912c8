from functools import partial

import pytest
import torch

from graphqa.answering.quotes import intent_of, spans_to_quote
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker

COMMANDS = "The shell has these commands:\n\n- `save` stores the session.\n- `quit` leaves."
QUOTED = "\n".join(f"> {line}".strip() for line in COMMANDS.splitlines())
COLOURS = "The lamp's colours are red, green and blue."
RESET = "To reset the lamp, hold its switch and run this:\n\n```\nlamp --reset\n```"
STAFF = "| name | city |\n| Odo | Tarn |\n| Mira | Vell |\n| Jo | Tarn |"


@pytest.mark.parametrize(
    ("question", "wish"),
    [
        ("how to reset it", "steps"),
        ("What do I need to do to join?", "steps"),
        ("Which spare parts fit the pump?", "list"),
        ("List the ports.", "list"),
        ("What are the rules?", "list"),
        ("Which pump lifts the most?", None),
        ("Which service listens on port 80?", None),
        ("Which class is Odo in?", None),
        ("How many parts are there?", None),
    ],
)
def test_what_a_question_wishes_for(question, wish):
    assert intent_of(question) == wish


@pytest.mark.parametrize(
    ("text", "question", "quoted"),
    [
        (f"Hello.\n\n{COMMANDS}\n\nBye now.", "What are the shell's commands?", [COMMANDS]),
        (QUOTED, "What are the shell's commands?", [QUOTED]),
        (COMMANDS, "How do I store the session?", ["- `save` stores the session."]),
        (STAFF, "Which people are in Tarn?", ["| Odo | Tarn |", "| Jo | Tarn |"]),
        (f"It is old.\n\n{COLOURS}", "What are the lamp's colours?", [COLOURS]),
        (f"Lunch is at noon.\n\n{RESET}\n\nIt is green.", "How do I reset the lamp?", [RESET]),
        ("They are in Tarn.", "What are they in?", []),
        (COMMANDS, "Which command leaves the shell?", []),
    ],
)
def test_what_is_quoted(text, question, quoted):
    relevance = partial(load_reranker(DEFAULT_RERANKER, torch.device("cpu")).log_odds, question)
    spans = spans_to_quote(question, "", text, relevance)
    assert [text[start:end] for start, end in spans] == quoted
