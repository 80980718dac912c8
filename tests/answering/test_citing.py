from functools import partial
from itertools import combinations, islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphqa import Document, Example, Hit, read_examples
from graphqa.answering.citations import cite, likeliest_set
from graphqa.answering.focus import focused
from graphqa.answering.quotes import intent_of, spans_to_quote
from graphqa.readers.reranker import DEFAULT_RERANKER, load_reranker

COMMANDS = "The shell has these commands:\n\n- `save` stores the session.\n- `quit` leaves."
QUOTED = "\n".join(f"> {line}".strip() for line in COMMANDS.splitlines())
COLOURS = "The lamp's colours are red, green and blue."
RESET = "To reset the lamp, hold its switch and run this:\n\n```\nlamp --reset\n```"
STAFF = "| name | city |\n| Odo | Tarn |\n| Mira | Vell |\n| Jo | Tarn |"


def test_citations_beat_first_sentences_on_unseen_questions(data):
    scores = []
    for example in islice(read_examples(data / "hotpotqa/dev.json.gz"), 80):
        gold = set(example.supporting_facts)
        cited = cite(example.without_gold(), example.supporting, example.answers[0])
        firsts = [(doc, 0) for doc in example.supporting]
        scores.append([2 * len(gold & {*own}) / (len(gold) + len(own)) for own in (cited, firsts)])
    ours, plain = np.mean(scores, axis=0)
    assert ours > max(plain + 0.08, 0.8)


def test_empty_documents_are_never_cited():
    example = Example(id="1", question="?", documents=[Document(text=" "), Document(text="a")])
    assert [cite(example, documents, "") for documents in ([], [0], [0, 1])] == [(), (), ((1, 0),)]


@given(st.lists(st.floats(0.01, 1), min_size=1, max_size=6))
def test_the_set_is_the_best_of_all(values):
    def f1(chosen):
        return sum(values[i] for i in chosen) / (len(chosen) + sum(values))

    sets = (own for size in range(7) for own in combinations(range(len(values)), size))
    assert f1(likeliest_set(np.array(values))) == pytest.approx(max(map(f1, sets)))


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


@pytest.mark.parametrize(
    ("question", "kept"),
    [
        ("Where did Mira Holt's teacher grow up?", slice(1, 4)),
        ("Where was Jo Li born?", slice(0, 1)),
        ("Did Jo Li ever live in Tarn?", slice(0, 4)),
        ("Who sings?", slice(0, 5)),
    ],
)
def test_a_passage_is_read_as_far_as_the_chain_leads(question, kept):
    paragraphs = [
        "Jo Li was born in Vell.",
        "Mira Holt was taught by Odo Fell.",
        "Odo Fell is a painter of some note.",
        "He grew up in Tarn.",
        "Al Wu sings in a choir.",
    ]
    [part] = focused(question, [Hit("a.md", "", "\n\n".join(paragraphs), 1)])
    assert part.text.strip() == "\n\n".join(paragraphs[kept])
