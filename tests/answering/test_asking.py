import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

import graphqa
from graphqa import Corpus, Document, GraphQAError, Reading, Run
from graphqa.cli import main

QUESTION = "Where did the designer of the Kestrel pump grow up?"
EXAMPLES = Path(__file__).parents[2] / "examples/notes"
OTTO, ILSE = (EXAMPLES / "people.md").read_text("utf-8").splitlines()[2::4]
SERVICE = (
    "# {0} service\n\n```bash\n# restart the worker\n{1} restart\n```\n\nIt listens on port {2}.\n"
)
NOTES = {
    "twohop": {
        "notes.md": "# Wren lamp\n\nThe Wren lamp was designed by Odo Fell.\n\n"
        "# Odo Fell\n\nAn engineer.\n\nHe grew up in Tarn.\n\n"
        "# Mira Holt\n\nA painter.\n\nShe grew up in Vell.\n"
    },
    "nested": {
        "people.md": "# Odo Fell\n\nAn engineer.\n\n## Early life\n\nHe grew up in Tarn.\n\n"
        "# Mira Holt\n\nA painter.\n\n## Early life\n\nShe grew up in Vell.\n"
    },
    "onekey": {
        "p17.md": "---\ntitle: Mira Holt\nlayout: page\n---\n\n"
        "A painter.\n\nShe grew up in Vell.\n",
        "only.md": "---\naliases: [Lamp maker]\n---\n\n",
        "Odo Fell.md": "---\ntags: [person]\n---\nHe grew up in Tarn.\n",
    },
    "fence": {
        "services.md": "Intro before any heading.\n\n"
        + SERVICE.format("Heron", "heron", 8120)
        + "\n"
        + SERVICE.format("Wren", "wren", 9340)
    },
    "short": {"Jo Li.md": "She grew up in Tarn.\n", "Al Wu.md": "He grew up in Vell.\n"},
    "priya": {"note.txt": "Priya Raman works in Lisbon.\n"},
    "namesakes": {"1.txt": "Priya Raman works in Lisbon.\n", "2.txt": "Anil Sharma is a cook.\n"},
}
STEPS = """To replace the seal:

1. Close the valve.
2. Lift the handle. Then run:

   ```
   kestrel --drain
   ```

3. Fit the new seal."""


@pytest.fixture(scope="module")
def reader():
    return Run.load("pretrained")


@pytest.fixture
def scripted(reader, monkeypatch):
    """Makes the reader, also that of the command line, give this reading and no doubt."""

    def script(answer, **fields):
        monkeypatch.setattr(reader.model.lm, "read", lambda _: [Reading(answer, **fields)])
        monkeypatch.setattr(reader.model.lm, "doubt", lambda _: [None])
        monkeypatch.setattr("graphqa.api.asking.open_run", lambda *_: reader)

    return script


