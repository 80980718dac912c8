import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import graphqa
from graphqa import Corpus, Document
from graphqa.cli import main
from tests.readers.test_server_reader import completion, serving

EXAMPLES = Path(__file__).parents[2] / "examples/notes"
QUESTION = "Where did the designer of the Kestrel pump grow up?"
FACTS = {
    "Kestrel": "The Kestrel pump was designed by Ilse Marrow. It weighs 38 kg and costs £1,200.",
    "Osprey": "The Osprey pump drains cellars. It weighs 14 kg. It went on sale on 2021-04-05.",
    "Stock": "| Pump | Count |\n|---|---|\n| Kestrel | 120 |\n| Osprey | 45 |\n| Tern | 310 |",
    "Seal": "To replace the seal:\n\n1. Close the valve.\n2. Run `drain[1]` or flush[2] now.",
}


@pytest.fixture(scope="module")
def server():
    with serving("") as server:
        yield server


def settings_of(server, **more):
    return {"endpoint": server.url, "model": "stand-in", **more}


def sent(server):
    return server.requests[-1][2]["messages"][0]["content"]


def script(server, reply):
    """In `reply`, a title between angle brackets stands for its passage's number."""

    def complete(request):
        prompt = request["messages"][0]["content"]
        return completion(
            re.sub("<(.+?)>", lambda t: re.search(rf"\[(\d+)\] {t[1]}", prompt)[1], reply)
        )

    server.replies = [complete]


@pytest.fixture(scope="module")
def answer_with(server):
    texts = [Document(title=title, text=text) for title, text in FACTS.items()]
    corpus = Corpus(texts=texts, settings=settings_of(server))

    def answer(reply):
        script(server, reply)
        return corpus.ask("What is known about the pumps?")

    return answer


@pytest.mark.parametrize(
    "reply",
    [
        "Ilse Marrow is the engineer who designed it [<Kestrel>].",
        "Together they weigh 52 kg [<Kestrel>][<Osprey>].",
        "The Kestrel is 24 kg heavier than the Osprey. [<Kestrel>, <Osprey>]",
        "It costs 1200 pounds.[<Kestrel>]",
        "Three cost 3 × £1,200 = £3,600 [<Kestrel>].",
        "Sales began on 5 April 2021 [<Osprey>].",
        "It went on sale on Apr 5th, 2021 [<Osprey>].",
        "There are 475 pumps in stock [<Stock>].",
        "Three pumps are in stock [<Stock>].",
        "[<Osprey>] says that it drains cellars.",
        "Here is what to do:\n\n1. Close the valve.\n2. Run `drain[1]`.\n\nSources: [<Seal>]",
        "Run flush[2] now [<Seal>].",
        "Ilse Marrow",
    ],
)
def test_a_right_reply_is_kept_in_its_own_words(answer_with, reply):
    found = answer_with(reply)
    assert (found.unsupported, found.confidence) == ([], 1)
    assert re.fullmatch(re.sub("<.+?>", r"\\d", re.escape(reply)), found.answer)
    titles = {citation.title for citation in found.citations}
    assert titles == ({*re.findall("<(.+?)>", reply)} or {"Kestrel"})
    assert all(c.text in found.evidence[c.number - 1].text for c in found.citations)


@pytest.mark.parametrize(
    "sentence",
    [
        "It was designed by Otto Brill [<Kestrel>].",
        "It was designed by Ilse Marrow [<Osprey>].",
        "It was designed by Ilse Marrow [9].",
        "Together they weigh 53 kg [<Kestrel>][<Osprey>].",
        "It weighs 3 kg [<Kestrel>].",
        "It went on sale on 5 May 2021 [<Osprey>].",
        "It went on sale on 3 April 2021 [<Osprey>].",
        "There are 480 pumps in stock [<Stock>].",
        "It won a gold medal [<Kestrel>].",
        "Ilse put it on sale in 2021 [<Osprey>].",
        "Call a plumber.",
    ],
)
def test_a_sentence_that_its_passages_do_not_support_is_marked_and_kept(answer_with, sentence):
    found = answer_with(f"The Osprey drains cellars [<Osprey>]. {sentence} It weighs 14 kg.")
    [doubted] = found.unsupported
    assert doubted.startswith(sentence.partition(" [")[0])
    assert found.answer.endswith(f"]. {doubted} [unsupported] It weighs 14 kg.")
    assert [c.text for c in found.citations] == [
        "The Osprey pump drains cellars.",
        "It weighs 14 kg.",
    ]
    assert answer_with(sentence).answer == f"{doubted} [unsupported]"


@given(
    st.lists(
        st.sampled_from([*"[]`|.:- \n1", "[1]", "[2-9]", "```", "Ilse ", "0 kg", "sıx "]),
        max_size=12,
    )
)
def test_no_reply_loses_a_character(answer_with, pieces):
    reply = f"Pumps {''.join(pieces)}".strip()
    assert re.sub(r"\s\[unsupported\]", "", answer_with(reply).answer) == reply