def written(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.mark.parametrize(
    ("notes", "question", "answer"),
    [
        ("twohop", "Where did the designer of the Wren lamp grow up?", "Tarn"),
        ("nested", "Where did Mira Holt grow up?", "Vell"),
        ("onekey", "Where did Mira Holt grow up?", "Vell"),
        ("fence", "Which port does the Wren service listen on?", "9340"),
        ("short", "Where did Jo Li grow up?", "Tarn"),
        ("priya", "Where does Priya Raman work?", "Lisbon"),
        ("priya", "where does priya work?", "Lisbon"),
        ("priya", "What is her salary?", None),
        ("priya", "What is Priya Raman's salary?", None),
        ("priya", "Where does Priya Sharma work?", None),
        ("priya", "where does john work?", None),
        ("namesakes", "Where does Priya Sharma work?", None),
    ],
)
def test_notes_as_people_keep_them(reader, tmp_path, notes, question, answer):
    found = graphqa.ask(question, written(tmp_path, NOTES[notes]), run=reader)
    given = found.answer and found.answer.removeprefix("port ")  # which is as right
    assert (given, found.answered) == (answer, answer is not None)
    assert found.evidence
    assert bool(found.note) != found.answered
    assert any(answer in own.text for own in found.citations) if answer else not found.citations


def test_the_readme_example_cites_both_hops_by_line(reader):
    found = graphqa.ask(QUESTION, EXAMPLES, run=reader)
    assert found.answer == "Tromsø"
    assert [own.title for own in found.evidence] == ["Kestrel pump", "Ilse Marrow"]
    places = {(Path(own.source).name, own.line, own.text[:15]) for own in found.citations}
    assert places >= {("pumps.md", 3, "It was designed"), ("people.md", 7, "She spent her c")}


@pytest.mark.parametrize(
    "people", [f"{OTTO}\n\n{ILSE}", f"{ILSE}\n\n{OTTO}", f"# Otto Brill\n\n{OTTO}\n\n{ILSE}"]
)
def test_two_people_in_one_passage_are_told_apart(reader, tmp_path, people):
    shutil.copy(EXAMPLES / "pumps.md", tmp_path)
    found = graphqa.ask(QUESTION, written(tmp_path, {"2.md": people}), run=reader)
    assert found.answer == "Tromsø"
    assert found.citations[-1].line == people.splitlines().index(ILSE) + 1


@pytest.mark.parametrize(
    ("question", "is_read"), [(QUESTION, False), ("Where did Ilse Marrow grow up?", True)]
)
def test_the_reranker_adds_no_passage_to_a_chain_of_hops(reader, monkeypatch, question, is_read):
    def log_odds(_, question, texts):
        return [9.0 * ("Vell" in text) for text in texts]

    monkeypatch.setattr("graphqa.readers.reranker.Reranker.log_odds", log_odds)
    texts = ["Children grow up fast in Vell."]
    outcome = graphqa.ask(question, EXAMPLES, texts=texts, run=reader, threshold=0)
    assert any("Vell" in hit.text for hit in outcome.evidence) == is_read


def test_the_readme_example_untitled_among_wikipedia(reader, data, tmp_path):
    shutil.copy(EXAMPLES / "pumps.md", tmp_path)
    written(tmp_path, {"2.txt": ILSE, "3.txt": OTTO})
    records = json.loads(gzip.decompress((data / "hotpotqa/train.json.gz").read_bytes()))
    paragraphs = [paragraph for record in records[:12] for paragraph in record["context"]][:100]
    texts = [Document(title=title, text="".join(text)) for title, text in paragraphs]
    assert graphqa.ask(QUESTION, tmp_path, texts=texts, run=reader).answer == "Tromsø"


@pytest.mark.parametrize(
    "question", ["What is the capital of Peru?", "why do cats purr", "?", "Who built the Heron?"]
)
def test_an_unlinked_question_and_a_search_load_no_reader(question):
    corpus = Corpus(EXAMPLES, settings={"model": "no/such-model"})
    assert corpus.search("Kestrel pump")[0].title == "Kestrel pump"
    found = corpus.ask(question)
    assert (found.answer, found.confidence) == (None, 0)
    assert found.note.startswith("Nothing in the documents is linked")


@pytest.mark.parametrize(
    ("reply", "given"),
    [
        ("Tromsø", True),
        ("The designer spent her childhood in Tromsø.", True),
        ("New York", False),
        ("She spent her childhood in Oslo.", False),
        ("no", False),
        ("", False),
        ("Unanswerable.", False),
    ],
)
def test_an_answer_that_the_evidence_does_not_hold_is_never_given(scripted, reply, given):
    scripted(reply)
    assert graphqa.ask(QUESTION, EXAMPLES, threshold=0).answer == (reply if given else None)


def test_the_threshold_decides_and_a_cut_is_said(scripted):
    scripted("Tromsø", probability=0.9, cut=True)
    given, withheld = (graphqa.ask(QUESTION, EXAMPLES, threshold=own) for own in (0, 1))
    assert (given.answer, withheld.answer) == ("Tromsø", None)
    assert 0 < given.confidence == withheld.confidence < 1
    assert given.evidence == withheld.evidence
    assert "max_answer_tokens" in given.note
    assert "Tromsø" not in withheld.note
    scripted("Tromsø", probability=0.01)
    assert graphqa.ask(QUESTION, EXAMPLES).confidence < given.confidence


def test_steps_are_quoted_whole(reader, tmp_path):
    manual = f"# Kestrel pump\n\nIt is painted green.\n\n{STEPS}\n\nThe warranty lasts a year.\n"
    found = graphqa.ask(
        "How do I replace the seal?", written(tmp_path, {"a.md": manual}), run=reader
    )
    assert found.answer == STEPS
    assert [(own.text, own.line) for own in found.citations] == [(STEPS, 5)]


def test_a_list_is_whole_across_its_passages(scripted, tmp_path):
    items = [f"- part {n}, a spare that is kept on shelf {n} of the store" for n in range(60)]
    manual = "\n".join(["# Kit", "", "The repair kit has these parts:", "", *items, "", "Ask Odo."])
    scripted("part 30")
    corpus = Corpus(written(tmp_path, {"kit.md": manual}), threshold=0)
    found = corpus.ask("Which parts does the repair kit have?")
    assert len(corpus) > 3
    assert found.answer.splitlines() == ["The repair kit has these parts:", "", *items]
    for own in found.citations:
        assert own.text.startswith(manual.splitlines()[own.line - 1])
        assert any(own.text in passage.text for passage in found.evidence)


def test_the_command_reads_a_corpus_and_prints_its_sources(cli, scripted, tmp_path):
    scripted("Tromsø", probability=0.9)
    graphqa.index_documents(EXAMPLES, tmp_path / "corpus")
    found = json.loads(cli("ask", QUESTION, tmp_path / "corpus", "--json").stdout)
    assert (found["answer"], found["answered"]) == ("Tromsø", True)
    assert 0.5 < found["confidence"] <= 1
    assert found["evidence"][0].keys() >= {"source", "title", "text"}
    printed = cli("ask", QUESTION, EXAMPLES, "--retriever", "hybrid", "--threshold", 0).stdout
    assert printed.startswith("Tromsø\n")
    assert "people.md:7" in printed


def test_with_no_question_each_line_is_one(scripted):
    scripted("Tromsø", probability=0.9)
    lines = ["\ufeff" + QUESTION, "", "x" * 20_000, "Who is Zed?"]
    result = CliRunner().invoke(main, ["ask", str(EXAMPLES), "--json"], input="\r\n".join(lines))
    assert [json.loads(line)["answer"] for line in result.stdout.splitlines()] == ["Tromsø", None]
    assert (result.exit_code, result.stderr.count("the limit is")) == (1, 1)


def test_output_in_a_legacy_encoding_loses_nothing(scripted, tmp_path):
    scripted("Łódź", probability=0.9)
    written(tmp_path, {"a.md": "Odo Fell grew up in Łódź."})
    result = CliRunner(charset="cp1252").invoke(main, ["ask", "Where is Odo from?", str(tmp_path)])
    assert result.stdout.startswith("\\u0141ód\\u017a\n"), result.exception


def test_a_record_is_cited_by_its_own_line(scripted, tmp_path):
    scripted("Tarn", probability=0.9)
    records = [{"title": "Al", "text": "Al sings."}, {"title": "Odo", "text": "Hi.\n\nIn Tarn."}]
    written(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, records))})
    found = graphqa.ask("Where is Odo?", tmp_path, threshold=0)
    assert {own.line for own in found.citations if "Tarn" in own.text} == {2}


def test_one_of_a_series_brings_its_paragraph(scripted):
    scripted("Odo Fell", probability=0.9)
    sentence = "The founders were Odo Fell and Mira Holt."
    found = graphqa.ask("Who were the founders?", texts=[f"Rain fell.\n\n{sentence}"], threshold=0)
    assert found.answer == sentence


def test_a_document_cannot_steer_the_terminal(cli, tmp_path):
    written(tmp_path, {"a.txt": "Lunch \x1b]0;title\x07 is at noon, in the hall by the river."})
    printed = cli("ask", "Who is Zed, at lunch?", tmp_path).stdout
    assert "noon" in printed
    assert not {"\x1b", "\x07"} & set(printed)


def test_a_search_cannot_steer_the_terminal_either(cli, tmp_path):
    notes = {"a\x1b[2J.md": "# Lunch\x1b[1m\n\nIt is \x1b]0;x\x07 at noon.", "b\x1b[2J.doc": "?"}
    result = cli("search", "--corpus", written(tmp_path, notes), "--question", "When is lunch?")
    assert "noon" in result.stdout
    assert ".doc" in result.stderr
    assert "\ufffd" in result.stdout
    assert not {"\x1b", "\x07"} & set(result.output)


def test_no_output_takes_the_place_of_a_document(cli, scripted, tmp_path, write_lines):
    scripted("Tromsø", probability=0.9)
    notes = shutil.copytree(EXAMPLES, tmp_path / "notes")
    written(notes, {"a.html": "<p>Rain.</p>", "b.jsonl": '{"text": "Snow."}'})
    graphqa.index_documents(notes, tmp_path / "corpus")
    before = {path: path.read_bytes() for path in notes.iterdir()}
    asked = [write_lines([{"question": QUESTION}]), "--corpus", tmp_path / "corpus"]
    for path in before:
        cli("ask", QUESTION, notes, "--html", path, fails="no page of graphqa's")
        cli("search", "--input", *asked, "--out", path, fails="one of your documents")
        cli("predict", "graph", *asked, "--out", path, fails="one of your documents")
    assert before == {path: path.read_bytes() for path in notes.iterdir()}
    for _ in range(2):
        cli("ask", QUESTION, notes, "--html", notes / "answer.html")
    assert all("answer.html" not in hit.source for hit in Corpus(notes).search(QUESTION, 20))