@pytest.mark.parametrize(
    "reply", ["unanswerable", '"Unanswerable." [1]', "That is unanswerable.", ""]
)
def test_the_model_may_decline(answer_with, reply):
    found = answer_with(reply)
    assert (found.answer, found.citations) == (None, [])
    assert "finds no answer" in found.note


def test_a_request_may_have_words_that_no_passage_has(server):
    script(server, "The Kestrel is a hand pump [<Kestrel>].")
    question = "Which pumps are there? Summarise each."
    assert graphqa.ask(question, EXAMPLES, settings=settings_of(server)).citations


def test_a_high_threshold_withholds_what_is_not_supported(server):
    script(server, "In Tromsø. It rains in Paris.")
    found = graphqa.ask(QUESTION, EXAMPLES, settings=settings_of(server), threshold=0.9)
    assert (found.answer, found.confidence) == (None, 0.5)


def test_the_prompt_is_filled_to_its_setting_in_the_order_of_the_chains(server, tmp_path):
    for path in EXAMPLES.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    prose = "The council asked if the wells of the town would need a new pump before winter. "
    for n in range(70):
        (tmp_path / f"2021-04-{n % 28 + 1:02} minutes {n}.txt").write_text(f"Day {n}. {prose * 5}")
    script(server, "Tromsø")
    found = graphqa.ask(QUESTION, tmp_path, settings=settings_of(server))
    assert 2500 < len(sent(server).split()) < 3500
    assert server.requests[-1][2]["max_tokens"] == 512
    assert [passage.title for passage in found.evidence[:2]] == ["Kestrel pump", "Ilse Marrow"]
    assert all(passage.text in sent(server) for passage in found.evidence)
    assert re.search(r"\.txt, 2021-04-\d\d\)", sent(server))
    assert str(tmp_path) not in sent(server)

    graphqa.ask(
        QUESTION, tmp_path, settings=settings_of(server, max_tokens=400, instruction="Rhyme.")
    )
    assert 100 < len(sent(server).split()) < 300
    assert sent(server).startswith("Rhyme.")
    with pytest.raises(graphqa.GraphQAError, match="no room"):
        graphqa.ask(QUESTION, tmp_path, settings=settings_of(server, max_tokens=64))


def test_only_the_prompt_remembers_and_only_the_last_turn(server):
    script(server, "Ilse Marrow designed it [<Kestrel>].")
    options = [f"--set={key}={value}" for key, value in settings_of(server).items()]
    lines = ["Who designed the Kestrel pump?", "Why?", "And when?", "", "Who designed a pump?"]
    printed = CliRunner().invoke(main, ["ask", str(EXAMPLES), *options], "\n".join(lines)).stdout
    prompts = [request["messages"][0]["content"] for _, _, request in server.requests[-4:]]
    assert [re.findall("Earlier question: (.*)", p) for p in prompts] == [
        [],
        lines[:1],
        ["Why?"],
        [],
    ]
    assert "Earlier answer: Ilse Marrow designed it.\n" in prompts[1]
    assert re.match(r"Ilse Marrow designed it \[1\]\.\n.*1 of 1\.\n\n\[1\] .*pumps.md:3", printed)

    corpus = Corpus(EXAMPLES, settings=settings_of(server))
    for question in (lines[0], lines[-1]):
        corpus.ask(question)
    assert sent(server) == prompts[-1]


def test_a_follow_up_is_searched_with_the_last_turn(server):
    others = [f"Clerk {n} was schooled at home, as she says." for n in range(30)]
    texts = [*others, "Ilse Marrow took her degree in Oslo."]
    corpus = Corpus(texts=texts, settings=settings_of(server, max_tokens=300))
    script(server, "Oslo")
    for after in (None, ("Who designed the pump?", "Ilse Marrow")):
        corpus.ask("Where was she schooled?", after=after)
        assert ("Oslo" in sent(server)) == bool(after)


def test_scores_get_a_short_answer_without_marks(server, cli, write_lines, tmp_path):
    script(server, "Tromsø [<Ilse>]")
    choice = {"question": QUESTION, "candidates": ["Leeds", "Tromsø"], "answer": "Tromsø"}
    data = write_lines([{"question": QUESTION, "answer": "Tromsø"}, choice])
    server.replies.append(completion("Tromsø"))
    graphqa.index_documents(EXAMPLES, tmp_path / "corpus")
    options = [f"--set={key}={value}" for key, value in settings_of(server).items()]
    before = len(server.requests)
    cli(
        "predict",
        "pretrained",
        data,
        "--corpus",
        tmp_path / "corpus",
        "--out",
        tmp_path / "a.jsonl",
        *options,
    )
    lines = (tmp_path / "a.jsonl").read_text("utf-8").splitlines()
    assert [json.loads(line)["answer"] for line in lines] == ["Tromsø"] * 2
    assert "the answer alone" in server.requests[before][2]["messages"][0]["content"]