def test_threads_share_a_corpus_that_has_loaded_nothing_yet():
    corpus = Corpus(EXAMPLES, settings={"model": "google/flan-t5-small"}, threshold=0)
    questions = ["Who designed the Kestrel pump?", "Who designed the Osprey pump?"] * 2
    with ThreadPoolExecutor(4) as threads:
        answers = [found.answer for found in threads.map(corpus.ask, questions)]
    assert answers == ["Ilse Marrow", "Otto Brill"] * 2


def test_a_run_that_writes_can_answer_too(tales, tmp_path):
    settings = {"encoder": "none", "epochs": 1}
    graphqa.build_graphs(tales[0], tmp_path / "s", conceptnet=tales[1], settings=settings)
    graphqa.fit(tmp_path / "s", tmp_path / "run")
    corpus = Corpus(texts=["The pump lifts water."], run=tmp_path / "run", conceptnet=tales[1])
    found = corpus.ask("What does the pump lift?")
    assert [evidence.text for evidence in found.evidence] == ["The pump lifts water."]
    assert found.paths[0].concepts == ("pump", "water")


def test_a_question_to_triples(cli, tmp_path):
    (tmp_path / "t.tsv").write_text("head\trelation\ttail\nWren lamp\tdesigned by\tOdo Fell\n")
    graphqa.index_triples(tmp_path / "t.tsv", tmp_path / "k")
    command = ["ask", "Who designed the Wren lamp?", "--knowledge", tmp_path / "k"]
    assert json.loads(cli(*command, "--json").stdout)["answer"] == "Odo Fell"
    assert "Wren lamp › designed by › Odo Fell" in cli(*command).stdout
    lines = CliRunner().invoke(
        main, ["ask", *map(str, command[2:]), "--json"], f"{command[1]}\nHm?"
    )
    assert [json.loads(line)["answered"] for line in lines.stdout.splitlines()] == [True, False]
    cli(*command, "mistyped", "--html", "a.html", fails="no use for .*mistyped.*--html")


def test_mistakes_get_one_message(cli, tmp_path):
    (tmp_path / "empty").mkdir()
    cli("ask", QUESTION, fails="no file or folder")
    cli("ask", QUESTION, tmp_path / "missing", fails="does not exist")
    cli("ask", QUESTION, tmp_path / "empty", fails="no text in")
    cli("ask", " ", EXAMPLES, fails="question is empty")
    cli("ask", QUESTION, EXAMPLES, "--html", tmp_path, fails="is a folder")
    cli("ask", QUESTION, EXAMPLES, "--set", f"model={tmp_path / 'empty'}", fails="model=FOLDER")
    cli("ask", QUESTION, EXAMPLES, "--set", f"reranker={tmp_path}", "--retriever", "bm25",
        fails="reranker=FOLDER")  # fmt: skip
    cli("ask", fails="Name the files")
    with pytest.raises(GraphQAError, match="Did you mean 'model'"):
        Corpus(EXAMPLES, settings={"modle": "x"})
    with pytest.raises(GraphQAError, match="from 0 to 1"):
        Corpus(EXAMPLES, threshold=35)
